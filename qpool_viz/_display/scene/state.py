"""Everything that decides a picture. Each change makes a new state."""

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from numpy.typing import ArrayLike

from qpool_viz._core.dialect import Dialect
from qpool_viz._core.errors import PoolError
from qpool_viz._core.inputs import Array, as_array, is_sequence
from qpool_viz._core.layer import Layer, read_input
from qpool_viz._core.plan import Plan, make_plan
from qpool_viz._core.pool import Pool
from qpool_viz._core.quant import Quant
from qpool_viz._runtimes.catalogue import find_dialect

from .values import Values


@dataclass(frozen=True, eq=False)
class Rival:
    """The second side of a comparison: a dialect with some settings changed, or a bare output."""

    label: str
    dialect: Dialect | None = None
    changes: Mapping[str, Any] = field(default_factory=dict)
    observed: Array | None = None


@dataclass(frozen=True, eq=False)
class State:
    values: Values
    pool: Pool
    out_quant: Quant | None
    dialect: Dialect
    rival: Rival | None = None
    batch: int = 0
    channel: int = 0
    pinned: tuple[int, ...] | None = None  # a spatial output index
    corner: tuple[int, ...] | None = None  # of the viewport; None follows the pinned output
    show_reals: bool = False
    keep_codes: bool = False  # when the quantization changes; otherwise the real values stay

    def but(self, **changes: Any) -> "State":
        return dataclasses.replace(self, **changes)

    def at(self, index: Sequence[int]) -> "State":
        """Pin the output at a full index, and bring it into view."""
        batch, channel, spatial = self.values.layout.split(index)
        return self.but(batch=batch, channel=channel, pinned=spatial, corner=None)

    @cached_property
    def layer(self) -> Layer:
        values = self.values
        out_quant = values.quant and (self.out_quant or values.quant)
        return Layer(values.layout, self.pool, values.dtype, values.quant, out_quant)

    @cached_property
    def plane(self) -> Array:
        return self.values.plane(self.batch, self.channel)

    def plan(self) -> Plan:
        return make_plan(self.layer, self.dialect, self.values.x)


def read_state(
    x: ArrayLike,
    pool: Any,
    quant: Quant | None = None,
    out_quant: Quant | None = None,
    dialect: str | Dialect = "ideal",
    versus: object = None,
    layout: str | None = None,
) -> State:
    """Check the arguments of a public call. Whether the setting has an output is left open."""
    array, layer = read_input(x, pool, quant, out_quant, layout)
    rival = read_rival(versus, array.ndim)
    return State(Values.of(array, layer), pool, out_quant, find_dialect(dialect), rival)


def read_rival(versus: Any, ndim: int) -> Rival | None:
    if versus is None or isinstance(versus, Rival):
        return versus
    if not is_sequence(versus):
        dialect = find_dialect(versus)
        return Rival(dialect.label, dialect)
    observed = as_array(versus, "versus")
    if observed.ndim != ndim or not observed.size:
        raise PoolError(
            f"An output for versus= needs the input's {ndim} axes, got shape {observed.shape}."
        )
    return Rival("observed", observed=observed.copy())
