"""`atlas`: a map of where two runtimes differ, over size, kernel, stride and padding."""

import itertools
import operator
from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import ipywidgets as w
import numpy as np

from qpool_viz._dialects.case import Case
from qpool_viz._dialects.catalogue import DIALECTS, find_dialect
from qpool_viz._dialects.defaults import differing_default
from qpool_viz._dialects.dialect import Dialect
from qpool_viz._engine.difference import Prediction
from qpool_viz._engine.plan import Plan
from qpool_viz._fingerprint import fingerprint
from qpool_viz.errors import NotModelled, PoolError, flag, unknown
from qpool_viz.pools import Pool
from qpool_viz.quant import Array, Quant

from . import fingerprints
from .pictures import markup
from .scene.differences import divisors_differ, on_a_difference
from .scene.state import State, read_state
from .widgets.channel import Bundle, Canvas, Channel, with_picture
from .widgets.widget import Explorer

Point = tuple[int, int, int, int]  # size, kernel, stride, padding
SIZES, KERNELS, STRIDES, PADDINGS = range(1, 11), range(1, 6), range(1, 5), range(3)
TYPES = ("float32", "uint8", "int8")

# Verdict: its mark, its colour in the palette, and its meaning. The first that applies is given.
VERDICTS = {
    "neither": ("", "paper", "neither gives an output"),
    "unknown": ("?", "paper", "not modelled"),
    "refusal": ("r", "divisor", "only one gives an output"),
    "shape": ("S", "differs", "shapes differ"),
    "window": ("W", "overhang", "samples differ"),
    "divisor": ("D", "padding", "divisors differ"),
    "value": ("V", "sample", "only values differ"),
    "default": ("d", "sample", "a runtime's default settings may differ"),
    "same": ("·", "output", "the same"),
}
_DIFFERENCES = ("shape", "window", "divisor", "value", "default")
_CELLS = np.arange(8 * len(SIZES)).reshape(8, -1)
# Channels of small numbers are easy to read. Some differences in rounding need many, of any code.
_SMALL_NUMBERS = 1 + (5 * _CELLS * _CELLS + 3 * _CELLS) % 23
_MANY_CHANNELS = 1024


@dataclass(frozen=True)
class Chart:
    first: Dialect
    second: Dialect
    ceil_mode: bool
    count_include_pad: bool
    dtype: str

    @cached_property
    def verdicts(self) -> dict[Point, str]:
        points = itertools.product(SIZES, KERNELS, STRIDES, PADDINGS)
        return {point: self._examine(point)[0] for point in points}

    @cached_property
    def picture(self) -> str:
        return _picture(self.verdicts)

    def state(self, point: Point) -> State:
        """Set a point up for the explorer, on a channel that shows the difference."""
        return on_a_difference(self._examine(point)[1])

    def point_of(self, state: State) -> Point | None:
        """Return the point that a state shows, if it is on this chart."""
        axis = state.layer.axes[-1]
        point = axis.size, axis.kernel, axis.stride, axis.before
        if point not in self.verdicts or not state.versus:
            return None
        own = self._state(point, _SMALL_NUMBERS)
        settings = operator.attrgetter(
            "pool", "dialect", "versus.dialect", "layer.out_quant", "values.dtype"
        )
        return point if len(state.layer.axes) == 1 and settings(state) == settings(own) else None

    def _examine(self, point: Point) -> tuple[str, State]:
        """Return the verdict, and the plainest input that shows it."""
        verdict = self._judge(state := self._state(point, _SMALL_NUMBERS))
        if verdict in ("same", "default") and self.dtype != "float32":
            codes = np.random.RandomState(0).randint(-128, 128, (_MANY_CHANNELS, point[0]))
            thorough = self._state(point, codes)
            if (second_verdict := self._judge(thorough)) not in ("same", verdict):
                return second_verdict, thorough
        return verdict, state

    def _state(self, point: Point, numbers: Array) -> State:
        size, kernel, stride, padding = point
        flags = {"ceil_mode": self.ceil_mode, "count_include_pad": self.count_include_pad}
        pool = Pool(kernel, stride, padding).replace(**flags)
        x = numbers[:, :size].astype(self.dtype)
        quant = None if self.dtype == "float32" else Quant(0.5, 11)
        return read_state(x, pool, quant, None, self.first, self.second, "CW")

    def _judge(self, state: State) -> str:
        plans: list[Plan] = []
        for dialect in (self.first, self.second):
            try:
                plans.append(state.replace(dialect=dialect).plan())
            except NotModelled:
                return "unknown"
            except PoolError:
                continue
        if len(plans) < 2:
            return "refusal" if plans else "neither"
        ours, theirs = plans
        if ours.shape != theirs.shape:
            return "shape"
        if _samples(ours) != _samples(theirs):
            return "window"
        if divisors_differ(ours, theirs):
            return "divisor"
        x = state.values.x
        difference = Prediction(x, ours).difference(Prediction(x, theirs).output)
        if difference:
            return "value"
        cases = (Case.of(x, state.layer, dialect) for dialect in (self.first, self.second))
        return "default" if any(map(differing_default, cases)) else "same"


