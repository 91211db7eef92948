"""Run the tuned kernel on an array: find its order in memory, lay out tables, share the rows."""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from qpool_viz._core.inputs import Array
from qpool_viz._core.plan import Plan
from qpool_viz._core.windows import Axis

from .compiler import bound
from .means import Arithmetic, choose_arithmetic
from .plain import ONE_CELL
from .tables import STRIP_SIZE, Rows, Strip, column_divisors, cut_width, lay_rows, lay_strip
from .threads import share, thread_count
from .tuned import pool_strip
from .vectors import LANES

BYTES_PER_THREAD = 2**21  # of input and output; less than this is done before a thread wakes up


class Job(NamedTuple):
    """All that can be worked out before the values are known."""

    order: list[int]  # the array's axes as planes, spatial axes, channels
    out_shape: list[int]  # in that order
    restored: list[int]  # the order that undoes it
    rows: Rows
    strips: list[Strip]
    arithmetic: Arithmetic
    kernel: Callable[..., bool]


def can_pool(plan: Plan) -> bool:
    """Say whether the kernel would be exact, and its lines of a sensible length."""
    width = plan.axes[-1]
    is_mostly_gaps = width.end - width.origin > 64 * (width.size + width.outputs)
    return not is_mostly_gaps and _line_fits(width, 1) and choose_arithmetic(plan) is not None


class TunedPool:
    """Pools inputs for one plan. It keeps a job for each set of strides that they come with."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._jobs: dict[tuple[int, ...], Job] = {}

    def __call__(self, x: Array) -> Array:
        job = self._jobs.get(x.strides) or self._jobs.setdefault(x.strides, _prepare(x, self._plan))
        flat = x.transpose(job.order).ravel()  # a copy only if x is not contiguous in that order
        flat.setflags(write=False)  # so that read-only input needs no second compilation
        out = np.empty(job.out_shape, x.dtype)
        if not _fill(out.ravel(), flat, job) and job.arithmetic.sum_type == np.float32:
            # A float32 sum can overflow where its mean would not, so those get a second try.
            again, wider = (
                np.empty_like(out),
                job.arithmetic._replace(sum_type=np.dtype(np.float64)),
            )
            _fill(again.ravel(), flat, job._replace(arithmetic=wider, kernel=bound(pool_strip)))
            np.copyto(out, again, where=~np.isfinite(out))
        return np.ascontiguousarray(out.transpose(job.restored))


def _fill(out: Array, x: Array, job: Job) -> bool:
    """Share the output rows among threads. Return whether all sums were finite."""
    count, threads = len(out) // job.rows.out_length, (x.nbytes + out.nbytes) // BYTES_PER_THREAD
    if threads < 2 or (threads := min(threads, thread_count())) < 2:
        return _do(out, x, job, (0, count))
    if count < threads:  # one long row, whose strips are shared instead
        jobs = [job._replace(strips=[strip]) for strip in job.strips]
        return all(share(lambda part: _do(out, x, part, (0, count)), jobs, threads))
    each = -(-count // threads)
    tasks = [(first, min(first + each, count)) for first in range(0, count, each)]
    return all(share(partial(_do, out, x, job), tasks, threads))


def _do(out: Array, x: Array, job: Job, rows: tuple[int, int]) -> bool:
    mean, sum_type, divisor_type = job.arithmetic
    finite = True
    for strip in job.strips:
        size = strip.band * strip.pitch + 3 * LANES  # two vectors may spill, and one aligns
        lines = np.zeros(size, sum_type)
        wide = np.zeros(size, sum_type) if len(strip.widths) else lines
        row_divisors = np.empty(strip.band, divisor_type)
        finite &= job.kernel(x, job.rows, strip, mean, *rows, lines, wide, row_divisors, out)
    return finite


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
    real = arithmetic.divisor_type
    strips = [
        lay_strip(rows, width, outputs, channels, divisors.astype(real), is_uniform)
        for outputs, divisors in zip(cuts, columns, strict=True)
    ]
    out_shape, restored = [plan.shape[axis] for axis in order], np.argsort(order).tolist()
    return Job(order, out_shape, restored, rows, strips, arithmetic, bound(pool_strip))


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
        axes += (ONE_CELL,)  # adding down needs no line as long as the window
    return (ONE_CELL,) * (3 - len(axes)) + axes


def _line_fits(width: Axis, channels: int) -> bool:
    """A line spans a whole window. A huge one pays only where windows overlap many times."""
    overlaps = width.span <= width.size <= width.outputs * width.kernel // 16
    return width.span * channels <= 2**20 or overlaps
