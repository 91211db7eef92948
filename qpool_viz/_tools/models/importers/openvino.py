"""What OpenVINO's importer and its low-precision pass do to a pool."""

from qpool_viz._dialects.runtimes.openvino import (
    IMPORTED_CEIL,
    IMPORTED_CODES,
    OPENVINO,
    takes_fallback_kernel,
)
from qpool_viz._tools.models.node import PoolNode
from qpool_viz.geometry import has_padding

from .routes import NO_FUNCTIONS, Route, Runtime, can_absorb_pad, refusal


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
    return _pools_codes(node) and is_scaled and takes_fallback_kernel(node.layer, node.axes)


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
        _absorbs_pad,
        IMPORTED_CODES.dialect,
        "wrong",
        "absorbs the Pad before it, and fills it with code 0",
    ),
    Route(
        _fills_unknown_padding,
        IMPORTED_CODES.dialect,
        "wrong",
        "fills padding with code 0",
        perhaps="if a zero point is not 0",
    ),
    Route(
        _scales_twice,
        IMPORTED_CODES.dialect,
        "wrong",
        "applies a scale twice",
        perhaps="if it takes its fallback kernel, as for under 16 outputs without AVX-512",
    ),
    Route(
        _rounds_twice,
        IMPORTED_CODES.dialect,
        "wrong",
        "first rounds to the input's coarser codes",
        perhaps="if its other consumer takes codes",
    ),
    Route(_surely_pools_codes, IMPORTED_CODES.dialect, settles=True),
    Route(_pools_codes, IMPORTED_CODES.dialect, settles=True, perhaps=_IF_CODES),
    Route(lambda node: IMPORTED_CEIL.when(node.layer), IMPORTED_CEIL.dialect),
)
# With 16-bit codes, some averages do not saturate, and some max pools do not load.
RUNTIME = Runtime(
    OPENVINO, ("onnx", "torch"), "openvino", _ROUTES, unmodelled_types=("uint16", "int16")
)
