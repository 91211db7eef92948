"""Draw a scene as still HTML, with no script and no library.

An untrusted notebook loses its SVG, style sheets and embedded images, and keeps tables and inline
styles. Colours are translucent and text inherits its colour, so one picture suits both themes.
"""

import base64
import itertools
from collections.abc import Collection, Iterable
from html import escape

import numpy as np

from qpool_viz._explorer.palette import COLOURS, HUES
from qpool_viz._explorer.scene.highlight import Card, cells_of, highlight
from qpool_viz._explorer.scene.schema import Grid, Index, Overview, Scene

_FONT = "font-family:Menlo,Consolas,monospace"
SMALL = "font-size:11px;opacity:0.7"
WRAP = "display:flex;flex-wrap:wrap;gap:8px 18px;margin:6px 0"
_OVERVIEW_TILES = 24


def tint(hue: str, strength: float) -> str:
    red, green, blue = bytes.fromhex(COLOURS[hue][0][1:])
    return f"rgba({red},{green},{blue},{strength:.2f})"


_LOOKS = {
    "padding": f"background-color:{tint('padding', 0.14)};background-size:6px 6px;"
    f"background-image:radial-gradient({tint('padding', 0.6)} 1px,transparent 1.5px)",
    "overhang": f"background-color:{tint('overhang', 0.14)};background-size:8px 8px;"
    "background-image:linear-gradient(135deg,{0} 8%,transparent 12%,transparent 42%,{0} 50%,"
    "transparent 58%,transparent 88%,{0} 92%)".format(tint("overhang", 0.55)),
    "unread": "outline:1px dashed gray",
    "dropped": "outline:1px dashed gray",
    "absent": "outline:1px dotted gray",
}


def tag(style: str, *children: str, name: str = "div") -> str:
    return f'<{name} style="{style}">{"".join(children)}</{name}>'


def text_block(text: object, style: str = "") -> str:
    return tag(style, escape(str(text))) if text != "" else ""


def table(rows: Iterable[Iterable[str]], style: str, spacing: int = 2) -> str:
    """Real table elements keep the rows apart even where a viewer drops every style."""
    body = "".join(tag("background:none", *row, name="tr") for row in rows)
    reset = "border-collapse:separate;margin:0;width:auto;table-layout:auto;color:inherit"
    return tag(f"{reset};border-spacing:{spacing}px;{style}", body, name="table")


def td(style: str, content: object = "") -> str:
    return tag(
        f"padding:0 2px;text-align:center;white-space:nowrap;{style}", str(content), name="td"
    )


def _look(kind: str, fill: float) -> str:
    look = _LOOKS.get(kind) or f"background-color:{tint(HUES.get(kind, kind), fill)}"
    ring = f";outline:2px solid {COLOURS['differs'][0]}" * (kind == "differs")
    return f"border-radius:4px;{look}{ring}"


def scene_html(scene: Scene) -> str:
    shown = highlight(scene)
    grids = [
        _grid(grid, lit, scene["marks"], None if position else shown.winner)
        for position, (grid, lit) in enumerate(shown.grids)
    ]
    warning = f"margin:6px 0;padding:6px 12px;background-color:{tint('differs', 0.14)}"
    errors = dict.fromkeys(panel["error"] for panel in scene["panels"])
    return picture(
        *(text_block(error, warning) for error in errors),
        text_block(scene["verdict"], "font-weight:bold"),
        tag(WRAP, *grids, _overview(scene["overview"]) if scene["overview"] else ""),
        tag(WRAP, *map(_card, shown.cards)),
        text_block(shown.cause, warning),
        text_block(shown.clipped, "font-weight:bold"),
        legend(
            (_look(kind, 0.4), scene["marks"].get(kind, ""), words)
            for kind, words in scene["legend"].items()
        ),
        *(text_block(note, "font-size:12px;opacity:0.75") for note in scene["notes"]),
    )


def picture(*parts: str) -> str:
    style = "font-size:13px;line-height:1.45;max-width:1100px"
    return f'<div class="qv-picture" style="{style}">{"".join(parts)}</div>'


