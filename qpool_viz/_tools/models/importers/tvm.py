"""What TVM's ONNX importer does to a pool."""

import numpy as np

from qpool_viz._dialects.runtimes.tvm import TVM
from qpool_viz._tools.models.node import PoolNode

from .routes import NO_CONTRIB, NO_FUNCTIONS, Route, Runtime


def _imported_same(node: PoolNode) -> list[tuple[int, int]] | None:
    """Work out SAME padding as the ONNX importer does, if that is not as ONNX defines it."""
    mode, pads = node.layer.named_padding, []
    if mode not in ("same_upper", "same_lower"):
        return None
    for axis in node.axes:
        last_start = (axis.size - 1) // axis.stride * axis.stride
        if node.kind != "max":
            total = max(0, last_start + axis.kernel - axis.size)
        elif mode == "same_upper":
            total = last_start + axis.span - axis.size
        else:
            total = (axis.size // axis.stride - 1) * axis.stride + axis.span - axis.size
        before = (total + (mode == "same_lower")) // 2
        pads.append((before, total - before))
    return None if pads == [(axis.before, axis.after) for axis in node.axes] else pads


def _with_imported_same(node: PoolNode) -> PoolNode:
    return node.replace(pool=node.pool and node.pool.replace(padding=_imported_same(node)))


_ROUTES = (
    NO_CONTRIB,
    NO_FUNCTIONS,
    Route(
        lambda node: np.min(_imported_same(node) or 0) < 0,
        effect="not modelled",
        says="imports this SAME padding as a negative amount, which is not modelled.",
    ),
    Route(
        _imported_same,
        says="imports SAME padding by a formula of its own",
        alters=_with_imported_same,
    ),
)
RUNTIME = Runtime(TVM, ("onnx", "torch"), "tvm", _ROUTES, dequantizes=True)
