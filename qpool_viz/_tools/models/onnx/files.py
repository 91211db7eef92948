"""Open, check and save ONNX models, and inline their local functions."""

import io
import math
import os
import warnings
from collections.abc import Collection, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import onnx
import onnx.inliner
from onnx.external_data_helper import load_external_data_for_tensor, set_external_data
from onnx.shape_inference import InferenceError

from qpool_viz._files import drafts, write_file
from qpool_viz.errors import PoolError

from .graph import LARGEST_CONSTANT, dense_constants, keep_small_constants, scopes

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


def _tensors(message: Any) -> Iterator[onnx.TensorProto]:
    """Yield the tensors at any depth. The walk of `onnx.load` misses some, such as sparse ones."""
    if isinstance(message, onnx.TensorProto):
        yield message
        return
    for field, value in message.ListFields():
        if field.message_type:
            for inner in [value] if hasattr(value, "ListFields") else value:
                yield from _tensors(inner)


def _external_tensors(model: onnx.ModelProto) -> list[onnx.TensorProto]:
    return [tensor for tensor in _tensors(model) if tensor.data_location == tensor.EXTERNAL]


def data_files(model: onnx.ModelProto, folder: Path) -> set[Path]:
    entries = (entry for tensor in _external_tensors(model) for entry in tensor.external_data)
    return {folder / entry.value for entry in entries if entry.key == "location"}


def _initializers(model: onnx.ModelProto) -> list[onnx.TensorProto]:
    return [tensor for scope in scopes(model.graph) for tensor in scope.graph.initializer]


def load_weights(model: onnx.ModelProto, folder: Path | None) -> set[str]:
    """Read the external data into the model, and name the initializers that had it."""
    external = {each.name for each in _initializers(model) if each.data_location == each.EXTERNAL}
    for tensor in _external_tensors(model):
        try:
            if folder:
                load_external_data_for_tensor(tensor, str(folder))
        except (OSError, ValueError, onnx.checker.ValidationError) as error:
            raise PoolError(f"Cannot read the model's external data: {error}") from error
        if tensor.HasField("raw_data"):
            tensor.data_location = tensor.DEFAULT
            del tensor.external_data[:]
    return external if folder else set()


def save_model(
    model: onnx.ModelProto,
    path: Path,
    overwrite: bool,
    external: Collection[str],
    inputs: Collection[Path],
) -> None:
    """Write a model, with the initializers named in `external` beside it, sparing `inputs`."""
    data = path.with_name(f"{path.name}.data")
    unread = data_files(model, path.parent)  # of a ModelProto that came without its weights
    if missing := sorted(file for file in unread if not file.exists()):
        raise PoolError(
            f"The model keeps weights in {missing[0]}, which does not exist. Save it in the "
            "original's folder, or give fix the original's path."
        )
    for target in filter(Path.exists, [path, data] if external else [path]):
        if any(file.exists() and target.samefile(file) for file in (*inputs, *unread)):
            raise PoolError(f"{target} belongs to the input model. Choose another name.")
        if external and not target.is_file():
            raise PoolError(f"{target} is not a regular file, which external data needs.")
    if not external:
        form = onnx.serialization.registry.get_format_from_file_extension(path.suffix)
        onnx.save_model(model, content := io.BytesIO(), form)
        write_file(path, content.getvalue(), overwrite)
        return
    model = copy_of(model)  # saving empties the tensors
    for tensor in _initializers(model):
        if tensor.name in external and tensor.HasField("raw_data"):
            set_external_data(tensor, data.name)
    with drafts(data, path, overwrite=overwrite) as folder:
        (folder / data.name).touch()
        onnx.save_model(model, folder / path.name)


def checker_errors(model: onnx.ModelProto, folder: Path | None) -> Iterator[str]:
    """Run both halves of ONNX's full checker, so that a fault in one hides none in the other."""
    keep_small_constants(model := copy_of(model), folder)
    large = [each for each in dense_constants(model) if math.prod(each.dims) > LARGEST_CONSTANT]
    for tensor in (*large, *_external_tensors(model)):
        stub = onnx.TensorProto(name=tensor.name, dims=tensor.dims, data_type=tensor.data_type)
        tensor.CopyFrom(stub)
        tensor.data_location = tensor.EXTERNAL
        tensor.external_data.add(key="location", value="#")  # the checker looks for no file
    infer = partial(onnx.shape_inference.infer_shapes, check_type=True, strict_mode=True)
    for check in (onnx.checker.check_model, infer):
        try:
            check(model)
        except (onnx.checker.ValidationError, InferenceError, ValueError) as error:
            yield " ".join(str(error).split())


def inline_functions(model: onnx.ModelProto, mark: bool = False) -> onnx.ModelProto:
    """Inline outer functions first, so that each call's default attributes can be filled in.

    `onnx.inliner` alone drops the defaults. It inlines none if one needs its own opset.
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
    if not all(_share_opsets(function, model) for function in model.functions):
        return model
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


def _share_opsets(function: onnx.FunctionProto, model: onnx.ModelProto) -> bool:
    """Give a function the model's opsets, unless that would change one of its operators."""
    for own in function.opset_import:
        shared = next((each for each in model.opset_import if each.domain == own.domain), None)
        if shared is None:
            model.opset_import.append(own)
        elif shared.version != own.version:
            graphs = (scope.graph for scope in scopes(onnx.GraphProto(node=function.node)))
            ops = {n.op_type for graph in graphs for n in graph.node if n.domain == own.domain}
            if any(_revision(op, own) != _revision(op, shared) for op in ops):
                return False
            own.version = shared.version
    return True


def _revision(op: str, opset: onnx.OperatorSetIdProto) -> int | None:
    try:
        return onnx.defs.get_schema(op, opset.version, opset.domain).since_version
    except onnx.defs.SchemaError:
        return None


def _fill_defaults(model: onnx.ModelProto) -> None:
    defaults = {(f.domain, f.name, f.overload): f.attribute_proto for f in model.functions}
    for scope in scopes(model.graph):
        for node in scope.graph.node:
            if own := defaults.get((node.domain, node.op_type, node.overload)):
                given = {item.name for item in node.attribute}
                node.attribute.extend(item for item in own if item.name not in given)
