"""A scan passes no pool that does not run, and says each finding once."""

import numpy as np
import pytest
from onnx import TensorProto, helper
from onnx.helper import make_node
from onnx.numpy_helper import from_array
from onnx_models import (
    BYTES,
    INCEPTION,
    PLAIN,
    dq,
    model_of,
    node,
    one_pool,
    only,
    pad,
    pool,
    q,
    qlinear,
    value,
)

import qpool_viz as qv


@pytest.mark.parametrize(
    ("model", "reason"),
    [
        (one_pool("AveragePool", 29), "no opset after 28"),
        (one_pool("AveragePool", 6), "no AveragePool before opset 7"),
        (one_pool("AveragePool", 22, ir_version=15), "no IR version after 14"),
        (one_pool("MaxPool", 7, TensorProto.DOUBLE), "no float64 kernel"),
        (one_pool("MaxPool", 11, TensorProto.UINT8), "this opset does not define"),
        (one_pool("AveragePool", 9, ceil_mode=1), "this opset does not define"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_pool_that_onnxruntime_does_not_load_fails(model, reason):
    found = qv.scan(model)
    assert found.nodes[0].wrong_on == ("onnxruntime",)
    assert reason in str(found)
    assert reason in qv.fix(model, targets="onnxruntime").unfixed[0]


def test_a_type_is_never_guessed():
    expand = make_node("ExpandDims", ["x", "axis"], ["a"], domain="com.microsoft")
    model = model_of(expand, pool("a", "b"), node("Neg", "b"), kind=TensorProto.DOUBLE)
    model.graph.output[0].CopyFrom(helper.make_empty_tensor_value_info("y"))
    found = qv.scan(model)
    assert (found.passed, found.complete) == (False, False)
    assert "values of unknown type" in str(found)
    model.graph.value_info.append(value("b", kind=TensorProto.DOUBLE))
    assert qv.scan(model).nodes[0].wrong_on == ("onnxruntime",)


@pytest.mark.parametrize(
    "rest", [[dq("a", "b"), pool("b")], [dq("a", "b"), node("GlobalAveragePool", "b")]]
)
def test_a_pad_with_code_0_fails_an_average(rest):
    model = model_of(pad("x", "a"), *rest, **BYTES)
    [found] = qv.scan(model).nodes
    assert found.wrong_on == ("onnxruntime", "openvino", "tvm")
    assert not found.differs
    assert "should fill with the zero point" in qv.fix(model, targets="tvm").unfixed[0]
    assert only(pad("x", "a", "zero"), *rest, **BYTES).passed


def test_a_pad_with_code_0_fails_a_qlinear_pool_and_suits_a_max_pool():
    assert only(pad("x", "a"), qlinear("a", **PLAIN), dialects="onnxruntime", **BYTES).wrong_on
    maximum = dq("a", "b"), node("MaxPool", "b", "c", **PLAIN), q("c", "y")
    assert only(pad("x", "a"), *maximum, **BYTES).passed


def test_a_pad_with_a_computed_code_is_not_compared():
    found = only(q("one", "fill"), pad("x", "a", "fill"), dq("a", "b"), pool("b"), **BYTES)
    assert (found.wrong_on, found.complete) == ((), False)


def test_a_pass_says_that_only_pools_were_checked():
    found = qv.scan(model_of(pool()))
    assert "Only pools were checked" in str(found).splitlines()[0]
    assert "Only pools were checked" in found._repr_html_()


def test_the_pools_of_googlenet_pass_by_default():
    settings = {"kernel_shape": [3, 3], "ceil_mode": 1}
    nodes = [
        node("MaxPool", "x", "a", strides=[2, 2], **settings),
        node("MaxPool", "a", "y", pads=[1] * 4, **settings),
    ]
    model = model_of(*nodes, shape=(1, 192, 56, 56))
    assert qv.scan(model).passed
    assert not qv.scan(model, dialects="onnx-reference").complete


def test_a_finding_is_said_once_with_its_worst_figures():
    nodes, name = [], "x"
    for step, settings in enumerate([INCEPTION, PLAIN, INCEPTION, PLAIN, INCEPTION]):
        zero = make_node("Constant", [], [f"z{step}"], value=from_array(np.uint8(100 + step)))
        nodes += [zero, dq(name, f"a{step}", f"z{step}")]
        name = f"c{step}"
        nodes += [pool(f"a{step}", f"b{step}", f"p{step}", **settings), q(f"b{step}", name)]
    found = qv.scan(model_of(*nodes, shape=(1, 8, 32, 32), **BYTES))
    assert len(found.nodes) == 5
    for report in str(found), found._repr_html_():
        assert report.count("fills padding with code 0") == 1
        assert "p4 (AveragePool)" in report
        assert "holds for 2 more pools: p0, p2" in report
