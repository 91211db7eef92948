"""The page that opens a link. It runs the explorer in a notebook that it keeps out of sight."""

import json
import shutil
from pathlib import Path

import nbformat

from qpool_viz._explorer import assets

HERE = Path(__file__).parent
KERNEL = {"name": "python", "display_name": "Python (Pyodide)", "language": "python"}


def build(site: Path, notebooks: Path) -> None:
    shutil.copyfile(HERE / "view.html", site / "view.html")
    script = assets.script("view.js") + (HERE / "view.js").read_text(encoding="utf-8")
    (site / "view.js").write_text(script, encoding="utf-8")
    note = nbformat.v4.new_markdown_cell("The site opens links in this notebook.")
    notebook = nbformat.v4.new_notebook(cells=[note], metadata={"kernelspec": KERNEL})
    with (notebooks / "linked-view.ipynb").open("x", encoding="utf-8") as file:
        json.dump(notebook, file)
