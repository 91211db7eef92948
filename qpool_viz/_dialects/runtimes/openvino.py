"""OpenVINO on the CPU."""

import math

import numpy as np

from qpool_viz._dialects.dialect import Dialect
from qpool_viz._dialects.float32 import UNCERTAIN_TIES
from qpool_viz._dialects.limits import scale_ratio
from qpool_viz._dialects.rules import CONDITIONS, LIMITS, Condition, Limit, When, add_choice
from qpool_viz._engine.average import EmptyWindow
from qpool_viz._engine.layer import Layer
from qpool_viz.geometry import Axes, Axis, has_padding, per_window
from qpool_viz.quant import Array

from .importing import NO_FUNCTIONS, Importer, PoolNode, Route, can_absorb_pad, refusal

LIMITS["uncounted_pad_reaches_span"] = Limit(
    "uncounted padding as large as the dilated kernel",
    lambda layer, axes: (
        not layer.count_include_pad
        and any(max(axis.before, axis.after) >= axis.span for axis in axes)
    ),
    "padding kernel_size dilation",
    "Use less padding.",
)


def _takes_fallback_kernel(layer: Layer, axes: Axes) -> bool:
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
    return _takes_fallback_kernel(layer, axes) and (layer.requantizes or _is_overpadded(axes))


def _may_fuse_next_scale(layer: Layer) -> bool:
    axes = layer.axes
    return _takes_fallback_kernel(layer, axes) and all(axis.outputs == 1 for axis in axes)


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
        "adaptive": {"refuses": ()},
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
        "adaptive": {"refuses": ("not_global",), "not_modelled": ()},
    },
)

CURRENT = OPENVINO, OPENVINO_CEIL_TORCH, OPENVINO_QDQ


def _pools_codes(node: PoolNode) -> bool:
    """Whether the low-precision pass can move the DequantizeLinear to after an average pool."""
    is_dilated = any(axis.dilation > 1 for axis in node.axes)
    has_bytes = node.context.dequantized and node.dtype in ("uint8", "int8")
    return node.kind == "average" and has_bytes and not is_dilated


def _surely_pools_codes(node: PoolNode) -> bool:
    around = node.context
    is_seen = around.quantized_in_graph or around.out_dtype
    return bool(_pools_codes(node) and is_seen and set(around.before) <= {"Sum"})


def _fills_unknown_padding(node: PoolNode) -> bool:
    is_padded = has_padding(node.axes)
    is_counted = is_padded and node.layer.count_include_pad and not node.layer.ceil_mode
    return _pools_codes(node) and is_counted and node.quant is None


def _absorbs_pad(node: PoolNode) -> bool:
    is_harmless = node.layer.ceil_mode or (node.quant and node.quant.zero_point == 0)
    return can_absorb_pad(node) and _pools_codes(node) and not is_harmless


def _scales_twice(node: PoolNode) -> bool:
    """A file shows what follows the pool, and so whether the kernel has a scale to apply."""
    around, has_no_zero_point = node.context, node.quant and not node.quant.zero_point
    is_scaled = node.quant != node.out_quant or bool(set(around.after) - {"Relu", "Clip"})
    is_scaled |= bool(around.dequantized_again and has_no_zero_point)
    return _pools_codes(node) and is_scaled and _takes_fallback_kernel(node.layer, node.axes)


def _rounds_twice(node: PoolNode) -> bool:
    """For a second consumer, the mean may be kept in the input's codes, which may be coarser."""
    is_shared = set(node.context.other_consumers) - {"output", "QuantizeLinear"}
    is_finer = node.quant and node.out_quant and node.quant.scale > 2 * node.out_quant.scale
    return bool(_pools_codes(node) and not node.layer.ceil_mode and is_shared and is_finer)


def _as_channels_first(node: PoolNode) -> PoolNode:
    return node.replace(layout=f"NC{node.layout[1:-1]}")


def _is_qlinear(node: PoolNode) -> bool:
    return node.op == "QLinearAveragePool"


_IF_CODES = "if the optimizer pools the codes"
_ROUTES = (
    NO_FUNCTIONS,
    refusal(lambda node: node.op == "QLinearGlobalAveragePool", "does not import this operator."),
    Route(
        lambda node: _is_qlinear(node) and node.layout.endswith("C"),
        effect="wrong",
        says="ignores channels_last, and so pools the wrong axes",
        alters=_as_channels_first,
    ),
    Route(
        lambda node: _is_qlinear(node) and not (node.quant and node.quant.zero_point == 0),
        effect="wrong",
        says="subtracts the zero point in 8 bits, so codes far from it wrap around",
    ),
    Route(_is_qlinear),
    Route(
        _absorbs_pad, OPENVINO_QDQ, "wrong", "absorbs the Pad before it, and fills it with code 0"
    ),
    Route(
        _fills_unknown_padding,
        OPENVINO_QDQ,
        "wrong",
        "fills padding with code 0",
        perhaps="if a zero point is not 0",
    ),
    Route(
        _scales_twice,
        OPENVINO_QDQ,
        "wrong",
        "applies a scale twice",
        perhaps="if it takes its fallback kernel, as for under 16 outputs without AVX-512",
    ),
    Route(
        _rounds_twice,
        OPENVINO_QDQ,
        "wrong",
        "first rounds to the input's coarser codes",
        perhaps="if its other consumer takes codes",
    ),
    Route(_surely_pools_codes, OPENVINO_QDQ, settles=True),
    Route(_pools_codes, OPENVINO_QDQ, settles=True, perhaps=_IF_CODES),
    Route(lambda node: node.kind == "average" and node.layer.ceil_mode, OPENVINO_CEIL_TORCH),
)
# With 16-bit codes, some averages do not saturate, and some max pools do not load.
IMPORTERS = (
    Importer(
        OPENVINO, ("onnx", "torch"), "openvino", _ROUTES, unmodelled_types=("uint16", "int16")
    ),
)
