"""Run a plan by the quickest way: NumPy for a small input, and a Numba kernel for a large one.

The kernels are imported on first use, because importing Numba takes longer than a small pool.
"""

import dataclasses
import math
import os
from collections import deque
from collections.abc import Callable
from functools import cache, partial
from importlib.util import find_spec
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from qpool_viz._core.average import HALF_EVEN, Steps, clamp, fills, window_sums
from qpool_viz._core.inputs import Array
from qpool_viz._core.maximum import window_maxima
from qpool_viz._core.plan import Plan
from qpool_viz._core.rules import Lanes, Rules
from qpool_viz._core.windows import AdaptiveAxis, Axes

# Below both of these NumPy takes a few milliseconds, and a compiler would take seconds.
MANY_ELEMENTS = 2**15
MANY_ADDITIONS = 2**20

Kernel = Callable[[Array], Array]


def run(x: Array, plan: Plan) -> Array:
    """Pool an input that has the plan's layout and type."""
    kernel = whole_job_kernel(plan)
    return kernel(x) if kernel else run_steps(x, plan)


def whole_job_kernel(plan: Plan) -> Kernel | None:
    """Return the kernel that takes this plan from samples to outputs, if one does."""
    if "kernel" not in plan.memo:
        plan.memo["kernel"] = _choose_kernel(plan)
    kernel: Kernel | None = plan.memo["kernel"]
    return kernel


def run_steps(x: Array, plan: Plan, *, compiled: bool = True) -> Array:
    """Pool by the core's own steps. With `compiled=False`, no input waits for a compiler."""
    if bug := plan.rules.bug:
        sound = dataclasses.replace(plan, rules=dataclasses.replace(plan.rules, bug=None))
        return np.ascontiguousarray(bug.run(x, sound, partial(run_steps, compiled=False)))
    layout, output = plan.layer.layout, np.empty(plan.shape, plan.layer.dtype)
    planes, out_planes = layout.to_planes(x), layout.to_planes(output)
    with np.errstate(all="ignore"):
        for channels, rules in plan.channel_runs():
            last = deque(steps(planes[:, channels], plan, rules, compiled=compiled), maxlen=1)
            out_planes[:, channels] = last[0][2]
    return output


def steps(planes: Array, plan: Plan, rules: Rules, *, compiled: bool = True) -> Steps:
    """Yield every step of the operator on an N, C, spatial array."""
    add, largest = partial(sums, compiled=compiled), partial(maxima, compiled=compiled)
    return plan.steps(planes, rules, add, largest)


def sums(planes: Array, axes: Axes, dtype: DTypeLike, *, compiled: bool = True) -> Array:
    """Add each window's samples in row-major order. Both ways give the same bits."""
    if compiled and _is_large(planes.shape, axes) and has_numba():
        from . import plain

        return plain.sums(planes, axes, dtype)
    return _in_blocks(partial(window_sums, dtype=dtype), planes, axes)


def maxima(planes: Array, axes: Axes, *, compiled: bool = True) -> Array:
    if compiled and _is_large(planes.shape, axes) and has_numba():
        from . import plain

        return plain.maxima(planes, axes)
    return _in_blocks(window_maxima, planes, axes)


@cache
def has_numba() -> bool:
    return find_spec("numba") is not None and os.environ.get("NUMBA_DISABLE_JIT", "0") in ("", "0")


def _reads(shape: tuple[int, ...], axes: Axes) -> int:
    """Count the samples that all the windows of an N, C, spatial shape read, at most."""
    return shape[0] * shape[1] * math.prod([a.outputs * min(a.kernel, a.size) for a in axes])


def _is_large(shape: tuple[int, ...], axes: Axes) -> bool:
    reads, outputs = _reads(shape, axes), shape[0] * shape[1] * math.prod([a.outputs for a in axes])
    return reads >= MANY_ADDITIONS or max(min(reads, math.prod(shape)), outputs) >= MANY_ELEMENTS


def _in_blocks(reduce: Callable[[Array, Axes], Array], planes: Array, axes: Axes) -> Array:
    """NumPy copies every window, so halve the work until that copy is small."""
    sizes = [*planes.shape[:2], *(axis.outputs for axis in axes)]
    if _reads(planes.shape, axes) <= MANY_ADDITIONS or max(sizes) == 1:
        return reduce(planes, axes)
    cut = next(index for index, size in enumerate(sizes) if size > 1)
    halves = range(sizes[cut] // 2), range(sizes[cut] // 2, sizes[cut])
    parts: list[Any]
    if cut < 2:
        parts = [(half, axes) for half in np.split(planes, [sizes[cut] // 2], cut)]
    else:
        at = cut - 2
        parts = [(planes, (*axes[:at], axes[at].crop(half), *axes[at + 1 :])) for half in halves]
    return np.concatenate([_in_blocks(reduce, *part) for part in parts], cut)


def _is_ideal_mean(plan: Plan) -> bool:
    """The whole-job kernels take any windows and divisors, but only the ideal arithmetic."""
    rules, layer = plan.rules, plan.layer
    if layer.kind == "max" or layer.clip or rules.overflow is not clamp:
        return False
    if layer.quant is None:
        never_empty = all(plan.counted(axis).all() for axis in plan.axes)
        return rules.nan_samples == "spread" and (rules.empty_window is None or never_empty)
    is_exact = rules.rounding is HALF_EVEN and not isinstance(plan.choices["rounding"], Lanes)
    return is_exact and rules.accumulator is None and fills(layer, rules) == (0, 0)


def _choose_kernel(plan: Plan) -> Kernel | None:
    layout = plan.layer.layout
    shape = (layout.size("N"), layout.size("C"), *layout.spatial)
    if plan.rules.bug:  # only `run_steps` knows these
        return None
    if not (_is_large(shape, plan.axes) and has_numba() and _is_ideal_mean(plan)):
        return None
    from . import launch, plain

    if not any(isinstance(axis, AdaptiveAxis) for axis in plan.axes) and launch.can_pool(plan):
        return launch.TunedPool(plan)
    return partial(plain.pool_codes, plan=plan) if plain.can_pool(plan) else None
