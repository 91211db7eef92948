"""The four steps of a student's own kernel. Each starts with a bug. z is the zero point."""

import itertools
from typing import Any

import numpy as np

from qpool_viz._course.exercise import Exercise
from qpool_viz._engine.rounding import half_away, half_up
from qpool_viz.quant import half_even

_IMAGE = np.arange(1, 21, dtype=np.int64).reshape(4, 5)
_CODES = (200 + 2 * _IMAGE).astype(np.uint8)
_WINDOWS = [(0, 2, 0, 3), (1, 2, 2, 3), (3, 1, 0, 3), (2, 2, 4, 1), (0, 0, 1, 2)]
_COUNTS = [(3, 3, 3, 3), (2, 3, 3, 3), (1, 2, 2, 3), (1, 1, 1, 1), (3, 2, 4, 5)]
_COUNTS += [(0, 2, 1, 3), (2, 0, 3, 1), (0, 0, 2, 2)]
# Each is a centred sum, a divisor and a zero point.
_SMALL_MEANS = [
    *itertools.product((23, 10, 14, -10, -14, -23, 0, 12, 28), (9, 4, 8), (128, 3, 254))
]
_LARGE_MEANS = [*itertools.product((2295, 1802, -1802, -2295), [9], (0, 3, 254, 255))]
_NEAR_TIES = [
    (mean * divisor + divisor // 2 + step, divisor, 128)
    for divisor, mean, step in itertools.product((25, 49, 56 * 56), (1, 2, -2, -3), (-1, 0, 1))
]


def _window_sum(image: Any, top: int, height: int, left: int, width: int) -> int:
    return int(image[top : top + height, left : left + width].sum())


def _transposed_sum(image: Any, top: int, height: int, left: int, width: int) -> int:
    """As a loop does, this raises an IndexError outside the image."""
    return int(image[np.ix_(range(left, left + width), range(top, top + height))].sum())


class _AtLeastOne:
    """Equals every divisor that suits a window without samples, whose sum is 0."""

    def __eq__(self, other: object) -> bool:
        return isinstance(other, int | float) and other >= 1 and other % 1 == 0

    def __repr__(self) -> str:
        return "at least 1"


def _count(rows: int, cols: int, padded_rows: int, padded_cols: int, count_pad: bool) -> int:
    return padded_rows * padded_cols if count_pad else rows * cols


def _divisor(rows: int, cols: int, padded_rows: int, padded_cols: int, count_pad: bool) -> object:
    if rows * cols == 0:
        return _AtLeastOne()
    return _count(rows, cols, padded_rows, padded_cols, count_pad)


def _centred(total: int, samples: int, divisor: int, zero_point: int) -> int:
    return total - samples * zero_point


def _to_code(centred: int, divisor: int, zero_point: int, rounding: Any = half_even) -> int:
    return int(np.clip(rounding(np.array(centred), np.array(divisor)) + zero_point, 0, 255))


EXERCISES = {
    "kernel.window": Exercise(
        _window_sum,
        [(image, *window) for image in (_IMAGE, _CODES) for window in _WINDOWS],
        {
            "height and width are counts. The rows run from top up to top + height.": (
                lambda x, top, height, left, width: x[top:height, left:width].sum()
            ),
            "The first index is the row, so it goes with top and height.": _transposed_sum,
            "The sum wraps around in 8 bits. Add int(sample), and not the uint8 itself.": (
                lambda *window: _window_sum(*window) % 256
            ),
        },
        hint="Add image[top + a, left + b] for every a below height and every b below width.",
        starter=lambda x, top, height, left, width: x[top:height, left:width].sum(),
    ),
    "kernel.divisor": Exercise(
        _divisor,
        [(*counts, count_pad) for counts in _COUNTS for count_pad in (True, False)],
        {
            "A window without samples would divide by 0. Return at least 1.": _count,
            "The padded counts already include the samples.": (
                lambda r, c, pr, pc, count_pad: max(1, _count(r, c, r + pr, c + pc, count_pad))
            ),
            "The flag chooses between the two counts.": lambda r, c, pr, pc, count_pad: pr * pc,
        },
        hint="Multiply the rows by the columns: the padded counts if the flag is on. "
        "If either count is 0, return at least 1.",
        starter=lambda r, c, pr, pc, count_pad: pr * pc,
    ),
    "kernel.zero_point": Exercise(
        _centred,
        [(535, 4, 9, 128), (1200, 9, 9, 128), (40, 6, 9, 0), (7, 2, 2, 10)],
        {
            "The total holds no padding, so this is as if the padding were code 0.": (
                lambda total, samples, divisor, z: total - divisor * z
            ),
            "Every sample carries the zero point, so take it off once for each.": (
                lambda total, samples, divisor, z: total - z
            ),
            "Do not divide yet. That is the next step.": (
                lambda total, samples, divisor, z: (total - samples * z) / divisor
            ),
        },
        hint="The sum of code - zero_point is the total less one zero point for each sample.",
        starter=lambda total, samples, divisor, z: total - divisor * z,
    ),
    "kernel.rounding": Exercise(
        _to_code,
        [*_SMALL_MEANS, *_LARGE_MEANS, *_NEAR_TIES],
        {
            "// rounds down. Go up if the remainder is over half of the divisor.": (
                lambda n, d, z: _to_code(n, d, z, np.floor_divide)
            ),
            "That sends every tie upward. A tie goes to the even integer.": (
                lambda n, d, z: _to_code(n, d, z, half_up)
            ),
            "That sends ties away from zero. A tie goes to the even integer.": (
                lambda n, d, z: _to_code(n, d, z, half_away)
            ),
            "Round first. An odd zero point changes which neighbour of a tie is even.": (
                lambda n, d, z: _to_code(n + z * d, d, 0)
            ),
            "Clamp last, after you have added the zero point.": (
                lambda n, d, z: min(max(round(n / d), 0), 255) + z
            ),
            "The mean can be anything from -255 to 255. Clamp only the code, at the end.": (
                lambda n, d, z: _to_code(min(max(round(n / d), -128), 127), 1, z)
            ),
            "Round only once. A mean of 1.48 becomes 1.5 and then 2, but its nearest is 1.": (
                lambda n, d, z: _to_code(round(10 * n / d), 10, z)
            ),
            "Clamp the code to 0..255.": lambda n, d, z: round(n / d) + z,
            "A code can fall outside 0..255 at either end. Clamp at 255 too.": (
                lambda n, d, z: max(round(n / d) + z, 0)
            ),
            "A code can fall outside 0..255 at either end. Clamp at 0 too.": (
                lambda n, d, z: min(round(n / d) + z, 255)
            ),
        },
        hint="Round centred / divisor with ties to even, add the zero point, and clamp to 0..255.",
        starter=lambda n, d, z: n // d + z,
    ),
}
