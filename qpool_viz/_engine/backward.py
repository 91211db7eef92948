"""From the outputs back to the samples: which one won a maximum, and each one's gradient.

Like the windows themselves, both are worked out one axis at a time.
"""

import math
from collections.abc import Iterator

import numpy as np

from qpool_viz.errors import NotModelled
from qpool_viz.geometry import Axis, per_window
from qpool_viz.quant import Array, lowest

from .plan import Plan


def winners(planes: Array, plan: Plan) -> Array:
    """Number the sample that wins each window of an N, C, spatial array, row by row in its plane.

    As in PyTorch, the first of equal samples wins, but the last of several NaNs. A window without
    samples gets -1.
    """
    _refuse_bugs(plan)
    sizes, best = planes.shape[2:], planes
    if plan.rules.nan_samples == "skip" and planes.dtype.kind == "f":
        best = np.where(np.isnan(planes), -np.inf, planes)
    numbers = np.broadcast_to(np.arange(math.prod(sizes)).reshape(sizes), planes.shape)
    for axis in reversed(plan.axes):
        places = np.empty((*best.shape[:-1], axis.outputs), np.intp)
        for outputs, positions, _ in _few_windows_at_a_time(axis):
            samples = best[..., positions]
            is_nan = np.isnan(samples)
            last_nan = -1 - is_nan[..., ::-1].argmax(-1)
            nth = np.where(is_nan.any(-1), last_nan, samples.argmax(-1))
            places[..., outputs] = positions[np.arange(len(positions)), nth]
        best = np.moveaxis(np.take_along_axis(best, places, -1), -1, 2)
        numbers = np.moveaxis(np.take_along_axis(numbers, places, -1), -1, 2)
    has_samples = per_window(axis.counts.samples > 0 for axis in plan.axes)
    padding = plan.rules.max_padding
    if padding:
        rival = padding(planes, plan.axes, plan.layer)
        if (rival > np.where(has_samples, best, lowest(planes.dtype))).any():
            raise NotModelled(
                f"{plan.dialect.label} lets the padding of {plan.layer.pool} win here, and padding "
                "has no index and no gradient. Choose another dialect."
            )
    return np.where(has_samples, numbers, -1).astype(np.int64)


def backward(planes: Array, plan: Plan, upstream: Array) -> Array:
    """Pass each output's gradient on to its samples. Both arrays are N, C, spatial."""
    check_backward(planes, plan)
    if plan.layer.kind == "max":
        numbers = winners(planes, plan)
        totals = np.zeros((*planes.shape[:2], math.prod(planes.shape[2:])))
        where = np.nonzero(numbers >= 0)
        batch, channel = where[:2]
        np.add.at(totals, (batch, channel, numbers[where]), upstream[where])
        return totals.reshape(planes.shape)
    divisors = plan.divisors()
    shares = upstream / np.where(divisors, divisors, 1)  # a divisor of 0 has no sample to share it
    for axis in reversed(plan.axes):
        totals = np.zeros((*shares.shape[:-1], axis.size))
        for outputs, positions, is_sample in _few_windows_at_a_time(axis):
            parts = np.where(is_sample, shares[..., outputs, None], 0)
            np.add.at(totals.T, positions.T, parts.T)
        shares = np.moveaxis(totals, -1, 2)
    return np.asarray(shares)


def _few_windows_at_a_time(axis: Axis) -> Iterator[tuple[slice, Array, Array]]:
    """Yield some outputs, the positions of their samples, and which of those entries are real.

    A short window repeats its last sample. Each part has about as many entries as the input.
    """
    nth = np.arange(max(1, axis.counts.samples.max()))
    step = max(1, axis.size // len(nth))
    for start in range(0, axis.outputs, step):
        outputs = slice(start, start + step)
        first = axis.counts.first_sample[outputs, None]
        count = axis.counts.samples[outputs, None]
        positions = np.where(count, first + np.minimum(nth, count - 1) * axis.dilation, 0)
        yield outputs, positions, nth < count


def check_backward(x: Array, plan: Plan) -> None:
    _refuse_bugs(plan)
    if plan.rules.nan_samples == "skip" and np.isnan(x).any():
        raise NotModelled(f"{plan.dialect.label} skips NaN, which has no gradient. Replace it.")


def _refuse_bugs(plan: Plan) -> None:
    bug = plan.rules.bug
    if bug:
        raise NotModelled(f"Indices and gradients are not modelled for a kernel that {bug.words}.")
