"""Which cells and which outputs of a large input are in view."""

from collections.abc import Sequence

import numpy as np

from qpool_viz._core.windows import Axis

# By rank, for each axis: the most cells that are shown whole, and how many are shown otherwise.
_SIZES = {1: [(28, 22)], 2: [(16, 10)] * 2, 3: [(6, 3), (8, 6), (8, 6)]}


def extent(axes: Sequence[Axis]) -> range:
    """Return every position that the sides' windows and padding cover on one axis."""
    start = min(min(0, axis.origin) for axis in axes)
    ends = (max(a.size, a.size + a.after, a.end + a.stride * a.dropped) for a in axes)
    return range(start, max(ends))


def cells_in_view(
    extents: Sequence[range], corner: Sequence[int] | None, pinned: Sequence[range], sides: int
) -> list[range]:
    """Start at `corner`, or else centre on the taps of the pinned window."""
    views = []
    for axis, (whole, taps) in enumerate(zip(extents, pinned, strict=True)):
        most, some = _SIZES[len(extents)][axis]
        # Two outputs side by side leave less room for each.
        length = len(whole) if len(whole) <= most else some - (sides - 1) * some // 3
        start = corner[axis] if corner else (taps.start + taps.stop - length) // 2
        start = min(max(start, whole.start), whole.stop - length)
        views.append(range(start, start + length))
    return views


def outputs_in_view(axis: Axis, cells: range, pinned: int) -> range:
    """Return the outputs that read these cells: those around the pinned one, if too many do."""
    touching = _touching(axis, cells)
    length = min(len(touching), len(cells) + 4)
    start = min(max(pinned - length // 2, touching.start), touching.stop - length)
    return range(start, start + length)


def taps_in_view(axis: Axis, output: int, cells: range) -> list[int]:
    taps = axis.taps(output)
    return [cell for cell in cells if cell in taps]


def is_read(axis: Axis, cells: range) -> list[bool]:
    """Tell for each cell whether any window has a tap on it."""
    starts = axis.crop(_touching(axis, cells)).counts.starts
    offsets = (cell - starts for cell in cells)
    return [
        bool(np.any((at >= 0) & (at < axis.span) & (at % axis.dilation == 0))) for at in offsets
    ]


def _touching(axis: Axis, cells: range) -> range:
    """Return the outputs whose span meets the cells, or failing that the nearest one."""
    first = (cells.start - axis.span - axis.origin) // axis.stride + 1
    last = (cells.stop - 1 - axis.origin) // axis.stride
    first = min(max(first, 0), axis.outputs - 1)
    return range(first, min(max(last, first), axis.outputs - 1) + 1)
