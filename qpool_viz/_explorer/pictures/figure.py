"""Draw a scene with matplotlib, as a figure, an image file or a GIF. Units are points."""

import io
import itertools
import re
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from matplotlib import figure as figures
from matplotlib import offsetbox as boxes
from matplotlib.colors import to_rgba
from matplotlib.patches import FancyBboxPatch, Polygon
from matplotlib.text import Text
from PIL import Image

from qpool_viz._explorer.palette import COLOURS, MARKS, hue_of, strength
from qpool_viz._explorer.scene.build import build_scene
from qpool_viz._explorer.scene.highlight import Card, Shown, Strip, cells_of, highlight, weight
from qpool_viz._explorer.scene.schema import Pin, Scene, Term
from qpool_viz._explorer.scene.state import State
from qpool_viz._explorer.worksheet import terms_text

LIGHT = {name: pair[0] for name, pair in COLOURS.items()}
_FONT: dict[str, Any] = {"color": LIGHT["ink"], "parse_math": False, "usetex": False}
_CHIP = {"boxstyle": "round,pad=0.15", "lw": 0}
_OUTLINES = {"unread": "--", "dropped": "--", "absent": ":", "differs": "-"}
_PAGE_WIDTH, _CARD_WIDTH, _RULER, _GAP = 960, 420, 22, 44
_MOST_FRAMES, _MILLISECONDS = 48, 700  # of a GIF, and of each frame
Words = str | list[Term]
Box = tuple[float, float, float, float]  # left, top, width and height, with y running down


class Figure(figures.Figure):
    """A notebook shows a plain figure only once pyplot has drawn something. This shows at once."""

    def _repr_png_(self) -> tuple[bytes, dict[str, int]]:
        content = io.BytesIO()
        self.savefig(content, format="png", dpi=144)
        return content.getvalue(), {"width": round(72 * self.get_figwidth())}


def _row(parts: Iterable[Any], gap: float = 0, align: Any = "baseline") -> Any:
    children = [part for part in parts if part]
    return boxes.HPacker(children=children, pad=0, sep=gap, align=align) if children else None


def _column(parts: Iterable[Any], gap: float = 6) -> Any:
    children = [part for part in parts if part]
    return boxes.VPacker(children=children, pad=0, sep=gap, align="left") if children else None


def _paragraph(terms: Words, size: float = 12, width: float = _PAGE_WIDTH, **style: Any) -> Any:
    """Write plain text, or terms on the colours of their cells, in lines of about one width."""
    lines: list[list[Term]] = []
    room, font = 0.0, {**_FONT, "size": size, **style}
    for text, kind in [(terms, "")] if isinstance(terms, str) else terms:
        for word in re.findall(r"\S+\s*|\s+", text):
            if len(word.strip()) > room or not lines:
                lines.append([])
                room = width / (0.56 * size)
            lines[-1].append((word, kind if kind in LIGHT else ""))
            room -= len(word)

    def run(hue: str, words: Iterable[Term]) -> boxes.TextArea:
        chip = {**_CHIP, "fc": to_rgba(LIGHT[hue], 0.3)} if hue else None
        return boxes.TextArea(terms_text(words), textprops=font | {"bbox": chip})

    runs = (itertools.groupby(line, lambda word: word[1]) for line in lines)
    return _column(_row(itertools.starmap(run, each)) for each in runs)


