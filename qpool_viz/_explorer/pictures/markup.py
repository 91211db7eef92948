"""Draw a scene or an atlas as still HTML, with no script and no library.

An untrusted notebook loses its SVG, style sheets and embedded images, and keeps tables and inline
styles. Colours are translucent and text inherits its colour, so one picture suits both themes.
"""

import base64
import itertools
from collections.abc import Collection, Iterable
from html import escape

import numpy as np

from qpool_viz._explorer.palette import COLOURS, HUES
from qpool_viz._explorer.scene.atlas import KERNELS, PADDINGS, SIZES, STRIDES, VERDICTS, Chart
from qpool_viz._explorer.scene.highlight import Card, cells_of, highlight
from qpool_viz._explorer.scene.schema import Grid, Index, Overview, Scene

_FONT = "font-family:Menlo,Consolas,monospace"
_SMALL = "font-size:11px;opacity:0.7"
_WRAP = "display:flex;flex-wrap:wrap;gap:8px 18px;margin:6px 0"
_OVERVIEW_TILES = 24


def _tint(hue: str, strength: float) -> str:
    red, green, blue = bytes.fromhex(COLOURS[hue][0][1:])
    return f"rgba({red},{green},{blue},{strength:.2f})"


_LOOKS = {
    "padding": f"background-color:{_tint('padding', 0.14)};background-size:6px 6px;"
    f"background-image:radial-gradient({_tint('padding', 0.6)} 1px,transparent 1.5px)",
    "overhang": f"background-color:{_tint('overhang', 0.14)};background-size:8px 8px;"
    "background-image:linear-gradient(135deg,{0} 8%,transparent 12%,transparent 42%,{0} 50%,"
    "transparent 58%,transparent 88%,{0} 92%)".format(_tint("overhang", 0.55)),
    "unread": "outline:1px dashed gray",
    "dropped": "outline:1px dashed gray",
    "absent": "outline:1px dotted gray",
}


def _tag(style: str, *children: str, name: str = "div") -> str:
    return f'<{name} style="{style}">{"".join(children)}</{name}>'


def _words(text: object, style: str = "") -> str:
    return _tag(style, escape(str(text))) if text != "" else ""


def _table(rows: Iterable[Iterable[str]], style: str, spacing: int = 2) -> str:
    """Real table elements keep the rows apart even where a viewer drops every style."""
    body = "".join(_tag("background:none", *row, name="tr") for row in rows)
    reset = "border-collapse:separate;margin:0;width:auto;table-layout:auto;color:inherit"
    return _tag(f"{reset};border-spacing:{spacing}px;{style}", body, name="table")


def _td(style: str, content: object = "") -> str:
    return _tag(
        f"padding:0 2px;text-align:center;white-space:nowrap;{style}", str(content), name="td"
    )


def _look(kind: str, fill: float) -> str:
    look = _LOOKS.get(kind) or f"background-color:{_tint(HUES.get(kind, kind), fill)}"
    ring = f";outline:2px solid {COLOURS['differs'][0]}" * (kind == "differs")
    return f"border-radius:4px;{look}{ring}"


def scene_html(scene: Scene) -> str:
    shown = highlight(scene)
    grids = [
        _grid(grid, lit, scene["marks"], None if position else shown.winner)
        for position, (grid, lit) in enumerate(shown.grids)
    ]
    warning = f"margin:6px 0;padding:6px 12px;background-color:{_tint('differs', 0.14)}"
    errors = dict.fromkeys(panel["error"] for panel in scene["panels"])
    return _picture(
        *(_words(error, warning) for error in errors),
        _words(scene["verdict"], "font-weight:bold"),
        _tag(_WRAP, *grids, _overview(scene["overview"]) if scene["overview"] else ""),
        _tag(_WRAP, *map(_card, shown.cards)),
        _words(shown.cause, warning),
        _words(shown.clipped, "font-weight:bold"),
        _legend(
            (_look(kind, 0.4), scene["marks"].get(kind, ""), words)
            for kind, words in scene["legend"].items()
        ),
        *(_words(note, "font-size:12px;opacity:0.75") for note in scene["notes"]),
    )


def _picture(*parts: str) -> str:
    style = "font-size:13px;line-height:1.45;max-width:1100px"
    return f'<div class="qv-picture" style="{style}">{"".join(parts)}</div>'


