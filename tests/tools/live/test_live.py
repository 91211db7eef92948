"""`qpool-viz verify`, on the installed runtimes and on mocks that misbehave."""

import re
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest
from mock_runtimes import install
from recordings import mismatch, read_rows

from qpool_viz.cli import main

pytestmark = pytest.mark.usefixtures("shared_bytecode")
COLUMNS = ("equal", "both refuse", "not modelled", "skipped", "differ")
QUESTION = ("id", "dialect", "layout", "dtype", "input", "pool", "quant", "out_quant")
PACKAGES = {
    "pytorch": "torch",
    "litert": "ai_edge_litert",
    "tflite-micro": "tflite_micro",
    "tosa": "tosa_tools",
    **{name: name for name in ("onnx", "onnxruntime", "openvino", "tvm", "tensorflow", "flax")},
}


@pytest.fixture
def verify(capsys):
    """Run the command, and return its exit status, its totals and all that it printed."""

    def run(*words):
        status, printed = main(["verify", *map(str, words)]), "".join(capsys.readouterr())
        totals = re.search(r"(?m)^total(.*)", printed)
        counts = totals and dict(zip(COLUMNS, map(int, totals[1].split()), strict=True))
        return status, counts, printed

    return run


def test_every_dialect_of_today_is_verified(verify, monkeypatch, tmp_path):
    page = (Path(__file__).parents[3] / "docs/runtimes.md").read_text("utf-8")
    table = page.partition("writes: current -->")[2].split("\n\n")[1]
    dialects = re.findall(r"(?m)^\| `([\w-]+)`", table)
    assert len(dialects) >= 17
    for package in PACKAGES.values():
        install(monkeypatch, tmp_path, package)
    for dialect in dialects:
        (taken := tmp_path / f"{dialect}-s0.jsonl.gz").touch()
        assert f"{taken} exists already" in verify("--record", tmp_path)[2]
        taken.unlink()


def test_rows_are_recorded_by_their_seed_and_never_overwritten(verify, tmp_path):
    def record(cases, seed, folder):
        found = verify("--runtimes", "onnx", "--cases", cases, "--seed", seed, "--record", folder)
        return *found, read_rows(folder / f"onnx-reference-s{seed}.jsonl.gz")

    status, counts, _, rows = record(40, 1, tmp_path)
    assert (status, sum(counts.values()), len(rows)) == (0, 40, 40)
    assert counts["differ"] == counts["skipped"] == 0
    assert (counts["equal"] > 20, counts["both refuse"] > 0) == (True, True)
    assert 0 < counts["not modelled"] <= sum("hazard" in row for row in rows)
    assert not any(map(mismatch, rows))
    assert all(row.keys() >= {*QUESTION, "recorded_on"} for row in rows)
    assert {row.get("kind", "average") for row in rows} == {"average", "max", "adaptive"}

    status, _, printed, kept = record(1, 1, tmp_path)
    assert (status, "exists already" in printed, repr(kept)) == (2, True, repr(rows))
    assert repr(record(5, 1, tmp_path / "fewer")[3]) == repr(rows[:5])
    assert record(1, 2, tmp_path)[3][0]["input"] != rows[0]["input"]


@pytest.mark.parametrize(
    ("body", "column"),
    [("raise ValueError", "differ"), ("raise ImportError", "skipped")],
)
def test_a_runtime_without_answers_is_no_pass(verify, monkeypatch, tmp_path, body, column):
    install(monkeypatch, tmp_path, "tensorflow", body)
    status, counts, _ = verify("--runtimes", "tensorflow", "--cases", 10)
    assert (status, counts[column] + counts["both refuse"]) == (1, 10)
    assert counts[column] > 5


def test_a_wrong_output_differs_even_where_the_dialect_refuses(verify, monkeypatch, tmp_path):
    install(monkeypatch, tmp_path, "tensorflow", "return np.ones((1, *[3] * (x.ndim - 2), 23))")
    status, counts, _ = verify(
        "--runtimes", "tensorflow", "--cases", 20, "--seed", 1, "--record", tmp_path
    )
    rows = [row for path in tmp_path.glob("*.gz") for row in read_rows(path)]
    answered = [row for row in rows if "output" in row and "hazard" not in row]
    assert (status, counts["equal"]) == (1, 0)
    assert counts["differ"] >= len(answered) > 10
    assert any("No output on axis" in mismatch(row) for row in answered)


@pytest.mark.parametrize(("death", "lost"), [("os._exit(1)", 0), ("os.close(0)", 1)])
def test_a_crash_during_or_between_cases_costs_one_case(verify, monkeypatch, tmp_path, death, lost):
    mark = repr(str(tmp_path / "has died"))
    body = f"os.path.exists({mark}) or (os.mkdir({mark}), {death}); return x"
    install(monkeypatch, tmp_path, "tensorflow", body)
    assert verify("--runtimes", "tensorflow", "--cases", 6, "--record", tmp_path)[0] == 1
    rows = read_rows(tmp_path / "tensorflow-s0.jsonl.gz")
    [crashed] = (at for at, row in enumerate(rows) if "hazard" in row)
    assert (rows[crashed]["hazard"], len(rows)) == ("crashed with exit status 1", 6)
    assert sum("output" in row for row in rows[:crashed]) == lost
    assert any("output" in row for row in rows[crashed:])


def test_a_runtime_that_does_not_start_is_quoted(verify, monkeypatch, tmp_path):
    install(monkeypatch, tmp_path, "tensorflow", "not Python at all")
    status, _, printed = verify("--runtimes", "tensorflow")
    assert (status, "tensorflow did not start: SyntaxError" in printed) == (2, True)


def test_bad_requests(verify, monkeypatch):
    def error(*words):
        status, _, printed = verify(*words)
        assert status == 2
        return printed

    assert "Did you mean 'pytorch'" in error("--runtimes", "torch")
    assert "1 or more" in error("--cases", 0)
    assert "Cannot record into" in error("--record", __file__)
    for package in PACKAGES.values():
        monkeypatch.setitem(sys.modules, package, None)
    assert "tvm is not installed" in error("--runtimes", "tvm")
    assert "No runtime is installed" in error()


def test_a_dialect_whose_models_cannot_be_built_is_no_pass(verify, monkeypatch, tmp_path):
    install(monkeypatch, tmp_path, "tflite_micro")
    monkeypatch.setitem(sys.modules, "ai_edge_litert", None)
    status, counts, printed = verify("--runtimes", "onnx", "tflite-micro", "--cases", 5)
    assert (status, counts["equal"] > 0) == (1, True)
    assert "skipped: it needs litert" in printed
    assert "Every case was skipped for tflite-micro" in printed


@pytest.mark.parametrize("runtime", sorted(PACKAGES.keys() - {"onnx"}))  # which ran above
def test_an_installed_runtime_matches_its_dialects(verify, runtime):
    if not find_spec(PACKAGES[runtime]):
        pytest.skip(f"{runtime} is not installed")
    status, _, printed = verify("--runtimes", runtime, "--cases", 12, "--seed", 1)
    assert status == 0, printed
