"""A plain page for each notebook: its text, its saved results, and explorers without Python."""

import re
from html import escape, unescape
from pathlib import Path
from string import Template
from typing import Any
from urllib.parse import quote, unquote, urlsplit

import mistune
import nbformat
from pygments import highlight
from pygments.formatters import HtmlFormatter
from pygments.lexers import PythonLexer

import qpool_viz as qv
from qpool_viz._course.folder import INDEX
from qpool_viz._explorer import assets
from qpool_viz._explorer.pictures.page import CONTROLS, packed_scenes
from qpool_viz._explorer.widgets.link import read_link

HERE = Path(__file__).parent
_LINK = re.compile(r"""(?P<before><\w+\s(?:[^<>]*?\s)?(?:href|src)=)(["'])(?P<url>.*?)\2""")

Attachments = dict[str, dict[str, str]]


def build(site: Path, notebooks: Path) -> None:
    folder = site / "read"
    folder.mkdir()
    style = (HERE / name for name in ("front_page.css", "reading.css"))
    styles = [assets.stylesheet(), *(path.read_text(encoding="utf-8") for path in style)]
    (folder / "style.css").write_text("\n".join(styles), encoding="utf-8")
    (folder / "page.js").write_text(assets.script("page.js"), encoding="utf-8")
    template = Template((HERE / "reading.html").read_text(encoding="utf-8"))
    for path in notebooks.glob("*.ipynb"):
        cells = nbformat.read(path, as_version=4).cells
        text = "\n".join(cell.source for cell in cells if cell.cell_type == "markdown")
        live = f"../jupyter/notebooks/index.html?path={quote(path.name)}"
        drawn = (_cell(cell, f"{live}&cell={number}") for number, cell in enumerate(cells))
        page = template.substitute(
            title=escape(title_of(text, path.name).replace("`", "")),
            live=live,
            cells=_with_shared_styles("\n".join(drawn)),
        )
        (folder / f"{path.stem}.html").write_text(page, encoding="utf-8")


def address(notebook: str) -> str:
    return f"read/{quote(Path(notebook).stem)}.html"


def title_of(markdown: str, file: str) -> str:
    found = re.search(r"^# (.+)", markdown, re.M)
    return found[1] if found else Path(file).stem


def _with_shared_styles(page: str) -> str:
    """A saved picture repeats its styles on every cell, which can be most of a page's bytes."""
    numbers: dict[str, int] = {}
    page = re.sub(
        r'<td style="([^"<&]*)"',
        lambda found: f'<td data-s="{numbers.setdefault(found[1], len(numbers))}"',
        page,
    )
    rules = "".join(f'[data-s="{number}"]{{{style}}}' for style, number in numbers.items())
    return f"<style>{rules}</style>{page}"


class _Renderer(mistune.HTMLRenderer):
    def block_code(self, code: str, info: str | None = None) -> str:
        return _python(code) if info == "python" else super().block_code(code, info)

    def heading(self, text: str, level: int, **attrs: object) -> str:
        """Give a heading the id that it has in Jupyter, so that links to it work."""
        words = unescape(re.sub("<.*?>", "", text))
        return f'<h{level} id="{escape(words.replace(" ", "-"))}">{text}</h{level}>\n'


def _markdown(text: str, attachments: Attachments) -> str:
    # HTML is not escaped, because a solution is folded with it.
    renderer = _Renderer(escape=False, allow_harmful_protocols=["attachment:"])
    html = str(mistune.create_markdown(renderer=renderer, plugins=["table"])(text))

    def relink(found: re.Match[str]) -> str:
        return f'{found["before"]}"{escape(_on_the_site(unescape(found["url"]), attachments))}"'

    return _LINK.sub(relink, html)


def _on_the_site(url: str, attachments: Attachments) -> str:
    """Lead to another notebook's page, or to a file that was published beside the notebook."""
    parts = urlsplit(url)
    name = unquote(parts.path).removeprefix("./")
    if parts.scheme == "attachment" and attachments.get(name):
        kind, data = next(iter(attachments[name].items()))
        return f"data:{kind};base64,{data}"
    if parts.scheme or parts.netloc or not name or name.startswith("/"):
        return url
    if not name.endswith(".ipynb"):
        return f"../jupyter/files/{url}"
    if parts.fragment:
        return f"../{address(name)}#{parts.fragment}"
    return "../index.html" if name == INDEX else f"../{address(name)}"


def _python(code: str) -> str:
    return str(highlight(code, PythonLexer(), HtmlFormatter(cssclass="code")))


def _cell(cell: nbformat.NotebookNode, live: str) -> str:
    """Draw a cell. `live` is the address at which it runs."""
    if cell.cell_type == "markdown":
        return _markdown(cell.source, cell.get("attachments", {}))
    if cell.cell_type != "code" or not cell.source:
        return ""
    html = _python(cell.source)
    for output in cell.outputs:
        if view := output.get("metadata", {}).get("qpool_viz"):
            html += _widget(output, view, live)
        else:
            html += f'<div class="result">{_output(output)}</div>'
    if "qv.grade(" in cell.source:
        html += _needs_python("You need Python to check an answer.", live)
    return html


def _widget(output: nbformat.NotebookNode, view: dict[str, Any], live: str) -> str:
    """Draw a saved widget with the controls that work without Python, and say which do not."""
    if "link" in view:
        picture = _explorer(output, packed_scenes(read_link(view["link"]), view["controls"]))
        controls = qv.explore(view["link"]).controls
        missing = [controls[name].description for name in view["controls"] if name not in CONTROLS]
        examples = f" ({', '.join(missing)})" if missing else ""
        note = f"You need Python to edit the input, and for the other controls{examples}."
    elif "scenes" in view:
        picture = _explorer(output, view["scenes"])
        note = "You can point at the cells. You need Python for the controls."
    else:
        picture = _output(output)
        note = "This is a still picture. You need Python to click in it, and for its controls."
    result = f'<div class="result">{picture}</div>'
    return f'<div class="widget">{result}{_needs_python(note, live)}</div>'


def _explorer(output: nbformat.NotebookNode, scenes: str) -> str:
    text = output.data["text/plain"]
    return f'<div data-scenes="{escape(scenes)}"><pre>{escape(text)}</pre></div>'


def _needs_python(note: str, live: str) -> str:
    return f'<p class="needs-python">{escape(note)} <a href="{escape(live)}">Open live</a></p>'


def _output(output: nbformat.NotebookNode) -> str:
    data = output.get("data", {})
    text = output.get("text") or data.get("text/plain") or output.get("evalue", "")
    if "text/html" in data:
        return str(data["text/html"])
    for kind in {"image/png", "image/jpeg"} & data.keys():
        return f'<img alt="{escape(text)}" src="data:{kind};base64,{escape(data[kind])}">'
    if "text/markdown" in data:
        return _markdown(data["text/markdown"], {})
    return f"<pre>{escape(text)}</pre>"
