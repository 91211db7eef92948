"""The models that the reference evaluator of onnx cannot run."""

from qpool_viz._dialects.runtimes.onnx import ONNX_REFERENCE
from qpool_viz._tools.models.node import PoolNode

from .routes import NO_CONTRIB, Runtime, refusal


def _pads_int8_with_nan(node: PoolNode) -> bool:
    is_plain = (node.op, node.dtype) == ("MaxPool", "int8") and not node.context.dequantized
    return is_plain and [(axis.stride, axis.dilation) for axis in node.axes] == [(1, 1)] * 2


_ROUTES = NO_CONTRIB, refusal(_pads_int8_with_nan, "fails on an int8 max pool with stride 1.")
RUNTIME = Runtime(ONNX_REFERENCE, ("onnx",), "onnx", _ROUTES)
