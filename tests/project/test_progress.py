"""Slow work shows a bar on stderr, also where that is no terminal. Quick work prints nothing."""

import time

import pytest
from onnx_models import OVERHANG, model_of, pool

import qpool_viz as qv
from qpool_viz import _progress
from qpool_viz.cli import main


def off_by_one(*case):
    return qv.avg_pool(*case) ^ 1


WORK = {
    "check": lambda: qv.check(qv.avg_pool, rank=1),
    "shrink": lambda: qv.check(off_by_one, rank=1),
    "scan": lambda: qv.scan(model_of(pool())),
    "run": lambda: qv.scan(model_of(pool()), dialects="onnx-reference", run=True),
    "repair": lambda: qv.fix(model_of(pool(**OVERHANG)), targets="openvino"),
    "onnx-reference": lambda: main(["verify", "--runtimes", "onnx", "--cases", "3"]),
}


@pytest.mark.parametrize("label", WORK)
def test_work_shows_a_bar_only_after_the_delay(label, monkeypatch, capsys):
    monkeypatch.setattr(_progress, "DELAY", 600)
    WORK[label]()
    quick = capsys.readouterr()
    monkeypatch.setattr(_progress, "DELAY", 0)
    WORK[label]()
    slow = capsys.readouterr()
    assert quick.err == ""
    assert f"\r{label}: " in slow.err
    assert slow.out == quick.out


def test_a_slow_kernel_gets_a_bar(capsys):
    delays = [_progress.DELAY + 0.1]

    def kernel(*case):
        time.sleep(delays.pop() if delays else 0)
        return qv.avg_pool(*case)

    report = qv.check(kernel, rank=1)
    assert f" 1/{report.run} " in capsys.readouterr().err
