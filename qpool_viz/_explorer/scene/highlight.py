"""What a scene's pin lights and writes out. Every still picture uses it, as view.js does live."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from qpool_viz._explorer.palette import MARKS
from qpool_viz._explorer.worksheet import working_text

from .schema import Grid, Index, Line, Panel, Scene, Term, Window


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
    small: str


@dataclass
class Shown:
    """A grid with its lit cells."""

    grid: Grid
    lit: set[Index]
    winner: Index | None = None

    @cached_property
    def cell_size(self) -> tuple[int, int]:
        size = 40 if max(map(len, self.grid["axes"])) <= 9 else 32
        digits = max(map(len, self.grid["text"] + self.grid["small"]))
        room_for_mark = 14 if "differs" in self.grid["kind"] else 0
        return max(size, 10 + 8 * digits + room_for_mark), size

    @cached_property
    def frames(self) -> dict[tuple[int, ...], tuple[int, int]]:
        """For each depth slice: the place of the first lit cell, and the rows and columns lit."""
        places = [cell.place for cell in cells_of(self.grid) if cell.at in self.lit]
        slices = (list(each) for _, each in itertools.groupby(places, lambda place: place[0]))
        return {s[0]: (s[-1][1] - s[0][1] + 1, s[-1][2] - s[0][2] + 1) for s in slices}

    def words(self, cell: Cell) -> tuple[str, str, str]:
        """Return a cell's number, its small print and its mark."""
        if cell.kind not in ("padding", "overhang"):
            mark = "★" if cell.at == self.winner else MARKS.get(cell.kind, "")
            return cell.text, cell.small, mark
        if cell.at not in self.lit:
            return "", "", MARKS[cell.kind]
        return cell.text, "pad" if cell.kind == "padding" else "/ / /", ""


class Strip(NamedTuple):
    """An input, and the outputs that are drawn beside it."""

    input: Shown
    outputs: list[Shown]
    joined: int  # the output that a beam leads to


class Highlight(NamedTuple):
    errors: list[str]
    sentences: list[list[Term]]
    reason: list[Term]
    cause: str  # of a difference between two sides
    strips: list[Strip]
    cards: list[Card]
    notes: list[str]


def weight(stage: str, terms: list[Term]) -> str:
    """Say whether a line of working stands out, or recedes because it changes nothing."""
    if stage in ("sum", "divisor", "maximum", "winner"):
        return "main"
    return "idle" if terms[-1][1] == "same" else ""


def cells_of(grid: Grid) -> Iterator[Cell]:
    places = itertools.product(*(range(len(axis)) for axis in grid["axes"]))
    padded = ((0, 0, *place)[-3:] for place in places)
    indices = itertools.product(*grid["axes"])
    return map(Cell, padded, indices, grid["kind"], grid["text"], grid["fill"], grid["small"])


def position_in(grid: Grid | None, index: Index) -> int | None:
    """Return where a cell is in its grid's lists, or None if it is not in view."""
    indices = list(itertools.product(*grid["axes"])) if grid else []
    return indices.index(index) if index in indices else None


def highlight(scene: Scene) -> Highlight:
    panels, pin = scene["panels"], scene["pin"]
    own, index = panels[pin["side"]], tuple(pin["index"])
    if pin["role"] == "input":
        outputs, windows = [_windows_over(panel, index) for panel in panels], []
        cards = [_input_card(scene, panel, index) for panel in panels if panel["input"]]
        mine = None
    else:
        outputs, mine = [{index}] * len(panels), _window_at(own, index)
        found = [(panel, _window_at(panel, index)) for panel in panels]
        cards = [Card(panel["label"], w["title"], w["lines"]) for panel, w in found if w]
        windows = [window for _, window in found if window]
    results = [
        Shown(p["output"], lit) for p, lit in zip(panels, outputs, strict=True) if p["output"]
    ]
    if _needs_two_inputs(scene):
        pairs = zip(panels, results, strict=True)
        strips = [Strip(_input_of(scene, panel), [result], 0) for panel, result in pairs]
    else:
        strips = [Strip(_input_of(scene, own), results, min(pin["side"], len(results) - 1))]
    clipped = mine["clipped"] if mine else ""
    return Highlight(
        errors=list(dict.fromkeys(f"{p['error']} {p['advice']}".strip() for p in panels)),
        sentences=[window["answer"] for window in windows if window["answer"]],
        reason=mine["reason"] if mine else [],
        cause=next((window["note"] for window in windows if window["note"]), ""),
        strips=strips,
        cards=cards,
        notes=[scene["part"], clipped, scene["clamped"], *scene["notes"], scene["caption"]],
    )


