"""Run a tuned kernel on an array: find its order in memory, lay out tables, share the rows."""

import math
from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from qpool_viz._core.inputs import Array
from qpool_viz._core.layout import Layout
from qpool_viz._core.windows import Axes, Axis, window_taps

from .compiler import bound
from .means import Arithmetic
from .methods import Method
from .plain import ONE_CELL
from .tables import (
    STRIP_SIZE,
    Lines,
    Rows,
    Strip,
    alike_windows,
    cut_width,
    group_starts,
    lay_rows,
    lay_strip,
)
from .threads import share, thread_count
from .tuned import pool_lines, pool_planes, pool_windows
from .vectors import LANES

BYTES_PER_THREAD = 2**21  # of input and output; less than this is done before a thread wakes up
MOST_GROUPS = 2**16

Task = Callable[[Array, int, int, Array], bool]  # pools some rows of one strip


class Job(NamedTuple):
    """All that can be worked out before the values are known."""

    order: list[int]  # the array's axes as planes, spatial axes, channels
    out_shape: list[int]  # in that order
    restored: list[int] | None  # the order that undoes it, unless it changes nothing
    rows: int
    strips: list[Task]


def can_lay_out(axes: Axes) -> bool:
    """Say whether the tables would be of a sensible size."""
    groups = [axis.outputs - len(alike_windows(axis)) for axis in axes]
    rows = math.prod(axis.outputs for axis in axes[:-2]) * math.prod(groups[-2:-1])
    return max(rows, *groups) <= MOST_GROUPS


class TunedPool:
    """Pools inputs of one layout. It keeps a job for each set of strides that they come with."""

    def __init__(self, layout: Layout, axes: Axes, method: Method, dtype: np.dtype[Any]) -> None:
        self._prepare, self._dtype = partial(_prepare, layout, axes, method), dtype
        self._jobs: dict[tuple[int, ...], Job | None] = {}

    def __call__(self, x: Array) -> tuple[Array, bool] | None:
        """Return the output and whether it is surely finite, or None if no kernel fits."""
        if x.strides not in self._jobs:
            self._jobs[x.strides] = self._prepare(x.strides)
        if (job := self._jobs[x.strides]) is None:
            return None
        out = np.empty(job.out_shape, self._dtype)
        # This copies only an input that is not contiguous in any order.
        flat, flat_out = (x.transpose(job.order) if job.restored else x).ravel(), out.ravel()
        threads = (x.nbytes + out.nbytes) // BYTES_PER_THREAD
        if threads < 2 or (threads := min(threads, thread_count())) < 2:
            finite = [strip(flat, 0, job.rows, flat_out) for strip in job.strips]
        else:
            edges = sorted({job.rows * part // threads for part in range(threads + 1)})
            tasks = [
                partial(strip, flat, *rows, flat_out)
                for strip in job.strips
                for rows in pairwise(edges)
            ]
            finite = share(tasks, threads)
        return np.ascontiguousarray(out.transpose(job.restored)) if job.restored else out, all(
            finite
        )


def _prepare(layout: Layout, axes: Axes, method: Method, strides: tuple[int, ...]) -> Job | None:
    spatial = [at for at, letter in enumerate(layout.letters) if letter not in "NC"]
    others = sorted(set(range(len(strides))) - set(spatial), key=lambda at: -abs(strides[at]))
    closest = min((abs(strides[at]) for at in spatial if layout.shape[at] > 1), default=math.inf)
    inner = [at for at in others if abs(strides[at]) < closest]
    order = others[: len(others) - len(inner)] + spatial + inner
    channels, planes = (math.prod(layout.shape[at] for at in part) for part in (inner, others))
    planes //= channels
    if np.ndim(method.channel_labels) and (
        channels != layout.size("C") or layout.letters.index("C") not in inner
    ):
        return None

    # An axis of one cell goes first, so that a column of numbers is pooled as a row.
    unit = ONE_CELL, np.array([method.combine.identity])
    sides = [unit] * (3 - len(axes)) + sorted(
        zip(axes, method.labels, strict=True), key=lambda side: side[0].size * side[0].outputs > 1
    )
    if len(axes) == 1 and channels >= LANES and axes[0].span * channels > STRIP_SIZE:
        sides = [*sides[1:], unit]  # adding down needs no line as long as the window
    (depth, by_depth), (height, by_height), (width, by_width) = sides
    is_fixed, stack = method.order == "fixed", depth.kernel * height.kernel
    is_whole = (
        channels == 1
        and not is_fixed
        and all(a.outputs == 1 and a.counts.samples[0] == a.size for a in axes)
        and planes >= LANES // 4
    )
    # Lines pay where windows overlap much, and they keep long float32 sums accurate.
    saves = stack * (width.kernel - width.stride) > width.kernel + 2 * width.stride
    is_direct = channels >= LANES and (is_fixed or not (saves or window_taps(axes) > 128))
    stack = 0 if is_direct or is_whole else stack if is_fixed else 1
    if stack * width.span * channels > 2**20 or (
        stack and width.end - width.origin > 64 * (width.size + width.outputs)
    ):
        return None

    row_labels = method.combine.outer(_each(depth, by_depth, range(depth.outputs)), by_height)
    rows = lay_rows(
        [depth, height, width], channels, planes, row_labels, method.order == "subtracts"
    )
    kernel, strips = bound(pool_lines if stack else pool_windows if is_direct else pool_planes), []
    for outputs in cut_width(width, channels * max(1, stack)):
        labels = _each(width, by_width, outputs)
        if np.ptp(labels) or np.ndim(method.channel_labels):
            labels = np.add.outer(labels, np.zeros(channels, int) + method.channel_labels).ravel()
        else:
            labels = labels[:1]
        is_uniform = len(labels) == 1 and not np.ptp(row_labels)
        strip, lines = lay_strip(
            width,
            outputs,
            channels,
            labels.astype(method.label_type),
            stack,
            method.order,
            is_uniform,
        )
        strips.append(
            partial(_pool_strip, kernel, method.how, rows, strip, lines if stack else None)
        )
    out_shape = layout.resized([axis.outputs for axis in axes]).shape
    restored = None if order == sorted(order) else np.argsort(order).tolist()
    return Job(
        order,
        [out_shape[at] for at in order],
        restored,
        planes * depth.outputs * height.outputs,
        strips,
    )


def _each(axis: Axis, by_group: Array, outputs: range) -> Array:
    """Give each output the entry of its group."""
    return by_group[
        group_starts(axis).searchsorted(np.arange(outputs.start, outputs.stop), "right") - 1
    ]


def _pool_strip(
    kernel: Callable[..., bool],
    how: Arithmetic,
    rows: Rows,
    strip: Strip,
    lines: Lines | None,
    x: Array,
    first: int,
    stop: int,
    out: Array,
) -> bool:
    if lines is None:
        return kernel(x, how, rows, strip, first, stop, out)
    scratch, labels = np.empty(lines.scratch_size, type(how.blank)), np.empty(lines.band, np.int64)
    return kernel(x, how, rows, strip, lines, first, stop, scratch, labels, out)
