"""What a scene adds for a max pool: which sample won, and what padding with 0 would do."""

from qpool_viz._explorer.worksheet import Worksheet, real
from qpool_viz.geometry import tap_counts

from .schema import Index, Line


class Winners:
    """The winner of each window in a worksheet, by its position there."""

    def __init__(self, sheet: Worksheet) -> None:
        plan, self._plane = sheet.plan, sheet.plane
        self.cells: list[Index | None] = [sheet.winner(i) for i in range(len(sheet.indices))]
        self._quant = plan.layer.quant
        self._zero = self._quant.zero_point if self._quant else 0
        self._is_padded = (tap_counts(plan.axes)[1] > 0).ravel().tolist()
        if plan.rules.max_padding:  # here the runtime's own padding competes
            self._is_padded = [False] * len(self.cells)

    def zero_would_win(self, position: int) -> bool:
        cell = self.cells[position]
        return bool(self._is_padded[position] and cell and self._plane[cell] < self._zero)

    def lines(self, position: int) -> list[Line]:
        if not (self._is_padded[position] and (cell := self.cells[position])):
            return []
        zero = f"real zero (code {self._zero})" if self._quant else "0"
        best = real(self._plane.item(cell))
        outcome = (
            f"beat {best}, which is wrong" if self.zero_would_win(position) else "change nothing"
        )
        return [
            ("zero pad", [(f"padding filled with {zero}", "padding"), (f" would {outcome}", "")])
        ]

    def notes(self) -> list[str]:
        wrong = sum(map(self.zero_would_win, range(len(self.cells))))
        return [
            f"Padding filled with 0 would win {wrong} of these {len(self.cells)} windows, "
            "because their samples are all negative."
        ] * bool(wrong)
