"""The sizes to try where a model leaves them open, and what to say of them."""

import math
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from qpool_viz._tools.models.node import PoolNode

Sizes = tuple[int, ...]
MAX_CELLS = 10**7  # in one channel of all the inputs to try, which takes about ten seconds
_LISTED = 5


def size_text(sizes: Iterable[object]) -> str:
    return " × ".join(map(str, sizes))


class _Range(NamedTuple):
    """The sizes to try on one axis. For large ones, only the remainder by the stride counts."""

    small: range
    period: range
    base: int  # a large size at which the windows fit exactly, to hold while another axis varies


def _ranges(node: PoolNode) -> list[_Range]:
    ranges = []
    example = node.resized([size if isinstance(size, int) else 7 for size in node.spatial])
    is_same = example.layer.named_padding.startswith("same")
    for size, axis in zip(node.spatial, example.axes, strict=True):
        if isinstance(size, int) or node.is_global:
            small = range(0) if isinstance(size, int) else range(1, 2)
            ranges.append(_Range(small, range(axis.size, axis.size + 1), axis.size))
            continue
        least = 1 if is_same else max(1, axis.span - axis.before - axis.after)
        large = (axis.span + 16) * axis.stride
        small = range(least, axis.span + 2 * axis.stride)
        fitting = 1 if is_same else axis.span - axis.before - axis.after
        period = range(large, large + axis.stride)
        ranges.append(_Range(small, period, period[fitting % axis.stride]))
    return ranges


def _along(ranges: list[_Range], index: int) -> dict[int, Sizes]:
    """Map each size to try on one axis to the sizes of all axes."""
    base, axis = [each.base for each in ranges], ranges[index]
    return {n: (*base[:index], n, *base[index + 1 :]) for n in (*axis.period, *axis.small)}


def trial_sizes(node: PoolNode) -> list[Sizes]:
    """List spatial sizes that stand for all that the model allows. Large ones come first.

    Each axis places its own windows, so one varies at a time. Then all vary together, since a
    runtime may choose its kernel by the whole input.
    """
    ranges = _ranges(node)
    # len() fails on a range that is longer than 2**63.
    count = sum(axis.small.stop - axis.small.start + len(axis.period) for axis in ranges)
    # A trial shortens its input to about one window and four strides.
    cells = math.prod(axis.small.stop + 2 * len(axis.period) for axis in ranges if axis.small)
    if count * cells > MAX_CELLS:
        return []
    periods = [axis.period for axis in ranges]
    trials = _together(periods)
    for index in range(len(ranges)):
        trials += _along(ranges, index).values()
    trials += _together([axis.small or axis.period for axis in ranges])
    return list(dict.fromkeys(trials))


def _together(axes: list[range]) -> list[Sizes]:
    steps = range(max(map(len, axes)))
    return [tuple(sizes[min(step, len(sizes) - 1)] for sizes in axes) for step in steps]


def describe_sizes(node: PoolNode, is_wrong: Mapping[Sizes, bool]) -> Iterator[str]:
    """Say for which of the open sizes a runtime is wrong, given the answer for each trial."""
    if not any(is_wrong.values()):
        yield "The input's size is open. What was compared is right at every size."
        return
    ranges, said = _ranges(node), False
    large = (s for s in is_wrong if all(n in a.period for n, a in zip(s, ranges, strict=True)))
    if all(is_wrong[sizes] for sizes in large):
        which = "every size" if all(is_wrong.values()) else "all but some small sizes"
        yield f"The input's size is open, and a runtime is wrong at {which}."
        return
    letters = [letter for letter in node.layout if letter not in "NC"]
    for index, (letter, symbol, axis) in enumerate(zip(letters, node.spatial, ranges, strict=True)):
        along = _along(ranges, index)
        bad = sorted(size for size, sizes in along.items() if is_wrong[sizes])
        if not bad or axis.base in bad:  # then this axis need not be the cause
            continue
        said, stride = True, len(axis.period)
        remainders = [size % stride for size in bad if size in axis.period]
        larger = range(axis.small.stop, axis.small.stop + _LISTED * stride)
        listed = [n for n in bad if n in axis.small]
        listed += [n for n in larger if n % stride in remainders][: max(1, _LISTED - len(listed))]
        name = f"{letter} ({symbol})" if symbol and symbol != letter else letter
        rule = f" and so on ({letter} % {stride} is {' or '.join(map(str, remainders))})"
        sizes = ", ".join(map(str, listed))
        yield f"A runtime is wrong when {name} is {sizes}{rule * bool(remainders)}."
    if not said:
        some = [size_text(sizes) for sizes, is_bad in is_wrong.items() if is_bad]
        yield f"A runtime is wrong at some sizes, such as {', '.join(some[:_LISTED])}."
