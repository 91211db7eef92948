"""Division without a divide instruction: multiply by an integer, then shift to the right.

Each rounding yields its multiplier and its shift as steps of their own, so a trace writes them out.
"""

from collections.abc import Callable
from fractions import Fraction
from functools import partial

import numpy as np

from qpool_viz._engine.average import Rounding, Steps, Terms, with_result
from qpool_viz._engine.rounding import DIRECTIONS
from qpool_viz.errors import PoolError, whole_number
from qpool_viz.quant import Array

from .float32 import ADD_ZERO_POINT

MOST_BITS = 62


def for_each_divisor(constants: Callable[[int], tuple[int, int]], divisors: Array) -> Array:
    """Return the multipliers and the shifts, which are worked out once for each divisor."""
    distinct, which = np.unique(divisors, return_inverse=True)
    table = np.array([constants(divisor) for divisor in distinct.tolist()], object)
    return np.moveaxis(table[which.reshape(divisors.shape)], -1, 0)


def multiply(total: Array, multiplier: Array, shift: Array, origin: str) -> Steps:
    """Show a multiplier, which `origin` explains, and the product."""
    largest_product = (int(abs(total).max()) + 1) * (int(abs(multiplier).max()) + 1)
    reach = largest_product + 2 ** int(shift.max())
    wide = np.int64 if reach < 2**61 else object  # Python's integers never overflow
    yield "_total", "", total
    yield "_shift", "", shift
    yield "multiplier", origin, multiplier
    yield "multiply", "{total} × {x}", total.astype(wide) * multiplier.astype(wide)


def shift_right(x: Array, bits: Array | int, direction: str = "half_up") -> Array:
    """Divide by 2^bits. Adding half of that before the shift is what rounds ties upward."""
    _, to_integer = DIRECTIONS[direction]
    return to_integer(x, 1 << np.asarray(bits).astype(x.dtype))


def multiply_and_shift(
    terms: Terms, constants: Callable[[int], tuple[int, int]], origin: str, direction: str
) -> Steps:
    multiplier, shift = for_each_divisor(constants, terms.divisor)
    product = yield from with_result(multiply(terms.total, multiplier, shift, origin))
    words = {"half_up": "({x} + {half}) >> {shift}", "down": "{x} >> {shift}"}
    yield "_half", "", (1 << shift) // 2
    wording = words.get(direction, "{x} / 2^{shift}, " + DIRECTIONS[direction][0])
    x = shift_right(product, shift, direction)
    yield "shift", wording, x
    yield "zero point", ADD_ZERO_POINT, x + terms.out_zero_point


class FixedPoint(Rounding):
    """A rounding that multiplies the sum by round(2^bits / divisor), then shifts right by `bits`.

    >>> import qpool_viz as qv
    >>> short = qv.Dialect("short", rounding=qv.FixedPoint(8))
    >>> qv.avg_pool([200] * 9, qv.Pool(9), qv.Quant(1.0, 0), dialect=short)  # 1800 × 28 >> 8
    array([197], dtype=uint8)

    Args:
        bits: The width of the multiplier, from 1 to 62. If the output has a scale of its own,
            the multiplier includes scale / out_scale.
        shift: How the shift rounds: "half_up", which adds half before shifting, "down", which
            is a bare shift, "half_even", "half_away" or "toward_zero".
    """

    bits: int
    shift: str

    def __init__(self, bits: int, shift: str = "half_up") -> None:
        bits = whole_number("bits", bits, least=1)
        if bits > MOST_BITS:
            raise PoolError(f"bits must be {MOST_BITS} or fewer, got {bits}.")
        if not (isinstance(shift, str) and shift in DIRECTIONS):
            raise PoolError(f"shift must be one of {', '.join(DIRECTIONS)}; got {shift!r}.")
        words = (
            f"multiplies by round(2^{bits} / divisor), shifts right by {bits} and rounds "
            f"{DIRECTIONS[shift][0]}, then adds the zero point"
        )
        vars(self).update(words=words, steps=self._steps, bits=bits, shift=shift)

    def __repr__(self) -> str:
        return f"FixedPoint({self.bits}, {self.shift!r})".replace(", 'half_up'", "")

    def __eq__(self, other: object) -> bool:
        return isinstance(other, FixedPoint) and self.words == other.words

    def __hash__(self) -> int:
        return hash(self.words)

    def _steps(self, terms: Terms) -> Steps:
        ratio = terms.ratio
        rescale = "" if ratio == 1 else " × {scale} / {out_scale}"
        origin = f"2^{self.bits} / {{divisor}}{rescale}, rounded"
        return multiply_and_shift(terms, partial(self._constants, ratio), origin, self.shift)

    def _constants(self, ratio: Fraction, divisor: int) -> tuple[int, int]:
        return (ratio * 2**self.bits / divisor + Fraction(1, 2)) // 1, self.bits
