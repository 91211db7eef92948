"""Draw a scene with matplotlib, as a figure, an image file or a GIF. Units are pixels."""

import base64
import io
import math
from collections.abc import Collection, Iterator, Sequence
from functools import cache
from typing import Any

import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.colors import to_rgba
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.patches import FancyBboxPatch, Rectangle
from matplotlib.textpath import text_to_path
from PIL import Image, ImageChops, ImageOps

from qpool_viz._explorer.palette import COLOURS, HUES, MARKS
from qpool_viz._explorer.scene.build import build_scene
from qpool_viz._explorer.scene.highlight import Card, cells_of, highlight
from qpool_viz._explorer.scene.schema import Grid, Index, Overview, Pin, Scene
from qpool_viz._explorer.scene.state import State
from qpool_viz._explorer.worksheet import terms_text

LIGHT = {name: pair[0] for name, pair in COLOURS.items()}
_DASHES = {"unread": (0, (4, 3)), "dropped": (0, (4, 3)), "absent": (0, (1, 3))}
_DPI, _MARGIN, _NARROWEST, _WIDEST = 96, 14, 640, 1060
_LINE, _RULER, _CELL_HEIGHT, _PATTERN = 19, 26, 32, 6
_SANS, _MONO = "DejaVu Sans", "DejaVu Sans Mono"
_MOST_FRAMES = 48
_FRAME_MILLISECONDS = 700
Box = tuple[float, float, float, float]  # x, y, width, height


@cache
def _letter_width(letter: str, family: str, weight: str) -> float:
    font = FontProperties(family=family, weight=weight, size=100)
    with_letter, without = (
        text_to_path.get_text_width_height_descent(f"|{middle}|", font, False)[0]
        for middle in (letter, "")
    )
    return float(with_letter - without) / 100


def _text_width(words: str, size: float, family: str = _SANS, weight: str = "normal") -> float:
    return size * sum(_letter_width(letter, family, weight) for letter in words)


def _wrapped(words: str, width: float, size: float, family: str, weight: str) -> Iterator[str]:
    """Break text into lines by its measured width, inside a word only if that is too long."""
    line = ""
    for letter in " ".join(words.split()):
        if letter != " " and _text_width(line + letter, size, family, weight) > width:
            head, _, tail = line.rpartition(" ")
            yield head or line
            line = tail if head else ""
        line += letter
    yield from filter(None, [line])


class _Sheet:
    """A figure to draw on from the top down, which takes its height last."""

    def __init__(self, width: float, only_lit: bool) -> None:
        self.only_lit = only_lit
        self.width, self.y = width, float(_MARGIN)
        self.figure = Figure(dpi=_DPI, facecolor=LIGHT["paper"])
        self.axes = self.figure.add_axes((0, 0, 1, 1))
        self.axes.set_axis_off()

    def text(self, x: float, y: float, words: str, size: float = 12, **style: Any) -> None:
        style = {"color": LIGHT["ink"], "family": _SANS} | style
        if words:
            self.axes.text(
                x, y, words, size=size * 72 / _DPI, parse_math=False, usetex=False, **style
            )

    def tick(self, x: float, y: float, number: int) -> None:
        if not self.only_lit:
            self.text(x, y, str(number), 10, color=LIGHT["muted"], ha="center")

    def paragraph(self, words: str, size: float = 12, left: float = 0, **style: Any) -> None:
        font = style.get("family", _SANS), style.get("weight", "normal")
        for line in _wrapped(words, 0.98 * (self.width - left), size, *font):
            self.y += _LINE * size / 12
            self.text(left, self.y - 4, line, size, **style)

    def box(self, x: float, y: float, width: float, height: float, **style: Any) -> None:
        patch = FancyBboxPatch((x + 4, y + 4), width - 8, height - 8, "round,pad=4", **style)
        self.axes.add_artist(patch)

    def pattern(self, kind: str, box: Box) -> None:
        """Draw dots or stripes as plain shapes. A hatch is lost when a browser shows the SVG."""
        x, y, width, height = box
        colour = to_rgba(LIGHT[kind], 0.55)
        if kind == "padding":
            across, down = np.mgrid[3 : width - 1 : _PATTERN, 3 : height - 1 : _PATTERN]
            self.axes.plot(x + across.ravel(), y + down.ravel(), "o", ms=1.4, mew=0, color=colour)
            return
        stripes = [
            [
                (x + max(0, reach - height), y + min(reach, height)),
                (x + min(reach, width), y + max(0, reach - width)),
            ]
            for reach in range(_PATTERN, int(width + height) - 3, _PATTERN + 2)
        ]
        self.axes.add_collection(LineCollection(stripes, colors=[colour], linewidths=0.9, zorder=1))

    def cell(self, kind: str, label: str, fill: float, place: Box, is_lit: bool = False) -> None:
        x, y, width, height = place
        inner = x + 1, y + 1, width - 2, height - 2
        if is_lit or (kind == "differs" and not self.only_lit):
            self.box(*inner, fill=False, ec=LIGHT["ink" if is_lit else kind], lw=1.6, zorder=2)
        if self.only_lit:
            return
        if kind in ("padding", "overhang"):
            self.box(*inner, fc=to_rgba(LIGHT[kind], 0.13), lw=0)
            self.pattern(kind, inner)
        elif kind in _DASHES:
            self.box(*inner, fill=False, ec=LIGHT["muted"], lw=0.7, ls=_DASHES[kind])
        else:
            self.box(*inner, fc=to_rgba(LIGHT[HUES.get(kind, kind)], fill), lw=0)
        mark, colour = MARKS.get(kind, ""), LIGHT["muted" if kind in _DASHES else "ink"]
        baseline = y + height / 2 + (8 if label and mark else 4)
        self.text(x + width / 2, baseline, label or mark, 11, ha="center", color=colour)
        if label:
            self.text(x + 4, y + 11, mark, 10)

    def finish(self) -> Figure:
        # Whole pixels at any usual dpi, so that the layers of a GIF line up.
        width, height = (4 * math.ceil(n / 4) for n in (self.width + 2 * _MARGIN, self.y + _MARGIN))
        self.figure.set_size_inches(width / _DPI, height / _DPI)
        self.axes.set(xlim=(-_MARGIN, width - _MARGIN), ylim=(height, 0))
        return self.figure


