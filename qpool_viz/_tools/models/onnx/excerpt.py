"""Cut one pool out of an ONNX model, with the nodes that decide how it is optimized."""

import numpy as np
import onnx
from onnx import helper, numpy_helper

from qpool_viz._tools.models.node import PoolNode

from .graph import input_name
from .surroundings import Neighbours

_ACTIVATIONS = ("Relu", "Clip")


def excerpt(node: PoolNode, around: Neighbours, shape: tuple[int, ...]) -> tuple[bytes, str]:
    """Return a model from x to y, and the type of x. It needs the pool's constants to be known."""
    context = node.context
    barrier = [helper.make_node("Sum", ["in"], ["out"])]  # stands for any node that prevents fusion
    after = around.after if context.activation else []
    after = [other for other in after if other.op_type in _ACTIVATIONS]
    has_output_codes = bool(node.quant and node.out_quant)
    chain = [
        *(around.first, around.reader, *barrier * bool(context.before)),
        around.pool,
        *(*barrier * (len(after) < len(context.after)), *after),
        *((around.writer, around.last) if has_output_codes else ()),
    ]
    nodes, constants, name, outputs = [], {}, "x", ["y"]
    for index, original in enumerate(filter(None, chain)):
        nodes.append(copy := onnx.NodeProto())
        copy.CopyFrom(original)
        for at in range(1, len(copy.input)):
            if (value := around.scope.constant(input_name(copy, at))) is not None:
                constants[copy.input[at]] = value
        copy.name, copy.input[0] = "", name
        copy.output[:] = [name := f"step {index}"]
        if original is around.pool and context.other_consumers:
            nodes.append(helper.make_node("Neg", [name], ["other"]))
            outputs.append("other")
    last = next(other for other in nodes if other.output[0] == name)
    last.output[0] = "y"
    for other in nodes:
        other.input[0] = "y" if other.input[0] == name else other.input[0]

    opsets = [helper.make_opsetid("", node.opset or 1), helper.make_opsetid("com.microsoft", 1)]
    functions = []
    if context.in_function:
        inputs = ["x", *constants]
        functions = [helper.make_function("local", "Pool", inputs, outputs, nodes, opsets)]
        nodes = [helper.make_node("Pool", inputs, outputs, domain="local")]
        opsets.append(helper.make_opsetid("local", 1))
    dtype = node.dtype or "float32"
    if around.first:
        dtype = constants[around.first.input[1]].dtype.name
    x = helper.make_tensor_value_info("x", helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape)
    graph = helper.make_graph(
        nodes,
        "pool",
        [x],
        [helper.make_empty_tensor_value_info(output) for output in outputs],
        [numpy_helper.from_array(value, key) for key, value in constants.items()],
    )
    model = helper.make_model(graph, opset_imports=opsets, functions=functions)
    model.ir_version = max(10, node.ir_version)
    return model.SerializeToString(), dtype
