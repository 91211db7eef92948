"""OpenVINO's CPU plugin in float32."""

import sys
from importlib import import_module
from importlib.metadata import version
from typing import Any

import numpy as np

from qpool_viz._tools.live.question import Question
from qpool_viz.quant import Array

# Importing the converter would start its telemetry. An entry of None makes that import fail.
sys.modules["openvino.tools.ovc"] = None  # type: ignore[assignment]
openvino, opset = import_module("openvino"), import_module("openvino.opset16")

VERSION = version("openvino")
CORE = openvino.Core()
_SETTINGS = {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": 1}


def ceil(case: Question) -> Array:
    return run(_model(case, "ceil"), case)


def ceil_torch(case: Question) -> Array:
    return run(_model(case, "ceil_torch"), case)


def _model(case: Question, rounding_type: str) -> Any:
    x = opset.parameter(case.planes.shape, np.float32)
    if case.layer.kind == "adaptive":
        y = opset.adaptive_avg_pool(x, np.array(case.per_axis("outputs")))
    else:
        y = _pool(x, case, rounding_type).output(0)
    if case.clip:
        y = opset.clamp(y, *case.bounds)
    return openvino.Model([opset.result(y)], [x])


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


def run(pool: Any, case: Question) -> Array:
    compiled = CORE.compile_model(pool, "CPU", _SETTINGS)
    return np.asarray(compiled(np.ascontiguousarray(case.planes))[0])
