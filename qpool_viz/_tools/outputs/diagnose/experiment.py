"""Run theories on other inputs, to merge those that are the same and tell the rest apart."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from qpool_viz._dialects.case import Case
from qpool_viz._engine.difference import Prediction
from qpool_viz._tools.outputs.cases.generator import Generator
from qpool_viz.geometry import window_taps
from qpool_viz.quant import Array

from .theory import Theory, predict

_TRIES, _MOST_WORK = 24, 2**21


@dataclass(frozen=True, eq=False)
class Experiment:
    """Run `x` through the same layer. `outputs` holds what each match predicts, or None."""

    x: Array
    outputs: list[Array | None]


def alike(theories: Sequence[Theory], cases: Iterable[Case]) -> list[list[Theory]]:
    """Group the theories that predict the same output for every case."""
    groups = [list(theories)] if theories else []
    for case in cases:
        if len(groups) == len(theories):
            break
        groups = [part for group in groups for part in _split(group, case)]
    return sorted(groups, key=lambda group: theories.index(group[0]))


def _split(theories: list[Theory], case: Case) -> list[list[Theory]]:
    if len(theories) == 1:
        return [theories]
    parts: list[tuple[Prediction | None, list[Theory]]] = []
    for theory in theories:
        ours = predict(case, theory)
        for theirs, part in parts:
            if not ours.difference(theirs.output) if ours and theirs else ours is theirs:
                part.append(theory)
                break
        else:
            parts.append((ours, [theory]))
    return [part for _, part in parts]


def tell_apart(case: Case, theories: Sequence[Theory], first: int) -> Experiment | None:
    """Return the plainest input among those that best separate the `first` theories."""
    best, most = None, 1
    for trial in experiments(case):
        # The expected output is a rival too: an input on which nothing is wrong tells little.
        parts = _split([(), *theories[:first]], trial)
        if len(parts) > most and len([part for part in parts if part != [()]]) > 1:
            best, most = trial, len(parts)
        if most > len(theories[:first]):
            break
    if best is None:
        return None
    predictions = (predict(best, theory) for theory in theories)
    return Experiment(best.x, [found.output if found else None for found in predictions])


def experiments(case: Case) -> Iterator[Case]:
    """Yield the layer with other inputs, starting with small ones of round numbers."""
    layout, axes, draw = case.layer.layout, case.layer.axes, Generator(0)
    for attempt in range(_TRIES):
        # The last axis grows to give more ties. Some runtimes change their way at 16 channels.
        sizes = [min(a.span, a.size) + draw.between(0, min(a.stride, 4)) for a in axes]
        if case.layer.is_adaptive:
            sizes = [axis.outputs + draw.between(0, 3) for axis in axes]
        sizes[-1] += min(axes[-1].stride, 4) * (attempt // 6) ** 2
        if attempt % 12 == 11:
            sizes = [min(axis.size, 2 * axis.span + 32) for axis in axes]
        channels = min(layout.size("C"), {5: 2, 10: 19, 15: 47, 20: 70}.get(attempt, 1))
        if (
            attempt > 1
            and channels * math.prod(sizes) * min(window_taps(axes), math.prod(sizes)) > _MOST_WORK
        ):
            continue
        shape = layout.join(1, channels, sizes)
        yield case.replace(x=_values(case, shape, draw, attempt))


def _values(case: Case, shape: tuple[int, ...], draw: Generator, attempt: int) -> Array:
    dtype = case.x.dtype
    if attempt >= 14 and attempt % 3:  # rare differences need every digit
        return draw.values(shape, dtype)
    if case.quant is None:
        return (10 * draw.integers(shape, -9 * (attempt % 2), 9)).astype(dtype)
    limits = np.iinfo(dtype)
    if attempt % 2:
        step = 10 if dtype.itemsize == 1 else 1000
        return (step * draw.integers(shape, -(-limits.min // step), limits.max // step)).astype(
            dtype
        )
    near = draw.integers(shape, -4, 4) + case.quant.zero_point  # ties of both signs
    return np.asarray(near.clip(limits.min, limits.max), dtype)
