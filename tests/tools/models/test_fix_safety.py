"""A repair keeps the user's files, and every output of the model. It loads where it says so.

ONNX Runtime runs the models if it is installed, and the reference evaluator otherwise.
"""

from importlib.util import find_spec

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper
from onnx.external_data_helper import set_external_data
from onnx.helper import make_node, make_opsetid
from onnx.reference import ReferenceEvaluator
from onnx_models import BYTES, DROPS, OVERHANG, dq, model_of, node, pool, q, qlinear, value

import qpool_viz as qv

TARGETS = ["onnxruntime", "openvino", "tvm"] + ["onnx-reference"] * (not find_spec("onnxruntime"))
IMAGE, SIX = [None] * 4, (1, 1, 6, 6)
WIDE = {"kernel_shape": [3, 3], "strides": [3, 3], "pads": [1] * 4, "ceil_mode": 1}


def run(model, x):
    if not find_spec("onnxruntime"):
        return ReferenceEvaluator(model).run(None, {"x": x})
    import onnxruntime

    return onnxruntime.InferenceSession(model.SerializeToString()).run(None, {"x": x})


def whole(*nodes, out=TensorProto.FLOAT, shape=SIX, **options):
    """Build a model that states its output, as the checker demands."""
    model = model_of(*nodes, shape=shape, **options)
    model.graph.output[0].CopyFrom(value("y", IMAGE, out))
    return model


def repaired(model, targets=TARGETS):
    fixed = qv.fix(model, targets=targets)
    assert (bool(fixed.changes), fixed.unfixed) == (True, []), fixed
    onnx.checker.check_model(fixed.model, full_check=True)
    return fixed.model


def branching(*nodes, y="y", kind=TensorProto.FLOAT):
    branch = helper.make_graph(nodes, "branch", [], [value(nodes[-1].output[0], None, kind)])
    on = make_node("Constant", [], ["on"], value=numpy_helper.from_array(np.array(True)))
    return on, make_node("If", ["on"], [y], then_branch=branch, else_branch=branch)


def function_of(*nodes, name="Pool", opsets=(("", 22),)):
    imports = [make_opsetid(*entry) for entry in opsets]
    return helper.make_function("local", name, ["x"], ["y"], nodes, imports)


@pytest.mark.parametrize("in_subgraph", [False, True])
@pytest.mark.parametrize("other", ["litert", "openvino"])
def test_indices_are_kept(other, in_subgraph):
    reader = node("Identity", "i", "copied")
    readers = branching(reader, y="z", kind=TensorProto.INT64) if in_subgraph else [reader]
    # The first pool has the same settings, and no Indices output to keep.
    pools = node("MaxPool", **WIDE), make_node("MaxPool", ["x"], ["v", "i"], **WIDE)
    model = whole(*pools, *readers, shape=(1, 1, 5, 5))
    model.graph.output.append(value("v", IMAGE))
    model.graph.output.append(value(readers[-1].output[0], IMAGE, TensorProto.INT64))
    fixed = qv.fix(model, targets=["onnxruntime", other])
    x = np.random.default_rng(0).permutation(25).astype(np.float32).reshape(1, 1, 5, 5)
    np.testing.assert_equal(run(fixed.model, x), run(model, x))
    reasons = [(line[0], "Indices output is used" in line) for line in fixed.unfixed]
    assert reasons == [("v", True)]  # a scan does not compare indices


def cast(x, y, to):
    return node("Cast", x, y, to=to)


TYPED = {
    "cast": whole(
        *(dq("x", "a"), cast("a", "b", TensorProto.FLOAT16), pool("b", **OVERHANG)),
        out=TensorProto.FLOAT16,
        **BYTES,
    ),
    "value_float": whole(
        make_node("Constant", [], ["s"], value_float=0.25),
        make_node("DequantizeLinear", ["x", "s", "zero"], ["a"]),
        pool("a", **OVERHANG),
        **BYTES,
    ),
}


@pytest.mark.parametrize("name", TYPED)
def test_what_is_added_has_the_pools_type(name):
    x = np.random.default_rng(0).integers(0, 256, SIX, np.uint8)
    wanted = qv.avg_pool((x - 128.0) / 4, qv.Pool(3, 2, 1, ceil_mode=True))
    np.testing.assert_allclose(run(repaired(TYPED[name]), x)[0], wanted, atol=0.05)
    maximum = onnx.ModelProto.FromString(TYPED[name].SerializeToString())
    maximum.graph.node[-1].CopyFrom(node("MaxPool", maximum.graph.node[-1].input[0], **DROPS))
    maximum.graph.input[0].CopyFrom(value("x", (1, 1, 5, 5), TensorProto.UINT8))
    assert "Pad" in [each.op_type for each in repaired(maximum, "litert").graph.node]


