"""Cut a large pool into blocks, so that its steps need little memory."""

import dataclasses
import itertools
import math
from collections.abc import Iterator

from qpool_viz.geometry import AdaptiveAxis, Axes, Axis
from qpool_viz.quant import Array

# The limits of one block. A position is a place in the output, with all its channels.
MOST_INPUTS = 2**21
MOST_OUTPUTS = 2**18
MOST_POSITIONS = 2**15
PLANES_AT_ONCE = 64  # a block is copied to channels last, which is slow from more large planes

# The input that a block reads, its windows in that input, and its place in the output.
Block = tuple[Array, Axes, tuple[slice, ...]]


def blocks(planes: Array, axes: Axes) -> Iterator[Block]:
    """Cover the outputs of an N, C, spatial array."""
    shape = (*planes.shape[:2], *(axis.outputs for axis in axes))
    if planes.size + math.prod(shape) <= MOST_POSITIONS and not any(a.skipped for a in axes):
        yield planes, axes, ()
        return
    sizes = _block_shape(shape, axes, abs(planes.strides[1]) > abs(planes.strides[-1]))
    for starts in itertools.product(*map(range, [0] * len(shape), shape, sizes)):
        place = tuple(slice(start, start + size) for start, size in zip(starts, sizes, strict=True))
        windows, cells = [], []
        for axis, outputs in zip(axes, place[2:], strict=True):
            cropped = axis.crop(range(axis.outputs)[outputs])
            kept, reached = trim(cropped)
            windows.append(kept)
            cells.append(reached)
        yield planes[*place[:2], *cells], tuple(windows), place


def _block_shape(shape: tuple[int, ...], axes: Axes, is_planar: bool) -> list[int]:
    """Fill a block in the kernels' order: with channels, then columns, then rows, then images."""
    window = math.prod(min(axis.span, axis.size) for axis in axes)
    channels = min(shape[1], MOST_OUTPUTS, max(1, MOST_INPUTS // window))
    if is_planar and math.prod(shape[2:]) > PLANES_AT_ONCE:
        channels = min(channels, PLANES_AT_ONCE)
    room = min(MOST_POSITIONS, MOST_OUTPUTS // channels)
    inputs_per_output = math.prod(min(axis.stride, axis.size) for axis in axes)
    room = min(room, MOST_INPUTS // (channels * inputs_per_output))
    sizes: list[int] = []
    for whole in reversed([shape[0], *shape[2:]]):
        size = min(whole, max(1, room))
        sizes.insert(0, size)
        room //= size
    return [sizes[0], channels, *sizes[1:]]


def trim(axis: Axis) -> tuple[Axis, slice]:
    """Cut off the input at each end that the windows do not reach. Also return what is kept."""
    first = max(0, -axis.before)  # negative padding crops
    stop = axis.size + min(0, axis.after)
    origin, end = axis.origin, axis.end
    if origin >= min(stop, end) or end <= first:
        return axis, slice(None)
    if isinstance(axis, AdaptiveAxis):
        kept = dataclasses.replace(axis, size=end - origin, shift=axis.shift + origin)
        return kept, slice(origin, end)
    start = origin if origin >= first else 0
    if end <= stop:
        axis = dataclasses.replace(axis, size=end, after=0)
    if start:
        axis = dataclasses.replace(axis, size=axis.size - start, before=0, shift=0, skipped=0)
    return axis, slice(start, end)
