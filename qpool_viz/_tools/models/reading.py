"""Tell what kind of model this is, and hand it to that format's reader."""

import os
import sys
from collections.abc import Mapping
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

from qpool_viz.errors import PoolError

from .node import PoolNode

_HEADER = 64
# What a file is, by its first bytes and their offset.
_NOT_MODELS = {
    (0, b"version https://git-lfs"): "a Git LFS pointer. Fetch the model with `git lfs pull`",
    (0, b"PK\x03\x04"): "a zip archive, as PyTorch and Keras save. Export it to ONNX or LiteRT, "
    "or load it and pass the torch.nn.Module",
    (0, b"\x89HDF"): "an HDF5 file, as Keras saves. Convert it to .tflite",
    (0, b"\x1f\x8b"): "compressed with gzip. Unpack it",
    (0, b"<!DOCTYPE"): "a web page. Download the raw file",
    (4, b"ORTM"): "in ONNX Runtime's own format. Use the .onnx file that it was made from",
}


def read_pools(model: object, shapes: Mapping[str, Any] | None) -> list[PoolNode]:
    file_format = format_of(model)
    reader = load(file_format, "onnx.pools" if file_format == "onnx" else file_format)
    nodes: list[PoolNode] = reader.find_pools(model, checked_shapes(shapes))
    return nodes


def checked_shapes(shapes: object) -> Mapping[str, Any]:
    if not isinstance(shapes, Mapping | None):
        raise PoolError(
            "shapes must map names to shapes or sizes, such as {'x': (1, 3, 224, 224)}; "
            f"got {shapes!r:.80}."
        )
    return shapes or {}


def format_of(model: object) -> str:
    if isinstance(model, str | os.PathLike):
        return _format_of_file(Path(model).expanduser())
    # An object of either kind can exist only if its package is already imported.
    if isinstance(model, getattr(sys.modules.get("onnx"), "ModelProto", ())):
        return "onnx"
    if isinstance(model, getattr(sys.modules.get("torch.nn"), "Module", ())):
        return "torch"
    raise PoolError(
        f"model must be a path or a ModelProto, or a torch.nn.Module; got {type(model).__name__}."
    )


def _format_of_file(path: Path) -> str:
    try:
        with path.open("rb") as file:
            header = file.read(_HEADER)
    except OSError as error:
        raise PoolError(f"Cannot read {str(path)!r}: {error.strerror}.") from error
    if not header:
        raise PoolError(f"{str(path)!r} is not an ONNX model or a LiteRT one: the file is empty.")
    for (offset, mark), what in _NOT_MODELS.items():
        if header.startswith(mark, offset):
            raise PoolError(f"{str(path)!r} is {what}.")
    if header.startswith(b"TFL3", 4):
        return "tflite"
    if path.suffix.lower() == ".tflite":
        raise PoolError(f"{str(path)!r} is not a LiteRT model: it lacks the identifier TFL3.")
    return "onnx"


def load(file_format: str, module: str) -> ModuleType:
    """Import a module of a format. Its package is optional, so this waits until it is needed."""
    try:
        return import_module(f"{__package__}.{module}")
    except ImportError as error:
        raise PoolError(
            f"Reading this model needs the {file_format} package, which is in the extra of that "
            f"name: pip install 'qpool-viz[{file_format}]'."
        ) from error
