"""`compare`: one layer on many runtimes."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from qpool_viz._dialects.case import Case
from qpool_viz._dialects.catalogue import CURRENT, IDEAL, find_dialects
from qpool_viz._dialects.causes import Causes, departure
from qpool_viz._dialects.defaults import differing_default
from qpool_viz._dialects.dialect import Dialect, choices_for
from qpool_viz._engine.difference import Prediction
from qpool_viz._engine.run import run
from qpool_viz._fingerprint import Fingerprint
from qpool_viz.errors import NotModelled, PoolError
from qpool_viz.pools import AnyPool
from qpool_viz.quant import Array, Quant

from . import fingerprints
from .pictures import markup
from .results import Result, state_of
from .widgets.explore import open_explorer
from .worksheet import count, real

if TYPE_CHECKING:
    from .widgets.widget import Explorer

_MOST_ROWS, _MOST_COLUMNS = 12, 20


@dataclass(eq=False)
class Group:
    """Runtimes that agree. `differs` and `causes` are against the first group."""

    names: list[str]
    output: Array
    differs: Array  # true also where the first group has no such output
    rules: list[str] = field(default_factory=list)
    causes: list[str] = field(default_factory=list)


class Comparison(Result):
    """`groups` of runtimes that agree, their `outputs` by name, and the others' `refusals`."""

    def __init__(self, case: Case, dialects: list[Dialect], named: bool = True) -> None:
        self._named = named
        self._case, self._dialects = case, {dialect.name: dialect for dialect in dialects}
        found = (differing_default(case.replace(dialect=dialect)) for dialect in dialects)
        self._defaults = list(dict.fromkeys(filter(None, found)))
        self._added = [d for d in self._defaults if d.dialect.name not in self._dialects]
        self._dialects |= {default.dialect.name: default.dialect for default in self._added}
        self._predictions: dict[str, Prediction] = {}
        self.groups: list[Group] = []
        self.outputs: dict[str, Array] = {}
        self.refusals: dict[str, PoolError] = {}
        for name, dialect in self._dialects.items():
            try:
                self._predictions[name] = case.replace(dialect=dialect).predict()
            except PoolError as error:
                self.refusals[name] = error
            else:
                self._place(name, self._predictions[name].output)
        for group in self.groups[1:]:
            self._explain(group)

    @property
    def agree(self) -> bool:
        """Whether there is one answer, from every runtime named, or else from at least two.

        A runtime must also give that answer with its default settings.
        """
        enough = not self.refusals if self._named else len(self.outputs) > 1
        is_unsettled = any(default.dialect.name in self.refusals for default in self._defaults)
        return enough and len(self.groups) == 1 and not is_unsettled

    def explore(self, versus: str | None = None) -> "Explorer":
        """Open the explorer on the first group and another runtime, at their first difference.

        Args:
            versus: The name of the other runtime. The default is the first of the second group.
        """
        names = [group.names[0] for group in self.groups] or list(self._dialects)
        other = versus or (names[1] if len(names) > 1 else None)
        case = self._case.replace(dialect=self._dialects[names[0]])
        state = state_of(case, self._dialects.get(other or "", other))
        marks = [g.differs for g in self.groups if other in g.names and g.differs.any()]
        return open_explorer(state.at(np.argwhere(marks[0])[0].tolist()) if marks else state)

    def _leader(self, group: Group) -> Prediction:
        return self._predictions[group.names[0]]

    def _place(self, name: str, output: Array) -> None:
        self.outputs[name], marks = output, np.zeros(output.shape, bool)
        for group in self.groups:
            if self._leader(group).matches(output):
                group.names.append(name)
                return
        if self.groups:
            marks = self._leader(self.groups[0]).difference(output).marks(output.shape)
        self.groups.append(Group([name], output, marks))

    def _explain(self, group: Group) -> None:
        first, leader = self._leader(self.groups[0]).plan, self._leader(group)
        names_by_phrase: dict[str, dict[str, None]] = {}
        for plan in (self._predictions[name].plan for name in group.names):
            causes = Causes(self._case.layer, first, plan, lambda plan: run(self._case.x, plan))
            rules = causes.needed(leader.matches)
            group.rules += [rule for rule in rules if rule not in group.rules]
            for own in (plan, first):
                if phrase := departure(rules, own):
                    names_by_phrase.setdefault(phrase, {})[own.dialect.name] = None
        group.causes = [f"{', '.join(names)}: {words}" for words, names in names_by_phrase.items()]

    def _headline(self) -> str:
        answers = count(len(self.groups), "answer")
        sentences = [f"{answers} from {len(self.outputs)} of {len(self._dialects)} runtimes."]
        if unknown := sum(isinstance(error, NotModelled) for error in self.refusals.values()):
            sentences.append(f"{unknown} not modelled, and so not compared.")
        if len(self.groups) > 1:
            sentences.append("* marks a difference from the first.")
        return " ".join(sentences)

    def _labels(self, group: Group) -> str:
        return ", ".join(self._predictions[name].plan.label for name in group.names)

    def _rows(self, group: Group) -> Iterator[list[tuple[str, bool]]]:
        """Yield the output's rows as (label, differs), or nothing if they would not fit."""
        output, differs = np.squeeze(group.output), np.squeeze(group.differs)
        columns = output.shape[-1] if output.ndim else 1
        if columns <= _MOST_COLUMNS and output.size // columns <= _MOST_ROWS:
            for row, marks in zip(
                output.reshape(-1, columns), differs.reshape(-1, columns), strict=True
            ):
                yield list(zip(map(real, row.tolist()), marks.tolist(), strict=True))

    def _remarks(self, group: Group) -> list[str]:
        shape, remarks = group.output.shape, []
        if shape != self.groups[0].output.shape:
            remarks.append(f"shape {shape}, not {self.groups[0].output.shape}")
        elif not any(self._rows(group)):
            remarks.append(f"shape {shape}")
            if places := np.count_nonzero(group.differs):
                first = np.array(np.unravel_index(group.differs.argmax(), shape)).tolist()
                remarks[0] += f"; {places:,} differ, first at {first}"
        alone = f"{', '.join(group.names)}: "
        return remarks + [cause.removeprefix(alone) for cause in group.causes]

    def _footnotes(self) -> list[str]:
        """Say why a dialect was added, what was ignored, and why some give no output."""
        notes = [default.sentence for default in self._added]
        notes += [note for p in self._predictions.values() for note in p.plan.notes]
        kind, unmeasured = self._case.layer.kind, []
        names_by_reason: dict[str, list[str]] = {}
        for name, error in self.refusals.items():
            label = self._dialects[name].label
            if kind in self._dialects[name].kinds:
                reason = str(error).removeprefix(label)
                reason = reason if reason.startswith(" ") else f": {reason}"
                names_by_reason.setdefault(reason, []).append(label)
            else:
                unmeasured.append(label)
        for reason, (first, *others) in names_by_reason.items():
            also = f" The same holds for {', '.join(others)}." if others else ""
            notes.append(first + reason + also)
        if unmeasured:
            notes.append(f"Not measured on {kind} pools: {', '.join(unmeasured)}.")
        return notes

    def __repr__(self) -> str:
        lines = [self._headline()]
        for group in self.groups:
            rows = list(self._rows(group))
            width = max((len(label) for row in rows for label, _ in row), default=0)
            cells = (
                [f"{label:>{width}}{'*' if mark else ' '}" for label, mark in row] for row in rows
            )
            body = [*(" ".join(row).rstrip() for row in cells), *self._remarks(group)]
            lines += [self._labels(group), *(f"    {line}" for line in body)]
        lines += self._footnotes()
        if not all(any(self._rows(group)) for group in self.groups):
            lines.append("Shown here: only the shapes of large outputs. See .outputs.")
        return "\n".join(lines)

    def _fingerprint(self) -> Fingerprint:
        plans = [prediction.plan for prediction in self._predictions.values()]
        return fingerprints.of_plans(self._case.x, plans, [group.output for group in self.groups])

    def _html(self) -> str:
        def cell(text: str, differs: bool) -> str:
            look = markup.look("differs" if differs else "output", 0.3, is_lit=False)
            return markup.td(f"padding:3px 7px;{look}", f"<b>{text}*</b>" if differs else text)

        left, rows = "padding:6px;text-align:left;white-space:normal;vertical-align:top", []
        for group in self.groups:
            output = markup.table(([cell(*each) for each in row] for row in self._rows(group)), "")
            names = markup.text_block(self._labels(group), "font-weight:bold")
            remarks = "".join(map(markup.text_block, self._remarks(group)))
            rows.append([markup.td(left, part) for part in (names, output, remarks)])
        footnotes = "".join(map(markup.text_block, self._footnotes()))
        return markup.tag("", f"<p>{self._headline()}</p>", markup.table(rows, ""), footnotes)


