"""A scene as plain text."""

from .highlight import highlight
from .schema import Grid, Line, Scene


def line_text(line: Line) -> str:
    return "".join(text for text, _ in line[1])


def scene_text(scene: Scene) -> str:
    shown = highlight(scene)
    parts = [_grid_text(grid) for grid, _ in shown.grids[1:]]
    for runtime, title, lines in shown.cards:
        parts.append(title + f" on {runtime}" * bool(runtime))
        parts += [f"  {line[0]:<10} {line_text(line)}" for line in lines]
    errors = dict.fromkeys(panel["error"] for panel in scene["panels"])
    return "\n".join(
        filter(None, [*parts, *errors, shown.cause, scene["verdict"], *scene["notes"]])
    )


def _grid_text(grid: Grid) -> str:
    columns = len(grid["axes"][-1])
    cells = [label.rjust(grid["digits"]) for label in grid["text"]]
    rows = ("  " + " ".join(cells[i : i + columns]) for i in range(0, len(cells), columns))
    return "\n".join([" · ".join(filter(None, (grid["title"], grid["runtime"]))), *rows])
