"""The known suspects: mistakes in the settings, changed rules, code bugs and other runtimes."""

import dataclasses
import math
from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import Any

import numpy as np

from qpool_viz._dialects.catalogue import CURRENT, DIALECTS
from qpool_viz._dialects.dialect import Dialect
from qpool_viz._dialects.rules import CHOICES, choice_of, describe
from qpool_viz._engine.average import Accumulator
from qpool_viz._engine.layer import Layer
from qpool_viz._engine.plan import Bug
from qpool_viz.errors import PoolError
from qpool_viz.geometry import Axes, has_padding, window_taps
from qpool_viz.pools import AdaptiveMaxPool, MaxPool, Pool

from . import bugs
from .theory import Settings, Suspect, changed, settings_of_layer

LINES = {"N": "batch item", "C": "channel", "D": "depth slice", "H": "row", "W": "column"}
_COMMON_CHOICES = ("with_padding", "code_zero", "keep", "zero", "half_up", "half_away", "wrap")
# The ideal choice, "clamps the result to its type", is no advice against these.
_OVERFLOW_FIXES = {
    "lowest_float": "In the kernel, start each maximum at -inf.",
    "nan_to_lowest": "In the kernel, let a NaN sample win the maximum.",
    "clamp_infinity": "In the kernel, do not clamp floats unless the pool has a clip.",
    "truncate": "Convert the input to floats before the pool, and keep the output in floats.",
}


def restore(*names: str) -> str:
    """Word the fix for settings that arrived changed."""
    changes = (f"{name} from {{now[{name}]}} back to {{was[{name}]}}" for name in names)
    return f"In {{where}}, change {' and '.join(changes)}."


def line_name(layer: Layer, axis: int) -> str:
    """Say what one step along an axis of an N, C, spatial array is called."""
    letter = ("NC" + layer.layout.spatial_letters)[axis]
    return "position" if axis > 1 and layer.rank == 1 else LINES[letter]


@cache
def runtimes() -> dict[str, Suspect]:
    return {
        name: Suspect(
            3.5 if dialect in CURRENT else 4, f"it runs on {dialect.label}", runtime=dialect
        )
        for name, dialect in DIALECTS.items()
    }


def known_suspects(layer: Layer, choices: Settings) -> Iterator[Suspect]:
    """Yield what could change the output of a layer that runs by these choices of rules."""
    axes = layer.axes
    effect = _effect(layer)
    for suspect in _mistakes(layer.kind, layer.is_adaptive, layer.quant is not None):
        try:
            if _effect(changed(layer, suspect.settings_for(layer))) != effect:
                yield suspect
        except PoolError:
            continue
    for rule in filter(_can_matter(layer, axes), CHOICES):
        for name, choice in CHOICES[rule].items():
            is_idle = rule == "accumulator" and not _can_show(choice.behaviour, layer)
            is_idle |= name == "lowest_float" and layer.kind != "max"
            if name not in (choices[rule], "ignored") and not (choice.check or is_idle):
                yield _rule_change(rule, name, choices["overflow"])
    if choices["ignores"]:
        yield _HONOURS_ALL
    if layer.kind == "average" and not layer.count_include_pad:
        yield _WHOLE_KERNEL
    for likelihood, value, fix in _code_bugs(layer, axes):
        yield code_bug(likelihood, value, fix)


@cache
def code_bug(cost: float, value: Any, fix: str, numbers: int = 0, brief: str = "") -> Suspect:
    rules = {"bug" if isinstance(value, Bug) else "rounding": value}
    reason, fix = f"the kernel {value.words}", f"In the kernel, {fix}."
    return Suspect(cost, reason, fix, rules=rules, numbers=numbers, brief=brief)


@cache
def _rule_change(rule: str, name: str, expected_overflow: str) -> Suspect:
    cost = 1.1 if name in _COMMON_CHOICES else 1.4
    if rule == "rounding" and not choice_of(rule, name).behaviour.is_exact:
        cost = 2.3  # float32 or fixed-point steps, as only some runtime takes them
    if name == getattr(Dialect, rule):
        cost = 1.05
    fix = f"Change the kernel so that it {{rule[{rule}]}}."
    words = describe(rule, name)
    if rule == "overflow" and expected_overflow == "clamp":
        fix = _OVERFLOW_FIXES.get(name, fix)
    if rule == "overflow" and name == "clamp" and expected_overflow != "wrap":
        kept = "fractions" if expected_overflow == "truncate" else "infinity and NaN"
        words = f"lets {kept} reach the output"
    return Suspect(cost, f"{{who}} {words}", fix, rules={rule: name})


