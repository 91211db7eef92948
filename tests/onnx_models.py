"""Small ONNX models for the tests of scan and fix."""

import numpy as np
from onnx import TensorProto, helper, numpy_helper
from onnx.helper import make_node

import qpool_viz as qv

PLAIN = {"kernel_shape": [2, 2], "strides": [2, 2]}
OVERHANG = {
    "kernel_shape": [3, 3],
    "strides": [2, 2],
    "pads": [1, 1, 1, 1],
    "ceil_mode": 1,
    "count_include_pad": 1,
}
INCEPTION = {"kernel_shape": [3, 3], "pads": [1] * 4, "count_include_pad": 1}
DROPS = PLAIN | {"pads": [1] * 4, "ceil_mode": 1}  # on 5 x 5
BYTES = {"kind": TensorProto.UINT8}
CONSTANTS = {
    "scale": np.float32(0.25),
    "zero": np.uint8(128),
    "code_zero": np.uint8(0),
    "signed_zero": np.int8(20),
    "pads": np.array([0, 0, 1, 1, 0, 0, 1, 1]),
    "one": np.float32(1),
    "scales": np.array([0.5, 0.25, 1], np.float32),
    "zeros": np.array([1, 2, 3], np.uint8),
}


def value(name, shape=None, kind=TensorProto.FLOAT):
    return helper.make_tensor_value_info(name, kind, shape)


def model_of(*nodes, shape=(1, 3, 4, 4), kind=TensorProto.FLOAT, opset=22, **fields):
    constants = [numpy_helper.from_array(np.array(v), name) for name, v in CONSTANTS.items()]
    graph = helper.make_graph(nodes, "g", [value("x", shape, kind)], [value("y")], constants)
    opsets = [("", opset), ("com.microsoft", 1), ("local", 1)]
    opset_imports = [helper.make_opsetid(*entry) for entry in opsets]
    return helper.make_model(graph, opset_imports=opset_imports, ir_version=10, **fields)


def pool(x="x", y="y", name="pool", **settings):
    return make_node("AveragePool", [x], [y], name, **(settings or PLAIN))


def qlinear(x="x", y="y", **settings):
    inputs = [x, "scale", "zero", "scale", "zero"]
    return make_node("QLinearAveragePool", inputs, [y], domain="com.microsoft", **settings)


def dq(x, y, zero="zero"):
    return make_node("DequantizeLinear", [x, "scale", zero], [y])


def q(x, y, zero="zero"):
    return make_node("QuantizeLinear", [x, "scale", zero], [y])


def qdq(**settings):
    return dq("x", "a"), pool("a", "b", **settings), q("b", "y")


def requantized(kind, out_kind=None, op="AveragePool"):
    """A pool between two quantizing pairs with codes of any type, and a finer scale after it."""
    model = model_of(
        *(q("x", "a", "in"), dq("a", "b", "in"), node(op, "b", "c", **PLAIN)),
        make_node("QuantizeLinear", ["c", "fine", "out"], ["d"]),
        make_node("DequantizeLinear", ["d", "fine", "out"], ["y"]),
        shape=(1, 4, 8, 8),
    )
    constants = ("in", kind, 0), ("out", out_kind or kind, 0), ("fine", TensorProto.FLOAT, 0.1)
    model.graph.initializer.extend(helper.make_tensor(n, k, [], [v]) for n, k, v in constants)
    return model


def pad(x, y, *fill, **settings):
    return make_node("Pad", [x, "pads", *fill], [y], "border", **settings)


def node(op, x="x", y="y", **settings):
    return make_node(op, [x], [y], **settings)


def in_function(pooling, referred, defaults, **given):
    """Call a local function whose pool takes the attributes `referred` from its caller."""
    for name, kind in referred.items():
        pooling.attribute.add(name=name, ref_attr_name=name, type=kind)
    function = helper.make_function(
        *("local", "Pool", ["x"], ["y"], [pooling], [helper.make_opsetid("", 22)]),
        attributes=[name for name in referred if name not in defaults],
        attribute_protos=[helper.make_attribute(*item) for item in defaults.items()],
    )
    call = node("Pool", domain="local", **given)
    return model_of(call, shape=(1, 3, 5, 5), functions=[function])


def only(*nodes, dialects=None, **options):
    [found] = qv.scan(model_of(*nodes, **options), dialects=dialects).nodes
    return found


def verdicts(found):
    """Map each runtime to its verdict, or to the first if it has several possible outcomes."""
    return {verdict.runtime: verdict for verdict in reversed(found.runtimes)}


def one_pool(op, opset, kind=TensorProto.FLOAT, ir_version=10, **settings):
    settings |= PLAIN if op in ("AveragePool", "MaxPool") else {}
    ends = [value("x", (1, 3, 4, 4), kind)], [value("y", None, kind)]
    graph = helper.make_graph([node(op, **settings)], "g", *ends)
    opsets = [helper.make_opsetid("", opset)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=ir_version)
