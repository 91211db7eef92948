"""The tuned kernel's tables: the windows, as offsets into flat arrays.

The input is seen as planes × depth × height × width × channels, where `channels` is whatever
follows the width in memory. A *row* is width × channels. Very long rows are cut into *strips*.
Windows that lie wholly inside the input are alike, and form one *group*. Each other window is a
group of its own, so a table grows with the border and not with the input.
"""

from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from qpool_viz._core.inputs import Array
from qpool_viz._core.windows import AdaptiveAxis, Axis, divide_up

from .vectors import LANES

BAND_SIZE = 2**12  # sums in a band of short lines, which should fit the first-level cache
STRIP_SIZE = 2**16  # sums in one long line, which should fit the second

# How freely samples may be added: in row-major order, in any order, or even with subtraction.
Order = Literal["fixed", "free", "subtracts"]
Record: TypeAlias = Any  # an element of a structured array; Numba reads its fields as attributes


@dataclass(frozen=True)
class Picked(Axis):
    """Only some of an axis's windows."""

    whole: Any = None
    picks: tuple[int, ...] = ()

    def window(self, output: Any) -> tuple[Any, Any]:
        return self.whole.window(np.array(self.picks)[output])


def picked(axis: Axis, outputs: Array) -> Picked:
    settings = axis.size, axis.kernel, axis.stride, axis.dilation, axis.before, axis.after
    return Picked(*settings, len(outputs), whole=axis, picks=tuple(outputs.tolist()))


