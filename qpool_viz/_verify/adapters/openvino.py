"""OpenVINO's CPU plugin, in float32."""

import sys
from importlib import import_module
from importlib.metadata import version

import numpy as np

from qpool_viz._core.inputs import Array
from qpool_viz._verify.case import Question

# Importing the converter would start its telemetry. An entry of None makes that import fail.
sys.modules["openvino.tools.ovc"] = None  # type: ignore[assignment]
openvino, opset = import_module("openvino"), import_module("openvino.opset16")

VERSION = version("openvino")
_CORE = openvino.Core()
_SETTINGS = {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": 1}


def ceil(case: Question) -> Array:
    return _pool(case, "ceil")


def ceil_torch(case: Question) -> Array:
    return _pool(case, "ceil_torch")


def _pool(case: Question, rounding_type: str) -> Array:
    x = opset.parameter(case.planes.shape, np.float32)
    no_pads = [0] * case.layer.rank
    y = opset.avg_pool(
        x,
        strides=case.per_axis("stride"),
        pads_begin=no_pads if case.auto_pad else case.per_axis("before"),
        pads_end=no_pads if case.auto_pad else case.per_axis("after"),
        kernel_shape=case.per_axis("kernel"),
        exclude_pad=not case.layer.count_include_pad,
        rounding_type=rounding_type if case.layer.ceil_mode else "floor",
        auto_pad=case.auto_pad,
        dilations=case.per_axis("dilation"),
    )
    compiled = _CORE.compile_model(openvino.Model([y], [x]), "CPU", _SETTINGS)
    return np.asarray(compiled(np.ascontiguousarray(case.planes))[0])
