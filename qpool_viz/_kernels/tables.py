"""The tuned kernel's tables: the plan's windows, as offsets into flat arrays.

The input is seen as planes × depth × height × width × channels, where `channels` is whatever
follows the width in memory. A *row* is width × channels. Very long rows are cut into *strips*.
"""

from functools import lru_cache
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from qpool_viz._core.inputs import Array
from qpool_viz._core.plan import Plan
from qpool_viz._core.windows import Axis, per_window

from .vectors import LANES

BAND_SIZE = 2**12  # sums in a band of short lines, which should fit the first-level cache
STRIP_SIZE = 2**16  # sums in one long line, which should fit the second

Record: TypeAlias = Any  # an element of a structured array; Numba reads its fields as attributes


class Rows(NamedTuple):
    """How to add down."""

    table: Array  # a record for each output row of a plane
    step: int  # between two rows of a window
    layer_step: int  # between two layers of a window
    hop: int  # between the windows of two alike rows
    plane_size: int
    out_length: int  # of a whole output row
    zero_point: int


class Strip(NamedTuple):
    """How to add across."""

    start: int  # the part of each input row that it reads
    length: int
    out_start: int  # the part of each output row that it writes
    out_length: int
    margin: int  # zeros before the samples of a line
    pitch: int  # from one line to the next
    band: int  # lines at a time
    taps: int
    step: int  # between two taps
    widths: Array  # the stages in which windows are widened beforehand, if they are
    thinning: int  # the stride if there is one channel, else 1
    runs: Array  # a record for each run of a band's outputs, whose sums are evenly spaced
    run_length: int
    divisors: Array  # the width's factor of each output's divisor; the last stands for the rest
    is_direct: bool  # every window is 2×2 samples, and every run fills a vector


