"""One side of a scene: what a runtime gives for the plane on screen, or why it gives nothing."""

import contextlib
import itertools
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from qpool_viz._dialects.catalogue import CURRENT
from qpool_viz._dialects.dialect import Dialect
from qpool_viz._dialects.planning import make_plan
from qpool_viz._engine.layer import Layer
from qpool_viz._engine.plan import Plan
from qpool_viz._engine.reals import are_codes
from qpool_viz._explorer.worksheet import Worksheet
from qpool_viz.errors import NotModelled, PoolError
from qpool_viz.pools import differing_settings
from qpool_viz.quant import Array, Quant

from .schema import Index
from .state import State, Versus, written


@dataclass
class Side:
    label: str
    plan: Plan | None = None
    observed: Array | None = None  # the plane of an output that came without rules
    quant: Quant | None = None  # of its output
    error: str = ""
    advice: str = ""  # after an error
    block: list[range] = field(default_factory=list)  # the outputs in view
    sheet: Worksheet | None = None
    values: Array = field(default_factory=lambda: np.empty(0))

    @property
    def spatial(self) -> tuple[int, ...]:
        if self.plan:
            return self.plan.spatial
        return () if self.observed is None else self.observed.shape

    def has(self, index: Index) -> bool:
        return bool(self.spatial) and all(map(int.__lt__, index, self.spatial))

    def working(self, state: State, index: Index) -> tuple[Worksheet, int]:
        """Return a sheet that holds an output, in view or not, and its position there."""
        assert self.plan
        if self.sheet and index in self.sheet.indices:
            return self.sheet, self.sheet.indices.index(index)
        return Worksheet(state.plane, self.plan, state.channel, [range(i, i + 1) for i in index]), 0

    def work_out(self, state: State, block: Sequence[range]) -> None:
        """Compute a block of outputs, cut to those that exist."""
        self.block = [
            range(min(outputs.start, size - 1), min(outputs.stop, size))
            for outputs, size in zip(block, self.spatial, strict=False)
        ]
        if self.plan:
            self.sheet = Worksheet(state.plane, self.plan, state.channel, self.block)
            self.values = self.sheet.values
        elif self.observed is not None:
            self.values = self.observed[np.ix_(*self.block)].ravel()

    def by_index(self) -> dict[Index, float]:
        indices = itertools.product(*self.block) if self.block else ()
        return dict(zip(indices, self.values.tolist(), strict=True))


def both_sides(state: State) -> list[Side]:
    """Return the first side, and the second if there is one."""
    first, versus = _planned(state, state.dialect), state.versus
    if versus is None:
        return [first]
    if versus.observed is not None:
        return [first, _observed(state, versus)]
    second = _planned(state, versus.dialect or state.dialect, is_second=True)
    if versus.dialect is None:
        for side, settings in zip((first, second), _pool_names(state), strict=True):
            side.label = settings if side.label == "ideal" else f"{side.label} with {settings}"
            side.error = side.error and f"With {settings}: {side.error}"
    elif versus.label != versus.dialect.label:
        second.label = versus.label
    return [first, second]


def settings_apart(state: State) -> list[str]:
    """Name the settings in which the two sides differ now."""
    try:
        return differing_settings(state.pool, state.second_layer.pool, state.layer.rank)
    except PoolError:  # they were given for an input of another rank
        return list(state.changes)


def _pool_names(state: State) -> list[str]:
    if not (names := settings_apart(state)):
        return ["the first pool", "the second pool"]
    return [written(vars(state.pool), names), written(state.changes, names)]


def _planned(state: State, dialect: Dialect, *, is_second: bool = False) -> Side:
    try:
        layer = state.second_layer if is_second else state.layer
        plan = _plan(state, layer, dialect)
    except NotModelled as error:
        return Side(dialect.label, error=str(error), advice=_siblings(state, layer, dialect))
    except PoolError as error:
        return Side(dialect.label, error=str(error))
    return Side(plan.label, plan, quant=plan.layer.out_quant)


def _plan(state: State, layer: Layer, dialect: Dialect) -> Plan:
    plan = make_plan(layer, dialect)
    if plan.value_checks:  # only then is the whole input needed
        plan.check_values(state.values.x)
    return plan


def _siblings(state: State, layer: Layer, dialect: Dialect) -> str:
    """Name the dialects of the same release of a runtime that do give an output."""
    names = []
    for other in CURRENT:
        if other.version == dialect.version:
            with contextlib.suppress(PoolError):
                names.append(_plan(state, layer, other).dialect.name)
    return f"For this input on {dialect.version}, choose {' or '.join(names)}." if names else ""


def _observed(state: State, versus: Versus) -> Side:
    layout, observed = state.values.layout, np.asarray(versus.observed)
    has_shape = f"The observed output has shape {observed.shape}"
    if observed.ndim != len(layout.shape):
        return Side(
            versus.label, error=f"{has_shape}, but this input has {len(layout.shape)} axes."
        )
    planes = layout.to_planes(observed)
    if planes.shape[0] <= state.batch or planes.shape[1] <= state.channel:
        return Side(versus.label, error=f"{has_shape}, so it lacks this batch entry or channel.")
    quant = state.layer.out_quant if holds_codes(state, observed) else None
    return Side(versus.label, observed=planes[state.batch, state.channel], quant=quant)


def holds_codes(state: State, observed: Array) -> bool:
    """Unless a tool has said, integers are codes, and so are whole floats that lie near them."""
    quant, values = state.layer.out_quant, state.values
    if state.versus and state.versus.holds_codes is not None:
        return bool(quant) and state.versus.holds_codes
    if not (quant and values.quant) or observed.dtype.kind != "f":
        return bool(quant)
    return are_codes(observed, quant, values.quant.dequantize(values.x))
