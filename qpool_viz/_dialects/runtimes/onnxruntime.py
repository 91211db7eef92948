"""ONNX Runtime on the CPU: float pools, and quantized ones with and without fusion."""

import numpy as np

from qpool_viz._dialects.choices import divide_as_c_does
from qpool_viz._dialects.dialect import Default, Dialect
from qpool_viz._dialects.float32 import UNCERTAIN_TIES
from qpool_viz._dialects.limits import is_unpadded, scale_ratio
from qpool_viz._dialects.rules import CONDITIONS, LIMITS, Condition, Limit, When, add_choice
from qpool_viz._engine.layer import Layer
from qpool_viz.geometry import Axes, window_taps

CONDITIONS["global"] = Condition(
    "the kernel equals the unpadded input",
    lambda layer: is_unpadded(layer) and all(a.kernel == a.size for a in layer.axes),
)


def _has_dilations(layer: Layer) -> bool:
    return any(axis.dilation > 1 for axis in layer.axes)


def _uses_plain_max_kernel(layer: Layer) -> bool:
    on_codes = layer.quant is not None and not layer.requantizes and not layer.clip
    return on_codes or _has_dilations(layer)


CONDITIONS["plain_max_kernel"] = Condition(
    "a dilation is above 1, or MaxPool can run on the codes themselves", _uses_plain_max_kernel
)


def _crops_dilated(layer: Layer, axes: Axes) -> bool:
    return _has_dilations(layer) and any(min(axis.before, axis.after) < 0 for axis in axes)


def _clips_codes(layer: Layer, axes: Axes) -> bool:
    return bool(layer.quant and layer.clip) and layer.clip != (
        np.iinfo(layer.dtype).min,
        np.iinfo(layer.dtype).max,
    )


LIMITS.update(
    crops_dilated=Limit(
        "a dilated max pool whose SAME padding comes out negative",
        _crops_dilated,
        "kernel_size stride dilation shape",
        "Give the padding as numbers.",
    ),
    clip_prevents_fusion=Limit(
        "a clip that cuts codes off: the real one then leaves the pool unfused",
        _clips_codes,
        "clip out_quant",
        "Use the dialect onnxruntime.",
    ),
    dilations_attribute=Limit(
        "a dilations attribute, which the fused node does not have",
        lambda layer, axes: _has_dilations(layer) and not _clips_codes(layer, axes),
        "dilation",
        "Turn graph optimization off, which is the dialect onnxruntime.",
    ),
    factor_out_of_range=Limit(
        "a factor scale / (out_scale × taps) below 2^-32, or of 256 or more",
        lambda layer, axes: not 2**-32 <= scale_ratio(layer) / window_taps(axes) < 256,
        "quant out_quant kernel_size",
        "Bring the two scales closer.",
    ),
    crashes_when_empty=Limit(
        "an empty channels-last output: the real one dies with SIGFPE",
        lambda layer, axes: layer.layout.channels_last and any(a.outputs == 0 for a in axes),
        "kernel_size shape",
        "Use a smaller kernel, or more padding.",
    ),
    float32_size=Limit(
        "ceil mode on an axis of over 2^23 cells: the real one counts its outputs in float32, and "
        "can lose the last",
        lambda layer, axes: layer.ceil_mode and any(axis.room > 2**23 for axis in axes),
        "shape ceil_mode",
        "Use floor mode, or pool the input in parts.",
    ),
    overflows_int32=Limit(
        "scales 2^23 or more times apart: the real one can overflow int32 before it clamps",
        lambda layer, axes: scale_ratio(layer) >= 2**23,
        "quant out_quant",
        "Bring the two scales closer.",
    ),
)


add_choice(
    "floor_size",
    "toward_zero",
    "rounds the output size toward zero, so a short input still gets a window",
    divide_as_c_does,
)

_REFUSES = ("divisor_override", "pad_reaches_kernel", "negative_size")
_MAX = {
    "nan_samples": "not_modelled",
    "overflow": "lowest_float_if_empty",
    "rounding": "dequantized",
    "refuses": When("plain_max_kernel", _REFUSES, (*_REFUSES, "negative_same")),
    "not_modelled": ("crops_dilated", "float32_size"),
}
_AVERAGE = {"not_modelled": ("float32_size",)}
_GLOBAL = {"refuses": ("not_global",)}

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
    clip_bounds="half_even",
    kinds={
        "average": _AVERAGE,
        "max": _MAX,
        # GlobalAveragePool adds in vectors, in an order that the dialect does not follow.
        "adaptive": {
            **_GLOBAL,
            "not_modelled": ("long_float32_sum",),
            "note": When("quantized", f"unoptimized graph; {UNCERTAIN_TIES}", ""),
        },
    },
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
    kinds={"average": _AVERAGE, "max": _MAX, "adaptive": _GLOBAL},
)

_QLINEAR_REFUSES = (*_REFUSES, "dilations_attribute")
_QLINEAR_NOT_MODELLED = ("crashes_when_empty", "overflows_int32")

ONNXRUNTIME_QLINEAR = ONNXRUNTIME.replace(
    name="onnxruntime-qlinear",
    summary="QLinearAveragePool, which an optimized QDQ graph becomes.",
    evidence="recorded",
    note="",
    overhang_counts="with_padding",
    rounding=When("global", "one_multiplier", "dequantized_zero_point_first"),
    types=("uint8", "int8"),
    refuses=When("global", (*_QLINEAR_REFUSES, "factor_out_of_range"), _QLINEAR_REFUSES),
    not_modelled=When("global", (), _QLINEAR_NOT_MODELLED),
    kinds={
        "average": {
            "not_modelled": When(
                "global",
                "clip_prevents_fusion",
                (*_QLINEAR_NOT_MODELLED, "clip_prevents_fusion", "float32_size"),
            )
        },
        "max": {**_MAX, "not_modelled": ("crops_dilated", "clip_prevents_fusion", "float32_size")},
        "adaptive": {"refuses": ("not_global", "factor_out_of_range")},
    },
)

FUSED = Default(
    ONNXRUNTIME,
    ONNXRUNTIME_QLINEAR,
    lambda layer: layer.kind != "max" and not _clips_codes(layer, ()),
)


def _fills_blocks(layer: Layer) -> bool:
    is_float_image = layer.quant is None and layer.rank == 2
    return is_float_image and layer.kind != "adaptive" and layer.layout.size("C") % 8 == 0


# This kernel differs only on an empty window, an input shorter than the kernel, or negative SAME.
BLOCKED = Default(
    ONNXRUNTIME,
    ONNXRUNTIME.replace(
        name="onnxruntime in blocks of channels",
        overhang_counts=ONNXRUNTIME_OPSET11.overhang_counts,
        empty_window="nan",
        refuses=_REFUSES,
    ),
    _fills_blocks,
    only="If the channels fill the processor's vectors",
)

CURRENT = ONNXRUNTIME, ONNXRUNTIME_OPSET11, ONNXRUNTIME_QLINEAR
