"""The kernels' arithmetic: how samples are combined, and how a total becomes an output.

Numba compiles the `of` method of each class into the kernel. A mean gets a vector of totals, and
the *label* of each window in two parts: one for its row, and a vector for its columns. The label is
the divisor, which is the product of the parts, or a place in a table, which is their sum.
"""

from typing import Any, NamedTuple

import numpy as np
from numba.extending import overload

from qpool_viz._core.inputs import Array

from .compiler import INLINE_OPTIONS, inlined
from .vectors import Vector, if_less, lane, load, look_up, maximum, rint, vector


class Sum(NamedTuple):
    unused: int = 0  # Numba takes all empty tuples for one type

    def of(self, total: Vector, samples: Vector) -> Vector:
        return total + samples


class Largest(NamedTuple):
    unused: int = 0

    def of(self, total: Vector, samples: Vector) -> Vector:
        return maximum(total, samples)


class Dequantized(NamedTuple):
    zero_point: np.float32
    scale: np.float32

    def of(self, total: Vector, samples: Vector) -> Vector:
        return total + (vector(samples, total) - self.zero_point) * self.scale


class Kept(NamedTuple):
    unused: int = 0

    def of(self, total: Vector, row: int, columns: Vector, is_inner: bool) -> Vector:
        return total


class RealMean(NamedTuple):
    unused: int = 0

    def of(self, total: Vector, row: int, columns: Vector, is_inner: bool) -> Vector:
        return total / (columns * row)


class ExactMean(NamedTuple):
    """The ideal code: round n / d, with n = total × numerator and d = divisor × denominator.

    This is exact in a float of p bits while |n| < 2^(p-1). A tie is then representable, and any
    other quotient lies at least 1 / 2d from a tie, further than the division's error of
    |n / d| / 2^p. A d too large to be exact gives less than a half, and so 0, either way.
    """

    numerator: float
    denominator: float
    zero_point: int
    low: int  # the type's limits, less the zero point
    high: int

    def of(self, total: Vector, row: int, columns: Vector, is_inner: bool) -> Vector:
        mean = vector(total, columns) * self.numerator / (columns * row * self.denominator)
        return vector(rint(clamp(mean, self.low, self.high)), np.int32) + self.zero_point


class Shortcut(NamedTuple):
    """A division in 16 bits, which gives the same codes as a table of 8-bit codes.

    The quotient is (n + bias) // divisor, where n is the total counted up from its least. The
    multiplier is 2^(16 + shift) / divisor, rounded up.
    """

    divisor: int  # 0 if there is no shortcut
    multipliers: Array  # all alike; read from memory, LLVM sees a 16-bit multiplication
    shift: int
    bias: int
    pivot: int  # if n + bias is below this, `extra` is added too
    extra: int
    parity: int  # ties go to quotients of this parity, if it is not -1
    lowest: int  # the code of the quotient 0


class TabledMean(NamedTuple):
    """Any rounding of an integer total: the code that the core's own steps gave for that total."""

    codes: Array
    least: int  # of the totals
    mask: int  # a total may have wrapped around its type
    inner: Shortcut  # for the windows whose label is 0

    def of(self, total: Vector, row: int, columns: Vector, is_inner: bool) -> Vector:
        by = self.inner
        if not is_inner or row + lane(columns, 0) or not by.divisor:
            place = ((vector(total, np.int32) - self.least) & self.mask) + columns + row
            return vector(look_up(self.codes, clamp(place, 0, len(self.codes) - 1)), np.uint16)
        n = vector(total, np.uint16) + (by.bias - self.least)
        if by.pivot:
            n = if_less(n, by.pivot, n + by.extra, n)
        code = vector(vector(n, np.uint32) * load(by.multipliers, 0) >> 16, np.uint16) >> by.shift
        if by.parity >= 0:  # a tie has gone up and left no remainder; undo that if it should not
            code = if_less(n - code * by.divisor, (code + by.parity) & 1, code - 1, code)
        return code + by.lowest


class SteppedMean(NamedTuple):
    """Any rounding of a float32 total. The exact mean lies between two codes, and the total at
    which the core's own steps go from one to the other decides.
    """

    thresholds: Array  # 256 for each divisor
    factor: float  # 1 / out_scale
    offset: int  # from the lowest code to the zero point
    lowest: int

    def of(self, total: Vector, row: int, columns: Vector, is_inner: bool) -> Vector:
        divisor = columns * row
        mean = total * (vector(self.factor, total) / divisor) + self.offset
        below = vector(clamp(mean, 0, 254), np.int32)
        threshold = look_up(self.thresholds, vector(divisor, np.int32) * 256 + below)
        return if_less(total, threshold, below, below + 1) + self.lowest


Combine = Sum | Largest | Dequantized
Mean = Kept | RealMean | ExactMean | TabledMean | SteppedMean


class Adder(NamedTuple):
    take: Combine  # adds samples to a total
    join: Combine  # adds totals
    blank: Any  # the total of nothing, in the type of all totals
    base: int  # taken off each sample, so that padding adds nothing
    loops: tuple[int, int] = (0, 0)  # the address of `add_runs` for samples, and for totals


@inlined
def clamp(v: Vector, low: Any, high: Any) -> Vector:
    v = if_less(v, low, low, v)
    return if_less(vector(high, v), v, high, v)


# These two stand in for `of`, since Numba cannot call the methods of a tuple.


def add(self: Combine, total: Vector, samples: Vector) -> Vector:
    return self.of(total, samples)


def finish(self: Mean, total: Vector, row: int, columns: Vector, is_inner: bool) -> Vector:
    return self.of(total, row, columns, is_inner)


for _function in add, finish:
    overload(_function, jit_options=INLINE_OPTIONS, strict=False)(
        lambda self, *_: self.instance_class.of
    )
