"""The documented steps for a notebook in another project, on a fast and on a slow machine.

QPOOL_VIZ_VENV names an environment with the installed wheel. The default is this one.
"""

import os
import re
import subprocess
import sys
from pathlib import Path

import nbformat
import pytest
from lab import jupyterlab

BIN = Path(os.environ.get("QPOOL_VIZ_VENV", sys.prefix), "bin")
GUIDE = (Path(__file__).parents[2] / "docs" / "tools.md").read_text(encoding="utf-8")
CELLS = (
    """import pathlib, time
import qpool_viz as qv

delays = [3.2, 2] if pathlib.Path("slow").exists() else []

def kernel(*case):
    time.sleep(delays.pop(0) if delays else 0)
    return qv.avg_pool(*case)""",
    'print("before")\nreport = qv.check(kernel, rank=1)\nprint("after")\nreport',
    "qv.explore([6, 12, 18, 24], qv.Pool(3, 2, 1, count_include_pad=True))",
)


def run_documented(start, project):
    """Run the guide's command that begins with these words."""
    program, *arguments = re.search(rf"(?:run: |`)({start} [^`\n]+)", GUIDE)[1].split()
    environment = {k: v for k, v in os.environ.items() if not k.startswith(("TQDM", "PYTEST"))}
    environment["PATH"] = f"{BIN}{os.pathsep}{environment['PATH']}"
    command = [BIN / program, *arguments]
    return subprocess.run(
        command, cwd=project, env=environment, capture_output=True, text=True, timeout=300
    )


def assert_passes(project):
    done = run_documented("pytest --nbval --nbval-current-env", project)
    assert done.returncode == 0, done.stdout
    assert f"{len(CELLS)} passed" in done.stdout


@pytest.mark.usefixtures("shared_bytecode")
def test_a_notebook_that_jupyterlab_saved_on_a_slow_machine_passes_on_a_fast_one(browser, tmp_path):
    with jupyterlab(browser, tmp_path) as lab:
        (lab.folder / "slow").touch()
        name = lab.write(*CELLS)
        with lab.open(name) as notebook:
            notebook.page.evaluate("void jupyterapp.commands.execute('notebook:run-all-cells')")
            output = notebook.page.locator(".jp-OutputArea")
            output.get_by_text(re.compile(r"check: +\d+%")).wait_for()
            notebook.explorer()
            assert output.get_by_text("check:").count() == 0
            notebook.command("docmanager:save")
    assert "Passed: " in (lab.folder / name).read_text(encoding="utf-8")
    (lab.folder / "slow").unlink()
    assert_passes(tmp_path)


@pytest.mark.usefixtures("shared_bytecode")
def test_a_notebook_that_nbconvert_ran_passes_on_a_slow_machine_until_it_changes(tmp_path):
    path = tmp_path / "notebooks" / "mine.ipynb"
    path.parent.mkdir()
    nbformat.write(nbformat.v4.new_notebook(cells=[*map(nbformat.v4.new_code_cell, CELLS)]), path)
    done = run_documented("jupyter nbconvert", tmp_path)
    assert done.returncode == 0, done.stderr
    (path.parent / "slow").touch()

    notebook = nbformat.read(path, as_version=4)
    # If this machine was itself slow, save what a fast one would.
    printed = nbformat.v4.new_output("stream", text="before\nafter\n")
    notebook.cells[1].outputs = [printed, notebook.cells[1].outputs[-1]]
    nbformat.write(notebook, path)
    notebook.cells[2].source = CELLS[2].replace("True", "False")
    nbformat.write(notebook, path.with_name("changed.ipynb"))
    done = run_documented("pytest --nbval --nbval-current-env", tmp_path)
    assert "1 failed, 5 passed" in done.stdout, done.stdout
    assert "changed.ipynb::Cell 2" in done.stdout
    assert "The result has changed" in done.stdout
