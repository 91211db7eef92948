"""Run the tuned kernel on an array: find its order in memory, lay out tables, share the rows."""

import math
from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from qpool_viz._engine.layer import Layout
from qpool_viz.geometry import AdaptiveAxis, Axes, Axis
from qpool_viz.kernels import ONE_CELL
from qpool_viz.quant import Array

from . import loops, tables
from .compiler import address_of, compiled_for
from .kernel import STRETCH, Steps, pool_strip
from .means import Kept, shortcut_at
from .methods import Method
from .tables import Rows, Strip, for_outputs
from .threads import share, thread_count
from .vectors import LANES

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
    if len(axes) == 1 and channels >= LANES and axes[0].span * channels > tables.STRIP_SIZE:
        sides = [*sides[1:], sides[0]]  # adding down needs no line as long as the window
    (depth, by_depth), (height, by_height), (width, by_width) = sides
    stack = _count_lines(depth, height, width, channels, method.order == "fixed")
    is_mostly_gaps = width.end - width.origin > 64 * (width.size + width.outputs)
    if stack and (is_mostly_gaps or stack * width.span * channels > 2**20):
        return None

    def row_labels(outputs: Array) -> Array:
        layers = for_outputs(depth, by_depth, np.arange(depth.outputs))
        return np.asarray(method.combine.outer(layers, for_outputs(height, by_height, outputs)))

    rows = tables.lay_rows((depth, height, width), channels, planes, row_labels, method.order)
    is_global = all(axis.outputs == 1 and axis.counts.samples[0] == axis.size for axis in axes)
    folds = is_global and channels == 1 and planes >= 8 and method.order != "fixed"
    if folds:  # each line is then a plane's total
        width, method = ONE_CELL, method._replace(down=method.direct)
    labels = by_width.astype(method.label_type), np.broadcast_to(method.channel_labels, channels)
    strips = [
        tables.lay_strip(width, outputs, *labels, stack, method.order)
        for outputs in tables.cut_width(width, channels * max(1, stack))
    ]
    pools = [_compile(in_type, dtype, method, rows, strip, folds) for strip in strips]
    shape, row_count = layout.resized([a.outputs for a in axes]).shape, planes * depth.outputs
    out_shape, row_count = [shape[at] for at in order], row_count * height.outputs
    restored = order != sorted(order) and np.argsort(order).tolist()

    def job(x: Array) -> tuple[Array, bool]:
        out, finite = np.empty(out_shape, dtype), True
        # This copies only an input that is not contiguous in any order.
        flat, flat_out = (x.transpose(order) if restored else x).ravel(), out.ravel()
        threads = (x.nbytes + out.nbytes) // BYTES_PER_THREAD
        if threads < 2 or (threads := min(threads, thread_count())) < 2:
            for pool in pools:
                finite &= pool(flat, (0, row_count), flat_out)
        else:
            spans = [*pairwise(sorted({row_count * nth // threads for nth in range(threads + 1)}))]
            tasks = [partial(pool, flat, span, flat_out) for pool in pools for span in spans]
            finite = all(share(tasks, threads))
        return np.ascontiguousarray(out.transpose(restored)) if restored else out, finite

    return job


def _count_lines(depth: Axis, height: Axis, width: Axis, channels: int, keeps_order: bool) -> int:
    """Return how many lines an output row needs. With 0, it is added straight from the input."""
    is_small = height.kernel * width.kernel <= 4
    if channels >= LANES and depth.kernel == 1 and (keeps_order or is_small):
        return 0
    return depth.kernel * height.kernel if keeps_order else 1


def _compile(
    in_type: Any, out_type: Any, method: Method, rows: Rows, strip: Strip, folds: bool
) -> Callable[[Array, tuple[int, int], Array], bool]:
    """Compile the loops that a strip needs, and return a function that pools a span of its rows."""
    down, across = method.down, method.across if strip.stack else method.direct
    kinds = in_type, down.blank.dtype, across.blank.dtype, STRETCH, out_type
    x, lines, wide, stretches, out = (np.empty(0, kind) for kind in kinds)
    widen = loops.accumulate if strip.accumulates else len(strip.widths) and loops.widen
    sums = wide if widen else lines if strip.stack else x
    task = (
        strip.labels,
        loops.Runs(0, 0, 0, 0, 0, 0, 0, 0, 0, loops.Ahead(0, 0)),
        loops.Window(*[0] * 5),
    )
    is_quick = method.shortcuts[:, LANES].astype(bool) & (not strip.runs["is_mixed"].any())
    slides = strip.stack and rows.table["slides"].any()
    quick = shortcut_at(method.shortcuts[0])
    addresses = (
        address_of(loop, *arguments) if is_needed else 0
        for is_needed, loop, arguments in (
            (strip.stack and not folds, loops.add_runs, (x, lines, down, Kept(), *task)),
            (slides, loops.slide_line, (x, lines, down, rows.table[0], (0,) * 6)),
            (folds, loops.fold_planes, (x, lines, down, 0)),
            (widen, widen, (lines, wide, across, strip, 0)),
            (not is_quick.all(), loops.add_runs, (sums, out, across, method.mean, *task)),
            (is_quick.any(), loops.add_runs, (sums, out, across, quick, *task)),
        )
    )
    fetches = x.dtype.kind == "f" and strip.step >= LANES  # elsewhere it costs more than it saves
    fixed = Steps(down, across, method.mean, method.shortcuts, fetches, *addresses), rows, strip
    entry = compiled_for(pool_strip, x, *fixed, (0, 0), (lines, wide, stretches, out)).entry_point
    size = strip.band_size + 3 * LANES  # with room to start on a cache line

    def pool(x: Array, span: tuple[int, int], out: Array) -> bool:
        own_lines = np.empty(strip.stack * size, lines.dtype)
        own_wide = np.empty(size, wide.dtype) if widen else wide
        own_stretches = np.empty(strip.band, STRETCH)
        return bool(entry(x, *fixed, span, (own_lines, own_wide, own_stretches, out)))

    return pool
