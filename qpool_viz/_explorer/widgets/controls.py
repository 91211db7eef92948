"""The explorer's ipywidgets: they report a user's changes, and mirror the state."""

from collections.abc import Callable, Iterable
from typing import Any

import ipywidgets as w
import numpy as np
import traitlets

from qpool_viz._dialects.catalogue import DIALECTS
from qpool_viz._dialects.dialect import Dialect
from qpool_viz._explorer.scene.schema import Scene
from qpool_viz._explorer.scene.settings import (
    FIRST_ONLY,
    HOLD,
    POOL_SETTINGS,
    SHOW,
    USUAL_CONTROLS,
    as_text,
)
from qpool_viz._explorer.scene.state import State
from qpool_viz.errors import is_sequence, unknown
from qpool_viz.pools import POOL_KINDS, kind_of
from qpool_viz.quant import VALUE_TYPES

from .session import Session

TYPED = "typed_"  # marks a text field for the setting named by the rest
# The sliders that set every axis at once, with their usual ranges.
AXIS_SLIDERS = {
    "padding": (0, 4),
    "size": (1, 12),
    "kernel_size": (1, 7),
    "stride": (1, 5),
    "output_size": (1, 8),
}
# Each text field's label, and an example of what it takes.
FIELDS = {
    "size": ("input size", "4, 6"),
    "kernel_size": ("kernel", "3, 2"),
    "stride": ("stride", "2, 1"),
    "dilation": ("dilation", "2, 1"),
    "padding": ("padding", "(0, 1), (1, 1) or same"),
    "output_size": ("output size", "3, None"),
    "divisor_override": ("divisor_override", "4"),
    "clip": ("clip", "0, 6"),
    "scale": ("scale", "1/255"),
    "out_scale": ("output scale", "0.5"),
    "out_zero_point": ("output zero point", "100"),
}
# The fields that may be left empty, with what that means.
WHEN_EMPTY = {
    "stride": "as kernel",
    "output_size": "as input",
    "divisor_override": "none",
    "clip": "none",
    "out_scale": "as input",
    "out_zero_point": "as input",
}
_RUNTIMES = [
    ("textbook rules (ideal)" if name == "ideal" else dialect.label, name)
    for name, dialect in DIALECTS.items()
]
_PLANES = ("batch", "channel", "view_0", "view_1", "view_2")  # they show where there is a choice
_MORE = {  # view.css writes each row's name before it
    "view": ("example", "dialect", "versus", "show"),
    "pool": ("kind", "size", "kernel_size", "stride", *USUAL_CONTROLS),
    "typed": tuple(TYPED + name for name in FIELDS if name in ("size", *POOL_SETTINGS)),
    "numbers": ("dtype", "hold", *(TYPED + n for n in ("scale", "out_scale", "out_zero_point"))),
}
# The public name of each control. A text field has one unless a slider has taken it.
NAMES = {
    name.removeprefix(TYPED): name
    for row in (*_MORE.values(), _PLANES[:2])
    for name in row
    if name.removeprefix(TYPED) not in AXIS_SLIDERS or name in AXIS_SLIDERS
}


def read_controls(controls: Iterable[str] | None) -> tuple[str, ...]:
    if controls is None:
        return USUAL_CONTROLS
    names = list(controls) if is_sequence(controls) else [controls]
    for name in names:
        if not isinstance(name, str) or name not in NAMES:
            raise unknown("control", name, NAMES)
    return tuple(dict.fromkeys(map(str, names)))


def remarks(state: State) -> dict[str, str]:
    """Say what some controls cannot show: a setting that is not one number, or their limits."""
    found = {}
    for name, setting in _settings(state).items():
        is_slider = name in AXIS_SLIDERS
        if is_slider and (isinstance(setting, str) or len(set(_amounts(state, name))) > 1):
            found[name] = as_text(setting)
    if state.layer.divisor_override is not None:
        found["count_include_pad"] = "divisor_override sets the divisor"
    if not state.values.quant:
        found["zero_point"] = "floats have none"
        found["show"] = "floats have no codes"
        found["dtype"] = "only integers have a scale and a zero point"
    for name in state.changes:
        for control in name, TYPED + name:
            found[control] = "; ".join(filter(None, (found.get(control), FIRST_ONLY)))
    return found


