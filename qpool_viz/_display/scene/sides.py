"""One side of a scene: what a runtime gives for the plane on screen, or why it gives nothing."""

import dataclasses
import itertools
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from qpool_viz._analysis.causes import Causes, in_words
from qpool_viz._analysis.difference import Prediction
from qpool_viz._analysis.worksheet import Index, Worksheet, real
from qpool_viz._core.dialect import Dialect
from qpool_viz._core.errors import PoolError
from qpool_viz._core.inputs import Array
from qpool_viz._core.plan import Plan, make_plan

from .state import State


@dataclass
class Side:
    label: str
    plan: Plan | None = None
    observed: Array | None = None  # the plane of an output that came without rules
    error: str = ""
    block: list[range] = field(default_factory=list)  # the outputs in view
    sheet: Worksheet | None = None
    values: Array = field(default_factory=lambda: np.empty(0))
    notes: dict[Index, str] = field(default_factory=dict)  # on the outputs that differ

    @property
    def spatial(self) -> tuple[int, ...]:
        if self.plan:
            return self.plan.spatial
        return () if self.observed is None else self.observed.shape

    def work_out(self, state: State, block: Sequence[range]) -> None:
        """Compute a block of outputs."""
        if self.plan:
            self.block = list(block)
            self.sheet = Worksheet(state.plane, self.plan, state.channel, block)
            self.values = self.sheet.values
        elif self.observed is not None:
            self.block = [_within(b, n) for b, n in zip(block, self.spatial, strict=True)]
            self.values = self.observed[np.ix_(*self.block)].ravel()

    def by_index(self) -> dict[Index, float]:
        return dict(zip(itertools.product(*self.block), self.values.tolist(), strict=True))


def sides_of(state: State) -> list[Side]:
    first, rival = _planned(state, state.dialect.label, state.dialect), state.rival
    if rival is None:
        return [first]
    if rival.dialect:
        changed = state.but(pool=state.pool.replace(**rival.changes)) if rival.changes else state
        return [first, _planned(changed, rival.label, rival.dialect)]
    planes = state.values.layout.to_planes(np.asarray(rival.observed))
    if planes.shape[0] <= state.batch or planes.shape[1] <= state.channel:
        return [first, Side(rival.label, error="The observed output has no such channel.")]
    return [first, Side(rival.label, observed=planes[state.batch, state.channel])]


def mark_differences(state: State, first: Side, second: Side) -> None:
    """Give every output that differs a sentence on the cause."""
    ours, theirs = first.by_index(), second.by_index()
    assert first.plan
    shared = [
        range(max(a.start, b.start), min(a.stop, b.stop))
        for a, b in zip(first.block, second.block, strict=True)
    ]
    indices, why = list(itertools.product(*shared)), _Why(state, first, second)
    unequal = []
    if indices:
        values = np.reshape([theirs[i] for i in indices], list(map(len, shared)))
        block = Prediction(
            state.plane, first.plan.plane(state.channel).crop(shared), compiled=False
        )
        unequal = block.difference(values).mask.ravel().tolist()
    for index in itertools.compress(indices, unequal):
        a, b = real(ours[index]), real(theirs[index])
        gives = f"{first.label} gives {a} and {second.label} gives {b}"
        first.notes[index] = second.notes[index] = _sentence(gives, why.value(index, theirs[index]))
    for side, other in ((first, second), (second, first)):
        for index in itertools.product(*side.block):
            if any(i >= n for i, n in zip(index, other.spatial, strict=True)):
                side.notes[index] = _sentence(f"Only {side.label} has this output", why.shape())


class _Why:
    """Finds the rules, or else the settings, that set two sides apart."""

    def __init__(self, state: State, first: Side, second: Side) -> None:
        self._state, self._block = state, second.block
        self._plans = (first.plan, second.plan) if first.plan and second.plan else None
        changes = state.rival.changes if state.rival else {}
        self._changes = ", ".join(f"{name}={value!r}" for name, value in changes.items())
        self._phrases: dict[tuple[str, ...], str] = {}
        if self._plans:
            pool = state.pool.replace(**changes)
            layer = dataclasses.replace(state.layer, pool=pool)
            self._values = Causes(layer, *self._plans, self._outputs)
            self._shapes = Causes(layer, *self._plans, lambda plan: plan.spatial)

    def value(self, index: Index, theirs: float) -> str:
        def is_theirs(outputs: dict[Index, float]) -> bool:
            return index in outputs and real(outputs[index]) == real(theirs)

        return self._words(self._values.needed(is_theirs)) if self._plans else ""

    def shape(self) -> str:
        plans = self._plans
        return self._words(self._shapes.needed(plans[1].spatial.__eq__)) if plans else ""

    def _outputs(self, plan: Plan) -> dict[Index, float]:
        side = Side("", plan)
        block = [_within(b, n) for b, n in zip(self._block, plan.spatial, strict=True)]
        side.work_out(self._state, block)
        return side.by_index()

    def _words(self, rules: list[str]) -> str:
        key = tuple(rules)
        if key not in self._phrases and self._plans:
            by_rule = in_words(rules, *self._plans, self._state.channel)
            by_setting = self._changes and f"the second side has {self._changes}"
            self._phrases[key] = "; ".join(filter(None, (by_setting, by_rule)))
        return self._phrases[key]


def _planned(state: State, label: str, dialect: Dialect) -> Side:
    try:
        plan = make_plan(state.layer, dialect)
        plan.plane(state.channel).check_values(state.plane)
    except PoolError as error:
        return Side(label, error=str(error))
    return Side(label, plan)


def _within(outputs: range, size: int) -> range:
    """Cut a block to an axis of `size` outputs, keeping at least one."""
    return range(min(outputs.start, size - 1), min(outputs.stop, size))


def _sentence(fact: str, cause: str) -> str:
    return f"{fact}, because {cause}." if cause else f"{fact}."
