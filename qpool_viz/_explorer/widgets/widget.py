"""The explorer: controls above a live picture."""

import contextlib
from collections.abc import Callable, Iterable
from typing import Any

import ipywidgets
import numpy as np

from qpool_viz._engine.run import run
from qpool_viz._explorer import fingerprints
from qpool_viz._explorer.pictures.markup import scene_html
from qpool_viz._explorer.pictures.page import packed_scenes, settings_text
from qpool_viz._explorer.pictures.picture import Picture
from qpool_viz._explorer.scene.build import build_scene
from qpool_viz._explorer.scene.differences import next_difference
from qpool_viz._explorer.scene.highlight import position_in, scene_text
from qpool_viz._explorer.scene.schema import Pin
from qpool_viz._explorer.scene.settings import change, parse, slide
from qpool_viz._explorer.scene.state import State
from qpool_viz.errors import PoolError
from qpool_viz.pools import AnyPool
from qpool_viz.quant import Array, Quant

from .channel import Bundle, Canvas, Channel, with_picture
from .controls import FIELDS, NAMES, TYPED, WHEN_EMPTY, Controls, read_controls, remarks
from .link import link_to, on_the_site
from .session import OWN_INPUT, Session
from .snippet import is_long, snippet


class Explorer(Picture, ipywidgets.VBox):  # type: ignore[misc]
    """The widget that `qv.explore` returns. Its properties tell what stands on screen."""

    def __init__(self, own: State | None, controls: Iterable[str] | None = None) -> None:
        self._shown = read_controls(controls)
        self._session = Session(own)
        self._edited: list[int] | None = None  # the input cell that the problem is about
        self._on_show: Callable[[State], None] = lambda state: None
        self._channel = Channel(
            pin=self._pin,
            move=self._move,
            edit=self._on_edit,
            type=lambda name, text: self._attempt(lambda: self._type(name, text)),
            grab=lambda: self._session.start_drag(),
            jump=self._jump,
            complete=lambda: self._answer(self._problem),
            copy=lambda: self._answer(self._problem, to_copy=self.code),
            link=self._copy_link,
            undo=self.undo,
            reset=self.reset,
        )
        self._answer()
        self._controls = Controls(self._session, self._scene, self._shown, self._on_control)
        super().__init__(
            [*self._controls.rows, Canvas("widget.js", self._channel)],
            _dom_classes=["qv-controls", "qv-explorer"],
        )

    @property
    def x(self) -> Array:
        """The input, with any edits, as a read-only array."""
        return self._state.values.x

    @property
    def pool(self) -> AnyPool:
        """The pool's settings."""
        return self._state.pool

    @property
    def quant(self) -> Quant | None:
        """The input's quantization, or None for real numbers."""
        return self._state.values.quant

    @property
    def out_quant(self) -> Quant | None:
        """The output's quantization, or None for real numbers."""
        return self._state.layer.out_quant

    @property
    def result(self) -> Array | None:
        """The whole output, or None while the setting is impossible."""
        try:
            return run(self.x, self._state.plan())
        except PoolError:
            return None

    @property
    def at(self) -> tuple[int, ...]:
        """The full index of the pinned output."""
        state = self._state
        return state.values.layout.join(state.batch, state.channel, self._scene["at"])

    @property
    def code(self) -> str:
        """Python that reproduces the result. It holds the input, and ends in the output."""
        return snippet(self._state)

    @property
    def link(self) -> str:
        """A link to this view, which `qv.explore` and the course's site open."""
        return on_the_site(link_to(self._state))

    @property
    def controls(self) -> dict[str, Any]:
        """The ipywidgets controls, by the name of their setting."""
        return {name: self._controls.widgets[key] for name, key in NAMES.items()}

    def set(self, **settings: Any) -> None:
        """Move controls from Python.

        >>> import qpool_viz as qv
        >>> explorer = qv.explore()
        >>> explorer.set(padding=2, zero_point=100)
        >>> explorer.quant
        Quant(scale=0.25, zero_point=100)

        Args:
            **settings: The arguments of the pool, and `kind`, `size`, `dtype`, `scale`,
                `zero_point`, `out_scale`, `out_zero_point`, `hold`, `show`, `dialect`, `versus`,
                `batch`, `channel`, `at` and `example`. They apply in the order given.
        """
        self._apply(settings)
        self._show()

    def undo(self) -> None:
        """Take back the last change of a control, edit or reset."""
        self._session.undo()
        self._show()

    def reset(self) -> None:
        """Return the current example to how it opened. `undo` takes this back too."""
        opened = self._session.examples[self._session.example]()
        self._step(change(opened, "show", "gradients") if self._state.show_gradients else opened)
        self._show()

    def __repr__(self) -> str:
        scene = build_scene(self._state, only_pinned=True)
        return f"Explorer of {self._state.describe()}\n{scene_text(scene)}"

    def _repr_mimebundle_(self, **options: Any) -> Bundle:
        live = ipywidgets.VBox._repr_mimebundle_(self, **options) | {"text/plain": repr(self)}
        self._session.note_display()
        self._answer(self._problem)
        picture = scene_html(self._scene, settings_text(self._state, self._shown))
        view = {"controls": list(self._shown), **self._for_the_site()}
        return with_picture(live, picture, fingerprints.of_state(self._state), **view)

    def _for_the_site(self) -> dict[str, str]:
        """Return a link, from which the site works out other settings, or else this scene alone."""
        # A link holds the whole input, and a saved notebook must hold no more than it shows.
        layout = self._state.values.layout
        is_one_plane = layout.size("N") == layout.size("C") == 1
        if is_one_plane and all(axis[:2] == axis[2:] for axis in self._scene["extent"]):
            with contextlib.suppress(PoolError):
                return {"link": link_to(self._state)}
        return {"scenes": packed_scenes(self._state, controls=())}

    def _copy_link(self) -> None:
        try:
            self._answer(self._problem, to_copy=self.link)
        except PoolError as error:
            self._answer(self._problem, not_copied=str(error))

    @property
    def _state(self) -> State:
        return self._session.state

    def _pictured(self) -> State:
        return self._state

    def _open(self, own: State) -> None:
        self._session.examples[OWN_INPUT] = lambda: own
        self._session.step({OWN_INPUT: own}, OWN_INPUT)
        self._show()

    def _step(self, state: State, slider: str = "") -> None:
        self._session.step({self._session.example: state}, self._session.example, slider)

    def _apply(self, settings: dict[str, Any]) -> None:
        example = self._session.example
        states = {example: self._state}
        for name, value in settings.items():
            if name == "example":
                state, example = self._session.state_of(value), value
                states.setdefault(example, state)
            else:
                states[example] = change(states[example], name, value)
        self._session.step(states, example)

    def _show(
        self,
        problem: str = "",
        *,
        brief: bool = False,
        refused: str = "",
        edited: list[int] | None = None,
    ) -> None:
        self._edited = edited
        self._answer(problem, brief=brief)
        self._controls.mirror(self._state, self._scene, self._session.example, refused)
        self._on_show(self._state)

    def _answer(self, problem: str = "", *, brief: bool = False, **entries: object) -> None:
        state = self._state
        self._scene, self._problem = build_scene(state, only_pinned=brief), problem
        self._channel.answer_with(
            **self._scene,
            code="" if brief else snippet(state, shortened=is_long(state)),
            has_site=bool(on_the_site("")),
            problem=problem,
            can_undo=self._session.can_undo,
            edited=self._edited,
            remarks=remarks(state),
            seen=self._seen(),
            revision=self._session.revision,
            **entries,
        )

    def _seen(self) -> dict[str, Any]:
        state, values = self._state, self._state.values
        return {
            "input": values.source.serial,
            "plane": [state.batch, state.channel],
            "as_reals": state.show_reals,
            "codes": f"{values.dtype} {values.quant}",
        }

    def _attempt(self, action: Callable[[], Any], brief: bool = False, field: str = "") -> None:
        """Show a bad entry's reason, mark its field, and leave the picture as it is."""
        try:
            action()
            self._show(brief=brief)
        except PoolError as error:
            self._show(str(error), refused=field)

    def _on_control(self, name: str, old: Any, new: Any) -> None:
        widget = self._controls.widgets[name]
        # A change made from Python may be followed by a long cell, which would hold up the rest.
        by_hand = bool(widget._property_lock)
        if name.startswith("view_"):
            corner = self._corner()
            self._move([*corner[: int(name[-1])], new, *corner[int(name[-1]) + 1 :]])
        elif name.startswith(TYPED):
            self._attempt(lambda: self._type(name.removeprefix(TYPED), new), field=name)
        elif isinstance(widget, ipywidgets.IntSlider):
            self._attempt(lambda: self._step(slide(self._state, name, old, new), name), by_hand)
        else:
            setting = {name: None if new == "" else new}
            self._attempt(lambda: self._apply(setting), brief=by_hand)

    def _type(self, name: str, text: str) -> None:
        value = parse(text)
        if value is None and name not in WHEN_EMPTY:
            label, example = FIELDS.get(name, (name.replace("_", " "), "0"))
            raise PoolError(f"The {label} field needs a value, such as {example}.")
        self._apply({name: value})

    def _jump(self, step: int) -> None:
        self._session.look(next_difference(self._state, self._scene["at"], step))
        self._show(brief=True)

    def _corner(self) -> tuple[int, ...]:
        return tuple(start for _, _, start, _ in self._scene["extent"])

    def _move(self, corner: list[int]) -> None:
        self._session.look(self._state.replace(corner=tuple(corner)))
        self._show(brief=True)

    def _pin(self, pin: Pin, follow: bool) -> None:
        scene, index = self._scene, tuple(pin["index"])
        if pin["side"] >= len(scene["panels"]) or len(index) != len(scene["at"]):
            return  # the cell was in a scene that has been replaced since
        panel = scene["panels"][pin["side"]]
        is_output = pin["role"] == "output" and all(map(int.__lt__, index, panel["shape"]))
        state = self._state.replace(pin=pin, pinned=index if is_output else tuple(scene["at"]))
        if follow or position_in(panel[pin["role"]], index) is None:
            self._session.look(state.replace(corner=None, anchor=None))
            self._show(brief=True)
        else:
            # The browser has drawn this already, so only note it, and hold the view still.
            self._session.look(state.replace(corner=self._corner(), anchor=tuple(scene["anchor"])))
            scene["at"] = list(state.pinned or ())

    def _on_edit(self, index: list[int], text: str, seen: dict[str, Any]) -> None:
        try:
            problem = self._edit(index, text, seen)
        except PoolError as error:
            problem = str(error)
        self._show(problem, edited=index)

    def _edit(self, index: list[int], text: str, seen: dict[str, Any]) -> str:
        """Change a cell, and return a remark if it cannot hold what was typed."""
        state, number, now = self._state, _number(text), self._seen()
        # A busy kernel may have taken other changes since the user saw the cell.
        if seen | {"plane": now["plane"]} != now:
            raise PoolError(f"The input changed before {text.strip()} arrived. Enter it again.")
        cell = (*seen["plane"], *index)
        values = state.values.edited(cell, number, state.show_reals)
        self._step(state.replace(values=values))
        [held] = values.edits[cell].array
        if values.quant and state.show_reals:
            real, limits = values.quant.dequantize(held), np.iinfo(values.dtype)
            if np.isclose(real, number, rtol=1e-6, atol=0):
                return ""
            how = "clamped" if held in (limits.min, limits.max) else "rounded"
            return f"{text.strip()} has no code, so it was {how} to {real!s}, which is code {held}."
        if np.isinf(held) and np.isfinite(number):
            return f"{text.strip()} is too large for {values.dtype}, so it became {held}."
        return ""


def _number(text: str) -> float:
    try:
        return float(parse(text) if "/" in text else text.replace("−", "-"))
    except (ValueError, TypeError):
        raise PoolError(f"{text!r} is not a number. Write it as in 12 or -0.5.") from None
