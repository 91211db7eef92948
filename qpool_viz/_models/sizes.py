"""Sizes: those that the user gives, and those to try where a model leaves them open."""

import itertools
import math
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from qpool_viz._core.errors import PoolError
from qpool_viz._core.inputs import is_sequence, whole_number
from qpool_viz._runtimes.importing import PoolNode

Sizes = tuple[int, ...]
COMPUTED_AXES = "its axes are computed, and it may be a global pool"
MAX_TRIALS = 2000
_LISTED = 5


def size_text(sizes: Iterable[object]) -> str:
    return " × ".join(map(str, sizes))


def given_sizes(name: str, value: object) -> list[int]:
    entries = list(value) if is_sequence(value) else [value]  # type: ignore[call-overload]
    sizes = [whole_number(f"A size of {name!r}", entry, least=1) for entry in entries]
    if max(sizes, default=0) >= 2**63:
        raise PoolError(f"A size of {name!r} must fit 64 bits, got {max(sizes)}.")
    return sizes


def layout_of_reduction(axes: Iterable[int], rank: int | None) -> str | None:
    """Return the layout in which these are the spatial axes of an image or a volume, if any."""
    listed = [int(axis) for axis in axes]
    rank = rank or len(listed) + 2
    if rank not in (4, 5):
        return None
    letters, reduced = "DHW"[5 - rank :], sorted(axis % rank for axis in listed)
    if reduced == list(range(2, rank)):
        return f"NC{letters}"
    return f"N{letters}C" if reduced == list(range(1, rank - 1)) else None


class _Range(NamedTuple):
    """The sizes to try on one axis. For large ones, only the remainder by the stride counts."""

    small: range
    period: range


def _ranges(node: PoolNode) -> list[_Range]:
    ranges = []
    example = node.resized([size if isinstance(size, int) else 7 for size in node.spatial])
    is_same = example.layer.named_padding.startswith("same")
    for size, axis in zip(node.spatial, example.axes, strict=True):
        if isinstance(size, int) or node.is_global:
            ranges.append(_Range(range(0), range(axis.size, axis.size + 1)))
            continue
        least = 1 if is_same else max(1, axis.span - axis.before - axis.after)
        large = (axis.span + 16) * axis.stride
        small = range(least, axis.span + 2 * axis.stride)
        ranges.append(_Range(small, range(large, large + axis.stride)))
    return ranges


def trial_sizes(node: PoolNode) -> list[Sizes]:
    """List spatial sizes that stand for all that the model allows. Large ones come first."""
    ranges = _ranges(node)
    periods = [axis.period for axis in ranges]
    if math.prod(map(len, periods)) * (1 + sum(len(axis.small) for axis in ranges)) > MAX_TRIALS:
        return []
    trials = list(itertools.product(*periods))
    for index, axis in enumerate(ranges):
        trials += itertools.product(*periods[:index], axis.small, *periods[index + 1 :])
    smalls = [axis.small or axis.period for axis in ranges]
    for step in range(max(map(len, smalls))):
        trials.append(tuple(sizes[min(step, len(sizes) - 1)] for sizes in smalls))
    return list(dict.fromkeys(trials))


def describe_sizes(node: PoolNode, differs: Mapping[Sizes, bool]) -> Iterator[str]:
    """Say for which of the open sizes the runtimes differ, given the answer for each trial."""
    if not any(differs.values()):
        yield "The input's size is open, and the runtimes that were compared agree at every size."
        return
    ranges, said = _ranges(node), False
    periods = [axis.period for axis in ranges]
    if all(map(differs.__getitem__, itertools.product(*periods))):
        which = "every size" if all(differs.values()) else "all but some small sizes"
        yield f"The input's size is open, and runtimes differ at {which}."
        return
    letters = [letter for letter in node.layout if letter not in "NC"]
    for index, (letter, symbol, axis) in enumerate(zip(letters, node.spatial, ranges, strict=True)):
        before, after = periods[:index], periods[index + 1 :]
        bad = [
            size
            for size in (*axis.small, *axis.period)
            if all(map(differs.__getitem__, itertools.product(*before, [size], *after)))
        ]
        if not bad:
            continue
        said, stride = True, len(axis.period)
        remainders = [size % stride for size in bad if size in axis.period]
        larger = range(axis.small.stop, axis.small.stop + _LISTED * stride)
        listed = [n for n in bad if n in axis.small]
        listed += [n for n in larger if n % stride in remainders][: max(1, _LISTED - len(listed))]
        name = f"{letter} ({symbol})" if symbol and symbol != letter else letter
        rule = f" and so on ({letter} % {stride} is {' or '.join(map(str, remainders))})"
        sizes = ", ".join(map(str, listed))
        yield f"Runtimes differ when {name} is {sizes}{rule * bool(remainders)}."
    if not said:
        some = [size_text(sizes) for sizes, is_bad in differs.items() if is_bad]
        yield f"Runtimes differ at some sizes, such as {', '.join(some[:_LISTED])}."
