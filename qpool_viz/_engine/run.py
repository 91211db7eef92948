"""Run a plan in NumPy, or in the tuned kernel once that is worth waiting for.

NumPy pools a photograph in milliseconds. The tuned kernel is tens of times faster, but it takes
most of a second to load, and several seconds to compile the first time. So every pool starts in
NumPy, and moves to the kernel when it has had about a second of NumPy's work.
"""

import dataclasses
import itertools
import math
import os
from collections.abc import Callable, Iterator
from functools import lru_cache
from importlib.util import find_spec
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from qpool_viz.geometry import Axes, Axis, divide_up, window_taps
from qpool_viz.quant import Array, lowest

from .average import Steps, Sums, gather, last
from .blocks import MANY_CHANNELS, blocks, is_gathered, is_small, sample_range
from .plan import Plan, Rules
from .table import tabulate

# Both are in the units of `Plan.work`. Work is counted and not timed, so that a program gives the
# same results on every run.
SMALL_WORK = 2**19  # a call with less always takes NumPy, and is not counted
WORK_BEFORE_COMPILING = 2**31


def run(x: Array, plan: Plan) -> Array:
    """Pool an input that has the plan's layout and type."""
    if plan.work >= SMALL_WORK:
        done = _work_done(plan.layer.pool, x.dtype, plan.dialect)
        done[0] += plan.work
        if done[0] > WORK_BEFORE_COMPILING and (kernel := tuned_kernel(plan, x.strides)):
            return kernel(x)
    return run_steps(x, plan)


@lru_cache(maxsize=1024)
def _work_done(*pool: object) -> list[int]:
    """Keep one count for inputs of every size and quantization, since they share a kernel."""
    return [0]


@lru_cache(maxsize=64)
def tuned_kernel(plan: Plan, strides: tuple[int, ...]) -> Callable[[Array], Array] | None:
    """Compile the kernel for inputs with these strides, if it knows every rule of the plan."""
    has_numba = find_spec("numba") and os.environ.get("NUMBA_DISABLE_JIT", "0") in ("", "0")
    if not (has_numba and plan.has_only_local_rules):
        return None
    from .tuned.pool import kernel_for

    return kernel_for(plan, strides)


@np.errstate(all="ignore")
def run_steps(x: Array, plan: Plan, add: Sums | None = None) -> Array:
    """Pool in NumPy, by the steps that `trace` prints. `add` replaces `sums`."""
    if bug := plan.rules.bug:
        sound = dataclasses.replace(plan, rules=dataclasses.replace(plan.rules, bug=None))
        return np.ascontiguousarray(bug.run(x, sound, run_steps))
    layer, add, table = plan.layer, add or _block_sums, None
    output = np.empty(plan.shape, layer.dtype)
    planes, out_planes = layer.layout.to_planes(x), layer.layout.to_planes(output)
    if plan.work >= SMALL_WORK and layer.quant and layer.kind != "max" and x.dtype == layer.dtype:
        table = plan.has_only_local_rules and tabulate(plan, most=output.size // 4)
    for nth, (channels, rules) in enumerate(plan.channel_runs):
        for part, axes, place in blocks(planes[:, channels], plan.axes, plan.has_only_local_rules):
            if table:
                values = table.look_up(nth, add(part, axes, np.int64), plan.axes, axes, place)
            else:
                cropped = plan if axes is plan.axes else dataclasses.replace(plan, axes=axes)
                values = last(cropped.steps(part, rules, add, _block_maxima))
            out_planes[:, channels][place] = values
    return output


def steps(planes: Array, plan: Plan, rules: Rules) -> Steps:
    """Yield every step of the operator on an N, C, spatial array."""
    return plan.steps(planes, rules, sums, maxima)


def sums(planes: Array, axes: Axes, dtype: DTypeLike) -> Array:
    """Add each window's samples in `dtype`: in row-major order, unless that type is a wider one."""
    results = np.empty(_shape(planes, axes), dtype)
    for part, windows, place in blocks(planes, axes):
        results[place] = _block_sums(part, windows, dtype)
    return results


def maxima(planes: Array, axes: Axes) -> Array:
    """Find each window's largest sample. A NaN beats every number."""
    results = np.empty(_shape(planes, axes), planes.dtype)
    for part, windows, place in blocks(planes, axes):
        results[place] = _block_maxima(part, windows)
    return results


def _block_sums(planes: Array, axes: Axes, dtype: DTypeLike) -> Array:
    zero = np.dtype(dtype).type(0)
    if is_small(planes, axes):
        return _by_window(np.add, planes, axes, zero)
    if zero.dtype.kind == "f" and zero.itemsize <= planes.itemsize:  # the order shows in the sum
        return in_order(np.add, planes, axes, zero)
    if zero.dtype == np.int64:  # narrow integers are quicker
        zero = np.min_scalar_type(-min(256**planes.itemsize * window_taps(axes), 2**63)).type(0)
    return _axis_by_axis(np.add, planes, axes, zero).astype(dtype, copy=False)


def _block_maxima(planes: Array, axes: Axes) -> Array:
    way = _by_window if is_small(planes, axes) else _axis_by_axis
    return way(np.maximum, planes, axes, lowest(planes.dtype))


# The rest combine the samples of each window. `blank` is the result of none, and sets the type.


def _axis_by_axis(combine: np.ufunc, planes: Array, axes: Axes, blank: Any) -> Array:
    """Pool the height and then the width, which takes 5 + 5 steps in place of 5 × 5."""
    for at, axis in enumerate(axes):
        cells = [Axis(size, 1, outputs=size) for size in planes.shape[2:]]
        planes = in_order(combine, planes, (*cells[:at], axis, *cells[at + 1 :]), blank)
    return planes


def in_order(combine: Any, planes: Array, axes: Axes, blank: Any) -> Array:
    way = _by_window if is_gathered(math.prod(_shape(planes, axes)), axes) else _by_tap
    return way(combine, planes, axes, blank)


def _by_window(combine: np.ufunc, planes: Array, axes: Axes, blank: Any) -> Array:
    """Copy each window out, and go through it one sample at a time, as a loop would."""
    return combine.accumulate(gather(planes, axes, blank), -1, blank.dtype)[..., -1]


def _by_tap(combine: np.ufunc, planes: Array, axes: Axes, blank: Any) -> Array:
    """Take the first tap of every window in one step, then the second, and so on."""
    planes = planes.astype(blank.dtype, "C" if planes.shape[1] < MANY_CHANNELS else "K", copy=False)
    results = np.full_like(planes, blank, shape=_shape(planes, axes))
    for tap in itertools.product(*map(_samples_of_each_tap, axes)):
        outputs, samples = zip(*tap, strict=True)
        combine(target := results[..., *outputs], planes[..., *samples], out=target)
    return results


def _samples_of_each_tap(axis: Axis) -> Iterator[tuple[slice, slice]]:
    """For each tap, yield the outputs in whose windows it is a sample, and those samples."""
    cells = sample_range(axis)
    for position in axis.taps(0):
        first = max(0, divide_up(cells.start - position, axis.stride))
        stop = min(axis.outputs, divide_up(cells.stop - position, axis.stride))
        if first < stop:
            start, end = position + first * axis.stride, position + (stop - 1) * axis.stride
            yield slice(first, stop), slice(start, end + 1, axis.stride)


def _shape(planes: Array, axes: Axes) -> tuple[int, ...]:
    return *planes.shape[:2], *(axis.outputs for axis in axes)
