"""Everything that release 7ab7e68 offered keeps working. Never regenerate its record."""

import gzip
import hashlib
import json

import numpy as np
import pytest
import released
from recordings import DATA

import qpool_viz as qv

RECORD = json.loads((DATA / "released-7ab7e68.json").read_text(encoding="utf-8"))


def assert_accepts(now, then):
    """Old parameters keep their places and defaults, and new ones are optional."""
    assert [p for p in now if p in then] == then
    positional = [p for p in then if p[1] == "POSITIONAL_OR_KEYWORD"]
    assert now[: len(positional)] == positional
    assert all(p[2] != "required" for p in now if p not in then)


def test_names():
    assert set(RECORD["names"]) <= set(qv.__all__) & set(dir(qv))
    assert [name for name in qv.DIALECTS if name in RECORD["dialects"]] == list(RECORD["dialects"])


@pytest.mark.parametrize("name", RECORD["signatures"])
def test_arguments(name):
    assert_accepts(released.parameters(getattr(qv, name)), RECORD["signatures"][name])


def test_attributes_and_methods():
    things = released.objects()
    for name, then in RECORD["members"].items():
        now = released.members(things[name])
        assert then.keys() <= now.keys(), name
        for method in filter(then.get, then):
            assert_accepts(now[method], then[method])
    for name in ("Trace", "Comparison", "Diagnosis", "Rewrite", "Report", "Scan"):
        assert isinstance(things[name.lower()], getattr(qv, name))
    assert isinstance(things["report"].diagnosis, qv.Diagnosis)
    for name, controls in RECORD["controls"].items():
        assert set(controls) <= things[name].controls.keys()


@pytest.mark.parametrize("name", RECORD["dialects"])
def test_a_dialects_rules(name):
    assert RECORD["dialects"][name].items() <= released.rules_of(qv.DIALECTS[name]).items()


def test_what_every_dialect_rule_and_condition_does():
    then = RECORD["behaviour"]
    assert {name: released.behaviour_digest(released.variation(name)) for name in then} == then


@pytest.mark.parametrize("command", RECORD["flags"])
def test_flags(command):
    assert set(RECORD["flags"][command]) <= set(released.flags(command))


def test_stored_vectors_are_judged(tmp_path):
    stored = gzip.decompress((DATA / "stored" / "openvino-float32-1d.jsonl.gz").read_bytes())
    digest = RECORD["vectors"]["--dtype float32 --rank 1 --dialect openvino"]
    assert hashlib.sha256(stored).hexdigest() == digest
    rows = [json.loads(line) for line in stored.splitlines()]
    log = (f"{row['id']} {np.array(row['output'], float).ravel().tolist()}\n" for row in rows)
    (tmp_path / "vectors").write_bytes(stored)
    (tmp_path / "log").write_text("".join(log))
    report = released.printed("check", str(tmp_path / "vectors"), str(tmp_path / "log"))
    assert report.startswith(f"Passed: {len(rows)} cases run")


def test_scan_json():
    found, then = json.loads(released.scanned().to_json()), RECORD["scan"]
    [node] = found["nodes"]
    assert then.keys() <= found.keys()
    assert then["nodes"][0].keys() <= node.keys()
    assert then["nodes"][0]["pool"] == node["pool"]
    assert then["nodes"][0]["runtimes"][0].keys() <= node["runtimes"][0].keys()


def test_examples_and_exercises():
    explorer = qv.explore()
    assert set(RECORD["examples"]) <= set(explorer.controls["example"].options)
    assert {qv.grade(name, ...).status for name in RECORD["exercises"]} == {"not attempted"}
