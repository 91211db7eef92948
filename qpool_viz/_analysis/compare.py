"""One layer on many runtimes."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

import numpy as np

from qpool_viz._core.dialect import Dialect
from qpool_viz._core.errors import NotModelled, PoolError
from qpool_viz._core.inputs import Array
from qpool_viz._kernels.choose import run

from .cases.case import Case
from .causes import Causes, departure
from .difference import Prediction
from .worksheet import count, real

_MOST_ROWS, _MOST_COLUMNS = 12, 20


@dataclass(eq=False)
class Group:
    """Runtimes that agree. `differs` and `causes` are against the first group."""

    names: list[str]
    output: Array
    differs: Array  # true also where the first group has no such output
    rules: list[str] = field(default_factory=list)
    causes: list[str] = field(default_factory=list)


class PlainComparison:
    def __init__(self, case: Case, dialects: Iterable[Dialect], named: bool = True) -> None:
        self._named = named
        self._case, self._dialects = case, {dialect.name: dialect for dialect in dialects}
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
        """Whether there is one answer, from every runtime named, or from two of the defaults."""
        enough = not self.refusals if self._named else len(self.outputs) > 1
        return enough and len(self.groups) == 1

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
        """Say which settings were ignored, and why some runtimes give no output."""
        notes = [note for p in self._predictions.values() for note in p.plan.notes]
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
            notes.append(
                first + reason + f" The same holds for {', '.join(others)}." * bool(others)
            )
        return notes + [f"Not measured on {kind} pools: {', '.join(unmeasured)}."] * bool(
            unmeasured
        )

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
        return "\n".join(lines + self._footnotes())
