"""A plain page for each notebook: its text, its saved results, and explorers without Python."""

import re
from html import escape
from pathlib import Path
from string import Template
from urllib.parse import quote, unquote, urlsplit

import mistune
import nbformat
from pygments import highlight
from pygments.formatters import HtmlFormatter
from pygments.lexers import PythonLexer

from qpool_viz._course.folder import INDEX
from qpool_viz._explorer import assets

HERE = Path(__file__).parent


def build(site: Path, notebooks: Path) -> None:
    (folder := site / "read").mkdir()
    style = (HERE / name for name in ("front_page.css", "reading.css"))
    styles = [assets.stylesheet(), *(path.read_text(encoding="utf-8") for path in style)]
    (folder / "style.css").write_text("\n".join(styles), encoding="utf-8")
    (folder / "page.js").write_text(assets.script("page.js"), encoding="utf-8")
    template = Template((HERE / "reading.html").read_text(encoding="utf-8"))
    for path in notebooks.glob("*.ipynb"):
        cells = nbformat.read(path, as_version=4).cells
        text = "\n".join(cell.source for cell in cells if cell.cell_type == "markdown")
        page = template.substitute(
            title=escape(title_of(text, path.name).replace("`", "")),
            live=f"../jupyter/notebooks/index.html?path={quote(path.name)}",
            cells=_with_shared_styles("\n".join(map(_cell, cells))),
        )
        (folder / f"{path.stem}.html").write_text(page, encoding="utf-8")


def address(notebook: str) -> str:
    return f"read/{quote(Path(notebook).stem)}.html"


def title_of(markdown: str, file: str) -> str:
    return found[1] if (found := re.search(r"^# (.+)", markdown, re.M)) else Path(file).stem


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
    def __init__(self, attachments: dict[str, dict[str, str]]) -> None:
        super().__init__(escape=False)  # a solution is folded with HTML
        self._attachments = attachments

    def block_code(self, code: str, info: str | None = None) -> str:
        return _python(code) if info == "python" else super().block_code(code, info)

    def safe_url(self, url: str) -> str:
        """Lead to another notebook's page, or to a file that was published beside the notebook."""
        parts = urlsplit(url)
        if parts.scheme == "attachment":
            for kind, data in self._attachments.get(unquote(parts.path), {}).items():
                return escape(f"data:{kind};base64,{data}")
        if parts.scheme or parts.netloc or not parts.path:
            return super().safe_url(url)
        if parts.path.endswith(".ipynb"):
            return "../" + ("index.html" if parts.path == INDEX else address(unquote(parts.path)))
        return super().safe_url(f"../jupyter/files/{url}")


def _markdown(text: str, attachments: dict[str, dict[str, str]]) -> str:
    return str(mistune.create_markdown(renderer=_Renderer(attachments), plugins=["table"])(text))


def _python(code: str) -> str:
    return str(highlight(code, PythonLexer(), HtmlFormatter(cssclass="code")))


def _cell(cell: nbformat.NotebookNode) -> str:
    if cell.cell_type == "markdown":
        return _markdown(cell.source, cell.get("attachments", {}))
    if cell.cell_type != "code" or not cell.source:
        return ""
    results = (f'<div class="result">{_output(output)}</div>' for output in cell.outputs)
    return _python(cell.source) + "".join(results)


def _output(output: nbformat.NotebookNode) -> str:
    data = output.get("data", {})
    text = output.get("text") or data.get("text/plain") or output.get("evalue", "")
    if scenes := output.get("metadata", {}).get("qpool_viz", {}).get("scenes"):
        return f'<div data-scenes="{escape(scenes)}"><pre>{escape(text)}</pre></div>'
    if "text/html" in data:
        return str(data["text/html"])
    for kind in {"image/png", "image/jpeg"} & data.keys():
        return f'<img alt="{escape(text)}" src="data:{kind};base64,{escape(data[kind])}">'
    if "text/markdown" in data:
        return _markdown(data["text/markdown"], {})
    return f"<pre>{escape(text)}</pre>"
