"""The one way in which a user's files are written: whole, or not at all."""

import errno
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from .errors import PoolError


def check_target(path: Path, overwrite: bool) -> None:
    """Refuse a path that cannot be written, or that holds something of the user's."""
    if path.is_dir():
        raise PoolError(f"{path} is a folder. Name a file.")
    if os.path.lexists(path) and not overwrite:
        raise PoolError(
            f"{path} exists. Choose another name, or pass overwrite=True (--overwrite)."
        )
    if not path.parent.is_dir():
        raise PoolError(f"Cannot write {path}: the folder {path.parent} does not exist.")
    if path.exists() and not os.access(path, os.W_OK):  # a rename would replace it all the same
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), str(path))


@contextmanager
def drafts(*paths: Path, overwrite: bool = False) -> Iterator[Path]:
    """Yield an empty folder, in which to write a file with the name of each path.

    The files take their places, in the order given, only when all of them are complete.
    """
    for path in paths:
        check_target(path, overwrite)
    # A rename is atomic within one file system, so the folder is beside the real file.
    beside = paths[-1].resolve().parent
    with tempfile.TemporaryDirectory(prefix=".qpool-viz-", dir=beside) as folder:
        yield Path(folder)
        for path in paths:
            check_target(path, overwrite)
            with Path(folder, path.name).open("r+b") as draft:
                os.fsync(draft.fileno())
            if path.exists():
                shutil.copymode(path, draft.name)
        for path in paths:
            Path(folder, path.name).replace(path.resolve())


def write_file(path: Path, content: bytes, overwrite: bool = False) -> None:
    if overwrite and (path.is_char_device() or path.is_fifo()):  # such as /dev/stdout
        path.write_bytes(content)
        return
    with drafts(path, overwrite=overwrite) as folder:
        (folder / path.name).write_bytes(content)
