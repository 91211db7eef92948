"""Run a plan on an input, with the kernels.

The operator's steps, in average.py and maximum.py, define every output. They take their sums and
maxima from the kernels, and do the rest in NumPy. For most plans on codes, one kernel does it all.
"""

import dataclasses
import math
from collections.abc import Callable
from functools import lru_cache

import numpy as np

from qpool_viz import _compile, kernels
from qpool_viz.geometry import Axes, window_taps
from qpool_viz.quant import CODE_SCALARS, Array

from .average import HALF_EVEN, Steps, clamp, fills, last
from .blocks import MOST_POSITIONS, blocks, trim
from .plan import Plan, Rules
from .table import tabulate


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
        for block, axes, place in blocks(planes, plan.axes, trims=plan.has_only_local_rules):
            part = plan if axes is plan.axes else _with_axes(plan, axes)
            if not _run_one_kernel(block, part, rules, out[place]):
                out[place] = last(part.steps(block, rules))
    return output


def steps(planes: Array, plan: Plan) -> Steps:
    """Yield every step of the operator on an N, C, spatial array, as `trace` prints them."""
    if plan.has_only_local_rules:
        axes, cells = zip(*map(trim, plan.axes), strict=True)
        planes = planes[..., *cells]
        plan = dataclasses.replace(plan, axes=axes)
    return plan.steps(planes, plan.rules)


@lru_cache(maxsize=16)
def _with_axes(plan: Plan, axes: Axes) -> Plan:
    """Most blocks have the same windows. With one plan, they share its divisors and its table."""
    return dataclasses.replace(plan, axes=axes)


def _needs_no_blocks(planes: Array, plan: Plan) -> bool:
    """Say whether a kernel can read the input where it is, and needs little memory besides."""
    if not _compile.HAS_NUMBA or plan.layer.rank != 2 or math.prod(plan.spatial) > MOST_POSITIONS:
        return False
    return planes.transpose(0, 2, 3, 1).flags.c_contiguous


def _run_one_kernel(planes: Array, plan: Plan, rules: Rules, out: Array) -> bool:
    """Average codes with no step in NumPy, and say whether the plan allows that."""
    layer = plan.layer
    has_codes = planes.dtype == layer.dtype and layer.dtype in CODE_SCALARS
    if layer.kind == "max" or not has_codes or not plan.has_only_local_rules:
        return False
    average = _ideal_average(plan, rules)
    if average:
        if layer.rank == 1:  # a signal is an image with one row
            planes, out = planes[:, :, None], out[:, :, None]
        average(planes, out)
        return True
    table = tabulate(plan, rules, out.size)
    if table:
        kernels.average_by_table(planes, plan.axes, table.offsets, table.codes, out)
        return True
    return False


@lru_cache(maxsize=16)
def _ideal_average(plan: Plan, rules: Rules) -> Callable[[Array, Array], None] | None:
    """Prepare the kernel of `kernels.average_codes`, if it has this plan's arithmetic."""
    layer = plan.layer
    assert layer.quant
    assert layer.out_quant
    is_ideal = rules.rounding is HALF_EVEN and rules.overflow is clamp
    override = layer.divisor_override or 1
    if not is_ideal or any(fills(layer, rules)) or override < 0 or layer.rank == 3:
        return None
    codes = kernels.Codes.of(layer.quant, layer.out_quant, layer.dtype)
    if layer.clip:
        codes = codes._replace(low=layer.clip[0], high=layer.clip[1])
    taps = window_taps(plan.axes)
    if codes.bits(taps, max(taps, override), layer.dtype) > kernels.FLOAT64_BITS:
        return None
    rows = plan.axes[0].runs if layer.rank == 2 else kernels.ONE_CELL
    divisors = np.atleast_2d(plan.shared_divisors)
    return kernels._prepare_average(rows, plan.axes[-1].runs, divisors, codes, layer.dtype)
