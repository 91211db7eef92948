"""TVM Relax with the default llvm target. Codes go in as plain integers."""

from typing import Any

import numpy as np
from tvm import relax

from qpool_viz._tools.live import engines
from qpool_viz._tools.live.question import Question
from qpool_viz.quant import Array


def relax_llvm(case: Question) -> Array:
    x = relax.Var("x", relax.TensorType(case.planes.shape, case.x.dtype.name))
    builder = relax.BlockBuilder()
    with builder.function("main", [x]):
        y = builder.emit(_pool(x, case))
        if case.clip:
            y = builder.emit(relax.op.clip(y, *case.bounds))
        builder.emit_func_output(y)
    return np.asarray(engines.tvm(builder.get())(np.ascontiguousarray(case.planes)))


def _pool(x: Any, case: Question) -> Any:
    if case.layer.kind == "adaptive":
        return getattr(relax.op.nn, f"adaptive_avg_pool{case.layer.rank}d")(
            x, case.per_axis("outputs")
        )
    settings = {
        "pool_size": case.per_axis("kernel"),
        "strides": case.per_axis("stride"),
        "padding": case.per_axis("before") + case.per_axis("after"),
        "dilation": case.per_axis("dilation"),
        "ceil_mode": case.layer.ceil_mode,
    }
    if case.layer.kind == "max":
        return getattr(relax.op.nn, f"max_pool{case.layer.rank}d")(x, **settings)
    pool = getattr(relax.op.nn, f"avg_pool{case.layer.rank}d")
    return pool(x, count_include_pad=case.layer.count_include_pad, **settings)
