"""Run a plan by the quickest way: NumPy for a small input, and a Numba kernel for a large one.

The kernels are imported on first use, because importing Numba takes longer than a small pool.
"""

import dataclasses
import math
import os
from collections import deque
from collections.abc import Callable
from functools import cache, lru_cache, partial
from importlib.util import find_spec
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from qpool_viz.geometry import AdaptiveAxis, Axes, divide_up, window_taps
from qpool_viz.quant import Array, lowest

from .average import HALF_EVEN, Steps, clamp, fills, gather, window_sums
from .blocks import BLOCK_SIZE, Block, blocks, reads_only_its_windows
from .layer import Layout
from .maximum import window_maxima
from .plan import Plan, Rules

# Below both of these NumPy takes a few milliseconds, and a compiler would take seconds.
MANY_ELEMENTS = 2**15
MANY_ADDITIONS = 2**20
FEW_READS = 2**12
MANY_TAPS = 64  # with fewer, the plain kernel adds a window as fast as NumPy rounds it

Kernel = Callable[[Array], Array]
Job = Callable[[Array], tuple[Array, bool]]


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
    plan.memo["runs"] = runs = plan.memo.get("runs", 0) + 1
    if runs == 2:  # a search runs most of its plans only once
        plan.memo["tiny"] = _tiny_pool(plan)
    tiny: Kernel | None = plan.memo.get("tiny")
    return tiny(x) if tiny else _run_blocks(x, plan, compiled)


def _run_blocks(x: Array, plan: Plan, compiled: bool) -> Array:
    layout, output = plan.layer.layout, np.empty(plan.shape, plan.layer.dtype)
    out_planes = layout.to_planes(output)
    with np.errstate(all="ignore"):
        for block in blocks(layout.to_planes(x), plan):
            out_planes[block.place] = _last_step(block, compiled)
    return output


def _tiny_pool(plan: Plan) -> Kernel | None:
    """On a few samples nearly all the time is Python's, so work out once where each one goes."""
    layout, runs = plan.layer.layout, list(plan.channel_runs())
    size = math.prod(layout.shape)
    if max(size, math.prod(plan.shape) * window_taps(plan.axes)) > FEW_READS or len(runs) > 1:
        return None
    cells = gather(np.arange(size).reshape(*_planes_shape(layout)), plan.axes, -1)
    is_gap, rules = cells < 0, runs[0][1]
    order = layout.from_planes(np.arange(math.prod(plan.shape)).reshape(cells.shape[:-1])).copy()

    def add(planes: Array, axes: Axes, dtype: DTypeLike) -> Array:
        windows = planes.take(cells)
        windows[is_gap] = 0
        return np.add.accumulate(windows, -1, dtype)[..., -1]

    @np.errstate(all="ignore")
    def pool(x: Array) -> Array:
        *_, (_, _, values) = plan.steps(layout.to_planes(x), rules, add, window_maxima)
        return values.take(order).astype(plan.layer.dtype, copy=False)

    return pool


def _planes_shape(layout: Layout) -> tuple[int, ...]:
    return layout.size("N"), layout.size("C"), *layout.spatial


def _last_step(block: Block, compiled: bool) -> Array:
    return deque(steps(block.planes, block.plan, block.rules, compiled=compiled), maxlen=1)[0][2]


def steps(planes: Array, plan: Plan, rules: Rules, *, compiled: bool = True) -> Steps:
    """Yield every step of the operator on an N, C, spatial array."""
    add, largest = partial(sums, compiled=compiled), partial(maxima, compiled=compiled)
    return plan.steps(planes, rules, add, largest)


def sums(planes: Array, axes: Axes, dtype: DTypeLike, *, compiled: bool = True) -> Array:
    """Add each window's samples in row-major order. Both ways give the same bits."""
    if compiled and _is_large(planes.shape, axes) and has_numba():
        from qpool_viz import kernels

        is_wide = dtype == np.int64 and window_taps(axes) > MANY_TAPS
        job = is_wide and _tuned_sums(planes.shape, planes.dtype, axes)(planes)
        return job(planes)[0] if job else kernels.sums(planes, axes, dtype)
    return _in_blocks(partial(window_sums, dtype=dtype), planes, axes)


