"""What each runtime's importer and optimizer do. Where a runtime is installed, it confirms them."""

from importlib.util import find_spec

import numpy as np
import pytest
from mock_runtimes import install
from onnx import AttributeProto, TensorProto
from onnx.helper import make_node
from onnx.reference import ReferenceEvaluator
from onnx_models import (
    BYTES,
    DROPS,
    INCEPTION,
    OVERHANG,
    PLAIN,
    dq,
    in_function,
    model_of,
    node,
    only,
    pad,
    pool,
    q,
    qdq,
    qlinear,
    verdicts,
)

import qpool_viz as qv

pytestmark = pytest.mark.usefixtures("shared_bytecode")
FIVE = {"shape": (1, 3, 5, 5)}
DILATED_SAME = {"kernel_shape": [2, 2], "dilations": [2, 2], "auto_pad": "SAME_UPPER"}
UNPADDED = {"kernel_shape": [3, 3]}


def with_relu(zero):
    nodes = dq("x", "a"), pool("a", "b", **OVERHANG), node("Relu", "b", "c"), q("c", "y", zero)
    return model_of(*nodes, **BYTES)


def per_channel():
    reader = make_node("DequantizeLinear", ["x", "scales", "zeros"], ["a"])
    return model_of(reader, pool("a", "b"), q("b", "y"), **BYTES)


MODELS = {
    "inception": model_of(*qdq(**INCEPTION), **BYTES),
    "inception in ceil mode": model_of(*qdq(**INCEPTION, ceil_mode=1), **BYTES),
    "dropped average": model_of(pool(**DROPS), **FIVE),
    "dropped max": model_of(node("MaxPool", **DROPS), **FIVE),
    "relu that the range implies": with_relu("code_zero"),
    "relu that matters": with_relu("zero"),
    "second consumer": model_of(*qdq(**OVERHANG), node("Neg", "b", "c"), **BYTES),
    "int8 in, reals out": model_of(
        *(dq("x", "a", "signed_zero"), pool("a", "b", **OVERHANG)),
        *(q("b", "c", "signed_zero"), dq("c", "y", "signed_zero")),
        kind=TensorProto.INT8,
    ),
    "float64": model_of(pool(), kind=TensorProto.DOUBLE),
    "float16": model_of(pool(**OVERHANG), kind=TensorProto.FLOAT16),
    "qlinear": model_of(qlinear(**PLAIN), **BYTES),
    "channels last": model_of(qlinear(channels_last=1, **PLAIN), shape=(1, 4, 6, 3), **BYTES),
    "dilated same": model_of(pool(**DILATED_SAME), **FIVE),
    "explicit pad": model_of(
        dq("x", "p"), pad("p", "a"), pool("a", "b", **UNPADDED), q("b", "y"), **BYTES
    ),
    "per channel": per_channel(),
    "function": in_function(pool(), {"ceil_mode": AttributeProto.INT}, {"ceil_mode": 1}),
}
# A model and a runtime, then the dialect that it comes to, its output, and whether that is wrong.
EXPECTED = [
    ("inception", "openvino", "openvino-qdq", (1, 3, 4, 4), True),
    ("inception", "onnxruntime", "onnxruntime-qlinear", (1, 3, 4, 4), False),
    ("inception", "tvm", "tvm", (1, 3, 4, 4), False),
    ("inception in ceil mode", "openvino", "openvino-qdq", (1, 3, 4, 4), False),
    ("dropped average", "openvino", "openvino-ceil-torch", (1, 3, 3, 3), False),
    ("dropped max", "openvino", "openvino", (1, 3, 4, 4), True),
    ("dropped max", "onnxruntime", "onnxruntime", (1, 3, 3, 3), False),
    ("relu that the range implies", "onnxruntime", "onnxruntime-qlinear", (1, 3, 3, 3), True),
    ("relu that matters", "onnxruntime", "onnxruntime", (1, 3, 3, 3), False),
    ("second consumer", "onnxruntime", "onnxruntime", (1, 3, 3, 3), False),
    ("int8 in, reals out", "onnxruntime", "onnxruntime", (1, 3, 3, 3), False),
    ("float64", "onnxruntime", "onnxruntime", None, True),
    ("float16", "openvino", "openvino-ceil-torch", (1, 3, 3, 3), True),
    ("qlinear", "tvm", "tvm", None, True),
    ("qlinear", "onnx-reference", "onnx-reference", None, True),
    ("qlinear", "openvino", "openvino", (1, 3, 2, 2), True),
    ("channels last", "onnxruntime", "onnxruntime-qlinear", (1, 2, 3, 3), False),
    ("channels last", "openvino", "openvino", (1, 4, 3, 1), True),
    ("dilated same", "tvm", "tvm", (1, 3, 4, 4), True),
    ("explicit pad", "openvino", "openvino-qdq", (1, 3, 4, 4), True),
    ("per channel", "onnxruntime", "onnxruntime-qlinear", None, True),
    ("function", "onnxruntime", "onnxruntime", (1, 3, 3, 3), False),
    ("function", "openvino", "openvino", None, True),
    ("function", "tvm", "tvm", None, True),
]


