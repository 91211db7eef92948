"""A scene as plain text."""

from qpool_viz._explorer.worksheet import working_text

from .highlight import highlight
from .schema import Grid, Scene


def scene_text(scene: Scene) -> str:
    shown = highlight(scene)
    parts = [_grid_text(grid) for grid, _ in shown.grids[1:]]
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