def maxima(planes: Array, axes: Axes, *, compiled: bool = True) -> Array:
    if compiled and _is_large(planes.shape, axes) and has_numba():
        from qpool_viz import kernels

        return kernels.maxima(planes, axes)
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


def _by_strides(prepare: Callable[[Array], Any]) -> Callable[[Array], Any]:
    """Keep the tuned kernel's job for each order in memory that inputs come in."""
    jobs: dict[tuple[int, ...], Any] = {}
    return lambda x: (
        jobs[x.strides] if x.strides in jobs else jobs.setdefault(x.strides, prepare(x))
    )


@lru_cache(maxsize=16)  # most blocks are alike
def _tuned_sums(shape: tuple[int, ...], dtype: np.dtype[Any], axes: Axes) -> Callable[[Array], Any]:
    from .tuned import launch, means, methods, tables

    if not tables.can_lay_out(axes):
        return lambda planes: None
    layout = Layout("NC" + "DHW"[-len(axes) :], shape)
    method = methods.unrounded(axes, np.int64(0), means.Sum())
    return _by_strides(lambda planes: launch.prepare(planes, layout, axes, method, np.int64))


def _choose_kernel(plan: Plan) -> Kernel | None:
    layer, layout = plan.layer, plan.layer.layout
    shape = _planes_shape(layout)
    if not (_is_large(shape, plan.axes) and has_numba() and reads_only_its_windows(plan)):
        return None
    from .tuned import launch, methods, tables

    # Uneven windows in one channel give vectors nothing to work on.
    is_uneven = any(isinstance(axis, AdaptiveAxis) for axis in plan.axes)
    is_plain = _suits_plain_kernel(plan) and math.prod(plan.spatial) <= BLOCK_SIZE
    wants_tuned = not (is_plain and is_uneven and not layout.channels_last)
    if wants_tuned and tables.can_lay_out(plan.axes) and (method := methods.choose_method(plan)):
        job_for = _by_strides(lambda x: launch.prepare(x, layout, plan.axes, method, layer.dtype))
        return partial(_run_tuned, job_for, plan)
    return partial(_run_plain, plan=plan) if is_plain else None


def _suits_plain_kernel(plan: Plan) -> bool:
    """Say whether a plan averages codes by the ideal arithmetic, with no overflow in 64 bits."""
    from .tuned.methods import codes_of

    layer, taps = plan.layer, window_taps(plan.axes)
    if not layer.quant or layer.kind == "max" or layer.rank > 2:
        return False
    is_ideal = all(
        (rules.rounding, rules.overflow, rules.accumulator) == (HALF_EVEN, clamp, None)
        and fills(layer, rules) == (0, 0)
        for _, rules in plan.channel_runs()
    )
    return (
        is_ideal
        and not (layer.divisor_override or layer.clip)
        and codes_of(plan).fit_int64(taps, taps)
    )


def _run_plain(x: Array, plan: Plan) -> Array:
    from qpool_viz import kernels

    layer, layout = plan.layer, plan.layer.layout
    assert layer.quant
    y = kernels.average(
        layout.to_planes(x), plan.axes, plan.divisors(), layer.quant, layer.out_quant
    )
    return np.ascontiguousarray(layout.from_planes(y))


def _run_tuned(job_for: Callable[[Array], Job | None], plan: Plan, x: Array) -> Array:
    if (job := job_for(x)) is None:
        return run_steps(x, plan)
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


def _redo_special_values(x: Array, plan: Plan, output: Array) -> None:
    """Leave NaN and infinity to the core, if a rule is about them or a float32 sum overflowed."""
    layout, rules = plan.layer.layout, plan.rules
    has_rule = rules.nan_samples != "spread" or rules.empty_window or rules.empty_max is not lowest
    may_overflow = x.dtype == np.float32 and plan.layer.kind != "max"
    huge = 2.0**127 / window_taps(plan.axes)
    with np.errstate(all="ignore"):
        for block in blocks(layout.to_planes(x), plan) if has_rule or may_overflow else ():
            values = layout.to_planes(output)[block.place]
            if (is_special := ~np.isfinite(values)).any() and (
                has_rule or ((abs(block.planes) > huge) & np.isfinite(block.planes)).any()
            ):
                np.copyto(values, _last_step(block, True), where=is_special)