def _grid(grid: Grid, lit: Collection[Index], marks: dict[str, str], winner: Index | None) -> str:
    axes, slices = grid["axes"], []
    for depth, cells in itertools.groupby(cells_of(grid), lambda cell: cell.place[0]):
        rows = [[_td("")] * (len(axes) > 1) + [_td(_SMALL, column) for column in axes[-1]]]
        for cell in cells:
            if cell.place[2] == 0:
                rows.append([_td(_SMALL, cell.at[-2])] if len(axes) > 1 else [])
            mark = "★" if cell.at == winner else marks.get(cell.kind, "")
            corner = _words(mark, "font-size:10px;line-height:10px;text-align:left")
            content = corner + escape(cell.text) if cell.text else escape(mark)
            ring = ";outline:2px solid;font-weight:bold" * (cell.at in lit)
            size = "min-width:28px;height:30px;line-height:16px"
            rows[-1].append(_td(f"{size};{_look(cell.kind, cell.fill)}{ring}", content))
        caption = _words(f"depth {axes[0][depth]}", _SMALL) if len(axes) == 3 else ""
        slices.append(f"<div>{caption}{_table(rows, 'font-size:12px', 3)}</div>")
    return _tag(
        "max-width:100%;overflow-x:auto",
        _words(grid["title"], "font-weight:bold"),
        _words(grid["runtime"], _SMALL),
        _tag("display:flex;flex-wrap:wrap;gap:8px", *slices),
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
        rows.append(_tag(f"flex:1;background-image:linear-gradient(90deg,{stops})"))
    top, right, bottom, left = (
        round(share * side)
        for share, side in zip(overview["frame"], [height, width] * 2, strict=True)
    )
    place = f"top:{top}px;right:{right}px;bottom:{bottom}px;left:{left}px"
    frame = _tag(f"position:absolute;{place};outline:2px solid {COLOURS['padding'][0]}")
    box = f"position:relative;display:flex;flex-direction:column;width:{width}px;height:{height}px"
    title = _words("Overview", "font-weight:bold;margin-bottom:8px")
    return f"<div>{title}{_tag(box, *rows, frame)}</div>"


def _card(card: Card) -> str:
    def term(text: str, kind: str) -> str:
        if kind not in COLOURS:
            return escape(text)
        chip = f"padding:0 3px;border-radius:4px;background-color:{_tint(kind, 0.3)}"
        return _tag(chip, escape(text), name="span")

    lines = (
        _tag(
            "display:flex;line-height:20px",
            _words(stage + " ", "min-width:84px;font-size:12px;opacity:0.7"),
            _tag(f"{_FONT};font-size:12.5px", *itertools.starmap(term, terms)),
        )
        for stage, terms in card.lines
    )
    return _tag(
        f"flex:1 1 300px;padding:8px 14px;{_look('divisor', 0.12)}",
        _words(card.runtime, "float:right;opacity:0.7"),
        _words(card.title, f"{_FONT};font-size:15px;font-weight:bold"),
        *lines,
    )


def _legend(entries: Iterable[tuple[str, str, str]]) -> str:
    swatch = "display:inline-block;width:18px;margin-right:5px;text-align:center"
    items = (
        _tag("", _tag(f"{swatch};{look}", escape(mark) or "&nbsp;", name="span"), escape(words))
        for look, mark, words in entries
    )
    return _tag(f"{_WRAP};font-size:12px", *items)


def atlas_html(chart: Chart, title: str) -> str:
    def look(verdict: str) -> str:
        hue = VERDICTS[verdict][1]
        strength = 0 if hue == "paper" else 0.2 if verdict in ("same", "refusal") else 0.6
        return f"background-color:{_tint(hue, strength)}"

    def panel(padding: int, kernel: int) -> str:
        rows = [[_td(""), *(_td("opacity:0.7", size) for size in SIZES)]]
        for stride in STRIDES:
            verdicts = [chart.verdicts[size, kernel, stride, padding] for size in SIZES]
            tiles = (_td(f"min-width:9px;{look(v)}", VERDICTS[v][0]) for v in verdicts)
            rows.append([_td("opacity:0.7", stride), *tiles])
        caption = _words(f"kernel {kernel}, padding {padding}", _SMALL)
        return f"<div>{caption}{_table(rows, 'font-size:10px', 1)}</div>"

    used = [verdict for verdict in VERDICTS if verdict in chart.verdicts.values()]
    return _picture(
        _words(title, "font-weight:bold"),
        _words("In each panel, the size runs across and the stride down.", _SMALL),
        *(_tag(_WRAP, *(panel(padding, kernel) for kernel in KERNELS)) for padding in PADDINGS),
        _legend((look(verdict), VERDICTS[verdict][0], VERDICTS[verdict][2]) for verdict in used),
    )
