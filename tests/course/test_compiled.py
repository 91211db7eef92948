"""Answers that are marked `@njit`."""

import re

import numpy as np
import pytest
from numba import njit

import qpool_viz as qv


def test_numbas_refusal_is_one_sentence():
    @njit
    def to_code(centred, divisor, zero_point):
        return np.clip(round(centred / divisor) + zero_point, 0, 255)

    grade = qv.grade("kernel.rounding", to_code)
    assert grade.status == "wrong"
    assert re.fullmatch(r"[^\n.]*cannot compile line \d+, `return np.clip.*`[^\n.]*\.", repr(grade))


@njit
def sample(image, row, col):
    return int(image[col, row])


@njit
def window_sum(image, top, height, left, width):
    total = 0
    for row in range(top, top + height):
        for col in range(left, left + width):
            total += sample(image, row, col)
    return total


def test_a_wrong_kernel_never_runs_compiled():
    assert "The first index is the row" in qv.grade("kernel.window", window_sum).message
    assert window_sum.signatures == sample.signatures == []


def run_cell(source, folder):
    path = folder / "my cell.py"
    path.write_text(source)
    names = {"njit": njit}
    exec(compile(source, path, "exec"), names)
    return names


CENTRE = """def plain(total):
    return total
@njit
def helper(total):
    print(f"{{total:3}}")
@njit
def other_helper(total):
    total.bit_length()
@njit
def centre(total, samples, divisor, zero_point):
    {}
    return total - samples * zero_point
"""


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ('print(f"{total=}")', 'line 11, `print(f"{total=}")`, so remove that line.'),
        ('print(total, end="")', 'line 11, `print(total, end="")`, so remove that line.'),
        ("import math", "line 11, `import math`"),
        ("plain(total)", "line 11, `plain(total)`, because `plain` has no @njit"),
        ("helper(total)", "line 5, `print("),
        ("other_helper(total)", "line 8, `total.bit_length()`"),
    ],
)
def test_the_line_that_numba_refuses_is_named(line, words, tmp_path):
    centre = run_cell(CENTRE.format(line), tmp_path)["centre"]
    assert words in qv.grade("kernel.zero_point", centre).message


def test_check_names_the_refused_line_and_says_nothing_of_layouts(tmp_path):
    centre = run_cell(CENTRE.format("plain(total)"), tmp_path)["centre"]
    report = repr(qv.check(lambda *case: centre(4, 1, 1, 0), rank=1))
    assert "line 11, `plain(total)`, because `plain` has no @njit" in report
    assert "layout" not in report
    assert "TypingError" not in report