@pytest.mark.parametrize("pooling", [pool(**OVERHANG), node("MaxPool", **WIDE)])
def test_bfloat16(pooling):
    half, shape = TensorProto.BFLOAT16, SIX if pooling.name else (1, 1, 5, 5)
    fixed = qv.fix(whole(pooling, shape=shape, kind=half, out=half), targets="litert")
    assert "Added a Pad" in fixed.changes[0]
    assert "not modelled for bfloat16" in fixed.unfixed[0]
    onnx.checker.check_model(fixed.model, full_check=True)


def test_a_model_that_imports_no_standard_operator():
    model = whole(qlinear(**OVERHANG), out=TensorProto.UINT8, **BYTES)
    del model.opset_import[0]
    [y] = run(repaired(model), np.full(SIX, 128, np.uint8))
    np.testing.assert_array_equal(y, np.full((1, 1, 4, 4), 128))


CALL = node("Pool", domain="local")


@pytest.mark.parametrize(("own", "outer"), [(19, 21), (21, 19), (19, None), (19, 22), (11, 19)])
def test_a_function_with_its_own_opset(own, outer):
    function = function_of(pool(**OVERHANG), opsets=[("", own)])
    model = whole(CALL, opset=outer or 1, functions=[function])
    if outer is None:
        del model.opset_import[0]
    if (own, outer) in [(19, 22), (11, 19)]:  # AveragePool changed in between
        fixed = qv.fix(model, targets=TARGETS)
        assert (fixed.changes, fixed.model == model) == ([], True)
        assert "needs its own opset" in fixed.unfixed[-1]
        return
    x = np.random.default_rng(0).normal(size=SIX).astype(np.float32)
    wanted = qv.avg_pool(x, qv.Pool(3, 2, 1, ceil_mode=True))
    np.testing.assert_allclose(run(repaired(model), x)[0], wanted, atol=1e-6)


def test_a_function_that_is_kept_can_still_call_another():
    kept = function_of(node("Relu", y="a"), node("Pool", "a", domain="local"), name="Old")
    kept.opset_import[0].version = 13
    kept.opset_import.append(make_opsetid("local", 1))
    functions = [function_of(pool(**OVERHANG)), kept]
    model = whole(node("Pool", y="b", domain="local"), node("Old", "b", domain="local"))
    model.functions.extend(functions)
    fixed, x = qv.fix(model, targets=TARGETS), np.ones(SIX, np.float32)
    assert fixed.unfixed
    np.testing.assert_allclose(run(fixed.model, x)[0], run(model, x)[0], atol=1e-6)


def test_a_function_that_imports_what_the_model_does_not():
    function = function_of(qlinear(**OVERHANG), opsets=[("com.microsoft", 1)])
    function.input.extend(["scale", "zero"])
    call = make_node("Pool", function.input, ["y"], domain="local")
    model = whole(call, out=TensorProto.UINT8, functions=[function], **BYTES)
    del model.opset_import[:2]
    assert run(repaired(model), np.zeros(SIX, np.uint8))[0].shape == (1, 1, 4, 4)


def test_a_repair_that_the_checker_rejects_is_not_made(monkeypatch):
    def infer(model, infer_shapes=onnx.shape_inference.infer_shapes, **options):
        if options.get("strict_mode") and any(each.op_type == "Pad" for each in model.graph.node):
            raise onnx.shape_inference.InferenceError("a fault that only the repair has")
        return infer_shapes(model, **options)

    monkeypatch.setattr(onnx.shape_inference, "infer_shapes", infer)
    model = model_of(node("MaxPool", **WIDE), shape=(1, 1, 5, 5))  # its output has no shape
    fixed = qv.fix(model, targets="litert")
    assert (fixed.changes, len(fixed.unfixed), fixed.model == model) == ([], 1, True)
    assert "checker rejects the repairs" in str(fixed)


def test_a_pool_that_misleads_inference_does_not_stop_another_repair():
    nodes = node("MaxPool", "x", "a", **DROPS), dq("codes", "b"), pool("b", "c", **OVERHANG)
    model = whole(*nodes, q("c", "y"), shape=(1, 1, 5, 5), out=TensorProto.UINT8, opset=19)
    model.graph.input.append(value("codes", SIX, TensorProto.UINT8))
    repaired(onnx.shape_inference.infer_shapes(model), "onnxruntime")


