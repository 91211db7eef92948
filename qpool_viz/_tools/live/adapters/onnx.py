"""An ONNX model of one pool, on the reference evaluator, ONNX Runtime and OpenVINO."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from qpool_viz._tools.live import engines
from qpool_viz._tools.live.question import Question
from qpool_viz.quant import Array

OPERATORS = {"average": "AveragePool", "max": "MaxPool", "adaptive": "GlobalAveragePool"}


def reference(case: Question) -> Array:
    return _run(engines.onnx, model(case), case.planes)


def opset22(case: Question) -> Array:
    if case.layer.kind == "max" and not (case.layer.requantizes or case.clip):
        node = helper.make_node("MaxPool", ["x"], ["y"], **attributes(case))  # it takes codes too
        return _run(engines.onnxruntime, wrap(case, [node], case.planes.shape, 22), case.planes)
    return _run(engines.onnxruntime, model(case), case.planes)


def opset11(case: Question) -> Array:
    return _run(engines.onnxruntime, model(case, opset=11), case.planes)


def qlinear(case: Question) -> Array:
    """Let the optimizer make the node, unless it is channels-last, which QDQ cannot express."""
    if not case.layer.layout.channels_last or case.layer.kind == "max" or case.clip:
        return _run(engines.onnxruntime, model(case), case.planes, optimized=True)
    node = helper.make_node(
        f"QLinear{OPERATORS[case.layer.kind]}",
        ["x", "x_scale", "x_zero", "y_scale", "y_zero"],
        ["y"],
        domain="com.microsoft",
        channels_last=1,
        **attributes(case),
    )
    return case.layer.layout.to_planes(
        _run(engines.onnxruntime, wrap(case, [node], case.x.shape, 22), case.x)
    )


def openvino(case: Question) -> Array:
    return _run(engines.openvino, model(case), case.planes)


def _run(
    engine: Callable[..., engines.Run], pool: onnx.ModelProto, x: Array, optimized: bool = False
) -> Array:
    return np.asarray(engine(pool.SerializeToString(), optimized)(np.ascontiguousarray(x)))


def model(case: Question, opset: int = 22) -> onnx.ModelProto:
    """Build the pool and its clip. Codes are dequantized before, and quantized after."""
    settings = attributes(case)
    if opset < 19 and case.layer.kind == "average" and not case.is_dilated:
        settings.pop("dilations", None)
    steps: list[tuple[str, list[str], dict[str, Any]]] = [
        (OPERATORS[case.layer.kind], [], settings)
    ]
    if case.clip:
        steps.append(("Relu", [], {}) if case.clip == (0, None) else ("Clip", ["low", "high"], {}))
    if case.quant:
        steps.insert(0, ("DequantizeLinear", ["x_scale", "x_zero"], {}))
        steps.append(("QuantizeLinear", ["y_scale", "y_zero"], {}))
    names = ["x", *(f"step{index}" for index in range(1, len(steps))), "y"]
    nodes = [
        helper.make_node(operator, [names[index], *constants], [names[index + 1]], **given)
        for index, (operator, constants, given) in enumerate(steps)
    ]
    return wrap(case, nodes, case.planes.shape, opset)


def attributes(case: Question) -> dict[str, Any]:
    if case.layer.kind == "adaptive":
        case.require_global()
        return {}
    settings: dict[str, Any] = {
        "kernel_shape": case.per_axis("kernel"),
        "strides": case.per_axis("stride"),
        "ceil_mode": int(case.layer.ceil_mode),
    }
    if case.layer.kind == "average":
        settings["count_include_pad"] = int(case.layer.count_include_pad)
    if max(case.per_axis("dilation")) > 1:
        settings["dilations"] = case.per_axis("dilation")
    if case.auto_pad:
        return settings | {"auto_pad": case.auto_pad.upper()}
    return settings | {"pads": case.per_axis("before") + case.per_axis("after")}


def wrap(
    case: Question, nodes: Sequence[onnx.NodeProto], shape: Sequence[int], opset: int
) -> onnx.ModelProto:
    """Wrap nodes that lead from x to y, with the constants that they name."""
    constants = {}
    for name, quant in (("x", case.quant), ("y", case.out_quant)):
        if quant:
            constants[f"{name}_scale"] = np.array(quant.scale, np.float32)
            constants[f"{name}_zero"] = np.array(quant.zero_point, case.x.dtype)
    if case.clip:
        low, high = case.clip
        constants["low"] = np.array(-np.inf if low is None else low, np.float32)
        constants["high"] = np.array(np.inf if high is None else high, np.float32)
    element = helper.np_dtype_to_tensor_dtype(case.x.dtype)
    x = helper.make_tensor_value_info("x", element, shape)
    y = helper.make_tensor_value_info("y", element, None)
    tensors = [numpy_helper.from_array(value, name) for name, value in constants.items()]
    opsets = [helper.make_opsetid("", opset), helper.make_opsetid("com.microsoft", 1)]
    graph = helper.make_graph(nodes, "pool", [x], [y], tensors)
    return helper.make_model(graph, opset_imports=opsets, ir_version=10)
