"""Run the tuned kernel on an array: find its order in memory, lay out tables, share the rows."""

import math
from functools import partial
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from .._core.inputs import Array
from .._core.plan import Plan
from .._core.windows import Axis
from .means import Arithmetic, choose_arithmetic
from .tables import STRIP_SIZE, Rows, Strip, column_divisors, cut_width, lay_rows, lay_strip
from .threads import share, thread_count
from .tuned import pool_strip
from .vectors import LANES

BYTES_PER_THREAD = 2**21  # of input and output; less than this is done before a thread wakes up
_ONE_CELL = Axis(size=1, kernel=1, stride=1, dilation=1, before=0, after=0, outputs=1)


class Job(NamedTuple):
    """All that can be worked out before the values are known."""

    order: list[int]  # the array's axes as planes, spatial axes, channels
    out_shape: list[int]  # in that order
    restored: list[int]  # the order that undoes it
    rows: Rows
    strips: list[Strip]
    arithmetic: Arithmetic


# For as long as a plan lives, its job for each set of strides that an input came with.
_jobs: WeakKeyDictionary[Plan, dict[tuple[int, ...], Job]] = WeakKeyDictionary()


def can_pool(plan: Plan) -> bool:
    """Say whether the kernel would be exact, and its lines of a sensible length."""
    width = plan.axes[-1]
    is_mostly_gaps = width.end - width.origin > 64 * (width.size + width.outputs)
    return not is_mostly_gaps and _line_fits(width, 1) and choose_arithmetic(plan) is not None


def pool_tuned(x: Array, plan: Plan) -> Array:
    jobs = _jobs.get(plan) or _jobs.setdefault(plan, {})
    job = jobs.get(x.strides) or jobs.setdefault(x.strides, _prepare(x, plan))
    flat = x.transpose(job.order).ravel()  # a copy only if x is not contiguous in that order
    flat.setflags(write=False)  # so that read-only input needs no second compilation
    out = np.empty(job.out_shape, x.dtype)
    if not _fill(out, flat, job) and job.arithmetic.sum_type == np.float32:
        # A float32 sum can overflow where its mean would not, so those outputs get a second try.
        again, wider = np.empty_like(out), job.arithmetic._replace(sum_type=np.dtype(np.float64))
        _fill(again, flat, job._replace(arithmetic=wider))
        np.copyto(out, again, where=~np.isfinite(out))
    return np.ascontiguousarray(out.transpose(job.restored))


def _fill(out: Array, x: Array, job: Job) -> bool:
    """Share the output rows among threads. Return whether all sums were finite."""
    threads = (x.nbytes + out.nbytes) // BYTES_PER_THREAD
    threads = min(threads, thread_count()) if threads > 1 else 1
    count = out.size // job.rows.out_length
    each = -(-count // threads)
    tasks = [
        (strip, first, min(first + each, count))
        for first in range(0, count, each)
        for strip in job.strips
    ]
    return all(share(partial(_do, out.ravel(), x, job), tasks, threads))


def _do(out: Array, x: Array, job: Job, task: tuple[Strip, int, int]) -> bool:
    strip, first, stop = task
    mean, sum_type, divisor_type = job.arithmetic
    size = strip.band * strip.pitch + 3 * LANES  # with room to align, and for what vectors spill
    lines, wide = np.zeros(size, sum_type), np.zeros(size if len(strip.widths) else 0, sum_type)
    row_divisors = np.empty(strip.band, divisor_type)
    return pool_strip(x, job.rows, strip, mean, first, stop, lines, wide, row_divisors, out)


def _prepare(x: Array, plan: Plan) -> Job:
    order, channels = _memory_order(x, plan)
    depth, height, width = _three_axes(plan, channels)
    rows = lay_rows(plan, depth, height, width, channels)
    cuts = cut_width(width, channels)
    columns = [column_divisors(plan, width.crop(outputs)) for outputs in cuts]
    factors = rows.table["divisor"], np.concatenate(columns)
    is_uniform = all(factor.min() == factor.max() for factor in factors)
    only_divisor = math.prod(int(factor[0]) for factor in factors) if is_uniform else None
    arithmetic = choose_arithmetic(plan, only_divisor)
    assert arithmetic is not None
    strips = [
        lay_strip(width, outputs, channels, divisors, arithmetic.divisor_type, is_uniform)
        for outputs, divisors in zip(cuts, columns, strict=True)
    ]
    out_shape, restored = [plan.shape[axis] for axis in order], np.argsort(order).tolist()
    return Job(order, out_shape, restored, rows, strips, arithmetic)


def _memory_order(x: Array, plan: Plan) -> tuple[list[int], int]:
    """Order the axes as planes, spatial axes, channels. Also return the number of channels."""
    spatial = [axis for axis, letter in enumerate(plan.layer.layout.letters) if letter not in "NC"]
    others = sorted(set(range(x.ndim)) - set(spatial), key=lambda axis: -abs(x.strides[axis]))
    closest = min((abs(x.strides[axis]) for axis in spatial if x.shape[axis] > 1), default=math.inf)
    inner = [axis for axis in others if abs(x.strides[axis]) < closest]
    channels = math.prod(x.shape[axis] for axis in inner)
    if not _line_fits(_three_axes(plan, channels)[2], channels):
        inner, channels = [], 1
    return others[: len(others) - len(inner)] + spatial + inner, channels


def _three_axes(plan: Plan, channels: int) -> tuple[Axis, ...]:
    axes = plan.axes
    if len(axes) == 1 and channels >= LANES and axes[0].span * channels > STRIP_SIZE:
        axes += (_ONE_CELL,)  # adding down needs no line as long as the window
    return (_ONE_CELL,) * (3 - len(axes)) + axes


def _line_fits(width: Axis, channels: int) -> bool:
    """A line spans a whole window. A huge one pays only where windows overlap many times."""
    overlaps = width.span <= width.size <= width.outputs * width.kernel // 16
    return width.span * channels <= 2**20 or overlaps
