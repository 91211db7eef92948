"""Run a plan on an input, with the kernels.

The operator's steps, in average.py and maximum.py, define every output. They take their sums and
maxima from a kernel, and do the rest in NumPy, a block at a time. Where one kernel can do the whole
job, it runs in their place: it reads the input where it is, and writes the output directly.
"""

import dataclasses
import math
from functools import lru_cache

import numpy as np

from qpool_viz import _compile, kernels
from qpool_viz._launch import Launch, per_output
from qpool_viz.geometry import Axes
from qpool_viz.quant import CODE_SCALARS, Array, lowest

from .average import HALF_EVEN, Steps, clamp, fills, last
from .blocks import MOST_POSITIONS, blocks, trim
from .plan import Plan, Rules
from .table import average_by_table


@np.errstate(all="ignore")
def run(x: Array, plan: Plan) -> Array:
    """Pool an input that has the plan's layout and type."""
    bug = plan.rules.bug
    if bug:
        sound = dataclasses.replace(plan, rules=dataclasses.replace(plan.rules, bug=None))
        return np.ascontiguousarray(bug.run(x, sound, run))
    output = np.empty(plan.shape, plan.layer.dtype)
    to_planes = plan.layer.layout.to_planes
    for channels, rules in plan.channel_runs:
        planes = to_planes(x)[:, channels]
        out = to_planes(output)[:, channels]
        if _needs_no_blocks(planes, plan) and _run_one_kernel(planes, plan, rules, out):
            continue
        for block, axes, place in blocks(planes, plan.axes):
            part = plan if axes is plan.axes else _with_axes(plan, axes)
            if not _run_one_kernel(block, part, rules, out[place]):
                out[place] = last(part.steps(block, rules))
    return output


def steps(planes: Array, plan: Plan) -> Steps:
    """Yield every step of the operator on an N, C, spatial array, as `trace` prints them."""
    axes, cells = zip(*map(trim, plan.axes), strict=True)
    return dataclasses.replace(plan, axes=axes).steps(planes[..., *cells], plan.rules)


@lru_cache(maxsize=16)
def _with_axes(plan: Plan, axes: Axes) -> Plan:
    """Most blocks have the same windows. With one plan, they share its divisors and its table."""
    return dataclasses.replace(plan, axes=axes)


def _needs_no_blocks(planes: Array, plan: Plan) -> bool:
    """Say whether a kernel can read the input where it is, and needs little memory besides."""
    if not _compile.HAS_NUMBA or plan.layer.rank == 3 or math.prod(plan.spatial) > MOST_POSITIONS:
        return False
    return planes.transpose(0, *range(2, planes.ndim), 1).flags.c_contiguous


def _run_one_kernel(planes: Array, plan: Plan, rules: Rules, out: Array) -> bool:
    """Pool with no step in NumPy, and say whether the plan allows that."""
    layer = plan.layer
    # The bugs of `diagnose` may pass wider codes, and a narrow sum is a step of its own.
    is_usual = layer.dtype in (CODE_SCALARS if layer.quant else (np.float32, np.float64))
    if not is_usual or planes.dtype != layer.dtype or rules.accumulator:
        return False
    launch = _whole_job(plan, rules)
    if launch and launch(planes, out):
        return True
    averages_codes = layer.kind != "max" and layer.quant is not None
    return averages_codes and average_by_table(planes, plan, rules, out)


@lru_cache(maxsize=16)
def _whole_job(plan: Plan, rules: Rules) -> Launch | None:
    """Prepare the kernel that has this plan's arithmetic, so that no step has to follow it."""
    layer = plan.layer
    if layer.rank == 3:
        return None
    has_plain_floats = not layer.clip and rules.nan_samples == "spread" and rules.overflow is clamp
    if layer.quant is None and not has_plain_floats:
        return None
    if layer.kind == "max":
        return _prepare_maxima(plan, rules)
    return _prepare_average(plan, rules) if layer.quant else _prepare_means(plan, rules)


def _prepare_maxima(plan: Plan, rules: Rules) -> Launch | None:
    layer = plan.layer
    if layer.requantizes or layer.clip or rules.max_padding or rules.empty_max is not lowest:
        return None
    return Launch(kernels._maxima, plan.runs, layer.dtype, lowest(layer.dtype))


def _prepare_means(plan: Plan, rules: Rules) -> Launch | None:
    divisors = plan.shared_divisors
    if plan.layer.dtype != np.float32:  # float64 has no wider type, so it is added in order
        return None
    if rules.empty_window and not divisors.all():
        return None
    return Launch(kernels._means, plan.runs, np.dtype(np.float64), per_output(divisors))


def _prepare_average(plan: Plan, rules: Rules) -> Launch | None:
    layer, divisors = plan.layer, plan.shared_divisors
    assert layer.quant
    assert layer.out_quant
    is_ideal = rules.rounding is HALF_EVEN and rules.overflow is clamp
    if not is_ideal or any(fills(layer, rules)) or divisors.min() < 0:
        return None
    codes = kernels.Codes.of(layer.quant, layer.out_quant, layer.dtype)
    if layer.clip:
        codes = codes._replace(low=layer.clip[0], high=layer.clip[1])
    return kernels._prepare_average(plan.runs, divisors, codes, layer.dtype)
