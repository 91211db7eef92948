"""The browser's files. Scripts are joined in order, so that nothing needs a build step."""

import json
from importlib.resources import files

from .palette import MARKS, css_variables, fill_strength
from .scene.grids import CELL_HEIGHT


def read(name: str) -> str:
    return files(__package__).joinpath("static", name).read_text(encoding="utf-8")


def script(entry: str) -> str:
    style = {"height": CELL_HEIGHT, "marks": MARKS, "fill": [fill_strength(0), fill_strength(1)]}
    parts = ("dom.js", "grid.js", "overview.js", "working.js", "view.js", entry)
    return "\n".join([f"const STYLE = {json.dumps(style)};", *map(read, parts)])


def stylesheet() -> str:
    return css_variables() + read("view.css")
