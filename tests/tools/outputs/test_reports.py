"""Each question from a public thread, answered in at most three lines."""

from types import SimpleNamespace

import numpy as np
import pytest
from recordings import REPORTS, arguments, recorded_output

import qpool_viz as qv


@pytest.fixture
def r(request):
    """The report that the test is named after. `y` is the recorded output."""
    row = REPORTS[request.node.name.removeprefix("test_").replace("_", "-")]
    x, pool, quant, out_quant = arguments(row)
    return SimpleNamespace(x=x, pool=pool, quant=quant, out_quant=out_quant, y=recorded_output(row))


def test_every_report_has_a_test():
    assert {f"test_{name.replace('-', '_')}" for name in REPORTS} <= globals().keys()


def test_pad_inception(r):
    ported = qv.avg_pool(r.x, r.pool.replace(count_include_pad=False))
    assert (
        qv.diagnose(r.x, ported, r.pool).matches[0].reason.startswith("count_include_pad is False")
    )


def test_pad_same_vs_explicit(r):
    found = qv.diagnose(r.x, r.y, qv.Pool(3, 1, 1), layout="NHWC")
    assert found.matches[0].reason == "count_include_pad is False, not True"


def test_pad_what_counts(r):
    assert qv.divisors(r.x.shape, r.pool, dialect="onnxruntime").tolist() == [[4]]


def test_ceil_div_1d(r):
    last = qv.trace(r.x, r.pool, at=(0, 0, -1), dialect="pytorch")
    assert "3 samples + 3 padding = 6 (1 overhang not counted)" in repr(last)


def test_ceil_div_nopad(r):
    found = qv.compare(r.x, r.pool, dialects=["pytorch", "onnx-reference"])
    assert found.groups[1].rules == ["overhang_counts"]


def test_ceil_shape_formula(r):
    assert "ceil mode drops the window that would start at 10" in repr(qv.explore(r.x, r.pool))


def test_ceil_shape_export(r):
    found = qv.compare(r.x, r.pool, dialects=["pytorch", "openvino"])
    assert found.groups[1].rules == ["ceil_last_window"]


def test_same_uneven(r):
    rewrite = qv.rewrite(r.x.shape, r.pool, source="onnxruntime", target="pytorch")
    assert rewrite.apply(r.x) == r.y


def test_same_stride2(r):
    assert qv.output_shape(r.x.shape, r.pool)[2:] == (np.ceil(5 / 2),) * 2


def test_same_dilated(r):
    found = qv.compare(r.x, r.pool, dialects=["onnx-reference", "onnxruntime"])
    assert "leaves dilation out of SAME padding" in found.groups[1].causes[0]


def test_valid_ceil(r):
    found = qv.diagnose(r.x, r.y, r.pool.replace(ceil_mode=False))
    assert found.matches[0].reason == "ceil_mode is True, not False"


def test_divisor_override(r):
    assert (qv.divisors(r.x.shape, r.pool, dialect="pytorch") == 5).all()


def test_q_pad_torch(r):
    assert qv.diagnose(r.x, r.y, r.pool, r.quant).nothing_wrong
    assert "pytorch-before-28260" not in qv.diagnose(r.x, r.y, r.pool, r.quant).runtimes


def test_q_round_away(r):
    first = qv.trace(r.x, r.pool, r.quant, at=(0, 0, 1, 0), dialect="litert", layout="NHWC")
    assert "-2.5, ties away from zero -> -3" in repr(first)


def test_q_round_fused(r):
    found = qv.compare(r.x, r.pool, r.quant, dialects=["onnxruntime", "onnxruntime-qlinear"])
    assert "adds the zero point, then rounds" in found.groups[1].causes[0]


def test_q_scale_differs(r):
    found = qv.diagnose(r.x, r.y, r.pool, r.quant, r.out_quant, layout="NHWC")
    assert "litert" in found.runtimes
    assert any("ignores out_quant" in match.reason for match in found.matches)
