"""List a model's average pools, and the runtimes that would disagree on each."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from os import PathLike
from typing import TYPE_CHECKING

from qpool_viz._core.dialect import Dialect
from qpool_viz._core.errors import PoolError
from qpool_viz._display.results import Result
from qpool_viz._runtimes.catalogue import find_dialects

from .site import Shape
from .verdicts import ScannedNode, judge

if TYPE_CHECKING:
    from onnx import ModelProto


@dataclass(frozen=True, repr=False)
class Scan(Result):
    """Every AveragePool and QLinearAveragePool of a model."""

    nodes: list[ScannedNode]

    @property
    def differs(self) -> bool:
        """Whether runtimes differ on a pool's shape, samples or divisor, or one refuses it."""
        return any(node.differs for node in self.nodes)

    def to_json(self) -> str:
        nodes = [
            asdict(node, dict_factory=lambda items: {k: v for k, v in items if k != "clip"})
            | {"differs": node.differs}
            for node in self.nodes
        ]
        return json.dumps({"nodes": nodes, "differs": self.differs}, indent=2, default=str)

    def __repr__(self) -> str:
        if not self.nodes:
            return "The model has no AveragePool or QLinearAveragePool."
        count, differing = len(self.nodes), sum(node.differs for node in self.nodes)
        lines = [
            f"{count} average pool{'s' * (count > 1)}: runtimes differ on {differing or 'none'}"
        ]
        if unknown := sum(not node.runtimes for node in self.nodes):
            lines[0] += f", {unknown} not compared"
        if max(len(node.runtimes) for node in self.nodes) == 1:
            lines[0] += " (only one runtime was compared; name a second, such as ideal)"
        for node in self.nodes:
            lines += ["", *map(_printable, _describe(node))]
        return "\n".join(lines)


def scan(
    model: "str | PathLike[str] | ModelProto",
    *,
    dialects: str | Dialect | Iterable[str | Dialect] | None = None,
    shapes: Mapping[str, int | Sequence[int]] | None = None,
) -> Scan:
    """Find a model's average pools, and compare the runtimes on each without running them.

    `dialects` defaults to the runtimes that load ONNX. `shapes` gives a shape for a graph input,
    or a size for a symbolic dimension: `{"image": (1, 3, 224, 224)}` or `{"height": 224}`.
    """
    try:
        from .pools import find_pools
    except ImportError as error:
        raise PoolError("scan needs the onnx package: pip install onnx.") from error
    if not isinstance(shapes, Mapping | None):
        raise PoolError(f"shapes must map names to shapes or sizes, got {shapes!r:.80}.")
    chosen = None if dialects is None else find_dialects(dialects)
    return Scan([judge(site, chosen) for site in find_pools(model, shapes or {})])


def _describe(node: ScannedNode) -> Iterator[str]:
    place = f" in {node.graph}" if node.graph else ""
    yield f"{node.name} ({node.op}{place})"
    yield f"  input {_shape(node.shape)} {node.layout} {node.dtype or ''}".rstrip()
    yield f"  {node.pool}"
    if node.quant or node.out_quant:
        yield f"  {node.quant or 'real values'} -> {node.out_quant or 'real values'}"
    if node.differs:
        yield f"  DIFFERS: {', '.join(node.differences)}"
    groups: dict[str, list[str]] = {}
    for verdict in node.runtimes:
        output = f"output {_shape(verdict.output_shape)}" if verdict.output_shape else ""
        outcome = "; ".join(filter(None, (output, verdict.reason)))
        groups.setdefault(outcome, []).append(verdict.dialect)
    yield from (f"  {', '.join(names)}: {outcome}" for outcome, names in groups.items())
    yield from (f"  Warning: {warning}" for warning in node.warnings)
    yield from (f"  Note: {note}" for note in node.notes)


def _shape(shape: Shape | None) -> str:
    return f"({', '.join(str(size or '?') for size in shape)})" if shape else "(unknown)"


def _printable(line: str) -> str:
    """Names come from the file, and must not steer a terminal."""
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in line)