def _grid(grid: Grid, lit: Collection[Index], marks: dict[str, str], winner: Index | None) -> str:
    axes, slices = grid["axes"], []
    for depth, cells in itertools.groupby(cells_of(grid), lambda cell: cell.place[0]):
        rows = [[td("")] * (len(axes) > 1) + [td(SMALL, column) for column in axes[-1]]]
        for cell in cells:
            if cell.place[2] == 0:
                rows.append([td(SMALL, cell.at[-2])] if len(axes) > 1 else [])
            mark = "★" if cell.at == winner else marks.get(cell.kind, "")
            corner = text_block(mark, "font-size:10px;line-height:10px;text-align:left")
            content = corner + escape(cell.text) if cell.text else escape(mark)
            ring = ";outline:2px solid;font-weight:bold" * (cell.at in lit)
            size = "min-width:28px;height:30px;line-height:16px"
            rows[-1].append(td(f"{size};{_look(cell.kind, cell.fill)}{ring}", content))
        caption = text_block(f"depth {axes[0][depth]}", SMALL) if len(axes) == 3 else ""
        slices.append(f"<div>{caption}{table(rows, 'font-size:12px', 3)}</div>")
    return tag(
        "max-width:100%;overflow-x:auto",
        text_block(grid["title"], "font-weight:bold"),
        text_block(grid["runtime"], SMALL),
        tag("display:flex;flex-wrap:wrap;gap:8px", *slices),
    )


def _overview(overview: Overview) -> str:
    """Draw the thumbnail coarsely, each row of it as one gradient."""
    levels = np.frombuffer(base64.b64decode(overview["pixels"]), np.uint8)
    height, width = overview["size"]
    image = levels.reshape(overview["shape"])
    for axis, size in enumerate(overview["shape"]):
        # The last colour marks a difference, so the maximum keeps every mark.
        starts = np.unique(np.arange(_OVERVIEW_TILES) * size // _OVERVIEW_TILES)
        image = np.maximum.reduceat(image, starts, axis)
    rows = []
    for row in image.tolist():
        stops = ",".join(f"#{bytes(overview['colours'][level]).hex()}" for level in [*row, row[-1]])
        rows.append(tag(f"flex:1;background-image:linear-gradient(90deg,{stops})"))
    top, right, bottom, left = (
        round(share * side)
        for share, side in zip(overview["frame"], [height, width] * 2, strict=True)
    )
    place = f"top:{top}px;right:{right}px;bottom:{bottom}px;left:{left}px"
    frame = tag(f"position:absolute;{place};outline:2px solid {COLOURS['padding'][0]}")
    box = f"position:relative;display:flex;flex-direction:column;width:{width}px;height:{height}px"
    title = text_block("Overview", "font-weight:bold;margin-bottom:8px")
    return f"<div>{title}{tag(box, *rows, frame)}</div>"


def _card(card: Card) -> str:
    def term(text: str, kind: str) -> str:
        if kind not in COLOURS:
            return escape(text)
        chip = f"padding:0 3px;border-radius:4px;background-color:{tint(kind, 0.3)}"
        return tag(chip, escape(text), name="span")

    lines = (
        tag(
            "display:flex;line-height:20px",
            text_block(stage + " ", "min-width:84px;font-size:12px;opacity:0.7"),
            tag(f"{_FONT};font-size:12.5px", *itertools.starmap(term, terms)),
        )
        for stage, terms in card.lines
    )
    return tag(
        f"flex:1 1 300px;padding:8px 14px;{_look('divisor', 0.12)}",
        text_block(card.runtime, "float:right;opacity:0.7"),
        text_block(card.title, f"{_FONT};font-size:15px;font-weight:bold"),
        *lines,
    )


def legend(entries: Iterable[tuple[str, str, str]]) -> str:
    swatch = "display:inline-block;width:18px;margin-right:5px;text-align:center"
    items = (
        tag("", tag(f"{swatch};{look}", escape(mark) or "&nbsp;", name="span"), escape(words))
        for look, mark, words in entries
    )
    return tag(f"{WRAP};font-size:12px", *items)
