"""From a vector of sums to a vector of outputs, in the narrowest arithmetic that is still right.

A total of codes has had the zero point taken off each sample.
"""

from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np
from numba.extending import overload

from qpool_viz._core.inputs import Array
from qpool_viz._core.plan import Plan
from qpool_viz._core.quant import Quant
from qpool_viz._core.windows import window_taps

from .compiler import INLINE_OPTIONS
from .vectors import LANES, Vector, load, nearest, vector

_SINGLE, _DOUBLE = np.dtype(np.float32), np.dtype(np.float64)


class RealMean(NamedTuple):
    """Real numbers. A window with nothing to count gives 0 / 0, which is NaN."""

    unused: int = 0  # Numba takes all empty tuples for one type

    def of(self, total: Vector, divisor: Vector) -> Vector:
        return total / divisor


class ScaledMean(NamedTuple):
    """Any codes: round n / d, with n = total × numerator and d = divisor × denominator.

    This is exact in a float of p bits while |n| < 2^(p-1). A tie is then representable, and any
    other quotient lies at least 1 / 2d from a tie, further than the division's error of
    |n / d| / 2^p. A d too large to be exact gives less than a half, and so 0, either way.
    """

    numerator: float
    denominator: float
    zero_point: int
    low: int  # the type's limits, less the zero point
    high: int

    def of(self, total: Vector, divisor: Vector) -> Vector:
        n = vector(total, divisor) * self.numerator
        return nearest(n / (divisor * self.denominator), self.low, self.high) + self.zero_point


class ByteMean(NamedTuple):
    """8-bit codes that keep their quantization and share a small divisor d: all in 16 bits.

    Codes counted up from the lowest, plus d / 2 to round with, add to some n < 256 d. The
    multiplier is 2^(16 + shift) / d, rounded up by some e / d. Multiplying and shifting then gives
    exactly n // d while n e < 2^(16 + shift), as that adds less than 1 / d to the quotient.
    """

    divisor: int
    multipliers: Array  # all alike; read from memory, LLVM sees a 16-bit multiplication
    shift: int
    bias: int  # what turns a total into n
    zero_point: int
    lowest: int

    def of(self, total: Vector, divisor: Vector) -> Vector:
        n = vector(total + self.bias, np.uint16)
        product = vector(n, np.uint32) * load(self.multipliers, 0)
        code = vector(product >> 16, np.uint16) >> self.shift
        if self.divisor % 2 == 0:  # a tie has gone up and left no remainder; undo that if odd
            is_odd = (code + self.zero_point) & 1
            code = code - (is_odd > n - code * self.divisor)
        return code + self.lowest


Mean = RealMean | ScaledMean | ByteMean


def take_mean(mean: Mean, total: Vector, divisor: Vector) -> Vector:
    """Stand in for `mean.of`, since Numba cannot call the methods of a tuple."""
    return mean.of(total, divisor)


overload(take_mean, jit_options=INLINE_OPTIONS, strict=False)(
    lambda mean, total, divisor: mean.instance_class.of
)


class Arithmetic(NamedTuple):
    mean: Mean
    sum_type: np.dtype[Any]
    divisor_type: np.dtype[Any]


def choose_arithmetic(plan: Plan, only_divisor: int | None = None) -> Arithmetic | None:
    """Return None if not even float64 is exact. `only_divisor` is that of every window, if any."""
    layer = plan.layer
    if layer.quant is None or layer.out_quant is None:
        return _for_reals(plan)
    is_plain_mean = not (layer.requantizes or layer.divisor_override)
    general = _for_codes(layer.dtype, layer.quant, layer.out_quant, window_taps(plan.axes))
    if only_divisor and is_plain_mean and layer.dtype.itemsize == 1:
        return _for_bytes(layer.dtype, layer.quant.zero_point, only_divisor) or general
    return general


def _for_reals(plan: Plan) -> Arithmetic:
    # Each addition on a sample's way can lose 2^-24 of the sum, so 128 stay within 1e-5.
    # An override that is smaller than the window magnifies that loss.
    taps = window_taps(plan.axes)
    additions = window_taps(plan.axes[:-1]) + plan.axes[-1].kernel
    is_short = additions * taps / abs(plan.layer.divisor_override or taps) <= 128
    real = _SINGLE if plan.layer.dtype == _SINGLE and is_short else _DOUBLE
    return Arithmetic(RealMean(), real, real)


def _for_bytes(dtype: np.dtype[Any], zero_point: int, divisor: int) -> Arithmetic | None:
    shift = (divisor - 1).bit_length() - 1  # the largest that leaves the multiplier 16 bits
    unit = 2 ** (16 + shift)
    excess = -unit % divisor
    if not 2 <= divisor <= 256 or 256 * divisor * excess > unit:
        return None
    lowest = int(np.iinfo(dtype).min)
    bias = divisor * (zero_point - lowest) + divisor // 2
    multipliers = np.full(LANES, (unit + excess) // divisor, np.uint16)
    mean = ByteMean(divisor, multipliers, shift, bias, zero_point, lowest)
    return Arithmetic(mean, np.dtype(np.int16), _SINGLE)  # a sum may wrap, since n fits


def _for_codes(
    dtype: np.dtype[Any], quant: Quant, out_quant: Quant, taps: int
) -> Arithmetic | None:
    codes, zero_point = np.iinfo(dtype), out_quant.zero_point
    largest_total = taps * max(codes.max - quant.zero_point, quant.zero_point - codes.min)
    scale, out_scale = (Fraction(float(np.float32(q.scale))) for q in (quant, out_quant))
    numerator, denominator = (scale / out_scale).as_integer_ratio()
    denominator = min(denominator, 2**53)  # any larger one gives 0 too, and might not be finite
    limits = codes.min - zero_point, codes.max - zero_point
    mean = ScaledMean(float(numerator), float(denominator), zero_point, *limits)
    for real in _SINGLE, _DOUBLE:
        if largest_total * numerator < 2 ** int(np.finfo(real).nmant):
            return Arithmetic(mean, np.min_scalar_type(-largest_total - 1), real)
    return None
