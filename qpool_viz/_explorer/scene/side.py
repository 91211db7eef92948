"""One side of a scene: what a runtime gives for the plane on screen, or why it gives nothing."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from qpool_viz._dialects.dialect import Dialect
from qpool_viz._dialects.planning import make_plan
from qpool_viz._engine.plan import Plan
from qpool_viz._explorer.worksheet import Worksheet
from qpool_viz.errors import PoolError
from qpool_viz.quant import Array, Quant

from .schema import Index
from .state import State, Versus


@dataclass
class Side:
    label: str
    plan: Plan | None = None
    observed: Array | None = None  # the plane of an output that came without rules
    quant: Quant | None = None  # of its output
    error: str = ""
    block: list[range] = field(default_factory=list)  # the outputs in view
    sheet: Worksheet | None = None
    values: Array = field(default_factory=lambda: np.empty(0))

    @property
    def spatial(self) -> tuple[int, ...]:
        if self.plan:
            return self.plan.spatial
        return () if self.observed is None else self.observed.shape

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
    """Return the first runtime's side, and the second's if there is one."""
    first, versus = _planned(state, state.dialect, {}), state.versus
    if versus is None:
        return [first]
    if versus.dialect is None:
        return [first, _observed(state, versus)]
    second = _planned(state, versus.dialect, dict(versus.changes))
    if versus.label != versus.dialect.label:
        second.label = versus.label
    return [first, second]


def _planned(state: State, dialect: Dialect, changes: dict[str, object]) -> Side:
    try:
        layer = state.layer.replace(pool=state.pool.replace(**changes))
        plan = make_plan(layer, dialect)
        if plan.value_checks:  # only then is the whole input needed
            plan.check_values(state.values.x)
    except PoolError as error:
        return Side(dialect.label, error=str(error))
    return Side(plan.label, plan, quant=plan.layer.out_quant)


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
    if not (np.isfinite(observed) & (observed == np.rint(observed))).all():
        return False
    typical_real = values.quant.dequantize(values.x).mean()
    typical_code = typical_real / quant.scale + quant.zero_point
    return bool(abs(observed.mean() - typical_code) < abs(observed.mean() - typical_real))