@pytest.mark.parametrize(("name", "runtime", "dialect", "shape", "departs"), EXPECTED)
def test_routes(name, runtime, dialect, shape, departs):
    is_installed = runtime != "onnx-reference" and find_spec(runtime) is not None
    [found] = qv.scan(MODELS[name], dialects=runtime, run=is_installed).nodes
    [verdict] = found.runtimes
    assert (verdict.dialect, verdict.output_shape, verdict.departs) == (dialect, shape, departs)
    if is_installed and name not in ("per channel", "explicit pad"):  # these are not run
        assert verdict.measured.as_predicted, verdict.measured


def test_a_pool_is_not_measured_without_a_pad_that_matters():
    [found] = qv.scan(MODELS["explicit pad"], dialects="openvino", run=True).nodes
    assert "depends on the Pad" in found.runtimes[0].measured.reason


def test_the_size_of_openvinos_padding_error():
    [found] = qv.scan(MODELS["inception"]).nodes
    verdict = verdicts(found)["openvino"]
    assert found.differences == ("values",)
    assert "fills padding with code 0" in verdict.reason
    # Five of a corner's nine taps are padding: 128 × 5 / 9 is 71.1 codes, each of 0.25.
    assert (verdict.share, verdict.worst_codes, verdict.worst_real) == (0.75, 72, 18.0)


def test_a_route_that_the_file_does_not_decide_gives_both_outcomes():
    flip = node("Transpose", "t", "a", perm=[0, 1, 3, 2])
    nodes = dq("x", "t"), flip, pool("a", "b", **OVERHANG), q("b", "y")
    first, second = only(*nodes, dialects="onnxruntime", **BYTES).runtimes
    assert (first.reason.partition(":")[0], first.departs) == ("if the optimizer fuses it", True)
    assert (second.reason.partition(":")[0], second.departs) == ("otherwise", False)


def test_naming_the_fused_dialect_too_turns_fusion_off_in_the_plain_one():
    names = ["onnxruntime", "onnxruntime-qlinear"]
    found = only(*qdq(**OVERHANG), dialects=names, **BYTES)
    assert ([v.dialect for v in found.runtimes], found.differences) == (names, ("divisor",))


@pytest.mark.parametrize("runtime", ["tvm", "openvino", "onnxruntime"])
def test_a_renamed_copy_behaves_as_its_original(runtime):
    copy = qv.DIALECTS[runtime].replace(name="mine")
    for model in MODELS.values():
        [own], [copied] = (qv.scan(model, dialects=each).nodes for each in (runtime, copy))
        assert [(v.status, v.output_shape, v.reason, v.share) for v in own.runtimes] == [
            (v.status, v.output_shape, v.reason, v.share) for v in copied.runtimes
        ]


@pytest.mark.parametrize(
    ("defaults", "given", "kernel"),
    [
        ({"kernel_shape": [2, 2]}, {}, (2, 2)),
        ({"kernel_shape": [2, 2]}, {"kernel_shape": [3, 1]}, (3, 1)),
        ({}, {"kernel_shape": [3, 3]}, (3, 3)),
    ],
)
def test_a_functions_kernel_may_be_a_default_or_given(defaults, given, kernel):
    model = in_function(
        node("AveragePool"), {"kernel_shape": AttributeProto.INTS}, defaults, **given
    )
    assert qv.scan(model).nodes[0].pool.kernel_size == kernel


