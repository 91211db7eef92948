"""ONNX Runtime on the CPU: float pools, and quantized ones with and without fusion."""

import numpy as np

from qpool_viz._dialects.choices import divide_as_c_does
from qpool_viz._dialects.dialect import Dialect
from qpool_viz._dialects.float32 import UNCERTAIN_TIES
from qpool_viz._dialects.limits import is_unpadded, scale_ratio
from qpool_viz._dialects.rules import CONDITIONS, LIMITS, Condition, Limit, When, add_choice
from qpool_viz._engine.layer import Layer
from qpool_viz.geometry import Axes, window_taps

from .importing import (
    Importer,
    PoolNode,
    Route,
    can_absorb_pad,
    is_contrib,
    misleads_inference,
    refusal,
)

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
    "not_modelled": ("crops_dilated",),
}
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
        "average": {},
        "max": _MAX,
        # GlobalAveragePool adds in vectors, in an order that the dialect does not follow.
        "adaptive": {
            **_GLOBAL,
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
    kinds={"average": {}, "max": _MAX, "adaptive": _GLOBAL},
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
                "global", "clip_prevents_fusion", (*_QLINEAR_NOT_MODELLED, "clip_prevents_fusion")
            )
        },
        "max": {**_MAX, "not_modelled": ("crops_dilated", "clip_prevents_fusion")},
        "adaptive": {"refuses": ("not_global", "factor_out_of_range")},
    },
)

CURRENT = ONNXRUNTIME, ONNXRUNTIME_OPSET11, ONNXRUNTIME_QLINEAR


# The optimizer moves a DequantizeLinear down, or a QuantizeLinear up, across these.
_MOVED_ACROSS = {"MaxPool", "Reshape", "Transpose", "Squeeze", "Unsqueeze", "Slice"}


def _may_fuse(node: PoolNode) -> bool:
    """Whether DequantizeLinear, the pool and QuantizeLinear can become one QLinear node."""
    around = node.context
    return (
        node.kind != "max"
        and node.op != "ReduceMean"
        and around.dequantized
        and {node.dtype, around.out_dtype} <= {"uint8", "int8"}
        and set(around.other_consumers) <= {"QuantizeLinear"}
        and set(around.before) <= {"Pad", *_MOVED_ACROSS}
        and set(around.after) <= {"Relu", "Clip", *_MOVED_ACROSS}
        and not _activation_matters(node)
        and (around.shared_codes or len(set(_fused_types(node))) == 1)
    )


def _activation_matters(node: PoolNode) -> bool:
    """An activation is dropped if the output's own range clamps at least as much."""
    if not (node.context.activation and node.out_quant and node.context.out_dtype):
        return False
    limits = np.iinfo(node.context.out_dtype)
    bounds = np.array(node.context.activation) / node.out_quant.scale
    low, high = np.rint(bounds) + node.out_quant.zero_point
    return bool(low > limits.min or high < limits.max)


def _fused_types(node: PoolNode) -> tuple[str | None, str | None]:
    """On x86, int8 codes between a QuantizeLinear and its one reader become uint8."""
    around = node.context
    return (
        "uint8" if around.quantized_in_graph else node.dtype,
        "uint8" if around.dequantized_again else around.out_dtype,
    )


def _fuses(node: PoolNode) -> bool:
    around = node.context
    return (
        _may_fuse(node)
        and not (around.before or around.other_consumers)
        and (not around.after or (set(around.after) <= {"Relu", "Clip"} and bool(node.out_quant)))
        and not (around.shared_codes and "int8" in (node.dtype, around.out_dtype))
    )


def _requantizes_badly(node: PoolNode) -> bool:
    """After moving a DequantizeLinear down, it adds a QuantizeLinear of two types at once."""
    around = node.context
    chain = (*around.before, node.op, *around.after, around.out_dtype and "QuantizeLinear")
    stop = next(op for op in chain if op not in _MOVED_ACROSS)
    is_moved = around.dequantized and chain[0] in _MOVED_ACROSS and stop != "QuantizeLinear"
    return is_moved and node.dtype == "int8" and (node.opset or 1) >= 21


