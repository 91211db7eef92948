"""`fix`: repair an ONNX model, so that its pools give one result on several runtimes."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from qpool_viz._dialects.catalogue import find_dialects
from qpool_viz._dialects.dialect import Dialect
from qpool_viz._explorer.results import Result
from qpool_viz._explorer.worksheet import count
from qpool_viz._tools.models.importers import runtimes_for
from qpool_viz._tools.models.reading import checked_shapes, format_of, load
from qpool_viz._tools.models.scan.report import printable
from qpool_viz.errors import PoolError, flag

if TYPE_CHECKING:
    from onnx import ModelProto


@dataclass(eq=False, repr=False)
class Fix(Result):
    """The repaired `model`, with a sentence for each of its `changes` and each `unfixed` pool."""

    model: "ModelProto"
    changes: list[str]
    unfixed: list[str]
    _warnings: list[str]
    _pools: int
    _targets: list[str]
    _nonstandard: list[str]  # the operators outside standard ONNX
    _write: Callable[["ModelProto", Path, bool], None]

    def save(self, path: str | PathLike[str], *, overwrite: bool = False) -> None:
        """Write the model. External initializers go to a file of its name plus `.data`.

        Args:
            path: The file to write. It may not be the input.
            overwrite: Whether to replace a file that exists.
        """
        path = Path(path).expanduser()
        try:
            self._write(self.model, path, flag("overwrite", overwrite))
        except OSError as error:
            raise PoolError(f"Cannot write {str(path)!r}: {error.strerror}.") from error

    def __repr__(self) -> str:
        total, targets = self._pools, ", ".join(self._targets)
        made = count(len(self.changes), "change") if self.changes else "No change"
        if self.unfixed:
            state = f"{len(self.unfixed)} of {total} pools could not be repaired or compared for"
        else:
            state = "every pool gives the intended result on" if total else "there is no pool for"
        headline, warnings = f"{made}: {state} {targets}", self._warnings
        if warnings:
            headline += f"; {count(len(warnings), 'warning')}"
        lines = [headline, *self.changes]
        lines += [f"Not fixed: {problem}" for problem in self.unfixed]
        lines += [f"Warning: {warning}" for warning in warnings]
        lines.append("Only the pools were checked, not whether a target loads the other operators.")
        if others := self._nonstandard:
            lines.append(f"A target may refuse those outside standard ONNX: {', '.join(others)}.")
        lines.append("Repair after quantizing, since quantizing can undo a repair.")
        return "\n".join(map(printable, lines))


def fix(
    model: "str | PathLike[str] | ModelProto",
    *,
    targets: str | Dialect | Iterable[str | Dialect],
    shapes: Mapping[str, int | Sequence[int]] | None = None,
) -> Fix:
    """Return a copy of an ONNX model whose pools give their intended result on every target.

    >>> import onnx.parser, qpool_viz as qv
    >>> model = onnx.parser.parse_model('''<ir_version: 10, opset_import: ["" : 22]>
    ... g (float[1, 1, 3] x) => (float[1, 1, ?] y) {
    ...     y = MaxPool <kernel_shape = [2], strides = [2], pads = [1, 1], ceil_mode = 1> (x) }''')
    >>> qv.fix(model, targets=["onnxruntime", "openvino"])
    1 change: every pool gives the intended result on onnxruntime, openvino
    y: Set ceil_mode=0.
    Only the pools were checked, not whether a target loads the other operators.
    Repair after quantizing, since quantizing can undo a repair.

    Args:
        model: The path of an ONNX file, or a `ModelProto`. It is never changed.
        targets: The runtimes that are to load it, named as for `scan`.
        shapes: Sizes that the model leaves open, as for `scan`. A repaired model has them set.
    """
    if format_of(model) != "onnx":
        raise PoolError("fix repairs ONNX models only. Export this model to ONNX, or use scan.")
    runtimes = runtimes_for("onnx", find_dialects(targets))
    fixed: Fix = load("onnx", "fix.model").repair_model(model, runtimes, checked_shapes(shapes))
    return fixed
