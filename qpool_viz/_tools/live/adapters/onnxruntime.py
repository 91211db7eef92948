"""ONNX Runtime on the CPU."""

import numpy as np
import onnxruntime
from onnx import ModelProto
from onnx.helper import make_node

from qpool_viz._tools.live.question import Question
from qpool_viz.quant import Array

from .onnx import OPERATORS, attributes, model, wrap

VERSION = onnxruntime.__version__


def opset22(case: Question) -> Array:
    if case.layer.kind == "max" and not (case.layer.requantizes or case.clip):
        node = make_node("MaxPool", ["x"], ["y"], **attributes(case))  # it takes codes too
        return _run(wrap(case, [node], case.planes.shape, 22), case.planes)
    return _run(model(case), case.planes)


def opset11(case: Question) -> Array:
    return _run(model(case, opset=11), case.planes)


def qlinear(case: Question) -> Array:
    """Let the optimizer make the node, unless it is channels-last, which QDQ cannot express."""
    if not case.layer.layout.channels_last or case.layer.kind == "max" or case.clip:
        return _run(model(case), case.planes, optimization="ORT_ENABLE_ALL")
    node = make_node(
        f"QLinear{OPERATORS[case.layer.kind]}",
        ["x", "x_scale", "x_zero", "y_scale", "y_zero"],
        ["y"],
        domain="com.microsoft",
        channels_last=1,
        **attributes(case),
    )
    return case.layer.layout.to_planes(_run(wrap(case, [node], case.x.shape, 22), case.x))


def _run(pool: ModelProto, x: Array, optimization: str = "ORT_DISABLE_ALL") -> Array:
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = getattr(onnxruntime.GraphOptimizationLevel, optimization)
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(
        pool.SerializeToString(), options, providers=["CPUExecutionProvider"]
    )
    return np.asarray(session.run(None, {"x": np.ascontiguousarray(x)})[0])
