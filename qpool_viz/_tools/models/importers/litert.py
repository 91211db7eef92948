"""Which kernels LiteRT and TFLite Micro give a pool."""

import dataclasses

from qpool_viz._dialects.rules import CONDITIONS, LIMITS
from qpool_viz._dialects.runtimes.litert import DELEGATED, LITERT, LITERT_XNNPACK, TFLITE_MICRO
from qpool_viz._tools.models.node import PoolNode

from .routes import (
    Route,
    Runtime,
    refusal,
)


def _gets_wrong_rows(node: PoolNode) -> bool:
    is_float_average = node.kind == "average" and node.quant is None
    is_delegated = is_float_average and CONDITIONS["xnnpack_runs"].holds(node.layer)
    return is_delegated and LIMITS["reads_wrong_rows"].applies(node.layer, node.axes)


_WRONG_ROWS = Route(
    _gets_wrong_rows,
    LITERT_XNNPACK,
    "wrong",
    "reads the wrong rows for a window that is padded both above and below",
)
_BY_DEFAULT = (
    dataclasses.replace(_WRONG_ROWS, optional=True),
    Route(lambda node: DELEGATED.when(node.layer), DELEGATED.dialect, optional=True),
)
_NO_INT16_MAXIMUM = refusal(
    lambda node: (node.op, node.dtype) == ("REDUCE_MAX", "int16"), "has no int16 REDUCE_MAX."
)
RUNTIMES = (
    Runtime(LITERT, ("tflite",), "litert", _BY_DEFAULT),
    Runtime(LITERT_XNNPACK, ("tflite",), "litert", (_WRONG_ROWS,)),
    Runtime(TFLITE_MICRO, ("tflite",), "tflite_micro", (_NO_INT16_MAXIMUM,)),
)
