"""What may have gone wrong: mistakes in the settings, changed rules, and other runtimes."""

import itertools
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import numpy as np

from qpool_viz._core.dialect import Dialect, choices_for
from qpool_viz._core.layer import Layer
from qpool_viz._core.pool import Pair
from qpool_viz._core.rules import CHOICES, choice_of, describe
from qpool_viz._core.windows import Axis, place_windows, window_taps
from qpool_viz._runtimes.catalogue import DIALECTS

_SHAPE_SETTINGS = ("kernel_size", "stride", "dilation", "padding", "ceil_mode")
_SHAPE_RULES = ("ceil_last_window", "floor_size", "same_padding")


@dataclass(frozen=True)
class Suspect:
    """One cause: changed `settings`, changed `rules`, or a whole `runtime`."""

    reason: str
    fix: str = ""
    settings: Mapping[str, Any] = field(default_factory=dict)
    rules: Mapping[str, Any] = field(default_factory=dict)
    runtime: Dialect | None = None
    kind: str = ""  # names the same mistake on another layer

    @property
    def complexity(self) -> int:
        """How much it takes to say: a runtime is two rules' worth, float32 arithmetic between."""
        if self.runtime:
            return 4
        return (
            2
            if choice_of("rounding", self.rules.get("rounding", "half_even")).behaviour.is_exact
            else 3
        )

    @property
    def can_reshape(self) -> bool:
        touched = {*self.settings, *self.rules}
        return bool(self.runtime) or not touched.isdisjoint(_SHAPE_SETTINGS + _SHAPE_RULES)

    def goes_with(self, other: "Suspect") -> bool:
        if self.runtime or other.runtime:
            return bool(self.settings or other.settings)
        return {*self.settings, *self.rules}.isdisjoint({*other.settings, *other.rules})


Theory = tuple[Suspect, ...]


def under(theory: Theory, layer: Layer, base: Dialect) -> tuple[Layer, Dialect]:
    """Return the layer and the dialect that a theory says were really run."""
    settings = {name: value for suspect in theory for name, value in suspect.settings.items()}
    rules = tuple(rule for suspect in theory for rule in suspect.rules.items())
    dialect = next((s.runtime for s in theory if s.runtime), _variation(base, rules))
    pool = layer.pool.replace(**settings) if settings else layer.pool
    return Layer(layer.layout, pool, layer.dtype, layer.quant, layer.out_quant), dialect


def runtimes() -> list[Suspect]:
    return [Suspect(d.label, runtime=d, kind=name) for name, d in DIALECTS.items()]


def mistakes(layer: Layer) -> Iterator[Suspect]:
    """Yield each common mistake that changes this layer's settings."""
    pool, axes = layer.pool, place_windows(layer)
    for flag in ("count_include_pad", "ceil_mode"):
        if (meant := getattr(pool, flag, None)) is None:
            continue
        fix = f"Set {flag}={meant} where the observed output is made."
        yield Suspect(f"{flag} is {not meant}, not {meant}", fix, {flag: not meant}, kind=flag)
    if layer.divisor_override is not None:
        fix = f"Multiply each output by its own divisor over {layer.divisor_override}."
        yield Suspect(
            "divisor_override is ignored", fix, {"divisor_override": None}, kind="override"
        )
    if layer.requantizes:
        fix = "Requantize after the pool, or give the output the input's quantization."
        reason = "the output quantization is ignored"
        yield Suspect(reason, fix, rules={"ignores": ("out_quant",)}, kind="out_quant")
    for reason, settings in _geometry_mistakes(axes) if layer.kind != "adaptive" else ():
        mistake = Suspect(reason, settings=settings)
        if _explicit(place_windows(under((mistake,), layer, DIALECTS["ideal"])[0])) != _explicit(
            axes
        ):
            meant = ", ".join(f"{name}={_explicit(axes)[name]}" for name in settings)
            fix = f"Pass {meant} explicitly, in the order that the runtime expects."
            yield Suspect(reason, fix, settings, kind=reason)


