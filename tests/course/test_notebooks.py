"""The saved form of the notebooks, and their exercises. `pytest --nbval` runs the cells."""

import os
import re
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import nbformat
import numpy as np
import pytest
from numba import njit
from recordings import rows_of

import qpool_viz as qv
from qpool_viz._course.exercises import EXERCISES

COURSE = Path(__file__).parents[2] / "notebooks"
NOTEBOOKS = {path.name: nbformat.read(path, 4) for path in sorted(COURSE.glob("*.ipynb"))}


def graded(source):
    """Run an exercise's cell, whose last line grades it."""
    body, _, last = source.strip().rpartition("\n")
    names = {"np": np, "qv": qv, "njit": njit}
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
    outputs = [output for cell in code for output in cell.outputs]
    assert outputs
    for output in outputs:
        assert output.output_type != "error"
        assert output.get("name") != "stderr"
        if output.get("data", {}).get("text/plain", "").startswith("Explorer"):
            assert output.data.keys() & {"text/html", "image/png"}


@pytest.mark.parametrize("name", NOTEBOOKS)
def test_no_cell_hides_its_value_with_a_semicolon(name):
    """nbval keeps no history, where IPython looks for the semicolon. End in plt.show()."""
    code = [cell.source for cell in NOTEBOOKS[name].cells if cell.cell_type == "code"]
    assert code
    assert not any(source.rstrip().endswith(";") for source in code)


def test_links_lead_to_notebooks_and_the_index_has_them_all():
    def links(notebook):
        return {
            link for c in notebook.cells for link in re.findall(r"\(([\w-]+\.ipynb)\)", c.source)
        }

    assert links(NOTEBOOKS["index.ipynb"]) == NOTEBOOKS.keys() - {"index.ipynb"}
    assert all(links(notebook) <= NOTEBOOKS.keys() for notebook in NOTEBOOKS.values())


def test_the_index_and_the_next_links_follow_the_order_of_the_files():
    order = [name for name in NOTEBOOKS if name != "index.ipynb"]
    index = "\n".join(cell.source for cell in NOTEBOOKS["index.ipynb"].cells)
    assert re.findall(r"\| \[.*?\]\((.*?)\)", index) == order != []
    for name, following in zip(order, [*order[1:], "index.ipynb"], strict=True):
        assert re.search(r"\]\((.*?)\)", NOTEBOOKS[name].cells[-1].source)[1] == following


def printed(cell):
    return "".join(out.get("data", {}).get("text/plain", "") for out in cell.get("outputs", []))


def test_the_tour_starts_with_one_pool_and_ends_with_the_network():
    code = [cell for cell in NOTEBOOKS["110-tour.ipynb"].cells if cell.cell_type == "code"]
    assert printed(code[0]).startswith("Explorer")
    assert [cell for cell in code if "Labels changed" in printed(cell)] == [code[-1]]


def test_each_explorer_of_a_lesson_chooses_its_controls():
    lessons = [notebook for name, notebook in NOTEBOOKS.items() if name != "index.ipynb"]
    cells = [cell for lesson in lessons for cell in lesson.cells if "qv.explore(" in cell.source]
    shown = [cell.source for cell in cells if printed(cell).startswith("Explorer")]
    assert shown
    assert [source for source in shown if "controls=[" not in source] == []


def test_every_exercise_is_in_a_notebook():
    assert CELLS.keys() == EXERCISES.keys()


@pytest.mark.parametrize("name", CELLS)
def test_the_starter_is_unattempted_and_the_solution_is_right(name):
    starter, solution = CELLS[name]
    assert graded(starter).status == "not attempted"
    assert graded(solution).status == "right", graded(solution)


def blocks(name, language):
    text = "\n".join(cell.source for cell in NOTEBOOKS[name].cells)
    return re.findall(rf"```{language}\n(.*?)```", text, re.S)


def test_the_lesson_shows_the_real_kernel():
    source = (Path(qv.__file__).parent / "kernels.py").read_text(encoding="utf-8")
    assert blocks("250-multiplier-and-shift.ipynb", "python")[0] + "\n\n" in source