_HONOURS_ALL = Suspect(
    1.4,
    "{who} honours a setting that the expected runtime ignores",
    "Take that setting out of the model.",
    rules={"ignores": ()},
)
_WHOLE_KERNEL = Suspect(
    1.3,
    "{who} always divides by the full kernel size, counting both padding and overhang",
    "In the kernel, divide by the number of taps that count in each window.",
    {"count_include_pad": True},
    {"overhang_counts": "with_padding"},
)


def _effect(layer: Layer) -> tuple[Any, ...]:
    """Return what matters of a layer, so that settings that come to the same compare equal."""
    windows = [(a.taps(0), a.taps(a.outputs - 1), a.outputs, a.after) for a in layer.axes]
    counting = layer.count_include_pad, layer.divisor_override
    return layer.kind == "max", windows, counting, layer.clip, layer.quant, layer.out_quant


def explicit(layer: Layer) -> dict[str, Any]:
    axes = layer.axes
    return {
        "kernel_size": tuple(axis.kernel for axis in axes),
        "stride": tuple(axis.stride for axis in axes),
        "dilation": tuple(axis.dilation for axis in axes),
        "padding": tuple((axis.before, axis.after) for axis in axes),
    }


@cache
def _mistakes(kind: str, is_adaptive: bool, is_quantized: bool) -> list[Suspect]:
    of_codes = list(_quant_mistakes()) if is_quantized else []
    if is_adaptive:
        return [*_adaptive_mistakes(kind), *of_codes]
    found = list(_window_mistakes())
    for flag in ["count_include_pad", "ceil_mode"] if kind == "average" else ["ceil_mode"]:
        for value in (False, True):
            reason = f"{flag} is {value}, not {not value}"
            found.append(Suspect(1, reason, restore(flag), {flag: value}))
    if kind == "average":
        fix = "Multiply each output by its own divisor over {was[divisor_override]}."
        found.append(Suspect(1.2, "divisor_override is ignored", fix, {"divisor_override": None}))
    fix = "Clamp the output to {was[clip]} in a step of its own, after the pool."
    found.append(Suspect(1.2, "the clip is ignored", fix, {"clip": None}))
    return found + of_codes


def _quant_mistakes() -> Iterator[Suspect]:
    def taking(**sources: str) -> Callable[[Layer], Settings]:
        return lambda layer: {k: settings_of_layer(layer)[v] for k, v in sources.items()}

    yield Suspect(
        1.2,
        "the output quantization is ignored, so the output has the input's scale {was[scale]} "
        "and zero point {was[zero_point]}",
        "Requantize after the pool, or give the output the input's quantization.",
        taking(out_scale="scale", out_zero_point="zero_point"),
    )
    for name in ("scale", "zero_point"):
        words, out = name.replace("_", " "), f"out_{name}"
        reason = f"the output {words} is {{now[{out}]}}, not {{was[{out}]}}: it is the input's"
        yield Suspect(1.3, reason, restore(out), taking(**{out: name}))
        swapped = taking(**{out: name, name: out})
        yield Suspect(
            1.8, f"the input and output {words}s are swapped", restore(name, out), swapped
        )


def _window_mistakes() -> Iterator[Suspect]:
    def mistake(cost: float, reason: str, **changes: Callable[[Any], Any]) -> Suspect:
        def settings(layer: Layer) -> Settings:
            given = explicit(layer)
            return {name: change(given[name]) for name, change in changes.items()}

        return Suspect(cost, reason, restore(*changes), settings)

    def reverse(entries: Any) -> Any:
        return entries[::-1]

    def as_pairs(pads: Any) -> Any:
        return np.transpose(pads).reshape(-1, 2).tolist()

    paddings: dict[str, Callable[[Any], Any]] = {
        "the padding is ignored": lambda pads: 0,
        "the two ends of the padding are swapped": lambda pads: tuple(map(reverse, pads)),
        "the padding's axes are swapped": reverse,
        "the padding is SAME, with the odd cell after (upper)": lambda pads: "same_upper",
        "the padding is SAME, with the odd cell before (lower)": lambda pads: "same_lower",
        "the padding before is used at both ends": lambda pads: [pair[0] for pair in pads],
        "the padding after is used at both ends": lambda pads: [pair[1] for pair in pads],
        "ONNX's flat padding list is read as pairs": as_pairs,
    }
    yield from (mistake(1.5, reason, padding=change) for reason, change in paddings.items())
    for name in ("kernel_size", "stride", "padding"):
        noun = name.removesuffix("_size")
        if name != "padding":
            yield mistake(1.5, f"the {noun}'s axes are swapped", **{name: reverse})
        reason = f"the first axis's {noun} is used on every axis"
        yield mistake(1.6, reason, **{name: lambda entries: entries[:1] * len(entries)})
    every = dict.fromkeys(("kernel_size", "stride", "dilation", "padding"), reverse)
    swapped = mistake(1.6, "the axes of every setting are swapped", **every)
    yield dataclasses.replace(swapped, fix="In {where}, reverse the axes of every setting.")
    yield mistake(1.3, "dilation is ignored", dilation=lambda dilation: 1)
    yield mistake(
        1.5, "the stride is 1, not {was[stride]}: ONNX's default", stride=lambda stride: 1
    )
    yield Suspect(
        1.5,
        "the stride is {now[stride]}, not {was[stride]}: the kernel size, PyTorch's default",
        restore("stride"),
        lambda layer: {"stride": vars(layer.pool)["kernel_size"]},
    )


