"""Pool by a plan in the tuned kernel, and leave to NumPy the few steps that the kernel lacks."""

import dataclasses
from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from qpool_viz._engine.average import clamp, last
from qpool_viz._engine.blocks import BLOCK_SIZE, blocks
from qpool_viz._engine.layer import Layout
from qpool_viz._engine.plan import Plan
from qpool_viz._engine.run import run_steps, steps, sums
from qpool_viz._engine.table import has_few_groups
from qpool_viz.geometry import Axes, divide_up, window_taps
from qpool_viz.quant import Array, lowest

from . import launch, means, methods


def kernel_for(plan: Plan, strides: tuple[int, ...]) -> Callable[[Array], Array] | None:
    """Return the kernel for inputs with these strides, or None if it would not pay."""
    layer = plan.layer
    if not has_few_groups(plan.axes):
        return None
    if (method := methods.choose_method(plan)) is None:
        return partial(run_steps, plan=plan, add=_sums)
    job = launch.prepare(layer.layout, strides, layer.dtype, plan.axes, method, layer.dtype)
    return job and partial(_run, job, plan)


def _run(job: launch.Job, plan: Plan, x: Array) -> Array:
    (output, is_finite), layer = job(x), plan.layer
    if not is_finite:
        _redo_special_values(x, plan, output)
    if layer.quant is None and plan.rules.overflow is not clamp:
        for part in np.array_split(output.reshape(-1), divide_up(output.size, BLOCK_SIZE)):
            for _, _, values in plan.rules.overflow(part, layer.dtype):
                part[:] = values
    if layer.clip:
        np.clip(output, *map(layer.dtype.type, layer.clip), out=output)
    return output


@np.errstate(all="ignore")
def _redo_special_values(x: Array, plan: Plan, output: Array) -> None:
    """Leave NaN and infinity to NumPy, if a rule is about them or a float32 sum overflowed."""
    layout, rules = plan.layer.layout, plan.rules
    has_rule = rules.nan_samples != "spread" or rules.empty_window or rules.empty_max is not lowest
    may_overflow = x.dtype == np.float32 and plan.layer.kind != "max"
    huge = 2.0**127 / window_taps(plan.axes)
    every_block = blocks(layout.to_planes(x), plan.axes) if has_rule or may_overflow else ()
    for planes, axes, place in every_block:
        values = layout.to_planes(output)[place]
        if (is_special := ~np.isfinite(values)).any() and (
            has_rule or ((abs(planes) > huge) & np.isfinite(planes)).any()
        ):
            redone = last(steps(planes, dataclasses.replace(plan, axes=axes), rules))
            np.copyto(values, redone, where=is_special)


def _sums(planes: Array, axes: Axes, dtype: DTypeLike) -> Array:
    """Add a block's codes in the kernel, for a rounding that only NumPy knows."""
    job = dtype == np.int64 and _sums_job(planes.shape, planes.strides, planes.dtype, axes)
    return job(planes)[0] if job else sums(planes, axes, dtype)


@lru_cache(maxsize=16)  # most blocks are alike
def _sums_job(
    shape: tuple[int, ...], strides: tuple[int, ...], dtype: np.dtype[Any], axes: Axes
) -> launch.Job | None:
    layout = Layout("NC" + "DHW"[-len(axes) :], shape)
    method = methods.unrounded(axes, np.int64(0), means.Sum())
    return launch.prepare(layout, strides, dtype, axes, method, np.int64)
