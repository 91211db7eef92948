"""The browser's files. They are ES modules, sent as they are written, with no build step."""

import json
import re
from importlib.resources import files

from .palette import css_variables

_IMPORT = re.compile(r'from "\./(\w+\.js)"')


def read(name: str) -> str:
    return files(__package__).joinpath("static", name).read_text(encoding="utf-8")


def script(entry: str) -> str:
    """Return one self-contained module that loads `entry` and everything that it imports."""
    sources, wanted = {}, [entry]
    while wanted:
        if (name := wanted.pop()) not in sources:
            sources[name] = read(name)
            wanted += _IMPORT.findall(sources[name])
    # With no "<" in it, the text cannot end the <script> element of a page.
    packed = json.dumps(sources).replace("<", r"\u003c")
    return f'{read("loader.js")}\nexport default (await loadModules({packed}, "{entry}")).default;'


def stylesheet() -> str:
    return css_variables() + read("view.css")
