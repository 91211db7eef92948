"""One output, tap by tap."""

import itertools
from functools import cached_property
from typing import Any

from numpy.typing import ArrayLike

from qpool_viz._core.dialect import Dialect
from qpool_viz._core.pool import Pool
from qpool_viz._core.pooling import run, takes_tuned_path
from qpool_viz._core.quant import Quant
from qpool_viz._core.windows import KINDS, Kind
from qpool_viz._core.worksheet import Index, Worksheet, real
from qpool_viz._display.pictures.picture import Picture
from qpool_viz._display.scene.state import State, read_index, read_state
from qpool_viz._display.scene.text import working_text


class Trace(Picture):
    """How the output at `at` comes about: its taps by kind, its `divisor` and its `value`.

    Taps are spatial indices in input coordinates, so padding before the input is negative.
    """

    def __init__(self, state: State, at: object) -> None:
        plan = state.plan()
        self.at: Index = read_index(at, plan.shape)
        self._state = state = state.at(self.at)
        block = [range(i, i + 1) for i in state.values.layout.split(self.at)[2]]
        sheet = Worksheet(state.plane, plan, state.channel, block)
        self._axes, self._lines = sheet.plan.axes, sheet.lines(0)
        self.divisor: int = sheet.divisors[0]
        self.value: int | float = sheet.values.item(0)
        if state.values.quant is None and takes_tuned_path(plan):
            # The tuned kernels add floats in another order, which moves the last bits.
            self.value = run(state.values.x, plan).item(self.at)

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
        label = self._state.dialect.label
        title = f"output{list(self.at)} = {real(self.value)}"
        return working_text(title if label == "ideal" else f"{title} on {label}", self._lines)

    def _repr_mimebundle_(self, **options: Any) -> tuple[dict[str, Any], dict[str, Any]]:
        return self._picture_bundle()

    def _pictured(self) -> State:
        return self._state

    def _taps(self, kind: Kind) -> list[Index]:
        """List the taps whose outermost kind, over all axes, is `kind`."""
        inner = KINDS[: KINDS.index(kind) + 1]
        runs = [[tap for tap in axis.taps(0) if axis.kind(tap) in inner] for axis in self._axes]
        own = [
            {tap for tap in taps if a.kind(tap) == kind}
            for a, taps in zip(self._axes, runs, strict=True)
        ]
        if not any(own):
            return []
        return [
            index for index in itertools.product(*runs) if any(map(set.__contains__, own, index))
        ]


def trace(
    x: ArrayLike,
    pool: Pool,
    quant: Quant | None = None,
    out_quant: Quant | None = None,
    *,
    at: int | tuple[int, ...],
    dialect: str | Dialect = "ideal",
    layout: str | None = None,
) -> Trace:
    """Explain the output at `at`, a full index into the output.

    >>> last = trace([6, 12, 18, 24], Pool(3, 2, 1, ceil_mode=True), at=-1)
    >>> last
    output[2] = 12
      sum        24 + 1 padding × 0 = 24
      divisor    1 sample + 1 padding = 2 (1 overhang not counted)
      divide     24 / 2 = 12
    >>> last.samples, last.padding, last.overhang
    ([(3,)], [(4,)], [(5,)])
    """
    return Trace(read_state(x, pool, quant, out_quant, dialect, None, layout), at)
