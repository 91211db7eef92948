"""What a pool in a model file meets before the operator runs: an importer and its optimizations.

An importer is a list of routes, and a pool takes the first route whose condition holds. With no
route, it runs under the importer's own dialect.
"""

import dataclasses
from collections.abc import Sequence

from qpool_viz._dialects.dialect import Dialect
from qpool_viz._dialects.runtimes.onnx import ONNX_REFERENCE
from qpool_viz._dialects.runtimes.pytorch import PYTORCH
from qpool_viz._tools.models.node import PoolNode

from . import litert, onnxruntime, openvino, tvm
from .routes import NO_CONTRIB, Runtime, refusal


def _pads_int8_with_nan(node: PoolNode) -> bool:
    is_plain = (node.op, node.dtype) == ("MaxPool", "int8") and not node.context.dequantized
    return is_plain and [(axis.stride, axis.dilation) for axis in node.axes] == [(1, 1)] * 2


_NO_INT8_MAXIMUM = refusal(_pads_int8_with_nan, "fails on an int8 max pool with stride 1.")
RUNTIMES = (
    Runtime(PYTORCH, ("torch",), "pytorch"),
    Runtime(ONNX_REFERENCE, ("onnx",), "onnx", (NO_CONTRIB, _NO_INT8_MAXIMUM), is_default=False),
    onnxruntime.RUNTIME,
    *litert.RUNTIMES,
    openvino.RUNTIME,
    tvm.RUNTIME,
)


def runtimes_for(file_format: str, dialects: Sequence[Dialect] | None) -> list[Runtime]:
    """Naming an optimized dialect beside its runtime turns that optimization off in the latter."""
    known = [runtime for runtime in RUNTIMES if file_format in runtime.formats]
    dialects = dialects or [runtime.dialect for runtime in known if runtime.is_default]
    runtimes = []
    for dialect in dialects:
        own = next((runtime for runtime in known if runtime.serves(dialect)), Runtime(dialect))
        routes = tuple(r for r in own.routes if not (r.optional and r.dialect in dialects))
        runtimes.append(
            dataclasses.replace(own, dialect=dialect, routes=routes, optimized=routes == own.routes)
        )
    return runtimes
