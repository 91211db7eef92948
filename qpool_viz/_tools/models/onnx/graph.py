"""Look things up across the nested graphs of an ONNX model, each in constant time."""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from qpool_viz.quant import Array

LARGEST_CONSTANT = 4096  # enough for shapes, pads and per-channel scales
_HOLD_GRAPHS = (onnx.AttributeProto.GRAPH, onnx.AttributeProto.GRAPHS)
_OUTPUT = onnx.NodeProto(op_type="output")


def attribute(node: onnx.NodeProto, name: str, default: Any = None) -> Any:
    found = (onnx.helper.get_attribute_value(item) for item in node.attribute if item.name == name)
    return next(found, default)


def input_name(node: onnx.NodeProto, index: int) -> str:
    """Return "" for an input that is left out, as ONNX writes it."""
    return node.input[index] if index < len(node.input) else ""


def opset_of(model: onnx.ModelProto) -> int:
    return max((o.version for o in model.opset_import if o.domain in ("", "ai.onnx")), default=1)


@dataclass(frozen=True, eq=False)
class Scope:
    """A graph, which also sees the names in the graphs around it."""

    graph: onnx.GraphProto
    path: str = ""
    outer: "Scope | None" = None

    def outward(self) -> Iterator["Scope"]:
        yield self
        if self.outer:
            yield from self.outer.outward()

    def producer(self, name: str) -> onnx.NodeProto | None:
        found = self._definition(name)
        return found if isinstance(found, onnx.NodeProto) else None

    def consumers(self, node: onnx.NodeProto) -> list[onnx.NodeProto]:
        """List who reads a node's first output. The graph's own output is the operator "output"."""
        return self._consumers.get(node.output[0], []) if node.output else []

    def is_read(self, name: str) -> bool:
        return bool(name) and name in self._consumers

    def constant(self, name: str) -> Array | None:
        """Read an initializer or a Constant node, unless its data is missing."""
        found = self._definition(name)
        if isinstance(found, onnx.NodeProto) and found.op_type == "Identity":
            found = self._definition(input_name(found, 0))  # exporters share weights this way
        if isinstance(found, onnx.NodeProto) and found.op_type == "Constant" and found.attribute:
            found = onnx.helper.get_attribute_value(found.attribute[0])
        if isinstance(found, int | float | list):
            values = np.array(found)
            return values.astype(np.float32) if values.dtype.kind == "f" else values
        if not isinstance(found, onnx.TensorProto) or found.data_location == found.EXTERNAL:
            return None
        try:
            return onnx.numpy_helper.to_array(found)
        except (ValueError, TypeError, KeyError):
            return None

    def _definition(self, name: str) -> Any:
        found = self._names.get(name)
        return self.outer._definition(name) if found is None and self.outer else found

    @cached_property
    def _names(self) -> dict[str, Any]:
        return {
            **{value.name: value for value in self.graph.input},
            **{tensor.name: tensor for tensor in self.graph.initializer},
            **{name: node for node in self.graph.node for name in node.output if name},
        }

    @cached_property
    def _consumers(self) -> dict[str, list[onnx.NodeProto]]:
        found = defaultdict(list, {value.name: [_OUTPUT] for value in self.graph.output})
        for node in self.graph.node:
            for name in _names_read(node):
                found[name].append(node)
        return found


def _subgraphs(node: onnx.NodeProto) -> Iterator[tuple[str, onnx.GraphProto]]:
    for item in node.attribute:
        if item.type in _HOLD_GRAPHS:
            for graph in [item.g] if item.HasField("g") else item.graphs:
                yield item.name, graph


def _names_read(node: onnx.NodeProto) -> Iterator[str]:
    """Yield a node's inputs, and what its subgraphs read, which may come from around them."""
    yield from node.input
    for _, graph in _subgraphs(node):
        yield from (value.name for value in graph.output)
        for inner in graph.node:
            yield from _names_read(inner)


def scopes(graph: onnx.GraphProto, path: str = "", outer: Scope | None = None) -> Iterator[Scope]:
    """Yield a graph and all its subgraphs. A path names each node by its outputs."""
    yield (scope := Scope(graph, path, outer))
    for node in graph.node:
        for name, inner in _subgraphs(node):
            step = f"{node.op_type}({', '.join(map(str, node.output))}).{name}"
            yield from scopes(inner, f"{path}/{step}".lstrip("/"), scope)


def dense_constants(model: onnx.ModelProto) -> Iterator[onnx.TensorProto]:
    for scope in scopes(model.graph):
        yield from scope.graph.initializer
        for node in scope.graph.node:
            if node.op_type == "Constant":
                yield from (item.t for item in node.attribute if item.HasField("t"))


def keep_small_constants(model: onnx.ModelProto, folder: Path | None) -> None:
    """Empty the weights, and read the small tensors that are stored beside the model."""
    for tensor in dense_constants(model):
        if math.prod(tensor.dims) > LARGEST_CONSTANT:
            tensor.ClearField("raw_data")
        elif folder and tensor.data_location == tensor.EXTERNAL:
            try:
                onnx.external_data_helper.load_external_data_for_tensor(tensor, str(folder))
            except (OSError, ValueError, onnx.checker.ValidationError):
                continue  # a pool that needs it gets a warning
            tensor.data_location = tensor.DEFAULT
