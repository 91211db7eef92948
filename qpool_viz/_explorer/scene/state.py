"""Everything that decides a picture. Each change makes a new state."""

import dataclasses
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from numpy.typing import ArrayLike

from qpool_viz._dialects.catalogue import find_dialect
from qpool_viz._dialects.dialect import Dialect
from qpool_viz._dialects.planning import make_plan
from qpool_viz._engine.layer import Layer, read_input
from qpool_viz._engine.plan import Plan
from qpool_viz._engine.precision import Precision
from qpool_viz._printed import is_printed
from qpool_viz.errors import PoolError, is_sequence
from qpool_viz.pools import AnyPool, check_rank, differing_settings, read_pool
from qpool_viz.quant import Array, Quant, as_output, in_shape, quant_of

from .schema import Index, Pin
from .values import Type, Values, moved_to_type


@dataclass(frozen=True, eq=False)
class Versus:
    """The second side of a comparison: the pool with `changes`, under `dialect`, or a bare output.

    With no dialect and no output, it is a second pool under the first side's runtime.
    """

    label: str
    dialect: Dialect | None = None
    changes: Mapping[str, Any] = field(default_factory=dict)
    observed: Array | None = None
    # A tool that has judged this side says how, so that the picture agrees with its report.
    holds_codes: bool | None = None  # or else real values; None leaves it to the values
    precision: Precision | None = None  # without `holds_codes`, only what pasted text states
    tolerance: float = 0  # in codes if `holds_codes`, and otherwise in real units

    @property
    def is_pool(self) -> bool:
        return self.dialect is None and self.observed is None


@dataclass(frozen=True, eq=False)
class State:
    values: Values
    pool: AnyPool
    out_quant: Quant | None  # as it was set; `own_out_quant` is what applies
    dialect: Dialect
    versus: Versus | None = None
    batch: int = 0
    channel: int = 0
    pinned: Index | None = None  # a spatial output index; None is the first difference
    pin: Pin | None = None  # the cell last chosen by hand, which may be an input
    corner: Index | None = None  # of the viewport; None follows the pin
    anchor: Index | None = None  # the output around which those in view lie; None is `pinned`
    show_reals: bool = False
    show_gradients: bool = False  # in place of the input
    keep_codes: bool = False  # when the quantization changes; otherwise the real values stay
    out_type: Type | None = None  # the type that `out_quant` was set for, if not the input's own
    out_follows: frozenset[str] = frozenset()  # the parts of `out_quant` that follow the input's
    # The settings of the kinds of pool that were left, for the way back.
    other_settings: Mapping[str, Any] = field(default_factory=dict)
    # For each slider that has moved: where it stood, and the setting that this stood for.
    before_sliding: Mapping[str, tuple[int, Any]] = field(default_factory=dict)

    def replace(self, **changes: Any) -> "State":
        return dataclasses.replace(self, **changes)

    def at(self, index: Sequence[int]) -> "State":
        """Pin the output at a full index, and bring it into view."""
        batch, channel, spatial = self.values.layout.split(index)
        view = dict.fromkeys(("pin", "corner", "anchor"))
        return self.replace(batch=batch, channel=channel, pinned=spatial, **view)

    @cached_property
    def own_out_quant(self) -> Quant | None:
        """The output's quantization, unless it simply follows the input's."""
        values = self.values
        if not (values.quant and self.out_quant):
            return None
        set_for = self.out_type or values.source.array.dtype
        parts = vars(moved_to_type(self.out_quant, set_for, values.dtype))
        return Quant(**parts | {name: vars(values.quant)[name] for name in self.out_follows})

    @property
    def out_parts(self) -> dict[str, Any]:
        """The parts of the output's quantization that do not follow the input's."""
        parts = vars(self.own_out_quant) if self.own_out_quant else {}
        return {name: value for name, value in parts.items() if name not in self.out_follows}

    @cached_property
    def layer(self) -> Layer:
        values = self.values
        out_quant = self.own_out_quant or values.quant
        return Layer(values.layout, self.pool, values.dtype, values.quant, out_quant)

    @property
    def has_two_pools(self) -> bool:
        return bool(self.versus and self.versus.is_pool)

    @property
    def changes(self) -> dict[str, Any]:
        """The second side's own settings, of those that this kind of pool has."""
        changes = self.versus.changes if self.versus else {}
        return {name: value for name, value in changes.items() if name in vars(self.pool)}

    @cached_property
    def second_layer(self) -> Layer:
        pool = self.pool.replace(**self.changes)
        check_rank(pool, self.layer.rank, "the input has")
        return self.layer.replace(pool=pool)

    @cached_property
    def plane(self) -> Array:
        return self.values.part((self.batch, self.channel))

    def describe(self) -> str:
        values = self.values
        parts = f"{values.dtype} {values.layout.shape}", self.pool, values.quant, self.own_out_quant
        return ", ".join(str(part) for part in parts if part)

    def plan(self) -> Plan:
        return make_plan(self.layer, self.dialect, self.values.x)


def read_state(
    x: ArrayLike,
    pool: AnyPool,
    quant: Quant | None = None,
    out_quant: Quant | None = None,
    dialect: str | Dialect = "ideal",
    versus: object = None,
    layout: str | None = None,
) -> State:
    """Check the arguments of a public call. Whether the setting has an output is left open."""
    array, layer = read_input(x, pool, quant, out_quant, layout)
    if layer.quant and not out_quant and (own := quant_of(versus)) != layer.quant:
        out_quant = own
    state = State(Values.of(array, layer), layer.pool, out_quant, find_dialect(dialect), None)
    return state.replace(versus=read_versus(versus, array.ndim, out_quant or layer.quant, state, x))


def read_versus(
    versus: Any, ndim: int, out_quant: Quant | None, state: State | None = None, x: object = None
) -> Versus | None:
    if versus is None or isinstance(versus, Versus):
        return versus
    if state and (isinstance(versus, AnyPool) or callable(versus)):  # as PyTorch's layers are
        return _second_pool(versus, state)
    if not (is_sequence(versus) or is_printed(versus)):
        dialect = find_dialect(versus)
        return Versus(dialect.label, dialect)
    observed = as_output(versus, out_quant, "versus")
    if state and observed.ndim < ndim:
        observed = in_shape(observed, state.plan().shape)
    if observed.ndim != ndim or not observed.size:
        raise PoolError(
            f"An output for versus= needs the input's {ndim} axes, got shape {observed.shape}."
        )
    return Versus("observed", observed=observed.copy(), precision=Precision.stated_by(x, versus))


def _second_pool(given: object, state: State) -> Versus:
    (pool, own_rank), rank = read_pool(given), state.layer.rank
    if type(pool) is not type(state.pool):
        raise PoolError(
            f"versus={pool} is another kind of pool than {state.pool}. Two pools side by side "
            "must be of one kind, so open an explorer for each."
        )
    if own_rank not in (None, rank):
        raise PoolError(f"The layer in versus= pools {own_rank} axes, but the input has {rank}.")
    check_rank(pool, rank, "the input has")
    state.layer.replace(pool=pool).check_size()
    names = differing_settings(state.pool, pool, rank)
    label = written(vars(pool), names) or "the same pool"
    return Versus(label, changes={name: vars(pool)[name] for name in names})


def written(settings: Mapping[str, Any], names: Iterable[str]) -> str:
    """Write some of a pool's settings as its constructor takes them."""
    return ", ".join(f"{name}={settings[name]!r}" for name in names)