def test_a_default_reaches_a_pool_through_a_function_that_passes_nothing_on():
    model = in_function(pool(), {"ceil_mode": AttributeProto.INT}, {"ceil_mode": 1})
    outer = in_function(node("Pool", domain="local"), {"ceil_mode": AttributeProto.INT}, {})
    outer.functions[0].name = model.graph.node[0].op_type = "Outer"
    model.functions.extend(outer.functions)
    assert qv.scan(model).nodes[0].pool.ceil_mode


def test_run_shows_measured_beside_predicted():
    found = qv.scan(model_of(pool(**OVERHANG)), dialects=["onnx-reference", "ideal"], run=True)
    reference, ideal = found.nodes[0].runtimes
    assert (reference.measured.as_predicted, reference.measured.share) == (True, reference.share)
    assert ideal.measured.status == "not run"
    assert "1 prediction confirmed by running; 1 not run, on ideal" in str(found)


@pytest.fixture
def on_mock(monkeypatch, tmp_path):
    """Scan and run a model on an OpenVINO whose every pool runs one line of Python."""

    def run(model, body):
        install(monkeypatch, tmp_path, "openvino", body)
        return qv.scan(model, dialects="openvino", run=True)

    return run


@pytest.mark.parametrize("body", ["return x[..., ::2, ::2]", "os._exit(7)"])
def test_a_wrong_prediction_is_reported_as_ours(on_mock, body):
    found = on_mock(model_of(pool()), body)
    assert "OUR PREDICTION WAS WRONG on 1" in str(found)
    assert ("crashed with exit status 7" in str(found)) == ("exit" in body)
    assert (found.differs, found.passed) == (True, False)


def test_a_right_result_does_not_confirm_a_predicted_bug(on_mock):
    found = on_mock(MODELS["qlinear"], "return qv.avg_pool(x, qv.Pool(2), qv.Quant(0.25, 128))")
    assert "1 run neither confirmed nor refuted a prediction" in str(found)


@pytest.mark.parametrize(("function", "verdict"), [("avg", "FAILED"), ("max", "INCOMPLETE")])
def test_a_run_that_is_wrong_fails_a_pool_that_is_not_modelled(on_mock, function, verdict):
    with_indices = model_of(make_node("MaxPool", ["x"], ["v", "y"], **PLAIN))
    settings = "qv.Pool(2)" if function == "avg" else "qv.MaxPool(2)"
    assert str(on_mock(with_indices, f"return qv.{function}_pool(x, {settings})")).startswith(
        verdict
    )


def test_float16_rounding_passes_a_run():
    model = model_of(pool(**UNPADDED), kind=TensorProto.FLOAT16)
    assert qv.scan(model, dialects="onnx-reference", run=True).passed


def test_the_reference_fails_on_an_int8_max_pool_with_stride_1():
    model = model_of(node("MaxPool", **UNPADDED), kind=TensorProto.INT8)
    assert qv.scan(model, dialects="onnx-reference").nodes[0].wrong_on == ("onnx-reference",)
    with pytest.raises(ValueError, match="NaN"):
        ReferenceEvaluator(model).run(None, {"x": np.zeros((1, 3, 4, 4), np.int8)})


def test_rewrite_knows_that_openvino_pools_codes_by_other_rules():
    [caveat] = qv.rewrite((4, 4), qv.Pool(3, 1, 1), source="pytorch", target="openvino").caveats
    assert "target='openvino-qdq'" in caveat


def test_an_empty_window_is_nan_in_blocks_of_channels():
    empty = pool(kernel_shape=[2, 2], dilations=[3, 3], pads=[1] * 4)
    for channels, departs in (3, [True]), (16, [False, True]):
        found = only(empty, shape=(1, channels, 2, 2), dialects="onnxruntime")
        assert [verdict.departs for verdict in found.runtimes] == departs


def test_blocks_of_channels_accept_negative_same_padding():
    cropping = node("MaxPool", kernel_shape=[2, 3], strides=[3, 2], auto_pad="SAME_LOWER")
    for channels, statuses in (3, ["refuses"]), (16, ["runs", "refuses"]):
        found = only(cropping, shape=(1, channels, 6, 8), dialects="onnxruntime")
        assert [verdict.status for verdict in found.runtimes] == statuses
