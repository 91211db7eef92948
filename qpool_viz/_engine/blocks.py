"""Cut a large pool into blocks, so that NumPy needs little memory."""

import dataclasses
import math
from collections.abc import Iterator

from qpool_viz.geometry import AdaptiveAxis, Axes, Axis
from qpool_viz.quant import Array

BLOCK_SIZE = 2**16  # outputs
FEW_OUTPUTS = 256
MANY_CHANNELS = 16  # with fewer side by side in memory, NumPy's inner loop is too short to pay

# The input that a block reads, its windows in that input, and its place in the output.
Block = tuple[Array, Axes, tuple[slice, ...]]


def blocks(planes: Array, axes: Axes, trims: bool = True) -> Iterator[Block]:
    """Cover the outputs of an N, C, spatial array. With `trims=False`, a block has whole planes."""
    if is_small(planes, axes):
        yield planes, axes, ()
        return
    whole = [*map(range, planes.shape[:2]), *(range(axis.outputs) for axis in axes)]
    for ranges in _halves(whole, planes, axes):
        place = tuple(slice(part.start, part.stop) for part in ranges)
        kept = (axis.crop(outputs) for axis, outputs in zip(axes, ranges[2:], strict=True))
        parts, cells = zip(*(_trimmed(a) if trims else (a, slice(None)) for a in kept), strict=True)
        yield planes[*place[:2], *cells], parts, place


def is_small(planes: Array, axes: Axes) -> bool:
    """Say whether copying every window out takes no longer than any planning would."""
    reads: int = planes.shape[0] * planes.shape[1]
    for axis in axes:
        reads *= axis.outputs * axis.kernel
    return reads + planes.size <= BLOCK_SIZE // 4


def is_gathered(outputs: int, axes: Axes) -> bool:
    """Say whether to copy the windows out, because too few outputs share each step to a new tap."""
    is_uneven = any(isinstance(a, AdaptiveAxis) or a.kernel > 4 * a.size for a in axes)
    return is_uneven or outputs < FEW_OUTPUTS


def sample_range(axis: Axis) -> range:
    return range(max(0, -axis.before), axis.size + min(0, axis.after))  # negative padding crops


def _halves(ranges: list[range], planes: Array, axes: Axes) -> Iterator[list[range]]:
    sizes = [len(part) for part in ranges]
    cells = [min(axis.size, n * axis.stride) for axis, n in zip(axes, sizes[2:], strict=True)]
    outputs, inputs = math.prod(sizes), math.prod(sizes[:2] + cells)
    if is_gathered(outputs, axes):
        inputs = max(inputs, outputs * math.prod(min(a.kernel, a.size) for a in axes))
    if max(outputs, inputs // 8) <= BLOCK_SIZE or outputs == 1:
        yield ranges
        return
    # A cut between overlapping windows repeats work, and one within a cache line repeats reads.
    costs = [0.01, 0.01, *(axis.span / axis.stride for axis in axes)]
    if abs(planes.strides[1]) < abs(planes.strides[-1]):
        costs[1] += 32
    costs[-1] += 32 * (costs[1] < 1 or planes.shape[1] < MANY_CHANNELS)
    cut = max(range(len(sizes)), key=lambda at: (sizes[at] - 1) / costs[at])
    for half in ranges[cut][: sizes[cut] // 2], ranges[cut][sizes[cut] // 2 :]:
        yield from _halves([*ranges[:cut], half, *ranges[cut + 1 :]], planes, axes)


def _trimmed(axis: Axis) -> tuple[Axis, slice]:
    """Cut off the input at each end that the windows do not reach."""
    first, stop = (cells := sample_range(axis)).start, cells.stop
    if isinstance(axis, AdaptiveAxis) or axis.origin >= stop or axis.end <= first:
        return axis, slice(None)
    start, end = axis.origin if axis.origin >= first else 0, axis.end
    if axis.end <= stop:
        axis = dataclasses.replace(axis, size=end, after=0)
    if start:
        axis = dataclasses.replace(axis, size=axis.size - start, before=0, shift=0, skipped=0)
    return axis, slice(start, end)