def alike_windows(axis: Axis) -> range:
    """Return the outputs that belong to the group of the output before them."""
    cells = _samples(axis)
    first = max(0, divide_up(cells.start - axis.origin, axis.stride))
    stop = min(axis.outputs, (cells.stop - axis.span - axis.origin) // axis.stride + 1)
    # The first window inside stays apart, since a running sum reaches it from the border.
    return range(0) if isinstance(axis, AdaptiveAxis) else range(first + 2, stop) or range(0)


def group_starts(axis: Axis) -> Array:
    alike = alike_windows(axis)
    return np.concatenate([np.arange(alike.start), np.arange(alike.stop, axis.outputs)])


class Rows(NamedTuple):
    table: Array  # a record for each group of output rows in a plane
    per_plane: int
    plane_size: int
    layer_step: int  # between two layers of a window
    step: int  # between two rows of a window
    hop: int  # between the windows of a group
    out_length: int  # of a whole output row


class Strip(NamedTuple):
    runs: Array  # a record for each run of outputs in a row that have equally many taps
    labels: Array  # the width's part of each output's label; the last LANES stand for the rest
    start: int  # the part of each input row that it reads
    out_start: int
    step: int  # between two taps
    hop: int  # between the pixels of a run


class Lines(NamedTuple):
    length: int  # of the samples in a line
    out_length: int
    margin: int  # the padding before them
    pitch: int  # from one line to the next
    band: int  # output rows at a time
    band_size: int  # with room for what the last line spills
    scratch_size: int
    stack: int  # lines for each output row: 1, or one for each row of a window
    widths: Array  # the stages in which windows are widened beforehand, if they are
    accumulates: bool  # whether each column becomes the sum of all before it instead
    thinning: int  # the stride if there is one channel, else 1
    is_seamless: bool  # whether the lines leave no gaps, so that a vector may span several


def lay_rows(axes: list[Axis], channels: int, planes: int, labels: Array, slides: bool) -> Rows:
    """`labels` has an entry for each output of the depth and each group of the height."""
    depth, height, width = axes
    row_size = width.size * channels
    plane_size = depth.size * (layer_size := height.size * row_size)
    # A dilation or a stride past the input is never used, and may be too large to multiply.
    steps = (
        min(depth.dilation, depth.size) * layer_size,
        min(height.dilation, height.size) * row_size,
    )
    hop = min(height.stride, height.size) * row_size if height.outputs > 1 else layer_size
    starts, per_plane = group_starts(height), depth.outputs * height.outputs
    rows, above = picked(height, starts).counts, picked(height, np.maximum(starts - 1, 0)).counts
    layers, leave = depth.counts.samples[:, None], rows.first_sample - above.first_sample
    enter = leave + rows.samples - above.samples
    pays = rows.samples - enter - leave > max(4, 32 * LANES // row_size)
    first = depth.counts.first_sample[:, None] * layer_size + rows.first_sample * row_size
    table = _records(
        output=np.arange(depth.outputs)[:, None] * height.outputs + starts,
        repeats=np.diff(starts, append=height.outputs),
        first=np.where(layers * rows.samples, first, 0),  # the window's first sample
        layers=layers,
        count=rows.samples,  # of rows in each layer
        label=labels,
        slides=slides & (height.dilation == 1) & (starts > 0) & pays,
        enter=enter,
        leave=leave,
    )
    is_inside = (rows.samples == height.kernel).all() and not np.ptp(labels)
    if (
        is_inside
        and height.outputs * hop == plane_size
        and depth.outputs == 1
        and not isinstance(height, AdaptiveAxis)
    ):
        table, per_plane = table[:1], planes * per_plane  # one group goes on through every plane
        table["repeats"] = per_plane
    return Rows(table, per_plane, plane_size, *steps, hop, width.outputs * channels)


def cut_width(width: Axis, cell_size: int) -> list[range]:
    """Return the outputs of each strip. Neighbours share at most half of their input."""
    cells = max(STRIP_SIZE // cell_size, 2 * width.span)
    outputs = (cells - width.span) // (width.stride + isinstance(width, AdaptiveAxis)) + 1
    return [range(width.outputs)[at : at + outputs] for at in range(0, width.outputs, outputs)]


def lay_strip(
    width: Axis,
    outputs: range,
    channels: int,
    labels: Array,
    stack: int,
    order: Order,
    is_uniform: bool,
) -> tuple[Strip, Lines]:
    """`labels` has an entry for each output of the strip, or just one. `stack` 0 has no lines."""
    axis, samples = width.crop(outputs), _samples(width)
    read = range(max(axis.origin, samples.start), min(axis.end, samples.stop)) or range(0)
    cells, is_adaptive = axis.end - axis.origin, isinstance(axis, AdaptiveAxis)
    stride, step = axis.stride if axis.outputs > 1 else cells, min(axis.dilation, cells) * channels
    # With a stride, each pixel takes vectors of its own. One channel would then use one lane of a
    # vector, so its line is summed at every column and thinned out instead.
    is_thinned = channels == 1 and not is_adaptive and (order != "fixed" or stride <= LANES // 2)
    thinning = stride if is_thinned else 1
    is_dense = stride == thinning and not is_adaptive
    # Widening costs about as much as ten taps at every column, and accumulating as much as five.
    cost = stack * axis.kernel * (1 if is_dense else _round_up(channels, LANES) / stride / channels)
    accumulates = order == "subtracts" and cost > 5 and thinning <= 2 and not 1 < step < LANES
    widens = thinning > 2 or (cost > 10 and order != "fixed" and not (accumulates or is_adaptive))
    widths = [] if not widens else [axis.kernel] if order == "fixed" else _widths(axis.kernel)

    if widens or (channels < LANES and not is_adaptive):  # pad the line, so all windows are alike
        starts, source, taps = np.array([0]), 0, 1 if widens else axis.kernel
        margin, pitch = (read.start - axis.origin) * bool(read), _round_up(cells, thinning)
    else:
        starts, margin, pitch = group_starts(axis), 0, max(1, len(read))
        taps = (counts := picked(axis, starts).counts).samples
        source = np.where(taps, counts.first_sample - read.start, 0) * channels
    pixels, pitch = np.diff(starts, append=axis.outputs), pitch * channels
    labels = np.concatenate([labels, labels[-1:].repeat(LANES)])
    edges = np.minimum(starts * channels, len(labels) - 1)
    runs = _records(
        source=source,
        taps=taps,
        target=starts * channels,
        repeats=1 if is_dense else pixels,
        length=(pixels if is_dense else 1) * channels,
        is_inner=np.maximum.reduceat(labels, edges) == 0,
    )
    # What a short vector spills is overwritten only if the runs are written in order.
    is_whole = axis.outputs == width.outputs and (len(runs) == 1 or channels >= LANES)
    band = max(1, BAND_SIZE // (pitch * max(1, stack))) if is_whole else 1
    lines = Lines(
        length=len(read) * channels,
        out_length=axis.outputs * channels,
        margin=margin * channels,
        pitch=pitch,
        band=band,
        band_size=(band_size := _round_up(band * pitch, LANES) + 3 * LANES),
        scratch_size=band_size * (stack + (widens or accumulates)) + step * accumulates + 4 * LANES,
        stack=stack,
        widths=np.array(widths, np.int64),
        accumulates=accumulates,
        thinning=thinning,
        is_seamless=bool(
            is_uniform
            and is_dense
            and len(runs) == 1
            and axis.outputs * channels * thinning == pitch
        ),
    )
    start, out_start = read.start * channels, outputs.start * channels
    return Strip(runs, labels, start, out_start, step, stride * channels), lines


def _widths(taps: int) -> list[int]:
    return [taps] if taps < 8 else [*_widths(taps // 4), taps]


def _round_up(number: int, multiple: int) -> int:
    return divide_up(number, multiple) * multiple


def _samples(axis: Axis) -> range:
    return range(max(0, -axis.before), axis.size + min(0, axis.after))  # negative padding crops


def _records(**fields: Any) -> Array:
    columns = np.stack(np.broadcast_arrays(*fields.values()), axis=-1, dtype=np.int64)
    return columns.ravel().view([(name, np.int64) for name in fields])
