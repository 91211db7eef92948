"""Open an ONNX model without its weights, and look things up across its nested graphs."""

import math
import os
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import onnx
import onnx.inliner
from google.protobuf.message import DecodeError

from qpool_viz._core.errors import PoolError
from qpool_viz._core.inputs import Array

_LARGEST_CONSTANT = 4096  # enough for shapes, pads and per-channel scales


def open_model(source: object) -> onnx.ModelProto:
    """Return a copy to work on, with local functions inlined and large tensors emptied."""
    if isinstance(source, onnx.ModelProto):
        model, name = onnx.ModelProto(), "The ModelProto"
        model.CopyFrom(source)
    elif isinstance(source, str | os.PathLike):
        model, name = _read(source), repr(os.fspath(source))
    else:
        raise PoolError(f"model must be a path or a ModelProto, got {type(source).__name__}.")
    if not model.HasField("graph"):
        raise PoolError(f"{name} is not an ONNX model: it has no graph.")
    for scope in scopes(model.graph):
        for tensor in scope.graph.initializer:
            if math.prod(tensor.dims) > _LARGEST_CONSTANT:
                tensor.ClearField("raw_data")
    try:
        return onnx.inliner.inline_local_functions(model) if model.functions else model
    except (RuntimeError, onnx.checker.ValidationError) as error:
        raise PoolError(f"{name} has invalid functions: {str(error)!r:.200}") from error


def _read(path: str | os.PathLike[str]) -> onnx.ModelProto:
    try:
        return onnx.load(path, format="protobuf", load_external_data=False)
    except OSError as error:
        raise PoolError(f"Cannot read {os.fspath(path)!r}: {error.strerror}.") from error
    except (DecodeError, ValueError) as error:
        raise PoolError(f"{os.fspath(path)!r} is not an ONNX model.") from error


def attribute(node: onnx.NodeProto, name: str, default: Any = None) -> Any:
    found = (onnx.helper.get_attribute_value(item) for item in node.attribute if item.name == name)
    return next(found, default)


def input_name(node: onnx.NodeProto, index: int) -> str:
    """Return "" for an input that is left out, as ONNX spells it."""
    return node.input[index] if index < len(node.input) else ""


@dataclass(frozen=True)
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
        return [other for other in self.graph.node if input_name(other, 0) in node.output]

    def constant(self, name: str) -> Array | None:
        """Read an initializer or a Constant node, unless its data is external or missing."""
        found = self._definition(name)
        if isinstance(found, onnx.NodeProto) and found.op_type == "Constant" and found.attribute:
            found = onnx.helper.get_attribute_value(found.attribute[0])
        if isinstance(found, int | float | list):
            return np.array(found)
        if not isinstance(found, onnx.TensorProto) or found.data_location == found.EXTERNAL:
            return None
        try:
            return onnx.numpy_helper.to_array(found)
        except (ValueError, TypeError, KeyError):
            return None

    def _definition(self, name: str) -> Any:
        return next((s._names[name] for s in self.outward() if name in s._names), None)

    @cached_property
    def _names(self) -> dict[str, Any]:
        return {
            **{value.name: value for value in self.graph.input},
            **{tensor.name: tensor for tensor in self.graph.initializer},
            **{name: node for node in self.graph.node for name in node.output if name},
        }


def scopes(graph: onnx.GraphProto, path: str = "", outer: Scope | None = None) -> Iterator[Scope]:
    """Yield a graph and all its subgraphs. A path names each node by its outputs."""
    yield (scope := Scope(graph, path, outer))
    for node in graph.node:
        for item in node.attribute:
            for inner in [item.g] if item.HasField("g") else item.graphs:
                step = f"{node.op_type}({', '.join(map(str, node.output))}).{item.name}"
                yield from scopes(inner, f"{path}/{step}".lstrip("/"), scope)
