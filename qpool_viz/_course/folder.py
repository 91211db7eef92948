"""Copy the course to a user's folder, which may hold an earlier copy with their edits.

A notebook's number gives only its place in the reading order. The rest of its name, its *topic*,
says which notebook it is, so `03-padding.ipynb` is a copy of `130-padding.ipynb`.
"""

import os
import re
from collections.abc import Iterable
from pathlib import Path

from qpool_viz._files import write_file

INDEX = "index.ipynb"


def topic(name: str) -> str:
    return re.sub(r"^\d{2,3}-", "-", name)


def relinked(notebook: bytes, names: Iterable[str]) -> bytes:
    """Point a notebook's links at the files among `names` that have the same topics."""
    present = set(names)
    by_topic = {topic(name): name for name in sorted(present)}

    def target(link: re.Match[bytes]) -> bytes:
        name = link[0].decode()
        return (name if name in present else by_topic.get(topic(name), name)).encode()

    return re.sub(rb"(?<=\]\()[\w-]+\.ipynb", target, notebook)


def copy_course(folder: Path) -> str:
    """Copy the notebooks that the folder lacks, and say what was done."""
    packaged = Path(__file__).with_name("notebooks")  # in a checkout, they are beside the package
    course = packaged if packaged.is_dir() else Path(__file__).parents[2] / "notebooks"
    notebooks = sorted(course.glob("*.ipynb"))
    folder.mkdir(parents=True, exist_ok=True)
    present = os.listdir(folder)  # noqa: PTH208  only the names are needed
    missing = [path for path in notebooks if topic(path.name) not in map(topic, present)]
    added = [path.name for path in missing]
    for path in missing:
        write_file(folder / path.name, relinked(path.read_bytes(), present + added))
    report = f"Copied {len(added)} notebooks to {folder}; kept {len(notebooks) - len(added)}."
    if added and INDEX in present:
        report += (
            f"\nAdded: {', '.join(added)}.\nYour {INDEX} was kept, and may not list them. "
            "To get the current one, rename yours and run this command again."
        )
    return report
