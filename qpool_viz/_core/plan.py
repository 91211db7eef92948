"""A layer under one dialect: its settled rules and its windows."""

import dataclasses
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from .conditions import LIMITS
from .dialect import Dialect, rules_for
from .errors import NotModelled, PoolError, Refused
from .inputs import Array
from .layer import Layer
from .layout import check_elements
from .rules import Lanes
from .windows import Axis, count_windows, lay_out, per_window, window_taps

MAX_TAPS = MAX_OUTPUTS = MAX_PADDING = 2**24
MAX_REACH = 2**60  # keeps every coordinate inside int64
_LARGEST_REMEMBERED = 2**15


@dataclass(frozen=True, eq=False)
class Plan:
    """All that kernels, traces and pictures need besides the values."""

    layer: Layer  # without the arguments that the dialect ignores
    dialect: Dialect
    rules: Mapping[str, Any]  # the dialect's, with conditions settled
    axes: tuple[Axis, ...]

    @cached_property
    def memo(self) -> dict[str, Any]:
        """A place for what others derive from this plan, and keep for as long as it lives."""
        return {}

    @cached_property
    def spatial(self) -> tuple[int, ...]:
        return tuple(axis.outputs for axis in self.axes)

    @cached_property
    def shape(self) -> tuple[int, ...]:
        return self._full_shape(self.spatial)

    @property
    def declared_shape(self) -> tuple[int, ...]:
        """The shape that the runtime announces, which a fault can set apart from `shape`."""
        if self.rules["declared_size"] == "computed" or len(self.axes) < 3:
            return self.shape
        depth = self.axes[0]
        size_rules = self.rules["floor_size"], self.rules["ceil_last_window"]
        axes = (dataclasses.replace(a, before=depth.before, after=depth.after) for a in self.axes)
        ceil_mode = self.layer.pool.ceil_mode
        return self._full_shape([count_windows(axis, ceil_mode, *size_rules)[0] for axis in axes])

    @property
    def counts_padding(self) -> bool:
        choice = self.rules["padding_counts"]
        return self.layer.pool.count_include_pad if choice == "if_asked" else choice == "always"

    @property
    def counts_overhang(self) -> bool:
        return self.counts_padding and self.rules["overhang_counts"] == "with_padding"

    def counted(self, axis: Axis) -> Array:
        """How many of each window's taps along one axis go into the divisor."""
        if self.counts_overhang:
            return np.full(axis.outputs, axis.kernel)
        return axis.padded if self.counts_padding else axis.samples

    def divisors(self) -> Array:
        if self.layer.pool.divisor_override is not None:
            return np.full(self.spatial, self.layer.pool.divisor_override)
        return per_window(map(self.counted, self.axes)).copy()

    def tap_counts(self) -> tuple[Array, Array, Array]:
        """Count the samples, the padding and the overhang of every window."""
        samples = per_window(axis.samples for axis in self.axes)
        padded = per_window(axis.padded for axis in self.axes)
        return samples, padded - samples, window_taps(self.axes) - padded

    def roundings(self) -> Iterator[tuple[range, str]]:
        """Yield each run of channels with the name of its rounding."""
        rounding, channels = self.rules["rounding"], self.layer.layout.size("C")
        if not isinstance(rounding, Lanes):
            yield range(channels), rounding
            return
        edge = channels - channels % rounding.width
        runs = (range(edge), rounding.vector), (range(edge, channels), rounding.leftover)
        yield from (run for run in runs if run[0])

    def rounding_of(self, channel: int) -> str:
        return next(name for channels, name in self.roundings() if channel in channels)

    def crop(self, outputs: Sequence[range]) -> "Plan":
        """Keep only a block of the outputs."""
        axes = tuple(axis.crop(kept) for axis, kept in zip(self.axes, outputs, strict=True))
        return dataclasses.replace(self, axes=axes)

    def _full_shape(self, spatial: Sequence[int]) -> tuple[int, ...]:
        layout = self.layer.layout
        return layout.join(layout.size("N"), layout.size("C"), spatial)


