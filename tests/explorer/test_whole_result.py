"""`pytest --nbval` sees all of every kind of result, and disturbs no other project."""

import os
import re
import subprocess
import sys

import nbformat
import numpy as np
import pytest
from nbclient import NotebookClient
from nbformat.v4 import new_code_cell, new_notebook

import qpool_viz as qv
import qpool_viz_nbval as plugin
from qpool_viz import lessons
from qpool_viz._fingerprint import fingerprint

# The notebook is saved once, and then tested after a file "later" has appeared.
SETUP = """
import dataclasses, os
import numpy as np, onnx.parser, qpool_viz as qv
from qpool_viz import geometry, lessons
from qpool_viz._course.network.model import Run

later = os.path.exists("later")
pool, quant = qv.Pool(3, 2, 1, ceil_mode=True), qv.Quant(0.25, 128)
codes = np.random.default_rng(0).integers(0, 200, (1, 3, 16, 16), "uint8")
edited = codes.copy()
edited[0, 2, 15, 15] += 40 * later
reals = np.arange(1, 769, dtype="float32").reshape(codes.shape) / 8
nudged = np.nextafter(reals, np.float32(np.inf)) if later else reals
mine = qv.Dialect("mine", overhang_counts="with_padding" if later else "never")

def model(name_of_last):
    nodes = "".join(f"{n} = AveragePool <kernel_shape = [2, 2]> (x) " for n in "abcdefgy")
    parsed = onnx.parser.parse_model(
        '<ir_version: 9, opset_import: ["" : 19]> '
        f"g (float[1, 1, 4, 4] x) => (float[1, 1, 3, 3] y) {{ {nodes} }}"
    )
    parsed.graph.node[-1].name = name_of_last
    return parsed
"""
CHANGED = {
    "qv.explore(codes[0, 0], pool, quant, dialect=mine)": "divisors, outputs",
    "qv.explore(edited, pool, quant)": "input, outputs",
    "qv.explore(edited / 7, pool)": "input, outputs",
    "qv.explore(codes, pool, quant, versus=qv.avg_pool(edited, pool, quant) // 9)": "outputs",
    "qv.compare(edited, pool, quant)": "input, outputs",
    "qv.trace(edited, pool, quant, at=(0, 0, 0, 0))": "input, outputs",
    "qv.diagnose(edited, qv.avg_pool(edited, pool, quant), pool, quant)": "input, outputs",
    "qv.scan(model('last' if later else 'final'))": "pools",
    "lessons.side_by_side({'a': qv.avg_pool(edited[0, 2], pool, quant)})": "pixels",
    "lessons.line_plot([1, 2], {'a': [1, 0.004 if later else 0.001]}, xlabel='', ylabel='')": (
        "values"
    ),
    """network = lessons.network()
changed = {name: each.copy() for name, each in network._run.codes.items()}
changed["pool 1"][-1, -1, -1, -1] ^= later
network._run = Run(changed)
network""": "outputs",
    """atlas = qv.atlas()
if later:  # two layers swap their verdicts, so the counts stay
    verdicts, a, b = atlas.verdicts, (4, 3, 2, 1), (4, 1, 1, 0)
    verdicts[a], verdicts[b] = verdicts[b], verdicts[a]
atlas""": "verdicts",
}
SAME = [
    "qv.explore(nudged, pool)",
    "qv.explore(nudged[0, 0, 6:8, :4], qv.MaxPool(1))",  # 12.125 is printed as 12.12 or as 12.13
    "qv.compare(nudged, pool)",
    "qv.explore(np.nextafter(reals / np.float64(3), later * 1e9), pool)",
    "qv.explore(codes, pool, quant)",
]
TOO_LARGE = "qv.explore(np.ones((3, 3)), qv.Pool(2, 1, 5000))"
OTHER_KIND = """kind = geometry.Axis.kind
if later:
    geometry.Axis.kind = lambda a, at: "padding" if at == a.size + a.after else kind(a, at)
qv.explore([6, 12, 18, 24], pool)"""
EXERCISE = """picture = lambda n: qv.trace(edited, pool, quant, at=(0, 0, 0, 0))
qv.grade(qv.Exercise(lambda n: n, [4, 5], hint='No.', picture=picture), lambda n: 0)"""
CHANGED |= {EXERCISE: "input, outputs"}
CELLS = [SETUP, *CHANGED, *SAME, TOO_LARGE, OTHER_KIND]


def run_pytest(folder, *options):
    command = [sys.executable, "-m", "pytest", "--color=no", "-rN", *options]
    environment = os.environ | {"PYTHONUTF8": "1"}
    done = subprocess.run(command, cwd=folder, capture_output=True, env=environment)
    return done.stdout.decode()


@pytest.fixture(scope="module")
def failures(tmp_path_factory):
    """Map the source of each cell that fails to its message."""
    folder = tmp_path_factory.mktemp("project")
    notebook = new_notebook(cells=[*map(new_code_cell, CELLS)])
    NotebookClient(notebook, resources={"metadata": {"path": str(folder)}}).execute()
    nbformat.write(notebook, folder / "mine.ipynb")
    (folder / "later").touch()
    report = run_pytest(folder, "--nbval", "--nbval-current-env")
    _, *parts = re.split(r"_ mine.ipynb::Cell (\d+) _", report)
    assert parts, report
    return {CELLS[int(n)]: text for n, text in zip(parts[::2], parts[1::2], strict=True)}


