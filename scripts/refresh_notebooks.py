"""Run notebooks and save them in the form that nbval compares and that always shows a picture.

Usage: python scripts/refresh_notebooks.py [NOTEBOOK ...]
"""

import argparse
import os
from pathlib import Path

import nbformat
from nbclient import NotebookClient

COURSE = Path(__file__).parent.parent / "notebooks"
KERNEL = {"name": "python3", "display_name": "Python 3", "language": "python"}


def refresh(path: Path) -> None:
    notebook = nbformat.read(path, as_version=4)
    client = NotebookClient(
        notebook,
        kernel_name="python3",
        store_widget_state=False,
        record_timing=False,
        coalesce_streams=True,
        resources={"metadata": {"path": str(path.parent)}},
    )
    client.execute(env=os.environ | {"TQDM_DISABLE": "1"})  # a progress bar is not a result
    notebook.metadata = {"kernelspec": KERNEL, "language_info": {"name": "python"}}
    for cell in notebook.cells:
        for output in cell.get("outputs", []):
            # Without its kernel, a widget view opens as an error or as a dead widget.
            output.get("data", {}).pop("application/vnd.jupyter.widget-view+json", None)
    nbformat.write(nbformat.from_dict(notebook), path)


def link_in_order() -> None:
    """End each notebook of the course with a link to the one whose number comes next."""
    footer = "[All notebooks](index.ipynb)"
    following = ""
    for path in sorted(COURSE.glob("[0-9]*.ipynb"), reverse=True):
        notebook = nbformat.read(path, as_version=4)
        if not notebook.cells[-1].source.endswith(footer):
            notebook.cells.append(nbformat.v4.new_markdown_cell())
        if notebook.cells[-1].source != (source := f"---\n{following}{footer}"):
            notebook.cells[-1].source = source
            nbformat.write(notebook, path)
        title = notebook.cells[0].source.partition("\n")[0].removeprefix("# ")
        following = f"Next: [{title}]({path.name}) · "


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Run notebooks and save their outputs in place.")
    parser.add_argument("notebooks", nargs="*", type=Path, default=sorted(COURSE.glob("*.ipynb")))
    paths = parser.parse_args().notebooks
    link_in_order()
    for notebook_path in paths:
        refresh(notebook_path)
        print(f"refreshed {notebook_path.name}")
