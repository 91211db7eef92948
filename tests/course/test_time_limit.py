"""`grade` stops an endless loop, and nothing else."""

import subprocess
import sys
import time

import pytest
from endless_loops import ENDLESS

import qpool_viz as qv

DOUBLE = qv.Exercise(lambda n: 2 * n, [1, 2], time_limit=0.2)


def test_every_kind_of_endless_loop_is_stopped():
    """In a process of its own, so that a failure does not hang the tests."""
    script = f"""
import numba, qpool_viz as qv
double = qv.Exercise(lambda n: 2 * n, [1, 2], time_limit=0.2)
for name, source in {ENDLESS!r}.items():
    exec(source, names := dict(njit=numba.njit))
    message = qv.grade(double, names["answer"]).message
    print(name, "never ends" in message and len(message.splitlines()) < 50, flush=True)
"""
    printed = subprocess.check_output([sys.executable, "-c", script], text=True, timeout=60)
    assert printed.splitlines() == [f"{name} True" for name in ENDLESS]


def test_the_feedback_has_the_first_input_and_a_line_of_the_loop():
    calls = []

    def centre(total, samples, divisor, zero_point):
        calls.append(total)
        end = time.monotonic() + 20
        while time.monotonic() < end: total -= zero_point  # noqa: E701  # fmt: skip

    grade = qv.grade("kernel.zero_point", centre)
    assert grade.status == "wrong"
    assert "zero_point=128, your function was stopped, because it was still running" in repr(grade)
    assert ": while time.monotonic() < end" in repr(grade)
    assert calls == [535]


def slow(pauses):
    def answer(n):
        for pause in pauses:
            time.sleep(pause)
        return 2 * n

    return answer


@pytest.mark.parametrize("pauses", [[0] * 20 + [1000] + [0] * 20, [1000, 1000], [0.1] * 10])
def test_a_right_answer_may_wait_for_a_compiler_or_a_slow_machine(pauses, monkeypatch):
    clock = []
    monkeypatch.setattr(time, "sleep", clock.append)
    monkeypatch.setattr(time, "monotonic", lambda: sum(clock))
    assert qv.grade(qv.Exercise(lambda n: 2 * n, range(9)), slow(pauses))


def test_a_teacher_may_lift_the_limit():
    assert not qv.grade(DOUBLE, slow([0.01] * 40))
    assert qv.grade(qv.Exercise(lambda n: 2 * n, [1, 2], time_limit=None), slow([0.01] * 40))


def test_a_debuggers_trace_function_comes_back():
    def debugger(frame, event, argument):
        return None

    earlier = sys.gettrace()
    sys.settrace(debugger)
    try:
        assert not qv.grade(DOUBLE, slow([0.01] * 40))
        assert sys.gettrace() is debugger
    finally:
        sys.settrace(earlier)
