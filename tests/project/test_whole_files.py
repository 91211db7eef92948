"""When the disk fills up, each writer leaves the old file or none, and can be run again."""

import contextlib
import os

import pytest

import qpool_viz as qv
from qpool_viz.cli import main

resource = pytest.importorskip("resource")


@contextlib.contextmanager
def small_files_only():
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (200, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


@pytest.mark.parametrize(
    "command",
    [
        "vectors --rank 1 -o vectors.jsonl",
        "lab . --copy-only",
        "verify --runtimes onnx --cases 5 --record .",
    ],
)
def test_a_command_leaves_no_stub(command, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")
    monkeypatch.setattr("sys.dont_write_bytecode", True)
    with small_files_only():
        status = main(command.split())
    assert status == 2
    assert "File too large" in capsys.readouterr().err
    assert not list(tmp_path.iterdir())
    assert main(command.split()) == 0


def test_vectors_keep_the_old_file(tmp_path, capsys):
    path = tmp_path / "vectors.h"
    command = ["vectors", "--rank", "1", "--format", "c", "-o", str(path), "--overwrite"]
    assert main(command) == 0
    whole = path.read_bytes()
    with small_files_only():
        status = main(command)
    assert (status, path.read_bytes()) == (2, whole)


@pytest.mark.parametrize("suffix", [".svg", ".html"])
def test_a_picture_keeps_the_old_file(suffix, tmp_path):
    trace = qv.trace([1, 2], qv.Pool(2), at=0)
    old = trace.save(tmp_path / f"old{suffix}")
    whole = old.read_bytes()
    for path in old, tmp_path / f"new{suffix}":
        with pytest.raises(OSError, match="too large"), small_files_only():
            trace.save(path, overwrite=True)
    assert (list(tmp_path.iterdir()), old.read_bytes()) == ([old], whole)


def test_a_link_and_its_files_mode_survive(tmp_path):
    real, link = tmp_path / "real.html", tmp_path / "link.html"
    real.touch(0o600)
    link.symlink_to(real)
    qv.trace([1, 2], qv.Pool(2), at=0).save(link, overwrite=True)
    assert link.is_symlink()
    assert real.stat().st_size > 1000
    assert real.stat().st_mode & 0o777 == 0o600


def test_a_read_only_file_is_not_replaced(tmp_path, monkeypatch):
    (path := tmp_path / "kept.html").touch(0o400)
    if os.access(path, os.W_OK):  # root may write to any file
        monkeypatch.setattr(os, "access", lambda *_: False)
    with pytest.raises(PermissionError):
        qv.trace([1, 2], qv.Pool(2), at=0).save(path, overwrite=True)
    assert not path.read_bytes()
