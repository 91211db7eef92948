"""Max pools, adaptive pools, and division by a multiplier. In mistakes, n is the size."""

import itertools
from typing import Any

import numpy as np

from qpool_viz._api import avg_pool, max_pool
from qpool_viz._course.exercise import Exercise
from qpool_viz._dialects.dialect import Dialect
from qpool_viz._dialects.fixed_point import FixedPoint
from qpool_viz._explorer.trace import Trace, trace
from qpool_viz.pools import AdaptivePool, MaxPool, Pool
from qpool_viz.quant import Quant

from .layers import prediction, samples

_CODES, _QUANT = np.array([-20, -35, -50], np.int8), Quant(0.5, 10)


def _padded_max(x: Any, kernel: int, padding: int, fill: float = 0) -> list[float]:
    padded = np.pad(x, padding, constant_values=fill)
    return [padded[i : i + kernel].max() for i in range(len(padded) - kernel + 1)]


def _adaptive_window(size: int, outputs: int, index: int) -> Trace:
    return trace(samples(size), AdaptivePool(outputs), at=index)


def _bounds(size: int, outputs: int, index: int) -> tuple[int, int]:
    taps = _adaptive_window(size, outputs, index).samples
    return taps[0][0], taps[-1][0] + 1


def _substitute_is_exact(size: int, outputs: int) -> bool:
    stride, x = size // outputs, 2.0 ** np.arange(size)
    substitute = Pool(size - (outputs - 1) * stride, stride)
    return np.array_equal(avg_pool(x, substitute), avg_pool(x, AdaptivePool(outputs)))


def _by_multiplier(total: int, divisor: int, bits: int) -> Trace:
    pool, dialect = Pool(1, divisor_override=divisor), Dialect("yours", rounding=FixedPoint(bits))
    return trace(np.array([total], np.int16), pool, Quant(1.0, 0), at=0, dialect=dialect)


def _fewest_bits() -> int:
    layer = np.arange(256 * 9) // 9, Pool(9, 1), Quant(1.0, 0)  # every sum of nine codes
    dialects = ((bits, Dialect("", rounding=FixedPoint(bits))) for bits in itertools.count(1))
    return next(b for b, d in dialects if (avg_pool(*layer, dialect=d) == avg_pool(*layer)).all())


EXERCISES = {
    "max.border": Exercise(
        lambda: max_pool(_CODES, MaxPool(3, 1, 1), _QUANT)[-1],
        mistakes={
            "That is the zero point. It suits an average, but in a maximum padding never wins.": 10,
            "That is padding with code 0. In a maximum, padding never wins.": 0,
            "The last window is centred on the last sample, so it does not reach the first.": -20,
        },
        hint="The last window holds two samples and one cell of padding. Give the larger code.",
        picture=lambda: trace(_CODES, MaxPool(3, 1, 1), _QUANT, at=-1),
    ),
    "max.pool": Exercise(
        lambda x, kernel, padding: max_pool(x, MaxPool(kernel, 1, padding)),
        [
            (scale * samples(5) + shift, kernel, padding)
            for scale, shift in ((1, 0), (1, -8), (-1, 0), (-1e12, 0), (-1e300, 0))
            for kernel, padding in ((3, 1), (2, 1), (5, 2), (3, 0))
        ],
        {
            "The padding still wins where every sample is negative.": _padded_max,
            "A very negative number is not enough, since a sample can be lower still.": (
                lambda x, k, p: _padded_max(x, k, p, -1e9)
            ),
        },
        hint="Pad with a value that no sample can lose to, or leave the padding out of the window.",
        starter=_padded_max,
        picture=lambda x, k, p, at: trace(x, MaxPool(k, 1, p), at=at),
    ),
    "adaptive.window": Exercise(
        _bounds,
        [(n, m, i) for n in (5, 6, 7, 10, 2) for m in (3, 4, 2) for i in range(m)],
        {
            "The end is rounded up, so that a sample on a border belongs to both windows.": (
                lambda n, m, i: (i * n // m, (i + 1) * n // m)
            ),
            "Multiply before you divide: size // outputs loses the fraction.": (
                lambda n, m, i: (i * (n // m), (i + 1) * (n // m))
            ),
            "Adding 1 goes too far when the division is exact. Round up instead.": (
                lambda n, m, i: (i * n // m, (i + 1) * n // m + 1)
            ),
        },
        hint="The window runs from index * size / outputs to (index + 1) * size / outputs. Round "
        "both ends outward.",
        picture=_adaptive_window,
    ),
    "adaptive.substitute": Exercise(
        _substitute_is_exact,
        [(n, m) for n in range(4, 16) for m in range(1, min(n, 7) + 1)],
        {
            "An even split is exact, but so is one more case. Try 7 samples and 3 outputs.": (
                lambda n, m: n % m == 0
            ),
            "An even split is exact too.": lambda n, m: n % m == 1,
        },
        hint="It depends only on the remainder, size % outputs. Try each one with qv.rewrite.",
    ),
    "multiplier.divide": Exercise(
        lambda total, divisor, bits: _by_multiplier(total, divisor, bits).value,
        itertools.product((1800, 14, 2295, -14, -600, 10), (9, 3, 7, 49, 4), (8, 16)),
        {
            "A bare shift rounds down. Add half of 2**bits before it.": (
                lambda total, d, bits: total * round(2**bits / d) >> bits
            ),
            "Round the multiplier to the nearest integer, and not down.": (
                lambda total, d, bits: (total * (2**bits // d) + 2 ** (bits - 1)) >> bits
            ),
            "That is the true quotient. A short multiplier has an error, and it should show.": (
                lambda total, d, bits: round(total / d)
            ),
        },
        hint="Multiply by round(2**bits / divisor), add 2**(bits - 1), and shift right by bits.",
        picture=_by_multiplier,
    ),
    "multiplier.width": Exercise(
        _fewest_bits,
        mistakes={
            "That is enough, but fewer bits are too.": 16,
            "Eight bits hold a code, but the multiplier's error grows with the sum.": 8,
        },
        hint="Call wrong_sums(bits, 9) for each width, and take the first that gives 0.",
    ),
    "openvino.corner": prediction(
        np.full((4, 4), 100, np.uint8),
        Pool(5, 1, 2),
        Quant(0.1, 100),
        at=(0, 0),
        dialect="openvino-qdq",
        mistakes={
            "That is the right answer. The question is what OpenVINO gives.": 100,
            "The corner window of a 5×5 kernel holds 3×3 samples, not 2×2.": 16,
        },
        hint="Add the stored codes of the samples, count each padding tap as code 0, and divide by "
        "the full kernel.",
    ),
}