def _needs_two_inputs(scene: Scene) -> bool:
    """A still picture cannot follow the pointer, so pools with other windows get an input each."""
    if not scene["has_two_pools"]:
        return False
    first, second = scene["panels"]
    if not (first["output"] and second["output"]):
        return False
    return first["taps"] != second["taps"] or first["shares"] != second["shares"]


def _input_of(scene: Scene, panel: Panel) -> Shown:
    """Return the input as one side frames it, with the pinned cell or window lit."""
    grid = panel["input"] or next(each["input"] for each in scene["panels"] if each["input"])
    index = tuple(scene["pin"]["index"])
    if scene["pin"]["role"] == "input":
        return Shown(grid, {index})
    window = _window_at(panel, index)
    return Shown(grid, _taps(panel, index), window["winner"] if window else None)


def _window_at(panel: Panel, index: Index) -> Window | None:
    position = position_in(panel["output"], index)
    return None if position is None else panel["windows"][position]


def _taps(panel: Panel, index: Index) -> set[Index]:
    output = panel["output"]
    if output is None or not panel["taps"] or _window_at(panel, index) is None:
        return set()
    axes = zip(panel["taps"], output["axes"], index, strict=True)
    return set(itertools.product(*(taps[outputs.index(i)] for taps, outputs, i in axes)))


def _windows_over(panel: Panel, cell: Index) -> set[Index]:
    outputs = cells_of(panel["output"]) if panel["output"] else ()
    return {each.at for each in outputs if each.kind != "dropped" and cell in _taps(panel, each.at)}


def _input_card(scene: Scene, panel: Panel, index: Index) -> Card:
    grid, entries, position = panel["input"], iter(index), position_in(panel["input"], index) or 0
    assert grid
    name = f"input{[next(entries) if fixed is None else fixed for fixed in scene['plane']]}"
    if panel["shares"] and panel["shares"][position]:
        working = "gradient", [(panel["shares"][position], "")]
        return Card(panel["label"], f"gradient of {name} = {grid['text'][position]}", [working])
    value = grid["exact"][position] or grid["text"][position]
    return Card(panel["label"], f"{name} = {value}" if value else name, [])


def scene_text(scene: Scene) -> str:
    """Users' saved notebooks are tested against this text, so its form must not change."""
    shown, panels = highlight(scene), scene["panels"]
    outputs = [panel["output"] for panel in panels if panel["output"]]
    inputs = [panel["input"] for panel in panels if panel["input"] and panel["shares"]]
    parts = [_table(g["title"], g, g["text"], len(g["axes"][-1])) for g in inputs + outputs]
    for grid in outputs:
        cells = [cell for cell in cells_of(grid) if cell.small]
        if cells:
            title = "Divisors" if cells[0].small.startswith("÷") else "Winners"
            parts.append(_table(title, grid, [c.small[1:] for c in cells], cells[-1].place[-1] + 1))
    for side, title, lines in shown.cards:
        named = f" ({side})" if scene["has_two_pools"] else f" on {side}"
        parts.append(working_text(title + named * bool(side), lines))
    parts += dict.fromkeys(panel["error"] for panel in panels)
    parts += [shown.cause, scene["verdict"], *scene["notes"], scene["part"]]
    return "\n".join(filter(None, parts))


def _table(title: str, grid: Grid, labels: list[str], columns: int) -> str:
    cells = [label.rjust(max(map(len, labels))) for label in labels]
    rows = ("  " + " ".join(cells[i : i + columns]) for i in range(0, len(cells), columns))
    return "\n".join([" · ".join(filter(None, (title, grid["runtime"]))), *rows])
