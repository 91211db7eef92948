import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper
from onnx.reference import ReferenceEvaluator
from onnx_models import BYTES, DROPS, INCEPTION, OVERHANG, model_of, node, pool, qdq, value
from random_models import random_model
from test_importers import MODELS

import qpool_viz as qv
from qpool_viz.cli import main

TARGETS = ["onnxruntime", "openvino"]


def ops(model):
    return [each.op_type for each in model.graph.node if each.op_type != "Constant"]


def assert_clean(model, targets=TARGETS):
    found = qv.scan(model, dialects=[*targets, "ideal"])
    assert (found.differs, found.complete) == (False, True), found


@pytest.mark.parametrize("seed", range(40))
def test_random_models_keep_their_intended_result(seed):
    """The reference evaluator is a target here, so it can run the result."""
    sample, targets = random_model(seed), [*TARGETS, "onnx-reference"]
    before = sample.model.SerializeToString()
    fixed = qv.fix(sample.model, targets=targets)
    assert sample.model.SerializeToString() == before
    onnx.checker.check_model(fixed.model, full_check=True)
    if fixed.unfixed:  # the evaluator's own max pool is not modelled with padding
        assert "onnx-reference is not modelled" in fixed.unfixed[0]
        return
    assert_clean(fixed.model, targets)
    assert not qv.fix(fixed.model, targets=targets).changes
    if fixed.model.opset_import[0].version >= 19:  # it has no earlier DequantizeLinear
        evaluator = ReferenceEvaluator(fixed.model)
        outputs = [evaluator.run(None, {"x": x})[0] for x in sample.inputs]
        assert sample.agree(outputs, sample.intended)


@pytest.mark.parametrize("name", sorted(MODELS.keys() - {"float64", "per channel"}))
def test_each_importers_trap_is_repaired(name):
    model = onnx.ModelProto.FromString(MODELS[name].SerializeToString())
    if ops(model) == ["QLinearAveragePool"]:  # the checker would notice an output of floats
        model.graph.output[0].CopyFrom(value("y", **BYTES))
    fixed = qv.fix(model, targets=[*TARGETS, "tvm"])
    assert fixed.unfixed == []
    assert_clean(fixed.model, [*TARGETS, "tvm"])


def test_the_change_is_the_smallest():
    assert qv.fix(MODELS["inception"], targets=TARGETS).changes == ["pool: Set ceil_mode=1."]
    assert qv.fix(MODELS["dropped max"], targets=TARGETS).changes == ["y: Set ceil_mode=0."]
    assert ops(qv.fix(model_of(pool(**OVERHANG)), targets=TARGETS).model) == ["Pad", "AveragePool"]


@pytest.mark.parametrize(
    ("model", "targets"),
    [
        (model_of(pool()), TARGETS),
        (MODELS["inception"], "onnxruntime"),
        (MODELS["function"], "onnxruntime"),
    ],
)
def test_a_portable_model_is_left_alone(model, targets):
    fixed = qv.fix(model, targets=targets)
    assert (fixed.model == model, fixed.model is model, fixed.changes) == (True, False, [])


def test_the_warnings_of_a_scan_are_kept():
    reader = helper.make_node("DequantizeLinear", ["x", "scales", "zeros"], ["a"])
    fixed = qv.fix(model_of(reader, pool("a"), **BYTES), targets=TARGETS)
    headline, unfixed, warning, *_ = str(fixed).splitlines()
    assert "not modelled for this quantization" in unfixed
    assert headline.endswith("; 1 warning")
    assert warning.startswith("Warning: pool: The input is quantized per channel")


def test_what_cannot_be_repaired_is_listed():
    model = model_of(
        pool("x", "a"), node("LpPool", "a", kernel_shape=[1, 1]), kind=TensorProto.DOUBLE
    )
    assert qv.fix(model, targets=TARGETS).unfixed == [
        "pool: onnxruntime has no float64 kernel for this operator.",
        "y: Not compared, as the operator LpPool is not modelled.",
    ]


@pytest.mark.parametrize("pooling", [pool(**OVERHANG), node("MaxPool", **DROPS)])
def test_open_sizes_get_a_repair_for_every_size(pooling):
    fixed = qv.fix(model_of(pooling, shape=(1, 1, "H", "W")), targets=[*TARGETS, "onnx-reference"])
    is_max, evaluator = pooling.op_type == "MaxPool", ReferenceEvaluator(fixed.model)
    run, kind = (qv.max_pool, qv.MaxPool) if is_max else (qv.avg_pool, qv.Pool)
    assert (len(fixed.changes), fixed.unfixed) == (1, [])
    for size in range(3, 9):
        x = np.random.default_rng(size).normal(size=(1, 1, size, size + 1)).astype(np.float32)
        [y] = evaluator.run(None, {"x": x})
        np.testing.assert_allclose(y, run(x, kind.from_onnx(pooling)), atol=1e-6, strict=True)


