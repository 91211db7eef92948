"""The tuned kernel's windows, as offsets into flat arrays.

The input is seen as planes × depth × height × width × channels, where `channels` is whatever
follows the width in memory. A *row* is width × channels. Very long rows are cut into *strips*.
There is a record for each group of windows, so their number grows only with the border.
"""

from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from qpool_viz._engine.blocks import sample_range
from qpool_viz._engine.table import for_outputs, group_starts, picked
from qpool_viz.geometry import AdaptiveAxis, Axes, Axis
from qpool_viz.quant import Array

from .vectors import LANES

BAND_SIZE = 2**12  # sums in a band of short lines, which should fit the first-level cache
STRIP_SIZE = 2**16  # sums in one long line, which should fit the second
MOST_SHARED = 32  # output rows that share their additions, each of which needs a line

# How freely samples may be added: in row-major order, in any order, or even with subtraction.
Order = Literal["fixed", "free", "subtracts"]
# Some neighbouring windows that have one label, and the first one's samples.
SPAN = np.dtype([(name, np.int64) for name in ("label", "count", "first", "stop")])
Record: TypeAlias = Any  # an element of a structured array; Numba reads its fields as attributes


class Rows(NamedTuple):
    table: Array  # a record for each group of output rows in a plane
    per_plane: int
    plane_size: int
    layer_step: int  # between two layers of a window
    step: int  # between two rows of a window
    hop: int  # between the windows of a group
    out_length: int  # of a whole output row
    shared: int  # how many output rows share their additions, or 0


class Strip(NamedTuple):
    runs: Array  # a record for each run of outputs in a row that have equally many taps
    start: int  # the part of each input row that it reads
    length: int
    out_start: int  # the part of each output row that it writes
    out_length: int
    step: int  # between two taps
    hop: int  # between the pixels of a run
    thinning: int  # the stride if there is one channel, else 1
    spread: int  # the thinning that is left to the last step: 1 or 2
    band: int  # output rows at a time
    stack: int  # lines for each output row: 0, 1, or one for each row of a window
    margin: int  # the padding before the samples of a line
    pitch: int  # from one line to the next
    band_size: int  # of a band's lines, with room for what the last one spills
    batch: int  # lines that are added across at a time
    wide_pitch: int  # from one widened line to the next
    wide_size: int  # of a batch of those
    spans: Array  # each output's samples in a line, if the windows share their additions


class Laid(NamedTuple):
    """A strip, and what only its loops need."""

    strip: Strip
    labels: Array  # the width's part of the labels, from each run's `column` on
    widening: str  # the name of the loop that adds up wide windows before the last step, if any
    setting: Any  # that loop's constant


def lay_rows(axes: Axes, channels: int, planes: int, labels: Any, order: Order) -> Rows:
    """`labels` gives those of every layer of outputs, for some outputs of the height."""
    depth, height, width = axes
    row_size = width.size * channels
    plane_size = depth.size * (layer_size := height.size * row_size)
    # A dilation or a stride past the input is never used, and may be too large to multiply.
    layer_step = min(depth.dilation, depth.size) * layer_size
    step = min(height.dilation, height.size) * row_size
    hop = min(height.stride, height.size) * row_size if height.outputs > 1 else layer_size
    starts, per_plane = group_starts(height), depth.outputs * height.outputs
    rows, layers = picked(height, starts).counts, depth.counts.samples[:, None]
    first = depth.counts.first_sample[:, None] * layer_size + rows.first_sample * row_size
    table = _records(
        output=np.arange(depth.outputs)[:, None] * height.outputs + starts,
        repeats=np.diff(starts, append=height.outputs),
        first=np.where(layers * rows.samples, first, 0),  # the window's first sample
        layers=layers,
        count=rows.samples,  # of rows in each layer
        label=labels(starts),
    )
    is_even = (rows.samples == height.kernel).all() and not isinstance(height, AdaptiveAxis)
    if is_even and depth.outputs == 1 and height.outputs * hop == plane_size:
        table, per_plane = table[:1], planes * per_plane  # one group goes on through every plane
        table["repeats"] = per_plane
    shared = _shared(height, order) if depth.kernel == 1 else 0
    steps = layer_step, step, hop
    return Rows(table, per_plane, plane_size, *steps, width.outputs * channels, shared)


