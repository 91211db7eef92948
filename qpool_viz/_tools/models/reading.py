"""Tell what kind of model this is, hand it to that format's reader, and hold what readers share."""

import os
import sys
from collections.abc import Iterable, Mapping
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

from qpool_viz.errors import PoolError, is_sequence, whole_number

from .node import PoolNode

COMPUTED_AXES = "its axes are computed, and it may be a global pool"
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


def given_sizes(name: str, value: object) -> list[int]:
    entries = list(value) if is_sequence(value) else [value]  # type: ignore[call-overload]
    sizes = [whole_number(f"A size of {name!r}", entry, least=1) for entry in entries]
    if max(sizes, default=0) >= 2**63:
        raise PoolError(f"A size of {name!r} must fit 64 bits, got {max(sizes)}.")
    return sizes


def layout_of_reduction(axes: Iterable[int], rank: int | None) -> str | None:
    """Return the layout in which these are the spatial axes of an image or a volume, if any."""
    listed = [int(axis) for axis in axes]
    rank = rank or len(listed) + 2
    if rank not in (4, 5):
        return None
    letters, reduced = "DHW"[5 - rank :], sorted(axis % rank for axis in listed)
    if reduced == list(range(2, rank)):
        return f"NC{letters}"
    return f"N{letters}C" if reduced == list(range(1, rank - 1)) else None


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
