"""Draw a scene as still HTML, with no script and no library.

An untrusted notebook loses its SVG and style sheets, and keeps tables and inline
styles. Colours are translucent and text inherits its colour, so one picture suits both themes.
"""

import itertools
from collections.abc import Iterable
from html import escape

from qpool_viz._explorer.palette import COLOURS, MARKS, hue_of, strength
from qpool_viz._explorer.scene.highlight import Card, Shown, Strip, cells_of, highlight, weight
from qpool_viz._explorer.scene.schema import Scene, Term

SMALL = "font-size:11px;opacity:0.7"
WRAP = "display:flex;flex-wrap:wrap;gap:8px 18px;margin:6px 0"


def tint(hue: str, strength: float) -> str:
    red, green, blue = bytes.fromhex(COLOURS[hue][0][1:])
    return f"rgba({red},{green},{blue},{strength:.2f})"


_OUTLINES = {
    "unread": "outline:1px dashed gray",
    "dropped": "outline:1px dashed gray",
    "absent": "outline:1px dotted gray",
    "differs": f"outline:1px solid {COLOURS['differs'][0]}",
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


def td(style: str, content: object = "", attributes: str = "") -> str:
    style = f"padding:0 2px;text-align:center;white-space:nowrap;{style}"
    return f'<td style="{style}" {attributes}>{content}</td>'


def look(kind: str, fill: float, is_lit: bool) -> str:
    styles = ["border-radius:5px"]
    if hue := hue_of(kind):
        styles.append(f"background-color:{tint(hue, strength(kind, fill, is_lit))}")
    if kind in ("padding", "overhang") and not is_lit:
        styles.append(f"color:{tint(kind, 1)}")
    elif kind in _OUTLINES:
        styles.append(_OUTLINES[kind])
    return ";".join(styles)


def scene_html(scene: Scene, settings: str = "") -> str:
    shown = highlight(scene)
    strips = [_strip(strip) for strip in shown.strips]
    if len(strips) > 1:  # each wraps as a whole
        strips = [tag(f"{WRAP};align-items:center;max-width:100%", strip) for strip in strips]
    cards = "".join(map(_card, shown.cards))
    if scene["has_two_pools"]:  # side by side, under the grids
        cards = tag(f"{WRAP};width:100%", cards)
    warning = f"margin:6px 0;padding:6px 12px;background-color:{tint('differs', 0.14)}"
    size = 19 if len(shown.sentences) == 1 else 15
    keys = ((look(k, 0.3, True), MARKS.get(k, ""), words) for k, words in scene["legend"].items())
    return picture(
        text_block(settings, "opacity:0.7"),
        *(text_block(error, warning) for error in shown.errors),
        text_block(scene["verdict"], "font-weight:bold"),
        *(tag(f"font-size:{size}px;margin:4px 0", _terms(terms)) for terms in shown.sentences),
        text_block(shown.cause, warning) or tag("opacity:0.8", _terms(shown.reason)),
        tag(f"{WRAP};align-items:center", *strips, cards),
        legend(keys),
        *(text_block(note, "font-size:12px;opacity:0.75") for note in shown.notes),
    )


def picture(*parts: str) -> str:
    style = "font-size:13px;line-height:1.45;max-width:1100px"
    return f'<div class="qv-picture" style="{style}">{"".join(parts)}</div>'


def _strip(strip: Strip) -> str:
    arrow = tag("font-size:24px", "→") if strip.outputs else ""
    return _grid(strip.input) + arrow + "".join(map(_grid, strip.outputs))


def _grid(shown: Shown) -> str:
    grid, slices = shown.grid, []
    axes, (width, height) = grid["axes"], shown.cell_size
    for depth, cells in itertools.groupby(cells_of(grid), lambda cell: cell.place[0]):
        rows = [[td("")] * (len(axes) > 1) + [td(SMALL, column) for column in axes[-1]]]
        for cell in cells:
            if cell.place[2] == 0:
                rows.append([td(SMALL, cell.at[-2])] if len(axes) > 1 else [])
            style = f"padding:0;min-width:{width - 2}px;height:{height - 2}px;line-height:13px"
            number, small, mark = shown.words(cell)
            if cell.kind == "differs":  # before the number, it would read as "not 10"
                small, mark = f"{mark} {small}".strip(), ""
            content = f"<b>{number}</b>" if cell.at in shown.lit else number
            content = mark + content + text_block(small, "font-size:10px")
            if cell.place in shown.frames:  # the window's frame hangs from its first cell
                down, across = shown.frames[cell.place]
                size = f"width:{across * width - 2}px;height:{down * height - 2}px"
                frame = "position:absolute;top:0;left:0;outline:2px solid;border-radius:5px"
                style, content = f"{style};position:relative", content + tag(f"{frame};{size}")
            style += f";{look(cell.kind, cell.fill, cell.at in shown.lit)}"
            rows[-1].append(td(style, content))
        caption = text_block(f"depth {axes[0][depth]}", SMALL) if len(axes) == 3 else ""
        slices.append(f"<div>{caption}{table(rows, 'font-size:12px')}</div>")
    return tag(
        "max-width:100%;overflow-x:auto",
        f"<b>{escape(grid['title'])}</b> {escape(grid['runtime'])}",
        tag("display:flex;flex-wrap:wrap;gap:8px", *slices),
    )


def _terms(terms: Iterable[Term]) -> str:
    parts = []
    for text, kind in terms:
        style = "font-weight:bold;" if kind in ("value", "divisor") else ""
        if kind in COLOURS:
            style += f"padding:0 3px;border-radius:4px;background-color:{tint(kind, 0.3)}"
        parts.append(tag(style, escape(text), name="span") if style else escape(text))
    return "".join(parts)


def _card(card: Card) -> str:
    styles = {"main": "font-size:14px;line-height:24px", "idle": "opacity:0.6", "": ""}
    lines = []
    for stage, terms in card.lines:
        label = text_block(stage + " ", "min-width:72px;font-size:12px;opacity:0.7")
        style = f"display:flex;font-size:12px;line-height:20px;{styles[weight(stage, terms)]}"
        lines.append(tag(style, label, tag("", _terms(terms))))
    return tag(
        f"flex:1 1 300px;padding:10px 14px;{look('divisor', 0, False)}",
        text_block(card.runtime, "float:right;opacity:0.7"),
        text_block(card.title, "font-size:15px;font-weight:bold"),
        *lines,
    )


def legend(entries: Iterable[tuple[str, str, str]]) -> str:
    swatch = "display:inline-block;width:18px;margin-right:5px;text-align:center"
    items = (
        tag("", tag(f"{swatch};{look}", escape(mark) or "&nbsp;", name="span"), escape(words))
        for look, mark, words in entries
    )
    return tag(f"{WRAP};font-size:12px", *items)
