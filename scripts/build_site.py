"""Build the course as a static site, which runs Python in the reader's browser.

Usage: uv run python scripts/build_site.py OUT [NOTEBOOK_OR_FOLDER ...]
"""

import argparse
import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import nbformat

ROOT = Path(__file__).resolve().parent.parent
sys.path.insert(0, str(ROOT))

from qpool_viz._course.folder import relinked, topic  # noqa: E402
from website import front_page, jupyter, reading, viewer  # noqa: E402


def joined_lines(path: Path) -> bytes:
    """JupyterLite shows a comma between printed lines that are stored as a list."""
    try:
        return json.dumps(nbformat.reads(path.read_text(encoding="utf-8-sig"), 4)).encode()
    except (ValueError, nbformat.ValidationError) as error:
        raise ValueError(f"{path} is not a notebook: {error}") from None


def gather(sources: list[Path], folder: Path) -> None:
    """Copy the given files, and those in the given folders. Of two with one name, the last wins."""
    folder.mkdir()
    # An edited copy of a lesson replaces it, whatever number the copy has.
    lessons = {topic(path.name): path.name for path in (ROOT / "notebooks").glob("*.ipynb")}
    for source in sources:
        for path in sorted(source.iterdir()) if source.is_dir() else [source]:
            if path.is_dir() or path.name.startswith("."):
                continue
            content = path.read_bytes()
            if b"BEGIN SOLUTION" in content or b"BEGIN HIDDEN TESTS" in content:
                raise ValueError(
                    f"{path} holds solutions or hidden tests. Pass the student copy, which "
                    "`nbgrader generate_assignment` writes to the release folder."
                )
            if path.suffix == ".ipynb":
                content = joined_lines(path)
            (folder / lessons.get(topic(path.name), path.name)).write_bytes(content)
    if not (notebooks := list(folder.glob("*.ipynb"))):
        raise ValueError("There are no notebooks to publish. Name some after OUT.")
    for path in notebooks:
        path.write_bytes(relinked(path.read_bytes(), (other.name for other in notebooks)))


def build(out: Path, sources: list[Path]) -> None:
    if out.exists() and any(out.iterdir()):
        raise ValueError(f"{out} is not empty. Remove it, or choose another folder.")
    if not shutil.which("npm"):
        raise ValueError("npm is not on PATH. Install Node.js: Pyodide comes as an npm package.")
    with tempfile.TemporaryDirectory() as temporary:
        scratch = Path(temporary)
        site, notebooks = scratch / "site", scratch / "notebooks"
        gather(sources, notebooks)
        site.mkdir()
        front_page.build(site, notebooks)
        reading.build(site, notebooks)
        viewer.build(site, notebooks)
        jupyter.build(site / "jupyter", notebooks, scratch)
        shutil.copytree(site, out, dirs_exist_ok=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("out", type=Path, help="a new or empty folder for the site")
    parser.add_argument("extra", nargs="*", type=Path, help="your own notebooks and data files")
    parser.add_argument("--no-course", action="store_true", help="leave the course's lessons out")
    options = parser.parse_intermixed_args()
    try:
        build(options.out, [ROOT / "notebooks"] * (not options.no_course) + options.extra)
    except subprocess.CalledProcessError as error:
        sys.exit(f"{(error.output or b'').decode(errors='replace')}\n{error}")
    except (OSError, ValueError) as error:
        sys.exit(str(error))
    print(f"Built {options.out}. To see it: python -m http.server -b 127.0.0.1 -d {options.out}")
