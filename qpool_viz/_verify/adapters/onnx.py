"""The evaluator in onnx.reference, and the one-pool models that ONNX Runtime loads too."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator

from qpool_viz._core.inputs import Array
from qpool_viz._verify.case import Question

VERSION = onnx.__version__


def reference(case: Question) -> Array:
    node = helper.make_node("AveragePool", ["x"], ["y"], **attributes(case))
    evaluator = ReferenceEvaluator(model(case, [node], opset=22))
    [y] = evaluator.run(None, {"x": case.planes})
    return np.asarray(y)


def attributes(case: Question) -> dict[str, Any]:
    settings: dict[str, Any] = {
        "kernel_shape": case.per_axis("kernel"),
        "strides": case.per_axis("stride"),
        "ceil_mode": int(case.layer.ceil_mode),
        "count_include_pad": int(case.layer.count_include_pad),
    }
    if max(case.per_axis("dilation")) > 1:
        settings["dilations"] = case.per_axis("dilation")
    if case.auto_pad:
        return settings | {"auto_pad": case.auto_pad.upper()}
    return settings | {"pads": case.per_axis("before") + case.per_axis("after")}


def model(case: Question, nodes: Sequence[onnx.NodeProto], opset: int) -> onnx.ModelProto:
    """Wrap nodes that lead from x to y. If quantized, each has a `_scale` and a `_zero`."""
    constants = []
    for name, quant in (("x", case.layer.quant), ("y", case.layer.out_quant)):
        if quant:
            constants += [
                numpy_helper.from_array(np.array(quant.scale, np.float32), f"{name}_scale"),
                numpy_helper.from_array(np.array(quant.zero_point, case.x.dtype), f"{name}_zero"),
            ]
    element = helper.np_dtype_to_tensor_dtype(case.x.dtype)
    x = helper.make_tensor_value_info("x", element, case.x.shape)
    y = helper.make_tensor_value_info("y", element, None)
    opsets = [helper.make_opsetid("", opset), helper.make_opsetid("com.microsoft", 1)]
    graph = helper.make_graph(nodes, "pool", [x], [y], constants)
    return helper.make_model(graph, opset_imports=opsets, ir_version=10)
