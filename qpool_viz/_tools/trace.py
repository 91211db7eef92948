"""`trace`: one output, tap by tap."""

from numpy.typing import ArrayLike

from qpool_viz._analysis.cases.case import Case
from qpool_viz._analysis.trace import PlainTrace
from qpool_viz._core.dialect import Dialect
from qpool_viz._core.pool import AnyPool
from qpool_viz._core.quant import Quant
from qpool_viz._display.pictures.picture import Picture
from qpool_viz._display.results import Result, state_of
from qpool_viz._display.scene.state import State


class Trace(PlainTrace, Result, Picture):
    """How the output at `at` comes about.

    It has the window's `samples`, `padding` and `overhang`, the output's `value`, and its `divisor`
    or, for a max pool, its `winner`. Taps are spatial indices into the input, so padding before
    the input is negative.
    """

    def _pictured(self) -> State:
        return state_of(self._case).at(self.at)

    def _illustration(self) -> State:
        return self._pictured()

    def _html(self) -> str:
        return ""


def trace(
    x: ArrayLike,
    pool: AnyPool,
    quant: Quant | None = None,
    out_quant: Quant | None = None,
    *,
    at: int | tuple[int, ...],
    dialect: str | Dialect = "ideal",
    layout: str | None = None,
) -> Trace:
    """Explain the output at `at`, a full index into the output.

    >>> import qpool_viz as qv
    >>> last = qv.trace([6, 12, 18, 24], qv.Pool(3, 2, 1, ceil_mode=True), at=-1)
    >>> last
    output[2] = 12
      sum        24 + 1 padding × 0 = 24
      divisor    1 sample + 1 padding = 2 (1 overhang not counted)
      divide     24 / 2 = 12
    >>> last.samples, last.padding, last.overhang
    ([(3,)], [(4,)], [(5,)])

    Args:
        x: The input: real numbers, or integer codes if `quant` is given.
        pool: A `Pool`, a `MaxPool` or an `AdaptivePool`.
        quant: The scale and zero point of the codes in `x`.
        out_quant: The scale and zero point of the output. The default is `quant`.
        at: A full index into the output. Negative entries count from the end.
        dialect: The runtime whose rules to follow: a name from `DIALECTS`, or a `Dialect`.
        layout: A letter for each axis of `x`, such as "NHWC".
    """
    return Trace(Case.read(x, pool, quant, out_quant, dialect, layout), at)
