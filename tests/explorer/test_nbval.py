"""`pytest --nbval` on a user's own notebook, outside this project."""

import os
import re
import subprocess
import sys

import nbformat
import pytest
from nbformat.v4 import new_code_cell, new_notebook, new_output

import qpool_viz as qv
from qpool_viz import lessons

SETUP = "import qpool_viz as qv; from qpool_viz import lessons; x = [6, 12, 18, 24]"
RESULTS = [
    "qv.explore(x, qv.Pool(3, 1, 1))",
    "qv.trace(x, qv.Pool(3, 1, 1), at=0)",
    "qv.compare(x, qv.Pool(2), dialects=['pytorch'])",
    "qv.diagnose(x, [9, 12, 18, 21], qv.Pool(3, 1, 1))",
    "qv.grade('tour.last', ...)",
    "qv.atlas()",
    "lessons.network()",
    "lessons.line_plot([1, 2], {'a': [1, 2]}, xlabel='x', ylabel='y')",
]
# The pictures of releases 0a081e2 and 7ab7e68, in the forms that they were saved in.
OLD_LOOKS = {"text/html": "<div>an older look</div>"}, {"image/png": "AAAA"}
DROPPED = "qv.explore([2, 4, 6], qv.Pool(2, 2, 1, ceil_mode=True))"
TABLE = "from IPython.display import HTML; HTML('<b>2</b>')"


def saved_cell(source, text, picture):
    output = new_output("execute_result", {"text/plain": text, **picture}, execution_count=1)
    return new_code_cell(source, execution_count=1, outputs=[output])


def text_of(source):
    """Return the text as the releases saved it, which did not say what it left out."""
    text = repr(eval(source, {"qv": qv, "lessons": lessons, "x": [6, 12, 18, 24]}))
    return re.sub(r"\nShown here: .*", "", text)


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    flipped = "qv.explore(x, qv.Pool(3, 1, 1, count_include_pad=False))"
    printed = new_output("stream", text=text_of(RESULTS[5]) + "\n")
    cells = [
        new_code_cell(SETUP, execution_count=1),
        saved_cell(flipped, text_of(RESULTS[0]), OLD_LOOKS[0]),
        saved_cell(TABLE, "<IPython.core.display.HTML object>", {"text/html": "<b>1</b>"}),
        saved_cell(DROPPED, text_of(DROPPED).replace("1 5  ", "1 5 ×"), OLD_LOOKS[1]),
        new_code_cell(f"print({RESULTS[5]})", execution_count=1, outputs=[printed]),
        *(saved_cell(source, text_of(source), look) for source in RESULTS for look in OLD_LOOKS),
    ]
    folder = tmp_path_factory.mktemp("project")
    nbformat.write(new_notebook(cells=cells), folder / "mine.ipynb")
    command = [sys.executable, "-m", "pytest", "--nbval", "--nbval-current-env", "--color=no"]
    return subprocess.run(
        [*command, "-rN"],  # no summary, which repeats each failure in full where CI is set
        cwd=folder,
        capture_output=True,
        encoding="utf-8",
        env=os.environ | {"PYTHONUTF8": "1"},
    ).stdout


def test_an_older_look_fails_nothing(report):
    assert f"2 failed, {3 + len(RESULTS) * len(OLD_LOOKS)} passed" in report
    assert "only the text of its results was compared" in report


def test_a_flipped_flag_shows_the_lines_that_changed(report):
    assert "\n  Output of 4\n-    6 12 18 14\n+    9 12 18 21\n  Divisors\n" in report
    for line in ("+   2 3 3 2", "+   divisor    2 samples = 2 (1 padding not counted)"):
        assert f"\n{line}\n" in report
    assert "style=" not in report


def test_other_html_is_still_compared(report):
    assert report.count("mismatch 'text/html'") == 1
