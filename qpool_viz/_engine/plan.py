"""A layer under one dialect: the behaviour of its rules, and its windows."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from qpool_viz import kernels
from qpool_viz.errors import NotModelled
from qpool_viz.geometry import Axes, Axis, Runs, WindowRules
from qpool_viz.quant import Array

from .average import Rounding, Steps, Sums, average, counted_taps, divisors
from .layer import ClipBounds, Layer, Layout
from .maximum import MaxRules, maximum
from .rounding import Lanes


@dataclass(frozen=True, eq=False)
class Bug:
    """A mistake in a kernel's code that no other rule describes. `diagnose` finds these."""

    words: str
    run: Callable[..., Any]  # from the input, the plan without the bug, and a way to run plans
    stays_in_plane: bool = True  # whether each channel can still be worked out alone

    def __repr__(self) -> str:
        return repr(self.words)


@dataclass(frozen=True)
class Rules(WindowRules, MaxRules):
    """The behaviour of every rule, for one layer."""

    bug: Bug | None = None
    # The output size that shape inference announces, where a bug sets it apart from the real one.
    declared_size: Callable[[Axes, Layer, WindowRules], list[int]] | None = None
    clip_bounds: ClipBounds | None = None  # where it is not `layer.bounds_to_codes`


@dataclass(frozen=True, eq=False)
class Plan:
    """All that kernels, traces and pictures need besides the values."""

    layer: Layer  # without the settings that the dialect ignores
    dialect: Any  # the `Dialect` that made this plan; the engine uses only its label
    choices: Mapping[str, Any]  # each rule's value for this layer, by name
    rules: Rules  # their behaviour; of a `Lanes` rounding, that of the leftover channels
    axes: Axes
    shape: tuple[int, ...]  # of the output
    ignored: tuple[str, ...] = ()  # the settings that were given and have no effect
    vector_rounding: Rounding | None = None  # of a `Lanes` rounding, that of the whole vectors
    value_checks: tuple[Callable[[Array, "Plan"], None], ...] = ()  # each may raise NotModelled

    @cached_property
    def spatial(self) -> tuple[int, ...]:
        return tuple(axis.outputs for axis in self.axes)

    @property
    def runs(self) -> list[Runs]:
        return [axis.runs for axis in self.axes]

    @property
    def declared_shape(self) -> tuple[int, ...]:
        """The shape that the runtime announces, which a bug can set apart from `shape`."""
        if self.rules.declared_size is None:
            return self.shape
        spatial = self.rules.declared_size(self.axes, self.layer, self.rules)
        return self.layer.layout.resized(spatial).shape

    @property
    def label(self) -> str:
        note = self.choices["note"]
        return f"{self.dialect.label} ({note})" if note else self.dialect.label

    @property
    def notes(self) -> list[str]:
        """Say which of the given settings have no effect."""
        effects = {"out_quant": ", so its codes keep the input's scale and zero point"}
        return [f"{self.dialect.label} ignores {n} here{effects.get(n, '')}." for n in self.ignored]

    @property
    def counts_padding(self) -> bool:
        if self.layer.kind != "average":
            return False
        return self.rules.padding_counts(self.layer.count_include_pad)

    @property
    def counts_overhang(self) -> bool:
        return self.counts_padding and self.rules.overhang_counts

    def counted(self, axis: Axis) -> Array:
        """Count the taps along one axis that go into each window's divisor."""
        return counted_taps(axis, self.layer, self.rules)

    def divisors(self) -> Array:
        return divisors(self.axes, self.layer, self.rules).copy()

    @cached_property
    def shared_divisors(self) -> Array:  # only a block's plan keeps these, so they are few
        return self.divisors()

    def steps(self, planes: Array, rules: Rules, add: Sums | None = None) -> Steps:
        """Run the operator on some channels of an N, C, spatial array."""
        if self.layer.kind == "max":
            return maximum(planes, self.axes, self.layer, rules)
        return average(
            planes, self.axes, self.shared_divisors, self.layer, rules, add or kernels.sums
        )

    @cached_property
    def channel_runs(self) -> list[tuple[slice, Rules]]:
        """List each run of channels that rounds alike, with its rules."""
        channels = self.layer.layout.size("C")
        if self.vector_rounding is None:
            return [(slice(0, channels), self.rules)]
        in_vectors = channels - channels % self.choices["rounding"].width
        vector_rules = dataclasses.replace(self.rules, rounding=self.vector_rounding)
        runs = [(slice(0, in_vectors), vector_rules), (slice(in_vectors, channels), self.rules)]
        return [(run, rules) for run, rules in runs if run.start < run.stop]

    def plane(self, channel: int) -> "Plan":
        """Return the plan for one channel alone, whose input has only the spatial axes."""
        layout, rounding = self.layer.layout, self.choices["rounding"]
        bug = self.rules.bug
        if bug and not bug.stays_in_plane:
            raise NotModelled(
                f"One channel cannot be shown alone for a kernel that {bug.words}. "
                "Compute the whole output, and pass it to qv.explore as versus=."
            )
        run, rules = next(found for found in self.channel_runs if channel < found[0].stop)
        if isinstance(rounding, Lanes):
            rounding = rounding.leftover if run.stop % rounding.width else rounding.vector
        layer = self.layer.replace(layout=Layout(layout.spatial_letters, layout.spatial))
        choices = {**self.choices, "rounding": rounding}
        return dataclasses.replace(
            self,
            layer=layer,
            choices=choices,
            rules=rules,
            shape=self.spatial,
            vector_rounding=None,
        )

    def crop(self, outputs: Sequence[range]) -> "Plan":
        """Keep only a block of the outputs."""
        axes = tuple(axis.crop(kept) for axis, kept in zip(self.axes, outputs, strict=True))
        shape = self.layer.layout.resized([len(kept) for kept in outputs]).shape
        return dataclasses.replace(self, axes=axes, shape=shape)

    def check_values(self, x: Array) -> None:
        """Raise if the runtime is not modelled for these values."""
        for check in self.value_checks:
            check(self.layer.layout.to_planes(x), self)
