"""The atlas widget: a map whose points open in an explorer below it."""

from collections import Counter
from typing import Any

import ipywidgets as w
import traitlets

from qpool_viz._dialects.catalogue import DIALECTS
from qpool_viz._explorer.pictures.markup import atlas_html
from qpool_viz._explorer.scene.atlas import (
    KERNELS,
    PADDINGS,
    SIZES,
    STRIDES,
    TYPES,
    VERDICTS,
    Chart,
    Point,
)
from qpool_viz.errors import PoolError

from .canvas import Bundle, Canvas, Channel, with_picture
from .widget import Explorer

_DIFFERENCES = ("shape", "window", "divisor", "value")


class _Map(Channel):
    chart = traitlets.Dict().tag(sync=True)
    point = traitlets.List[int]().tag(sync=True)


class Atlas(w.VBox):  # type: ignore[misc]
    """The widget that `qv.atlas` returns. `explorer` shows the chosen point."""

    def __init__(self, chart: Chart) -> None:
        self._chart, self._map = chart, _Map()
        runtimes = {d.label: d for d in (*DIALECTS.values(), chart.first, chart.second)}.items()
        wide = {"options": list(runtimes), "_dom_classes": ["qv-wide"]}
        self.controls = {
            "first": w.Dropdown(description="runtime", value=chart.first, **wide),
            "second": w.Dropdown(description="versus", value=chart.second, **wide),
            "dtype": w.Dropdown(description="type", options=TYPES, value=chart.dtype),
            **{
                flag: w.Checkbox(getattr(chart, flag), description=flag, indent=False)
                for flag in ("ceil_mode", "count_include_pad")
            },
        }
        self._draw()
        self._map.point = list(self._first_difference())
        self.explorer = Explorer(chart.state(self.point))
        for control in self.controls.values():
            control.observe(self._on_control, "value")
        self._map.on_msg(lambda _map, message, _buffers: self.choose(*message["point"]))
        row = w.HBox(list(self.controls.values()), _dom_classes=["qv-row"])
        children = [row, Canvas("atlas.js", self._map), self.explorer]
        super().__init__(children, _dom_classes=["qv-controls"])

    @property
    def verdicts(self) -> dict[Point, str]:
        """What differs at each (size, kernel, stride, padding)."""
        return self._chart.verdicts

    @property
    def point(self) -> Point:
        """The (size, kernel, stride, padding) that is open."""
        size, kernel, stride, padding = self._map.point
        return size, kernel, stride, padding

    def choose(self, size: int, kernel: int, stride: int, padding: int) -> None:
        """Open a point in the explorer, as a click does.

        Args:
            size: The length of the input, from 1 to 10.
            kernel: The size of the window, from 1 to 5.
            stride: The step between windows, from 1 to 4.
            padding: The cells added at each end, from 0 to 2.
        """
        point = size, kernel, stride, padding
        if point not in self.verdicts:
            raise PoolError(
                f"The map has no point {point}. It runs to size {SIZES[-1]}, kernel "
                f"{KERNELS[-1]}, stride {STRIDES[-1]} and padding {PADDINGS[-1]}."
            )
        self._map.point = [int(number) for number in point]
        self.explorer._open(self._chart.state(self.point))

    def __repr__(self) -> str:
        counts = Counter(self.verdicts.values())
        lines = [f"  {counts[name]:>3} {VERDICTS[name][2]}" for name in VERDICTS if counts[name]]
        return "\n".join([self._title(), *lines])

    def _repr_mimebundle_(self, **options: Any) -> Bundle:
        live = super()._repr_mimebundle_(**options) | {"text/plain": repr(self)}
        return with_picture(live, atlas_html(self._chart, self._title()))

    def _title(self) -> str:
        chart = self._chart
        flags = f"ceil_mode={chart.ceil_mode}, count_include_pad={chart.count_include_pad}"
        return f"{chart.first.label} versus {chart.second.label}: {chart.dtype}, {flags}"

    def _first_difference(self) -> Point:
        """Start on a small difference whose window fits the input, if there is one."""
        differing = [point for point, verdict in self.verdicts.items() if verdict in _DIFFERENCES]
        return min(differing, key=lambda p: (not p[0] > p[1] > 1, sum(p)), default=(4, 3, 2, 1))

    def _draw(self) -> None:
        self._map.chart = {
            "axes": [list(axis) for axis in (SIZES, KERNELS, STRIDES, PADDINGS)],
            "verdicts": {",".join(map(str, point)): v for point, v in self.verdicts.items()},
            "legend": {name: list(entry) for name, entry in VERDICTS.items()},
        }

    def _on_control(self, _event: object) -> None:
        self._chart = Chart(**{name: control.value for name, control in self.controls.items()})
        self._draw()
        self.choose(*self.point)
