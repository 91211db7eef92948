"""OpenVINO on the CPU."""

import math

import numpy as np

from qpool_viz._dialects.dialect import Default, Dialect
from qpool_viz._dialects.float32 import UNCERTAIN_TIES
from qpool_viz._dialects.limits import USE_OTHER_SETTINGS, any_axis, moves_in_float32, scale_ratio
from qpool_viz._dialects.rules import CONDITIONS, LIMITS, Condition, Limit, When, add_choice
from qpool_viz._engine.average import EmptyWindow
from qpool_viz._engine.layer import Layer
from qpool_viz.geometry import Axes, Axis, per_window
from qpool_viz.quant import Array

LIMITS["uncounted_pad_reaches_span"] = Limit(
    "uncounted padding as large as the dilated kernel",
    lambda layer, axes: (
        not layer.count_include_pad
        and any(max(axis.before, axis.after) >= axis.span for axis in axes)
    ),
    "padding kernel_size dilation",
    "Use less padding.",
)
LIMITS["float32_ends"] = Limit(
    "an adaptive pool that is so long that the real one, which ends its windows in float32, reads "
    "other samples",
    any_axis(lambda axis: moves_in_float32(axis, np.ceil)),
    "output_size shape",
    USE_OTHER_SETTINGS,
)


def takes_fallback_kernel(layer: Layer, axes: Axes) -> bool:
    """Test for oneDNN's fallback int8 kernel, where a scale that follows is applied twice.

    It runs for padding as large as the kernel, and without AVX-512 for tensors too small to fill
    a vector.
    """
    if layer.ceil_mode or any(axis.span > axis.kernel for axis in axes):
        return False
    planes = layer.layout.size("N") * layer.layout.size("C")
    is_tiny = planes * math.prod(min(axis.size, axis.outputs) for axis in axes) < 16
    return is_tiny or _is_overpadded(axes)


def _is_overpadded(axes: Axes) -> bool:
    return any(max(axis.before, axis.after) >= axis.kernel for axis in axes)


def _may_scale_twice(layer: Layer, axes: Axes) -> bool:
    return takes_fallback_kernel(layer, axes) and (layer.requantizes or _is_overpadded(axes))


def _may_fuse_next_scale(layer: Layer) -> bool:
    axes = layer.axes
    return takes_fallback_kernel(layer, axes) and all(axis.outputs == 1 for axis in axes)


CONDITIONS["tiny_single_output"] = Condition(
    "an undilated floor-mode pool gives one output for each of fewer than 16 channels",
    _may_fuse_next_scale,
)
LIMITS["may_scale_twice"] = Limit(
    "a floor-mode pool with padding as large as the kernel, or one that requantizes fewer than 16 "
    "outputs: the real one can apply a scale twice",
    _may_scale_twice,
    "kernel_size padding shape quant out_quant",
    "Use less padding, the input's quantization, or a global pool.",
)


LIMITS["clip_before_requantizing"] = Limit(
    "a floor-mode pool with a clip and an output scale of its own: the real one can round twice",
    lambda layer, axes: bool(layer.clip) and scale_ratio(layer) != 1 and not layer.ceil_mode,
    "clip quant out_quant",
    "Leave clip out, and clamp the result.",
)
CONDITIONS["requantizes"] = Condition(
    "the output has a quantization of its own", lambda layer: layer.requantizes
)


def _signed_samples(axis: Axis) -> Array:
    """Count samples as the kernel less the taps cut off at each end, with no floor of 0."""
    starts = axis.counts.starts
    cut_before = np.maximum(0, -(starts // axis.dilation))
    cut_after = np.maximum(0, -((axis.size - starts - axis.span) // axis.dilation))
    return np.asarray(axis.kernel - cut_before - cut_after)


def _nan_or_zero(means: Array, is_empty: Array, axes: Axes) -> Array:
    return np.where(is_empty & per_window(_signed_samples(axis) != 0 for axis in axes), 0, means)


add_choice(
    "empty_window",
    "nan_or_zero",
    "gives NaN for an empty window, or 0 if its count of samples goes negative",
    EmptyWindow(_nan_or_zero),
)

_MAX = {
    "nan_samples": "skip",
    "overflow": "lowest_float",
    "refuses": ("kernel_over_padded_input",),
}

OPENVINO = Dialect(
    "openvino",
    "Float on the CPU, with the rounding type ceil.",
    "OpenVINO 2026.5.1",
    "recorded",
    ceil_last_window="keep",
    overhang_counts=When("unpadded", "never", "with_padding"),
    empty_window="nan_or_zero",
    types=("float",),
    refuses=("divisor_override", "kernel_over_padded_input", "uncounted_pad_reaches_span"),
    kinds={
        "average": {"overflow": When("clipped", "nan_to_lowest", "clamp")},
        "max": _MAX,
        "adaptive": {"refuses": (), "not_modelled": ("float32_ends",)},
    },
)

OPENVINO_CEIL_TORCH = OPENVINO.replace(
    name="openvino-ceil-torch",
    summary="Float on the CPU, with the rounding type ceil_torch.",
    evidence="recorded",
    ceil_last_window="drop",
)

_SCALE_WARNING = f"{UNCERTAIN_TIES}; without AVX-512, dequantizing this output can scale it twice"

OPENVINO_QDQ = OPENVINO_CEIL_TORCH.replace(
    name="openvino-qdq",
    summary="A quantized ONNX model on the CPU. Floor mode fills counted padding with code 0.",
    evidence="recorded",
    padding_fill=When("ceil_mode", "zero_point", When("dilated", "zero_point", "code_zero")),
    rounding="reciprocal_zero_point_first",
    types=("uint8", "int8"),
    not_modelled=("may_scale_twice", "clip_before_requantizing"),
    clip_bounds="half_even_zero_point_first",
    note=UNCERTAIN_TIES,
    kinds={
        "average": {"note": When("tiny_single_output", _SCALE_WARNING, UNCERTAIN_TIES)},
        # The importer reads ceil_mode as ceil_torch for an average, but as ceil for a maximum.
        "max": {
            **_MAX,
            "ceil_last_window": "keep",
            "not_modelled": When("requantizes", "empty_window", ()),
        },
        "adaptive": {"refuses": ("not_global",), "not_modelled": ("long_float32_sum",)},
    },
)

IMPORTED_CODES = Default(OPENVINO, OPENVINO_QDQ, only="From an ONNX file")
IMPORTED_CEIL = Default(
    OPENVINO,
    OPENVINO_CEIL_TORCH,
    lambda layer: layer.kind == "average" and layer.ceil_mode,
    only="From an ONNX file",
)

CURRENT = OPENVINO, OPENVINO_CEIL_TORCH, OPENVINO_QDQ
