"""A scene as plain text, which is what nbval compares."""

from qpool_viz._analysis.worksheet import working_text

from .build import Panel, Scene, Window
from .grids import Grid


def pinned_window(panel: Panel, pinned: list[int]) -> Window | None:
    output = panel["output"]
    if output is None or not all(map(list.__contains__, output["axes"], pinned)):
        return None
    position = 0
    for axis, coordinate in zip(output["axes"], pinned, strict=True):
        position = position * len(axis) + axis.index(coordinate)
    return panel["windows"][position]


def scene_text(scene: Scene) -> str:
    parts, note = [], ""
    for panel in scene["panels"]:
        parts += [_grid_text(grid) for grid in (panel["output"], panel["divisors"]) if grid]
        if window := pinned_window(panel, scene["pinned"]):
            parts.append(working_text(window["title"], window["lines"]))
            note = window["note"]
        parts.append(panel["error"])
    return "\n".join(filter(None, [*parts, note, *scene["notes"]]))


def _grid_text(grid: Grid) -> str:
    width, columns = max(map(len, grid["text"])), len(grid["axes"][-1])
    cells = [label.rjust(width) for label in grid["text"]]
    rows = ("  " + " ".join(cells[i : i + columns]) for i in range(0, len(cells), columns))
    return "\n".join([grid["title"], *rows])