def _may_keep_reals(node: PoolNode) -> bool:
    """A max pool runs on codes if the quantizing nodes beside it cancel, even added ones."""
    around = node.context
    is_direct = around.out_dtype and not (around.before or around.after or around.other_consumers)
    return node.kind == "max" and around.dequantized and not is_direct


def _counting_padding(node: PoolNode) -> PoolNode:
    return node.replace(pool=node.pool and node.pool.replace(count_include_pad=True))


def _may_block_channels(node: PoolNode) -> bool:
    """Blocks of 8 or 16 channels differ only on an empty window, or on negative SAME padding."""
    is_blocked = node.layer.rank == 2 and node.layer.layout.size("C") % 8 == 0
    is_dilated = any(axis.dilation > 1 for axis in node.axes)  # or else no window is empty
    return is_blocked and (node.kind == "max" or (node.kind == "average" and is_dilated))


_BLOCKED = ONNXRUNTIME.replace(empty_window="nan", refuses=_REFUSES, name=ONNXRUNTIME.name)
_MAX_ON_CODES = ONNXRUNTIME.replace(refuses=_REFUSES, name=ONNXRUNTIME.name)
_PER_CHANNEL = "fuses a pool that is quantized per channel, and then cannot load it."
_IF_FUSED = "if the optimizer fuses it"
_ROUTES = (
    refusal(
        lambda node: (
            "float64" in (node.dtype, node.context.real_dtype)
            and node.op in ("AveragePool", "GlobalAveragePool", "GlobalMaxPool")
        ),
        "has no float64 kernel for this operator.",
    ),
    refusal(
        lambda node: "bfloat16" in (node.dtype, node.context.real_dtype),
        "has no bfloat16 kernel for this operator.",
    ),
    Route(
        lambda node: node.context.relies_on_inference and misleads_inference(node),
        effect="refuses",
        says="cannot load the model, as shape inference before opset 22 keeps a dropped window.",
        perhaps="if a later node checks this shape",
    ),
    Route(is_contrib, ONNXRUNTIME_QLINEAR),
    Route(
        _requantizes_badly,
        effect="refuses",
        says="adds an invalid int8 QuantizeLinear, and then cannot load the model.",
        perhaps="if its optimizer converts the codes to uint8, as on x86",
    ),
    Route(
        lambda node: _fuses(node) and node.context.per_channel,
        ONNXRUNTIME_QLINEAR,
        "refuses",
        _PER_CHANNEL,
        optional=True,
    ),
    Route(
        lambda node: _may_fuse(node) and node.context.per_channel,
        ONNXRUNTIME_QLINEAR,
        "refuses",
        _PER_CHANNEL,
        perhaps=_IF_FUSED,
        optional=True,
    ),
    Route(
        lambda node: _may_fuse(node) and can_absorb_pad(node),
        ONNXRUNTIME_QLINEAR,
        alters=_counting_padding,
        perhaps="if the optimizer fuses it with its Pad",
        optional=True,
    ),
    Route(_fuses, ONNXRUNTIME_QLINEAR, optional=True),
    Route(_may_fuse, ONNXRUNTIME_QLINEAR, perhaps=_IF_FUSED, optional=True),
    Route(_may_keep_reals, _MAX_ON_CODES, perhaps="if the optimizer runs it on the codes"),
    Route(
        _may_keep_reals,
        alters=lambda node: node.replace(quant=None, out_quant=None),
        perhaps="if the optimizer leaves it in real values",
    ),
    Route(_may_block_channels, _BLOCKED, perhaps="if the optimizer pools blocks of channels"),
    Route(lambda node: node.kind == "average" and (node.opset or 1) < 19, ONNXRUNTIME_OPSET11),
)
IMPORTERS = (Importer(ONNXRUNTIME, ("onnx", "torch"), "onnxruntime", _ROUTES),)
