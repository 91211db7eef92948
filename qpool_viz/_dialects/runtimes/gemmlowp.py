"""The Q31 multipliers of gemmlowp, with which LiteRT and TFLite Micro compute a quantized MEAN.

A real factor is stored as m × 2^(exponent - 31), where m lies between 2^30 and 2^31. A product
is rounded twice: once to drop the 31 bits, and once more for a negative exponent.
"""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from qpool_viz._dialects.fixed_point import for_each_divisor, multiply, shift_right
from qpool_viz._dialects.float32 import ADD_ZERO_POINT
from qpool_viz._dialects.rules import add_rounding
from qpool_viz._engine.average import Rounding, Steps, Terms, with_result
from qpool_viz._engine.rounding import DIRECTIONS


def q31(factor: float) -> tuple[int, int]:
    """Return the multiplier and the exponent."""
    fraction, exponent = math.frexp(min(max(factor, -(2.0**30)), 2.0**30))
    multiplier = math.floor(fraction * 2**31 + 0.5)
    if multiplier == 2**31:
        multiplier, exponent = 2**30, exponent + 1
    return (multiplier, exponent) if exponent >= -31 else (0, 0)


def _rescale(
    terms: Terms, constants: Callable[[int], tuple[int, int]], origin: str, direction: str
) -> Steps:
    multiplier, exponent = for_each_divisor(constants, terms.divisor)
    # A positive exponent shifts the sum to the left first, which drops fewer bits.
    first, second = 31 - np.maximum(exponent, 0), np.maximum(-exponent, 0)
    product = yield from with_result(multiply(terms.total, multiplier, first + second, origin))
    yield "_first", "", first
    yield "_second", "", second
    x = shift_right(product, first)
    yield "shift", "{x} / 2^{first}, ties upward", x
    wording = "{x} / 2^{second}, " + DIRECTIONS[direction][0]
    yield "shift", wording, shift_right(x, second, direction)


def _of_codes(direction: str, terms: Terms) -> Steps:
    def constants(divisor: int) -> tuple[int, int]:
        return q31(float(terms.scale / (np.float32(divisor) * terms.out_scale)))

    origin = "2^{shift} × {scale} / ({divisor} × {out_scale}), rounded"
    mean = yield from with_result(_rescale(terms, constants, origin, direction))
    offset = np.nan_to_num(np.float32(terms.zero_point) * terms.scale / terms.out_scale)
    rounded = int(np.clip(offset + np.copysign(np.float32(0.5), offset), -(2**40), 2**40))
    wording = f"{{x}} + {{out_zero_point}} {'+' if rounded < 0 else '-'} {abs(rounded)}"
    yield "zero point", wording, mean + (terms.out_zero_point - rounded)


def _divided(terms: Terms) -> Steps:
    multiplier, exponent = q31(float(terms.scale) / float(terms.out_scale))

    def constants(divisor: int) -> tuple[int, int]:
        spare_bits = min(abs(divisor).bit_length() - 1, 31 + exponent)
        return (multiplier << spare_bits) // divisor, exponent - spare_bits

    origin = "2^{shift} × {scale} / {out_scale} / {divisor}, downward"
    mean = yield from with_result(_rescale(terms, constants, origin, "half_away"))
    yield "zero point", ADD_ZERO_POINT, mean + terms.out_zero_point


add_rounding(
    "q31",
    Rounding(
        "multiplies by a Q31 multiplier that was divided by the divisor, rounds twice, then adds "
        "the zero point",
        _divided,
    ),
)
for _direction in ("half_away", "half_up"):
    _words = (
        "multiplies the sum of the stored codes by a Q31 multiplier, rounds twice, last with "
        f"{DIRECTIONS[_direction][0]}, then adds a rounded offset"
    )
    add_rounding(
        f"q31_codes_{_direction}", Rounding(_words, partial(_of_codes, _direction), "codes")
    )
