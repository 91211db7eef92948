"""Turn the outcomes of one pool into the verdicts that a scan reports."""

import dataclasses
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from qpool_viz._dialects.rules import describe
from qpool_viz._progress import progress
from qpool_viz._tools.models.importers.routes import Runtime
from qpool_viz._tools.models.node import PoolNode, Shape
from qpool_viz.pools import Pool, settings_of
from qpool_viz.quant import Quant

from .sizes import describe_sizes, size_text, trial_sizes
from .trial import DIFFERENCES, Outcome, Trial


@dataclass(frozen=True)
class Measured:
    """What the real runtime did with a pool. The fields are those of a verdict."""

    status: str  # "runs", "refuses" or "not run"
    reason: str = ""
    version: str = ""
    output_shape: Shape | None = None
    share: float | None = None
    worst_codes: int | None = None
    worst_real: float | None = None
    as_predicted: bool | None = None  # None if a run neither confirmed nor refuted it


@dataclass(frozen=True)
class Verdict:
    """What one runtime does with a pool."""

    dialect: str  # what `runtime` comes to for this pool
    status: str  # "runs", "refuses" or "not modelled"
    output_shape: Shape | None
    reason: str  # how it departs from the operator's definition, or why it gives no output
    runtime: str
    departs: bool  # from the definition, by more than rounding
    share: float | None  # of the outputs that do
    worst_codes: int | None
    worst_real: float | None
    measured: Measured | None = None

    @property
    def is_wrong(self) -> bool:
        """Whether the prediction or a run shows anything but the intended result."""
        run = self.measured
        is_seen = run and run.status != "not run" and (run.share != 0 or run.as_predicted is False)
        return self.departs or bool(is_seen)


@dataclass(frozen=True)
class ScannedNode:
    """A pool, and what the runtimes make of it. docs/scan.md describes each field."""

    name: str
    op: str
    graph: str
    opset: int | None
    shape: Shape | None
    layout: str
    kind: str | None
    settings: dict[str, Any] | None
    pool: Pool | None
    states_dilations: bool
    dtype: str | None
    quant: Quant | None
    out_quant: Quant | None
    warnings: tuple[str, ...]
    _node: PoolNode = field(repr=False, compare=False)
    runtimes: tuple[Verdict, ...] = ()
    differences: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    # At the model's size, or at one that stands for an open size.
    _trial: Trial | None = field(default=None, repr=False, compare=False)
    _not_modelled_on: tuple[str, ...] = field(default=(), repr=False)  # at any size

    def __hash__(self) -> int:
        return hash((self.name, self.graph))

    def __getstate__(self) -> dict[str, Any]:
        """A pickled node keeps its findings, but not the model or the importers' functions."""
        return vars(self) | {"_node": self._node.replace(source=None), "_trial": None}

    @property
    def differs(self) -> bool:
        return bool(self.differences)

    @property
    def complete(self) -> bool:
        """Whether it was compared on every runtime, at every size that the model allows."""
        return bool(self.runtimes) and not self._not_modelled_on

    @property
    def wrong_on(self) -> tuple[str, ...]:
        """The runtimes that can give a wrong result or refuse it."""
        return tuple(dict.fromkeys(v.runtime for v in self.runtimes if v.is_wrong))

    @property
    def passed(self) -> bool:
        """Whether it was compared on every runtime, and gives the intended result on each."""
        return self.complete and not self.wrong_on


def judge_all(nodes: Sequence[PoolNode], runtimes: Sequence[Runtime]) -> list[ScannedNode]:
    distinct = dict.fromkeys(nodes)
    known = {node: _judge(node, runtimes) for node in progress("scan", "pool", distinct)}
    return [
        dataclasses.replace(known[n], name=n.name, graph=n.graph, warnings=n.warnings, _node=n)
        for n in nodes
    ]


def _scanned(node: PoolNode, **findings: Any) -> ScannedNode:
    has_settings = node.is_sized or not (node.is_global and node.kind == "max")
    return ScannedNode(
        *(node.name, node.op, node.graph, node.opset, node.shape, node.layout, node.kind),
        settings_of(node.pool) if node.pool and has_settings else None,
        node.pool if isinstance(node.pool, Pool) else None,
        *(node.states_dilations, node.dtype, node.quant, node.out_quant, node.warnings, node),
        **findings,
    )


def _how_to_give_a_size(node: PoolNode) -> str:
    if node.format == "tflite":  # the file stores the shapes of one input size only
        return "convert the model with that input size, and scan the new file"
    return "give the input's size with shapes= or --shape"


