"""Run the tuned kernel on an array: find its order in memory, lay out tables, share the rows."""

import math
from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from qpool_viz._core.inputs import Array
from qpool_viz._core.layout import Layout
from qpool_viz._core.windows import Axes, Axis, window_taps

from .compiler import address_of, compiled_for
from .means import Kept, RealMean
from .methods import Method
from .plain import ONE_CELL
from .tables import STRIP_SIZE, Strip, cut_width, group_starts, lay_rows, lay_strip
from .threads import share, thread_count
from .tuned import add_runs, pool_strip
from .vectors import LANES

BYTES_PER_THREAD = 2**21  # of input and output; less than this is done before a thread wakes up

Job = Callable[[Array], tuple[Array, bool]]  # gives the output, and whether it is surely finite


def prepare(x: Array, layout: Layout, axes: Axes, method: Method, dtype: Any) -> Job | None:
    """Return the job for inputs with the strides of `x`, or None if the kernel would not pay."""
    spatial = [at for at, letter in enumerate(layout.letters) if letter not in "NC"]
    others = sorted(set(range(x.ndim)) - set(spatial), key=lambda at: -abs(x.strides[at]))
    closest = min((abs(x.strides[at]) for at in spatial if x.shape[at] > 1), default=math.inf)
    inner = [at for at in others if abs(x.strides[at]) < closest]
    order = others[: len(others) - len(inner)] + spatial + inner
    channels, planes = (math.prod(x.shape[at] for at in part) for part in (inner, others))
    planes //= channels
    letters = [layout.letters[at] for at in inner if x.shape[at] > 1]
    if np.ndim(method.channel_labels) and letters != ["C"]:
        return None

    # An axis of one cell goes first, so that a column of numbers is pooled as a row.
    sides = [(ONE_CELL, np.array([method.combine.identity]))] * (3 - len(axes))
    sides += zip(axes, method.labels, strict=True)
    sides.sort(key=lambda side: side[0].size * side[0].outputs > 1)
    if len(axes) == 1 and channels >= LANES and axes[0].span * channels > STRIP_SIZE:
        sides = [*sides[1:], sides[0]]  # adding down needs no line as long as the window
    (depth, by_depth), (height, by_height), (width, by_width) = sides
    stack = _count_lines(depth, height, width, channels, planes, method.order == "fixed")
    is_mostly_gaps = width.end - width.origin > 64 * (width.size + width.outputs)
    if stack and (is_mostly_gaps or stack * width.span * channels > 2**20):
        return None

    labels = method.combine.outer(_each(depth, by_depth, range(depth.outputs)), by_height)
    rows, strips = lay_rows(depth, height, width, channels, planes, labels, method.order), []
    for outputs in cut_width(width, channels * max(1, stack)):
        labels = _each(width, by_width, outputs)
        by_channel = np.broadcast_to(method.channel_labels, channels)
        is_even = not (np.ptp(labels) or by_channel.any())
        labels = labels[:1] if is_even else np.add.outer(labels, by_channel).ravel()
        labels = labels.astype(method.label_type)
        strip = lay_strip(width, outputs, channels, labels, stack, method.order, rows)
        is_final = isinstance(method.mean, Kept | RealMean) and method.how.blank.dtype == dtype
        if is_final and strip.is_uniform and min(strip.runs["length"], default=0) >= LANES:
            divisor = int(labels[0]) * int(rows.table["label"][0])
            strip = strip._replace(final_divisor=divisor if 0 < divisor < 2**24 else 0)
        strips.append(strip)

    how, six, out = method.how, (0,) * 6, np.empty(0, dtype)
    samples, sums, count = np.empty(0, x.dtype), np.empty(0, how.blank.dtype), np.empty(0, np.int64)
    take = address_of(add_runs, samples, sums, how.take, how.blank, six, six, six[:5])
    join = stack and address_of(add_runs, sums, sums, how.join, how.blank, six, six, six[:5])
    fixed = how._replace(loops=(take, join)), method.mean, rows
    kernel = compiled_for(pool_strip, samples, *fixed, strips[0], (0, 0), (sums, count, out))
    shape, row_count = layout.resized([a.outputs for a in axes]).shape, planes * depth.outputs
    out_shape, row_count = [shape[at] for at in order], row_count * height.outputs
    restored = order != sorted(order) and np.argsort(order).tolist()

    def pool(x: Array, strip: Strip, span: tuple[int, int], out: Array) -> bool:
        scratch = np.empty(strip.scratch_size, sums.dtype), np.empty(strip.band, count.dtype)
        return bool(kernel.entry_point(x, *fixed, strip, span, (*scratch, out)))

    def job(x: Array) -> tuple[Array, bool]:
        out, finite = np.empty(out_shape, dtype), True
        # This copies only an input that is not contiguous in any order.
        flat, flat_out = (x.transpose(order) if restored else x).ravel(), out.ravel()
        threads = (x.nbytes + out.nbytes) // BYTES_PER_THREAD
        if threads < 2 or (threads := min(threads, thread_count())) < 2:
            for strip in strips:
                finite &= pool(flat, strip, (0, row_count), flat_out)
        else:
            spans = [*pairwise(sorted({row_count * nth // threads for nth in range(threads + 1)}))]
            tasks = [partial(pool, flat, one, span, flat_out) for one in strips for span in spans]
            finite = all(share(tasks, threads))
        return np.ascontiguousarray(out.transpose(restored)) if restored else out, finite

    return job


def _count_lines(
    depth: Axis, height: Axis, width: Axis, channels: int, planes: int, keeps_order: bool
) -> int:
    """Return how many lines an output row needs. With 0, it is added straight from the input."""
    rows, axes = depth.kernel * height.kernel, (depth, height, width)
    if keeps_order:
        return rows if channels < LANES else 0
    if channels == 1 and planes >= 8:
        return int(any(axis.outputs > 1 or axis.counts.samples[0] < axis.size for axis in axes))
    return int(channels < LANES or window_taps(axes) > 9)


def _each(axis: Axis, by_group: Array, outputs: range) -> Array:
    """Give each output the entry of its group."""
    starts = group_starts(axis)
    edges = np.append(starts, axis.outputs).clip(outputs.start, outputs.stop)
    return by_group.repeat(np.diff(edges))
