"""The kernels' arithmetic: how samples are combined, and how a total becomes an output.

Numba compiles the `of` method of each class into the kernel. A mean gets a vector of totals, and
the *label* of each window in two parts: one for its row, and a vector for its columns. The label is
the divisor, which is the product of the parts, or a place in a table, which is their sum.
"""

from typing import Any, NamedTuple

import numpy as np
from numba.extending import overload

from qpool_viz.quant import Array

from .compiler import INLINE_OPTIONS, inlined
from .vectors import Vector, if_less, load, look_up, maximum, rint, vector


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

    def of(self, total: Vector, row: int, columns: Vector) -> Vector:
        return total


class RealMean(NamedTuple):
    unused: int = 0

    def of(self, total: Vector, row: int, columns: Vector) -> Vector:
        return total / (columns * row)


class ExactMean(NamedTuple):
    """Round n / d, with n = total × numerator + divisor × offset and d = divisor × denominator.

    Ties to even are exact in a float of p bits while |n| < 2^(p-1). A tie is then representable,
    and any other quotient lies at least 1 / 2d from a tie, further than the division's error of
    |n / d| / 2^p. A d too large to be exact gives less than a half, and so 0, either way. Adding
    a `nudge` is a second error, and needs |n| + d < 2^(p-2).
    """

    numerator: float
    offset: float  # a zero point that is added before rounding, times the denominator
    denominator: float
    nudge: float  # move this far from zero and drop the fraction; if negative, ties go to even
    codes: tuple[int, int, int]  # the limits of the rounded mean, and the zero point to add to it

    def of(self, total: Vector, row: int, columns: Vector) -> Vector:
        divisor, n = columns * row, vector(total, columns) * self.numerator
        if self.offset:
            n = n + divisor * self.offset
        mean = n / (divisor * self.denominator)
        if self.nudge < 0:
            return to_codes(rint(mean), self.codes)
        return to_codes(if_less(mean, 0, mean - self.nudge, mean + self.nudge), self.codes)


class ScaledMean(NamedTuple):
    """Multiply by numerator / (denominator × divisor) and round, all in float32."""

    numerator: np.float32
    denominator: np.float32
    offset: int  # a zero point that is added before rounding
    codes: tuple[int, int, int]

    def of(self, total: Vector, row: int, columns: Vector) -> Vector:
        factor = vector(self.numerator, columns) / (columns * row * self.denominator)
        return to_codes(rint(factor * total + self.offset), self.codes)


class DequantizedMean(NamedTuple):
    """Average real values in float32 and quantize the result, one operation at a time."""

    out_scale: np.float32
    offset: int  # a zero point that is added before rounding
    codes: tuple[int, int, int]

    def of(self, total: Vector, row: int, columns: Vector) -> Vector:
        return to_codes(rint(total / (columns * row) / self.out_scale + self.offset), self.codes)


class TabledMean(NamedTuple):
    """Any rounding of an integer total: the code that its table has for that total."""

    codes: Array
    per_label: int
    least: int  # of the totals
    mask: int  # a total may have wrapped around its type

    def of(self, total: Vector, row: int, columns: Vector) -> Vector:
        place = (vector(total, np.int32) - self.least) & self.mask
        place = place + (columns + row) * self.per_label
        return look_up(self.codes, clamp(place, 0, self.codes.size - 1))


class Shortcut(NamedTuple):
    """A division in 16 bits, which gives the same 8-bit codes as one label's part of a table.

    The quotient is (total + bias) // divisor. The multiplier is 2^(16 + shift) / divisor, rounded
    up.
    """

    multipliers: Any  # LANES copies, read from memory so that LLVM sees a 16-bit multiplication
    shift: int
    bias: int
    pivot: int  # if total + bias is below this, `extra` is added too
    extra: int
    ties: int  # 2 to go up from an odd quotient, 1 from an even one, else 0
    lowest: int  # the code of the quotient 0

    def of(self, total: Vector, row: int, columns: Vector) -> Vector:
        n = vector(total, np.uint16) + self.bias
        if self.ties:  # the bias stops 1 short of taking a tie up
            n = n + ((divide(n, self) ^ self.ties) & 1)
        elif self.pivot:
            n = if_less(n, self.pivot, n + self.extra, n)
        return divide(n, self) + self.lowest


Combine = Sum | Largest | Dequantized
Mean = Kept | RealMean | ExactMean | ScaledMean | DequantizedMean | TabledMean | Shortcut


class Adder(NamedTuple):
    combine: Combine
    blank: Any  # the total of nothing, in the type of the totals
    base: int = 0  # taken off each sample, so that padding adds nothing


@inlined
def divide(n: Vector, by: Shortcut) -> Vector:
    return vector(vector(n, np.uint32) * load(by.multipliers, 0) >> 16, np.uint16) >> by.shift


@inlined
def to_codes(mean: Vector, codes: tuple[int, int, int]) -> Vector:
    low, high, zero_point = codes
    return vector(clamp(mean, low, high), np.int32) + zero_point


@inlined
def clamp(v: Vector, low: Any, high: Any) -> Vector:
    v = if_less(v, low, low, v)
    return if_less(vector(high, v), v, high, v)


# These two stand in for `of`, since Numba cannot call the methods of a tuple.


def add(self: Combine, total: Vector, samples: Vector) -> Vector:
    return self.of(total, samples)


def finish(self: Mean, total: Vector, row: int, columns: Vector) -> Vector:
    return self.of(total, row, columns)


for _function in add, finish:
    overload(_function, jit_options=INLINE_OPTIONS, strict=False)(
        lambda self, *_: self.instance_class.of
    )
