"""Solve the equation of the output's size for a kernel size, a stride or a padding."""

import dataclasses
import itertools
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from typing import Any

from qpool_viz._engine.layer import Layer
from qpool_viz.geometry import same_padding, slide

from .suspects import explicit, restore
from .theory import Suspect

_MOST_SOLUTIONS = 8  # for one number on one axis
_SECOND_NUMBERS = range(9)  # when two numbers change, one is taken from here and one is solved


def fitted_windows(layer: Layer, outputs: Sequence[int]) -> Iterator[Suspect]:
    """Yield the settings near the given ones that have these output sizes."""
    if layer.is_adaptive:
        if tuple(outputs) != tuple(axis.outputs for axis in layer.axes):
            yield _suspect({"output_size": tuple(outputs)})
        return
    given, seen = explicit(layer), []
    for settings in _Solver(layer, outputs).solutions():
        changes = {name: value for name, value in settings.items() if value != given[name]}
        if changes and changes not in seen:
            seen.append(changes)
            yield _suspect(changes)


def _suspect(settings: dict[str, Any]) -> Suspect:
    uneven = sum(len(set(entries)) > 1 for entries in settings.values())
    reason = ", and ".join(f"{name} is {{now[{name}]}}, not {{was[{name}]}}" for name in settings)
    cost = 1.1 + 0.6 * len(settings) + 0.3 * uneven
    return Suspect(cost, reason, restore(*settings), settings, numbers=len(settings))


class _Solver:
    def __init__(self, layer: Layer, outputs: Sequence[int]) -> None:
        self.layer, self.axes, self.outputs = layer, layer.axes, outputs
        self.mode = vars(layer.pool)["padding"]

    def solutions(self) -> Iterator[dict[str, Any]]:
        rank = len(self.axes)
        yield from self._per_axis("kernel", "kernel_size")
        yield from self._per_axis("stride", "stride")
        yield from self._per_axis("dilation", "dilation")
        yield from self._paddings()
        for number in _SECOND_NUMBERS:
            pads = {"padding": ((number, number),) * rank}
            for kernel in self._on_every_axis("kernel", before=number, after=number):
                if 2 * number <= kernel:
                    yield {"kernel_size": (kernel,) * rank, **pads}
            if all(2 * number <= axis.span for axis in self.axes):
                for stride in self._on_every_axis("stride", before=number, after=number):
                    yield {"stride": (stride,) * rank, **pads}
            for kernel in self._on_every_axis("kernel", stride=number + 1):
                yield {"kernel_size": (kernel,) * rank, "stride": (number + 1,) * rank}

    def _solve(self, index: int, names: Sequence[str], **fixed: int) -> range:
        """Return the values that give an axis its size. The size is monotonic in each setting."""
        axis, grows = self.axes[index], names[0] in ("before", "after")
        is_same = self.mode in ("same_upper", "same_lower") and not (grows or "before" in fixed)

        def excess(value: int) -> int:
            numbers: dict[str, Any] = fixed | dict.fromkeys(names, value)
            tried = dataclasses.replace(axis, **numbers)
            if is_same:
                before, after = same_padding(tried, self.mode == "same_lower")
                tried = dataclasses.replace(tried, before=before, after=after)
            outputs = slide(tried, self.layer.ceil_mode).outputs
            return (outputs - self.outputs[index]) * (1 if grows else -1)

        values = range(not grows, 2 * axis.size + axis.before + axis.after + 2)
        return values[bisect_left(values, 0, key=excess) : bisect_left(values, 1, key=excess)]

    def _nearest(self, values: range, given: int) -> range:
        """Where the size leaves a setting nearly free, keep to the values around the given one."""
        start = min(given - values.start - _MOST_SOLUTIONS // 2, len(values) - _MOST_SOLUTIONS)
        return values[max(0, start) :][:_MOST_SOLUTIONS]

    def _on_every_axis(self, name: str, **fixed: int) -> range:
        solved = [self._solve(index, [name], **fixed) for index in range(len(self.axes))]
        shared = range(max(r.start for r in solved), min(r.stop for r in solved))
        return self._nearest(shared, getattr(self.axes[0], name))

    def _per_axis(self, name: str, setting: str) -> Iterator[dict[str, Any]]:
        given = [getattr(axis, name) for axis in self.axes]
        solved = [self._nearest(self._solve(i, [name]), value) for i, value in enumerate(given)]
        yield from ({setting: (value,) * len(given)} for value in self._on_every_axis(name))
        yield from ({setting: entries} for entries in _combined(solved, given))

    def _paddings(self) -> Iterator[dict[str, Any]]:
        solved = []
        for index, axis in enumerate(self.axes):
            even = [(pad, pad) for pad in self._solve(index, ["before", "after"])]
            uneven = [
                (before, after)
                for before in range(min(axis.span, _MOST_SOLUTIONS))
                for after in self._solve(index, ["after"], before=before)[:2]
                if after < axis.span
            ]
            solved.append(list(dict.fromkeys(even[:_MOST_SOLUTIONS] + uneven)))
        shared = [pair for pair in solved[0] if all(pair in pairs for pairs in solved)]
        yield from ({"padding": (pair,) * len(solved)} for pair in shared)
        given = [(axis.before, axis.after) for axis in self.axes]
        yield from ({"padding": entries} for entries in _combined(solved, given))


def _combined(solved: Sequence[Sequence[Any]], given: Sequence[Any]) -> list[tuple[Any, ...]]:
    """Take one solution for each axis, starting with the ways that change the fewest axes."""

    def changes(entries: tuple[Any, ...]) -> int:
        return sum(entry != own for entry, own in zip(entries, given, strict=True))

    return sorted(itertools.product(*solved), key=changes)[: 3 * _MOST_SOLUTIONS]