def _judge(node: PoolNode, runtimes: Sequence[Runtime]) -> ScannedNode:
    if node.pool is None:
        return _scanned(node, notes=(f"Not compared, as {node.obstacle}.",))
    trials = {sizes: Trial(node.resized(sizes), runtimes) for sizes in trial_sizes(node)}
    if not trials:
        reason = "the size is open and there are too many sizes to try"
        return _scanned(node, notes=(f"Not compared, as {reason}; {_how_to_give_a_size(node)}.",))
    trial = max(
        trials.values(), key=lambda t: (bool(t.differences), sorted(t.concerns.values())[::-1])
    )
    if trial.intended.plan is None and min(axis.outputs for axis in trial.node.axes) > 0:
        return _scanned(node, notes=(f"Not compared: {trial.intended.message}",))
    if not trial.probes.fit:
        return _scanned(node, notes=("Not compared, as one window is too large to try.",))
    notes = list(_notes(trial))
    if not node.is_sized:
        notes[:0] = describe_sizes(node, {s: 2 in t.concerns.values() for s, t in trials.items()})
        if 2 in trial.concerns.values():
            size = size_text(trial.node.spatial)
            notes.append(f"The figures are for {size}. For yours, {_how_to_give_a_size(node)}.")
    outcomes = (outcome for each in trials.values() for outcome in each.outcomes)
    unknown = dict.fromkeys(o.runtime.dialect.label for o in outcomes if o.status == "not modelled")
    found = {name for each in trials.values() for name in each.differences}
    return _scanned(
        node,
        runtimes=tuple(
            _worst_verdict(node, trial, each, trials.values()) for each in trial.outcomes
        ),
        differences=tuple(name for name in DIFFERENCES if name in found),
        notes=tuple(notes),
        _trial=trial,
        _not_modelled_on=tuple(unknown),
    )


def _worst_verdict(
    node: PoolNode, trial: Trial, outcome: Outcome, trials: Iterable[Trial]
) -> Verdict:
    """Give the verdict at the size that is reported, unless the runtime does worse at another."""
    own = [(t, o) for t in (trial, *trials) for o in t.outcomes if o.runtime is outcome.runtime]
    other, worst = max(own, key=lambda pair: pair[0].concerns[pair[1]])
    if other is trial:
        return _verdict(node, trial, outcome)
    verdict, size = _verdict(node, other, worst), size_text(other.node.spatial)
    return dataclasses.replace(verdict, reason=f"at some sizes, such as {size}, {verdict.reason}")


def output_shape(node: PoolNode, outcome: Outcome) -> Shape | None:
    """Put the model's own batch and channels into an outcome's shape."""
    if outcome.plan is None:
        return None
    is_fixed = node.is_sized or node.is_global
    sizes = zip(outcome.shape, node.sizes.values(), strict=True)
    if not node.keeps_axes:
        return tuple(own for size, own in sizes if not size)
    return tuple(
        own if not size else size if is_fixed or isinstance(own, int) else None
        for size, own in sizes
    )


def _verdict(node: PoolNode, trial: Trial, outcome: Outcome) -> Verdict:
    return Verdict(
        outcome.dialect.label,
        outcome.status,
        output_shape(node, outcome),
        trial.reason(outcome),
        outcome.runtime.dialect.label,
        trial.departs(outcome),
        *trial.size(outcome),
    )


def _notes(trial: Trial) -> Iterator[str]:
    node, roundings = trial.node, dict[str, list[str]]()
    for outcome in trial.outcomes:
        if outcome.plan and outcome.plan.layer.quant and node.quant and node.kind != "max":
            words = describe("rounding", outcome.plan.choices["rounding"])
            roundings.setdefault(words, []).append(outcome.dialect.label)
    if len(roundings) > 1:
        yield from (
            f"rounding in {', '.join(names)}: {words}" for words, names in roundings.items()
        )


def as_json(node: ScannedNode) -> dict[str, Any]:
    fields = {name: value for name, value in vars(node).items() if name[0] != "_"}
    return fields | {
        "pool": node.pool and settings_of(node.pool),
        "quant": node.quant and dataclasses.asdict(node.quant),
        "out_quant": node.out_quant and dataclasses.asdict(node.out_quant),
        "runtimes": [dataclasses.asdict(verdict) for verdict in node.runtimes],
        "differs": node.differs,
        "complete": node.complete,
        "wrong_on": node.wrong_on,
        "passed": node.passed,
    }
