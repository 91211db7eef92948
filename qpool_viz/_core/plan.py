"""A layer under one dialect: its rules and its windows, checked against every limit."""

import dataclasses
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

from .average import Steps, Sums, average, counted_taps, divisors
from .dialect import Dialect, choices_for, label_for
from .errors import NotModelled, PoolError, Refused
from .inputs import Array
from .layer import Layer, check_limits
from .layout import Layout
from .maximum import Maxima, maximum
from .rules import CHOICES, LIMITS, Lanes, Limit, Rules, choice_of
from .windows import Axes, Axis, windows

_LARGEST_REMEMBERED = 2**15
_NEUTRAL = {"ceil_mode": False, "dilation": 1, "divisor_override": None}


@dataclass(frozen=True, eq=False)
class Plan:
    """All that kernels, traces and pictures need besides the values."""

    layer: Layer  # without the settings that the dialect ignores
    dialect: Dialect
    choices: Mapping[str, Any]  # each rule's value for this layer, by name
    rules: Rules  # their behaviour; of a `Lanes` rounding, that of the leftover channels
    axes: Axes
    shape: tuple[int, ...]  # of the output
    ignored: tuple[str, ...] = ()  # the settings that were given and have no effect
    memo: dict[str, Any] = dataclasses.field(default_factory=dict, init=False)  # for kernels

    @cached_property
    def spatial(self) -> tuple[int, ...]:
        return tuple(axis.outputs for axis in self.axes)

    @property
    def declared_shape(self) -> tuple[int, ...]:
        """The shape that the runtime announces, which a bug can set apart from `shape`."""
        if self.rules.declared_size is None:
            return self.shape
        spatial = self.rules.declared_size(self.axes, self.layer, self.rules)
        return self.layer.layout.resized(spatial).shape

    @property
    def label(self) -> str:
        return label_for(self.dialect, self.layer)

    @property
    def notes(self) -> list[str]:
        """Say which of the given settings have no effect."""
        effects = {"out_quant": ", so its codes keep the input's scale and zero point"}
        return [f"{self.dialect.label} ignores {n} here{effects.get(n, '')}." for n in self.ignored]

    @property
    def counts_padding(self) -> bool:
        return self.layer.kind == "average" and self.rules.padding_counts(
            self.layer.count_include_pad
        )

    @property
    def counts_overhang(self) -> bool:
        return self.counts_padding and self.rules.overhang_counts

    def counted(self, axis: Axis) -> Array:
        """Count the taps along one axis that go into each window's divisor."""
        return counted_taps(axis, self.layer, self.rules)

    def divisors(self) -> Array:
        return divisors(self.axes, self.layer, self.rules).copy()

    def steps(self, planes: Array, rules: Rules, add: Sums, largest: Maxima) -> Steps:
        """Run the operator on some channels of an N, C, spatial array."""
        if self.layer.kind == "max":
            return maximum(planes, self.axes, self.layer, rules, largest)
        return average(planes, self.axes, self.layer, rules, add)

    def channel_runs(self) -> Iterator[tuple[slice, Rules]]:
        """Yield each run of channels that rounds alike, with its rules."""
        rounding, channels = self.choices["rounding"], self.layer.layout.size("C")
        edge = channels - channels % rounding.width if isinstance(rounding, Lanes) else 0
        if edge:
            vector = choice_of("rounding", rounding.vector).behaviour
            yield slice(0, edge), dataclasses.replace(self.rules, rounding=vector)
        if edge < channels:
            yield slice(edge, channels), self.rules

    def plane(self, channel: int) -> "Plan":
        """Return the plan for one channel alone, whose input has only the spatial axes."""
        layout, rounding = self.layer.layout, self.choices["rounding"]
        if (bug := self.rules.bug) and not bug.stays_in_plane:
            raise NotModelled(
                f"One channel cannot be shown alone for a kernel that {bug.words}. "
                "Compute the whole output, and pass it to qv.explore as versus=."
            )
        run, rules = next(found for found in self.channel_runs() if channel < found[0].stop)
        if isinstance(rounding, Lanes):
            rounding = rounding.leftover if run.stop % rounding.width else rounding.vector
        layer = self.layer.replace(layout=Layout(layout.spatial_letters, layout.spatial))
        choices = {**self.choices, "rounding": rounding}
        return Plan(layer, self.dialect, choices, rules, self.axes, self.spatial, self.ignored)

    def crop(self, outputs: Sequence[range]) -> "Plan":
        """Keep only a block of the outputs."""
        axes = tuple(axis.crop(kept) for axis, kept in zip(self.axes, outputs, strict=True))
        shape = self.layer.layout.resized([len(kept) for kept in outputs]).shape
        return dataclasses.replace(self, axes=axes, shape=shape)

    def check_values(self, x: Array) -> None:
        """Raise if the runtime is not modelled for these values."""
        for check in self.value_checks:
            check(self.layer.layout.to_planes(x), self)

    @cached_property
    def value_checks(self) -> list[Any]:
        names = ((rule, self.choices[rule]) for rule in CHOICES if rule != "rounding")
        return [check for rule, name in names if (check := choice_of(rule, name).check)]


