"""The conditions, limits and rule choices that several runtimes share, or that any kernel may."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from qpool_viz._core.average import EmptyWindow, Rounding, Steps, Terms
from qpool_viz._core.inputs import Array
from qpool_viz._core.layer import Layer
from qpool_viz._core.maximum import lowest
from qpool_viz._core.rules import CONDITIONS, LIMITS, Condition, Limit, add_choice, add_rounding
from qpool_viz._core.windows import Axes, Axis, place_windows, tap_counts, window_taps

TO_EVEN = "{x}, ties to even"
ADD_ZERO_POINT = "{x} + {out_zero_point}"
USE_OTHER_SETTINGS = "Change the layer, or run it on the real runtime."


def is_unpadded(layer: Layer) -> bool:
    return not any(axis.before or axis.after for axis in place_windows(layer))


def is_one_pixel(layer: Layer) -> bool:
    return math.prod(layer.layout.spatial) == 1


def named_padding(layer: Layer) -> str:
    """Return "valid", "same_upper" or "same_lower", or nothing if the padding is numbers."""
    padding = getattr(layer.pool, "padding", 0)
    return padding if isinstance(padding, str) else ""


def any_axis(test: Callable[[Axis], bool]) -> Callable[[Layer, Axes], bool]:
    return lambda layer, axes: any(map(test, axes))


CONDITIONS.update(
    quantized=Condition("the input is quantized", lambda layer: layer.quant is not None),
    ceil_mode=Condition("ceil_mode is on", lambda layer: layer.ceil_mode),
    padding_counted=Condition("count_include_pad is on", lambda layer: layer.count_include_pad),
    unpadded=Condition("every pad is 0", is_unpadded),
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


add_rounding(
    "one_multiplier",
    Rounding(
        "folds both scales and the divisor into one float32 factor, rounds ties to even, "
        "then adds the zero point",
        _one_multiplier,
    ),
)
