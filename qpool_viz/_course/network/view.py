"""The classifier with other pools: its accuracy, its changed labels, and where the error enters."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from html import escape
from typing import Any

import ipywidgets as w
import numpy as np

from qpool_viz._course.png import png
from qpool_viz._dialects.catalogue import DIALECTS, IDEAL
from qpool_viz._dialects.dialect import Dialect
from qpool_viz._explorer.palette import COLOURS
from qpool_viz._explorer.pictures import markup
from qpool_viz._explorer.scene.differences import on_a_difference
from qpool_viz._explorer.scene.state import State, Versus, read_state
from qpool_viz._explorer.widgets.channel import Bundle, with_picture
from qpool_viz._explorer.widgets.session import Session
from qpool_viz._explorer.widgets.widget import Explorer
from qpool_viz._fingerprint import fingerprint
from qpool_viz.errors import PoolError, unknown
from qpool_viz.pools import Pool
from qpool_viz.quant import Array

from .model import BEFORE, POOLS, Run, as_trained, quant_after, stored

_OWN = "the runtime's own"
_MENUS = {
    "runtime": ("runtime", ["ideal", "pytorch", "onnxruntime-qlinear", "openvino-qdq"]),
    "padding_fill": ("padding holds", [_OWN, "code_zero"]),
    "rounding": ("rounding", [_OWN, "half_away", "half_up", "toward_zero", "down"]),
}
_FLAGS = ("count_include_pad", "ceil_mode")
_TRAINED = IDEAL.replace(name="the trained pool")
_MOST_PICTURES, _SIDE = 8, 64
_ROW = "display:flex;flex-wrap:wrap;gap:8px 10px;margin:6px 0"
_HEADING = "font-size:16px;font-weight:bold;margin:6px 0"
_FULL_COLOUR = 32  # the mean error, in codes, that is drawn in full colour


class _PoolView(Explorer):
    """An explorer with no settings of its own, which could disagree with the network's."""

    children: Sequence[Any]

    def __init__(self) -> None:
        super().__init__(read_state([[0]], Pool(1)))
        canvas = self.children[-1]
        self.children = [_row([self.controls["batch"], self.controls["channel"]]), canvas]
        self.layout.display = "none"

    def show_only(self, state: State) -> None:
        # In a new session, Undo cannot bring back another pool under this one's name.
        self._session = Session(state)
        self._show()
        self.layout.display = "flex"


