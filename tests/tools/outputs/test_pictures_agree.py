"""A report and its picture give the same verdict, also after the picture is sent as a link."""

import re

import numpy as np
import pytest
from onnx_models import BYTES, INCEPTION, OVERHANG, PLAIN, model_of, qdq
from screen import scene

import qpool_viz as qv

P, Q = qv.Pool, qv.Quant


def pictured(explorer):
    """Return how many outputs differ in the explorer."""
    verdict = scene(explorer)["verdict"]
    assert scene(qv.explore(explorer.link))["verdict"] == verdict
    return counted(verdict)


def counted(text):
    return int(re.search(r"Outputs that differ: (\S+) of", text)[1].replace("none", "0"))


def forgets_the_zero_point(x, pool, quant, out_quant):
    return qv.avg_pool(x, pool, quant, out_quant).astype(float) - out_quant.zero_point


def returns_real_values(x, pool, quant, out_quant):
    return out_quant.dequantize(qv.avg_pool(x, pool, quant, out_quant))


def spoils_the_last_output(x, pool, quant, out_quant):
    y = qv.avg_pool(x, pool, quant, out_quant).astype(float) + 1
    y.flat[-1] += 5 * (y.size > 2)
    return y


def rounds_to_float16(x, pool, quant, out_quant):
    return qv.avg_pool(x, pool).astype(np.float16)


@pytest.mark.parametrize(
    ("kernel", "dtype", "tolerance"),
    [
        (forgets_the_zero_point, "uint8", 0),
        (returns_real_values, "uint8", 0),
        (spoils_the_last_output, "int8", 1),
        (spoils_the_last_output, "float32", 1.5),
        (rounds_to_float16, "float32", 0),
    ],
)
def test_check(kernel, dtype, tolerance):
    report = qv.check(kernel, dtype=dtype, rank=1, tolerance=tolerance)
    example = report.counterexample
    wrong = np.count_nonzero(abs(example.got - example.expected.astype(float)) > tolerance)
    assert wrong
    assert counted(report._repr_html_()) == counted(example._repr_html_()) == wrong
    assert pictured(report.diagnosis.explore()) == wrong


def test_diagnose_hands_on_its_tolerance():
    layer = P(2), Q(0.5, 0)
    found = qv.diagnose([10, 20, 30, 40], [16, 34], *layer, tolerance=1)
    assert found.nothing_wrong
    assert pictured(found.explore()) == 0
    assert "The tolerance of 1 code allows for 2 outputs" in scene(found.explore())["verdict"]
    assert pictured(qv.diagnose([10, 20, 30, 40], [16, 99], *layer, tolerance=1).explore()) == 1
    assert pictured(qv.diagnose([1, 2, 3, 4], [1.6, 3.4], P(2), tolerance=0.2).explore()) == 0


def test_diagnose_hands_on_its_precision():
    x = np.random.default_rng(0).standard_normal(64)
    printed = qv.diagnose(x, qv.avg_pool(x, P(4)).round(3), P(4))
    assert printed.nothing_wrong
    assert pictured(printed.explore()) == 0
    assert printed.precision in scene(printed.explore())["verdict"]


@pytest.mark.parametrize("quant", [None, Q(0.5, 3)])
def test_compare(quant):
    x = np.random.default_rng(0).integers(0, 256, (1, 2, 6, 6))
    found = qv.compare(x, P(3, 2, 1, ceil_mode=True), quant)
    assert len(found.groups) > 1
    for group in found.groups:
        if group.output.shape == found.groups[0].output.shape:
            assert pictured(found.explore(group.names[-1])) == group.differs.sum()


@pytest.mark.parametrize("settings", [PLAIN, INCEPTION, OVERHANG])
def test_scan(settings):
    model = model_of(*qdq(**settings), shape=(1, 3, 6, 6), **BYTES)
    dialects = ["onnxruntime", "openvino", qv.Dialect("mine", rounding="down")]
    found = qv.scan(model, dialects=dialects)
    verdicts = found.nodes[0].runtimes
    assert [verdict.status for verdict in verdicts] == ["runs"] * 3
    for verdict in verdicts:
        assert bool(pictured(found.explore(0, verdict.runtime))) == verdict.departs


def test_scan_shows_an_input_on_which_a_small_difference_appears():
    """The mean of random codes lies near real zero, where a wrong divisor changes little."""
    settings = {"kernel_shape": [40, 40], "pads": [0, 0, 1, 0], "count_include_pad": 1}
    model = model_of(*qdq(**settings), shape=(1, 1, 39, 40), **BYTES)
    found = qv.scan(model, dialects=qv.Dialect("mine", padding_counts="never"))
    assert not found.passed
    assert pictured(found.explore())