def make_plan(layer: Layer, dialect: Dialect) -> Plan:
    """Plan a layer that is to be computed, or raise the reason why it cannot be."""
    return _remembered(layer, dialect) or _plan(layer, dialect)


@lru_cache(maxsize=256)
def _remembered(layer: Layer, dialect: Dialect) -> Plan | None:
    # A plan holds arrays as long as its axes, so a very long one is not kept.
    plan = _plan(layer, dialect)
    return plan if math.prod(plan.spatial[:-1]) + plan.spatial[-1] <= _LARGEST_REMEMBERED else None


def _plan(layer: Layer, dialect: Dialect) -> Plan:
    plan = declare(layer, dialect)
    if plan.declared_shape != plan.shape:
        raise NotModelled(
            f"{dialect.label} declares the shape {plan.declared_shape} but computes "
            f"{plan.shape}. How that surfaced at run time was not observed."
        )
    return plan


def declare(layer: Layer, dialect: Dialect) -> Plan:
    """Plan a layer as far as shape inference does."""
    rules = rules_for(dialect, layer)
    layer = _without(layer, rules["ignores"])
    geometry = ("same_padding", "floor_size", "ceil_last_window", "overhang_side")
    plan = Plan(layer, dialect, rules, lay_out(layer, *(rules[name] for name in geometry)))
    _check_size(plan)
    _check_runtime(plan)
    _check_outputs(plan)
    return plan


def type_name(layer: Layer) -> str:
    """Name a layer's type as the `types` rule does."""
    return layer.dtype.name if layer.quant else "float"


def _without(layer: Layer, ignored: Sequence[str]) -> Layer:
    if not ignored:
        return layer
    neutral = {"ceil_mode": False, "dilation": 1, "divisor_override": None}
    pool = layer.pool.replace(**{name: neutral[name] for name in ignored if name in neutral})
    out_quant = layer.quant if "out_quant" in ignored else layer.out_quant
    return dataclasses.replace(layer, pool=pool, out_quant=out_quant)


def _check_size(plan: Plan) -> None:
    axes = plan.axes
    for what, amount, limit in (
        ("taps in a window", window_taps(axes), MAX_TAPS),
        ("cells of padding on one axis", max(a.before + a.after for a in axes), MAX_PADDING),
        ("outputs on one axis", max(plan.spatial), MAX_OUTPUTS),
        (
            "cells in a stride or a window",
            max(max(a.stride, a.span, a.dilation) for a in axes),
            MAX_REACH,
        ),
    ):
        if amount > limit:
            raise PoolError(
                f"{plan.layer.pool} on shape {plan.layer.layout.shape} has {amount:,} {what}, "
                f"past the limit of 2^{int(math.log2(limit))}. Use smaller settings."
            )
    if min(plan.spatial) > 0:
        check_elements("output", plan.shape)


def _check_runtime(plan: Plan) -> None:
    layer, label = plan.layer, plan.dialect.label
    for name in plan.rules["refuses"]:
        setting, applies = LIMITS[name]
        if applies(layer, plan.axes):
            raise Refused(f"{label} refuses {setting}.")
    if type_name(layer) not in plan.rules["types"]:
        raise NotModelled(
            f"{label} is modelled for {', '.join(plan.rules['types'])} input, "
            f"not for {type_name(layer)}."
        )
    for name in plan.rules["not_modelled"]:
        setting, applies = LIMITS[name]
        if applies(layer, plan.axes):
            raise NotModelled(f"{label} is not modelled for {setting}.")


def _check_outputs(plan: Plan) -> None:
    for letter, axis in zip(plan.layer.layout.spatial_letters, plan.axes, strict=True):
        if axis.outputs < 1:
            raise PoolError(
                f"No output on axis {letter}: the window spans {axis.span} cells, but the input "
                f"has {axis.size} and its padding {axis.before + axis.after}. "
                "Use a smaller kernel, or more padding."
            )
