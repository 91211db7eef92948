"""OpenVINO's CPU plugin in float32."""

from importlib import import_module
from typing import Any

import numpy as np

from qpool_viz._tools.live import engines
from qpool_viz._tools.live.question import Question
from qpool_viz.quant import Array

openvino, opset = import_module("openvino"), import_module("openvino.opset16")


def ceil(case: Question) -> Array:
    return _run(case, "ceil")


def ceil_torch(case: Question) -> Array:
    return _run(case, "ceil_torch")


def _run(case: Question, rounding_type: str) -> Array:
    x = opset.parameter(case.planes.shape, np.float32)
    if case.layer.kind == "adaptive":
        y = opset.adaptive_avg_pool(x, np.array(case.per_axis("outputs")))
    else:
        y = _pool(x, case, rounding_type).output(0)
    if case.clip:
        y = opset.clamp(y, *case.bounds)
    run = engines.openvino(openvino.Model([opset.result(y)], [x]))
    return np.asarray(run(np.ascontiguousarray(case.planes)))


def _pool(x: Any, case: Question, rounding_type: str) -> Any:
    no_pads = [0] * case.layer.rank
    settings = {
        "strides": case.per_axis("stride"),
        "pads_begin": no_pads if case.auto_pad else case.per_axis("before"),
        "pads_end": no_pads if case.auto_pad else case.per_axis("after"),
        "kernel_shape": case.per_axis("kernel"),
        "rounding_type": rounding_type if case.layer.ceil_mode else "floor",
        "auto_pad": case.auto_pad,
        "dilations": case.per_axis("dilation"),
    }
    if case.layer.kind == "max":
        return opset.max_pool(x, **settings)
    return opset.avg_pool(x, exclude_pad=not case.layer.count_include_pad, **settings)
