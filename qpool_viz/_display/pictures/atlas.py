"""Draw an atlas with matplotlib."""

import itertools

from matplotlib.colors import to_rgba
from matplotlib.figure import Figure

from qpool_viz._display.scene.atlas import KERNELS, PADDINGS, SIZES, STRIDES, VERDICTS, Chart

from .figure import LIGHT, Sheet

_CELL, _LEFT = 15, 70
_PANEL_WIDTH, _PANEL_HEIGHT = len(SIZES) * _CELL + 16, len(STRIDES) * _CELL + 12


def draw_atlas(chart: Chart, title: str) -> Figure:
    sheet = Sheet(_LEFT + len(KERNELS) * _PANEL_WIDTH)
    sheet.paragraph(title, weight="bold")
    sheet.paragraph(
        "In each panel, the size runs across and the stride down.", color=LIGHT["muted"]
    )
    top = sheet.y + 38
    for (column, kernel), (row, padding) in itertools.product(*map(enumerate, (KERNELS, PADDINGS))):
        left, y = _LEFT + column * _PANEL_WIDTH, top + row * _PANEL_HEIGHT
        for (i, size), (j, stride) in itertools.product(*map(enumerate, (SIZES, STRIDES))):
            _tile(
                sheet,
                chart.verdicts[size, kernel, stride, padding],
                left + i * _CELL,
                y + j * _CELL,
            )
            if row == j == 0:
                sheet.tick(left + (i + 0.5) * _CELL, y - 4, size)
            if column == i == 0:
                sheet.tick(left - 6, y + j * _CELL + 11, stride)
        if row == 0:
            sheet.text(left, y - 18, f"kernel {kernel}", 11)
        if column == 0:
            sheet.text(0, y + 34, f"padding {padding}", 11)
    x, sheet.y = 0.0, top + len(PADDINGS) * _PANEL_HEIGHT
    for verdict, (_, _, meaning) in VERDICTS.items():
        if verdict in chart.verdicts.values():
            _tile(sheet, verdict, x, sheet.y)
            sheet.text(x + 20, sheet.y + 11, meaning, 11, color=LIGHT["muted"])
            x += 36 + 6 * len(meaning)
    sheet.y += _CELL
    return sheet.finish()


def _tile(sheet: Sheet, verdict: str, x: float, y: float) -> None:
    mark, colour, _ = VERDICTS[verdict]
    face = to_rgba(LIGHT[colour], 0.2 if verdict in ("same", "refusal") else 0.6)
    sheet.box(x, y, _CELL - 1, _CELL - 1, fc=face, ec=LIGHT["line"], lw=0.4 * (colour == "paper"))
    if verdict != "same":
        sheet.text(x + 7, y + 10.5, mark, 9, ha="center")