def rule_changes(layer: Layer, base: Dialect) -> Iterator[Suspect]:
    """Yield each other choice of each rule that can matter for this layer's type."""
    rules = choices_for(base, layer)
    for rule in filter(_can_matter(layer), CHOICES):
        for choice in CHOICES[rule]:
            if choice not in (rules[rule], "input_type", "ignored"):
                fix = f"Use a kernel that {describe(rule, rules[rule])}."
                reason = f"the runtime {describe(rule, choice)}"
                yield Suspect(reason, fix, rules={rule: choice}, kind=f"{rule}={choice}")


def pairs(suspects: list[Suspect]) -> Iterator[Theory]:
    """Yield the pairs that can be combined, with those that need a runtime last."""
    combined = (pair for pair in itertools.combinations(suspects, 2) if pair[0].goes_with(pair[1]))
    yield from sorted(combined, key=lambda pair: any(suspect.runtime for suspect in pair))


@lru_cache(maxsize=1024)
def _variation(base: Dialect, rules: tuple[tuple[str, Any], ...]) -> Dialect:
    return base.replace(**dict(rules)) if rules else base


def _explicit(axes: tuple[Axis, ...]) -> dict[str, Any]:
    return {
        "kernel_size": tuple(axis.kernel for axis in axes),
        "stride": tuple(axis.stride for axis in axes),
        "dilation": tuple(axis.dilation if axis.kernel > 1 else 1 for axis in axes),
        "padding": tuple((axis.before, axis.after) for axis in axes),
    }


def _geometry_mistakes(axes: tuple[Axis, ...]) -> Iterator[tuple[str, dict[str, Any]]]:
    explicit = _explicit(axes)
    pads: tuple[Pair, ...] = explicit["padding"]
    flat = [before for before, _ in pads] + [after for _, after in pads]
    paddings = {
        "the two ends of the padding are swapped": tuple(pair[::-1] for pair in pads),
        "the padding's axes are swapped": pads[::-1],
        "the padding is SAME, with the odd cell after (upper)": "same_upper",
        "the padding is SAME, with the odd cell before (lower)": "same_lower",
        "the padding is ignored": 0,
        "ONNX's flat padding list is read as pairs": tuple(zip(flat[::2], flat[1::2], strict=True)),
        "the padding before is used at both ends": tuple(before for before, _ in pads),
        "the padding after is used at both ends": tuple(after for _, after in pads),
        "the first axis's padding is used on every axis": pads[:1] * len(pads),
    }
    yield from ((reason, {"padding": padding}) for reason, padding in paddings.items())
    yield "the kernel's axes are swapped", {"kernel_size": explicit["kernel_size"][::-1]}
    yield "the stride's axes are swapped", {"stride": explicit["stride"][::-1]}
    if sum(value != value[::-1] for value in explicit.values()) > 1:
        yield "the axes of every setting are swapped", {k: v[::-1] for k, v in explicit.items()}
    yield "the stride is 1, as ONNX's default is", {"stride": 1}
    yield (
        "the stride is the kernel size, as PyTorch's default is",
        {"stride": explicit["kernel_size"]},
    )
    yield "dilation is ignored", {"dilation": 1}


def _can_matter(layer: Layer) -> Callable[[str], bool]:
    # `mistakes` covers padding_counts, and declared_size alters no output.
    idle = {"padding_counts", "declared_size"}
    if layer.kind != "max":
        idle |= {"max_padding", "empty_max"}
    if layer.quant is None:
        idle |= {"padding_fill", "overhang_fill", "accumulator", "rounding", "overflow"}
    else:
        idle |= {"empty_window", "nan_samples"}
        limits = np.iinfo(layer.dtype)
        if window_taps(place_windows(layer)) * (limits.max - limits.min) < 2**15:
            idle.add("accumulator")
    return lambda rule: rule not in idle
