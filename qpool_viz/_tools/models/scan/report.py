"""A scan as text, and as a table for a notebook."""

from collections.abc import Iterable, Iterator
from html import escape

from qpool_viz._tools.models.node import Shape

from .verdicts import Measured, ScannedNode, Verdict

_MAX_ROWS = 100
_CELL = "text-align:left;vertical-align:top;padding:6px 10px;overflow-wrap:anywhere"
_SMALL = "font-size:.9em;opacity:.8"


def text(nodes: list[ScannedNode]) -> str:
    blocks = ("\n".join(map(printable, _describe(node))) for node in nodes)
    return "\n\n".join([printable(headline(nodes)), *blocks])


def mispredicted(node: ScannedNode) -> bool:
    return any(v.measured and v.measured.as_predicted is False for v in node.runtimes)


def headline(nodes: list[ScannedNode]) -> str:
    """Give the verdict, and what it rests on."""
    if not nodes:
        return "PASSED: the model has no pools"
    verdicts = [verdict for node in nodes for verdict in node.runtimes]
    total, parts = f"of {len(nodes)} pool{'s' * (len(nodes) > 1)}", []
    if wrong := [node.wrong_on for node in nodes if node.wrong_on]:
        parts.append(f"{len(wrong)} {total} wrong or refused on {_listed(wrong)}")
    if count := sum(not node.runtimes for node in nodes):
        parts.append(f"{count} {total} not compared")
    if unknown := [node._not_modelled_on for node in nodes if node._not_modelled_on]:
        parts.append(f"{len(unknown)} {total} not compared on {_listed(unknown)}")
    word = "FAILED" if wrong else "INCOMPLETE" if parts else "PASSED"
    if not parts:
        names = _listed([verdict.runtime] for verdict in verdicts)
        parts.append(f"every pool gives the intended result on {names}")
    if count := sum(bool(node.warnings) for node in nodes):
        parts.append(f"{count} with a warning")
    if count := sum(map(mispredicted, nodes)):
        parts.append(f"OUR PREDICTION WAS WRONG on {count}")
    elif measured := [verdict.measured for verdict in verdicts if verdict.measured]:
        count = sum(bool(each.as_predicted) for each in measured)
        parts.append(f"{count} of {len(measured)} predictions confirmed by running")
    return f"{word}: {'; '.join(parts)}"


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
    rows = sorted(enumerate(nodes), key=lambda row: concern(row[1]), reverse=True)
    shown = sorted(rows[:_MAX_ROWS], key=lambda row: row[0])
    head = "".join(f'<th style="{_CELL}">{_text(name)}</th>' for name in ("", "Pool", *runtimes))
    body = "".join(html for number, node in shown for html in _rows(number, node, runtimes))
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


def _rows(number: int, node: ScannedNode, runtimes: list[str]) -> Iterator[str]:
    lines = (r for r in remarks(node) if not r.startswith("Note: rounding"))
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
