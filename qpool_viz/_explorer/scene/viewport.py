"""Which cells and which outputs of a large input are in view."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence

import numpy as np

from qpool_viz.geometry import Axis
from qpool_viz.quant import Array

# By rank, for each axis: the most cells that are shown whole, and how many are shown otherwise.
_SIZES = {1: [(28, 22)], 2: [(16, 10)] * 2, 3: [(6, 3), (8, 6), (8, 6)]}


def extent(axes: Sequence[Axis]) -> range:
    """Return every position that the windows and the padding of any side cover on one axis."""
    start = min(min(0, axis.origin) for axis in axes)
    ends = (max(a.size, a.size + a.after, a.end + a.stride * a.dropped) for a in axes)
    return range(start, max(ends))


def cells_in_view(
    extents: Sequence[range], corner: Sequence[int] | None, pinned: Sequence[range], panels: int
) -> list[range]:
    """Start at `corner`, or else centre on the pinned cells."""
    views = []
    for axis, (whole, taps) in enumerate(zip(extents, pinned, strict=True)):
        most, some = _SIZES[len(extents)][axis]
        # Two outputs side by side leave less room for each.
        length = len(whole) if len(whole) <= most else some - (panels - 1) * some // 3
        start = corner[axis] if corner else (taps.start + taps.stop - length + 1) // 2
        start = min(max(start, whole.start), whole.stop - length)
        views.append(range(start, start + length))
    return views


def outputs_in_view(axis: Axis, cells: range, anchor: int) -> range:
    """Return the outputs that read these cells: those around `anchor`, if too many do."""
    outputs = touching(axis, cells)
    length = min(len(outputs), len(cells) + 4)
    start = min(max(anchor - length // 2, outputs.start), outputs.stop - length)
    return range(start, start + length)


def is_read(axis: Axis, cell: int) -> bool:
    """Say whether any window has a tap on a cell."""
    # Millions of windows may span it, but their taps repeat after `dilation` of them.
    outputs = touching(axis, range(cell, cell + 1))[: axis.dilation]
    return bool(readers(axis.crop(outputs), range(cell, cell + 1)).any())


def readers(axis: Axis, cells: range) -> Array:
    """Mark, for each cell, the windows that have a tap on it."""
    starts, lengths = axis.window(np.arange(axis.outputs))
    tap, gap = np.divmod(np.array(cells)[:, None] - starts, axis.dilation)
    return np.asarray((tap >= 0) & (tap < lengths) & (gap == 0))


def touching(axis: Axis, cells: range) -> range:
    """Return the outputs whose span meets the cells, or failing that the nearest one."""
    outputs = range(axis.outputs)
    first = bisect_right(outputs, cells.start, key=lambda output: axis.taps(output).stop)
    stop = bisect_left(outputs, cells.stop, key=lambda output: axis.taps(output).start)
    first = min(first, axis.outputs - 1)
    return range(first, max(stop, first + 1))