class _Canvas(boxes.DrawingArea):
    """Cells are drawn from the top left corner, and it grows to hold them."""

    def text(self, x: float, y: float, words: str, size: float = 12, **style: Any) -> None:
        style = {**_FONT, "ha": "center", **style}
        if words:
            self.add_artist(Text(x, -y, words, size=size, **style))

    def box(self, place: Box, inset: float = 1, **style: Any) -> None:
        x, y, width, height = place
        self.width, self.height = max(self.width, x + width), max(self.height, y + height)
        self.ydescent, edge = self.height, inset + 4
        corner, size = (x + edge, edge - y - height), (width - 2 * edge, height - 2 * edge)
        self.add_artist(FancyBboxPatch(corner, *size, "round,pad=4", **style))

    def cell(self, kind: str, words: Sequence[str], fill: float, place: Box, is_lit: bool) -> None:
        (number, small, mark), (x, y, width, height), hue = words, place, hue_of(kind)
        colour = to_rgba(LIGHT[hue or "paper"], strength(kind, fill, is_lit))
        edge = LIGHT.get(kind, "grey") if kind in _OUTLINES else "none"
        self.box(place, fc=colour, ec=edge, ls=_OUTLINES.get(kind, "-"))
        centre, middle, shift = x + width / 2, y + height / 2 + 4, 6 if number and small else 0
        self.text(centre, middle - shift, number, weight="bold" if is_lit else "normal")
        self.text(centre, middle + shift, small, 10)
        if number:
            self.text(x + 7, y + 10, mark, 9)
        else:
            ink = "ink" if kind in ("differs", "shared") else hue or "muted"
            self.text(centre, middle, mark, color=LIGHT[ink])

    def grid(self, shown: Shown, left: float) -> list[Box]:
        """Return the frames around the lit cells, one for each depth slice."""
        grid, (width, height), frames = shown.grid, shown.cell_size, list[Box]()
        self.text(left + _RULER, 12, grid["title"], weight="bold", ha="left")
        self.text(left + _RULER, 26, grid["runtime"], 10, color=LIGHT["muted"], ha="left")
        for cell in cells_of(grid):
            depth, row, column = cell.place
            x = left + depth * (_RULER + len(grid["axes"][-1]) * width) + _RULER + column * width
            y = 46 + row * height
            is_lit = cell.at in shown.lit
            self.cell(cell.kind, shown.words(cell), cell.fill, (x, y, width, height), is_lit)
            if cell.place in shown.frames:
                down, across = shown.frames[cell.place]
                frames.append((x, y, across * width, down * height))
            if row == 0:
                self.text(x + width / 2, y - 5, str(cell.at[-1]), 10, color=LIGHT["muted"])
            if column == 0:
                label = ",".join(map(str, cell.at[:-1]))
                self.text(x - 2, y + height / 2 + 3, label, 10, color=LIGHT["muted"], ha="right")
        for frame in frames:
            self.box(frame, 0, fill=False, ec=LIGHT["ink"], lw=2)
        self.width = max(self.width, left + _RULER + 6 * len(grid["runtime"]))
        return frames

    def beam(self, window: Box, output: Box) -> None:
        (x, y, width, height), (left, top, _, side) = window, output
        corners = [(x + width, -y), (left, -top), (left, -top - side), (x + width, -y - height)]
        self.add_artist(Polygon(corners, fc=to_rgba(LIGHT["sample"], 0.16)))


def _strip(strip: Strip, has_beam: bool) -> _Canvas:
    canvas = _Canvas(0, 0)
    windows = canvas.grid(strip.input, 0)
    frames = [canvas.grid(output, canvas.width + _GAP) for output in strip.outputs]
    if has_beam and windows and frames and frames[strip.joined]:
        canvas.beam(windows[-1], frames[strip.joined][0])
    return canvas


