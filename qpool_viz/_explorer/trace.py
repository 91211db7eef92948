"""`trace`: one output, tap by tap."""

import itertools
from functools import cached_property

from numpy.typing import ArrayLike

from qpool_viz._dialects.case import Case
from qpool_viz._dialects.dialect import Dialect
from qpool_viz._engine.layer import read_index
from qpool_viz.geometry import TAP_KINDS, Axis, TapKind
from qpool_viz.pools import AnyPool
from qpool_viz.quant import Quant

from .pictures.picture import Picture
from .results import Result, state_of
from .scene.state import State
from .worksheet import Index, Worksheet, real, working_text


class Trace(Result, Picture):
    """How the output at `at` comes about.

    It has the window's `samples`, `padding` and `overhang`, the output's `value`, and its `divisor`
    or, for a max pool, its `winner`. Taps are spatial indices into the input, so padding before
    the input is negative.
    """

    def __init__(self, case: Case, at: object) -> None:
        prediction = case.predict()
        self._case, self._plan = case, prediction.plan
        self.at: Index = read_index(at, self._plan.shape)
        batch, channel, position = case.layer.layout.split(self.at)
        block = [range(i, i + 1) for i in position]
        sheet = Worksheet(case.planes[batch, channel], self._plan, channel, block)
        self._axes, self._lines = sheet.plan.axes, sheet.lines(0)
        self._counts = dict(zip(TAP_KINDS, sheet.tap_counts[0], strict=True))
        self.divisor: int | None = sheet.divisors[0] if sheet.divisors else None
        self.winner: Index | None = sheet.winners[0] if sheet.winners else None
        self.value: int | float = sheet.values.item(0)
        if case.x.dtype == "float32":
            # A large float32 input is added in another order, which moves the last bits.
            self.value = prediction.output.item(self.at)

    @cached_property
    def samples(self) -> list[Index]:
        return self._taps("sample")

    @cached_property
    def padding(self) -> list[Index]:
        return self._taps("padding")

    @cached_property
    def overhang(self) -> list[Index]:
        return self._taps("overhang")

    def __repr__(self) -> str:
        title, label = f"output{list(self.at)} = {real(self.value)}", self._plan.label
        working = working_text(title if label == "ideal" else f"{title} on {label}", self._lines)
        return "\n".join([working, *self._plan.notes])

    def _pictured(self) -> State:
        return state_of(self._case).at(self.at)

    _illustration = _pictured

    def _html(self) -> str:
        return ""

    def _taps(self, kind: TapKind) -> list[Index]:
        """List the taps whose outermost kind, over all axes, is `kind`."""
        inner = TAP_KINDS[: TAP_KINDS.index(kind) + 1]
        runs = [[tap for tap in axis.taps(0) if axis.kind(tap) in inner] for axis in self._axes]
        indices = itertools.product(*runs) if self._counts[kind] else ()
        return [at for at in indices if kind in map(Axis.kind, self._axes, at)]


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
