"""The explorer: controls above a live picture."""

import json
from collections.abc import Callable
from typing import Any

import anywidget
import ipywidgets
import traitlets

from qpool_viz._core.errors import PoolError, unknown
from qpool_viz._core.inputs import Array
from qpool_viz._core.plan import make_plan
from qpool_viz._core.pool import Pool
from qpool_viz._core.quant import Quant
from qpool_viz._display import assets
from qpool_viz._display.pictures.picture import Picture
from qpool_viz._display.scene.build import Scene, build_scene
from qpool_viz._display.scene.settings import change, parse
from qpool_viz._display.scene.state import State
from qpool_viz._display.scene.text import pinned_window, scene_text
from qpool_viz._kernels.choose import run

from .controls import TYPED, Controls
from .examples import EXAMPLES
from .snippet import snippet

_OWN_INPUT = "The input as given"


class Canvas(anywidget.AnyWidget):  # type: ignore[misc]
    """Carries scenes to the browser, and its requests back."""

    _esm = assets.script("widget.js")
    _css = assets.stylesheet()
    # One string is far cheaper to send than nested lists, which ipywidgets would walk.
    scene = traitlets.Unicode("").tag(sync=True)
    request = traitlets.Dict().tag(sync=True, echo_update=False)


class Explorer(Picture, ipywidgets.VBox):  # type: ignore[misc]
    """The widget that `qv.explore` returns. Its properties tell what stands on screen."""

    def __init__(self, own: State | None) -> None:
        self._examples: dict[str, Callable[[], State]] = (
            {_OWN_INPUT: lambda: own} if own else {}
        ) | EXAMPLES
        self._example = next(iter(self._examples))
        self._controls = Controls(self._examples, self._on_control)
        self._canvas = Canvas()
        self._show(self._examples[self._example]())
        self._canvas.observe(self._on_request, "request")
        self._canvas.on_msg(self._on_edit)
        super().__init__(
            [*self._controls.rows, self._canvas], _dom_classes=["qv-controls", "qv-explorer"]
        )

    @property
    def x(self) -> Array:
        """The input, with any edits, as a read-only array."""
        return self._state.values.x

    @property
    def pool(self) -> Pool:
        return self._state.pool

    @property
    def quant(self) -> Quant | None:
        return self._state.values.quant

    @property
    def out_quant(self) -> Quant | None:
        return self._state.out_quant or self.quant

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
        return state.values.layout.join(state.batch, state.channel, self._scene["pinned"])

    @property
    def code(self) -> str:
        """Python that reproduces the result."""
        return snippet(self._state)

    @property
    def controls(self) -> dict[str, Any]:
        """The ipywidgets controls, by the name of their setting."""
        return {
            k: v for k, v in self._controls.widgets.items() if not k.startswith((TYPED, "view"))
        }

    def set(self, **settings: Any) -> None:
        """Move controls from Python: `explorer.set(padding=2, zero_point=100)`.

        Takes the arguments of `Pool`, and `size`, `dtype`, `scale`, `zero_point`, `out_scale`,
        `out_zero_point`, `hold`, `show`, `dialect`, `versus`, `batch`, `channel`, `at` and
        `example`. They apply in the order given.
        """
        state, example = self._state, self._example
        for name, value in settings.items():
            if name != "example":
                state = change(state, name, value)
            elif value in self._examples:
                state, example = self._examples[value](), value
            else:
                raise unknown("example", value, self._examples)
        self._example = example
        self._show(state)

    def __repr__(self) -> str:
        values = self._state.values
        parts = (
            f"{values.dtype} {values.layout.shape}",
            self.pool,
            self.quant,
            self._state.out_quant,
        )
        settings = ", ".join(str(part) for part in parts if part)
        return f"Explorer of {settings}\n{scene_text(self._scene)}"

    def _repr_mimebundle_(self, **options: Any) -> tuple[dict[str, Any], dict[str, Any]]:
        # The picture is what a saved notebook shows until it is run.
        picture, metadata = self._picture_bundle()
        live = ipywidgets.VBox._repr_mimebundle_(self, **options)
        return live | picture, metadata

    def _open(self, own: State) -> None:
        self._examples[_OWN_INPUT] = lambda: own
        self.set(example=_OWN_INPUT)

    def _pictured(self) -> State:
        return self._state

    def _show(self, state: State, problem: str = "") -> None:
        scene: Scene = build_scene(state)
        self._state, self._scene = state, scene
        extras = {"code": snippet(state), "problem": problem}
        self._canvas.scene = json.dumps({**scene, **extras}, separators=(",", ":"))
        if not problem:
            plan = make_plan(state.layer, state.dialect) if scene["panels"][0]["output"] else None
            self._controls.mirror(state, scene, plan, self._example)

    def _attempt(self, action: Callable[[], object]) -> None:
        """Show a bad entry's reason in place, and leave the picture as it was."""
        try:
            action()
        except PoolError as error:
            self._show(self._state, str(error))

    def _on_control(self, name: str, value: Any) -> None:
        if name.startswith("view_"):
            corner = [start for _, _, start, _ in self._scene["extent"]]
            corner[int(name[-1])] = value
            self._show(self._state.but(corner=tuple(corner)))
        elif name.startswith(TYPED):
            self._attempt(lambda: self.set(**{name.removeprefix(TYPED): parse(value)}))
        else:
            self._attempt(lambda: self.set(**{name: None if value == "" else value}))

    def _on_request(self, event: dict[str, Any]) -> None:
        kind, index = event["new"]["kind"], tuple(event["new"]["value"])
        if kind == "move":
            self._show(self._state.but(corner=index))
        elif any(pinned_window(panel, list(index)) for panel in self._scene["panels"]):
            # The browser has drawn this already, so only note it, and hold the view still.
            corner = tuple(start for _, _, start, _ in self._scene["extent"])
            self._state = self._state.but(pinned=index, corner=corner)
            self._scene["pinned"] = list(index)
        else:
            self._show(self._state.but(pinned=index, corner=None))

    def _on_edit(self, _canvas: object, message: dict[str, Any], _buffers: object) -> None:
        def edit() -> None:
            state = self._state
            index = (state.batch, state.channel, *message["index"])
            values = state.values.edited(index, _number(message["text"]), state.show_reals)
            self._show(state.but(values=values))

        self._attempt(edit)


def _number(text: str) -> float:
    try:
        return float(text.replace("−", "-"))
    except ValueError:
        raise PoolError(f"{text!r} is not a number. Write it as in 12 or -0.5.") from None
