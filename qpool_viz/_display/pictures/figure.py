"""Draw a scene with matplotlib, to look as it does in the browser. Units are pixels."""

import itertools
import textwrap
from collections.abc import Collection
from typing import Any

from matplotlib import rc_context
from matplotlib.colors import to_rgba
from matplotlib.figure import Figure
from matplotlib.patches import FancyBboxPatch

from qpool_viz._analysis.worksheet import Index
from qpool_viz._display.palette import COLOURS, MARKS, fill_strength
from qpool_viz._display.scene.build import Panel, Scene, Window
from qpool_viz._display.scene.grids import CELL_HEIGHT, Grid
from qpool_viz._display.scene.text import pinned_window

LIGHT = {name: pair[0] for name, pair in COLOURS.items()}
_HATCHES = {"padding": "....", "overhang": "/////"}
_DASHES = {"unread": (0, (4, 3)), "dropped": (0, (4, 3)), "absent": (0, (1, 3))}
_DPI, _MARGIN, _NARROWEST, _WIDEST = 96, 14, 640, 1060
_LINE, _MONO_WIDTH, _SANS_WIDTH = 19, 7.3, 6.7
_RULER = 26


class Sheet:
    """A figure to draw on from the top down, which takes its height last."""

    def __init__(self, width: float, only_lit: bool = False) -> None:
        self.only_lit = only_lit
        self.width, self.y = width, float(_MARGIN)
        self.figure = Figure(dpi=_DPI, facecolor=LIGHT["paper"])
        self.axes = self.figure.add_axes((0, 0, 1, 1))
        self.axes.set_axis_off()

    def text(self, x: float, y: float, words: str, size: float = 12, **style: Any) -> None:
        style = {"color": LIGHT["ink"], "family": "DejaVu Sans"} | style
        points = size * 72 / _DPI
        self.axes.text(x, y, words, size=points, parse_math=False, usetex=False, **style)

    def tick(self, x: float, y: float, number: int) -> None:
        if not self.only_lit:
            self.text(x, y, str(number), 9, color=LIGHT["muted"], ha="center")

    def paragraph(self, words: str, size: float = 12, **style: Any) -> None:
        for line in textwrap.wrap(words, int(self.width / (_SANS_WIDTH * size / 12))):
            self.y += _LINE * size / 12
            self.text(0, self.y - 5, line, size, **style)

    def box(self, x: float, y: float, width: float, height: float, **style: Any) -> None:
        patch = FancyBboxPatch((x + 4, y + 4), width - 8, height - 8, "round,pad=4", **style)
        self.axes.add_artist(patch)

    def cell(
        self,
        kind: str,
        label: str,
        shade: float,
        place: tuple[float, float, float, float],
        is_lit: bool = False,
    ) -> None:
        x, y, width, height = place
        inner = x + 1, y + 1, width - 2, height - 2
        if is_lit or (kind == "differs" and not self.only_lit):
            self.box(*inner, fill=False, ec=LIGHT["ink" if is_lit else kind], lw=1.6, zorder=2)
        if self.only_lit:
            return
        if kind in _HATCHES:
            face, hatch = to_rgba(LIGHT[kind], 0.13), to_rgba(LIGHT[kind], 0.55)
            self.box(*inner, fc=face, ec=hatch, lw=0, hatch=_HATCHES[kind])
        elif kind in _DASHES:
            self.box(*inner, fill=False, ec=LIGHT["muted"], lw=0.7, ls=_DASHES[kind])
        else:
            hue = LIGHT["output" if kind == "differs" else kind]
            self.box(*inner, fc=to_rgba(hue, fill_strength(shade)), lw=0)
        mark, colour = MARKS.get(kind, ""), LIGHT["muted" if kind in _DASHES else "ink"]
        style = {"ha": "center", "color": colour, "weight": "bold" if is_lit else "normal"}
        self.text(
            x + width / 2, y + height / 2 + (7 if label and mark else 4), label or mark, 11, **style
        )
        if label and mark:
            self.text(x + 4, y + 10, mark, 8)

    def finish(self) -> Figure:
        width, height = self.width + 2 * _MARGIN, self.y + _MARGIN
        self.figure.set_size_inches(width / _DPI, height / _DPI)
        self.axes.set(xlim=(-_MARGIN, width - _MARGIN), ylim=(height, 0))
        return self.figure


def draw(scene: Scene, title: str = "", only_lit: bool = False) -> Figure:
    """`only_lit` leaves out the cells but for the pinned window's outlines, for an overlay."""
    pinned, panels = scene["pinned"], scene["panels"]
    shown = [panel for panel in panels if panel["input"]]
    # The second side's fill is the one worth seeing, and only one input is drawn.
    framed = next((p for p in reversed(shown) if pinned_window(p, pinned)), shown[-1])
    grids = [(framed["input"], _lit_taps(framed, pinned))]
    grids += [(panel["output"], {tuple(pinned)}) for panel in panels]
    grids += [(panel["divisors"], {tuple(pinned)}) for panel in panels]
    drawn = [(grid, lit) for grid, lit in grids if grid]
    widths = [_width(grid) for grid, _ in drawn]
    row = min(sum(widths) + 20 * len(widths), _WIDEST)
    sheet = Sheet(max(_NARROWEST, row, *widths), only_lit)
    with rc_context({"hatch.linewidth": 0.7}):
        if title:
            sheet.paragraph(title, 16, weight="bold")
            sheet.y += 8
        _draw_grids(sheet, drawn)
        _draw_legend(sheet, scene["legend"])
        note = ""
        for panel in panels:
            sheet.paragraph(panel["error"], color=LIGHT["differs"])
            if window := pinned_window(panel, pinned):
                _draw_working(sheet, window, panel["label"] if len(panels) > 1 else "")
                note = note or window["note"]
        sheet.paragraph(note, color=LIGHT["differs"])
        for words in scene["notes"]:
            sheet.paragraph(words, color=LIGHT["muted"])
    return sheet.finish()


