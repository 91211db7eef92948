"""Open and save ONNX models, and inline their local functions."""

import os
import warnings
from collections.abc import Collection
from pathlib import Path

import onnx
import onnx.inliner
from onnx.external_data_helper import load_external_data_for_model, set_external_data

from qpool_viz._core.errors import PoolError

from .graph import scopes

INLINED = "qpool_viz: from a local function"


def open_model(source: object) -> tuple[onnx.ModelProto, Path | None]:
    """Return a copy to work on, without its external data, and the folder that holds that data."""
    if isinstance(source, str | os.PathLike):
        path = Path(source).expanduser()
        model, name, folder = _read(path), repr(str(path)), path.parent
    else:
        assert isinstance(source, onnx.ModelProto)
        model, name, folder = copy_of(source), "The ModelProto", None
    if not model.HasField("graph"):
        raise PoolError(f"{name} is not an ONNX model, or is truncated: it has no graph.")
    if model.ir_version >= 3 and not model.opset_import:
        raise PoolError(f"{name} is truncated or incomplete: it names no opset.")
    return model, folder


def copy_of(model: onnx.ModelProto) -> onnx.ModelProto:
    copy = onnx.ModelProto()
    copy.CopyFrom(model)
    return copy


def _read(path: Path) -> onnx.ModelProto:
    with path.open("rb") as file:
        is_binary = file.read(1) == b"\x08"  # the tag of ir_version, whatever the file's name
    try:
        with warnings.catch_warnings(action="ignore"):  # that a text format is experimental
            return onnx.load(path, "protobuf" if is_binary else None, load_external_data=False)
    except Exception as error:  # each serialization has error types of its own
        cause = "is truncated or damaged" if is_binary else "is not an ONNX model"
        detail = " ".join(str(error).split())
        raise PoolError(f"{str(path)!r} {cause}: {detail!r:.160}.") from error


def load_weights(model: onnx.ModelProto, folder: Path) -> set[str]:
    """Read the external data into the model, and return the names of the tensors that had it."""
    external = {
        tensor.name
        for scope in scopes(model.graph)
        for tensor in scope.graph.initializer
        if tensor.data_location == tensor.EXTERNAL
    }
    try:
        load_external_data_for_model(model, str(folder))
    except (OSError, ValueError, onnx.checker.ValidationError) as error:
        raise PoolError(f"Cannot read the model's external data: {error}") from error
    return external


def save_model(model: onnx.ModelProto, path: Path, external: Collection[str], data: Path) -> None:
    """Write a model, with the tensors named in `external` in the file `data` beside it."""
    if external:
        model = copy_of(model)  # saving empties the tensors
        data.unlink(missing_ok=True)  # onnx would append to it
        for scope in scopes(model.graph):
            for tensor in scope.graph.initializer:
                if tensor.name in external:
                    set_external_data(tensor, data.name)
    onnx.save_model(model, str(path))


def inline_functions(model: onnx.ModelProto, mark: bool = False) -> onnx.ModelProto:
    """Inline outer functions first, so that each call's default attributes can be filled in.

    `onnx.inliner` alone drops the defaults. It keeps a function whose opset is not the model's.
    With `mark`, each node that came from a function has `INLINED` as its doc string.
    """
    waiting = {(function.domain, function.name) for function in model.functions}
    for function in model.functions if mark else ():
        for node in function.node:
            node.doc_string = INLINED
            for item in node.attribute:
                for scope in scopes(item.g):
                    for inner in scope.graph.node:
                        inner.doc_string = INLINED
    while waiting:
        called = {
            (node.domain, node.op_type)
            for function in model.functions
            if (function.domain, function.name) in waiting
            for scope in scopes(onnx.GraphProto(node=function.node))
            for node in scope.graph.node
        }
        if not (outermost := waiting - called):
            raise PoolError("The model's local functions call each other in a cycle.")
        _fill_defaults(model)
        try:
            model = onnx.inliner.inline_selected_functions(model, sorted(outermost))
        except (RuntimeError, onnx.checker.ValidationError) as error:
            raise PoolError(f"The model has invalid functions: {str(error)!r:.200}") from error
        waiting -= outermost
    return model


def _fill_defaults(model: onnx.ModelProto) -> None:
    defaults = {(f.domain, f.name, f.overload): f.attribute_proto for f in model.functions}
    for scope in scopes(model.graph):
        for node in scope.graph.node:
            if own := defaults.get((node.domain, node.op_type, node.overload)):
                given = {item.name for item in node.attribute}
                node.attribute.extend(item for item in own if item.name not in given)
