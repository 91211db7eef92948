"""The saved form of the notebooks, and their exercises. `pytest --nbval` runs the cells."""

import re
from pathlib import Path

import nbformat
import numpy as np
import pytest

import qpool_viz as qv
from qpool_viz._exercises.course import EXERCISES

COURSE = Path(__file__).parent.parent / "notebooks"
NOTEBOOKS = {path.name: nbformat.read(path, 4) for path in sorted(COURSE.glob("*.ipynb"))}


def graded(source):
    """Run an exercise's cell, whose last line grades it."""
    body, _, last = source.strip().rpartition("\n")
    names = {"np": np, "qv": qv}
    exec(body, names)
    return eval(last, names)


def exercises():
    for notebook in NOTEBOOKS.values():
        for cell, following in zip(notebook.cells, notebook.cells[1:], strict=False):
            if cell.cell_type == "code" and (name := re.search(r'qv.grade\("(.*?)"', cell.source)):
                folded = re.fullmatch(
                    r"<details>.*```python(.*)```\s*</details>", following.source, re.S
                )
                yield name[1], (cell.source, folded[1])


CELLS = dict(exercises())


@pytest.mark.parametrize("name", NOTEBOOKS)
def test_saved_form(name):
    """Run scripts/refresh_notebooks.py if this fails."""
    notebook = NOTEBOOKS[name]
    code = [cell for cell in notebook.cells if cell.cell_type == "code"]
    assert [cell.execution_count for cell in code] == list(range(1, len(code) + 1))
    assert "application/vnd.jupyter.widget" not in nbformat.writes(notebook)
    for output in (output for cell in code for output in cell.outputs):
        assert output.output_type != "error"
        assert output.get("name") != "stderr"
        if output.get("data", {}).get("text/plain", "").startswith("Explorer"):
            assert "image/png" in output.data


@pytest.mark.parametrize("name", NOTEBOOKS)
def test_no_cell_hides_its_value_with_a_semicolon(name):
    """nbval keeps no history, where IPython looks for the semicolon. End in plt.show()."""
    for cell in NOTEBOOKS[name].cells:
        assert cell.cell_type != "code" or not cell.source.rstrip().endswith(";")


def test_links_lead_to_notebooks_and_the_index_has_them_all():
    def links(notebook):
        return {
            link for c in notebook.cells for link in re.findall(r"\(([\w-]+\.ipynb)\)", c.source)
        }

    assert links(NOTEBOOKS["index.ipynb"]) == NOTEBOOKS.keys() - {"index.ipynb"}
    assert all(links(notebook) <= NOTEBOOKS.keys() for notebook in NOTEBOOKS.values())


def test_every_exercise_is_in_a_notebook():
    assert CELLS.keys() == EXERCISES.keys()


@pytest.mark.parametrize("name", CELLS)
def test_the_starter_is_unattempted_and_the_solution_is_right(name):
    starter, solution = CELLS[name]
    assert graded(starter).status == "not attempted"
    assert graded(solution).status == "right", graded(solution)


@pytest.mark.parametrize(
    ("name", "answer", "hint"),
    [
        ("tour.last", 4, "overhang, which never counts"),
        ("tour.last", 12, "padding counts by default"),
        (
            "tour.pool",
            lambda x, k, s: np.convolve(x, np.ones(k) / k, "valid"),
            "move by the stride",
        ),
        ("tour.pool", lambda x, k, s: np.convolve(x, np.ones(k), "valid")[::s], "These are sums"),
        ("windows.size", lambda n, k, s, p, d: (n + 2 * p - k) // s + 1, "dilated window"),
        ("windows.size", lambda n, k, s, p, d: (n + 2 * p - d * (k - 1) - 1) // s, "add 1"),
        ("windows.same", lambda n, k, s: (k // 2, k // 2), "What sticks out"),
        (
            "windows.same",
            lambda n, k, s: ((t := max(0, (n - 1) // s * s + k - n)) - t // 2, t // 2),
            "goes after",
        ),
        (
            "tour.pool",
            lambda x, k, s: [np.median(x[i : i + k]) for i in range(0, len(x) - k + 1, s)],
            "Windows start",
        ),
        (
            "padding.divisor",
            lambda at, k, n, counts: k if counts else k + at if at < 0 else min(k, n - at),
            "at both",
        ),
        (
            "rounding.requantize",
            lambda c, z, r, o: np.clip(np.rint((c - z).mean() * r + o), 0, 255),
            "Round before",
        ),
        ("padding.corner", 50, "left out"),
        ("padding.divisor", lambda start, k, n, counts: k, "only the samples count"),
        (
            "padding.divisor",
            lambda start, k, n, counts: k if counts else min(k, k + start),
            "either end",
        ),
        ("ceil.size", lambda n, k, s, p: -(-(n + 2 * p - k) // s) + 1, "Drop the last window"),
        ("ceil.size", lambda n, k, s, p: (n + 2 * p - k) // s + 1, "floor mode"),
        (
            "ceil.divisor",
            lambda start, k, n, p: min(start + k, n) - max(start, 0),
            "padding off as well",
        ),
        ("zero_point.corner", 35, "code 0"),
        ("zero_point.corner", 140, "count in the divisor"),
        (
            "zero_point.kernel",
            lambda c, k, z: np.rint(
                np.convolve(np.pad(c, k // 2, constant_values=128), np.ones(k) / k, "valid")
            ),
            "real zero",
        ),
        ("rounding.code", lambda c, z: round(c.mean()), "before you add the zero point"),
        ("rounding.code", lambda c, z: int(c.mean() + 0.5), "every tie upward"),
        ("rounding.code", lambda c, z: c.sum() // len(c), "rounds down"),
        (
            "rounding.requantize",
            lambda c, z, r, o: min(255, round((c - z).mean() * r) + o),
            "either end",
        ),
        ("runtimes.openvino", 30, "PyTorch's answer"),
        ("runtimes.litert", lambda c: round(c.mean()), "even side"),
        ("runtimes.litert", lambda c: np.floor(c.mean() + 0.5), "negative tie"),
        ("atlas.shape", lambda n, k, s, p: False, "never drops"),
        ("atlas.divisor", lambda n, k, s, p: (n + 2 * p - k) % s != 0, "Without padding"),
        ("ceil.size", lambda n, k, s, p: None, "return"),
        ("ceil.size", lambda n, k, s, p: n / p, "raises ZeroDivisionError"),
    ],
)
def test_a_typical_wrong_answer_gets_its_hint_and_a_picture(name, answer, hint):
    grade = qv.grade(name, answer)
    assert grade.status == "wrong"
    assert hint in repr(grade)
    assert grade._illustration() is not None


@pytest.mark.parametrize(
    ("name", "answer", "words"),
    [
        ("ceil.size", 3, r"takes \(size, kernel, stride, padding\)"),
        ("ceil.size", lambda size: size, "takes"),
        ("tour.last", lambda: 6, "asks for a number"),
        ("tour.last", "six", "Not quite"),
    ],
)
def test_a_malformed_answer_is_explained(name, answer, words):
    assert re.search(words, repr(qv.grade(name, answer)))


def test_a_right_answer_may_come_in_another_form():
    assert qv.grade("tour.last", np.array([6.0]))
    assert qv.grade("atlas.divisor", lambda n, k, s, p: p and (n + 2 * p - k) % s)
