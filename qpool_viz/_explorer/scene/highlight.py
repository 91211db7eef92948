"""What a scene's pin lights and writes out. Every still picture uses it, as view.js does live."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from qpool_viz._explorer.worksheet import count, working_text

from .schema import Grid, Index, Line, Panel, Scene, Window

_MOST_LISTED = 16


class Card(NamedTuple):
    runtime: str
    title: str
    lines: list[Line]


class Cell(NamedTuple):
    place: tuple[int, ...]  # depth, row and column in its grid
    at: Index
    kind: str
    text: str
    fill: float


@dataclass
class Highlight:
    grids: list[tuple[Grid, set[Index]]] = field(default_factory=list)  # each with its lit cells
    winner: Index | None = None  # in the first grid, which is the input
    cards: list[Card] = field(default_factory=list)
    cause: str = ""
    clipped: str = ""


def cells_of(grid: Grid) -> Iterator[Cell]:
    places = itertools.product(*(range(len(axis)) for axis in grid["axes"]))
    padded = ((0, 0, *place)[-3:] for place in places)
    indices = itertools.product(*grid["axes"])
    return map(Cell, padded, indices, grid["kind"], grid["text"], grid["fill"])


def position_in(grid: Grid | None, index: Index) -> int | None:
    """Return where a cell is in its grid's lists, or None if it is not in view."""
    if grid is None or len(index) != len(grid["axes"]):
        return None
    position = 0
    for axis, coordinate in zip(grid["axes"], index, strict=True):
        if coordinate not in axis:
            return None
        position = position * len(axis) + axis.index(coordinate)
    return position


def window_at(panel: Panel, index: Index) -> Window | None:
    position = position_in(panel["output"], index)
    return None if position is None else panel["windows"][position]


def highlight(scene: Scene) -> Highlight:
    panels, pin, shown = scene["panels"], scene["pin"], Highlight()
    own, index = panels[pin["side"]], tuple(pin["index"])
    if pin["role"] == "input":
        taps, outputs = {index}, [_windows_over(panel, index) for panel in panels]
        shown.cards = [
            _input_card(scene, panel, index, sorted(lit))
            for panel, lit in zip(panels, outputs, strict=True)
            if panel["taps"]
        ]
    else:
        taps, outputs = _taps(own, index), [{index}] * len(panels)
        for panel in panels:
            if window := window_at(panel, index):
                shown.cards.append(Card(panel["label"], window["title"], window["lines"]))
                shown.cause = shown.cause or window["note"]
                if panel is own:
                    shown.clipped, shown.winner = window["clipped"], window["winner"]
    framed = own["input"] or next(panel["input"] for panel in panels if panel["input"])
    by_role = zip(*((p["output"], p["divisors"], p["winners"]) for p in panels), strict=True)
    rest = [pair for grids in by_role for pair in zip(grids, outputs, strict=True)]
    shown.grids = [(grid, lit) for grid, lit in [(framed, taps), *rest] if grid]
    return shown


def _taps(panel: Panel, index: Index) -> set[Index]:
    output = panel["output"]
    if output is None or not panel["taps"] or window_at(panel, index) is None:
        return set()
    axes = zip(panel["taps"], output["axes"], index, strict=True)
    return set(itertools.product(*(taps[outputs.index(i)] for taps, outputs, i in axes)))


def _windows_over(panel: Panel, cell: Index) -> set[Index]:
    kept = (
        (c.at for c in cells_of(panel["output"]) if c.kind != "dropped") if panel["output"] else ()
    )
    return {index for index in kept if cell in _taps(panel, index)}


def _input_card(scene: Scene, panel: Panel, index: Index, outputs: list[Index]) -> Card:
    assert panel["input"]
    cell = next(cell for cell in cells_of(panel["input"]) if cell.at == index)
    entries = iter(index)
    title = f"input{[next(entries) if fixed is None else fixed for fixed in scene['plane']]}"
    is_cropped = any(to - start < last - first for first, last, start, to in scene["extent"])
    amount = count(len(outputs), "output") + " in view" * is_cropped
    listed = " ".join(str(list(at)) for at in outputs[:_MOST_LISTED])
    words = amount + f": {listed}" * bool(listed) + " ..." * (len(outputs) > _MOST_LISTED)
    lines: list[Line] = [("kind", [(scene["legend"][cell.kind], "")]), ("lies in", [(words, "")])]
    if share := panel["shares"] and panel["shares"][position_in(panel["input"], index) or 0]:
        title, lines = f"gradient of {title}", [*lines, ("gradient", [(share, "")])]
    return Card(panel["label"], title + f" = {cell.text}" * bool(cell.text), lines)


def scene_text(scene: Scene) -> str:
    shown = highlight(scene)
    parts = [
        _grid_text(panel["input"])
        for panel in scene["panels"]
        if panel["input"] and panel["shares"]
    ]
    parts += [_grid_text(grid) for grid, _ in shown.grids[1:]]
    for runtime, title, lines in shown.cards:
        parts.append(working_text(title + f" on {runtime}" * bool(runtime), lines))
    errors = dict.fromkeys(panel["error"] for panel in scene["panels"])
    return "\n".join(
        filter(None, [*parts, *errors, shown.cause, scene["verdict"], *scene["notes"]])
    )


def _grid_text(grid: Grid) -> str:
    columns = len(grid["axes"][-1])
    cells = [label.rjust(grid["digits"]) for label in grid["text"]]
    rows = ("  " + " ".join(cells[i : i + columns]) for i in range(0, len(cells), columns))
    return "\n".join([" · ".join(filter(None, (grid["title"], grid["runtime"]))), *rows])
