"""The classifier with other pools: its accuracy, its changed labels, and where the error enters."""

from collections.abc import Iterator
from html import escape
from typing import Any

import ipywidgets as w
import numpy as np

from qpool_viz._course.png import png
from qpool_viz._dialects.catalogue import DIALECTS
from qpool_viz._dialects.dialect import Dialect
from qpool_viz._explorer.palette import COLOURS
from qpool_viz._explorer.pictures import markup
from qpool_viz._explorer.scene.differences import on_a_difference
from qpool_viz._explorer.scene.state import Rival, State, read_state
from qpool_viz._explorer.widgets.channel import Bundle, with_picture
from qpool_viz._explorer.widgets.widget import Explorer
from qpool_viz.errors import PoolError, unknown
from qpool_viz.pools import Pool
from qpool_viz.quant import Array

from .model import BEFORE, POOLS, Run, as_trained, quant_after, stored

_OWN = "the runtime's own"
_MENUS = {
    "runtime": ("runtime", ["ideal", "pytorch", "onnxruntime-qlinear", "openvino-qdq"]),
    "padding_fill": ("padding", [_OWN, "code_zero"]),
    "rounding": ("rounding", [_OWN, "half_away", "half_up", "toward_zero", "down"]),
}
_FLAGS = ("count_include_pad", "ceil_mode")
_MOST_PICTURES, _SIDE = 8, 64
_ROW = "display:flex;flex-wrap:wrap;gap:8px 10px;margin:6px 0"
_FULL_COLOUR = 32  # the mean error, in codes, that is drawn in full colour


class Network(w.VBox):  # type: ignore[misc]
    """The widget that `lessons.network` returns."""

    def __init__(self, **settings: Any) -> None:
        self.controls = {flag: w.Checkbox(True, description=flag, indent=False) for flag in _FLAGS}
        for name, (label, options) in _MENUS.items():
            self.controls[name] = w.Dropdown(
                description=label, options=options, _dom_classes=["qv-wide"]
            )
        self._picture, self._pool, self._is_setting = w.HTML(), "", False
        self.explorer = Explorer(read_state([[0]], Pool(1)))  # hidden until a pool is opened
        self.explorer.layout.display = "none"
        buttons = [w.Button(description=name, layout={"width": "auto"}) for name in POOLS]
        for button in buttons:
            button.on_click(lambda clicked: self.open_pool(clicked.description))
        for control in self.controls.values():
            control.observe(self._on_control, "value")
        top, opener = (
            w.HBox(row, _dom_classes=["qv-row"])
            for row in (list(self.controls.values()), [w.Label("Open in the explorer:"), *buttons])
        )
        super().__init__([top, self._picture, opener, self.explorer], _dom_classes=["qv-controls"])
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
        """Move the controls. It takes the arguments of `lessons.network`."""
        for name, value in settings.items():
            if name not in self.controls:
                raise unknown("setting", name, self.controls)
            if value not in (options := _MENUS[name][1] if name in _MENUS else [False, True]):
                raise PoolError(f"{name} must be one of {options}, got {value!r:.80}.")
        self._is_setting = True
        for name, value in settings.items():
            self.controls[name].value = value
        self._is_setting = False
        chosen = {name: control.value for name, control in self.controls.items()}
        self._changes = {flag: False for flag in _FLAGS if not chosen[flag]}
        self._dialect: Dialect = DIALECTS[chosen["runtime"]]
        if rules := {r: chosen[r] for r in ("padding_fill", "rounding") if chosen[r] != _OWN}:
            self._dialect = self._dialect.replace(name="your pool", **rules)
        self._run = Run.of(self._dialect, **self._changes)
        self._changed = np.flatnonzero(self.labels != as_trained().labels)
        self._picture.value = self._html()
        if self._pool:
            self.open_pool(self._pool)

    def open_pool(self, pool: str) -> None:
        """Open a pool, such as "pool 1", in the explorer, beside the pool that was trained."""
        if pool not in POOLS:
            raise unknown("pool", pool, POOLS)
        self._pool = pool
        self.explorer._open(self._state(pool))
        self.explorer.layout.display = "flex"

    def _on_control(self, _event: object) -> None:
        if not self._is_setting:
            self.set()

    def _state(self, name: str) -> State:
        """Both sides get this network's input to the pool, for the pictures that are shown."""
        x = self._run.codes[BEFORE[name]][self._changed[:_MOST_PICTURES].tolist() or [0]]
        changes = {flag: False for flag in self._changes if hasattr(POOLS[name], flag)}
        rival = Rival("your pool" if changes else self._dialect.label, self._dialect, changes)
        return on_a_difference(read_state(x, POOLS[name], quant_after(name), versus=rival))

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
        return with_picture(live, self._picture.value)

    def _html(self) -> str:
        first = f"The first {_MOST_PICTURES}" if len(self._changed) > _MOST_PICTURES else "The"
        changed = f"{first} pictures whose label changed:" if self._changed.size else ""
        errors = "Each layer's mean error in codes, over all pictures and channels:"
        return markup.tag(
            "line-height:1.4;margin:8px 0",
            markup.text_block(self._headline(), "font-size:16px;font-weight:bold;margin:6px 0"),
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


def _figure(rgba: Array, title: str, note: str, is_bold: bool) -> str:
    nearest = np.arange(_SIDE) * len(rgba) // _SIDE
    image = (
        f'<img alt="{escape(title)}" width="{_SIDE}" height="{_SIDE}" style="border:1px solid gray"'
        f' src="data:image/png;base64,{png(rgba[np.ix_(nearest, nearest)])}">'
    )
    caption = markup.text_block(title, "font-size:12px" + ";font-weight:bold" * is_bold)
    return markup.tag("text-align:center", image, caption, markup.text_block(note, markup.SMALL))