def _adaptive_mistakes(kind: str) -> Iterator[Suspect]:
    fix = "Use the adaptive windows, from floor(i*n/m) to ceil((i+1)*n/m)."
    if kind == "max":
        yield from _fixed_kernels(1.2, MaxPool, "a fixed kernel", fix)
        return
    yield from _fixed_kernels(
        1.2, Pool, "a fixed kernel", f"{fix} qv.rewrite builds them from fixed kernels."
    )
    # Without PyTorch's module, the caller has no way to say that the pool takes maxima.
    yield Suspect(
        1.4,
        "it is an adaptive max pool, and not an average",
        "If you meant a max pool, nothing is wrong: qv.max_pool gives this output.",
        lambda layer: {"pool": AdaptiveMaxPool(vars(layer.pool)["output_size"])},
    )
    yield from _fixed_kernels(1.5, MaxPool, "it is a max pool, and a fixed kernel", fix)


def _fixed_kernels(cost: float, pool: Any, subject: str, fix: str) -> Iterator[Suspect]:
    def substitute(kernel: Callable[[int, int], int], layer: Layer) -> Settings:
        sizes = [(axis.size, axis.outputs) for axis in layer.axes]
        return {"pool": pool([kernel(*size) for size in sizes], [n // m for n, m in sizes])}

    formulas: dict[str, Callable[[int, int], int]] = {
        "stride = n // m and kernel = n - (m-1)*(n//m)": lambda n, m: n - (m - 1) * (n // m),
        "kernel = stride = n // m": lambda n, m: n // m,
    }
    for rank, (formula, kernel) in enumerate(formulas.items()):
        reason = f"{subject} stands in for the adaptive pool: {{now[pool]}}, from {formula}"
        yield Suspect(cost + rank / 10, reason, fix, partial(substitute, kernel))


def _code_bugs(layer: Layer, axes: Axes) -> Iterator[tuple[float, Any, str]]:
    """Yield each bug that this layer could show, with its cost and its fix."""
    dtype, letters = layer.dtype.name, layer.layout.letters
    if layer.is_adaptive:
        yield 1.3, bugs.ENDS_ROUNDED_DOWN, "end window i at ceil((i+1)*n/m)"
    else:
        yield from _border_bugs(layer, axes)
    if layer.layout.size("C") > 1:
        rest = letters.replace("C", "")
        taken = "N" * ("N" in rest) + "C" + rest.strip("N") if letters[-1] == "C" else rest + "C"
        for cost, *sides in (1.6, True, True), (1.9, True, False), (1.9, False, True):
            yield cost, bugs.swaps_layout(letters, taken, *sides), f"index both as {letters}"
    if layer.quant:
        for cost, throughout in (1.6, True), (1.65, False):
            yield cost, bugs.misreads_sign(dtype, throughout), f"declare the codes as {dtype}"
    if layer.kind == "max":
        fix = "start each maximum at -inf or the lowest code"
        yield 1.3, bugs.starts_at(0, "code 0" if layer.quant else "0"), fix
        if not layer.quant:
            yield 1.4, bugs.starts_at(2.0**-126, "FLT_MIN, the smallest positive float"), fix
        if layer.dtype == np.float64:  # as a list or a text is read; float32 has a rule for it
            yield 1.4, bugs.STARTS_AT_LOWEST_FLOAT32, "start each maximum at -inf"
    elif layer.quant:
        yield from _arithmetic_bugs(layer)
    elif all(axis.dilation == 1 for axis in axes):
        yield 1.85, bugs.RUNNING_SUM, "add up each window afresh"


def _arithmetic_bugs(layer: Layer) -> Iterator[tuple[float, Any, str]]:
    for centred, extra in (True, 0.0), (False, 0.05):
        fix = (
            "subtract half from a negative sum, where you add it to a positive one. "
            "To agree on ties too, see that it {rule[rounding]}"
        )
        yield 1.5 + extra, bugs.adds_half(True, centred), fix
        yield 1.6 + extra, bugs.adds_half(False, centred), fix
        for cost, direction in (1.6, "down"), (1.7, "toward_zero"), (2.0, "half_even"):
            fix = "add the samples in a wide integer first, and divide once"
            yield cost + extra, bugs.divides_each(direction, centred), fix
    if layer.dtype.itemsize == 1:
        yield 1.6, bugs.adds_in(layer.dtype.name), "add in int32"


def _border_bugs(layer: Layer, axes: Axes) -> Iterator[tuple[float, Any, str]]:
    is_padded, overhangs = has_padding(axes), any(a.overhang for a in axes)
    if is_padded and layer.count_include_pad:
        for bug in bugs.COUNTS_ONE_END:
            yield 1.45, bug, "count the padding at both ends of each axis"
    if any(axis.before for axis in axes):
        yield 2.0, bugs.STARTS_AT_ZERO, "start a window at output * stride - padding"
    yield 2.3, bugs.LOOPS_TOO_FAR, "loop while k < kernel_size"
    if layer.kind == "max" and overhangs:
        for is_real_zero in (True, False):
            yield 1.45, bugs.zero_outside(is_real_zero), "skip the taps outside the input"
    # These copy the padded input, which a huge padding would make too large.
    padded = math.prod(a.before + a.size + a.after + a.overhang for a in axes)
    if (is_padded or overhangs) and padded <= 1024 + 27 * math.prod(layer.layout.spatial):
        fix = "skip the taps outside the input"
        if layer.count_include_pad:
            fix = "fill the padding with real zero, and skip the overhang"
        for mode, cost in ("edge", 1.6), ("reflect", 1.9):
            for into_overhang in (False, True)[: 1 + overhangs]:
                for if_counted in (False, True)[: 1 + layer.count_include_pad]:
                    bug = bugs.fills_padding(mode, into_overhang, if_counted)
                    yield cost + (into_overhang + if_counted) / 50, bug, fix
    every = tuple(range(layer.rank))
    fix = "read a tap if and only if 0 <= index < size"
    for chosen in dict.fromkeys([every, *((axis,) for axis in every)]):
        lines = " and ".join(line_name(layer, axis + 2) for axis in chosen)
        for end in ("first", "last"):
            yield 1.8, bugs.misses_edge(end, chosen, lines, True), fix
            if layer.kind != "max":
                yield 1.85, bugs.misses_edge(end, chosen, lines, False), fix
            if layer.count_include_pad and not is_padded:
                yield 1.85, bugs.leaves_edge_out(end, chosen, lines), fix
        if any(axes[i].end > axes[i].size for i in chosen):
            for into_overhang in (False, True)[: 1 + overhangs]:
                yield 1.8, bugs.reads_past_end(chosen, lines, into_overhang), fix


def _can_show(narrow: Accumulator | None, layer: Layer) -> bool:
    if narrow is None:
        return True
    taps = window_taps(layer.axes)
    if layer.quant:
        return bool(narrow.error_on_codes) and taps > 128 * (layer.dtype.itemsize == 1)
    # NumPy has no bfloat16, so such a sum takes a step of Python for each tap.
    return bool(narrow.sum_of_reals) and (narrow.type == "float16" or taps <= 2**14)


def _can_matter(layer: Layer, axes: Axes) -> Callable[[str], bool]:
    is_max, has_codes = layer.kind == "max", layer.quant is not None
    is_padded, overhangs = has_padding(axes), any(a.overhang for a in axes)
    has_empty = layer.ceil_mode or not all(a.outputs < 1 or a.counts.samples.all() for a in axes)
    rounds = has_codes and (not is_max or layer.requantizes)
    matters = {
        "ceil_last_window": layer.ceil_mode,
        "floor_size": any(axis.room < 0 for axis in axes),
        "declared_size": False,  # it alters no output
        "bug": False,  # its choices have no names, and come from `_code_bugs`
        "same_padding": bool(layer.named_padding),
        "overhang_side": layer.ceil_mode,
        "padding_counts": False,  # the flipped flag covers it
        "overhang_counts": not is_max and (overhangs or layer.ceil_mode),
        "padding_fill": has_codes and not is_max and is_padded,
        "overhang_fill": has_codes and not is_max and layer.ceil_mode,
        "empty_window": not is_max and has_empty,
        "nan_samples": not has_codes,
        "accumulator": not is_max,
        "rounding": rounds,
        "max_padding": is_max and is_padded,
        "empty_max": is_max and has_empty,
        "clip_bounds": has_codes and bool(layer.clip),
    }
    return lambda rule: matters.get(rule, True)
