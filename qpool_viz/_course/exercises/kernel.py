"""The four steps of a student's own kernel. Each starts with a bug. z is the zero point."""

import itertools
from typing import Any

import numpy as np

from qpool_viz._course.exercise import Exercise
from qpool_viz._engine.rounding import half_away, half_up
from qpool_viz.quant import half_even

_IMAGE = np.arange(1, 21, dtype=np.int64).reshape(4, 5)
_CODES = (200 + 2 * _IMAGE).astype(np.uint8)
_WINDOWS = [(0, 2, 0, 2), (1, 2, 2, 3), (3, 1, 0, 3), (2, 2, 4, 1), (0, 0, 1, 2)]


def _window_sum(image: Any, top: int, height: int, left: int, width: int) -> int:
    return int(image[top : top + height, left : left + width].sum())


def _divisor(rows: int, cols: int, padded_rows: int, padded_cols: int, count_pad: bool) -> int:
    return max(1, padded_rows * padded_cols if count_pad else rows * cols)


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
            "The first index is the row, so it goes with top and height.": (
                lambda x, top, height, left, width: _window_sum(x, left, width, top, height)
            ),
            "The sum wraps around in 8 bits. Add int(sample), and not the uint8 itself.": (
                lambda *window: _window_sum(*window) % 256
            ),
        },
        hint="Add image[top + a, left + b] for every a below height and every b below width.",
        starter=lambda x, top, height, left, width: x[top:height, left:width].sum(),
    ),
    "kernel.divisor": Exercise(
        _divisor,
        [
            (*counts, count_pad)
            for counts in ((3, 3, 3, 3), (2, 3, 3, 3), (1, 2, 2, 3), (0, 2, 1, 3))
            for count_pad in (True, False)
        ],
        {
            "A window without samples would divide by 0. Return at least 1.": (
                lambda r, c, pr, pc, count_pad: pr * pc if count_pad else r * c
            ),
            "The padded counts already include the samples.": (
                lambda r, c, pr, pc, count_pad: _divisor(r, c, r + pr, c + pc, count_pad)
            ),
            "The flag chooses between the two counts.": lambda r, c, pr, pc, count_pad: pr * pc,
        },
        hint="Multiply the rows by the columns: the padded counts if the flag is on.",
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
        itertools.product((23, 10, 14, -10, -14, -23, 0), (9, 4), (128, 3)),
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
            "Clamp the code to 0..255.": lambda n, d, z: round(n / d) + z,
        },
        hint="Round centred / divisor with ties to even, add the zero point, and clamp to 0..255.",
        starter=lambda n, d, z: n // d + z,
    ),
}