def test_the_openvino_case_study_quotes_a_real_recording():
    [row] = (r for r in rows_of("average/openvino-qdq") if r["id"] == "openvino-qdq-average-101-32")
    [cell] = (c for c in NOTEBOOKS["360-case-openvino.ipynb"].cells if "recorded = " in c.source)
    exec(cell.source.rpartition("\n")[0], quoted := {"qv": qv})
    assert (quoted["x"], quoted["recorded"]) == (row["input"][0][0], row["output"][0][0])
    assert quoted["layer"][1] == qv.Quant(**row["quant"])


def test_the_openvino_script_prints_what_the_case_study_says():
    if not (find_spec("openvino") and find_spec("onnxruntime")):
        pytest.skip("OpenVINO and ONNX Runtime are not installed.")
    # OpenVINO's converter would start its telemetry.
    script = "import sys; sys.modules['openvino.tools.ovc'] = None\n"
    script += blocks("360-case-openvino.ipynb", "python")[0]
    environment = os.environ | {"ORT_DISABLE_TELEMETRY": "1"}
    printed = subprocess.check_output([sys.executable, "-c", script], text=True, env=environment)
    assert printed == blocks("360-case-openvino.ipynb", "text")[0]


@pytest.mark.parametrize("compiled", [True, False])
def test_the_solved_steps_make_a_kernel_that_passes(compiled):
    name = "240-write-the-kernel.ipynb"
    names = {"np": np, "qv": qv, "geometry": qv.geometry, "njit": njit if compiled else lambda f: f}
    [assembly] = (cell.source for cell in NOTEBOOKS[name].cells if "def my_pool" in cell.source)
    for source in (*blocks(name, "python"), assembly):
        exec(source, names)
    assert names["report"].passed, names["report"]
    # The lesson then has the student plant this bug.
    exec(assembly.replace("padded_cols, count_pad)", "padded_cols, True)"), names)
    assert "Cause: count_include_pad is True" in str(names["report"])
    assert "second bug" not in str(names["report"])


def test_a_step_without_njit_is_named(capsys):
    name = "240-write-the-kernel.ipynb"
    names = {"np": np, "qv": qv, "geometry": qv.geometry, "njit": njit}
    [assembly] = (cell.source for cell in NOTEBOOKS[name].cells if "def my_pool" in cell.source)
    for source in (*blocks(name, "python"), assembly):
        exec(source.replace("@njit\ndef centre", "def centre"), names)
    assert capsys.readouterr().out == "Still to fix: centre needs @njit\n"


def test_the_tour_explains_the_words_that_its_pictures_show():
    cells = NOTEBOOKS["110-tour.ipynb"].cells
    assert "*Axis W*" in cells[2].source  # a note says this once the first explorer's kernel is 3
    for word in ("ties to even", "clamp"):
        [first, *_] = (n for n, cell in enumerate(cells) if word in str(cell.get("outputs")))
        assert f"*{word}*" in cells[first - 1].source + cells[first + 1].source


def test_every_padding_that_the_pytorch_case_study_asks_for_has_a_result():
    exec(NOTEBOOKS["310-case-pytorch.ipynb"].cells[1].source, names := {})
    x, pool, quant = names["x"], names["pool"], names["quant"]
    text = "".join(cell.source for cell in NOTEBOOKS["310-case-pytorch.ipynb"].cells)
    assert "For the padding, try 0 to 2." in text
    for padding in range(3):
        layer = x, pool.replace(padding=padding), quant
        before, after = (qv.avg_pool(*layer, dialect=names[w]) for w in ("BEFORE", "AFTER"))
        assert np.array_equal(before, after) == (padding == 0)


def test_the_compile_script_prints_what_the_case_study_says():
    torch, name = pytest.importorskip("torch"), "370-case-pytorch-compile.ipynb"
    printed = subprocess.check_output([sys.executable, "-c", blocks(name, "python")[0]], text=True)
    assert printed == blocks(name, "text")[0]

    compiled = qv.Dialect("compiled", overhang_counts="with_padding")
    for change in ({"ceil_mode": False}, {"padding": 1}, {"count_include_pad": False}):
        pool = torch.nn.AvgPool1d(3, 2, **{"ceil_mode": True} | change)
        for layer, dialect in ((pool, "pytorch"), (torch.compile(pool, dynamic=False), compiled)):
            x = torch.ones(1, 1, 6, requires_grad=True)
            layer(x).sum().backward()
            assert x.grad.numpy() == pytest.approx(qv.gradient(x, pool, dialect=dialect))
