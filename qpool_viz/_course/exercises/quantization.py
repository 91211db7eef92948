"""Exercises on the zero point and rounding. In mistakes, z is the zero point."""

import itertools
from collections.abc import Callable
from typing import Any

import numpy as np

from qpool_viz._api import avg_pool
from qpool_viz._course.exercise import Exercise
from qpool_viz._explorer.trace import Trace, trace
from qpool_viz.pools import Pool
from qpool_viz.quant import Quant

from .layers import near_ties, prediction


def _codes(*codes: int) -> Any:
    return np.array(codes, np.int64)


def _blur(codes: Any, kernel: int, zero_point: int) -> tuple[Any, Pool, Quant]:
    return codes, Pool(kernel, 1, kernel // 2), Quant(0.25, zero_point)


def _blur_filled(fill: int) -> Callable[..., Any]:
    return lambda codes, kernel, z: avg_pool(*_blur(codes, kernel, fill))


def _window(codes: Any, zero_point: int, ratio: float, out_zero_point: int) -> Trace:
    quants = Quant(ratio, zero_point), Quant(1.0, out_zero_point)
    return trace(codes, Pool(len(codes)), *quants, at=0)


def _unclamped(codes: Any, z: int, ratio: float, out_z: int, rounding: Any = round) -> int:
    return int(rounding((codes - z).mean() * ratio)) + out_z


def _wrapped(*arguments: Any) -> int:
    return _unclamped(*arguments) % 256


def _clamp(code: float) -> float:
    return min(max(code, 0), 255)


def _rounded_with(rounding: Any) -> Callable[..., float]:
    return lambda codes, z, ratio, out_z: _clamp(_unclamped(codes, z, ratio, out_z, rounding))


def _mean_rounded_with(rounding: Any) -> Callable[..., float]:
    return lambda codes, z, ratio, out_z: _clamp(
        round(rounding((codes - z).mean()) * ratio) + out_z
    )


EXERCISES = {
    "zero_point.corner": prediction(
        np.full((2, 2), 140),
        Pool(2, 1, 1),
        Quant(0.25, 100),
        at=(0, 0),
        mistakes={
            "You filled the padding with code 0. Real zero is code 100.": 35,
            "The three padding taps count in the divisor.": 140,
            "That is the distance from the zero point. Add the zero point back.": 10,
        },
        hint="Subtract the zero point from the one sample, divide by 4, and add the zero point.",
    ),
    "zero_point.kernel": Exercise(
        lambda codes, kernel, zero_point: avg_pool(*_blur(codes, kernel, zero_point)),
        # An odd kernel has no ties, so every way to round to the nearest code is right.
        [
            (_codes(128, 134, 146, 250, 0, 255)[:size], kernel, zero_point)
            for zero_point, size, kernel in itertools.product((128, 0, 7, 200), (3, 4, 6), (3, 5))
        ]
        + [(_codes(low, low + 1), 25, 100) for low in (105, 106, 118, 119)],  # near ties
        {
            "np.pad fills with 0. Which code stands for real zero?": _blur_filled(0),
            "Real zero is not always code 128. Use the zero_point argument.": _blur_filled(128),
            "You stopped counting the padding. Count it, as real zero.": lambda codes, k, z: (
                avg_pool(codes, Pool(k, 1, k // 2, count_include_pad=False), Quant(1.0, z))
            ),
        },
        hint="Only the padding's value needs to change, to the code that stands for real zero. "
        "Each mean is still rounded to the nearest code.",
        starter=_blur_filled(0),
        picture=lambda codes, kernel, z, at: trace(*_blur(codes, kernel, z), at=at),
    ),
    "rounding.code": Exercise(
        lambda codes, zero_point: _window(codes, zero_point, 1.0, zero_point).value,
        [
            (_codes(low, *(low + step for step in steps)), zero_point)
            for zero_point, low, steps in itertools.product(
                (4, 5, 131), (1, 2, 3, 4, 5, 6, 250), ([1], [0], [0, 0, 3], [2, 2], [0, 1, 1])
            )
        ]
        + [(codes, 4) for codes in near_ties(5, 6)]
        + [(_codes(0, 3), 255), (_codes(255, 255), 0)],
        {
            "Round before you add the zero point. An odd one changes which way a tie goes.": (
                lambda codes, z: round(codes.mean())
            ),
            "Adding 0.5 sends every tie upward. Send it to the even number.": (
                lambda codes, z: int(codes.mean() + 0.5)
            ),
            "Your answer always rounds down. Round to the nearest integer.": (
                lambda codes, z: int(codes.mean())
            ),
            "int() truncates toward zero. Round to the nearest integer.": (
                lambda codes, z: int((codes - z).mean()) + z
            ),
            "Add the zero point back after rounding.": lambda codes, z: round((codes - z).mean()),
        },
        hint="Average code - zero_point, round with ties to even, then add the zero point.",
        picture=lambda codes, z: _window(codes, z, 1.0, z),
    ),
    "rounding.requantize": Exercise(
        lambda codes, zero_point, ratio, out_zero_point: (
            _window(codes, zero_point, ratio, out_zero_point).value
        ),
        # Windows of 2 and 4 codes have exact means, so the order of float steps cannot matter.
        [
            (_codes(low, *(low + step for step in steps)), zero_point, ratio, out_zero_point)
            for zero_point, ratio, out_zero_point, low, steps in itertools.product(
                (128, 61), (4.0, 0.5, 1.5), (128, 11), (130, 200, 91, 3), ([3], [2], [1, 2, 8])
            )
        ]
        + [(_codes(low, low + 1), 0, 127 / 128, 11) for low in (1, 2)]  # near ties
        + [(_codes(2, 4), 255, 1.0, 255), (_codes(251, 253), 0, 1.0, 0)],
        {
            "The cast to uint8 wraps around. Clamp to 0..255 first.": _wrapped,
            "The result must fit in uint8. Clamp it to 0..255.": _unclamped,
            "A result can fall outside 0..255 at either end. Clamp at 0 too.": (
                lambda *given: min(_unclamped(*given), 255)
            ),
            "A result can fall outside 0..255 at either end. Clamp at 255 too.": (
                lambda *given: max(_unclamped(*given), 0)
            ),
            "Round before you add the zero point.": (
                lambda codes, z, ratio, out_z: _clamp(round((codes - z).mean() * ratio + out_z))
            ),
            "int() truncates toward zero. Round to the nearest integer.": _rounded_with(int),
            "Your answer always rounds down. Round to the nearest.": _rounded_with(np.floor),
            "Adding 0.5 sends every tie upward. Send it to the even number.": (
                _rounded_with(lambda value: np.floor(value + 0.5))
            ),
            "You floored the mean before rescaling it. Round only once, after the ratio.": (
                _mean_rounded_with(np.floor)
            ),
            "You rounded the mean before rescaling it. Round only once, after the ratio.": (
                _mean_rounded_with(round)
            ),
            "The input's zero point is not always 128. Use the zero_point argument.": (
                lambda codes, z, ratio, out_z: _clamp(_unclamped(codes, 128, ratio, out_z))
            ),
        },
        hint="Check each step against the picture: subtract the zero point, average, multiply by "
        "the ratio, round with ties to even, add the output's zero point, and clamp.",
        starter=_wrapped,
        picture=_window,
    ),
}
