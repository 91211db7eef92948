"""A map of where two runtimes differ, over size, kernel, stride and padding on one axis."""

import itertools
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from qpool_viz._dialects.dialect import Dialect
from qpool_viz._engine.difference import Prediction
from qpool_viz._engine.plan import Plan
from qpool_viz.errors import NotModelled, PoolError
from qpool_viz.pools import Pool
from qpool_viz.quant import Array, Quant

from .state import State, read_state
from .verdict import divisors_differ, on_a_difference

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
    "same": ("·", "output", "the same"),
}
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

    def state(self, point: Point) -> State:
        """Set a point up for the explorer, on a channel that shows the difference."""
        return on_a_difference(self._examine(point)[1])

    def _examine(self, point: Point) -> tuple[str, State]:
        """Return the verdict, and the plainest input that shows it."""
        verdict = self._judge(state := self._state(point, _SMALL_NUMBERS))
        if verdict == "same" and self.dtype != "float32":
            codes = np.random.RandomState(0).randint(-128, 128, (_MANY_CHANNELS, point[0]))
            thorough = self._state(point, codes)
            if (second_verdict := self._judge(thorough)) != "same":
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
                plans.append(state.but(dialect=dialect).plan())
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
        return "value" if difference else "same"


def _samples(plan: Plan) -> list[list[int]]:
    (axis,) = plan.axes
    return [
        [tap for tap in axis.taps(i) if axis.kind(tap) == "sample"] for i in range(axis.outputs)
    ]
