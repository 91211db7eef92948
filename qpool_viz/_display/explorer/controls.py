"""The explorer's ipywidgets: they report a user's changes, and mirror the state."""

from collections.abc import Callable, Iterable
from typing import Any

import ipywidgets as w
import numpy as np
import traitlets

from qpool_viz._analysis.worksheet import real
from qpool_viz._core.plan import Plan
from qpool_viz._display.scene.build import Scene
from qpool_viz._display.scene.settings import HOLD, SHOW, TYPES, spell
from qpool_viz._display.scene.state import State
from qpool_viz._runtimes.catalogue import DIALECTS

TYPED = "typed_"  # marks a text field for the setting named by the rest
_RUNTIMES = [(dialect.label, name) for name, dialect in DIALECTS.items()]
_ROWS = {
    "menus": ("example", "dialect", "versus"),
    "main": ("padding", "ceil_mode", "count_include_pad", "zero_point", "hold"),
    "usual": ("size", "kernel_size", "stride", "show"),
    "planes": ("batch", "channel", "view_0", "view_1", "view_2"),
}
_FIELDS = {
    "size": ("size", "4, 6"),
    "kernel_size": ("kernel", "3, 2"),
    "stride": ("stride", "2, 1"),
    "dilation": ("dilation", "2, 1"),
    "padding": ("padding", "(0, 1), (1, 1) or same"),
    "divisor_override": ("divisor_override", "none"),
    "scale": ("scale", ""),
    "out_scale": ("output scale", "as input"),
    "out_zero_point": ("output zero point", "as input"),
}


class _Slider(w.IntSlider):  # type: ignore[misc]
    # An echo of each move would travel ahead of the scene, and delay it.
    value = traitlets.CInt(0).tag(sync=True, echo_update=False)


