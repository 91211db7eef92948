"""The conditions, limits and rule choices that several runtimes share, or that any kernel may."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from qpool_viz._core.average import EmptyWindow, Rounding, Steps, Terms, clamp
from qpool_viz._core.errors import NotModelled
from qpool_viz._core.inputs import Array
from qpool_viz._core.layer import Layer
from qpool_viz._core.maximum import lowest
from qpool_viz._core.plan import Plan
from qpool_viz._core.pool import Pair
from qpool_viz._core.rules import CONDITIONS, LIMITS, Condition, Limit, add_choice, add_rounding
from qpool_viz._core.windows import Axes, Axis, place_windows, tap_counts, window_taps
from qpool_viz._kernels.choose import maxima

TO_EVEN = "{x}, ties to even"
ADD_ZERO_POINT = "{x} + {out_zero_point}"
USE_OTHER_SETTINGS = "Change the layer, or run it on the real runtime."
# A note for a dialect whose float32 steps are not known exactly, so that a code can be off by one.
UNCERTAIN_TIES = "ties may go either way"


def is_unpadded(layer: Layer) -> bool:
    return not any(axis.before or axis.after for axis in place_windows(layer))


def is_one_pixel(layer: Layer) -> bool:
    return math.prod(layer.layout.spatial) == 1


def named_padding(layer: Layer) -> str:
    """Return "valid", "same_upper" or "same_lower", or nothing if the padding is numbers."""
    padding = getattr(layer.pool, "padding", 0)
    return padding if isinstance(padding, str) else ""


def same_or_valid(layer: Layer) -> str:
    """Return the padding mode that reads the same samples as the layer, if one does."""
    if named_padding(layer) == "same_upper":
        return "same"
    for mode in ("valid", "same"):
        pool = layer.pool.replace(padding=mode, ceil_mode=False)
        if all(map(_same_samples, place_windows(layer), place_windows(layer.replace(pool=pool)))):
            return mode
    return ""


def _same_samples(a: Axis, b: Axis) -> bool:
    """Windows that start apart can still read the same samples, if the input cuts both short."""
    return a.outputs == b.outputs and bool(
        (a.counts.first_sample == b.counts.first_sample).all()
        and (a.counts.samples == b.counts.samples).all()
    )


def undilated_same_total(axis: Axis) -> int:
    """Return the cells of padding that SAME needs if dilation is left out. It may be negative."""
    return (axis.size - 1) // axis.stride * axis.stride + axis.kernel - axis.size


def scale_ratio(layer: Layer) -> float:
    return layer.quant.scale / layer.out_quant.scale if layer.quant and layer.out_quant else 1.0


def any_axis(test: Callable[[Axis], bool]) -> Callable[[Layer, Axes], bool]:
    return lambda layer, axes: any(map(test, axes))


CONDITIONS.update(
    quantized=Condition("the input is quantized", lambda layer: layer.quant is not None),
    ceil_mode=Condition("ceil_mode is on", lambda layer: layer.ceil_mode),
    padding_counted=Condition("count_include_pad is on", lambda layer: layer.count_include_pad),
    unpadded=Condition("every pad is 0", is_unpadded),
    clipped=Condition("the pool has a clip", lambda layer: layer.clip is not None),
    dilated=Condition(
        "the kernel is dilated", lambda layer: any(a.span > a.kernel for a in place_windows(layer))
    ),
)


def _needs_override(layer: Layer, axes: Axes) -> bool:
    if layer.divisor_override is None:
        return False
    margins = [(a.before, a.after) if layer.count_include_pad else (0, 0) for a in axes]
    all_full = all(
        axis.origin >= -before and axis.end <= axis.size + after
        for axis, (before, after) in zip(axes, margins, strict=True)
    )
    return not (all_full and layer.divisor_override == window_taps(axes))


def _reads_counted_padding(layer: Layer, axes: Axes) -> bool:
    touched = any(axis.before or (axis.after and axis.end > axis.size) for axis in axes)
    return layer.count_include_pad and touched


def _negative_same(layer: Layer, axes: Axes) -> bool:
    totals = ((a.size - 1) // a.stride * a.stride + a.span - a.size for a in axes)
    return named_padding(layer).startswith("same") and min(totals) < 0


LIMITS.update(
    uneven_padding=Limit(
        "padding that differs between the ends of an axis",
        any_axis(lambda axis: axis.before != axis.after),
        "padding shape",
        "qv.rewrite can pad the input first.",
    ),
    dilation=Limit(
        "dilation",
        any_axis(lambda axis: axis.span != axis.kernel),
        "dilation",
        "Use dilation=1, or a runtime that has the option.",
    ),
    divisor_override=Limit(
        "divisor_override",
        _needs_override,
        "divisor_override",
        "qv.rewrite can multiply the output instead.",
    ),
    requantization=Limit(
        "an output quantization that differs from the input's",
        lambda layer, axes: layer.requantizes,
        "quant out_quant",
        "Leave out_quant out, and requantize after the pool.",
    ),
    three_axes=Limit(
        "3-D pooling",
        lambda layer, axes: layer.rank == 3,
        "shape layout",
        "Pool one or two axes at a time.",
    ),
    uint8=Limit("uint8 codes", lambda layer, axes: layer.dtype == "uint8", "dtype", "Use int8."),
    int16_zero_point=Limit(
        "int16 codes with a zero point other than 0",
        lambda layer, axes: (
            layer.dtype == "int16"
            and any(q and q.zero_point for q in (layer.quant, layer.out_quant))
        ),
        "quant out_quant",
        "Use the zero point 0.",
    ),
    counted_padding=Limit(
        "padding that counts in the divisor",
        _reads_counted_padding,
        "padding count_include_pad",
        "Set count_include_pad=False, or let qv.rewrite pad the input first.",
    ),
    neither_same_nor_valid=Limit(
        "windows that neither SAME nor VALID padding gives",
        lambda layer, axes: layer.kind != "adaptive" and not same_or_valid(layer),
        "padding kernel_size stride ceil_mode shape",
        "qv.rewrite can pad the input first.",
    ),
    not_global=Limit(
        "an adaptive pool that is not global",
        lambda layer, axes: layer.kind == "adaptive" and any(a.outputs > 1 for a in axes),
        "output_size shape",
        "qv.rewrite looks for a fixed kernel that gives the same result.",
    ),
    no_output=Limit(
        "a setting that leaves no output",
        any_axis(lambda axis: axis.outputs < 1),
        "kernel_size padding shape",
        "Use a smaller kernel, or more padding.",
    ),
    negative_size=Limit(
        "a negative output size",
        any_axis(lambda axis: axis.outputs < 0),
        "kernel_size padding shape",
        "Use a smaller kernel, or more padding.",
    ),
    pad_reaches_kernel=Limit(
        "explicit padding as large as the kernel",
        lambda layer, axes: (
            not named_padding(layer) and any(max(a.before, a.after) >= a.kernel for a in axes)
        ),
        "padding kernel_size",
        "qv.rewrite can pad the input first.",
    ),
    kernel_over_padded_input=Limit(
        "a kernel larger than the padded input",
        any_axis(lambda axis: axis.room < 0),
        "kernel_size padding shape",
        "Use a smaller kernel, or more padding.",
    ),
    negative_same=Limit(
        "SAME padding that comes out negative",
        _negative_same,
        "kernel_size stride shape",
        "Use padding=0, which gives the same windows.",
    ),
    empty_window=Limit(
        "a window without samples, which was not recorded",
        any_axis(lambda axis: axis.outputs > 0 and not axis.counts.samples.all()),
        "kernel_size stride padding shape",
        "Use less padding, or floor mode.",
    ),
)

add_choice(
    "ceil_last_window",
    "keep",
    "keeps a last ceil window that starts past the input",
    lambda axis: False,
)
add_choice("padding_counts", "always", "always counts padding in the divisor", lambda asked: True)
add_choice("padding_counts", "never", "never counts padding in the divisor", lambda asked: False)
add_choice(
    "overhang_counts",
    "with_padding",
    "counts overhang like padding, and so divides by the full kernel",
    True,
)
add_choice("padding_fill", "code_zero", "fills padding with code 0", lambda zero_point: 0)
# Only the taps that count have the zero point taken off again.
add_choice(
    "overhang_fill",
    "zero_point",
    "adds the zero point's code for overhang, counted or not",
    lambda zero_point, counts: 0 if counts else zero_point,
)
add_choice(
    "overhang_fill",
    "code_zero",
    "fills counted overhang with code 0",
    lambda zero_point, counts: -zero_point if counts else 0,
)
add_choice(
    "empty_window",
    "zero",
    "gives 0 for a window with nothing to count",
    EmptyWindow(lambda means, is_empty, axes: np.where(is_empty, 0, means), is_zero=True),
)
add_choice("nan_samples", "skip", "skips NaN samples as if they were uncounted padding", "skip")


def _narrow_sum(dtype: str, holds_codes: bool, centred: Array, zero_points: Array) -> Any:
    held = centred + zero_points if holds_codes else centred
    return f"{{x}} after a sum in {dtype}", held.astype(dtype) - held


for _type in ("int16", "uint16"):
    _words = f"adds the codes in {_type}, which wraps"
    add_choice("accumulator", _type, _words, partial(_narrow_sum, _type, True))
add_choice(
    "accumulator",
    "int16_centred",
    "adds code - zero point in int16, which wraps",
    partial(_narrow_sum, "int16", False),
)


def _wrap(codes: Array, dtype: np.dtype[Any]) -> Steps:
    if dtype.kind != "f":
        low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
        wrapped = (codes - low) % (high - low + 1) + low
        yield "wrap", f"{{x}} around {low}..{high}", wrapped.astype(dtype)


add_choice("overflow", "wrap", "lets the result wrap around its type", _wrap)


def _padding_as(is_real_zero: bool, x: Array, axes: Axes, layer: Layer) -> Array:
    value = layer.quant.zero_point if layer.quant and is_real_zero else 0
    return np.where(tap_counts(axes)[1] > 0, value, lowest(x.dtype))


add_choice(
    "max_padding",
    "zero",
    "pads a max pool with real zero, which can win",
    partial(_padding_as, True),
)
add_choice(
    "max_padding",
    "code_zero",
    "pads a max pool with code 0, which can win",
    partial(_padding_as, False),
)


def divide_as_c_does(numerator: int, denominator: int) -> int:
    return abs(numerator) // denominator * (1 if numerator >= 0 else -1)


def _same_without_dilation(axis: Axis, odd_cell_first: bool) -> Pair:
    total = undilated_same_total(axis)
    before = divide_as_c_does(total + odd_cell_first, 2)
    return before, total - before


add_choice(
    "same_padding",
    "undilated",
    "leaves dilation out of SAME padding, and lets it go negative and crop",
    _same_without_dilation,
)


def _from_lowest_float(values: Array, dtype: np.dtype[Any]) -> Steps:
    yield from clamp(values, dtype)
    if dtype.kind == "f" and np.isneginf(values).any():
        yield "clamp", "{x} to the lowest float", np.maximum(values, np.finfo(dtype).min)


def _nan_to_lowest(values: Array, dtype: np.dtype[Any]) -> Steps:
    yield from clamp(values, dtype)
    if dtype.kind == "f" and np.isnan(values).any():
        yield "clamp", "{x}, where NaN loses to -inf", np.fmax(values, -np.inf)


def _check_no_nan(planes: Array, plan: Plan) -> None:
    if plan.layer.quant is None and np.isnan(planes).any():
        raise NotModelled(
            f"{plan.dialect.label} is not modelled for NaN in {plan.layer.pool}: whether it "
            "reaches the output depends on its place in the window. Replace the NaN first."
        )


def _check_finite_maxima(planes: Array, plan: Plan) -> None:
    if plan.layer.quant is None and np.isneginf(planes).any():
        best = maxima(planes, plan.axes, compiled=False)
        if (np.isneginf(best) & (tap_counts(plan.axes)[0] > 0)).any():
            raise NotModelled(
                f"{plan.dialect.label} is not modelled for a window of nothing but -inf: some of "
                "its kernels give -inf, and others the lowest float. Use a finite value."
            )


def _check_no_clip(planes: Array, plan: Plan) -> None:
    if plan.layer.clip:
        raise NotModelled(
            f"{plan.dialect.label} was not measured with a clip, and this layer is "
            f"{plan.layer.pool}. Leave clip out, and clamp the result."
        )


add_choice(
    "overflow",
    "lowest_float",
    "starts a maximum at the lowest finite float, and so never gives -inf",
    _from_lowest_float,
)
add_choice(
    "overflow",
    "lowest_float_if_empty",
    "gives the lowest float for a maximum of no samples; one of only -inf is not modelled",
    _from_lowest_float,
    _check_finite_maxima,
)
add_choice(
    "overflow", "nan_to_lowest", "clamps the result to its type, and NaN to -inf", _nan_to_lowest
)
add_choice("nan_samples", "not_modelled", "is not modelled for NaN", "spread", _check_no_nan)
add_choice("clip_bounds", "not_modelled", "is not modelled for a clip", None, _check_no_clip)
add_choice(
    "clip_bounds",
    "half_even",
    "rounds the bounds of a clip to codes with ties to even",
    lambda bounds, scale, zero_point: np.rint(bounds / scale) + zero_point,
)
add_choice(
    "clip_bounds",
    "half_even_zero_point_first",
    "adds the zero point to the bounds of a clip, then rounds ties to even",
    lambda bounds, scale, zero_point: np.rint(bounds / scale + zero_point),
)


# Roundings in float32 follow the runtimes operation for operation.


def f32(values: Array) -> Array:
    return values.astype(np.float32)


def round_to_even(x: Array, terms: Terms, zero_point_first: bool) -> Steps:
    if zero_point_first:
        yield "zero point", ADD_ZERO_POINT, (x := x + terms.out_zero_point)
        yield "round", TO_EVEN, np.rint(x)
    else:
        yield "round", TO_EVEN, (x := np.rint(x))
        yield "zero point", ADD_ZERO_POINT, x + terms.out_zero_point


def _one_multiplier(terms: Terms) -> Steps:
    x = f32(terms.total) * (terms.scale / (terms.out_scale * f32(terms.divisor)))
    yield "divide", "{x} × ({scale} / ({out_scale} × {divisor}))", x
    yield from round_to_even(x, terms, zero_point_first=False)


def _dequantized(zero_point_first: bool, terms: Terms) -> Steps:
    yield "divide", "{x} / {divisor}", (x := terms.total / f32(terms.divisor))
    yield "rescale", "{x} / {out_scale}", (x := x / terms.out_scale)
    yield from round_to_even(x, terms, zero_point_first)


def reciprocal_of(terms: Terms) -> tuple[str, Array]:
    ratio = "1" if terms.scale == terms.out_scale else "{scale} / {out_scale}"
    return f"({ratio} / {{divisor}})", terms.scale / terms.out_scale / f32(terms.divisor)


def _reciprocal(zero_point_first: bool, terms: Terms) -> Steps:
    words, multiplier = reciprocal_of(terms)
    yield "divide", "{x} × " + words, (x := f32(terms.total) * multiplier)
    yield from round_to_even(x, terms, zero_point_first)


add_rounding(
    "reciprocal",
    Rounding(
        "multiplies by a float32 reciprocal, rounds ties to even, then adds the zero point",
        partial(_reciprocal, False),
    ),
)
add_rounding(
    "reciprocal_zero_point_first",
    Rounding(
        "multiplies by a float32 reciprocal, adds the zero point, then rounds ties to even",
        partial(_reciprocal, True),
    ),
)
add_rounding(
    "dequantized",
    Rounding(
        "averages float32 real values, rounds ties to even, then adds the zero point",
        partial(_dequantized, False),
        adds="reals",
    ),
)
add_rounding(
    "dequantized_zero_point_first",
    Rounding(
        "averages float32 real values, adds the zero point, then rounds ties to even",
        partial(_dequantized, True),
        adds="reals",
    ),
)
add_rounding(
    "one_multiplier",
    Rounding(
        "folds both scales and the divisor into one float32 factor, rounds ties to even, "
        "then adds the zero point",
        _one_multiplier,
    ),
)
