"""The browser's files. A widget and an offline page have no folder to import them from."""

import re
from functools import cache
from importlib.resources import files

from .palette import css_variables

_IMPORT = re.compile(r'^import .* from "\./(\w+\.js)";\n', re.MULTILINE)


def read(name: str) -> str:
    return files(__package__).joinpath("static", name).read_text(encoding="utf-8")


@cache
def script(entry: str) -> str:
    """Join `entry` and all that it imports into one module, so top-level names must not clash."""
    return "".join(_IMPORT.sub("", read(name)) for name in dict.fromkeys(_in_order(entry)))


def _in_order(name: str) -> list[str]:
    return [*(each for needed in _IMPORT.findall(read(name)) for each in _in_order(needed)), name]


def stylesheet() -> str:
    return css_variables() + read("view.css")