class Controls:
    def __init__(self, examples: Iterable[str], on_change: Callable[[str, Any], None]) -> None:
        self._on_change, self._is_mirroring = on_change, False
        # Widgets share two layouts, since each layout is another model for the browser to make.
        self._shown, self._hidden = w.Layout(), w.Layout(display="none")
        self.widgets = self._build(list(examples))
        for name, widget in self.widgets.items():
            widget.observe(lambda event, name=name: self._report(name, event["new"]), "value")
        rows = [self._row(names, f"qv-{row}") for row, names in _ROWS.items()]
        more = self._row(["dtype", *(TYPED + name for name in _FIELDS)], "qv-more")
        title = (
            "Type, scale, per-axis values, uneven or SAME padding, dilation, output quantization"
        )
        self.rows = [*rows, w.Accordion([more], titles=[title], layout=self._shown)]

    def mirror(self, state: State, scene: Scene, plan: Plan | None, example: str) -> None:
        """Show a state without reporting it back as a change."""
        self._is_mirroring = True
        try:
            self.widgets["example"].value = example
            self._mirror_runtimes(state)
            self._mirror_geometry(state, plan)
            self._mirror_values(state)
            self._mirror_view(state, scene)
        finally:
            self._is_mirroring = False

    def _report(self, name: str, value: Any) -> None:
        if not self._is_mirroring:
            self._on_change(name, value)

    def _build(self, examples: list[str]) -> dict[str, Any]:
        styles: dict[type, Any] = {}

        def make(kind: type, label: str, css: str = "", **traits: Any) -> Any:
            shared = {"style": styles[kind]} if kind in styles else {}
            classes = [css] if css else []
            widget = kind(
                description=label, layout=self._shown, _dom_classes=classes, **shared, **traits
            )
            styles[kind] = widget.style
            return widget

        wide = ("padding", "divisor_override", "out_zero_point")
        return {
            "example": make(w.Dropdown, "example", "qv-wider", options=examples),
            "dialect": make(w.Dropdown, "runtime", "qv-wide", options=_RUNTIMES),
            "versus": make(w.Dropdown, "versus", "qv-wide", options=[("nothing", ""), *_RUNTIMES]),
            "padding": make(_Slider, "padding", max=4),
            "ceil_mode": make(w.Checkbox, "ceil_mode", indent=False),
            "count_include_pad": make(w.Checkbox, "count_include_pad", indent=False),
            "zero_point": make(_Slider, "zero point", "qv-wide", max=255),
            "hold": make(
                w.Dropdown, "keeps", options=HOLD, tooltip="What stays as the zero point moves"
            ),
            "size": make(_Slider, "size", min=1, max=12),
            "kernel_size": make(_Slider, "kernel", min=1, max=7),
            "stride": make(_Slider, "stride", min=1, max=5),
            "show": make(w.Dropdown, "show", options=SHOW),
            "batch": make(_Slider, "batch"),
            "channel": make(_Slider, "channel"),
            **{f"view_{axis}": make(_Slider, "view") for axis in range(3)},
            "dtype": make(w.Dropdown, "type", options=TYPES),
            **{
                TYPED + name: make(
                    w.Text,
                    label,
                    "qv-wide" if name in wide else "",
                    placeholder=hint,
                    tooltip=f"Press Enter to apply. For example: {hint or 0.25}",
                    continuous_update=False,
                )
                for name, (label, hint) in _FIELDS.items()
            },
        }

    def _row(self, names: Iterable[str], css: str) -> Any:
        children = [self.widgets[name] for name in names]
        return w.HBox(children, layout=self._shown, _dom_classes=["qv-row", css])

    def _slide(self, name: str, value: int, low: int, high: int, **traits: Any) -> None:
        slider = self.widgets[name]
        # In three steps, or the browser clamps the new value to the old range and sends it back.
        slider.min, slider.max = min(low, slider.min), max(high, slider.max)
        slider.value = value
        for trait, setting in {"min": low, "max": high, **traits}.items():
            setattr(slider, trait, setting)

    def _mirror_runtimes(self, state: State) -> None:
        rival = state.rival
        is_plain = rival and rival.dialect and not rival.changes
        for name, label, dialect in (
            ("dialect", state.dialect.label, state.dialect),
            ("versus", rival.label if rival else "", rival.dialect if rival and is_plain else None),
        ):
            menu = self.widgets[name]
            if dialect and DIALECTS.get(dialect.name) == dialect:
                menu.value = dialect.name
                continue
            # The user's own dialect or output joins the menu, so that they can return to it.
            own = state.dialect if name == "dialect" else rival
            if own and (label, own) not in menu.options:
                menu.options = [*menu.options, (label, own)]
            menu.value = own or ""

    def _mirror_geometry(self, state: State, plan: Plan | None) -> None:
        pool, sizes = state.pool, state.values.layout.spatial
        padding: Any = pool.padding
        if isinstance(padding, str):
            padding = [(max(0, a.before), max(0, a.after)) for a in plan.axes] if plan else 0
        shown = {"size": sizes, "kernel_size": pool.kernel_size, "stride": pool.stride}
        for name, setting in (shown | {"padding": padding}).items():
            amounts, slider = _flatten(setting), self.widgets[name]
            # A slider sets all axes alike, so it shows no number while they differ.
            largest, is_even = max(amounts), len(set(amounts)) == 1
            self._slide(name, largest, slider.min, max(slider.max, largest), readout=is_even)
        for name in ("ceil_mode", "count_include_pad"):
            self.widgets[name].value = getattr(pool, name)
        for name, setting in (vars(pool) | {"size": sizes}).items():
            if name in _FIELDS:
                self.widgets[TYPED + name].value = spell(setting)

    def _mirror_values(self, state: State) -> None:
        quant, out_quant = state.values.quant, state.out_quant
        if quant:
            limits = np.iinfo(state.values.dtype)
            self._slide("zero_point", quant.zero_point, limits.min, limits.max, readout=True)
        else:
            self.widgets["zero_point"].readout = False
        self.widgets["zero_point"].tooltip = "" if quant else "Choose an integer type, below"
        self.widgets["dtype"].value = state.values.dtype.name
        for name, value in {
            "zero_point": self.widgets["zero_point"].value,
            "hold": HOLD[state.keep_codes],
            "show": SHOW[state.show_reals or not quant],
            TYPED + "scale": real(quant.scale) if quant else "",
            TYPED + "out_scale": real(out_quant.scale) if out_quant else "",
            TYPED + "out_zero_point": str(out_quant.zero_point) if out_quant else "",
        }.items():
            self.widgets[name].value, self.widgets[name].disabled = value, quant is None

    def _mirror_view(self, state: State, scene: Scene) -> None:
        layout = state.values.layout
        ranges = {
            "batch": ("batch", state.batch, 0, layout.size("N") - 1),
            "channel": ("channel", state.channel, 0, layout.size("C") - 1),
            **{f"view_{axis}": ("view", 0, 0, 0) for axis in range(3)},
        }
        for axis, (first, last, start, stop) in enumerate(scene["extent"]):
            if stop - start < last - first:
                label = f"view {layout.spatial_letters[axis]}"
                ranges[f"view_{axis}"] = label, start, first, last - (stop - start)
        for name, (label, value, low, high) in ranges.items():
            shown = self._shown if high > low else self._hidden
            self._slide(name, value, low, high, description=label, layout=shown)


def _flatten(setting: Any) -> list[int]:
    return [setting] if isinstance(setting, int) else [n for s in setting for n in _flatten(s)]