def _shared(axis: Axis, order: Order) -> int:
    """Count the windows that overlap, if they are enough to gain by sharing their additions."""
    overlapping = min(axis.outputs, axis.kernel // axis.stride, MOST_SHARED)
    if order == "fixed" or axis.dilation > 1 or overlapping <= (5 if order == "subtracts" else 7):
        return 0
    return min(axis.outputs, MOST_SHARED) if order == "subtracts" else overlapping


def cut_width(width: Axis, cell_size: int) -> list[range]:
    """Return the outputs of each strip. Neighbours share at most half of their input."""
    cells = max(STRIP_SIZE // cell_size, 2 * width.span)
    outputs = (cells - width.span) // (width.stride + isinstance(width, AdaptiveAxis)) + 1
    return [range(width.outputs)[at : at + outputs] for at in range(0, width.outputs, outputs)]


def lay_strip(
    width: Axis,
    outputs: range,
    labelling: tuple[Array, Array],
    rows: Rows,
    stack: int,
    order: Order,
) -> Laid:
    """A label is the sum of its group's entry and its channel's."""
    by_group, by_channel = labelling
    axis, samples, channels = width.crop(outputs), sample_range(width), len(by_channel)
    read = range(max(axis.origin, samples.start), min(axis.end, samples.stop)) or range(0)
    cells, is_adaptive = axis.end - axis.origin, isinstance(axis, AdaptiveAxis)
    stride, step = axis.stride if axis.outputs > 1 else cells, min(axis.dilation, cells) * channels
    # With a stride, each pixel takes vectors of its own. One channel would then use one lane of a
    # vector, so its line is summed at every column and thinned out instead.
    is_thinned = channels == 1 and not is_adaptive and (order != "fixed" or stride <= LANES // 2)
    thinning = stride if is_thinned else 1
    is_dense = stride == thinning and not (is_adaptive or by_channel.any())
    # Widening costs about as much as ten taps at every column, and accumulating as much as five.
    cost = stack * axis.kernel * (1 if is_dense else _round_up(channels, LANES) / stride / channels)
    widening, spans = "", np.empty(0, SPAN)
    if order == "subtracts" and cost > 5 and thinning <= 2 and not 1 < step < LANES:
        widening = "accumulate"
    elif stack and channels >= LANES and _shared(axis, order):
        widening, stride, is_dense = "share", 1, not by_channel.any()
        first = np.where(axis.counts.samples, axis.counts.first_sample - read.start, 0) * channels
        spans = _records(label=0, count=1, first=first, stop=first + axis.counts.samples * step)
    elif thinning > 2 or (cost > 10 and order != "fixed" and not is_adaptive):
        widening = "widen"

    # Few channels or a wide border make short runs, so pad the line until its windows are alike.
    is_mostly_border = (
        widening in ("share", "accumulate") and axis.kernel > 16 and channels <= 8 * LANES
    )
    is_one_run = is_dense and (channels < LANES or is_mostly_border)
    starts = np.array([0]) if is_one_run else group_starts(axis)
    counts, pixels = picked(axis, starts).counts, np.diff(starts, append=axis.outputs)
    if widening == "share":
        source, taps, margin, pitch = starts, np.ones_like(starts), 0, max(1, len(read))
    elif widening == "widen" or is_one_run:
        source = counts.starts - axis.origin
        taps = np.ones_like(starts) if widening == "widen" else counts.taps
        margin, pitch = (read.start - axis.origin) * bool(read), _round_up(cells, thinning)
    else:
        source, taps = np.where(counts.samples, counts.first_sample - read.start, 0), counts.samples
        margin, pitch = 0, max(1, len(read))

    label = for_outputs(width, by_group, outputs.start + starts)
    kinds, kind = np.unique(label, return_inverse=True)
    is_mixed, pattern = bool(by_channel.any()), np.pad(by_channel, (0, LANES), "edge")
    labels = np.add.outer(kinds, pattern if is_mixed else pattern[:LANES])
    each = for_outputs(width, by_group, np.arange(outputs.start, outputs.stop))
    if is_one_run and np.ptp(each):
        is_mixed, labels = True, np.pad(each.repeat(channels), (0, LANES), "edge")[None]
    runs = _records(
        source=source * channels,
        taps=-taps if widening == "accumulate" else taps,
        target=starts * channels,
        repeats=1 if is_dense else pixels,
        length=(pixels if is_dense else 1) * channels,
        label=label.astype(np.int64),
        column=kind * labels.shape[1],
        is_mixed=is_mixed,
    )
    pitch *= channels
    batch = max(1, BAND_SIZE // max(pitch * stack, axis.outputs * channels))
    band, spread = max(batch, rows.shared), 2 if thinning == 2 else 1
    wide_pitch = axis.outputs * channels if widening == "share" else pitch // thinning * spread
    wide_size = _round_up(batch * max(pitch, wide_pitch) + step, LANES) + 4 * LANES
    strip = Strip(
        runs=runs,
        start=read.start * channels,
        length=len(read) * channels,
        out_start=outputs.start * channels,
        out_length=axis.outputs * channels,
        step=step,
        hop=stride * channels,
        thinning=thinning,
        spread=spread,
        band=band,
        stack=stack,
        margin=margin * channels,
        pitch=pitch,
        band_size=_round_up(band * pitch, LANES) + 4 * LANES,
        batch=batch,
        wide_pitch=wide_pitch,
        wide_size=wide_size if widening else 0,
        spans=spans,
    )
    stages = np.array([axis.kernel] if order == "fixed" else _widths(axis.kernel))
    setting = stages if widening == "widen" else step
    return Laid(strip, labels.ravel().astype(by_group.dtype), widening, setting)


def _widths(taps: int) -> list[int]:
    """List the stages in which to widen a window."""
    return [taps] if taps < 8 else [*_widths(taps // 4), taps]


def _round_up(number: int, multiple: int) -> int:
    return number + -number % multiple


def _records(**fields: Any) -> Array:
    columns = np.stack(np.broadcast_arrays(*fields.values()), axis=-1, dtype=np.int64)
    return columns.ravel().view([(name, np.int64) for name in fields])