def test_sizes_left_over_from_a_fixed_input_do_not_narrow_a_repair():
    nodes = node("Relu", y="a"), node("MaxPool", "a", **DROPS)
    model = onnx.shape_inference.infer_shapes(whole(*nodes, shape=(1, 1, 5, 5)))
    model.graph.input[0].CopyFrom(value("x", (1, 1, "H", "W")))
    model.graph.output[0].CopyFrom(value("y", IMAGE))
    assert qv.scan(model).nodes[0].shape == (1, 1, "H", "W")
    x = np.arange(64, dtype=np.float32).reshape(1, 1, 8, 8)
    wanted = qv.max_pool(x, qv.MaxPool.from_onnx(nodes[1]))
    np.testing.assert_array_equal(run(repaired(model), x)[0], wanted)


def test_success_says_what_was_checked():
    gemm = make_node("QGemm", ["a"], ["y"], domain="com.microsoft")
    text = str(qv.fix(whole(qlinear("x", "a", **OVERHANG), gemm, **BYTES), targets="openvino"))
    for words in ("Only the pools were checked", "standard ONNX: QGemm.", "after quantizing"):
        assert words in text


WEIGHTS = np.arange(5000, dtype=np.float32)
PLACES = ["initializer", "constant", "sparse", "subgraph", "function", "unused function"]


def with_weights(folder, place):
    """Save c.onnx, which has a pool to repair and keeps a tensor in c.bin."""
    tensor = numpy_helper.from_array(WEIGHTS, "w")
    (folder / "c.bin").write_bytes(tensor.raw_data)
    set_external_data(tensor, "c.bin")
    tensor.ClearField("raw_data")
    constant = make_node("Constant", [], ["w"], value=tensor)
    model = whole(CALL, functions=[function_of(pool(**OVERHANG))])
    if place == "initializer":
        model.graph.initializer.append(tensor)
    elif place == "sparse":
        indices = numpy_helper.from_array(np.arange(5000))
        model.graph.sparse_initializer.append(helper.make_sparse_tensor(tensor, indices, [6000]))
    elif place == "function":
        model.functions[0].node.append(constant)
    elif place == "unused function":
        model.functions.append(function_of(constant, node("Neg", "w"), name="Unused"))
    else:
        model.graph.node.extend([constant] if place == "constant" else branching(constant, y="z"))
    (folder / "c.onnx").write_bytes(model.SerializeToString())
    return folder / "c.onnx"


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.mark.parametrize("place", PLACES)
def test_no_file_that_the_input_reads_is_written(tmp_path, monkeypatch, place):
    monkeypatch.chdir(tmp_path)
    fixed = qv.fix(with_weights(tmp_path, place).name, targets=TARGETS)
    monkeypatch.chdir(tmp_path.parent)
    assert (fixed.unfixed, "checker" in str(fixed)) == ([], False), fixed
    (tmp_path / "soft").symlink_to("c.bin")
    (tmp_path / "hard").hardlink_to(tmp_path / "c.bin")
    before = contents(tmp_path)
    for name in before:
        with pytest.raises(qv.PoolError, match="belongs to the input"):
            fixed.save(tmp_path / name, overwrite=True)
    assert contents(tmp_path) == before
    (elsewhere := tmp_path / "elsewhere").mkdir()
    fixed.save(elsewhere / "out.onnx")
    saved = b"".join(contents(elsewhere).values())
    assert b"c.bin" not in saved
    assert WEIGHTS.tobytes() in saved or place == "unused function"


def test_a_model_that_was_loaded_without_its_weights(tmp_path):
    model = onnx.load(with_weights(tmp_path, "initializer"), load_external_data=False)
    fixed = qv.fix(model, targets=TARGETS)
    with pytest.raises(qv.PoolError, match="belongs to the input"):
        fixed.save(tmp_path / "c.bin", overwrite=True)
    (tmp_path / "elsewhere").mkdir()
    with pytest.raises(qv.PoolError, match=r"c\.bin, which does not exist"):
        fixed.save(tmp_path / "elsewhere" / "out.onnx")
    fixed.save(tmp_path / "out.onnx")
    assert onnx.load(tmp_path / "out.onnx").graph.initializer[-1].raw_data == WEIGHTS.tobytes()


@pytest.mark.parametrize("place", ["initializer", "constant"])
def test_a_failed_save_changes_no_file(tmp_path, place):
    resource = pytest.importorskip("resource")
    fixed = qv.fix(with_weights(tmp_path, place), targets=TARGETS)
    fixed.save(tmp_path / "old.onnx")
    before, limits = contents(tmp_path), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, limits[1]))  # as on a full disk
    try:
        for name in "old.onnx", "new.onnx":
            with pytest.raises(qv.PoolError, match="Cannot write"):
                fixed.save(tmp_path / name, overwrite=True)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert contents(tmp_path) == before