def test_a_quantized_pool_with_open_sizes_is_padded_before_it_is_quantized():
    model = model_of(*qdq(**INCEPTION, strides=[2, 2]), shape=(1, 16, "H", "W"), **BYTES)
    model.graph.output[0].CopyFrom(value("y", [None] * 4, **BYTES))
    fixed = qv.fix(model, targets=TARGETS)
    assert fixed.unfixed == []
    assert ops(fixed.model)[1:5] == ["Pad", "QuantizeLinear", "DequantizeLinear", "AveragePool"]
    assert fixed.model.graph.input == model.graph.input
    assert_clean(fixed.model)
    for size in range(1, 7):
        x = np.random.default_rng(size).integers(0, 256, (1, 16, size, size + 1), np.uint8)
        before, after = (ReferenceEvaluator(m).run(None, {"x": x}) for m in (model, fixed.model))
        np.testing.assert_array_equal(after, before, strict=True)


def test_given_sizes_become_the_models_own():
    model = model_of(pool(**OVERHANG), shape=("N", 3, "side", "side"))
    fixed = qv.fix(model, targets=TARGETS, shapes={"side": 4})
    dims = fixed.model.graph.input[0].type.tensor_type.shape.dim
    assert [dim.dim_param or dim.dim_value for dim in dims] == ["N", 3, 4, 4]
    assert "Set the input sizes" in fixed.changes[-1]


def test_shapes_that_inference_misstated_are_corrected():
    nodes = node("MaxPool", "x", "a", **DROPS), helper.make_node("Add", ["a", "a"], ["y"])
    model = onnx.shape_inference.infer_shapes(model_of(*nodes, shape=(1, 3, 5, 5), opset=19))
    fixed = qv.fix(model, targets="onnxruntime")
    assert fixed.model.graph.output[0].type.tensor_type.shape.dim[2].dim_value == 3
    onnx.checker.check_model(fixed.model, full_check=True)


def test_a_pool_in_a_subgraph():
    def branch(name):
        return helper.make_graph([pool("x", name, name, **OVERHANG)], name, [], [value(name)])

    choose = helper.make_node("If", ["on"], ["y"], then_branch=branch("t"), else_branch=branch("e"))
    fixed = qv.fix(model_of(choose), targets=TARGETS)
    assert len(fixed.changes) == 2
    assert_clean(fixed.model)


@pytest.fixture
def external(tmp_path):
    """A model whose weights, and even its scales, are in a file beside it."""
    model = model_of(*qdq(**INCEPTION), **BYTES)
    model.graph.output[0].CopyFrom(value("y", (1, 3, 4, 4), TensorProto.UINT8))
    model.graph.initializer.append(numpy_helper.from_array(np.arange(9000.0), "weights"))
    (tmp_path / "in").mkdir()
    path = tmp_path / "in" / "model.onnx"
    onnx.save(model, path, save_as_external_data=True, location="out.onnx.data", size_threshold=0)
    return path


def test_external_data_is_kept(external, tmp_path):
    fixed = qv.fix(external, targets=TARGETS)
    for _ in range(2):
        fixed.save(tmp_path / "out.onnx", overwrite=True)
    assert (
        (tmp_path / "out.onnx").stat().st_size
        < 9000 * 8
        < (tmp_path / "out.onnx.data").stat().st_size
        < 9000 * 9
    )
    onnx.checker.check_model(tmp_path / "out.onnx", full_check=True)
    for model in onnx.load(tmp_path / "out.onnx"), fixed.model:
        assert numpy_helper.to_array(model.graph.initializer[-1])[-1] == 8999
    assert_clean(tmp_path / "out.onnx")


@pytest.mark.parametrize("name", ["model.onnx", "out.onnx"])
def test_neither_the_input_nor_its_data_is_ever_written(external, name):
    before = {path: path.read_bytes() for path in external.parent.iterdir()}
    with pytest.raises(qv.PoolError, match="belongs to the input"):
        qv.fix(external, targets=TARGETS).save(external.parent / name, overwrite=True)
    assert {path: path.read_bytes() for path in external.parent.iterdir()} == before


def test_only_true_overwrites(tmp_path):
    (path := tmp_path / "mine.onnx").write_text("mine")
    with pytest.raises(qv.PoolError, match="True or False"):
        qv.fix(model_of(pool()), targets=TARGETS).save(path, overwrite="no")
    assert path.read_text() == "mine"


def test_the_command(external, tmp_path, capsys):
    out, targets = str(tmp_path / "fixed.onnx"), ",".join(TARGETS)
    command = ["fix", str(external), "-o", out, "--targets", targets]
    assert main(["scan", str(external), "--runtimes", targets]) == 1
    assert [main(command), main(command), main([*command, "--overwrite"])] == [0, 2, 0]
    assert "--overwrite" in capsys.readouterr().err
    assert main(["scan", out, "--runtimes", targets]) == 0
    onnx.save(MODELS["float64"], external)
    assert main([*command, "--overwrite"]) == 1
