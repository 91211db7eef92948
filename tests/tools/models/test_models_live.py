"""Scan and fix against the real ONNX Runtime and OpenVINO, which are skipped where absent.

QPOOL_VIZ_MODELS sets the number of random models, and `pytest -s` prints the counts.
"""

import itertools
import os
import sys
import tempfile
from collections import Counter
from importlib.util import find_spec

import numpy as np
import onnx
import pytest
from onnx import TensorProto
from onnx_models import (
    BYTES,
    CONSTANTS,
    INCEPTION,
    dq,
    model_of,
    one_pool,
    pad,
    pool,
    q,
    requantized,
    value,
)
from random_models import random_model

import qpool_viz as qv

TARGETS = ["onnxruntime", "openvino"]
pytestmark = pytest.mark.skipif(
    not all(map(find_spec, TARGETS)), reason="needs onnxruntime and openvino"
)


@pytest.fixture(autouse=True)
def _no_telemetry(monkeypatch):
    monkeypatch.setenv("ORT_DISABLE_TELEMETRY", "1")
    monkeypatch.setitem(sys.modules, "openvino.tools.ovc", None)  # importing it would start that


def on_onnxruntime(model, inputs, optimized=True):
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    if not optimized:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    return [session.run(None, {"x": x})[0] for x in inputs]