def lay_rows(plan: Plan, depth: Axis, height: Axis, width: Axis, channels: int) -> Rows:
    row_size = width.size * channels
    layer_size = height.size * row_size
    # A dilation or a stride past the input is never used, and may be too large to multiply.
    step = min(height.dilation, height.size) * row_size
    layer_step = min(depth.dilation, depth.size) * layer_size
    hop = min(height.stride, height.size) * row_size if height.outputs > 1 else layer_size

    layers, count, counted = (
        depth.counts.samples[:, None],
        height.counts.samples,
        _counted(plan, height),
    )
    has_samples = layers * count > 0
    first = depth.counts.first_sample[:, None] * layer_size + height.counts.first_sample * row_size
    leave = np.diff(
        height.counts.first_sample, prepend=height.counts.first_sample[0] - height.kernel
    )
    enter = leave + np.diff(count, prepend=0)
    # Only integers may slide: a running sum of floats would drift, and keep a NaN for good.
    may_slide = plan.layer.quant is not None and height.dilation == 1
    slides = may_slide & (count - enter - leave > max(4, 32 * LANES // row_size))

    alike = _run_lengths(
        count,
        counted,
        enter * slides,
        leave * slides,
        height.counts.first_sample - height.counts.starts,
    )
    if depth.size == depth.outputs == 1 and alike[0] * hop == layer_size == height.outputs * hop:
        alike[:] = 2**31  # the run goes on through every plane
    table = _records(
        first=np.where(has_samples, first, 0),  # the window's first sample
        reach=np.where(has_samples, (layers - 1) * layer_step + (count - 1) * step, 0),
        layers=layers,
        count=count,  # of rows in each layer
        divisor=plan.layer.divisor_override or per_window([_counted(plan, depth), counted]),
        alike=np.where(has_samples, alike, 1),
        slides=slides,
        enter=enter,
        leave=leave,
    )
    zero_point = plan.layer.quant.zero_point if plan.layer.quant else 0
    plane_size, out_length = depth.size * layer_size, width.outputs * channels
    return Rows(table, step, layer_step, hop, plane_size, out_length, zero_point)


def cut_width(width: Axis, channels: int) -> list[range]:
    """Return the outputs of each strip. Neighbours share at most half of their input."""
    cells = max(STRIP_SIZE // channels, 2 * width.span)
    outputs = (cells - width.span) // width.stride + 1
    return [range(width.outputs)[at : at + outputs] for at in range(0, width.outputs, outputs)]


def column_divisors(plan: Plan, axis: Axis) -> Array:
    """Return the width's factor of each output's divisor, or just one if they are all alike."""
    if plan.layer.divisor_override:
        return np.array([1])
    if len(_cells_read(axis)) == axis.end - axis.origin:
        return np.array([axis.kernel])
    counted = _counted(plan, axis)
    return counted[:1] if counted.min() == counted.max() else counted


def lay_strip(
    rows: Rows, width: Axis, outputs: range, channels: int, divisors: Array, is_uniform: bool
) -> Strip:
    """`is_uniform` says that every output of every row has the same divisor."""
    axis = width.crop(outputs)
    read, cells = _cells_read(axis), axis.end - axis.origin
    stride = axis.stride if axis.outputs > 1 else cells
    # With a stride, each pixel's channels are a run of their own. One channel would then use one
    # lane of a vector, so its line is summed at every column and thinned out instead.
    thinning = stride if channels == 1 else 1
    runs = 1 if stride == thinning else axis.outputs
    run = axis.outputs * channels // runs
    pitch = _round_up(cells, thinning) * channels
    is_direct = bool(
        axis.kernel == 2
        and len(read) == cells
        and thinning == 1
        and run >= LANES
        and ((rows.table["layers"] == 1) & (rows.table["count"] == 2)).all()
    )
    band = max(1, BAND_SIZE // pitch) if axis.outputs == width.outputs and not is_direct else 1
    # Widening costs about as much as ten taps, at every column.
    direct_cost = axis.kernel * runs * _round_up(run * thinning, LANES)
    widens = thinning > 2 or direct_cost > 10 * _round_up(pitch, LANES)

    spread = 2 if thinning == 2 else 1  # other strides are thinned while widening
    shape = band, runs, run
    if is_uniform and runs == 1 and run * thinning == pitch:
        shape = 1, 1, band * run  # the lines leave no gaps, so a vector may span several
    per_lane = np.repeat(divisors, channels) if len(divisors) > 1 else divisors
    return Strip(
        start=read.start * channels,
        length=len(read) * channels,
        out_start=outputs.start * channels,
        out_length=axis.outputs * channels,
        margin=(read.start - axis.origin) * channels if read else 0,
        pitch=pitch,
        band=band,
        taps=axis.kernel,
        step=min(axis.dilation, cells) * channels,
        widths=np.array(_widths(axis.kernel) if widens else [], np.int64),
        thinning=thinning,
        runs=_runs(*shape, pitch // thinning * spread, stride * channels),
        run_length=shape[2],
        divisors=np.concatenate([per_lane, per_lane[-1:].repeat(LANES)]),
        is_direct=is_direct,
    )


@lru_cache(maxsize=16)  # the strips of a long row are nearly all alike
def _runs(lines: int, runs: int, length: int, line_step: int, run_step: int) -> Array:
    """List a band's outputs, lines × runs × length. The steps lead to their sums."""
    slot, index = np.ogrid[:lines, :runs]
    return _records(
        source=slot * line_step + index * run_step,
        target=(slot * runs + index) * length,
        slot=slot,
        column=index * length,  # in the strip's divisors
    )


def _widths(taps: int) -> list[int]:
    return [taps] if taps < 8 else [*_widths(taps // 4), taps]


def _cells_read(axis: Axis) -> range:
    """The input from the first window's start to the last one's end. Negative padding crops it."""
    start, stop = max(axis.origin, 0, -axis.before), min(axis.end, axis.size + min(0, axis.after))
    return range(start, stop) or range(0)


def _counted(plan: Plan, axis: Axis) -> Array:
    """Codes divide an empty window's sum of 0 by 1, which gives the zero point."""
    return np.asarray(np.maximum(plan.counted(axis), 1 if plan.layer.quant else 0))


def _run_lengths(*columns: Array) -> Array:
    """Count, from each position on, the positions before any of the columns changes."""
    index = np.arange(len(columns[0]))
    changes = np.flatnonzero(np.diff(columns).any(axis=0)) + 1
    return np.asarray(np.append(changes, len(index))[changes.searchsorted(index, "right")] - index)


def _round_up(number: int, multiple: int) -> int:
    return -(-number // multiple) * multiple


def _records(**fields: Array | int) -> Array:
    columns = np.stack(np.broadcast_arrays(*fields.values()), axis=-1, dtype=np.int64)
    return columns.ravel().view([(name, np.int64) for name in fields])
