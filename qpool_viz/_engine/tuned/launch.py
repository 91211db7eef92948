"""Run the tuned kernel on an array: find its order in memory, lay out strips, share the rows."""

import math
from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
from numba import typeof

from qpool_viz._engine.layer import Layout
from qpool_viz._engine.table import for_outputs
from qpool_viz.geometry import AdaptiveAxis, Axes, Axis, divide_up
from qpool_viz.kernels import ONE_CELL
from qpool_viz.quant import Array

from . import loops, strips
from .compiler import Literal, Loop, bind, compiled_for
from .kernel import Steps, pool_strip
from .means import Kept
from .methods import Method
from .strips import Rows
from .threads import share, thread_count
from .vectors import LANES

UNROLLED = {(1, 2), (1, 3), (2, 2), (3, 3)}  # rows and taps
BYTES_PER_THREAD = 2**21  # of input and output; less than this is done before a thread wakes up

Job = Callable[[Array], tuple[Array, bool]]  # gives the output, and whether it is surely finite


def prepare(
    layout: Layout, strides: tuple[int, ...], in_type: Any, axes: Axes, method: Method, dtype: Any
) -> Job | None:
    """Return the job for inputs with these strides, or None if the kernel would not pay."""
    sizes, steps = layout.shape, [abs(stride) for stride in strides]
    spatial = [at for at, letter in enumerate(layout.letters) if letter not in "NC"]
    others = sorted(set(range(len(sizes))) - set(spatial), key=lambda at: -steps[at])
    closest = min((steps[at] for at in spatial if sizes[at] > 1), default=math.inf)
    # Uneven windows give a vector nothing to work on but channels, so those are moved last.
    inner = [at for at in others if steps[at] < closest or isinstance(axes[-1], AdaptiveAxis)]
    order = others[: len(others) - len(inner)] + spatial + inner
    channels, planes = (math.prod(sizes[at] for at in part) for part in (inner, others))
    planes //= channels
    letters = [layout.letters[at] for at in inner if sizes[at] > 1]
    if np.ndim(method.channel_labels) and letters != ["C"]:
        return None

    # An axis of one cell goes first, so that a column of numbers is pooled as a row.
    sides = [(ONE_CELL, np.array([method.combine.identity]))] * (3 - len(axes))
    sides += zip(axes, method.labels, strict=True)
    sides.sort(key=lambda side: side[0].size * side[0].outputs > 1)
    if len(axes) == 1 and channels >= LANES and axes[0].span * channels > strips.STRIP_SIZE:
        sides = [*sides[1:], sides[0]]  # adding down needs no line as long as the window
    (depth, by_depth), (height, by_height), (width, by_width) = sides
    stack = _count_lines(depth, height, width, channels, method.order == "fixed")
    is_mostly_gaps = width.end - width.origin > 64 * (width.size + width.outputs)
    if stack and (is_mostly_gaps or stack * width.span * channels > 2**20):
        return None

    def row_labels(outputs: Array) -> Array:
        layers = for_outputs(depth, by_depth, np.arange(depth.outputs))
        return np.asarray(method.combine.outer(layers, for_outputs(height, by_height, outputs)))

    rows = strips.lay_rows((depth, height, width), channels, planes, row_labels, method.order)
    is_global = all(axis.outputs == 1 and axis.counts.samples[0] == axis.size for axis in axes)
    folds = is_global and channels == 1 and planes >= 8 and method.order != "fixed"
    if folds:  # each line is then a plane's total
        width, method = ONE_CELL, method._replace(down=method.direct)
    labels = by_width.astype(method.label_type), np.broadcast_to(method.channel_labels, channels)
    laid = (
        strips.lay_strip(width, outputs, labels, rows, stack, method.order)
        for outputs in strips.cut_width(width, channels * max(1, stack))
    )
    pools = [_compile((in_type, dtype), method, rows, folds, strip) for strip in laid]
    shape, row_count = layout.resized([a.outputs for a in axes]).shape, planes * depth.outputs
    out_shape, row_count = [shape[at] for at in order], row_count * height.outputs
    restored = order != sorted(order) and np.argsort(order).tolist()

    def job(x: Array) -> tuple[Array, bool]:
        out, finite = np.empty(out_shape, dtype), True
        # This copies only an input that is not contiguous in any order.
        flat = (x.transpose(order) if restored else x).ravel().view("B")
        flat_out = out.ravel().view("B")
        threads = (x.nbytes + out.nbytes) // BYTES_PER_THREAD
        if threads < 2 or (threads := min(threads, thread_count())) < 2:
            for pool in pools:
                finite &= pool(flat, flat_out, (0, row_count))
        else:
            spans = [*pairwise(sorted({row_count * nth // threads for nth in range(threads + 1)}))]
            tasks = [partial(pool, flat, flat_out, span) for pool in pools for span in spans]
            finite = all(share(tasks, threads))
        return np.ascontiguousarray(out.transpose(restored)) if restored else out, finite

    return job


def _count_lines(depth: Axis, height: Axis, width: Axis, channels: int, keeps_order: bool) -> int:
    """Return how many lines an output row needs. With 0, it is added straight from the input."""
    # Lines save nothing if the windows are small, and neighbours share at most one column.
    is_small = height.kernel <= 3 and width.kernel <= min(3, width.stride + 1)
    if channels >= LANES and depth.kernel == 1 and (keeps_order or is_small):
        return 0
    return depth.kernel * height.kernel if keeps_order else 1


def _compile(
    kinds: tuple[Any, Any], method: Method, rows: Rows, folds: bool, laid: strips.Laid
) -> Callable[[Array, Array, tuple[int, int]], bool]:
    """Compile the loops that a strip needs, and return a function that pools a span of its rows."""
    (strip, labels, widening, setting), down, kept = laid, method.down, []  # type: ignore[var-annotated]
    across = method.across if strip.stack else method.direct
    x, out = (np.empty(0, kind) for kind in kinds)
    lines, wide = (np.full(8 // how.blank.itemsize, how.blank) for how in (down, across))

    def bound(loop: Any, source: Array, target: Array, *constants: Any) -> Loop:
        place = (
            loops.Runs(0, 0, 0, 0, 0, 0, 0, 0, 0, loops.Ahead(0, 0)),
            loops.Window(0, 0, 0, 0, 0),
        )
        return bind(loop, constants, (source, target, *place, strip.spans), kept)

    group, run = (t[t[size].argmax()] for t, size in ((rows.table, "count"), (strip.runs, "taps")))
    add_down = widen = Loop()
    if folds:
        add_down = bound(loops.fold_planes, x, lines, down, rows.plane_size)
    elif rows.shared:
        loop = loops.slide if method.order == "subtracts" else loops.share
        add_down = bound(loop, x, lines, down, strip.pitch)
    elif strip.stack:
        shape = _unrolled(group["layers"], group["count"] if strip.stack == 1 else 1, 1)
        add_down = bound(loops.add_runs, x, lines, down, Kept(), np.zeros(LANES, np.int32), shape)
    if widening:
        widen = bound(getattr(loops, widening), lines, wide, across, setting)
    sums, height = (
        (wide, 1) if widening else (lines, strip.stack) if strip.stack else (x, group["count"])
    )
    shape = _unrolled(height, run["taps"], strip.spread)
    ways = () if strip.runs["is_mixed"].any() else method.shortcuts
    quick = [
        bound(loops.add_runs, sums, out, across, way, labels, shape) if way else Loop()
        for way in ways
    ]
    is_all_quick = quick and all(loop.code for loop in quick)
    usual = (
        Loop()
        if is_all_quick
        else bound(loops.add_runs, sums, out, across, method.mean, labels, shape)
    )
    words = divide_up(strip.stack * strip.band_size * lines.itemsize, 64) * 8
    steps = Steps(
        *(add_down, widen, usual, max(quick, default=Loop()).code),
        shortcuts=np.array([loop.constants for loop in quick], np.int64),
        blanks=(int(lines.view(np.int64)[0]), int(wide.view(np.int64)[0])),
        words=words,
        in_bytes=x.itemsize,
        out_bytes=out.itemsize,
        fetches=x.dtype.kind == "f"
        and strip.step >= LANES,  # elsewhere it costs more than it saves
    )
    words += strip.wide_size * wide.itemsize // 8 + 8  # with room to start on a cache line
    arrays = np.frombuffer(b"", np.uint8), np.empty(0, np.uint8), np.empty(0, np.int64), strip.spans
    entry = compiled_for(pool_strip, *map(typeof, (arrays, steps, rows, strip, (0, 0)))).entry_point

    def pool(x: Array, out: Array, span: tuple[int, int], kept: object = kept) -> bool:
        arrays = x, out, np.empty(words, np.int64), np.empty(strip.band, strips.SPAN)
        return entry(arrays, steps, rows, strip, span)  # type: ignore[no-any-return]

    return pool


def _unrolled(rows: int, taps: int, spread: int) -> tuple[Literal, ...]:
    """Choose the window that gets a loop of its own: the usual one if small, or else any row."""
    return tuple(map(Literal, (rows, taps, spread) if (rows, taps) in UNROLLED else (1, 0, 1)))