def on_openvino(model, inputs):
    import openvino

    settings = {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": 1}
    with tempfile.TemporaryDirectory() as folder:
        onnx.save(model, path := f"{folder}/model.onnx")
        compiled = openvino.compile_model(path, "CPU", settings)
    return [np.array(compiled(x)[0]) for x in inputs]


def real_outputs(model, inputs):
    """Return each target's outputs, or None if it refuses."""
    outputs = []
    for run in on_onnxruntime, on_openvino:
        try:
            outputs.append(run(model, inputs))
        except Exception:  # each runtime refuses with types of its own
            outputs.append(None)
    return outputs


def has_empty_window(node):
    samples = qv.Pool(**node.settings | {"count_include_pad": False})
    return not qv.divisors(node.shape, samples, layout=node.layout).all()


def check_model(seed):
    """Yield what happened to one model. Upper case marks a failure."""
    sample = random_model(seed)
    [node] = qv.scan(sample.model, dialects=TARGETS).nodes
    outputs = real_outputs(sample.model, sample.inputs)
    differ = not all(outputs) or not sample.agree(*outputs)
    yield "runtimes differ" if differ else "runtimes agree"
    if not node.complete:
        yield "not compared"
    elif differ and not node.differs:
        yield "FALSE ALL-CLEAR"
    if node.passed and not all(y and sample.agree(y, sample.intended) for y in outputs):
        yield "FALSE PASS"
    if node.differs and not differ:
        if possible := [v for v in node.runtimes if v.reason.startswith("if ")]:
            yield f"false alarm: {possible[0].runtime}, {possible[0].reason.partition(':')[0]}"
        else:
            yield (
                "false alarm: hidden by saturation or rounding"
                if sample.out_quant
                else "FALSE ALARM"
            )
    for target, found in zip(TARGETS, outputs, strict=True):
        verdicts = [verdict for verdict in node.runtimes if verdict.runtime == target]
        if any(verdict.status == "not modelled" for verdict in verdicts):
            continue
        if (found and found[0].shape) not in [verdict.output_shape for verdict in verdicts]:
            yield "WRONG SHAPE"
        is_right = found and sample.agree(found, sample.intended)
        if not (is_right or any(verdict.departs for verdict in verdicts)):
            yield "FALSELY CALLED RIGHT"

    fixed = qv.fix(sample.model, targets=TARGETS)
    if fixed.unfixed:
        yield "no intended result: a window has no samples" if has_empty_window(node) else "UNFIXED"
        return
    onnx.checker.check_model(fixed.model, full_check=True)
    if fixed.changes:
        yield "repaired"
        outputs = real_outputs(fixed.model, sample.inputs)
    right = all(found and sample.agree(found, sample.intended) for found in outputs)
    if not (right and sample.agree(*outputs)):
        yield "WRONG AFTER FIX"
    if not qv.scan(fixed.model, dialects=TARGETS).passed:
        yield "NO PASS AFTER FIX"


def test_random_models():
    first = int(os.environ.get("QPOOL_VIZ_FIRST_SEED", 0))
    seeds = range(first, first + int(os.environ.get("QPOOL_VIZ_MODELS", 150)))
    events = [(event, seed) for seed in seeds for event in check_model(seed)]
    counts = Counter(event for event, _ in events)
    print(*(f"\n{count:5} {event}" for event, count in sorted(counts.items())))
    assert [(event, seed) for event, seed in events if event.isupper()] == []
    assert counts["repaired"] > len(seeds) / 10
    assert counts["not compared"] < len(seeds) / 50


@pytest.mark.parametrize("is_inside_network", [False, True])
@pytest.mark.parametrize("zero", ["zero", "signed_zero"])
@pytest.mark.parametrize("channels", [3, 16])
def test_a_quantized_pool_with_open_sizes_is_repaired(channels, zero, is_inside_network):
    layer, quant = qv.Pool(3, 2, 1), qv.Quant(0.25, int(CONSTANTS[zero]))
    dtype = CONSTANTS[zero].dtype
    kind = TensorProto.FLOAT if is_inside_network else onnx.helper.np_dtype_to_tensor_dtype(dtype)
    first, last = "cd" if is_inside_network else "xy"
    nodes = [dq(first, "a", zero), pool("a", "b", **INCEPTION, strides=[2, 2]), q("b", last, zero)]
    if is_inside_network:
        nodes = [q("x", "c", zero), *nodes, dq("d", "y", zero)]
    model = model_of(*nodes, shape=(1, channels, "H", "W"), kind=kind, opset=19)
    model.graph.output[0].CopyFrom(value("y", [None] * 4, kind))
    sizes = (1, 1), (2, 3), (4, 4), (5, 5), (7, 12), (35, 35), (56, 17)
    rng = np.random.default_rng(0)
    codes = [rng.integers(0, 256, (1, channels, *size)).astype(dtype) for size in sizes]
    inputs = [quant.dequantize(x).astype("float32") for x in codes] if is_inside_network else codes

    def worst_errors(model):
        errors = []
        for outputs in real_outputs(model, inputs):
            found = [quant.quantize(y, dtype) for y in outputs] if is_inside_network else outputs
            gaps = (
                y.astype(int) - qv.avg_pool(x, layer, quant)
                for x, y in zip(codes, found, strict=True)
            )
            errors.append(max(abs(gap).max() for gap in gaps))
        return errors

    fixed = qv.fix(model, targets=TARGETS)
    assert fixed.unfixed == []
    assert worst_errors(model)[1] > 5
    assert worst_errors(fixed.model) == [0, 0]  # a mean of nine codes is never a tie


@pytest.mark.parametrize("op", ["AveragePool", "MaxPool"])
@pytest.mark.parametrize("kind", [TensorProto.UINT16, TensorProto.INT16])
def test_16_bit_codes_go_wrong_on_openvino_alone(kind, op):
    [found] = qv.scan(requantized(kind, op=op), dialects=TARGETS, run=True).nodes
    assert (found.wrong_on, found.complete) == (("openvino",), False)


def test_scan_knows_which_pools_onnxruntime_loads():
    ops = "AveragePool", "MaxPool", "GlobalAveragePool", "GlobalMaxPool"
    kinds = TensorProto.FLOAT, TensorProto.FLOAT16, TensorProto.DOUBLE, TensorProto.UINT8
    models = [one_pool(*each) for each in itertools.product(ops, range(1, 31), kinds)]
    for opset, op in itertools.product(range(6, 23), ops[:2]):
        models += [one_pool(op, opset, ceil_mode=1), one_pool(op, opset, dilations=[1, 1])]
    models += [one_pool("AveragePool", 22, ir_version=version) for version in range(3, 17)]
    for opset, op, kind in itertools.product(range(1, 18), ("ReduceMean", "ReduceMax"), kinds[:3]):
        models.append(one_pool(op, opset, kind, axes=[2, 3]))
    mispredicted = []
    for model in models:
        try:
            loads = on_onnxruntime(model, []) == []
        except Exception:
            loads = False
        if qv.scan(model, dialects="onnxruntime").passed != loads:
            mispredicted.append(onnx.printer.to_text(model))
    assert mispredicted == []


@pytest.mark.parametrize("options", [{"opset": 29}, {"opset": 6}, {"opset": 22, "ir_version": 15}])
def test_a_run_confirms_that_onnxruntime_refuses_a_version(options):
    found = qv.scan(one_pool("AveragePool", **options), dialects="onnxruntime", run=True)
    [verdict] = found.nodes[0].runtimes
    assert (verdict.measured.status, verdict.measured.as_predicted) == ("refuses", True)


def test_a_pad_with_code_0_darkens_the_border_on_both():
    model = model_of(pad("x", "a"), dq("a", "b"), pool("b"), **BYTES)
    for [y] in real_outputs(model, [np.full((1, 3, 4, 4), 128, np.uint8)]):  # real zeros
        assert y[0, 0, 0, 0] == -24
    assert qv.scan(model, dialects=TARGETS, run=True).nodes[0].wrong_on == tuple(TARGETS)


def test_onnxruntime_refuses_bfloat16():
    nodes = [onnx.helper.make_node("Cast", ["x"], ["a"], to=TensorProto.BFLOAT16), pool("a", "b")]
    model = model_of(*nodes, onnx.helper.make_node("Cast", ["b"], ["y"], to=TensorProto.FLOAT))
    refused, ran = real_outputs(model, [np.zeros((1, 3, 4, 4), np.float32)])
    assert (refused, len(ran)) == (None, 1)
    assert qv.scan(model, dialects=TARGETS).nodes[0].wrong_on == ("onnxruntime",)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("activations", ["QUInt8", "QInt8"])
def test_a_whole_quantized_network(tmp_path, activations):
    pytest.importorskip("onnxscript")
    inception = pytest.importorskip("inception")
    path, images = inception.quantized(tmp_path, activations), inception.images(8, seed=1)
    found, fixed = qv.scan(path, dialects=TARGETS, run=True), qv.fix(path, targets=TARGETS)
    assert (found.differs, found.complete, fixed.unfixed) == (True, True, [])
    assert "PREDICTION WAS WRONG" not in str(found)
    onnx.checker.check_model(fixed.model, full_check=True)
    assert qv.scan(fixed.model, dialects=TARGETS).passed

    constants = {tensor.name: tensor for tensor in fixed.model.graph.initializer}
    scale = onnx.numpy_helper.to_array(constants[fixed.model.graph.node[-1].input[1]])
    # Without its optimizations, ONNX Runtime follows the operators' definitions here.
    intended = on_onnxruntime(onnx.load(path), images, optimized=False)
    before, after = (
        [
            y and round(np.abs(np.subtract(y, intended)).max() / scale)
            for y in real_outputs(model, images)
        ]
        for model in (onnx.load(path), fixed.model)
    )
    print(f"\nworst error of the logits in codes on {TARGETS}: {before} before, {after} after")
    assert before[1] > 5
    assert max(after) <= 2  # each layer may round one code apart, and that adds up
