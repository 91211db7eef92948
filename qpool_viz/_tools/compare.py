"""`compare`: one layer on many runtimes."""

import html
from collections.abc import Iterable
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from qpool_viz._analysis.cases.case import Case
from qpool_viz._analysis.compare import PlainComparison
from qpool_viz._core.dialect import Dialect, choices_for
from qpool_viz._core.pool import AnyPool
from qpool_viz._core.quant import Quant
from qpool_viz._display.explorer.explore import open_explorer
from qpool_viz._display.palette import COLOURS
from qpool_viz._display.results import Result, state_of
from qpool_viz._runtimes.catalogue import CURRENT, IDEAL, find_dialects

if TYPE_CHECKING:
    from qpool_viz._display.explorer.widget import Explorer


class Comparison(PlainComparison, Result):
    """`groups` of runtimes that agree, their `outputs` by name, and the others' `refusals`."""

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

    def _html(self) -> str:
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
            f'<tr><td colspan="3" {left}>{html.escape(why)}</td></tr>' for why in self._footnotes()
        ]
        return (
            f"<p>{self._headline()}</p>"
            f'<table style="margin-left:0;table-layout:auto">{"".join(rows)}</table>'
        )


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
            runtime that supports the input's type.
        layout: A letter for each axis of `x`, such as "NHWC".
    """
    case = Case.read(x, pool, quant, out_quant, layout=layout)
    if dialects is not None:
        return Comparison(case, find_dialects(dialects))
    layer = case.layer
    supported = (d for d in (IDEAL, *CURRENT) if layer.type_name in choices_for(d, layer)["types"])
    return Comparison(case, supported, named=False)
