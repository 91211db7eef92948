"""The kernels to read first: one loop over the outputs, and one over each window's samples.

Padding and overhang are never read, so there is no padded copy and no bounds test.
"""

import math
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from qpool_viz._core.average import HALF_EVEN, clamp, fills
from qpool_viz._core.inputs import Array
from qpool_viz._core.maximum import lowest
from qpool_viz._core.plan import Plan
from qpool_viz._core.windows import Axes, Axis, window_taps

from .compiler import kernel

ONE_CELL = Axis(size=1, kernel=1, outputs=1)  # stands in for each axis that a pool lacks


class Runs(NamedTuple):
    """The samples of every window along one axis."""

    first: Array
    length: Array
    step: int


class Codes(NamedTuple):
    zero_point: int
    numerator: int  # scale / out_scale, as a fraction
    denominator: int
    out_zero_point: int
    low: int  # the range of the type
    high: int


@kernel
def average_codes(x: Array, rows: Runs, cols: Runs, divisors: Array, q: Codes, out: Array) -> None:
    for plane in range(out.shape[0]):
        for i in range(out.shape[1]):
            for j in range(out.shape[2]):
                # Add the samples. Padding is real zero, so it adds nothing.
                total = 0
                for a in range(rows.length[i]):
                    row = x[plane, rows.first[i] + a * rows.step]
                    for b in range(cols.length[j]):
                        total += row[cols.first[j] + b * cols.step] - q.zero_point
                # Divide, as the exact fraction n / d in steps of the output's scale.
                n, d = total * q.numerator, max(divisors[i, j], 1) * q.denominator
                code, rest = n // d, n % d
                # Round to the nearest integer, and a tie to the even one.
                if 2 * rest > d or (2 * rest == d and code % 2 == 1):
                    code += 1
                # Add the zero point, and clamp to the type.
                out[plane, i, j] = min(max(code + q.out_zero_point, q.low), q.high)


@kernel
def reduce_windows(x: Array, depth: Runs, rows: Runs, cols: Runs, is_max: bool, out: Array) -> None:
    """Add each window's samples to `out`, or keep the largest. Any runtime's rounding follows."""
    for plane in range(out.shape[0]):
        for d in range(out.shape[1]):
            for i in range(out.shape[2]):
                for j in range(out.shape[3]):
                    result = out[plane, d, i, j]
                    for c in range(depth.length[d]):
                        image = x[plane, depth.first[d] + c * depth.step]
                        for a in range(rows.length[i]):
                            row = image[rows.first[i] + a * rows.step]
                            for b in range(cols.length[j]):
                                sample = row[cols.first[j] + b * cols.step]
                                if not is_max:
                                    result += sample
                                elif sample > result or sample != sample:  # NaN wins
                                    result = sample
                    out[plane, d, i, j] = result


def is_ideal_mean(plan: Plan) -> bool:
    """Say whether a plan averages codes by the ideal arithmetic, whatever its windows."""
    return (
        bool(plan.layer.quant)
        and plan.layer.kind != "max"
        and all(
            (rules.rounding, rules.overflow, rules.accumulator) == (HALF_EVEN, clamp, None)
            and fills(plan.layer, rules) == (0, 0)
            for _, rules in plan.channel_runs()
        )
    )


def can_pool(plan: Plan) -> bool:
    """Say whether `average_codes` takes this layer, with no overflow in 64 bits."""
    layer = plan.layer
    if not is_ideal_mean(plan) or layer.rank > 2 or layer.divisor_override or layer.clip:
        return False
    codes = codes_of(plan)
    return window_taps(plan.axes) * max(codes.numerator << 16, codes.denominator) < 2**62


def pool_codes(x: Array, plan: Plan) -> Array:
    layout = plan.layer.layout
    planes = layout.to_planes(x)
    images, (rows, cols), shape = _flatten(planes, plan.axes, rank=2)
    out = np.empty(shape, x.dtype)
    average_codes(images, rows, cols, plan.divisors().reshape(shape[1:]), codes_of(plan), out)
    return np.ascontiguousarray(layout.from_planes(out.reshape(planes.shape[:2] + plan.spatial)))


def sums(planes: Array, axes: Axes, dtype: DTypeLike) -> Array:
    return _reduce(planes, axes, np.zeros((), dtype), is_max=False)


def maxima(planes: Array, axes: Axes) -> Array:
    return _reduce(planes, axes, lowest(planes.dtype), is_max=True)


def _reduce(planes: Array, axes: Axes, start: Any, is_max: bool) -> Array:
    volumes, (depth, rows, cols), shape = _flatten(planes, axes, rank=3)
    out = np.full(shape, start)
    reduce_windows(volumes, depth, rows, cols, is_max, out)
    return out.reshape(*planes.shape[:2], *(axis.outputs for axis in axes))


def _flatten(planes: Array, axes: Axes, rank: int) -> tuple[Array, list[Runs], tuple[int, ...]]:
    """Give the input one axis of planes and `rank` spatial ones. Also return the output's shape."""
    axes = (ONE_CELL,) * (rank - len(axes)) + axes
    count = math.prod(planes.shape[:2])
    x = np.ascontiguousarray(planes).reshape(count, *(axis.size for axis in axes))
    x.flags.writeable = False  # so that read-only input needs no second compilation
    runs = [Runs(a.counts.first_sample, a.counts.samples, a.dilation) for a in axes]
    return x, runs, (count, *(axis.outputs for axis in axes))


def codes_of(plan: Plan) -> Codes:
    quant, out_quant, limits = plan.layer.quant, plan.layer.out_quant, np.iinfo(plan.layer.dtype)
    assert quant
    assert out_quant
    ratio = Fraction(float(np.float32(quant.scale))) / Fraction(float(np.float32(out_quant.scale)))
    numerator, denominator = ratio.as_integer_ratio()
    zero_point = out_quant.zero_point
    return Codes(quant.zero_point, numerator, denominator, zero_point, limits.min, limits.max)