class _Slider(w.IntSlider):  # type: ignore[misc]
    # An echo of each move would travel ahead of the scene, and delay it.
    value = traitlets.CInt(0).tag(sync=True, echo_update=False)


class Controls:
    def __init__(
        self,
        session: Session,
        scene: Scene,
        shown: Iterable[str],
        on_change: Callable[[str, Any, Any], None],
    ) -> None:
        self._on_change, self._is_mirroring = on_change, False
        # Widgets share two layouts, since each layout is another model for the browser to make.
        self._shown, self._hidden = w.Layout(), w.Layout(display="none")
        self.widgets = self._make(list(session.examples))
        self.mirror(session.state, scene, session.example)
        for name, widget in self.widgets.items():
            widget.observe(lambda event, name=name: self._report(name, event), "value")
        first = [NAMES[name] for name in shown]
        planes = [name for name in _PLANES if name not in first]
        # view.css opens the rest while this is pressed, so a busy kernel does not delay it.
        more = w.ToggleButton(description="More", layout=self._shown)
        rest = [
            self._row([name for name in names if name not in first], f"qv-{title}-row")
            for title, names in _MORE.items()
        ]
        self.rows = [
            self._row(first + planes, "qv-main", more),
            w.VBox(rest, layout=self._shown, _dom_classes=["qv-more"]),
        ]

    def mirror(self, state: State, scene: Scene, example: str, refused: str = "") -> None:
        """Show a state without reporting it back as a change. A refused entry stays, marked."""
        self._is_mirroring, self._refused = True, refused
        try:
            self.widgets["example"].value = example
            self._mirror_runtimes(state)
            self._mirror_pool(state)
            self._mirror_values(state)
            self._mirror_view(state, scene)
            for name in (TYPED + name for name in FIELDS):
                length = len(self.widgets[name].value)
                looks = {
                    "qv-refused": name == refused,
                    "qv-long": length > 7,
                    "qv-longer": length > 14,
                }
                classes = [f"qv-sets-{name}", *(look for look, is_on in looks.items() if is_on)]
                self._set(name, _dom_classes=tuple(classes))
        finally:
            self._is_mirroring = False

    def _report(self, name: str, event: Any) -> None:
        if not self._is_mirroring:
            self._on_change(name, event["old"], event["new"])

    def _make(self, examples: list[str]) -> dict[str, Any]:
        styles: dict[type, Any] = {}  # shared, like the layouts

        def make(kind: type, label: str, **traits: Any) -> Any:
            widget = kind(description=label, layout=self._shown, **styles.get(kind, {}), **traits)
            styles[kind] = {"style": widget.style}
            return widget

        def slider(label: str) -> Any:
            return make(_Slider, label, max=0)

        holds = [(f"keep the {what}", what) for what in HOLD]
        widgets = {
            "example": make(w.Dropdown, "example", options=examples),
            "dialect": make(w.Dropdown, "runtime", options=_RUNTIMES),
            "versus": make(w.Dropdown, "compare with", options=[("nothing", ""), *_RUNTIMES]),
            "kind": make(w.Dropdown, "pool", options=list(POOL_KINDS)),
            "hold": make(w.Dropdown, "when the zero point moves", options=holds),
            "show": make(w.Dropdown, "cells show", options=SHOW),
            "dtype": make(w.Dropdown, "data type", options=VALUE_TYPES),
            "ceil_mode": make(w.Checkbox, "ceil_mode", indent=False),
            "count_include_pad": make(w.Checkbox, "count_include_pad", indent=False),
            **{name: slider(FIELDS[name][0]) for name in AXIS_SLIDERS},
            **{name: slider(name.replace("_", " ")) for name in ("zero_point", *_PLANES[:2])},
            **{name: make(_Slider, "view", min=0, max=0) for name in _PLANES[2:]},
            **{
                TYPED + name: make(
                    w.Text,
                    label,
                    placeholder=WHEN_EMPTY.get(name, ""),
                    tooltip=f"Press Enter to apply. For example: {example}",
                    continuous_update=False,
                )
                for name, (label, example) in FIELDS.items()
            },
        }
        for name in NAMES.values():
            widgets[name].add_class(f"qv-sets-{name}")  # by which notebook.js knows it
        return widgets

    def _row(self, names: Iterable[str], css: str, *last: Any) -> Any:
        children = [*(self.widgets[name] for name in names), *last]
        return w.HBox(children, layout=self._shown, _dom_classes=["qv-row", css])

    def _set(self, name: str, **traits: Any) -> None:
        widget = self.widgets[name]
        for trait, setting in traits.items():
            # Setting a trait is slow even if it is the same.
            is_refused = name == self._refused and trait == "value"
            if getattr(widget, trait, None) != setting and not is_refused:
                setattr(widget, trait, setting)

    def _slide(self, name: str, value: int, low: int, high: int, **traits: Any) -> None:
        slider = self.widgets[name]
        # In three steps, or the browser clamps the new value to the old range and sends it back.
        self._set(name, min=min(low, slider.min), max=max(high, slider.max), value=value)
        self._set(name, min=low, max=high, **traits)

    def _mirror_runtimes(self, state: State) -> None:
        versus = state.versus
        self._choose("dialect", state.dialect.label, state.dialect, state.dialect)
        if versus:
            self._choose("versus", versus.label, versus, None if versus.changes else versus.dialect)
        else:
            self._set("versus", value="")

    def _choose(self, name: str, label: str, own: object, dialect: Dialect | None) -> None:
        """The user's own dialect or output joins the menu, so that they can return to it."""
        if dialect and DIALECTS.get(dialect.name) == dialect:
            own = dialect.name
        elif (label, own) not in self.widgets[name].options:
            self.widgets[name].options = [*self.widgets[name].options, (label, own)]
        self._set(name, value=own)

    def _mirror_pool(self, state: State) -> None:
        settings = _settings(state)
        self._set("kind", value=kind_of(state.pool))
        for name in self.widgets:
            if (controlled := name.removeprefix(TYPED)) in POOL_SETTINGS:
                self._set(name, layout=self._shown if controlled in settings else self._hidden)
        for name, setting in settings.items():
            if name in AXIS_SLIDERS:
                self._mirror_slider(state, name)
            if name in FIELDS:
                self._set(TYPED + name, value=as_text(setting))
            else:
                self._set(name, value=setting)

    def _mirror_slider(self, state: State, name: str) -> None:
        amounts, (low, high) = _amounts(state, name), AXIS_SLIDERS[name]
        # The range holds still during a drag, and the whole of the given input stays in reach.
        start = state.before_sliding.get(name, (0,))[0]
        given = state.values.source.array.shape[2:] if name == "size" else ()
        is_even = len(set(amounts)) == 1  # otherwise a remark stands in for the number
        self._slide(name, max(amounts), low, max(high, start, *amounts, *given), readout=is_even)

    def _mirror_values(self, state: State) -> None:
        quant = state.values.quant
        if quant:
            limits = np.iinfo(state.values.dtype)
            self._slide("zero_point", quant.zero_point, limits.min, limits.max)
        tooltip = "" if quant else "Choose an integer data type, under More"
        self._set("zero_point", readout=bool(quant), tooltip=tooltip, disabled=not quant)
        self._set("show", value=SHOW[2 if state.show_gradients else state.show_reals or not quant])
        self._set("dtype", value=state.values.dtype.name)
        own = state.out_parts
        for name, value in {
            "hold": HOLD[state.keep_codes],
            TYPED + "scale": str(np.float32(quant.scale)) if quant else "",
            TYPED + "out_scale": str(np.float32(own["scale"])) if "scale" in own else "",
            TYPED + "out_zero_point": as_text(own.get("zero_point")),
        }.items():
            self._set(name, value=value, disabled=not quant)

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


def _settings(state: State) -> dict[str, Any]:
    return vars(state.pool) | {"size": state.values.layout.spatial}


def _amounts(state: State, name: str) -> list[int]:
    """List the numbers that a slider's setting comes to, on every axis."""
    setting = _settings(state)[name]
    if name == "output_size":
        return [axis.outputs for axis in state.layer.axes]
    if isinstance(setting, str):
        return _flatten([(axis.before, axis.after) for axis in state.layer.axes])
    return _flatten(setting)


def _flatten(setting: Any) -> list[int]:
    return [setting] if isinstance(setting, int) else [n for s in setting for n in _flatten(s)]