def make_plan(layer: Layer, dialect: Dialect, x: Array | None = None) -> Plan:
    """Plan a layer that is to be computed, on the values `x` if given, or raise why not."""
    plan = _remembered(layer, dialect) or plan_shapes(layer, dialect)
    if plan.rules.declared_size and plan.declared_shape != plan.shape:
        raise NotModelled(
            f"{dialect.label} declares the shape {plan.declared_shape} but computes "
            f"{plan.shape}. How that surfaced at run time was not observed."
        )
    if x is not None and plan.value_checks:
        plan.check_values(x)
    return plan


@lru_cache(maxsize=256)
def _remembered(layer: Layer, dialect: Dialect) -> Plan | None:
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
    choices = choices_for(dialect, layer)
    values = {rule: choices[rule] for rule in CHOICES}
    if isinstance(values["rounding"], Lanes):
        values["rounding"] = values["rounding"].leftover
    rules = Rules(**{rule: choice_of(rule, value).behaviour for rule, value in values.items()})
    layer, ignored = _without(layer, choices["ignores"]) if choices["ignores"] else (layer, ())
    if rules.clip_bounds and layer.clip:
        layer = layer.replace(clip_bounds=rules.clip_bounds)
    axes = windows(layer.layout.spatial, layer.pool, rules)
    check_limits(layer, axes)
    shape = layer.layout.resized([axis.outputs for axis in axes]).shape
    plan = Plan(layer, dialect, choices, rules, axes, shape, ignored)
    _check_runtime(plan)
    for letter, axis in zip(layer.layout.spatial_letters, axes, strict=True):
        if axis.outputs < 1:
            raise PoolError(
                f"No output on axis {letter}: the window spans {axis.span} cells, but the input "
                f"has {axis.size} and its padding {axis.before + axis.after}. "
                "Use a smaller kernel, or more padding."
            )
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
    for limit in map(LIMITS.__getitem__, plan.choices["refuses"]):
        if limit.applies(layer, plan.axes):
            raise Refused(f"{label} refuses {_explain(limit, layer)}")
    if layer.type_name not in plan.choices["types"]:
        raise NotModelled(
            f"{label} is modelled for {', '.join(plan.choices['types'])} input, "
            f"not for {layer.type_name}. Choose another type or dialect."
        )
    for limit in map(LIMITS.__getitem__, plan.choices["not_modelled"]):
        if limit.applies(layer, plan.axes):
            raise NotModelled(f"{label} is not modelled for {_explain(limit, layer)}")


def _explain(limit: Limit, layer: Layer) -> str:
    """Name a limit, quote the settings that break it, and say what to do."""
    layout = layer.layout
    facts = vars(layer) | vars(layer.pool) | {"shape": layout.shape, "layout": layout.letters}
    quoted = ", ".join(f"{name}={facts[name]}" for name in limit.shows.split() if name in facts)
    return f"{limit.words}. This layer has {quoted or layer.pool}. {limit.advice}".strip()