@pytest.mark.parametrize("cell", CHANGED)
def test_a_change_out_of_view_fails_and_is_named(failures, cell):
    kinds = re.search(r"What changed in the whole result: (.*)\.", failures[cell])[1]
    assert sorted(kinds.split(", ")) == CHANGED[cell].split(", ")


def test_another_kind_of_tap_fails(failures):
    assert "What changed in the whole result: windows." in failures[OTHER_KIND]


def test_a_last_bit_fails_nothing(failures):
    assert not {cell: failures[cell] for cell in SAME if cell in failures}


def test_a_pool_that_is_too_large_does_not_pass(failures):
    assert "The outputs were not compared" in failures[TOO_LARGE]


def same(first, second):
    return plugin._same(*(fingerprint(values=[x])["values"] for x in (first, second)))


@pytest.mark.parametrize("size", [1, 17, 768, 100_000])
@pytest.mark.parametrize(
    ("dtype", "unit"), [("float32", 1e-30), ("float32", 1), ("float64", 1e200)]
)
def test_any_one_float_is_seen_and_no_last_bit_is(size, dtype, unit):
    rng = np.random.default_rng(size)
    x = (rng.standard_normal(size) * unit).astype(dtype)
    x[1:2] *= 1e7  # a huge value hides nothing
    for _ in range(20):
        assert same(x, np.nextafter(x, rng.choice([-np.inf, np.inf], size).astype(dtype)))
        changed, at = x.copy(), rng.integers(size)
        changed[at] += 1e-3 * (abs(x[at]) + unit)
        assert not same(x, changed)
        changed[at] = rng.choice([np.nan, np.inf])
        assert not same(x, changed)
        assert same(changed, changed.copy())
    for other in 2 * x, -x, x.reshape(1, -1), np.roll(x, 1) if size > 1 else x * 0:
        assert not same(x, other)


@pytest.mark.parametrize("dead_channels", [5, 7])
def test_a_last_bit_is_not_seen_where_most_outputs_are_zero(dead_channels):
    rng, pool = np.random.default_rng(0), qv.Pool(2)
    for _ in range(10):
        x = rng.standard_normal((1, 10, 16, 16)).astype("float32")
        nudged = np.nextafter(x, rng.choice(np.float32([-np.inf, np.inf]), x.shape))
        x[:, :dead_channels] = nudged[:, :dead_channels] = 0
        assert same(qv.avg_pool(x, pool), qv.avg_pool(nudged, pool))
        nudged[0, 0, 0, 0] = 1e-3
        assert not same(qv.avg_pool(x, pool), qv.avg_pool(nudged, pool))


def test_the_fingerprints_that_notebooks_hold_keep_their_form():
    found = fingerprint(a=[np.arange(3, dtype="uint8"), "words", np.float32([0, 1.5, np.nan])])
    assert found == {
        "a": [
            "8b80dc0799bfbc3b",
            "dba36bffa5cab0f9",
            "1f440ef009f9f594 8.0e-06 0.4054651 0.9914630",
        ]
    }


def test_a_whole_number_in_the_text_has_no_tolerance():
    outputs = []
    for name in "n=2000", "n=2001":
        plot = lessons.line_plot([1, 2], {name: [1, 2]}, xlabel="x", ylabel="y")
        data, metadata = plot._repr_mimebundle_()
        outputs.append({"data": data, "metadata": metadata})
    assert "+ n=2001: 1.00 2.00" in plugin._changes(*outputs, sanitize=str)


def test_a_text_that_leaves_something_out_says_so():
    x, pool = np.ones((1, 3, 16, 16)), qv.Pool(2, 1)
    plot = lessons.line_plot([1, 2], {"a": [0.001, 1]}, xlabel="x", ylabel="y")
    row = lessons.side_by_side({"a": lessons.photograph()})
    for result in qv.explore(x, pool), qv.compare(x, pool), qv.atlas(), plot, row:
        assert "\nShown here: " in repr(result)
    assert "Shown here" not in repr(qv.compare([1, 2, 3], pool))


def test_another_project_is_left_alone(tmp_path):
    (tmp_path / "conftest.py").write_text("""
import sys, pytest
EARLY = {name.partition(".")[0] for name in sys.modules} & {"numpy", "tqdm", "qpool_viz"}

class Mine(pytest.Item):
    def compare_outputs(self):
        return "mine"

    def runtest(self):
        assert self.compare_outputs() == "mine"
        assert not EARLY
        assert self.config.pluginmanager.has_plugin("qpool_viz")

class File(pytest.File):
    def collect(self):
        yield Mine.from_parent(self, name="mine")

def pytest_collect_file(file_path, parent):
    return File.from_parent(parent, path=file_path) if file_path.suffix == ".py" else None
""")
    assert "1 passed" in run_pytest(tmp_path)