def draw(scene: Scene, title: str = "", only_lit: bool = False) -> Figure:
    """`only_lit` leaves out the cells but for the pinned window's outlines, for an overlay."""
    shown, overview = highlight(scene), scene["overview"]
    widths = [_width(grid) for grid, _ in shown.grids]
    aside = overview["size"][1] + 40 if overview else 0
    row = min(sum(widths) + 20 * len(widths), _WIDEST)
    sheet = _Sheet(max(_NARROWEST, row, *widths) + aside, only_lit)
    if title:
        sheet.paragraph(title, 16, weight="bold")
        sheet.y += 8
    # Everything that is the same for every pin comes first, so that a GIF's frames line up.
    for error in dict.fromkeys(panel["error"] for panel in scene["panels"]):
        sheet.paragraph(error, color=LIGHT["differs"])
    sheet.paragraph(scene["verdict"], weight="bold")
    x, top, bottom = 0.0, sheet.y + 4, sheet.y
    if overview:
        bottom = _draw_overview(sheet, overview, sheet.width - aside + 30, top)
    for position, (grid, lit) in enumerate(shown.grids):
        # The same grid of two sides wraps as a pair.
        pair = [other for other, _ in shown.grids[position:] if other["title"] == grid["title"]]
        if x and x + sum(_width(member) + 20 for member in pair) - 20 > sheet.width - aside:
            x, top = 0, sheet.y
        winner = None if position else shown.winner
        sheet.y = max(sheet.y, _draw_grid(sheet, grid, lit, winner, x, top) + 12)
        x += _width(grid) + 20
    sheet.y = max(sheet.y, bottom)
    _draw_legend(sheet, scene["legend"])
    for note in scene["notes"]:
        sheet.paragraph(note, color=LIGHT["muted"])
    sheet.y += 8
    for card in shown.cards:
        _draw_card(sheet, card)
    sheet.paragraph(shown.cause, color=LIGHT["differs"])
    sheet.paragraph(shown.clipped, weight="bold")
    return sheet.finish()


def _cell_width(grid: Grid) -> int:
    return max(34, 8 + 7 * grid["digits"])


def _slice_width(grid: Grid) -> int:
    return _RULER * (len(grid["axes"]) > 1) + len(grid["axes"][-1]) * _cell_width(grid)


def _width(grid: Grid) -> float:
    slices = len(grid["axes"][0]) if len(grid["axes"]) == 3 else 1
    titles = _text_width(grid["title"], 12, weight="bold"), _text_width(grid["runtime"], 11)
    return max(slices * (_slice_width(grid) + 8), *titles)


