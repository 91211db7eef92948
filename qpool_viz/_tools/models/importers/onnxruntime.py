"""What ONNX Runtime's optimizer does to a pool."""

import numpy as np

from qpool_viz._dialects.runtimes.onnxruntime import (
    BLOCKED,
    FUSED,
    ONNXRUNTIME,
    ONNXRUNTIME_OPSET11,
    ONNXRUNTIME_QLINEAR,
)
from qpool_viz._tools.models.node import PoolNode

from .routes import Route, Runtime, can_absorb_pad, is_contrib, misleads_inference, refusal

# The optimizer moves a DequantizeLinear down, or a QuantizeLinear up, across these.
_MOVED_ACROSS = {"MaxPool", "Reshape", "Transpose", "Squeeze", "Unsqueeze", "Slice"}


def _may_fuse(node: PoolNode) -> bool:
    """Whether DequantizeLinear, the pool and QuantizeLinear can become one QLinear node."""
    around = node.context
    return (
        FUSED.when(node.layer)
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


def _lacks_float64(node: PoolNode) -> bool:
    has_kernel = node.op not in ("AveragePool", "GlobalAveragePool", "GlobalMaxPool")
    if node.op == "MaxPool":
        has_kernel = (node.opset or 1) >= 8
    return "float64" in (node.dtype, node.context.real_dtype) and not has_kernel


def _counting_padding(node: PoolNode) -> PoolNode:
    return node.replace(pool=node.pool and node.pool.replace(count_include_pad=True))


def _may_block_channels(node: PoolNode) -> bool:
    is_dilated = any(axis.dilation > 1 for axis in node.axes)  # or else no window is empty
    return BLOCKED.when(node.layer) and (node.kind == "max" or is_dilated)


_BLOCKED = BLOCKED.dialect.replace(name=ONNXRUNTIME.name)
_MAX_ON_CODES = ONNXRUNTIME.replace(refuses=ONNXRUNTIME.refuses, name=ONNXRUNTIME.name)
_PER_CHANNEL = "fuses a pool that is quantized per channel, and then cannot load it."
_IF_FUSED = "if the optimizer fuses it"
_LAST_OPSET, _LAST_IR_VERSION = 28, 14  # of release 1.32
_ROUTES = (
    refusal(
        lambda node: (node.opset or 1) > _LAST_OPSET,
        f"loads no opset after {_LAST_OPSET}. Save the model with an earlier one.",
    ),
    refusal(
        lambda node: node.ir_version > _LAST_IR_VERSION,
        f"loads no IR version after {_LAST_IR_VERSION}. Save the model with an earlier one.",
    ),
    refusal(
        lambda node: node.op == "AveragePool" and (node.opset or 1) < 7,
        "has no AveragePool before opset 7. Convert the model to a later one.",
    ),
    refusal(
        lambda node: node.dtype == "float16" and (node.opset or 1) < 6,
        "has no float16 pool before opset 6. Convert the model to a later one.",
    ),
    refusal(
        _lacks_float64,
        "has no float64 kernel for this operator.",
    ),
    refusal(
        lambda node: "bfloat16" in (node.dtype, node.context.real_dtype),
        "has no bfloat16 kernel for this operator.",
    ),
    refusal(
        lambda node: node.is_invalid,
        "refuses an attribute or a type that this opset does not define. Run ONNX's checker.",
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
        FUSED.dialect,
        "refuses",
        _PER_CHANNEL,
        optional=True,
    ),
    Route(
        lambda node: _may_fuse(node) and node.context.per_channel,
        FUSED.dialect,
        "refuses",
        _PER_CHANNEL,
        perhaps=_IF_FUSED,
        optional=True,
    ),
    Route(
        lambda node: _may_fuse(node) and can_absorb_pad(node),
        FUSED.dialect,
        alters=_counting_padding,
        perhaps="if the optimizer fuses it with its Pad",
        optional=True,
    ),
    Route(_fuses, FUSED.dialect, optional=True),
    Route(_may_fuse, FUSED.dialect, perhaps=_IF_FUSED, optional=True),
    Route(_may_keep_reals, _MAX_ON_CODES, perhaps="if the optimizer runs it on the codes"),
    Route(
        _may_keep_reals,
        alters=lambda node: node.replace(quant=None, out_quant=None),
        perhaps="if the optimizer leaves it in real values",
    ),
    Route(_may_block_channels, _BLOCKED, perhaps="if the optimizer pools blocks of channels"),
    Route(lambda node: node.kind == "average" and (node.opset or 1) < 19, ONNXRUNTIME_OPSET11),
)
RUNTIME = Runtime(ONNXRUNTIME, ("onnx", "torch"), "onnxruntime", _ROUTES)
