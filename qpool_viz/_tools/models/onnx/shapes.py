"""Work out the shapes in an ONNX model as its runtimes will see them."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any

import onnx
from onnx.helper import make_node
from onnx.shape_inference import InferenceError

from qpool_viz._tools.models.node import Shape
from qpool_viz._tools.models.reading import given_sizes
from qpool_viz.errors import PoolError, unknown
from qpool_viz.geometry import place_windows
from qpool_viz.pools import Pool

from .files import copy_of
from .graph import Scope, attribute, scopes

# ONNX cannot infer through ONNX Runtime's own operators. Each has a standard one here that gives
# the same shape, with the inputs to pass on.
_FIRST, _ALL = slice(1), slice(None)
_STAND_INS = {
    "QLinearAveragePool": ("AveragePool", _FIRST),
    "QLinearGlobalAveragePool": ("GlobalAveragePool", _FIRST),
    "QLinearAdd": ("Add", slice(0, 4, 3)),
    "QLinearMul": ("Mul", slice(0, 4, 3)),
    "QLinearConcat": ("Concat", slice(2, None, 3)),
    "QLinearConv": ("QLinearConv", _ALL),
    "FusedConv": ("Conv", slice(2)),
    "DequantizeLinear": ("DequantizeLinear", _ALL),
    **dict.fromkeys(("QuantizeLinear", "Gelu", "FastGelu", "QuickGelu"), ("Identity", _FIRST)),
    **dict.fromkeys(("QLinearSigmoid", "QLinearLeakyRelu", "QLinearSoftmax"), ("Identity", _FIRST)),
}
_CHECK_SHAPES = ("Concat", "Add", "Sub", "Mul", "Div", "Shape", "Gemm", "MatMul")
TYPE_NAMES = {
    code: onnx.helper.tensor_dtype_to_np_dtype(code).name
    for code in onnx.helper.get_all_tensor_dtypes()
}


class Tensors:
    """The shape and the element type of every value that has one."""

    def __init__(self, model: onnx.ModelProto, given: Mapping[str, Any]) -> None:
        shadow = copy_of(model)
        resized = set_sizes(shadow.graph, given)
        _use_standard_operators(shadow)
        # What a file declares may be stale, so it only fills the gaps in what can be inferred.
        declared = {} if resized else _infer(shadow)
        _forget_declared(shadow.graph)
        self._sources, self._model = (_infer(shadow), declared), model
        sizes = (n for value in shadow.graph.input for n in _shape(value.type.tensor_type)[2:])
        self._is_open = not all(isinstance(size, int) for size in sizes)

    @cached_property
    def rely_on_inference(self) -> bool:
        """Whether some node checks shapes, and the file omits them or states them wrongly."""
        graph = self._model.graph
        if not any(node.op_type in _CHECK_SHAPES for s in scopes(graph) for node in s.graph.node):
            return False
        return not graph.value_info or any(misstated(self._model, self))

    def shape(self, scope: Scope, name: str) -> Shape | None:
        found = [_shape(tensor) for tensor in self._lookup(scope, name) if tensor.HasField("shape")]
        if self._is_open:  # the declared sizes may date from before the input was opened
            del found[1:]
        return max(found, key=lambda sizes: sum(isinstance(n, int) for n in sizes), default=None)

    def dtype(self, scope: Scope, name: str) -> str | None:
        found = (TYPE_NAMES.get(tensor.elem_type) for tensor in self._lookup(scope, name))
        return next(filter(None, found), None)

    def _lookup(self, scope: Scope, name: str) -> list[onnx.TypeProto.Tensor]:
        keys = [(around.path, name) for around in scope.outward()]
        return [source[key] for source in self._sources for key in keys if key in source]


def _values(graph: onnx.GraphProto) -> Iterator[tuple[Scope, onnx.ValueInfoProto]]:
    for scope in scopes(graph):
        for value in (*scope.graph.output, *scope.graph.value_info, *scope.graph.input):
            if value.type.HasField("tensor_type"):
                yield scope, value


def _shape(tensor: onnx.TypeProto.Tensor) -> Shape:
    def size(dim: onnx.TensorShapeProto.Dimension) -> int | str | None:
        if dim.dim_value > 0:
            return dim.dim_value
        return None if str(dim.dim_param).startswith("unk__") else dim.dim_param or None

    return tuple(map(size, tensor.shape.dim))


def _infer(model: onnx.ModelProto) -> dict[tuple[str, str], onnx.TypeProto.Tensor]:
    try:
        model = onnx.shape_inference.infer_shapes(model, data_prop=True)
    except (InferenceError, onnx.checker.ValidationError, ValueError, RuntimeError):
        model = copy_of(model)  # it still has the shapes that it declares
    found = {
        (scope.path, tensor.name): onnx.helper.make_tensor_type_proto(tensor.data_type, tensor.dims)
        for scope in scopes(model.graph)
        for tensor in scope.graph.initializer
    } | {(scope.path, value.name): value.type for scope, value in _values(model.graph)}
    return {key: kind.tensor_type for key, kind in found.items()}


def _forget_declared(graph: onnx.GraphProto) -> None:
    for scope in scopes(graph):
        kept = {source.name for source in (*scope.graph.initializer, *scope.graph.input)}
        for value in (*scope.graph.output, *scope.graph.value_info):
            if value.name not in kept and value.type.HasField("tensor_type"):
                value.type.tensor_type.ClearField("shape")


def misstated(model: onnx.ModelProto, tensors: Tensors) -> Iterator[tuple[Any, int]]:
    """Yield each declared dimension that the runtimes will contradict, with its real size."""
    for scope, value in _values(model.graph):
        dims, shape = value.type.tensor_type.shape.dim, tensors.shape(scope, value.name)
        for dim, size in zip(dims, shape or (), strict=False):
            if isinstance(size, int) and dim.dim_value not in (0, -1, size):
                yield dim, size


def set_sizes(graph: onnx.GraphProto, given: Mapping[str, Any]) -> bool:
    """Apply the user's sizes, and return whether one contradicts a size in the file."""
    if not given:
        return False
    inputs = {value.name: value.type.tensor_type for value in graph.input}
    dims = [dim for _, value in _values(graph) for dim in value.type.tensor_type.shape.dim]
    symbols = [dim.dim_param for tensor in inputs.values() for dim in tensor.shape.dim]
    resized = False
    for name, value in given.items():
        if name not in inputs and (not name or name not in symbols):
            raise unknown("input or dimension", name, map(repr, filter(None, [*inputs, *symbols])))
        sizes = given_sizes(name, value)
        if name in inputs:
            resized |= _set_shape(name, inputs[name], sizes)
        elif len(sizes) != 1:
            raise PoolError(f"The dimension {name!r} needs one size, got {sizes}.")
        for dim in dims:
            if dim.dim_param == name and name not in inputs:
                dim.dim_value = sizes[0]
    return resized


