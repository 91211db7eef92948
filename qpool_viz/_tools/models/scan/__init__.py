"""`scan`: list a model's pools, and the runtimes that would get each wrong."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from os import PathLike
from typing import TYPE_CHECKING

import numpy as np

from qpool_viz._dialects.catalogue import find_dialects
from qpool_viz._dialects.dialect import Dialect
from qpool_viz._explorer.results import Result
from qpool_viz._explorer.scene.differences import verdict_of
from qpool_viz._explorer.scene.side import both_sides
from qpool_viz._explorer.scene.state import State, Versus, read_state
from qpool_viz._explorer.widgets.explore import open_explorer
from qpool_viz._fingerprint import Fingerprint, fingerprint
from qpool_viz._tools.models.importers import runtimes_for
from qpool_viz._tools.models.reading import format_of, read_pools
from qpool_viz.errors import PoolError, flag, unknown

from . import report
from .measuring import measure_all
from .probes import ROUNDING
from .trial import Outcome, Trial
from .verdicts import ScannedNode, as_json, judge_all

if TYPE_CHECKING:
    from onnx import ModelProto
    from torch.nn import Module

    from qpool_viz._explorer.widgets.widget import Explorer

_LARGEST_PLANE = 2**18  # to explore at the model's own size


@dataclass(frozen=True, repr=False)
class Scan(Result):
    """Every pool of a model, in `nodes`, with what each runtime makes of it."""

    nodes: list[ScannedNode]

    @property
    def passed(self) -> bool:
        """Whether every pool was compared, and gives the intended result on every runtime."""
        return all(node.passed for node in self.nodes)

    @property
    def differs(self) -> bool:
        """Whether runtimes differ on a pool by more than rounding, or one refuses it."""
        return any(node.differs for node in self.nodes) or any(map(report.mispredicted, self.nodes))

    @property
    def complete(self) -> bool:
        """Whether every pool was compared on every runtime."""
        return all(node.complete for node in self.nodes)

    def to_json(self) -> str:
        """Return the scan as JSON, which docs/scan.md describes."""
        nodes = list(map(as_json, self.nodes))
        found = {"nodes": nodes, "differs": self.differs, "complete": self.complete}
        return json.dumps({"passed": self.passed} | found, indent=2, default=str)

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
        x = probes.x if has_codes else probes.reals
        quants = (layer.quant, layer.out_quant) if has_codes else (None, None)
        versus = Versus(outcome.dialect.label, outcome.dialect)
        if has_codes:  # as in the report, another rounding is no difference
            versus = replace(versus, holds_codes=True, tolerance=ROUNDING)
        # One probe is enough to show, but not every probe shows every difference.
        states = [
            read_state(probe[None], layer.pool, *quants, versus=versus, layout=node.layout)
            for probe in x
        ]
        return open_explorer(next(filter(_differs, states), states[0]))

    def _row(self, row: int | str | None) -> ScannedNode:
        if not self.nodes:
            raise PoolError("The model has no pools to explore.")
        if row is None:
            return max(self.nodes, key=report.concern)
        rows: dict[int | str, ScannedNode] = {node.name: node for node in reversed(self.nodes)}
        rows.update(enumerate(self.nodes))
        if row not in rows:
            raise PoolError(
                f"There is no row {row!r}. Give a pool's name, or 0 to {len(self.nodes) - 1}."
            )
        return rows[row]

    def __repr__(self) -> str:
        return report.text(self.nodes)

    def _fingerprint(self) -> Fingerprint:
        """The text groups pools that share a finding, and leaves out the settings of some."""
        pools, verdicts = [], []
        for node in self.nodes:
            pools.append((node.name, node.shape, node.pool, node.dtype, node.quant, node.out_quant))
            verdicts += [(v.runtime, v.status, v.output_shape, v.departs) for v in node.runtimes]
        return fingerprint(pools=[str(pools)], verdicts=[str(verdicts)])

    def _html(self) -> str:
        return report.table(self.nodes)


def _differs(state: State) -> bool:
    verdict = verdict_of(state, both_sides(state))
    return verdict is not None and verdict.count > 0


def _is_operators(outcome: Outcome, trial: Trial) -> bool:
    """Whether the dialect alone gives this outcome, with no help from an importer."""
    if outcome.plan is None:
        return outcome.route.effect == "runs" and not trial.node.states_dilations
    return outcome.route.effect == "runs" and outcome.plan.layer.pool == trial.node.pool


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
