"""A suspect is one thing that may be wrong, and a theory is a few suspects together."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

from qpool_viz._dialects.case import Case
from qpool_viz._dialects.dialect import Dialect
from qpool_viz._dialects.planning import make_plan
from qpool_viz._engine.difference import Prediction
from qpool_viz._engine.layer import Layer
from qpool_viz.errors import PoolError
from qpool_viz.quant import Quant, check_fits

Settings = Mapping[str, Any]
_QUANT_SETTINGS = ("scale", "zero_point", "out_scale", "out_zero_point")


@dataclass(frozen=True, eq=False)
class Suspect:
    """Changed `settings`, changed `rules`, or a whole `runtime`. It applies to any layer.

    In its words, `{was[name]}` is a setting as given, `{now[name]}` that setting as changed,
    `{rule[name]}` an expected rule, `{who}` the runtime or the kernel, and `{where}` the place
    for a fix.
    """

    cost: float  # how unlikely it is, from 1 for a flipped flag to 4 for an old runtime
    reason: str
    fix: str = ""
    settings: Settings | Callable[[Layer], Settings] = field(default_factory=dict)
    rules: Mapping[str, Any] = field(default_factory=dict)
    runtime: Dialect | None = None
    numbers: int = 0  # how many numbers were fitted to the data
    brief: str = ""  # stands for the reason, beside another that comes to the same

    def settings_for(self, layer: Layer) -> Settings:
        return self.settings(layer) if callable(self.settings) else self.settings


Theory = tuple[Suspect, ...]


def cost(theory: Theory) -> float:
    return sum(suspect.cost for suspect in theory)


def has_runtime(theory: Theory) -> bool:
    return any(suspect.runtime for suspect in theory)


def settings_of_layer(layer: Layer) -> dict[str, Any]:
    """Return the pool's settings, the pool itself, and the numbers of both quantizations."""
    settings = {**vars(layer.pool), "pool": layer.pool}
    for prefix, quant in ("", layer.quant), ("out_", layer.out_quant):
        settings |= {prefix + name: value for name, value in vars(quant).items()} if quant else {}
    return settings


def changed(layer: Layer, settings: Settings) -> Layer:
    if not settings:
        return layer
    pool, quant, out_quant = settings.get("pool", layer.pool), layer.quant, layer.out_quant
    if own := {k: v for k, v in settings.items() if k not in ("pool", *_QUANT_SETTINGS)}:
        pool = pool.replace(**own)
    if not settings.keys().isdisjoint(_QUANT_SETTINGS):
        numbers = [(settings_of_layer(layer) | dict(settings))[name] for name in _QUANT_SETTINGS]
        quant, out_quant = Quant(*numbers[:2]), Quant(*numbers[2:])
        for zero_point in numbers[1::2]:
            check_fits("Zero point", zero_point, layer.dtype)
    return Layer(layer.layout, pool, layer.dtype, quant, out_quant)


def under(case: Case, theory: Theory) -> tuple[Layer, Dialect]:
    """Return the layer and the dialect that a theory says were really run."""
    layer, dialect = case.layer, case.dialect
    for suspect in theory:
        layer = changed(layer, suspect.settings_for(layer))
    if runtime := next((suspect.runtime for suspect in theory if suspect.runtime), None):
        return layer, runtime
    rules = tuple(rule for suspect in theory for rule in suspect.rules.items())
    # A faulty kernel is not bound by what the expected runtime refuses.
    is_unbound = layer != case.layer and _runs(case.layer, dialect) and not _runs(layer, dialect)
    return layer, _variation(dialect, rules, is_unbound)


def predict(case: Case, theory: Theory) -> Prediction | None:
    """Plan a theory, unless it gives no output. The output is worked out when it is first read."""
    try:
        plan = make_plan(*under(case, theory), case.x)
    except PoolError:
        return None
    return Prediction(case.x, plan)


def _runs(layer: Layer, dialect: Dialect) -> bool:
    try:
        return bool(make_plan(layer, dialect))
    except PoolError:
        return False


@lru_cache(maxsize=1024)
def _variation(base: Dialect, rules: tuple[tuple[str, Any], ...], is_unbound: bool) -> Dialect:
    dialect = base.replace(**dict(rules)) if rules else base
    if is_unbound:
        name = f"{dialect.name}, without its limits"
        return dialect.replace(name=name, refuses=(), not_modelled=())
    return dialect
