"""A scan as text, and as a table for a notebook."""

import re
from collections.abc import Iterable, Iterator
from html import escape

from qpool_viz._explorer.worksheet import count
from qpool_viz._tools.models.node import Shape

from .verdicts import Measured, ScannedNode, Verdict

_MAX_ROWS = 100
_NUMBER = re.compile(r"-?\d[\d.e+-]*")
_ONLY_POOLS = "Only pools were checked, not whether the rest of the model runs."
_CELL = "text-align:left;vertical-align:top;padding:6px 10px;overflow-wrap:anywhere"
_SMALL = "font-size:.9em;opacity:.8"


def text(nodes: list[ScannedNode]) -> str:
    blocks = []
    for worst, *others in _alike(nodes):
        lines = list(_describe(nodes[worst]))
        if others:
            lines.append(f"  {_likewise([nodes[number].name for number in others])}")
        blocks.append("\n".join(map(printable, lines)))
    return "\n\n".join([printable(headline(nodes)), *blocks])


def _alike(nodes: list[ScannedNode]) -> list[list[int]]:
    """Group the numbers of the pools that have one finding. The worst of each group is first."""
    groups: dict[object, list[int]] = {}
    for number, node in enumerate(nodes):
        pool = None if node._node.is_global else node._node.pool
        verdicts = [(runtime_name(v), v.status, _NUMBER.sub("", v.reason)) for v in node.runtimes]
        runs = [(m.status, m.reason, m.as_predicted) for m in _measured([node])]
        finding = node.op, pool, node.dtype, node.differences, *marks(node), *remarks(node)
        groups.setdefault((*finding, *verdicts, *runs), []).append(number)

    def share(number: int) -> float:
        return max((verdict.share or 0 for verdict in nodes[number].runtimes), default=0)

    for group in groups.values():
        worst = max(group, key=share)
        group.remove(worst)
        group.insert(0, worst)
    return list(groups.values())


def _likewise(names: list[str]) -> str:
    pools = count(len(names), "more pool")
    return f"The same finding, apart from shapes and figures, holds for {pools}: {', '.join(names)}"


def _measured(nodes: list[ScannedNode]) -> list[Measured]:
    return [v.measured for node in nodes for v in node.runtimes if v.measured]


def mispredicted(node: ScannedNode) -> bool:
    return any(run.as_predicted is False for run in _measured([node]))


def headline(nodes: list[ScannedNode]) -> str:
    """Give the verdict, and what it rests on."""
    if not nodes:
        return f"PASSED: the model has no pools. {_ONLY_POOLS}"
    total, parts = f"of {count(len(nodes), 'pool')}", []
    if wrong := [node.wrong_on for node in nodes if node.wrong_on]:
        parts.append(f"{len(wrong)} {total} wrong or refused on {_listed(wrong)}")
    if uncompared := sum(not node.runtimes for node in nodes):
        parts.append(f"{uncompared} {total} not compared")
    if unknown := [node._not_modelled_on for node in nodes if node._not_modelled_on]:
        parts.append(f"{len(unknown)} {total} not compared on {_listed(unknown)}")
    word = "FAILED" if wrong else "INCOMPLETE" if parts else "PASSED"
    if not parts:
        names = _listed([verdict.runtime for verdict in node.runtimes] for node in nodes)
        parts.append(f"every pool gives the intended result on {names}")
    if warned := sum(bool(node.warnings) for node in nodes):
        parts.append(f"{warned} with a warning")
    line = f"{word}: {'; '.join([*parts, *_runs(nodes)])}"
    return f"{line}. {_ONLY_POOLS}" if word == "PASSED" else line


def _runs(nodes: list[ScannedNode]) -> Iterator[str]:
    """Say what came of running the real runtimes."""
    if wrong := sum(map(mispredicted, nodes)):
        yield f"OUR PREDICTION WAS WRONG on {wrong}"
    runs = _measured(nodes)
    if confirmed := sum(run.as_predicted is True for run in runs):
        yield f"{count(confirmed, 'prediction')} confirmed by running"
    if undecided := sum(run.status != "not run" and run.as_predicted is None for run in runs):
        yield f"{count(undecided, 'run')} neither confirmed nor refuted a prediction"
    verdicts = (verdict for node in nodes for verdict in node.runtimes)
    if idle := [[v.runtime] for v in verdicts if v.measured and v.measured.status == "not run"]:
        yield f"{len(idle)} not run, on {_listed(idle)}"


def _listed(groups: Iterable[Iterable[str]]) -> str:
    return ", ".join(dict.fromkeys(name for names in groups for name in names))


def marks(node: ScannedNode) -> Iterator[str]:
    """Say what keeps a pool from passing."""
    if node.wrong_on:
        yield f"WRONG on {', '.join(node.wrong_on)}"
    if not node.complete:
        yield f"NOT COMPARED on {', '.join(node._not_modelled_on) or 'any runtime'}"


def _describe(node: ScannedNode) -> Iterator[str]:
    yield title(node)
    yield from (f"  {line}" for line in (*settings(node), *marks(node)))
    if node.differs:
        yield f"  DIFFERS: {', '.join(node.differences)}"
    groups: dict[tuple[str, str], list[str]] = {}
    for verdict in node.runtimes:
        outcome = "; ".join(filter(None, (*result(verdict), verdict.reason)))
        groups.setdefault((outcome, measurement(verdict)), []).append(runtime_name(verdict))
    for (outcome, measured), names in groups.items():
        yield f"  {', '.join(names)}: {outcome}"
        if measured:
            yield f"    {measured}"
    yield from (f"  {remark}" for remark in remarks(node))