def draw(scene: Scene, title: str = "") -> Figure:
    shown = highlight(scene)
    strips = [_strip(strip, bool(shown.sentences)) for strip in shown.strips]
    width = sum(strip.width for strip in strips)
    canvas = _row(strips, _GAP, "top")
    if width > _PAGE_WIDTH + 200:
        canvas, width = _column(strips, 16), max(strip.width for strip in strips)
    cards = [_card(card) for card in shown.cards]
    is_beside = width + _CARD_WIDTH < _PAGE_WIDTH + 100
    beside = _row([canvas, _column(cards)], 24, "top")
    words = [_paragraph(terms, 17 if len(cards) == 1 else 13) for terms in shown.sentences]
    words.append(_paragraph(shown.cause, color=LIGHT["differs"]) or _paragraph(shown.reason))
    # The words get the same room for every pin, so that the grids lie still in a GIF.
    room = boxes.DrawingArea(0, 20 + 26 * len(scene["panels"]))
    parts = [
        _paragraph(title, 16, _PAGE_WIDTH / 2, weight="bold"),
        *(_paragraph(error, color=LIGHT["differs"]) for error in shown.errors),
        _paragraph(scene["verdict"], weight="bold"),
        _row([room, _column(words)], 0, "top"),
        beside if is_beside else _column([canvas, _row(cards, 8, "top")]),
        _row(itertools.starmap(_key, scene["legend"].items()), 14),
        *(_paragraph(note, color=LIGHT["muted"]) for note in shown.notes),
    ]
    page = boxes.AnchoredOffsetbox("upper left", child=_column(parts, 10), frameon=False, pad=1)
    figure = Figure(dpi=72, facecolor=LIGHT["paper"])
    figure.add_axes((0, 0, 1, 1), frameon=False, xticks=[], yticks=[]).add_artist(page)
    # With a margin, and room for text to come out wider at another resolution.
    figure.set_size_inches((1.02 * np.array(page.get_window_extent().size) + 20) / 72)
    return figure


def _key(kind: str, words: str) -> Any:
    swatch = _Canvas(0, 0)
    swatch.cell(kind, ("", "", MARKS.get(kind, "")), 0.3, (0, 0, 20, 20), True)
    return _row([swatch, _paragraph(words, 11, color=LIGHT["muted"])], 5, "center")


def _card(card: Card) -> boxes.PaddedBox:
    looks = {"main": (13, LIGHT["ink"]), "": (11, LIGHT["ink"]), "idle": (10, LIGHT["muted"])}
    lines = [_row([_paragraph(card.title, 14, weight="bold"), _paragraph(card.runtime, 11)], 12)]
    for stage, terms in card.lines:
        size, colour = looks[weight(stage, terms)]
        label = _column([_paragraph(stage, 11, color=LIGHT["muted"]), boxes.DrawingArea(72, 0)], 0)
        lines.append(_row([label, _paragraph(terms, size, _CARD_WIDTH - 72, color=colour)]))
    look = {"fc": LIGHT["card"], "lw": 0}
    return boxes.PaddedBox(_column(lines, 8), pad=12, draw_frame=True, patch_attrs=look)


def render(state: State, file_type: str, title: str) -> bytes:
    scene, content = build_scene(state), io.BytesIO()
    if file_type != "gif":
        draw(scene, title).savefig(content, format=file_type, dpi=144)
        return content.getvalue()
    frames = [_pixels(draw({**scene, "pin": pin}, title)) for pin in _sweep(scene)]
    # A long sum takes more room, so frames differ in size.
    size = np.max([frame.size for frame in frames], axis=0).tolist()
    first, *rest = (Image.new("RGB", size, "white") for _ in frames)
    for paper, frame in zip((first, *rest), frames, strict=True):
        paper.paste(frame)
    first.save(content, "GIF", save_all=True, append_images=rest, duration=_MILLISECONDS, loop=0)
    return content.getvalue()


def _pixels(figure: Figure) -> Image.Image:
    content = io.BytesIO()
    figure.savefig(content, format="tiff", dpi=90)
    return Image.open(content).convert("RGB")


def _sweep(scene: Scene) -> list[Pin]:
    """Pin each output in view: on the pinned side, or on the only side that has it."""
    sides = sorted(enumerate(scene["panels"]), key=lambda pair: pair[0] == scene["pin"]["side"])
    pins = {
        cell.at: Pin(side=side, role="output", index=list(cell.at))
        for side, panel in sides
        if panel["output"]
        for cell in cells_of(panel["output"])
        if cell.kind != "dropped"
    }
    return [pins[at] for at in sorted(pins)[:_MOST_FRAMES]] or [scene["pin"]]
