"""Hand the homework out and grade it with nbgrader, as docs/teaching.md describes.

Run: uv run --isolated --group homework pytest homework/test_homework.py
"""

import csv
import re
import shutil
import subprocess
import sys
from pathlib import Path

import nbformat
import pytest
from nbgrader.api import Gradebook

HERE = Path(__file__).parent
NOTEBOOK = "case-studies/homework.ipynb"
SOURCE = nbformat.read(HERE / "source" / NOTEBOOK, 4)
SOLUTIONS = {
    cell.id: found[1]
    for cell in SOURCE.cells
    if (found := re.search(r"BEGIN SOLUTION\n(.*)\n *### END SOLUTION", cell.source, re.S))
}
# Each of these is right on the example that students see.
WRONG = {
    "pytorch-answer": "    return 0",
    "caffe2-answer": "    return [y[0] * (kernel - padding) / kernel, *y[1:-1], y[-1] / 2]",
    "tvm-flag-answer": "    return kernel / (kernel - 1)",
    "tvm-shape-answer": "    ones = (1, 1, 1)\n"
    "    return shape_of((8, 8, 8), ones, ones, (1, 2, 3)) == (10, 12, 14)",
    "acl-answer": "    y = run(np.uint8([[128] * 2] * 2), qv.Pool(2, 1, 1), qv.Quant(1, 128))\n"
    '    return "dark frame" if y[0, 0] < 100 else "none"',
}

# Right answers that lean on helpers, under names that a hidden test might also use.
NAMES = ("error", "counted", "ratio", "bugs", "inputs", "layers", "grade", "numbers", "exercise")
HELPERS = f"\n{' = '.join(NAMES)} = lambda: 'mine'"
WITH_HELPERS = {
    cell: f"    assert all(f() == 'mine' for f in [{', '.join(NAMES)}])\n{solution}{HELPERS}"
    for cell, solution in SOLUTIONS.items()
}


def nbgrader(course, *arguments):
    subprocess.run([sys.executable, "-m", "nbgrader", *arguments], cwd=course, check=True)


@pytest.fixture(scope="module")
def course(tmp_path_factory):
    folder = tmp_path_factory.mktemp("course")
    shutil.copytree(HERE / "source", folder / "source")
    shutil.copy(HERE / "nbgrader_config.py", folder)
    nbgrader(folder, "generate_assignment", "case-studies")
    return folder


def submit(course, student, answers):
    notebook = nbformat.read(course / "release" / NOTEBOOK, 4)
    for cell in notebook.cells:
        if cell.id in answers:
            cell.source = cell.source.partition("\n")[0] + "\n" + answers[cell.id]
    path = course / "submitted" / student / NOTEBOOK
    path.parent.mkdir(parents=True)
    nbformat.write(notebook, path)


def test_the_student_copy_holds_no_solutions_and_no_hidden_tests(course):
    released = nbformat.read(course / "release" / NOTEBOOK, 4)
    text = "\n".join(cell.source for cell in released.cells)
    source = "\n".join(cell.source for cell in SOURCE.cells)
    secret = re.findall(r"### BEGIN [A-Z ]+\n(.*?)### END", source, re.S)
    assert len(secret) == 10
    lines = {line.strip() for part in secret for line in part.splitlines()} - {""}
    assert not lines & {line.strip() for line in text.splitlines()}
    assert text.count("return ...") == 5
    assert not any(cell.get("outputs") for cell in released.cells)


def test_question_1_takes_the_lessons_formula_and_the_outputs_difference():
    cells = {cell.id: cell.source for cell in SOURCE.cells}

    def passes(answer):
        try:
            exec(cells["pytorch"], names | {"corner_error": lambda: answer})
        except AssertionError:
            return False
        return True

    for student in range(200):
        names = {"STUDENT": f"s{student}"}
        *given, shown = cells["pytorch-given"].splitlines()
        exec("\n".join([cells["setup"], *given]), names)
        code, zero_point = map(int, re.findall(r"(?:code|point) (\d+)", repr(eval(shown, names))))
        by_outputs = round((code - zero_point) * 4 / 9) + zero_point - round(code * 4 / 9)
        right = {by_outputs, round(zero_point * 5 / 9)}
        assert set(filter(passes, range(by_outputs - 2, by_outputs + 3))) == right


def test_a_right_a_wrong_an_empty_and_a_copied_submission(course):
    submit(course, "your-id", SOLUTIONS)
    submit(course, "wrong", WRONG)
    submit(course, "empty", {})
    submit(course, "copied", SOLUTIONS)
    submit(course, "helpers", WITH_HELPERS)
    submit(course, "identity", {"tvm-shape-answer": "    return shape_of is right_shape"})
    nbgrader(course, "autograde", "case-studies")
    nbgrader(course, "export")
    with (course / "grades.csv").open(newline="") as file:
        rows = {row["student_id"]: row for row in csv.DictReader(file)}
    scores = {student: float(row["score"]) for student, row in rows.items()}
    assert scores == {"your-id": 10, "wrong": 0, "empty": 0, "copied": 8} | {
        "helpers": 8,  # question 1 has other numbers for this ID
        "identity": 0,
    }
    assert float(rows["empty"]["max_score"]) == 10
    with Gradebook(f"sqlite:///{course}/gradebook.db") as gradebook:
        assert not gradebook.find_submission("case-studies", "your-id").needs_manual_grade

    # The wrong answers failed by their values, and not by an accident in a test.
    graded = nbformat.read(course / "autograded/wrong" / NOTEBOOK, 4)
    errors = [o.evalue for c in graded.cells for o in c.get("outputs", []) if "evalue" in o]
    assert ["which is wrong" in error for error in errors] == [True] * 5