def _samples(plan: Plan) -> list[list[int]]:
    (axis,) = plan.axes
    return [
        [tap for tap in axis.taps(i) if axis.kind(tap) == "sample"] for i in range(axis.outputs)
    ]


class Atlas(w.VBox):  # type: ignore[misc]
    """The widget that `qv.atlas` returns. `explorer` shows the chosen point."""

    def __init__(self, chart: Chart) -> None:
        self._chart, self._channel = chart, Channel(choose=self.choose)
        runtimes = {d.label: d for d in (*DIALECTS.values(), chart.first, chart.second)}.items()
        self.controls = {
            "first": w.Dropdown(description="runtime", value=chart.first, options=list(runtimes)),
            "second": w.Dropdown(
                description="compare with", value=chart.second, options=list(runtimes)
            ),
            "dtype": w.Dropdown(description="data type", options=TYPES, value=chart.dtype),
            **{
                name: w.Checkbox(getattr(chart, name), description=name, indent=False)
                for name in ("ceil_mode", "count_include_pad")
            },
        }
        self._point = self._first_difference()
        self.explorer = Explorer(chart.state(self.point))
        self.explorer._on_show = self._draw
        self._draw(self.explorer._state)
        for control in self.controls.values():
            control.observe(self._on_control, "value")
        row = w.HBox(list(self.controls.values()), _dom_classes=["qv-row"])
        children = [row, Canvas("atlas.js", self._channel), self.explorer]
        super().__init__(children, _dom_classes=["qv-controls"])

    @property
    def verdicts(self) -> dict[Point, str]:
        """What differs at each (size, kernel, stride, padding)."""
        return self._chart.verdicts

    @property
    def point(self) -> Point:
        """The (size, kernel, stride, padding) that is open."""
        return self._point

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
        self.explorer._open(self._chart.state((int(size), int(kernel), int(stride), int(padding))))

    def __repr__(self) -> str:
        counts = Counter(self.verdicts.values())
        lines = [f"  {counts[name]:>3} {VERDICTS[name][2]}" for name in VERDICTS if counts[name]]
        return "\n".join([self._title(), *lines, "Shown here: how many layers have each verdict."])

    def _repr_mimebundle_(self, **options: Any) -> Bundle:
        live = super()._repr_mimebundle_(**options) | {"text/plain": repr(self)}
        title = markup.text_block(self._title(), "font-weight:bold")
        found = fingerprint(verdicts=[" ".join(self.verdicts.values())])
        found |= fingerprints.of_state(self.explorer._state)
        return with_picture(live, markup.picture(title, self._chart.picture), found)

    def _title(self) -> str:
        chart = self._chart
        flags = f"ceil_mode={chart.ceil_mode}, count_include_pad={chart.count_include_pad}"
        return f"{chart.first.label} versus {chart.second.label}: {chart.dtype}, {flags}"

    def _first_difference(self) -> Point:
        """Start on a small difference whose window fits the input, if there is one."""
        differing = [point for point, verdict in self.verdicts.items() if verdict in _DIFFERENCES]
        return min(differing, key=lambda p: (not p[0] > p[1] > 1, sum(p)), default=(4, 3, 2, 1))

    def _draw(self, below: State) -> None:
        """Mark the layer that the explorer holds now, which Undo or a control may have changed."""
        point = self._chart.point_of(below)
        self._point = point or self._point
        self._channel.answer_with(picture=self._chart.picture, point=point)

    def _on_control(self, _event: object) -> None:
        self._channel.answer_with(picture=self._chart.picture, point=None, is_working=True)
        self._chart = Chart(**{name: control.value for name, control in self.controls.items()})
        self.choose(*self.point)


