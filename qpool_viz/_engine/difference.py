"""The one judge of whether two outputs differ. Every tool and every view asks here.

Codes must be equal, unless the caller allows some distance. Floats may differ by 1e-5 of their
value, plus the rounding error that a float32 sum of that window's own samples can have. A huge
sample elsewhere in the input therefore hides nothing, and cancellation within a window passes.
Floats that were printed, or stored in 16 bits, may also differ by that rounding: see precision.py.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from qpool_viz.geometry import tap_counts
from qpool_viz.kernels import sums
from qpool_viz.quant import Array

from .plan import Plan
from .precision import EXACT, Precision, stored_as, to_half
from .run import run

RELATIVE = 1e-5
_FLOAT32_ERROR = 2.0**-24  # of one addition, relative to its result


@dataclass(frozen=True, eq=False)
class Difference:
    """Where two outputs differ. It is true if they do, in a value or in shape."""

    shapes: tuple[tuple[int, ...], tuple[int, ...]]
    mask: Array  # over the leading block that both outputs have

    def __bool__(self) -> bool:
        return self.shapes[0] != self.shapes[1] or bool(self.mask.any())

    @property
    def total(self) -> int:
        """The number of positions at which either output has a value."""
        return sum(map(math.prod, self.shapes)) - self.mask.size

    @property
    def count(self) -> int:
        """The number of positions that differ, including those that only one output has."""
        return self.total - self.mask.size + int(np.count_nonzero(self.mask))

    @property
    def first(self) -> tuple[int, ...] | None:
        """The index of the first value that differs, where both outputs have one."""
        if not self.mask.any():
            return None
        return tuple(map(int, np.unravel_index(self.mask.argmax(), self.mask.shape)))

    def marks(self, shape: Sequence[int]) -> Array:
        """Mark the differences in one of the outputs, including what only it has."""
        marks = np.ones(shape, bool)
        if self.mask.size:
            marks[tuple(map(slice, self.mask.shape))] = self.mask
        return marks


@dataclass(frozen=True, eq=False)
class Prediction:
    """What a plan gives for an input."""

    x: Array
    plan: Plan

    @cached_property
    def output(self) -> Array:
        return run(self.x, self.plan)

    def matches(self, other: Array) -> bool:
        """Say whether there is no difference. For codes this stops at the first, with no mask."""
        if self.plan.layer.quant is None or other.shape != self.output.shape:
            return not self.difference(other)
        parts = (np.array_split(y.ravel(), 1 + y.size // 2**18) for y in (self.output, other))
        return all(map(np.array_equal, *parts))

    def difference(
        self, other: Array, codes: float = 0, *, reals: float = 0, precision: Precision = EXACT
    ) -> Difference:
        """Judge a whole output against this one. `codes` and `reals` are each type's tolerance."""
        if not precision.half or any(precision.input):
            return self._difference(other, codes, reals, precision)
        # A 16-bit kernel pools the input as it is, or rounded. Both are known, so try each.
        if precision.is_shortest:
            other, precision = to_half(other, precision.half), Precision(precision.half)
        as_given = self._difference(other, codes, reals, precision)
        if not as_given:
            return as_given
        rounded = Prediction(stored_as(self.x, precision.half), self.plan)
        as_rounded = rounded._difference(other, codes, reals, precision)
        return as_rounded if as_rounded.count < as_given.count else as_given

    def _difference(
        self, other: Array, codes: float, reals: float, precision: Precision
    ) -> Difference:
        ours, shapes = self.output, (self.plan.shape, other.shape)
        if ours.ndim != other.ndim:
            return Difference(shapes, np.zeros((0,) * ours.ndim, bool))
        shared = tuple(map(slice, map(min, ours.shape, other.shape)))
        ours, theirs = ours[shared], other[shared]
        differs = np.asarray(ours != theirs)
        if (self.plan.layer.quant and not codes) or not differs.any():
            return Difference(shapes, differs)
        # Only the values that are not identical need a closer look.
        a, b = ours[differs].astype(np.float64), theirs[differs].astype(np.float64)
        with np.errstate(all="ignore"):
            if self.plan.layer.quant:
                is_close = abs(a - b) <= codes
            else:
                allowed = _relative_error(a, theirs) + reals + precision.output_error(b)
                gap = np.where(np.isnan(a) & np.isnan(b), 0, abs(a - b))
                allowed[~np.isfinite(allowed)] = 0
                if not (gap <= allowed).all():
                    errors = self._summation_error
                    if any(precision.input):
                        errors = errors + self.input_error(precision)
                    allowed += errors[shared][differs]
                is_close = gap <= allowed
        differs[differs.copy()] = ~is_close
        return Difference(shapes, differs)

    def input_error(self, precision: Precision) -> Array | float:
        """Bound how far the rounding of the samples moves each output."""
        plan, layout = self.plan, self.plan.layer.layout
        # The largest of some rounded samples is the largest sample, rounded in the same way.
        if plan.layer.kind == "max":
            is_unlike = precision.is_stated and precision.input != precision.printed
            return precision.input_error(self.output) if is_unlike else 0
        if not (precision.half or any(precision.input)):
            return 0
        errors = precision.input_error(layout.to_planes(self.x))
        if plan.rules.bug:  # it may read any sample
            return float(errors.max())
        totals = sums(errors.astype(np.float32), plan.axes, np.float64)
        return layout.from_planes(totals / np.maximum(abs(plan.divisors()), 1))

    @cached_property
    def _summation_error(self) -> Array:
        """Bound the error of each output, when its samples are added in float32 in any order."""
        plan, layout = self.plan, self.plan.layer.layout
        if plan.layer.kind == "max":
            return np.zeros(plan.shape)
        errors = np.abs(layout.to_planes(self.x), dtype=np.float64) * _FLOAT32_ERROR
        errors[~np.isfinite(errors)] = 0
        per_addition = sums(errors, plan.axes, np.float64)
        # Every addition may err. In a long sum the errors mostly cancel, and grow as a root.
        samples = tap_counts(plan.axes)[0]
        additions = np.minimum(samples + 8, 160 + 2 * np.sqrt(samples))
        return layout.from_planes(per_addition * additions / np.maximum(abs(plan.divisors()), 1))


def _relative_error(expected: Array, observed: Array) -> Array:
    """1e-5 of 60,000 is 0.6, which is no float32 error if every output is a multiple of 1/4."""
    allowed = RELATIVE * abs(expected)
    if (observed % 0.25 > 0).any():
        return allowed
    has_room_for_fraction = abs(expected) < 2**20  # in float32
    return np.where(has_room_for_fraction, np.minimum(allowed, 0.01), allowed)
