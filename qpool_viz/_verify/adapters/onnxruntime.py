"""ONNX Runtime on the CPU."""

import numpy as np
import onnxruntime
from onnx import ModelProto
from onnx.helper import make_node

from qpool_viz._core.inputs import Array
from qpool_viz._verify.case import Question

from .onnx import attributes, model

VERSION = onnxruntime.__version__


def opset22(case: Question) -> Array:
    if case.layer.quant:
        return _run(_qdq(case), case.planes)
    node = make_node("AveragePool", ["x"], ["y"], **attributes(case))
    return _run(model(case, [node], opset=22), case.planes)


def opset11(case: Question) -> Array:
    settings = attributes(case)
    if not case.is_dilated:
        settings.pop("dilations", None)
    node = make_node("AveragePool", ["x"], ["y"], **settings)
    return _run(model(case, [node], opset=11), case.planes)


def qlinear(case: Question) -> Array:
    """Let the optimizer make the node, unless it is channels-last, which QDQ cannot spell."""
    layout = case.layer.layout
    if not layout.channels_last:
        return _run(_qdq(case), case.x, optimization="ORT_ENABLE_ALL")
    node = make_node(
        "QLinearAveragePool",
        ["x", "x_scale", "x_zero", "y_scale", "y_zero"],
        ["y"],
        domain="com.microsoft",
        channels_last=1,
        **attributes(case),
    )
    return layout.to_planes(_run(model(case, [node], opset=22), case.x))


def _qdq(case: Question) -> ModelProto:
    nodes = [
        make_node("DequantizeLinear", ["x", "x_scale", "x_zero"], ["reals"]),
        make_node("AveragePool", ["reals"], ["means"], **attributes(case)),
        make_node("QuantizeLinear", ["means", "y_scale", "y_zero"], ["y"]),
    ]
    return model(case, nodes, opset=22)


def _run(pool: ModelProto, x: Array, optimization: str = "ORT_DISABLE_ALL") -> Array:
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = getattr(onnxruntime.GraphOptimizationLevel, optimization)
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(
        pool.SerializeToString(), options, providers=["CPUExecutionProvider"]
    )
    return np.asarray(session.run(None, {"x": np.ascontiguousarray(x)})[0])
