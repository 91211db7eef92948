"""`scan`: list a model's pools, and the runtimes that would get each wrong."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from html import escape
from os import PathLike
from typing import TYPE_CHECKING

import numpy as np

from qpool_viz._dialects.catalogue import find_dialects
from qpool_viz._dialects.dialect import Dialect
from qpool_viz._explorer.results import Result
from qpool_viz._explorer.widgets.explore import explore
from qpool_viz.errors import PoolError, flag, unknown

from . import report
from .measuring import measure_all
from .outcomes import Outcome, Trial, runtimes_for
from .reading import format_of, read_pools
from .verdicts import ScannedNode, Verdict, judge_all

if TYPE_CHECKING:
    from onnx import ModelProto
    from torch.nn import Module

    from qpool_viz._explorer.widgets.widget import Explorer

_MAX_ROWS = 100
_LARGEST_PLANE = 2**18  # to explore at the model's own size
_CELL = "text-align:left;vertical-align:top;padding:6px 10px;overflow-wrap:anywhere"
_SMALL = "font-size:.9em;opacity:.8"


class Scan(report.PlainScan, Result):
    """Every pool of a model, in `nodes`, with what each runtime makes of it."""

    def explore(self, row: int | str | None = None, runtime: str | None = None) -> "Explorer":
        """Open one pool in the explorer, with its intended result beside a runtime's.

        Args:
            row: A row of the table, by number or by name. The default is the first that fails.
            runtime: The runtime to show. The default is the first that departs from the definition.
        """
        node = self._row(row)
        if (trial := node._trial) is None:
            why = "Scan the model again." if node.runtimes else node.notes[0]  # it was pickled
            raise PoolError(f"The pool {node.name!r} cannot be shown. {why}")
        names = [verdict.runtime for verdict in node.runtimes]
        if runtime is not None and runtime not in names:
            raise unknown("runtime", runtime, names)
        chosen = [o for o in trial.outcomes if runtime in (None, o.runtime.dialect.label)]
        outcome = max(
            chosen, key=lambda o: (trial.departs(o), _is_operators(o, trial), bool(o.plan))
        )
        if not _is_operators(outcome, trial):
            raise PoolError(
                f"The explorer shows operators, and here {outcome.runtime.dialect.label} "
                f"{trial.reason(outcome).rstrip('.') or 'changes the node first'}. "
                "Choose another with runtime=."
            )
        is_small = np.prod(trial.node.spatial, dtype=float) <= _LARGEST_PLANE
        probes = Trial(trial.node, [], shorten=False).probes if is_small else trial.probes
        layer = probes.layer
        has_codes = layer.quant and (outcome.plan is None or outcome.plan.layer.quant)
        return explore(
            (probes.x if has_codes else probes.reals)[:1],
            layer.pool,
            *((layer.quant, layer.out_quant) if has_codes else ()),
            versus=outcome.dialect,
            layout=node.layout,
        )

    def _row(self, row: int | str | None) -> ScannedNode:
        if not self.nodes:
            raise PoolError("The model has no pools to explore.")
        if row is None:
            return max(self.nodes, key=_concern)
        rows: dict[int | str, ScannedNode] = {node.name: node for node in reversed(self.nodes)}
        rows.update(enumerate(self.nodes))
        if row not in rows:
            raise PoolError(
                f"There is no row {row!r}. Give a pool's name, or 0 to {len(self.nodes) - 1}."
            )
        return rows[row]

    def _html(self) -> str:
        runtimes = list(dict.fromkeys(v.runtime for node in self.nodes for v in node.runtimes))
        rows = sorted(enumerate(self.nodes), key=lambda row: _concern(row[1]), reverse=True)
        shown = sorted(rows[:_MAX_ROWS], key=lambda row: row[0])
        head = "".join(
            f'<th style="{_CELL}">{_text(name)}</th>' for name in ("", "Pool", *runtimes)
        )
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
            f"<b>{_text(report.headline(self.nodes))}</b>{table}</div>"
        )


def _is_operators(outcome: Outcome, trial: Trial) -> bool:
    """Whether the dialect alone gives this outcome, with no help from an importer."""
    if outcome.plan is None:
        return outcome.route.effect == "runs" and not trial.node.states_dilations
    return outcome.route.effect == "runs" and outcome.plan.layer.pool == trial.node.pool


def _concern(node: ScannedNode) -> tuple[bool, bool, bool]:
    return node.differs, bool(node.wrong_on), not node.complete


def _text(words: str) -> str:
    return escape(report.printable(words))


def _small(lines: Iterable[str]) -> str:
    return "".join(f'<div style="{_SMALL}">{_text(line)}</div>' for line in lines if line)


def _rows(number: int, node: ScannedNode, runtimes: list[str]) -> Iterator[str]:
    remarks = (r for r in report.remarks(node) if not r.startswith("Note: rounding"))
    heading = "<br>".join(map(_text, (report.title(node), *report.marks(node))))
    about = f"<b>{heading}</b>{_small([*report.settings(node), *remarks])}"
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
    lines = dialect, *report.result(verdict), verdict.reason, report.measurement(verdict)
    return f"<b>{word}</b>{_small(lines)}"


def scan(
    model: "str | PathLike[str] | ModelProto | Module",
    *,
    dialects: str | Dialect | Iterable[str | Dialect] | None = None,
    shapes: Mapping[str, int | Sequence[int]] | None = None,
    run: bool = False,
) -> Scan:
    """Find a model's pools, and predict what each runtime makes of them.

    >>> import onnx.parser, qpool_viz as qv
    >>> model = onnx.parser.parse_model('''<ir_version: 10, opset_import: ["" : 22]>
    ... g (float[1, 1, 3] x) => (float[1, 1, ?] y) {
    ...     y = MaxPool <kernel_shape = [2], strides = [2], pads = [1, 1], ceil_mode = 1> (x) }''')
    >>> [node] = qv.scan(model, dialects=["onnxruntime", "openvino"]).nodes
    >>> [verdict.output_shape for verdict in node.runtimes]
    [(1, 1, 2), (1, 1, 3)]

    Args:
        model: The path of an ONNX or `.tflite` file, a `ModelProto`, or a `torch.nn.Module`.
        dialects: The runtimes to compare. A plain name, such as "openvino", means that runtime
            given this file, with default settings. The default is all that load the format.
        shapes: A shape for each named input, or a size for a symbolic dimension, as in
            `{"image": (1, 3, 224, 224)}` or `{"height": 224}`. A module needs its input's shape.
        run: Whether to also run each pool on the installed runtimes, in child processes.
    """
    run = flag("run", run)
    runtimes = runtimes_for(format_of(model), None if dialects is None else find_dialects(dialects))
    nodes = judge_all(read_pools(model, shapes), runtimes)
    return Scan(measure_all(nodes, runtimes) if run else nodes)
