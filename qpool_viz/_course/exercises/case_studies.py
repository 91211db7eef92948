"""One exercise for each upstream change. In mistakes, n is the size and z is the zero point."""

import itertools
from typing import Any

import numpy as np

from qpool_viz._api import output_shape
from qpool_viz._course.exercise import Exercise
from qpool_viz._explorer.compare import Comparison, compare
from qpool_viz._explorer.trace import Trace, trace
from qpool_viz.pools import Pool
from qpool_viz.quant import Quant

from .layers import ceil_pool, last_start, layers, near_ties, outputs, prediction, samples


def _pytorch_releases(padding: int, counted: bool, zero_point: int, override: Any) -> Comparison:
    pool = Pool(4, 1, padding, count_include_pad=counted, divisor_override=override)
    releases = ["pytorch-after-28260", "pytorch-before-28260"]
    return compare(np.full((4, 4), 40, np.int8), pool, Quant(0.25, zero_point), dialects=releases)


def _outputs_to_crop(size: int, kernel: int, stride: int, padding: int) -> int:
    padded_first = outputs(size + 2 * padding, ceil_pool(kernel, stride, 0))
    return padded_first - outputs(size, ceil_pool(kernel, stride, padding))


def _shape_bug_hides(sizes: tuple[int, ...], stride: int, padding: tuple[int, ...]) -> bool:
    before, after = (
        output_shape(sizes, Pool((2, 2, 2), stride, padding), dialect=name)
        for name in ("tvm-before-4738", "tvm-after-4738")
    )
    return before == after


def _last_window(codes: Any, padding: int, overhang: int, zero_point: int, counted: bool) -> Trace:
    """Trace the second of two windows, which holds `codes`, then padding, then overhang."""
    kernel = len(codes) + padding + overhang
    pool = Pool(kernel, kernel, [(0, padding)], ceil_mode=True, count_include_pad=counted)
    return trace([*[zero_point] * kernel, *codes], pool, Quant(1.0, zero_point), at=1)


def _obvious_fix(codes: Any, padding: int, overhang: int, z: int, counted: bool) -> Any:
    return round((codes.sum() + (padding + overhang) * z) / (len(codes) + padding * counted))


EXERCISES = {
    "pytorch.trigger": Exercise(
        lambda padding, count_include_pad, zero_point, divisor_override: (
            len(_pytorch_releases(padding, count_include_pad, zero_point, divisor_override).groups)
            > 1
        ),
        itertools.product((1, 0, 2), (True, False), (64, 0, 20, -30), (None, 5)),
        {
            "With zero point 0, code 0 is real zero, and the bug has no effect.": (
                lambda p, counted, z, override: p > 0 and counted and override is None
            ),
            "int8 codes can have a negative zero point, and the bug shows there too.": (
                lambda p, counted, z, override: p > 0 and counted and z > 0 and override is None
            ),
            "Padding that is not counted adds nothing to the sum.": (
                lambda p, counted, z, override: p > 0 and z != 0 and override is None
            ),
            "Three conditions are right. Try divisor_override in the explorer for the fourth.": (
                lambda p, counted, z, override: p > 0 and counted and z != 0
            ),
        },
        hint="Each of the four arguments has a value that hides the bug. Find them one at a time "
        "in the explorer.",
        picture=_pytorch_releases,
    ),
    "caffe2.crop": Exercise(
        _outputs_to_crop,
        layers(),
        {
            "Sometimes padding first keeps a window that should be dropped.": lambda *layer: 0,
            "A window that starts past the padding is dropped both ways, so it needs no crop.": (
                lambda n, k, s, p: int(last_start(n, k, s, p) >= n)
            ),
            "Overhang alone changes nothing. What matters is where the last window starts.": (
                lambda n, k, s, p: int(p > 0 and (n + 2 * p - k) % s != 0)
            ),
        },
        hint="The last window starts at steps * stride - padding. Counted padding drops it from "
        "size on. From where on does padding first drop it?",
        picture=lambda n, k, s, p: trace(np.pad(samples(n), p), ceil_pool(k, s, 0), at=-1),
    ),
    "tvm.overhang": prediction(
        np.full((6, 6), 32.0),
        ceil_pool(4, 3, 1),
        at=(2, 2),
        dialect="tvm-after-1163",
        mistakes={
            "That is the current TVM's answer. The 2018 version counted the overhang too.": 8,
            "That is the answer with the flag off. Here it is on.": 32,
        },
        hint="The last window starts on the last sample of each axis. With the flag on, what did "
        "the 2018 version divide by?",
    ),
    "tvm.shape": Exercise(
        _shape_bug_hides,
        itertools.product(
            ((8, 8, 8), (5, 6, 7), (7, 9, 4)),
            (1, 2, 3, 4),
            ((0, 0, 0), (1, 1, 1), (1, 0, 0), (0, 1, 0), (0, 0, 1), (1, 2, 1), (2, 1, 1)),
        ),
        {
            "Equal padding hides it, but the division by the stride can also hide a difference.": (
                lambda sizes, stride, padding: len(set(padding)) == 1
            ),
            "Padding that is the same on every axis hides it too.": (
                lambda sizes, stride, padding: not any(padding)
            ),
        },
        hint="Work out each axis's size twice: with its own padding, and with padding[0]. The bug "
        "hides only if all three axes agree.",
    ),
    "acl.window": Exercise(
        lambda codes, padding, overhang, zero_point, count_include_pad: (
            _last_window(codes, padding, overhang, zero_point, count_include_pad).value
        ),
        # Every divisor is odd, so there are no ties.
        [
            (np.array(codes, np.int64), *rest)
            for codes, *rest in itertools.product(
                ([100], [90, 7, 200]), (0, 2, 4), (0, 1, 2), (50, 13), (True, False)
            )
        ]
        + [(codes, 0, 0, 50, True) for codes in near_ties(7, 8)],
        {
            "Some taps are in the sum but not in the divisor.": _obvious_fix,
            "The overhang is fixed. Padding that is not counted must stay out of the sum too.": (
                lambda codes, p, overhang, z, counted: _obvious_fix(codes, p, 0, z, counted)
            ),
            "That brings the dark frame back: counted padding must add the zero point.": (
                lambda codes, p, overhang, z, counted: _obvious_fix(codes, p, 0, 0, counted)
            ),
            "The sum and the divisor agree now, but overhang belongs in neither.": (
                lambda codes, p, overhang, z, counted: _obvious_fix(
                    codes, p * counted + overhang, 0, z, True
                )
            ),
        },
        hint="A tap is in the sum exactly when it is in the divisor. Overhang is in neither, and "
        "padding is in both or in neither.",
        starter=_obvious_fix,
        picture=_last_window,
    ),
}