def _picture(verdicts: dict[Point, str]) -> str:
    """Draw a panel for each kernel. atlas.js reads each point from its title."""

    def look(verdict: str) -> str:
        hue = VERDICTS[verdict][1]
        strength = 0 if hue == "paper" else 0.2 if verdict in ("same", "refusal") else 0.6
        fill = f"background-color:{markup.tint(hue, strength)}"
        return f"border-radius:3px;{fill if strength else 'outline:1px dotted silver'}"

    def tile(*point: int) -> str:
        verdict = verdicts[point]  # type: ignore[index]
        mark, _, meaning = VERDICTS[verdict]
        title = "size {}, kernel {}, stride {}, padding {}: {}".format(*point, meaning)
        return markup.td(f"padding:0;min-width:12px;{look(verdict)}", mark, f'title="{title}"')

    def tick(number: object) -> str:
        return markup.td("padding:0;opacity:0.7", number)

    def panel(kernel: int) -> str:
        rows = [[tick(size) for size in ("", *SIZES)]]
        for padding in PADDINGS:
            heading = markup.td("", f"<b>kernel {kernel}</b>, padding {padding}", 'colspan="10"')
            rows.append([tick(""), heading])
            for stride in STRIDES:
                tiles = [tile(size, kernel, stride, padding) for size in SIZES]
                rows.append([tick(stride), *tiles])
        table = markup.table(
            rows, "width:100%;table-layout:fixed;font-size:10px;line-height:12px", 1
        )
        return markup.tag("flex:1 1 144px;max-width:200px", table)

    used = (verdict for verdict in VERDICTS if verdict in verdicts.values())
    key = markup.legend((look(v), VERDICTS[v][0], VERDICTS[v][2]) for v in used)
    axes = markup.text_block(
        "The input's size runs across, and the stride runs down.", markup.SMALL
    )
    # The panels wrap, so that a narrow page hides none.
    panels = markup.tag("display:flex;flex-wrap:wrap;gap:8px 10px", *map(panel, KERNELS))
    return axes + panels + key


def atlas(
    first: str | Dialect = "pytorch",
    second: str | Dialect = "openvino",
    *,
    ceil_mode: bool = True,
    count_include_pad: bool = True,
    dtype: str = "float32",
) -> Atlas:
    """Return a map of the 1-D layers on which two runtimes differ. A click opens the explorer.

    >>> atlas("pytorch", "openvino").verdicts[4, 3, 2, 1]  # size, kernel, stride, padding
    'divisor'

    Args:
        first: A runtime: a name from `DIALECTS`, or a `Dialect`.
        second: The runtime to compare it with.
        ceil_mode: The pools' `ceil_mode`.
        count_include_pad: The pools' `count_include_pad`.
        dtype: The type of the input: "float32", "uint8" or "int8".
    """
    if dtype not in TYPES:
        raise unknown("dtype", dtype, TYPES)
    flags = flag("ceil_mode", ceil_mode), flag("count_include_pad", count_include_pad)
    return Atlas(Chart(find_dialect(first), find_dialect(second), *flags, dtype))
