"""Exercises on how runtimes differ, and on the atlas. In mistakes, n is the input's size."""

import itertools
from typing import Any

import numpy as np

from qpool_viz._api import divisors
from qpool_viz._course.exercise import Exercise
from qpool_viz._explorer.compare import Comparison, compare
from qpool_viz._explorer.trace import Trace, trace
from qpool_viz.pools import Pool
from qpool_viz.quant import Quant

from .layers import ceil_pool, last_start, layers, near_ties, outputs, prediction, samples


def _litert(codes: Any) -> Trace:
    return trace(codes, Pool(len(codes)), Quant(1.0, -1), at=0, dialect="litert")


def _half_away(mean: float) -> Any:
    return np.trunc(mean + np.copysign(0.5, mean))


def _shapes_differ(size: int, kernel: int, stride: int, padding: int) -> bool:
    pool = ceil_pool(kernel, stride, padding)
    return outputs(size, pool, "pytorch") != outputs(size, pool, "openvino")


def _divisors_differ(size: int, kernel: int, stride: int, padding: int) -> bool:
    pool = ceil_pool(kernel, stride, padding)
    pytorch, openvino = (divisors([size], pool, dialect=name) for name in ("pytorch", "openvino"))
    return not np.array_equal(pytorch, openvino)


def _both(size: int, kernel: int, stride: int, padding: int) -> Comparison:
    pool = ceil_pool(kernel, stride, padding)
    return compare(samples(size), pool, dialects=["pytorch", "openvino"])


EXERCISES = {
    "runtimes.openvino": prediction(
        [10, 20, 30, 60],
        ceil_pool(3, 2, 1),
        at=(2,),
        dialect="openvino",
        mistakes={
            "That is PyTorch's answer. OpenVINO counts the overhang.": 30,
            "Padding counts here, and on OpenVINO the overhang does too.": 60,
        },
        hint="The last window holds the 60, one padding tap and one overhang tap.",
    ),
    "runtimes.litert": Exercise(
        lambda codes: _litert(codes).value,
        [
            np.array([low, *(low + step for step in steps)], np.int8)
            for low, steps in itertools.product(
                (0, 1, 2, -1, -2, -3, -9, 100, 126, -128, -101),
                ([1], [0], [0, 1], [1, 1], [0, 1, 1], [0, 0, 1]),
            )
        ]
        + [codes.astype(np.int8) for codes in near_ties(1, -2)],
        {
            "round() sends ties to the even number. LiteRT sends them away from zero.": (
                lambda codes: round(codes.mean())
            ),
            "A negative tie goes down, away from zero.": lambda codes: np.floor(codes.mean() + 0.5),
            "int(mean + 0.5) is right only for a positive mean.": (
                lambda codes: int(codes.mean() + 0.5)
            ),
            "That truncates toward zero, as TVM does.": lambda codes: int(codes.mean()),
            "Your sum overflows int8. Convert the codes to a wider type before you add them.": (
                lambda codes: _half_away(codes.sum(dtype=np.int8) / len(codes))
            ),
        },
        hint="Add the codes in a type wider than int8. Round the absolute value of the mean with "
        "ties upward, then give it back its sign.",
        picture=_litert,
    ),
    "atlas.shape": Exercise(
        _shapes_differ,
        layers(),
        {
            "Sometimes they do differ: OpenVINO never drops a window.": lambda *layer: False,
            "The last sample is at size - 1, so PyTorch also drops a window that starts at size.": (
                lambda n, k, s, p: last_start(n, k, s, p) > n
            ),
        },
        hint="Ceil mode's last window starts at steps * stride - padding. "
        "When does PyTorch drop it?",
        picture=_both,
    ),
    "atlas.divisor": Exercise(
        _divisors_differ,
        [layer for layer in layers() if last_start(*layer) < layer[0]],
        {
            "Without padding, OpenVINO counts only the samples.": (
                lambda n, k, s, p: (n + 2 * p - k) % s != 0
            ),
            "Sometimes they do differ: OpenVINO counts overhang.": lambda *layer: False,
            "Padding is not enough. The last window must have overhang too.": (
                lambda n, k, s, p: p > 0
            ),
        },
        hint="It takes overhang, which a partial last step makes, and one more thing.",
        picture=_both,
    ),
}
