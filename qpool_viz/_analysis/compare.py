"""One layer on many runtimes."""

import html
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from qpool_viz._core.dialect import Dialect, rules_for
from qpool_viz._core.errors import PoolError
from qpool_viz._core.inputs import Array
from qpool_viz._core.matching import differing, matches, slack_for
from qpool_viz._core.plan import Plan, type_name
from qpool_viz._core.pool import Pool
from qpool_viz._core.pooling import run
from qpool_viz._core.quant import Quant
from qpool_viz._display.explorer.explore import open_explorer
from qpool_viz._display.palette import COLOURS
from qpool_viz._display.scene.grids import labels
from qpool_viz._display.scene.state import State, read_rival, read_state
from qpool_viz._runtimes.catalogue import find_dialects
from qpool_viz._runtimes.causes import Causes, departure
from qpool_viz._runtimes.today import IDEAL, TODAY

from .result import Result

if TYPE_CHECKING:
    from qpool_viz._display.explorer.widget import Explorer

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

    def __init__(self, state: State, dialects: Iterable[Dialect]) -> None:
        self._state, self._slack = state, slack_for(state.values.x)
        self._dialects = {dialect.name: dialect for dialect in dialects}
        self.groups: list[Group] = []
        self.outputs: dict[str, Array] = {}
        self.refusals: dict[str, PoolError] = {}
        plans = {}
        for name, dialect in self._dialects.items():
            try:
                plans[name] = state.but(dialect=dialect).plan()
            except PoolError as error:
                self.refusals[name] = error
            else:
                self._place(name, self._run(plans[name]))
        for group in self.groups[1:]:
            self._explain(group, plans[self.groups[0].names[0]], plans)

    @property
    def agree(self) -> bool:
        """Whether all the runtimes that give an output give the same one."""
        return len(self.groups) == 1

    def explore(self, versus: str | None = None) -> "Explorer":
        """Open the first group beside the runtime `versus`, or beside the second group."""
        names = [group.names[0] for group in self.groups] or list(self._dialects)
        other = versus or (names[1] if len(names) > 1 else None)
        rival = read_rival(self._dialects.get(other or "", other), self._state.values.x.ndim)
        state = self._state.but(dialect=self._dialects[names[0]], rival=rival)
        marks = [g.differs for g in self.groups if other in g.names and g.differs.any()]
        return open_explorer(state.at(np.argwhere(marks[0])[0].tolist()) if marks else state)

    def _run(self, plan: Plan) -> Array:
        return run(self._state.values.x, plan)

    def _place(self, name: str, output: Array) -> None:
        self.outputs[name] = output
        for group in self.groups:
            if matches(output, group.output, self._slack):
                group.names.append(name)
                return
        first = self.groups[0].output if self.groups else output
        shared = tuple(slice(min(sizes)) for sizes in zip(first.shape, output.shape, strict=True))
        differs = np.ones(output.shape, bool)
        differs[shared] = differing(output[shared], first[shared], self._slack)
        self.groups.append(Group([name], output, differs))

    def _explain(self, group: Group, first: Plan, plans: dict[str, Plan]) -> None:
        names_by_phrase: dict[str, dict[str, None]] = {}
        for plan in map(plans.__getitem__, group.names):
            causes = Causes(self._state.layer, first, plan, self._run)
            rules = causes.needed(lambda output: matches(output, group.output, self._slack))
            group.rules += [rule for rule in rules if rule not in group.rules]
            for side in (plan, first):
                if phrase := departure(rules, side):
                    names_by_phrase.setdefault(phrase, {})[side.dialect.name] = None
        group.causes = [f"{', '.join(names)}: {words}" for words, names in names_by_phrase.items()]

    def _headline(self) -> str:
        answers = f"{len(self.groups)} answer{'s' * (len(self.groups) != 1)}"
        marks = ". * marks a difference from the first." if len(self.groups) > 1 else "."
        return f"{answers} from {len(self.outputs)} of {len(self._dialects)} runtimes{marks}"

    def _labels(self, group: Group) -> str:
        return ", ".join(self._dialects[name].label for name in group.names)

    def _rows(self, group: Group) -> Iterator[list[tuple[str, bool]]]:
        """Yield the output's rows as (label, differs), or nothing if they would not fit."""
        output, differs = np.squeeze(group.output), np.squeeze(group.differs)
        columns = output.shape[-1] if output.ndim else 1
        if columns <= _MOST_COLUMNS and output.size // columns <= _MOST_ROWS:
            for row, marks in zip(
                output.reshape(-1, columns), differs.reshape(-1, columns), strict=True
            ):
                yield list(zip(labels(row, None), marks.tolist(), strict=True))

    def _remarks(self, group: Group) -> list[str]:
        shape, remarks = group.output.shape, []
        if shape != self.groups[0].output.shape:
            remarks.append(f"shape {shape}, not {self.groups[0].output.shape}")
        elif not any(self._rows(group)):
            remarks.append(f"shape {shape}")
            if len(places := np.argwhere(group.differs)):
                remarks[0] += f"; {len(places):,} differ, first at {places[0].tolist()}"
        alone = f"{', '.join(group.names)}: "
        return remarks + [cause.removeprefix(alone) for cause in group.causes]

    def _reasons(self) -> list[str]:
        return [
            str(error) if str(error).startswith(name) else f"{name}: {error}"
            for name, error in self.refusals.items()
        ]

    def _text(self) -> str:
        lines = [self._headline()]
        for group in self.groups:
            rows = list(self._rows(group))
            width = max((len(label) for row in rows for label, _ in row), default=0)
            cells = (
                [f"{label:>{width}}{'*' if mark else ' '}" for label, mark in row] for row in rows
            )
            body = [*(" ".join(row).rstrip() for row in cells), *self._remarks(group)]
            lines += [self._labels(group), *(f"    {line}" for line in body)]
        return "\n".join(lines + self._reasons())

    def _repr_html_(self) -> str:
        marked = f"box-shadow:inset 0 0 0 2px {COLOURS['differs'][0]};font-weight:bold"
        cell = "display:table-cell;padding:3px 7px;border-radius:4px;background:#2fbf9630;"
        left = 'style="text-align:left;vertical-align:top"'
        rows = []
        for group in self.groups:
            output = "".join(
                '<div style="display:table-row">'
                + "".join(
                    f'<span style="{cell}{marked * m}">{text}{"*" * m}</span>' for text, m in row
                )
                + "</div>"
                for row in self._rows(group)
            )
            remarks = "<br>".join(map(html.escape, self._remarks(group)))
            rows.append(
                f"<tr><td {left}><b>{html.escape(self._labels(group))}</b></td><td {left}>"
                f'<div style="display:table;border-spacing:2px;border-collapse:separate">'
                f"{output}</div>"
                f"</td><td {left}>{remarks}</td></tr>"
            )
        rows += [
            f'<tr><td colspan="3" {left}>{html.escape(why)}</td></tr>' for why in self._reasons()
        ]
        return (
            f"<p>{self._headline()}</p>"
            f'<table style="margin-left:0;table-layout:auto">{"".join(rows)}</table>'
        )


def compare(
    x: ArrayLike,
    pool: Pool,
    quant: Quant | None = None,
    out_quant: Quant | None = None,
    *,
    dialects: Iterable[str | Dialect] | None = None,
    layout: str | None = None,
) -> Comparison:
    """Group the runtimes that agree, and name the rule behind each difference.

    >>> compare([6, 12, 18, 24], Pool(3, 2, 1, ceil_mode=True), dialects=["pytorch", "openvino"])
    2 answers from 2 of 2 runtimes. * marks a difference from the first.
    pytorch
         6  18  12
    openvino
         6  18   8*
        counts overhang like padding, and so divides by the full kernel

    The default is `ideal` and today's runtimes that take the input's type.
    """
    state = read_state(x, pool, quant, out_quant, layout=layout)
    if dialects is not None:
        return Comparison(state, find_dialects(dialects))
    kind = type_name(state.layer)
    return Comparison(
        state, (d for d in (IDEAL, *TODAY) if kind in rules_for(d, state.layer)["types"])
    )
