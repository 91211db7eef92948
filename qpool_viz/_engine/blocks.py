"""Cut a large pool into blocks, so that the core's steps need little memory."""

import dataclasses
import math
from collections.abc import Iterator
from typing import NamedTuple

from qpool_viz.geometry import AdaptiveAxis, Axis, WindowRules
from qpool_viz.quant import Array

from .plan import Plan, Rules

BLOCK_SIZE = 2**16  # outputs

# Whatever these rules choose, an output depends only on its own window's samples and counts.
# A rule that is added to the core is trusted here only once it is listed.
_LOCAL_RULES = {
    *(field.name for field in dataclasses.fields(WindowRules)),
    *("declared_size", "padding_counts", "overhang_counts", "padding_fill", "overhang_fill"),
    *("empty_window", "nan_samples", "accumulator", "rounding", "overflow", "empty_max"),
    "clip_bounds",
}


class Block(NamedTuple):
    planes: Array  # the input that it reads
    plan: Plan
    rules: Rules
    place: tuple[slice, ...]  # in the output, as batch, channel and the spatial axes


def reads_only_its_windows(plan: Plan) -> bool:
    others = vars(plan.rules).keys() - _LOCAL_RULES
    if plan.layer.kind != "max":
        others -= {"max_padding"}
    return all(getattr(plan.rules, rule) == getattr(Rules, rule, None) for rule in others)


def blocks(planes: Array, plan: Plan) -> Iterator[Block]:
    """Cover the outputs of an N, C, spatial array with blocks whose channels round alike."""
    for channels, rules in plan.channel_runs():
        if planes.size <= BLOCK_SIZE and math.prod(plan.shape) <= BLOCK_SIZE:
            yield Block(planes[:, channels], plan, rules, (slice(None), channels))
            continue
        whole = [
            range(len(planes)),
            range(channels.start, channels.stop),
            *map(range, plan.spatial),
        ]
        for ranges in _halves(whole, plan):
            place = tuple(slice(part.start, part.stop) for part in ranges)
            part, cells = plan.crop(ranges[2:]), [slice(None)] * len(plan.axes)
            if reads_only_its_windows(plan):
                axes, cells = map(list, zip(*map(_trimmed, part.axes), strict=True))
                part = dataclasses.replace(part, axes=tuple(axes))
            yield Block(planes[*place[:2], *cells], part, rules, place)


def _halves(ranges: list[range], plan: Plan) -> Iterator[list[range]]:
    sizes = [len(part) for part in ranges]
    cells = [min(axis.size, n * axis.stride) for axis, n in zip(plan.axes, sizes[2:], strict=True)]
    is_small = max(math.prod(sizes), math.prod(sizes[:2] + cells) // 4) <= BLOCK_SIZE
    if is_small or max(sizes) == 1:
        yield ranges
        return
    # A cut between overlapping windows repeats work, and one within a cache line repeats reads.
    costs = [0.01, 0.01, *(axis.span / axis.stride for axis in plan.axes)]
    costs[1 if plan.layer.layout.channels_last else -1] += 32
    cut = max(range(len(sizes)), key=lambda at: (sizes[at] - 1) / costs[at])
    for half in ranges[cut][: sizes[cut] // 2], ranges[cut][sizes[cut] // 2 :]:
        yield from _halves([*ranges[:cut], half, *ranges[cut + 1 :]], plan)


def _trimmed(axis: Axis) -> tuple[Axis, slice]:
    """Cut off the input at each end that the windows do not reach."""
    first, stop = max(0, -axis.before), axis.size + min(0, axis.after)
    if isinstance(axis, AdaptiveAxis) or axis.origin >= stop or axis.end <= first:
        return axis, slice(None)
    start, end = axis.origin if axis.origin >= first else 0, axis.end
    if axis.end <= stop:
        axis = dataclasses.replace(axis, size=end, after=0)
    if start:
        axis = dataclasses.replace(axis, size=axis.size - start, before=0, shift=0, skipped=0)
    return axis, slice(start, end)
