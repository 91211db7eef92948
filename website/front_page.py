"""The front page: an explorer that needs no Python, and a list of the notebooks."""

import re
from dataclasses import dataclass
from html import escape
from pathlib import Path
from string import Template

import nbformat

import qpool_viz as qv
from qpool_viz._course.folder import INDEX

from .reading import HERE, address, title_of


@dataclass(frozen=True)
class Entry:
    file: str
    title: str
    number: str = ""
    summary: str = ""
    minutes: str = ""


def build(site: Path, notebooks: Path) -> None:
    explorer = qv.explore().save(site / "explorer.html")
    with explorer.open("a", encoding="utf-8") as file:
        file.write(f"<style>{_read('explorer.css')}</style>")
    sections = list_notebooks(notebooks)
    page = Template(_read("front_page.html")).substitute(
        style=_read("front_page.css"),
        first=address(next(iter(sections.values()))[0].file),
        sections="\n".join(_section(*section) for section in sections.items()),
    )
    (site / "index.html").write_text(page, encoding="utf-8")


def list_notebooks(folder: Path) -> dict[str, list[Entry]]:
    """Group the notebooks as the tables of the index do. Any others follow, by their titles."""
    unlisted = {path.name: _markdown(path) for path in sorted(folder.glob("*.ipynb"))}
    sections: dict[str, list[Entry]] = {}
    heading = "Notebooks"
    for line in unlisted.pop(INDEX, "").splitlines():
        if line.startswith("## "):
            heading = line.removeprefix("## ")
        elif row := re.match(r"\|(.*?)\| *\[(.+?)\]\((.+?\.ipynb)\) *\|(.*?)\|(.*?)\|", line):
            number, title, file, summary, minutes = map(str.strip, row.groups())
            if unlisted.pop(file, None) is not None:
                minutes = str(sum(map(int, re.findall(r"\d+", minutes))) or "")
                sections.setdefault(heading, []).append(
                    Entry(file, title, number, summary, minutes)
                )
    heading = "More notebooks" if sections else "Notebooks"
    for file, text in unlisted.items():
        sections.setdefault(heading, []).append(Entry(file, title_of(text, file)))
    return sections or {heading: [Entry(INDEX, "Index")]}


def _markdown(path: Path) -> str:
    cells = nbformat.read(path, as_version=4).cells
    return "\n".join(cell.source for cell in cells if cell.cell_type == "markdown")


def _read(name: str) -> str:
    return (HERE / name).read_text(encoding="utf-8")


def _text(markdown: str) -> str:
    return re.sub("`(.+?)`", r"<code>\1</code>", escape(markdown))


def _section(heading: str, entries: list[Entry]) -> str:
    items = "\n".join(
        f'<li><a href="{address(entry.file)}">'
        f'<span class="number">{_text(entry.number) or "→"}</span>'
        f"<strong>{_text(entry.title)}</strong>"
        f'<span class="minutes">{entry.minutes and entry.minutes + " min"}</span>'
        f'<span class="summary">{_text(entry.summary[:1].upper() + entry.summary[1:])}</span>'
        "</a></li>"
        for entry in entries
    )
    return f'<section><h2>{_text(heading)}</h2>\n<ul class="notebooks">\n{items}\n</ul></section>'