def _set_shape(name: str, tensor: onnx.TypeProto.Tensor, sizes: list[int]) -> bool:
    old = _shape(tensor)
    if tensor.HasField("shape") and len(old) != len(sizes):
        raise PoolError(f"The input {name!r} has {len(old)} axes, got the shape {tuple(sizes)}.")
    tensor.CopyFrom(onnx.helper.make_tensor_type_proto(tensor.elem_type, sizes).tensor_type)
    return any(isinstance(a, int) and a != b for a, b in zip(old, sizes, strict=False))


def _use_standard_operators(model: onnx.ModelProto) -> None:
    # Inference stops at a domain that the model does not import.
    used = {node.domain for scope in scopes(model.graph) for node in scope.graph.node}
    missing = ({""} | used) - {opset.domain for opset in model.opset_import}
    model.opset_import.extend(onnx.helper.make_opsetid(domain, 19) for domain in missing)
    for scope in reversed(list(scopes(model.graph))):  # inner graphs first: rebuilding copies them
        nodes = [new for node in scope.graph.node for new in _stand_in(node)]
        if len(nodes) > len(scope.graph.node):
            del scope.graph.node[:]
            scope.graph.node.extend(nodes)


def _stand_in(node: onnx.NodeProto) -> list[onnx.NodeProto]:
    is_contrib = node.domain == "com.microsoft" and node.op_type in _STAND_INS
    if is_contrib:
        node.domain, (node.op_type, inputs) = "", _STAND_INS[node.op_type]
        node.input[:] = node.input[inputs]
    if node.op_type in ("AveragePool", "MaxPool") and attribute(node, "ceil_mode"):
        _ceil_as_padding(node)
    if not (is_contrib and attribute(node, "channels_last") and node.input and node.output):
        return [node]
    rank = len(attribute(node, "kernel_shape", "HW"))
    x, y = node.input[0], node.output[0]
    node.input[0], node.output[0] = f"{y} planes in", f"{y} planes out"
    return [
        make_node("Transpose", [x], node.input[:1], perm=[0, rank + 1, *range(1, rank + 1)]),
        node,
        make_node("Transpose", node.output[:1], [y], perm=[0, *range(2, rank + 2), 1]),
    ]


def _ceil_as_padding(node: onnx.NodeProto) -> None:
    """Before opset 22, inference keeps a last ceil window that the runtimes mostly drop."""
    settings = {item.name: onnx.helper.get_attribute_value(item) for item in node.attribute}
    try:
        pool = Pool.from_onnx(make_node("AveragePool", [], [], **settings))
    except ValueError:  # invalid settings, which inference will pass over too
        return
    del settings["ceil_mode"]
    if not str(pool.padding).startswith("same"):
        rank = len(settings["kernel_shape"])
        axes = place_windows((1,) * rank, pool)
        settings.pop("auto_pad", None)
        settings["pads"] = [axis.before for axis in axes]
        settings["pads"] += [min(axis.after + axis.stride, axis.span) - 1 for axis in axes]
    node.CopyFrom(make_node(node.op_type, node.input, node.output, **settings))