def _lit_taps(panel: Panel, pinned: list[int]) -> set[Index]:
    output = panel["output"]
    if output is None or pinned_window(panel, pinned) is None:
        return set()
    axes = zip(panel["taps"], output["axes"], pinned, strict=True)
    return set(itertools.product(*(taps[outputs.index(i)] for taps, outputs, i in axes)))


def _slice_width(grid: Grid) -> int:
    return _RULER * (len(grid["axes"]) > 1) + len(grid["axes"][-1]) * grid["cell_width"]


def _width(grid: Grid) -> float:
    slices = len(grid["axes"][0]) if len(grid["axes"]) == 3 else 1
    longest_title = max(map(len, grid["title"].split(" · ")))
    return max(slices * (_slice_width(grid) + 8), longest_title * _SANS_WIDTH)


def _draw_grids(sheet: Sheet, grids: list[tuple[Grid, set[Index]]]) -> None:
    x, top = 0.0, sheet.y
    divisors = [grid for grid, _ in grids if grid["kind"][0] == "divisor"]
    for grid, lit in grids:
        # The divisors of two sides wrap together.
        group = divisors if divisors and grid is divisors[0] else [grid]
        if x and x + sum(_width(member) + 20 for member in group) - 20 > sheet.width:
            x, top = 0, sheet.y
        sheet.y = max(sheet.y, _draw_grid(sheet, grid, lit, x, top) + 12)
        x += _width(grid) + 20


def _draw_grid(sheet: Sheet, grid: Grid, lit: Collection[Index], left: float, top: float) -> float:
    """Return the y below the grid."""
    name, _, runtime = grid["title"].partition(" · ")
    axes, width = grid["axes"], grid["cell_width"]
    sheet.text(left, top + 12, name, weight="bold")
    sheet.text(left, top + 28, runtime, 11, color=LIGHT["muted"])
    top += 34 + 16 * bool(runtime) + 14 * (len(axes) == 3)
    places = itertools.product(*(range(len(axis)) for axis in axes))
    cells = zip(
        places, itertools.product(*axes), grid["kind"], grid["text"], grid["shade"], strict=True
    )
    for place, index, kind, label, shade in cells:
        depth, row, column = (0, 0, *place)[-3:]
        x = left + depth * (_slice_width(grid) + 8) + _RULER * (len(axes) > 1) + column * width
        y = top + row * CELL_HEIGHT
        sheet.cell(kind, label, shade, (x, y, width, CELL_HEIGHT), index in lit)
        if row == 0:
            sheet.tick(x + width / 2, y - 5, index[-1])
        if column == 0 and len(axes) > 1:
            sheet.tick(x - _RULER / 2, y + CELL_HEIGHT / 2 + 3, index[-2])
        if row == column == 0 and len(axes) == 3:
            sheet.text(x, y - 18, f"depth {index[0]}", 10, color=LIGHT["muted"])
    return y + CELL_HEIGHT


def _draw_legend(sheet: Sheet, legend: dict[str, str]) -> None:
    x = 0.0
    for kind, words in legend.items():
        width = 40 + len(words) * 6.1
        if x + width > sheet.width:
            x, sheet.y = 0, sheet.y + 24
        sheet.cell(kind, "×" if kind == "dropped" else "", 0.5, (x, sheet.y, 20, 20))
        sheet.text(x + 25, sheet.y + 14, words, 11, color=LIGHT["muted"])
        x += width
    sheet.y += 30


def _draw_working(sheet: Sheet, window: Window, label: str) -> None:
    top, mono = sheet.y, "DejaVu Sans Mono"
    sheet.text(12, top + 22, window["title"], 14, weight="bold", family=mono)
    sheet.text(sheet.width - 12, top + 22, label, color=LIGHT["muted"], ha="right")
    sheet.y += 26
    for stage, terms in window["lines"]:
        words = "".join(text for text, _ in terms)
        sheet.text(12, sheet.y + _LINE - 3, stage, 11, color=LIGHT["muted"])
        columns = int((sheet.width - 100) / _MONO_WIDTH)
        for line in textwrap.wrap(words.replace("->", "→"), columns, break_on_hyphens=False):
            sheet.y += _LINE
            sheet.text(88, sheet.y - 3, line, family=mono)
    sheet.box(0, top, sheet.width, sheet.y - top + 10, fc=LIGHT["card"], lw=0, zorder=0)
    sheet.y += 18
