"""One output, tap by tap."""

import itertools
from functools import cached_property

from qpool_viz._core.inputs import read_index
from qpool_viz._core.windows import TAP_KINDS, TapKind
from qpool_viz._kernels.choose import whole_job_kernel

from .cases.case import Case
from .worksheet import Index, Worksheet, real, working_text


class PlainTrace:
    def __init__(self, case: Case, at: object) -> None:
        prediction = case.predict()
        self._case, self._plan = case, prediction.plan
        self.at: Index = read_index(at, self._plan.shape)
        batch, channel, position = case.layer.layout.split(self.at)
        block = [range(i, i + 1) for i in position]
        sheet = Worksheet(case.planes[batch, channel], self._plan, channel, block)
        self._axes, self._lines = sheet.plan.axes, sheet.lines(0)
        self.divisor: int | None = sheet.divisors[0] if sheet.divisors else None
        self.winner: Index | None = sheet.winner(0) if case.layer.kind == "max" else None
        self.value: int | float = sheet.values.item(0)
        if case.quant is None and whole_job_kernel(self._plan):
            # The tuned kernel adds floats in another order, which moves the last bits.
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

    def _taps(self, kind: TapKind) -> list[Index]:
        """List the taps whose outermost kind, over all axes, is `kind`."""
        inner = TAP_KINDS[: TAP_KINDS.index(kind) + 1]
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
