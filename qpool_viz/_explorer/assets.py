"""The browser's files. They are ES modules, sent as they are written, with no build step."""

import json
import re
from functools import cache
from importlib.resources import files

from .palette import css_variables

_IMPORT = re.compile(r'from "\./(\w+\.js)"')


def read(name: str) -> str:
    return files(__package__).joinpath("static", name).read_text(encoding="utf-8")


def page_script(entry: str) -> str:
    return f"{read('loader.js')}\n{_loading(entry)};"


@cache
def widget_script(entry: str) -> str:
    return f"{read('loader.js')}\nexport default asWidget({_loading(entry)});"


def _loading(entry: str) -> str:
    """Return a call that holds, and loads, `entry` and everything that it imports."""
    sources, wanted = {}, [entry]
    while wanted:
        if (name := wanted.pop()) not in sources:
            sources[name] = read(name)
            wanted += _IMPORT.findall(sources[name])
    # With no "<" in it, the text cannot end the <script> element of a page.
    packed = json.dumps(sources).replace("<", r"\u003c")
    return f'loadModules({packed}, "{entry}")'


def stylesheet() -> str:
    return css_variables() + read("view.css")
