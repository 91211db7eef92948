"""The tuned kernel's tables: the windows, as offsets into flat arrays.

The input is seen as planes × depth × height × width × channels, where `channels` is whatever
follows the width in memory. A *row* is width × channels. Very long rows are cut into *strips*.
Windows that lie wholly inside the input are alike, and form one *group*. Each other window is a
group of its own, so a table grows with the border and not with the input.
"""

import math
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from qpool_viz.geometry import AdaptiveAxis, Axes, Axis, divide_up
from qpool_viz.quant import Array

from .vectors import LANES

BAND_SIZE = 2**12  # sums in a band of short lines, which should fit the first-level cache
STRIP_SIZE = 2**16  # sums in one long line, which should fit the second

# How freely samples may be added: in row-major order, in any order, or even with subtraction.
Order = Literal["fixed", "free", "subtracts"]
Record: TypeAlias = Any  # an element of a structured array; Numba reads its fields as attributes


@dataclass(frozen=True)
class Picked(Axis):
    """Only some of an axis's windows."""

    whole: Axis = Axis(1, 1)  # noqa: RUF009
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
    return range(0) if isinstance(axis, AdaptiveAxis) else range(first + 1, stop) or range(0)


def can_lay_out(axes: Axes) -> bool:
    """Say whether the tables would be of a sensible size."""
    groups = [axis.outputs - len(alike_windows(axis)) for axis in axes]
    return max(math.prod([axis.outputs for axis in axes[:-2]] + groups[-2:-1]), *groups) <= 2**16


def group_starts(axis: Axis) -> Array:
    alike = alike_windows(axis)
    return np.concatenate([np.arange(alike.start), np.arange(alike.stop, axis.outputs)])


def for_outputs(axis: Axis, by_group: Array, outputs: Any) -> Array:
    """Give each of some outputs the entry of its group."""
    return np.asarray(by_group[np.searchsorted(group_starts(axis), outputs, "right") - 1])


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
    labels: Array  # the width's part of the labels, from each run's `column` on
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
    widths: Array  # the stages in which windows are widened beforehand, if they are
    accumulates: bool  # whether each column becomes the sum of all before it instead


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
    # A running sum saves the rows that a window shares with the one above, and costs a few.
    cost = max(4, 32 * LANES // row_size)
    may_slide = order == "subtracts" and height.dilation == 1 and height.kernel > cost
    if may_slide:  # it reaches a group's first window from the border, so that one stays apart
        starts = np.union1d(starts, alike_windows(height)[:1]).astype(int)
    rows, above = picked(height, starts).counts, picked(height, np.maximum(starts - 1, 0)).counts
    layers, leave = depth.counts.samples[:, None], rows.first_sample - above.first_sample
    enter = leave + rows.samples - above.samples
    first = depth.counts.first_sample[:, None] * layer_size + rows.first_sample * row_size
    table = _records(
        output=np.arange(depth.outputs)[:, None] * height.outputs + starts,
        repeats=np.diff(starts, append=height.outputs),
        first=np.where(layers * rows.samples, first, 0),  # the window's first sample
        layers=layers,
        count=rows.samples,  # of rows in each layer
        label=labels(starts),
        slides=may_slide & (starts > 0) & (rows.samples - enter - leave > cost),
        enter=enter,
        leave=leave,
    )
    is_even = (rows.samples == height.kernel).all() and not isinstance(height, AdaptiveAxis)
    if is_even and depth.outputs == 1 and height.outputs * hop == plane_size:
        table, per_plane = table[:1], planes * per_plane  # one group goes on through every plane
        table["repeats"] = per_plane
    return Rows(table, per_plane, plane_size, layer_step, step, hop, width.outputs * channels)


def cut_width(width: Axis, cell_size: int) -> list[range]:
    """Return the outputs of each strip. Neighbours share at most half of their input."""
    cells = max(STRIP_SIZE // cell_size, 2 * width.span)
    outputs = (cells - width.span) // (width.stride + isinstance(width, AdaptiveAxis)) + 1
    return [range(width.outputs)[at : at + outputs] for at in range(0, width.outputs, outputs)]


def lay_strip(
    width: Axis, outputs: range, by_group: Array, by_channel: Array, stack: int, order: Order
) -> Strip:
    """A label is the sum of its group's entry and its channel's."""
    axis, samples, channels = width.crop(outputs), _samples(width), len(by_channel)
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
    accumulates = order == "subtracts" and cost > 5 and thinning <= 2 and not 1 < step < LANES
    widens = thinning > 2 or (cost > 10 and order != "fixed" and not (accumulates or is_adaptive))
    widths = [] if not widens else [axis.kernel] if order == "fixed" else _widths(axis.kernel)

    # Few channels or a wide border make short runs, so pad the line until its windows are alike.
    is_mostly_border = accumulates and axis.kernel > 16 and channels <= 8 * LANES
    is_one_run = is_dense and (channels < LANES or is_mostly_border)
    starts = np.array([0]) if is_one_run else group_starts(axis)
    counts, pixels = picked(axis, starts).counts, np.diff(starts, append=axis.outputs)
    if widens or is_one_run:
        source, taps = counts.starts - axis.origin, 1 if widens else counts.taps
        margin, pitch = (read.start - axis.origin) * bool(read), _round_up(cells, thinning)
    else:
        source, taps = np.where(counts.samples, counts.first_sample - read.start, 0), counts.samples
        margin, pitch = 0, max(1, len(read))

    label = for_outputs(width, by_group, outputs.start + starts)
    kinds, kind = np.unique(label, return_inverse=True)
    is_mixed, pattern = bool(by_channel.any()), np.pad(by_channel, (0, LANES), "edge")
    labels = np.add.outer(kinds, pattern if is_mixed else pattern[:LANES])
    each = for_outputs(width, by_group, outputs.start + np.arange(axis.outputs))
    if is_one_run and np.ptp(each):
        is_mixed, labels = True, np.pad(each.repeat(channels), (0, LANES), "edge")[None]
    runs = _records(
        source=source * channels,
        taps=-taps if accumulates else taps,
        target=starts * channels,
        repeats=1 if is_dense else pixels,
        length=(pixels if is_dense else 1) * channels,
        label=label.astype(np.int64),
        column=kind * labels.shape[1],
        is_mixed=is_mixed,
    )
    pitch *= channels
    band = max(1, BAND_SIZE // max(pitch * stack, axis.outputs * channels))
    return Strip(
        runs=runs,
        labels=labels.ravel().astype(by_group.dtype),
        start=read.start * channels,
        length=len(read) * channels,
        out_start=outputs.start * channels,
        out_length=axis.outputs * channels,
        step=step,
        hop=stride * channels,
        thinning=thinning,
        spread=2 if thinning == 2 else 1,
        band=band,
        stack=stack,
        margin=margin * channels,
        pitch=pitch,
        band_size=_round_up(band * pitch + step * accumulates, LANES) + 4 * LANES,
        widths=np.array(widths, np.int64),
        accumulates=accumulates,
    )


def _widths(taps: int) -> list[int]:
    return [taps] if taps < 8 else [*_widths(taps // 4), taps]


def _round_up(number: int, multiple: int) -> int:
    return number + -number % multiple


def _samples(axis: Axis) -> range:
    return range(max(0, -axis.before), axis.size + min(0, axis.after))  # negative padding crops


def _records(**fields: Any) -> Array:
    columns = np.stack(np.broadcast_arrays(*fields.values()), axis=-1, dtype=np.int64)
    return columns.ravel().view([(name, np.int64) for name in fields])
