"""Make the plan for a layer under a dialect, or say why the runtime gives no output."""

import math
from collections.abc import Sequence
from functools import lru_cache

from qpool_viz._engine.layer import Layer
from qpool_viz._engine.plan import Plan, Rules
from qpool_viz._engine.rounding import Lanes
from qpool_viz.errors import NotModelled, Refused
from qpool_viz.geometry import check_outputs, place_windows
from qpool_viz.quant import Array

from .dialect import Dialect, choices_for
from .rules import CHOICES, HAVE_ADAPTIVE_MAX, LIMITS, Limit, choice_of

_LARGEST_REMEMBERED = 2**15
_NEUTRAL = {"ceil_mode": False, "dilation": 1, "divisor_override": None}


def make_plan(layer: Layer, dialect: Dialect, x: Array | None = None) -> Plan:
    """Plan a layer that is to be computed, on the values `x` if given, or raise why not."""
    plan = _remembered(layer, dialect, id(dialect)) or plan_shapes(layer, dialect)
    if plan.rules.declared_size and plan.declared_shape != plan.shape:
        raise NotModelled(
            f"{dialect.label} declares the shape {plan.declared_shape} but computes "
            f"{plan.shape}. How that surfaced at run time was not observed."
        )
    if x is not None and plan.value_checks:
        plan.check_values(x)
    return plan


@lru_cache(maxsize=256)
def _remembered(layer: Layer, dialect: Dialect, identity: int) -> Plan | None:
    # An equal dialect is not enough: its rounding may be another object, which has changed since.
    # A plan holds arrays as long as its axes, so a very long one is not kept.
    plan = plan_shapes(layer, dialect)
    return plan if math.prod(plan.spatial[:-1]) + plan.spatial[-1] <= _LARGEST_REMEMBERED else None


def plan_shapes(layer: Layer, dialect: Dialect) -> Plan:
    """Plan a layer as far as shape inference does, without asking whether it then runs."""
    if layer.kind not in dialect.kinds:
        raise NotModelled(
            f"{dialect.label} is not modelled for {layer.kind} pools, such as {layer.pool}: it was "
            f"measured on {' and '.join(dialect.kinds)} pools only. Choose another dialect."
        )
    if layer.kind == "max" and layer.is_adaptive and dialect.version not in HAVE_ADAPTIVE_MAX:
        raise NotModelled(
            f"{dialect.label} is not modelled for adaptive max pools. Choose ideal or pytorch."
        )
    choices = choices_for(dialect, layer)
    values = {rule: choices[rule] for rule in CHOICES}
    vector_rounding = None
    lanes = values["rounding"]
    if isinstance(lanes, Lanes):
        values["rounding"] = lanes.leftover
        vector_rounding = choice_of("rounding", lanes.vector).behaviour
    chosen = {rule: choice_of(rule, value) for rule, value in values.items()}
    rules = Rules(**{rule: choice.behaviour for rule, choice in chosen.items()})
    checks = tuple(choice.check for choice in chosen.values() if choice.check)
    ignored: tuple[str, ...] = ()
    if choices["ignores"]:
        layer, ignored = _without(layer, choices["ignores"])
    if rules.clip_bounds and layer.clip:
        layer = layer.replace(clip_bounds=rules.clip_bounds)
    axes = place_windows(layer.layout.spatial, layer.pool, rules)
    layer.check_size(axes)
    shape = layer.layout.resized([axis.outputs for axis in axes]).shape
    plan = Plan(layer, dialect, choices, rules, axes, shape, ignored, vector_rounding, checks)
    _check_runtime(plan)
    check_outputs(axes, layer.layout.spatial_letters)
    return plan


def _without(layer: Layer, names: Sequence[str]) -> tuple[Layer, tuple[str, ...]]:
    """Take ignored settings out of a layer, and name those that it had."""
    given = vars(layer.pool)
    neutral = {name: _NEUTRAL[name] for name in names if name in given}
    ignored = [n for n, value in neutral.items() if given[n] not in (value, (value,) * layer.rank)]
    layer = layer.replace(pool=layer.pool.replace(**neutral))
    if "out_quant" in names and layer.requantizes:
        layer = layer.replace(out_quant=layer.quant, clip_quant=layer.out_quant)
        ignored.append("out_quant")
    return layer, tuple(ignored)


def _check_runtime(plan: Plan) -> None:
    layer, label = plan.layer, plan.dialect.label
    for name in plan.choices["refuses"]:
        limit = LIMITS[name]
        if limit.applies(layer, plan.axes):
            raise Refused(*_explain(f"{label} refuses", limit, layer))
    if layer.type_name not in plan.choices["types"]:
        raise NotModelled(
            f"{label} is modelled for {', '.join(plan.choices['types'])} input, "
            f"not for {layer.type_name}. Choose another type or dialect."
        )
    for name in plan.choices["not_modelled"]:
        limit = LIMITS[name]
        if limit.applies(layer, plan.axes):
            raise NotModelled(*_explain(f"{label} is not modelled for", limit, layer))


def _explain(opening: str, limit: Limit, layer: Layer) -> tuple[str, str, str]:
    """Name a limit, quote the settings that break it, and say what to do."""
    layout = layer.layout
    facts = vars(layer) | vars(layer.pool) | {"shape": layout.shape, "layout": layout.letters}
    quoted = ", ".join(f"{name}={facts[name]}" for name in limit.shows.split() if name in facts)
    return f"{opening} {limit.words}.", f"This layer has {quoted or layer.pool}.", limit.advice