def _draw_grid(
    sheet: _Sheet, grid: Grid, lit: Collection[Index], winner: Index | None, left: float, top: float
) -> float:
    """Return the y below the grid."""
    rank, width = len(grid["axes"]), _cell_width(grid)
    sheet.text(left, top + 12, grid["title"], weight="bold")
    sheet.text(left, top + 28, grid["runtime"], 11, color=LIGHT["muted"])
    top += 34 + 16 * bool(grid["runtime"]) + 14 * (rank == 3)
    for (depth, row, column), index, kind, label, fill in cells_of(grid):
        x = left + depth * (_slice_width(grid) + 8) + _RULER * (rank > 1) + column * width
        y = top + row * _CELL_HEIGHT
        sheet.cell(kind, label, fill, (x, y, width, _CELL_HEIGHT), index in lit)
        if index == winner:
            sheet.text(x + width - 3, y + 11, "★", 10, ha="right")
        if row == 0:
            sheet.tick(x + width / 2, y - 5, index[-1])
        if column == 0 and rank > 1:
            sheet.tick(x - _RULER / 2, y + _CELL_HEIGHT / 2 + 3, index[-2])
        if row == column == 0 and rank == 3:
            sheet.text(x, y - 18, f"depth {index[0]}", 10, color=LIGHT["muted"])
    return y + _CELL_HEIGHT


def _draw_overview(sheet: _Sheet, overview: Overview, left: float, top: float) -> float:
    sheet.text(left, top + 12, "Overview", weight="bold")
    levels = np.frombuffer(base64.b64decode(overview["pixels"]), np.uint8)
    image = np.array(overview["colours"], np.uint8)[levels.reshape(overview["shape"])]
    (height, width), (above, after, below, before) = overview["size"], overview["frame"]
    top += 34
    extent = left, left + width, top + height, top
    sheet.axes.imshow(image, extent=extent, interpolation="nearest", aspect="auto")
    size = width * (1 - before - after), height * (1 - above - below)
    corner = left + width * before, top + height * above
    sheet.axes.add_artist(Rectangle(corner, *size, fill=False, ec=LIGHT["padding"], lw=1.6))
    return top + height + 12


def _draw_legend(sheet: _Sheet, legend: dict[str, str]) -> None:
    x = 0.0
    for kind, words in legend.items():
        width = 42 + _text_width(words, 11)
        if x + width > sheet.width:
            x, sheet.y = 0, sheet.y + 24
        sheet.cell(kind, "", 0.4, (x, sheet.y, 20, 20))
        sheet.text(x + 25, sheet.y + 14, words, 11, color=LIGHT["muted"])
        x += width
    sheet.y += 24


def _draw_card(sheet: _Sheet, card: Card) -> None:
    top = sheet.y
    sheet.text(12, top + 22, card.title, 14, weight="bold", family=_MONO)
    sheet.text(sheet.width - 12, top + 22, card.runtime, color=LIGHT["muted"], ha="right")
    sheet.y += 26
    for stage, terms in card.lines:
        sheet.text(12, sheet.y + _LINE - 4, stage, 11, color=LIGHT["muted"])
        sheet.paragraph(terms_text(terms), left=96, family=_MONO)
    sheet.box(0, top, sheet.width, sheet.y - top + 10, fc=LIGHT["card"], lw=0, zorder=0)
    sheet.y += 18


def render(state: State, file_type: str, title: str) -> bytes:
    if file_type == "gif":
        return _sweep(build_scene(state), title)
    content = io.BytesIO()
    draw(build_scene(state), title).savefig(content, format=file_type, dpi=192)
    return content.getvalue()


def _pixels(figure: Figure) -> Image.Image:
    content = io.BytesIO()
    figure.savefig(content, format="tiff", dpi=120)
    return Image.open(content).convert("RGB")


def _on_paper(image: Image.Image, size: tuple[int, ...]) -> Image.Image:
    return ImageOps.expand(image, (0, 0, size[0] - image.width, size[1] - image.height), "white")


def _sweep(scene: Scene, title: str) -> bytes:
    # Each output is shown on the pinned side, or on the only side that has it.
    sides = sorted(enumerate(scene["panels"]), key=lambda pair: pair[0] == scene["pin"]["side"])
    side_of = {
        cell.at: side
        for side, panel in sides
        if panel["output"]
        for cell in cells_of(panel["output"])
        if cell.kind != "dropped"
    } or {tuple(scene["pin"]["index"]): scene["pin"]["side"]}

    def layer(side: int, index: Sequence[int], only_lit: bool) -> Image.Image:
        pin = Pin(side=side, role="output", index=list(index))
        return _pixels(draw({**scene, "pin": pin}, title, only_lit))

    # The cells take long to draw and never change, so each frame is laid over one drawing of them.
    walk = sorted(side_of.items())[:_MOST_FRAMES]
    cells = {side: layer(side, (), False) for side in {side for _, side in walk}}
    pairs = [(cells[side], layer(side, index, True)) for index, side in walk]
    # A long sum takes more lines, so frames differ in height.
    size = tuple(np.max([image.size for pair in pairs for image in pair], axis=0).tolist())
    first, *rest = (
        ImageChops.darker(*(_on_paper(image, size) for image in pair)) for pair in pairs
    )
    content = io.BytesIO()
    first.save(
        content, "GIF", save_all=True, append_images=rest, duration=_FRAME_MILLISECONDS, loop=0
    )
    return content.getvalue()
