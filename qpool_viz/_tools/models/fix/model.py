"""Repair the pools of an ONNX model, then scan the result to see what is left."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import onnx

from qpool_viz._progress import progress
from qpool_viz._tools.models.importers.routes import Runtime, is_contrib, misleads_inference
from qpool_viz._tools.models.node import PoolNode
from qpool_viz._tools.models.onnx.files import (
    checker_errors,
    copy_of,
    data_files,
    inline_functions,
    load_weights,
    open_model,
    save_model,
)
from qpool_viz._tools.models.onnx.graph import keep_small_constants, scopes
from qpool_viz._tools.models.onnx.pools import pools_of
from qpool_viz._tools.models.onnx.shapes import Tensors, misstated, set_sizes
from qpool_viz._tools.models.scan.verdicts import ScannedNode, judge_all

from . import Fix
from .edits import apply, edit, is_safe, place_of, reads_indices, standardize
from .repairs import Repair, find_repair

_STANDARD = ("", "ai.onnx")
_ADDED_OPSET = 19  # for a model that imports no standard operator


def repair_model(source: Any, targets: Sequence[Runtime], shapes: Mapping[str, Any]) -> Fix:
    original, folder = open_model(source)
    model, changes, warnings = copy_of(original), list[str](), list[str]()

    def scan() -> list[ScannedNode]:
        return judge_all(pools_of(copy_of(model), folder, shapes), targets)

    def change(nodes: list[PoolNode], edits: list[Any]) -> list[ScannedNode]:
        done = edit(model, dict(zip(map(place_of, nodes), edits, strict=True)))
        changes.extend(f"{n.name}: {done[p]}" for n in nodes if (p := place_of(n)) in done)
        return scan()

    scanned = at_first = scan()
    if any(node.context.in_function for node in _failing(scanned)):
        inlined = inline_functions(copy_of(original))
        if len(inlined.functions) < len(original.functions):
            model = inlined
            changes.append("Inlined the local functions.")
            scanned = scan()
    if contrib := list(filter(is_contrib, _failing(scanned))):
        if not any(opset.domain in _STANDARD for opset in model.opset_import):
            model.opset_import.add(domain="", version=_ADDED_OPSET)
            changes.append(f"Imported the standard operators of opset {_ADDED_OPSET}.")
        scanned = change(contrib, [partial(standardize, node) for node in contrib])
    if pairs := _repairs(list(_failing(scanned)), targets):
        scanned = change([node for node, _ in pairs], [partial(apply, *pair) for pair in pairs])

    if changes:
        changes += _settle_shapes(model, folder, shapes, scanned)
        errors = list(checker_errors(model, folder))
        if errors and (new := sorted({*errors} - {*checker_errors(original, folder)})):
            model, changes, scanned = original, [], at_first
            warnings.append(f"ONNX's checker rejects the repairs, so none is made: {new[0]}")
        elif errors:
            warnings.append(f"ONNX's checker rejects the input model too: {errors[0]}")
    warnings += [f"{node.name}: {warning}" for node in scanned for warning in node.warnings]
    files = {Path(source).expanduser(), *data_files(original, folder)} if folder else set()
    inputs = set(map(Path.absolute, files))  # the working folder may change before it is saved
    write = partial(save_model, external=load_weights(model, folder), inputs=inputs)
    nodes = (node for scope in scopes(model.graph) for node in scope.graph.node)
    others = sorted({node.op_type for node in nodes if node.domain not in _STANDARD})
    labels, unfixed = [target.dialect.label for target in targets], list(_unfixed(scanned))
    return Fix(model, changes, unfixed, warnings, len(scanned), labels, others, write)


def _repairs(nodes: list[PoolNode], targets: Sequence[Runtime]) -> list[tuple[PoolNode, Repair]]:
    cases = [(node, reads_indices(node)) for node in nodes]  # equal pools may differ in that
    found = {
        case: find_repair(case[0], targets, partial(is_safe, case[0]))
        for case in progress("repair", "pool", dict.fromkeys(cases))
    }
    return [(case[0], repair) for case in cases if (repair := found[case])]


def _failing(scanned: Sequence[ScannedNode]) -> Iterator[PoolNode]:
    """Yield the pools that some target gets wrong, or may: another form may be modelled."""
    for node in scanned:
        if node.differs or any(verdict.departs for verdict in node.runtimes):
            yield node._node


def _settle_shapes(
    model: onnx.ModelProto,
    folder: Path | None,
    shapes: Mapping[str, Any],
    scanned: Sequence[ScannedNode],
) -> list[str]:
    """A repair may hold only for the given sizes, so they become the model's own."""
    inputs = [value.SerializeToString() for value in model.graph.input]
    set_sizes(model.graph, shapes)
    # Where ONNX infers another size than the runtimes give, only an open size suits both.
    sized = (node._node for node in scanned if node._node.pool and node._node.is_sized)
    is_misled = any(map(misleads_inference, sized))
    keep_small_constants(light := copy_of(model), folder)
    for dim, size in misstated(model, Tensors(light, {})):
        dim.dim_value = size
        if is_misled:
            dim.ClearField("dim_value")
    if inputs == [value.SerializeToString() for value in model.graph.input]:
        return []
    return [f"Set the input sizes to {dict(shapes)}, since the repairs are for those."]


def _unfixed(scanned: Sequence[ScannedNode]) -> Iterator[str]:
    for node in scanned:
        problems = [
            f"{verdict.runtime} {verdict.reason.rstrip('.') or 'gives another result'}"
            for verdict in node.runtimes
            if verdict.departs or verdict.status != "runs"
        ]
        if not node.runtimes:
            yield f"{node.name}: {node.notes[0]}"
        elif node.differs or not node.passed:
            advice = " Give the input's size with shapes= or --shape." * (not node._node.is_sized)
            if reads_indices(node._node):
                advice += " Its Indices output is used, which a Pad or a Slice would change."
            if node.graph.startswith("function "):
                advice = " The local functions cannot be inlined, as one needs its own opset."
            yield f"{node.name}: {'; '.join(problems) or 'the targets differ'}.{advice}"