def compare(
    x: ArrayLike,
    pool: AnyPool,
    quant: Quant | None = None,
    out_quant: Quant | None = None,
    *,
    dialects: Iterable[str | Dialect] | None = None,
    layout: str | None = None,
) -> Comparison:
    """Group the runtimes that agree, and name the rule behind each difference.

    >>> import qpool_viz as qv
    >>> pool = qv.Pool(3, 2, 1, ceil_mode=True)
    >>> qv.compare([6, 12, 18, 24], pool, dialects=["pytorch", "openvino"])
    2 answers from 2 of 2 runtimes. * marks a difference from the first.
    pytorch
         6  18  12
    openvino
         6  18   8*
        counts overhang like padding, and so divides by the full kernel

    Args:
        x: The input: real numbers, or integer codes if `quant` is given.
        pool: A `Pool`, a `MaxPool` or an `AdaptivePool`.
        quant: The scale and zero point of the codes in `x`.
        out_quant: The scale and zero point of the output. The default is `quant`.
        dialects: Names from `DIALECTS`, or `Dialect`s. The default is `ideal` and every current
            runtime that supports the input's type. Where a runtime's default settings give
            another answer than its dialect, the dialect of that answer is added.
        layout: A letter for each axis of `x`, such as "NHWC".
    """
    case = Case.read(x, pool, quant, out_quant, layout=layout)
    if dialects is not None:
        return Comparison(case, find_dialects(dialects))
    layer = case.layer
    supported = [d for d in (IDEAL, *CURRENT) if layer.type_name in choices_for(d, layer)["types"]]
    return Comparison(case, supported, named=False)