class Network(w.VBox):  # type: ignore[misc]
    """The widget that `lessons.network` returns."""

    def __init__(self, controls: Sequence[str] | None = None, **settings: Any) -> None:
        self.controls = {flag: w.Checkbox(True, description=flag, indent=False) for flag in _FLAGS}
        for name, (label, options) in _MENUS.items():
            self.controls[name] = w.Dropdown(description=label, options=options)
        for control in self.controls.values():
            control.observe(self._on_control, "value")
        shown = [self._control(name) for name in (self.controls if controls is None else controls)]
        reset = _button("Reset the network", self.reset)
        openers = [_button(name, partial(self.open_pool, name)) for name in POOLS]
        self._picture, self._pool_heading, self.explorer = w.HTML(), w.HTML(), _PoolView()
        self._pool, self._is_setting = "", False
        children = [
            _row([*shown, reset]),
            self._picture,
            _row([w.Label("Look inside:"), *openers]),
            self._pool_heading,
            self.explorer,
        ]
        super().__init__(children, _dom_classes=["qv-controls"])
        self.set(**settings)

    @property
    def labels(self) -> Array:
        """The digit that the network reads in each test picture."""
        return self._run.labels

    @property
    def accuracy(self) -> float:
        """The share of the test pictures that it reads correctly."""
        return float(np.mean(self.labels == stored()["digits"]))

    def set(self, **settings: Any) -> None:
        """Move the controls. It takes the settings of `lessons.network`."""
        for name, value in settings.items():
            options = list(getattr(self._control(name), "options", [False, True]))
            if value not in options:
                raise PoolError(f"{name} must be one of {options}, got {value!r:.80}.")
        self._is_setting = True
        for name, value in settings.items():
            self.controls[name].value = value
        self._is_setting = False
        chosen = {name: control.value for name, control in self.controls.items()}
        self._changes = {flag: False for flag in _FLAGS if not chosen[flag]}
        self._dialect: Dialect = DIALECTS[chosen["runtime"]]
        rules = {r: chosen[r] for r in ("padding_fill", "rounding") if chosen[r] != _OWN}
        if rules:
            self._dialect = self._dialect.replace(name="your pool", **rules)
        self._run = Run.of(self._dialect, **self._changes)
        self._changed = np.flatnonzero(self.labels != as_trained().labels)
        self._picture.value = self._html()
        if self._pool:
            self.open_pool(self._pool)

    def reset(self) -> None:
        """Put every control back to how the network was trained."""
        first_options = {name: options[0] for name, (_, options) in _MENUS.items()}
        self.set(**dict.fromkeys(_FLAGS, True), **first_options)

    def open_pool(self, pool: str) -> None:
        """Open a pool, such as "pool 1", in the explorer, beside the pool that was trained."""
        if pool not in POOLS:
            raise unknown("pool", pool, POOLS)
        self._pool = pool
        heading = f"Inside {pool}: as trained, and with your settings"
        self._pool_heading.value = markup.text_block(heading, _HEADING)
        self.explorer.show_only(self._state(pool))

    def _control(self, name: str) -> Any:
        if name not in self.controls:
            raise unknown("setting", name, self.controls)
        return self.controls[name]

    def _on_control(self, _event: object) -> None:
        if not self._is_setting:
            self.set()

    def _state(self, name: str) -> State:
        """Both sides get this network's input to the pool, for the pictures that are shown."""
        x = self._run.codes[BEFORE[name]][self._changed[:_MOST_PICTURES].tolist() or [0]]
        changes = {flag: False for flag in self._changes if hasattr(POOLS[name], flag)}
        label = "your pool" if changes or self._dialect == IDEAL else self._dialect.label
        yours = Versus(label, self._dialect, changes)
        state = read_state(x, POOLS[name], quant_after(name), dialect=_TRAINED, versus=yours)
        return on_a_difference(state)

    def _headline(self) -> str:
        trained = np.mean(as_trained().labels == stored()["digits"])
        return (
            f"{self.accuracy:.1%} are right, against {trained:.1%} as trained. "
            f"Labels changed: {len(self._changed)} of {len(self.labels)}."
        )

    def __repr__(self) -> str:
        errors = (f"{name} {error.mean():.1f}" for name, error in self._run.errors.items())
        return f"{self._headline()}\nMean error in codes: {', '.join(errors)}"

    def _repr_mimebundle_(self, **options: Any) -> Bundle:
        live = super()._repr_mimebundle_(**options) | {"text/plain": repr(self)}
        found = fingerprint(outputs=self._run.codes.values())
        return with_picture(live, self._picture.value, found)

    def _html(self) -> str:
        first = f"The first {_MOST_PICTURES}" if len(self._changed) > _MOST_PICTURES else "The"
        changed = f"{first} pictures whose label changed:" if self._changed.size else ""
        errors = "Where each layer's codes changed (orange), with the mean change and the size:"
        return markup.tag(
            "line-height:1.4;margin:8px 0",
            markup.text_block(self._headline(), _HEADING),
            markup.text_block(errors, markup.SMALL),
            markup.tag(_ROW, *self._error_maps()),
            markup.text_block(changed, markup.SMALL),
            markup.tag(_ROW, *self._changed_pictures()),
        )

    def _error_maps(self) -> Iterator[str]:
        hue = [*bytes.fromhex(COLOURS["differs"][0][1:])]
        for name, error in self._run.errors.items():
            # The square root lets an error of one code show beside one of thirty.
            opacity = np.sqrt(np.minimum(1, error / _FULL_COLOUR))
            rgba = np.dstack([np.full((*error.shape, 3), hue), 255 * opacity])
            sizes = (run.codes[name].shape[-1] for run in (self._run, as_trained()))
            size = ", was ".join(f"{side}×{side}" for side in dict.fromkeys(sizes))
            yield _figure(rgba, name, f"{error.mean():.1f} · {size}", is_bold=name in POOLS)

    def _changed_pictures(self) -> Iterator[str]:
        for index in self._changed[:_MOST_PICTURES]:
            ink = stored()["pixels"][index, 0]
            rgba = np.dstack([ink, ink, ink, np.full_like(ink, 255)])
            change = f"{as_trained().labels[index]} → {self.labels[index]}"
            yield _figure(rgba, change, f"it is {stored()['digits'][index]}", is_bold=True)


def _row(children: list[Any]) -> Any:
    return w.HBox(children, _dom_classes=["qv-row", "qv-main"])


def _button(label: str, action: Callable[[], None]) -> Any:
    button = w.Button(description=label, layout={"width": "auto", "border": "1px solid #8888"})
    button.on_click(lambda _clicked: action())
    return button


def _figure(rgba: Array, title: str, note: str, is_bold: bool) -> str:
    nearest = np.arange(_SIDE) * len(rgba) // _SIDE
    image = (
        f'<img alt="{escape(title)}" width="{_SIDE}" height="{_SIDE}" style="border:1px solid gray"'
        f' src="data:image/png;base64,{png(rgba[np.ix_(nearest, nearest)])}">'
    )
    weight = "bold" if is_bold else "normal"
    caption = markup.text_block(title, f"font-size:12px;font-weight:{weight}")
    return markup.tag("text-align:center", image, caption, markup.text_block(note, markup.SMALL))
