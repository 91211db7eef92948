from importlib.util import find_spec
from pathlib import Path

import pytest
from recordings import DATA, REPORTS, has_plain_output, mismatch, read_rows

import qpool_viz as qv
from qpool_viz._dialects.catalogue import CURRENT
from qpool_viz._tools.live import recorder
from qpool_viz._tools.live import verify as live
from qpool_viz._tools.live.recorder import ask, questions
from qpool_viz._tools.live.targets import RUNTIMES, TARGETS
from qpool_viz._tools.live.verify import verdict, verify

QUESTION = ("id", "dialect", "layout", "dtype", "input", "pool", "quant", "out_quant")


def totals(printed):
    [line] = (line for line in printed.splitlines() if line.startswith("total"))
    return dict(zip(live.VERDICTS, map(int, line.split()[1:]), strict=True))


def test_every_dialect_of_today_has_a_target():
    assert list(TARGETS) == [dialect.name for dialect in CURRENT]


def test_cases_depend_only_on_the_seed():
    assert questions("tvm", 5, seed=1) == questions("tvm", 9, seed=1)[:5]
    assert questions("tvm", 1, seed=1)[0]["input"] != questions("tvm", 1, seed=2)[0]["input"]


def test_verdicts():
    row = REPORTS["q-pad-torch"]
    question = {key: row[key] for key in QUESTION}
    assert verdict(row) == "equal"
    assert verdict(row | {"dialect": "pytorch-before-28260"}) == "differ"
    assert verdict(row | {"dialect": "litert"}) == "differ"
    assert verdict(row | {"dialect": "openvino"}) == "not modelled"
    assert verdict(question | {"refused": "no"}) == "differ"
    assert verdict(question | {"hazard": "crashed"}) == "differ"
    assert verdict(question | {"refused": "no", "dialect": "litert"}) == "both refuse"
    assert verdict(question | {"skipped": "no AVX-512"}) == "skipped"


def test_verify_records_rows_and_never_overwrites(tmp_path, capsys):
    assert verify(["onnx"], 40, 1, tmp_path)
    counts = totals(capsys.readouterr().out)
    assert sum(counts.values()) == 40
    assert counts["differ"] == counts["skipped"] == 0
    assert counts["equal"] > 20

    path = tmp_path / "onnx-reference-s1.jsonl.gz"
    rows = read_rows(path)
    assert len(rows) == 40
    assert not any(map(mismatch, rows))
    assert all(row.keys() >= {*QUESTION, "recorded_on"} for row in rows)
    assert {row.get("kind", "average") for row in rows} == {"average", "max", "adaptive"}
    with pytest.raises(qv.PoolError, match="exists already"):
        verify(["onnx"], 1, 1, tmp_path)
    assert read_rows(path) == rows


@pytest.mark.parametrize(
    ("answer", "column"), [({"output": [0]}, "differ"), ({"skipped": "old CPU"}, "skipped")]
)
def test_wrong_answers_or_none_are_no_pass(monkeypatch, capsys, answer, column):
    def runtime(dialect, rows):
        return [row | {"recorded_on": "a mock"} | answer for row in rows]

    monkeypatch.setattr(live, "ask", runtime)
    assert not verify(["onnx"], 5, 1, None)
    assert totals(capsys.readouterr().out)[column] >= 4  # a case may be one that is not modelled


def test_bad_requests(monkeypatch):
    with pytest.raises(qv.PoolError, match="Did you mean 'pytorch'"):
        verify(["torch"], 1, 0, None)
    with pytest.raises(qv.PoolError, match="1 or more"):
        verify(["onnx"], 0, 0, None)
    with pytest.raises(qv.PoolError, match="Cannot record into"):
        verify(["onnx"], 1, 0, Path(__file__))
    monkeypatch.setattr(live, "find_spec", lambda module: None)
    with pytest.raises(qv.PoolError, match="tvm is not installed"):
        verify(["tvm"], 1, 0, None)
    with pytest.raises(qv.PoolError, match="No runtime is installed"):
        verify(None, 1, 0, None)


def test_a_crash_costs_one_case():
    question = {key: REPORTS["same-dilated"][key] for key in QUESTION}
    answers = list(ask("onnx-reference", [question, question | {"pool": None}, question]))
    assert [verdict(answers[0]), verdict(answers[2])] == ["equal", "equal"]
    assert answers[1]["hazard"] == "crashed with exit status 1"


def test_a_child_that_dies_between_cases_costs_one_case(monkeypatch):
    children, start = [], recorder._start
    monkeypatch.setattr(recorder, "_start", lambda *a: children.append(start(*a)) or children[-1])
    question = {key: REPORTS["same-dilated"][key] for key in QUESTION}
    answers = ask("onnx-reference", [question] * 3)
    assert verdict(next(answers)) == "equal"
    children[0].kill()
    children[0].wait()
    assert [verdict(row) for row in answers] == ["differ", "equal"]


def test_a_dialect_is_skipped_without_the_package_that_builds_its_models(monkeypatch, capsys):
    monkeypatch.setattr(live, "find_spec", lambda module: module == "tflite_micro")
    assert not verify(None, 5, 0, None)
    assert "skipped: it needs litert" in capsys.readouterr().out


def test_one_dialect_that_matches_does_not_pass_for_one_that_was_skipped(monkeypatch, capsys):
    monkeypatch.setattr(live, "find_spec", lambda module: module in ("onnx", "tflite_micro"))
    assert not verify(None, 5, 0, None)
    printed = capsys.readouterr().out
    assert totals(printed)["equal"]
    assert "Every case was skipped for tflite-micro" in printed


@pytest.mark.parametrize("dialect", TARGETS)
def test_installed_runtime_repeats_its_recordings(dialect):
    target = TARGETS[dialect]
    if not all(find_spec(RUNTIMES[name]) for name in (target.runtime, target.needs) if name):
        pytest.skip(f"{target.runtime} is not installed")
    asked = []
    for path in DATA.glob(f"recordings/**/{dialect}.jsonl.gz"):
        recorded = [row for row in read_rows(path) if has_plain_output(row)][:6]
        asked += [{key: row[key] for key in row if key != "output"} for row in recorded]
    assert set(map(verdict, ask(dialect, asked))) - {"skipped"} == {"equal"}
