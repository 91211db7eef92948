"""Repair the pools of an ONNX model, then scan the result to see what is left."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import onnx

from qpool_viz._core.errors import PoolError
from qpool_viz._models.outcomes import Runtime
from qpool_viz._models.repairs import find_repair
from qpool_viz._models.verdicts import ScannedNode, judge_all
from qpool_viz._progress import progress
from qpool_viz._runtimes.importing import PoolNode, is_contrib

from .edits import apply, edit, place_of, standardize
from .files import copy_of, inline_functions, load_weights, open_model, save_model
from .graph import keep_small_constants, scopes
from .pools import pools_of
from .shapes import Tensors, misstated, set_sizes


@dataclass
class Repaired:
    model: onnx.ModelProto
    changes: list[str] = field(default_factory=list)
    unfixed: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    pools: int = 0
    external: set[str] = field(default_factory=set)  # tensors that were stored beside the model
    inputs: list[Path] = field(default_factory=list)  # the files that must never be written

    def save(self, path: Path, overwrite: bool) -> None:
        data = path.with_name(f"{path.name}.data")
        for target in [path, data] if self.external else [path]:
            if target.exists() and any(p.exists() and target.samefile(p) for p in self.inputs):
                raise PoolError(f"{target} belongs to the input model. Choose another name.")
            if (target.exists() or target.is_symlink()) and not overwrite:
                raise PoolError(
                    f"{target} exists. Choose another name, or pass overwrite=True or --overwrite."
                )
        try:
            save_model(self.model, path, self.external, data)
        except OSError as error:
            raise PoolError(f"Cannot write {str(path)!r}: {error.strerror}.") from error


def repair_model(source: Any, targets: Sequence[Runtime], shapes: Mapping[str, Any]) -> Repaired:
    model, folder = open_model(source)
    result = Repaired(model)

    def scan() -> list[ScannedNode]:
        return judge_all(pools_of(copy_of(result.model), folder, shapes), targets)

    def change(nodes: list[PoolNode], edits: list[Any]) -> list[ScannedNode]:
        done = edit(result.model, dict(zip(map(place_of, nodes), edits, strict=True)))
        result.changes += [f"{n.name}: {done[p]}" for n in nodes if (p := place_of(n)) in done]
        return scan()

    scanned = scan()
    if any(node.context.in_function for node in _failing(scanned)):
        result.model = inline_functions(result.model)
        result.changes.append("Inlined the local functions.")
        scanned = scan()
    if contrib := list(filter(is_contrib, _failing(scanned))):
        scanned = change(contrib, [partial(standardize, node) for node in contrib])
    distinct = dict.fromkeys(_failing(scanned))
    found = {node: find_repair(node, targets) for node in progress("repair", "pool", distinct)}
    if pairs := [(node, repair) for node in _failing(scanned) if (repair := found[node])]:
        scanned = change([node for node, _ in pairs], [partial(apply, *pair) for pair in pairs])

    if result.changes:
        result.changes += _settle_shapes(result.model, folder, shapes)
    result.pools, result.unfixed = len(scanned), list(_unfixed(scanned))
    result.warnings = [f"{node.name}: {warning}" for node in scanned for warning in node.warnings]
    if folder:
        result.inputs = [Path(source).expanduser(), *_data_files(result.model, folder)]
        result.external = load_weights(result.model, folder)
    return result


def _failing(scanned: Sequence[ScannedNode]) -> Iterator[PoolNode]:
    """Yield the pools that some target gets wrong, or may: another form may be modelled."""
    for node in scanned:
        if node.differs or any(verdict.departs for verdict in node.runtimes):
            yield node._node


def _settle_shapes(
    model: onnx.ModelProto, folder: Path | None, shapes: Mapping[str, Any]
) -> list[str]:
    """A repair may hold only for the given sizes, so they become the model's own."""
    inputs = [value.SerializeToString() for value in model.graph.input]
    set_sizes(model.graph, shapes)
    light = copy_of(model)
    keep_small_constants(light, folder)
    for dim, size in misstated(model, Tensors(light, {})):
        dim.dim_value = size
    if inputs == [value.SerializeToString() for value in model.graph.input]:
        return []
    return [f"Set the input sizes to {dict(shapes)}, since the repairs are for those."]


def _data_files(model: onnx.ModelProto, folder: Path) -> set[Path]:
    return {
        folder / entry.value
        for scope in scopes(model.graph)
        for tensor in scope.graph.initializer
        for entry in tensor.external_data
        if entry.key == "location"
    }


def _unfixed(scanned: Sequence[ScannedNode]) -> Iterator[str]:
    for node in scanned:
        problems = [
            f"{verdict.runtime} {verdict.reason.rstrip('.') or 'gives another result'}"
            for verdict in node.runtimes
            if verdict.departs or verdict.status != "runs"
        ]
        if not node.runtimes:
            yield f"{node.name}: {node.notes[0]}"
        elif problems or node.differs:
            advice = " Give the input's size with shapes= or --shape." * (not node._node.is_sized)
            yield f"{node.name}: {'; '.join(problems) or 'the targets differ'}.{advice}"
