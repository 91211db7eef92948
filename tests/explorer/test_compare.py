import numpy as np
import pytest

import qpool_viz as qv

X, POOL = [6, 12, 18, 24], qv.Pool(3, 2, 1, ceil_mode=True)


def test_groups_marks_causes_and_refusals():
    found = qv.compare(X, POOL)
    agreeing, others = found.groups
    assert {"ideal", "pytorch", "onnxruntime", "tvm"} <= set(agreeing.names)
    assert others.names == ["onnx-reference", "openvino", "openvino-ceil-torch"]
    assert others.output.tolist() == [6, 18, 8]
    assert others.differs.tolist() == [False, False, True]
    assert others.rules == ["overhang_counts"]
    assert isinstance(found.refusals["litert"], qv.Refused)
    assert "litert refuses" in repr(found)
    assert not found.agree


def test_the_default_is_todays_runtimes_that_take_the_type():
    found = qv.compare(np.int16([1, 2]), qv.Pool(2), qv.Quant(1, 0))
    assert {"ideal", "litert"} <= set(found.outputs)
    assert not {"openvino", "pytorch", "acl-before-1319"} & {*found.outputs, *found.refusals}


def test_a_different_shape_is_explained():
    found = qv.compare(
        [2, 4, 6], qv.Pool(2, 2, 1, ceil_mode=True), dialects=["pytorch", "openvino"]
    )
    assert found.groups[1].rules == ["ceil_last_window"]
    assert "shape (3,), not (2,)" in repr(found)


def test_a_large_output_is_summarised_and_opens_at_the_first_difference():
    found = qv.compare(np.ones((1, 3, 40, 40)), POOL, dialects=["pytorch", "openvino"])
    assert "123 differ, first at [0, 0, 0, 20]" in repr(found)
    assert found.explore().at == (0, 0, 0, 20)


def test_a_dialects_name_stays_text():
    named = qv.DIALECTS["openvino"].replace(name="<img src=x>")
    assert "<img" not in qv.compare(X, POOL, dialects=["ideal", named])._repr_html_()


def test_no_dialects_is_an_error():
    with pytest.raises(qv.PoolError, match="at least one"):
        qv.compare(X, POOL, dialects=[])


def test_a_runtime_that_gives_no_output_does_not_agree():
    assert qv.compare(X, POOL, dialects=["pytorch", "tvm"]).agree
    assert not qv.compare(X, POOL, dialects=["pytorch", "tvm", "litert"]).agree
    assert qv.compare(X, qv.Pool(2)).agree
    alone = qv.compare(X, qv.Pool(2, dilation=2, divisor_override=3))
    assert list(alone.outputs) == ["ideal"]
    assert not alone.agree