def title(node: ScannedNode) -> str:
    return f"{node.name} ({node.op}{f' in {node.graph}' if node.graph else ''})"


def settings(node: ScannedNode) -> Iterator[str]:
    yield f"input {shape_text(node.shape)} {node.layout} {node.dtype or ''}".rstrip()
    if node.settings:
        yield str(node._node.pool)
    if node.quant and node.quant == node.out_quant:
        yield f"{node.quant} in and out"
    elif node.quant or node.out_quant:
        yield f"{node.quant or 'real values'} -> {node.out_quant or 'real values'}"


def remarks(node: ScannedNode) -> Iterator[str]:
    yield from (f"Warning: {warning}" for warning in node.warnings)
    yield from (f"Note: {note}" for note in node.notes)


def runtime_name(verdict: Verdict) -> str:
    return verdict.runtime + f" (as {verdict.dialect})" * (verdict.dialect != verdict.runtime)


def result(found: Verdict | Measured) -> list[str]:
    """Put an output's shape and the size of its error into words."""
    words = [f"output {shape_text(found.output_shape)}"] if found.output_shape else []
    if found.share:
        share = f"{100 * found.share:.3g}% of outputs are off"
        if found.worst_real is None:
            words.append(f"{share}, and some are not finite")
        elif found.worst_codes is None:
            words.append(f"{share}, by up to {found.worst_real:.3g}")
        else:
            real = f"{found.worst_real:.3g} in real units"
            words.append(f"{share}, by up to {found.worst_codes} codes ({real})")
    return words


def measurement(verdict: Verdict) -> str:
    if (found := verdict.measured) is None:
        return ""
    if found.status == "not run":
        return f"not run: {found.reason}"
    words = "; ".join(result(found)) or f"refused: {found.reason}"
    version = f" on {found.version}" if found.version else ""
    if found.as_predicted is False:
        return f"measured{version}: {words}. NOT AS PREDICTED, which is a bug in qpool_viz"
    return f"measured{version}{', as predicted' if found.as_predicted else ''}: {words}"


def shape_text(shape: Shape | None) -> str:
    return f"({', '.join(str(size or '?') for size in shape)})" if shape else "(unknown)"


def printable(line: str) -> str:
    """Names come from the file, and must not steer a terminal."""
    if line.isprintable():
        return line
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in line)


def concern(node: ScannedNode) -> tuple[bool, bool, bool]:
    return node.differs, bool(node.wrong_on), not node.complete


def table(nodes: list[ScannedNode]) -> str:
    runtimes = list(dict.fromkeys(v.runtime for node in nodes for v in node.runtimes))
    rows = sorted(_alike(nodes), key=lambda row: concern(nodes[row[0]]), reverse=True)
    shown = sorted(rows[:_MAX_ROWS])
    head = "".join(f'<th style="{_CELL}">{_text(name)}</th>' for name in ("", "Pool", *runtimes))
    body = "".join(html for row in shown for html in _row(row, nodes, runtimes))
    table = (
        f'<table style="table-layout:auto;margin:6px 0"><tr>{head}</tr>{body}</table>'
        f'<div style="{_SMALL}">'
        + f"The table leaves out {len(rows) - len(shown)} rows; .nodes has all. "
        * (len(rows) > len(shown))
        + f"Open a row in the explorer with <code>.explore({rows[0][0]})</code>.</div>"
        if rows
        else ""
    )
    return (
        '<div class="tex2jax_ignore mathjax_ignore" '
        'style="border-left:3px solid #56b4e9;padding:2px 12px;overflow-x:auto">'
        f"<b>{_text(headline(nodes))}</b>{table}</div>"
    )


def _text(words: str) -> str:
    return escape(printable(words))


def _small(lines: Iterable[str]) -> str:
    return "".join(f'<div style="{_SMALL}">{_text(line)}</div>' for line in lines if line)


def _row(row: list[int], nodes: list[ScannedNode], runtimes: list[str]) -> Iterator[str]:
    number, *others = row
    node = nodes[number]
    lines = [remark for remark in remarks(node) if not remark.startswith("Note: rounding")]
    if others:
        lines.append(_likewise([nodes[other].name for other in others]))
    heading = "<br>".join(map(_text, (title(node), *marks(node))))
    about = f"<b>{heading}</b>{_small([*settings(node), *lines])}"
    yield f'<tr><td style="{_CELL};white-space:nowrap">{number}</td>'
    yield f'<td style="{_CELL};min-width:22em">{about}</td>'
    for runtime in runtimes:
        verdicts = [verdict for verdict in node.runtimes if verdict.runtime == runtime]
        shade = ";background:rgba(213,94,0,.16)" * (runtime in node.wrong_on)
        content = "".join(map(_cell, verdicts)) or "? not compared"
        yield f'<td style="{_CELL};min-width:9em{shade}">{content}</td>'
    yield "</tr>"


def _cell(verdict: Verdict) -> str:
    word = "✓ as defined" if verdict.status == "runs" else "? not modelled"
    if verdict.is_wrong:
        word = "✗ refuses" if verdict.status == "refuses" else "✗ wrong"
    dialect = f"as {verdict.dialect}" * (verdict.dialect != verdict.runtime)
    lines = dialect, *result(verdict), verdict.reason, measurement(verdict)
    return f"<b>{word}</b>{_small(lines)}"
