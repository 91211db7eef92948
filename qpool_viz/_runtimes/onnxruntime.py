"""ONNX Runtime on the CPU: float pools, and quantized ones with and without fusion."""

from functools import partial

from qpool_viz._core.average import Rounding, Steps, Terms
from qpool_viz._core.dialect import Dialect
from qpool_viz._core.layer import Layer
from qpool_viz._core.pool import Pair
from qpool_viz._core.rules import (
    CONDITIONS,
    LIMITS,
    Condition,
    Limit,
    When,
    add_choice,
    add_rounding,
)
from qpool_viz._core.windows import Axis, place_windows, window_taps

from .common import any_axis, f32, is_unpadded, round_to_even

ORDER = 30


CONDITIONS["global"] = Condition(
    "the kernel equals the unpadded input",
    lambda layer: is_unpadded(layer) and all(a.kernel == a.size for a in place_windows(layer)),
)


def _scale_ratio(layer: Layer) -> float:
    return layer.quant.scale / layer.out_quant.scale if layer.quant and layer.out_quant else 1.0


LIMITS.update(
    dilations_attribute=Limit(
        "a dilations attribute, which the fused node does not have",
        any_axis(lambda axis: axis.dilation > 1),
        "dilation",
        "Turn graph optimization off, which is the dialect onnxruntime.",
    ),
    factor_out_of_range=Limit(
        "a factor scale / (out_scale × taps) below 2^-32, or of 256 or more",
        lambda layer, axes: not 2**-32 <= _scale_ratio(layer) / window_taps(axes) < 256,
        "quant out_quant kernel_size",
        "Bring the two scales closer.",
    ),
    crashes_when_empty=Limit(
        "an empty channels-last output: the real one dies with SIGFPE",
        lambda layer, axes: layer.layout.channels_last and any(a.outputs == 0 for a in axes),
        "kernel_size shape",
        "Use a smaller kernel, or more padding.",
    ),
    overflows_int32=Limit(
        "scales 2^23 or more times apart: the real one can overflow int32 before it clamps",
        lambda layer, axes: _scale_ratio(layer) >= 2**23,
        "quant out_quant",
        "Bring the two scales closer.",
    ),
)


def _divide_as_c_does(numerator: int, denominator: int) -> int:
    return abs(numerator) // denominator * (1 if numerator >= 0 else -1)


def _same_without_dilation(axis: Axis, odd_cell_first: bool) -> Pair:
    total = (axis.size - 1) // axis.stride * axis.stride + axis.kernel - axis.size
    before = _divide_as_c_does(total + odd_cell_first, 2)
    return before, total - before


def _dequantized(zero_point_first: bool, terms: Terms) -> Steps:
    yield "divide", "{x} / {divisor}", (x := terms.total / f32(terms.divisor))
    yield "rescale", "{x} / {out_scale}", (x := x / terms.out_scale)
    yield from round_to_even(x, terms, zero_point_first)


add_choice(
    "floor_size",
    "toward_zero",
    "rounds the output size toward zero, so a short input still gets a window",
    _divide_as_c_does,
)
add_choice(
    "same_padding",
    "undilated",
    "leaves dilation out of SAME padding, and lets it go negative and crop",
    _same_without_dilation,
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

_REFUSES = ("divisor_override", "pad_reaches_kernel", "negative_size")

ONNXRUNTIME = Dialect(
    "onnxruntime",
    "Opset 19 and later: float, and QDQ without graph optimization.",
    "ONNX Runtime 1.32.0",
    "recorded",
    floor_size="toward_zero",
    same_padding="undilated",
    empty_window="zero",
    rounding="dequantized",
    types=("float", "uint8", "int8"),
    refuses=_REFUSES,
    note=When("quantized", "unoptimized graph", ""),
)

_OPSET11_REFUSES = (*_REFUSES, "dilation")

ONNXRUNTIME_OPSET11 = ONNXRUNTIME.replace(
    name="onnxruntime-opset11",
    summary="Opsets 11 to 18, float. Opset 11 was recorded.",
    evidence="recorded",
    note="",
    overhang_counts=When("ceil_mode", "never", "with_padding"),
    types=("float",),
    refuses=When(
        "ceil_mode",
        When("padding_counted", _OPSET11_REFUSES, (*_OPSET11_REFUSES, "negative_same")),
        (*_OPSET11_REFUSES, "negative_same"),
    ),
)

_QLINEAR_REFUSES = (*_REFUSES, "dilations_attribute")

ONNXRUNTIME_QLINEAR = ONNXRUNTIME.replace(
    name="onnxruntime-qlinear",
    summary="QLinearAveragePool, which an optimized QDQ graph becomes.",
    evidence="recorded",
    note="",
    overhang_counts="with_padding",
    rounding=When("global", "one_multiplier", "dequantized_zero_point_first"),
    types=("uint8", "int8"),
    refuses=When("global", (*_QLINEAR_REFUSES, "factor_out_of_range"), _QLINEAR_REFUSES),
    not_modelled=When("global", (), ("crashes_when_empty", "overflows_int32")),
)

CURRENT = ONNXRUNTIME, ONNXRUNTIME_OPSET11, ONNXRUNTIME_QLINEAR
