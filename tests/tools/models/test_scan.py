import itertools
import json
import pickle
import re
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper
from onnx.helper import make_node
from onnx_models import (
    BYTES,
    INCEPTION,
    OVERHANG,
    PLAIN,
    dq,
    model_of,
    only,
    pad,
    pool,
    q,
    qdq,
    qlinear,
    requantized,
    value,
    verdicts,
)

import qpool_viz as qv
from qpool_viz import scan
from qpool_viz.cli import main

LIGHT = Path(onnx.__file__).parent / "backend/test/data/light"
ALL = ["onnx-reference", "onnxruntime", "openvino", "tvm"]


def test_text_names_the_rule_behind_a_difference():
    found = scan(model_of(pool(**OVERHANG)))
    assert found.differs
    assert str(found).splitlines() == [
        "FAILED: 1 of 1 pool wrong or refused on openvino",
        "",
        "pool (AveragePool)",
        "  input (1, 3, 4, 4) NCHW float32",
        "  Pool(kernel_size=(3, 3), stride=(2, 2), padding=((1, 1), (1, 1)), ceil_mode=True)",
        "  WRONG on openvino",
        "  DIFFERS: divisor",
        "  onnxruntime, tvm: output (1, 3, 3, 3)",
        "  openvino (as openvino-ceil-torch): output (1, 3, 3, 3); 55.6% of "
        "outputs are off, by up to 0.167; counts overhang like padding, and so divides by the "
        "full kernel",
    ]


@pytest.mark.parametrize(
    ("size", "settings", "differences"),
    [
        (4, PLAIN, ()),
        (5, OVERHANG, ()),
        (3, PLAIN | {"pads": [1] * 4, "ceil_mode": 1}, ()),
        (4, {"kernel_shape": [3, 3], "strides": [3, 3], "ceil_mode": 1}, ("samples", "divisor")),
        (4, PLAIN | {"pads": [2] * 4}, ("values", "refusal")),
        (1, PLAIN, ("refusal",)),
    ],
)
def test_differences_depend_on_the_actual_shape(size, settings, differences):
    found = only(pool(**settings), shape=(1, 3, size, size), dialects=ALL)
    assert found.differences == differences


def test_json():
    model = model_of(*qdq(**OVERHANG), kind=TensorProto.UINT8)
    before = model.SerializeToString()
    [node] = json.loads(scan(model).to_json())["nodes"]
    assert (node["name"], node["op"], node["shape"]) == ("pool", "AveragePool", [1, 3, 4, 4])
    assert node["quant"] == node["out_quant"] == {"scale": 0.25, "zero_point": 128}
    assert qv.Pool(**node["pool"]) == qv.Pool((3, 3), (2, 2), [(1, 1)] * 2, ceil_mode=True)
    assert (node["dtype"], node["differs"], node["differences"]) == ("uint8", True, ["divisor"])
    assert model.SerializeToString() == before


@pytest.mark.parametrize(
    ("nodes", "opset", "expected"),
    [
        ([pool()], 19, ["onnxruntime"]),
        ([pool()], 9, ["onnxruntime-opset11"]),
        (qdq(), 13, ["onnxruntime-qlinear"]),
        ([qlinear(**PLAIN)], 22, ["onnxruntime-qlinear"]),
    ],
)
def test_onnxruntime_dialect_follows_the_model(nodes, opset, expected):
    node = only(*nodes, opset=opset)
    assert [v.runtime for v in node.runtimes] == ["onnxruntime", "openvino", "tvm"]
    assert [verdicts(node)["onnxruntime"].dialect] == expected


def test_rounding_is_reported_without_failing():
    node = only(*qdq(), kind=TensorProto.UINT8)
    assert not node.differs
    assert node.notes[0].startswith("rounding in onnxruntime-qlinear: averages float32 real values")


def test_dilations_of_one_stop_the_fused_node():
    node = only(*qdq(**PLAIN, dilations=[1, 1]))
    assert [v.dialect for v in node.runtimes if v.status == "refuses"] == ["onnxruntime-qlinear"]


def test_not_modelled_is_no_difference_and_no_pass():
    settings = {"kernel_shape": [2, 2], "strides": [3, 3]}
    node = only(*qdq(**settings), dialects=["ideal", "acl-before-1319"])
    assert [verdict.status for verdict in node.runtimes] == ["runs", "not modelled"]
    assert (node.differs, node.passed) == (False, False)


def test_quantization_from_constant_nodes():
    scale = make_node("Constant", [], ["s"], value_float=0.5)
    zero = make_node("Constant", [], ["z"], value=numpy_helper.from_array(np.array(-3, np.int8)))
    node = only(scale, zero, make_node("DequantizeLinear", ["x", "s", "z"], ["a"]), pool("a"))
    assert (node.quant, node.out_quant, node.dtype) == (qv.Quant(0.5, -3), None, "int8")


def test_per_channel_quantization_is_compared_on_geometry():
    reader = make_node("DequantizeLinear", ["x", "scales", "zeros"], ["a"])
    node = only(reader, pool("a", **OVERHANG), kind=TensorProto.UINT8)
    assert (node.quant, node.differences) == (None, ("divisor",))
    assert "per channel" in node.warnings[0]


@pytest.mark.parametrize(
    ("nodes", "fill"),
    [
        ([pad("x", "a"), qlinear("a", **PLAIN)], "code 0"),
        ([pad("x", "a", "zero"), qlinear("a", **PLAIN)], None),
        ([pad("x", "a", mode="edge"), qlinear("a", **PLAIN)], None),
        ([pad("x", "a"), dq("a", "b"), pool("b")], "code 0"),
        ([pad("x", "a", "zero"), dq("a", "b"), pool("b")], None),
        ([dq("x", "a"), pad("a", "b"), pool("b")], None),
        ([dq("x", "a"), pad("a", "b", "one"), pool("b")], "the real value 1"),
        ([pad("x", "a"), q("a", "b"), dq("b", "c"), pool("c")], None),
        ([pad("x", "a", "one"), q("a", "b"), dq("b", "c"), pool("c")], "the real value 1"),
        ([pad("x", "a", "one"), pool("a")], None),
    ],
)
def test_pad_whose_fill_is_not_the_zero_point(nodes, fill):
    node = only(*nodes)
    said = f"The Pad 'border' fills with {fill}, which is not the zero point 128"
    assert [warning[: len(said)] for warning in node.warnings] == ([said] if fill else [])
    assert node.shape == (1, 3, 6, 6)


def test_subgraphs_see_outer_names_and_keep_their_own():
    def branch(name, side):
        shrink = pool("x", "a", f"{name} first", kernel_shape=[side, side])
        nodes = [shrink, dq("a", "b"), pool("b", "c", name)]
        return helper.make_graph(nodes, name, [], [value("c")])

    choose = make_node("If", ["on"], ["y"], then_branch=branch("t", 1), else_branch=branch("e", 2))
    found = {node.name: node for node in scan(model_of(choose)).nodes}
    assert (found["t"].shape, found["e"].shape) == ((1, 3, 4, 4), (1, 3, 3, 3))
    assert (found["t"].graph, found["t"].quant) == ("If(y).then_branch", qv.Quant(0.25, 128))


def test_local_function_is_scanned_at_each_call():
    opsets = [helper.make_opsetid("", 22)]
    function = helper.make_function("local", "Halve", ["x"], ["y"], [pool()], opsets)
    calls = (make_node("Halve", [x], [y], domain="local") for x, y in ("xa", "ay"))
    found = scan(model_of(*calls, functions=[function]))
    assert [node.shape for node in found.nodes] == [(1, 3, 4, 4), (1, 3, 2, 2)]


def test_shapes_pass_through_contrib_operators():
    add = ["a", "scale", "zero", "a", "scale", "zero", "scale", "zero"]
    model = model_of(
        qlinear("x", "a", channels_last=1, **PLAIN),
        make_node("QLinearAdd", add, ["b"], domain="com.microsoft"),
        qlinear("b", "y", channels_last=1, **PLAIN),
        shape=(1, 8, 12, 3),
        kind=TensorProto.UINT8,
    )
    last = scan(model).nodes[1]
    assert (last.layout, last.shape) == ("NHWC", (1, 4, 6, 3))
    assert verdicts(last)["onnxruntime"].output_shape == (1, 2, 3, 3)


def test_a_dropped_window_is_dropped_downstream_at_any_opset():
    first = pool("x", "a", **PLAIN, pads=[1] * 4, ceil_mode=1)
    model = onnx.shape_inference.infer_shapes(
        model_of(first, pool("a"), shape=(1, 1, 3, 4), opset=19)
    )
    assert scan(model).nodes[1].shape == (1, 1, 2, 3)


def test_dynamic_shapes():
    model = model_of(pool(**OVERHANG), shape=("batch", 3, "side", "side"))
    unknown = scan(model)
    assert unknown.differs
    assert "input (batch, 3, side, side)" in str(unknown)
    assert "wrong when H (side) is 2, 4, 6, 8, 10 and so on (H % 2 is 0)." in str(unknown)
    assert unknown.nodes[0].runtimes[0].output_shape == ("batch", 3, None, None)
    assert scan(model, shapes={"x": (1, 3, 4, 4)}).differs
    assert not scan(model, shapes={"side": 5}).differs
    [node] = scan(model, shapes={"side": 4}).nodes
    assert (node.differs, node.runtimes[0].output_shape) == (True, ("batch", 3, 3, 3))


def test_huge_shapes_are_compared_by_their_ends():
    node = only(pool(**OVERHANG), shape=(10**6, 512, 10**9, 10**9 + 1))
    assert node.differences == ("divisor",)
    assert node.runtimes[0].output_shape == (10**6, 512, 500_000_001, 500_000_001)


@pytest.mark.parametrize("op", ["AveragePool", "MaxPool"])
@pytest.mark.parametrize("ceil_mode", [0, 1])
@pytest.mark.parametrize("size", ["side", 4])
@pytest.mark.parametrize(
    "huge", [["strides"], ["kernel_shape"], ["dilations"], ["strides", "kernel_shape", "dilations"]]
)
def test_huge_settings_get_a_verdict(op, ceil_mode, size, huge):
    settings = PLAIN | {"ceil_mode": ceil_mode} | {name: [2**62] * 2 for name in huge}
    model = model_of(make_node(op, ["x"], ["y"], **settings), shape=(1, 3, size, size))
    found, fixed = scan(model), qv.fix(model, targets="openvino")
    if size == "side":
        assert "too many sizes to try" in found.nodes[0].notes[0]
        assert (found.complete, len(fixed.unfixed)) == (False, 1)
    elif huge != ["strides"]:
        assert not found.passed


def test_output_shapes_agree_with_the_dialects():
    rng, compared = np.random.default_rng(0), 0
    for _ in range(100):
        size, kernel, stride, dilation = rng.integers(1, [60, 6, 5, 3]).tolist()
        settings = {"strides": [stride], "dilations": [dilation], "ceil_mode": size % 2}
        node = pool(kernel_shape=[kernel], pads=rng.integers(0, kernel, 2).tolist(), **settings)
        for verdict in only(node, shape=(2, 3, size)).runtimes:
            if verdict.status == "runs":
                expected = qv.output_shape(
                    (2, 3, size), qv.Pool.from_onnx(node), dialect=verdict.dialect
                )
                assert verdict.output_shape == expected
                compared += 1
    assert compared > 100


def test_damaged_models_scan_or_get_one_line(tmp_path):
    nodes = pad("x", "p"), dq("p", "a"), pool("a", "b", **OVERHANG), qlinear("b", **PLAIN)
    intact, rng = model_of(*nodes).SerializeToString(), np.random.default_rng(0)
    messages = []
    for at in rng.integers(len(intact), size=150):
        (tmp_path / "m.onnx").write_bytes(intact[:at] + b"\xff" + intact[at + 1 :])
        try:
            scan(tmp_path / "m.onnx").to_json()
        except qv.PoolError as error:
            messages.append(str(error))
    assert any("damaged" in message for message in messages)
    assert not any("\n" in message for message in messages)


def test_small_external_tensors_are_read_if_they_are_there(tmp_path):
    path = tmp_path / "model.onnx"
    onnx.save(model_of(*qdq()), path, save_as_external_data=True, location="w", size_threshold=0)
    assert scan(path).nodes[0].quant == qv.Quant(0.25, 128)
    (tmp_path / "w").unlink()
    [node] = scan(path).nodes
    assert (node.shape, node.quant) == ((1, 3, 4, 4), None)
    assert "stored outside the model" in node.warnings[0]


def test_names_stay_text():
    found = scan(model_of(pool(name="<img src=x>\x1b[2J\n")))
    assert "<img src=x>\\x1b[2J\\n (AveragePool)" in str(found)
    assert "<img" not in found._repr_html_()


@pytest.mark.parametrize("content", [b"", b"not a model\n", b"\x08\x07"])
def test_a_file_that_is_no_model(tmp_path, content):
    (tmp_path / "m.json").write_bytes(content)
    with pytest.raises(qv.PoolError, match=r"\A.*is not an ONNX model.*\Z"):
        scan(tmp_path / "m.json")


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        ("missing.onnx", {}, "Cannot read 'missing.onnx'"),
        (3, {}, "path or a ModelProto"),
        (model_of(pool(strides=[1])), {}, "no kernel_shape"),
        (model_of(pool(), shape=(4, 4)), {}, "needs a NCHW input"),
        (model_of(pool()), {"shapes": {"image": (1,)}}, "Unknown input or dimension 'image'"),
        (model_of(pool()), {"shapes": {"x": (4, 4)}}, "has 4 axes"),
        (model_of(pool()), {"shapes": {"x": (1, 3, 0, 4)}}, "1 or more"),
        (model_of(pool()), {"dialects": ["torch"]}, "Did you mean 'pytorch'"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_input(model, options, message):
    with pytest.raises(qv.PoolError, match=message):
        scan(model, **options)


@pytest.mark.parametrize(("package", "start"), [("onnx", b"\x08"), ("tflite", b"....TFL3")])
def test_a_missing_extra_is_named(monkeypatch, tmp_path, package, start):
    real = sys.modules.get(package, "not imported")
    for name, module in list(sys.modules.items()):
        if name.startswith("qpool_viz.") and vars(module).get(package) is real:
            monkeypatch.delitem(sys.modules, name)
    monkeypatch.setitem(sys.modules, package, None)
    (tmp_path / "model").write_bytes(start)
    with pytest.raises(qv.PoolError, match=rf"needs the {package} package.*\[{package}\]"):
        scan(tmp_path / "model")


def test_light_models():
    found = {path.stem.removeprefix("light_"): scan(path) for path in LIGHT.glob("*.onnx")}
    kinds = {name: [node.kind for node in result.nodes] for name, result in found.items()}
    assert kinds["squeezenet"] == ["max", "max", "max", "adaptive"]
    assert {name: listed.count("average") for name, listed in kinds.items()} == {
        "bvlc_alexnet": 0,
        "densenet121": 3,
        "inception_v1": 1,
        "inception_v2": 8,
        "resnet50": 1,
        "shufflenet": 4,
        "squeezenet": 0,
        "vgg19": 0,
        "zfnet512": 0,
    }
    assert all(node.runtimes for result in found.values() for node in result.nodes)
    assert not any(result.differs for result in found.values())


@pytest.mark.filterwarnings("ignore")
def test_model_exported_from_pytorch(tmp_path):
    torch = pytest.importorskip("torch")
    pytest.importorskip("onnxscript")
    module = torch.nn.AvgPool2d(3, 2, 1, ceil_mode=True).eval()
    torch.onnx.export(module, (torch.zeros(1, 3, 4, 4),), tmp_path / "pool.onnx", verbose=False)
    [node] = scan(tmp_path / "pool.onnx").nodes
    assert node.differences == ("divisor",)
    assert "counts overhang" in verdicts(node)["openvino"].reason


def test_a_new_size_keeps_the_declared_shapes_of_weights():
    model = model_of(
        make_node("Conv", ["x", "w"], ["c"]), pool("c", **OVERHANG), shape=(1, 3, 5, 5)
    )
    model.graph.initializer.append(numpy_helper.from_array(np.ones((2, 3, 1, 1), np.float32), "w"))
    model.graph.value_info.extend([value("w", (2, 3, 1, 1)), value("c", (1, 2, 5, 5))])
    assert not scan(model).differs
    assert scan(model, shapes={"x": (1, 3, 6, 6)}).differs


@pytest.mark.parametrize("suffix", ["onnx", "pb", "json", "textproto", "onnxtxt"])
@pytest.mark.filterwarnings("ignore:.*experimental")
def test_every_serialization(tmp_path, suffix):
    model = model_of(pool(**OVERHANG))
    onnx.save(model, path := tmp_path / f"model.{suffix}")
    assert scan(path).to_json() == scan(model).to_json()


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\n", "git lfs pull"),
        (model_of(pool()).SerializeToString()[:90], "truncated"),
        (b"PK\x03\x04....", "zip archive"),
        (b"", "empty"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_unreadable_file_gets_its_cause(tmp_path, content, cause):
    (tmp_path / "m.onnx").write_bytes(content)
    with pytest.raises(qv.PoolError, match=cause):
        scan(tmp_path / "m.onnx")


@pytest.mark.parametrize(
    ("op", "attributes", "kind", "settings", "output"),
    [
        ("MaxPool", PLAIN, "max", qv.MaxPool((2, 2), padding=[(0, 0)] * 2), (1, 3, 2, 3)),
        ("GlobalMaxPool", {}, "max", qv.MaxPool((4, 6), 1), (1, 3, 1, 1)),
        ("GlobalAveragePool", {}, "adaptive", qv.AdaptivePool(1), (1, 3, 1, 1)),
        ("ReduceMean", {"axes": [-1, -2]}, "adaptive", qv.AdaptivePool(1), (1, 3, 1, 1)),
        ("ReduceMean", {"axes": [1, 2], "keepdims": 0}, "adaptive", qv.AdaptivePool(1), (1, 6)),
    ],
)
def test_other_kinds_of_pool(op, attributes, kind, settings, output):
    found = scan(model_of(make_node(op, ["x"], ["y"], **attributes), shape=(1, 3, 4, 6), opset=17))
    [node] = json.loads(found.to_json())["nodes"]
    assert (node["kind"], node["pool"], type(settings)(**node["settings"])) == (
        kind,
        None,
        settings,
    )
    assert {tuple(verdict["output_shape"]) for verdict in node["runtimes"]} == {output}
    assert (found.differs, found.complete) == (False, True)


def test_a_mean_over_other_axes_is_no_pool():
    mean = make_node("ReduceMean", ["x"], ["y"], axes=[-1])
    assert str(scan(model_of(mean, opset=17))).startswith("PASSED: the model has no pools")


def test_a_mean_over_computed_axes_is_not_passed_over():
    nodes = make_node("Neg", ["pads"], ["axes"]), make_node("ReduceMean", ["x", "axes"], ["y"])
    assert headline(*nodes) == "INCOMPLETE: 1 of 1 pool not compared"
    assert headline(*nodes, shape=None) == "INCOMPLETE: 1 of 1 pool not compared"


def headline(*nodes, dialects=None, **options):
    return str(scan(model_of(*nodes, **options), dialects=dialects)).splitlines()[0]


def test_the_headline_holds_whatever_spoils_an_all_clear():
    other = make_node("LpPool", ["a"], ["y"], **PLAIN)
    assert headline(pool("x", "a"), other) == ("INCOMPLETE: 1 of 2 pools not compared")
    assert headline(
        make_node("MaxPool", ["x"], ["y"], **PLAIN), dialects=["tvm", "tvm-before-1163"]
    ).endswith("INCOMPLETE: 1 of 1 pool not compared on tvm-before-1163 (from source)")
    assert headline(*qdq(**OVERHANG), dialects=["onnxruntime", "openvino"], **BYTES).endswith(
        "FAILED: 1 of 1 pool wrong or refused on onnxruntime, openvino"
    )
    assert headline(pad("x", "p"), dq("p", "a"), pool("a"), **BYTES).endswith("; 1 with a warning")


@pytest.mark.parametrize(
    "settings", [OVERHANG, PLAIN | {"ceil_mode": 1}, INCEPTION, OVERHANG | {"strides": [3, 2]}]
)
def test_what_is_said_of_open_sizes_holds_at_each_size(settings):
    model = model_of(pool(**settings), shape=(1, 3, "H", 5))
    said = re.search(r"when H is ([\d, ]+)", str(scan(model)))
    listed = [int(size) for size in said[1].split(",")] if said else []
    sizes = range(2, max(listed, default=9) + 1)
    assert [n for n in sizes if scan(model, shapes={"H": n}).differs] == listed


@pytest.mark.parametrize("op", ["AveragePool", "MaxPool"])
@pytest.mark.parametrize("padding", ["SAME_UPPER", "SAME_LOWER"])
@pytest.mark.parametrize("kernel", [2, 3])
def test_the_headline_names_each_runtime_that_is_not_modelled_at_some_size(op, padding, kernel):
    node = make_node(op, ["x"], ["y"], kernel_shape=[kernel], strides=[kernel], auto_pad=padding)
    model = model_of(node, shape=(1, 1, "W"))
    sized = [scan(model, shapes={"W": n}).nodes[0] for n in range(1, 10)]
    unknown = {v.runtime for each in sized for v in each.runtimes if v.status == "not modelled"}
    found = scan(model)
    named = re.search(r"not compared on ([^;\n]+)", str(found).splitlines()[0])
    assert set(named[1].split(", ") if named else ()) == unknown
    assert found.complete == (not unknown)


OPEN = {"shape": (1, 3, "H", "W")}
OLD_FUNCTION = model_of(
    make_node("Halve", ["x"], ["y"], domain="local"),
    functions=[
        helper.make_function("local", "Halve", "x", "y", [pool()], [helper.make_opsetid("", 11)])
    ],
)


@pytest.mark.parametrize(
    ("model", "runtimes", "status"),
    [
        (model_of(*qdq(**INCEPTION), **BYTES), "onnxruntime", 0),
        (model_of(*qdq(**INCEPTION), **BYTES), "openvino", 1),
        (model_of(*qdq(**OVERHANG), **BYTES), "onnxruntime,openvino", 1),  # wrong in the same way
        (model_of(pool(), kind=TensorProto.BFLOAT16), "onnxruntime", 1),
        (model_of(pool(), kind=TensorProto.BFLOAT16), "openvino", 3),
        (model_of(pool(), kind=TensorProto.INT32), "onnxruntime", 1),
        (model_of(pool(), kind=TensorProto.INT32), "openvino", 3),
        (model_of(make_node("MaxPool", ["x"], ["y"], **PLAIN), **BYTES), "onnxruntime", 0),
        (model_of(make_node("MaxPool", ["x"], ["y", "unused"], **PLAIN)), "openvino", 0),
        (model_of(make_node("MaxPool", ["x"], ["v", "y"], **PLAIN)), "openvino", 3),  # Indices
        (OLD_FUNCTION, "onnxruntime", 3),
        (OLD_FUNCTION, "openvino", 1),
        (model_of(pool()), "openvino-qdq", 3),  # which takes codes only
        (model_of(make_node("LpPool", ["x"], ["y"], **PLAIN)), "onnxruntime", 3),
        (model_of(pool("x", "a", **OVERHANG), make_node("LpPool", ["a"], ["y"])), "openvino", 1),
        (model_of(pool(kernel_shape=[9, 9], strides=[8, 8]), **OPEN), "onnxruntime,openvino", 0),
        (model_of(pool(kernel_shape=[9, 9], strides=[10**6] * 2), **OPEN), "onnxruntime", 3),
        (model_of(pool(kernel_shape=[4] * 3, strides=[4] * 3), shape=(1, 3, *"DHW")), "tvm", 0),
        (requantized(TensorProto.UINT16), "onnxruntime", 0),
        (requantized(TensorProto.UINT16), "openvino", 3),
        (requantized(TensorProto.INT16), "openvino", 3),
        (requantized(TensorProto.UINT8, TensorProto.UINT16), "onnxruntime", 3),
        (requantized(TensorProto.INT4), "onnxruntime", 3),
        (requantized(TensorProto.FLOAT8E4M3FN), "onnxruntime", 3),
        (requantized(TensorProto.INT32, TensorProto.INT8), "onnxruntime", 3),
        (
            model_of(make_node("DequantizeLinear", ["x", "scales", "zeros"], ["a"]), pool("a")),
            "openvino",
            3,
        ),
    ],
    ids=lambda value: value if isinstance(value, str | int) else "",
)
def test_only_a_compared_and_right_model_passes(tmp_path, capsys, model, runtimes, status):
    onnx.save(model, path := tmp_path / "model.onnx")
    assert main(["scan", "--runtimes", runtimes, str(path)]) == status
    text, found = capsys.readouterr().out, scan(model, dialects=runtimes.split(","))
    assert text.startswith({0: "PASSED: ", 1: "FAILED: ", 3: "INCOMPLETE: "}[status])
    assert found.passed is json.loads(found.to_json())["passed"] is (status == 0)
    for report in text, found._repr_html_():
        assert ("WRONG on" in report) == (status == 1)
        assert status == 1 or ("NOT COMPARED on" in report) == (status == 3)


@pytest.mark.parametrize(
    "words",
    [
        "scan --runtimes onnxruntime tvm MODEL",
        "scan MODEL --runtimes onnxruntime tvm",
        "scan --runtimes onnxruntime MODEL --runtimes tvm",
        "fix --targets onnxruntime,tvm MODEL -o fixed.onnx",
        "fix -o fixed.onnx --targets onnxruntime tvm MODEL",
    ],
)
def test_the_model_may_follow_the_runtimes(tmp_path, monkeypatch, capsys, words):
    monkeypatch.chdir(tmp_path)
    onnx.save(model_of(pool()), "model.onnx")
    assert main(words.replace("MODEL", "model.onnx").split()) == 0
    assert " onnxruntime, tvm" in capsys.readouterr().out
    with pytest.raises(SystemExit, match="2"):
        main(words.replace("MODEL", "").split())
    assert "required: MODEL" in capsys.readouterr().err


@pytest.mark.parametrize(
    "settings",
    [
        OVERHANG | {"strides": [3, 2]},
        {"kernel_shape": [2, 3], "strides": [3, 2], "auto_pad": "SAME_LOWER"},
        OVERHANG | {"kernel_shape": [2, 2], "strides": [3, 2], "pads": [1, 0, 1, 0]},
    ],
)
@pytest.mark.parametrize("op", ["AveragePool", "MaxPool"])
def test_one_axis_at_a_time_finds_what_every_pair_of_sizes_does(op, settings):
    settings = {k: v for k, v in settings.items() if k != "count_include_pad" or op != "MaxPool"}
    model = model_of(make_node(op, ["x"], ["y"], **settings), **OPEN)
    pairs = itertools.product(range(2, 8), repeat=2)
    sized = [scan(model, dialects=ALL, shapes={"H": h, "W": w}).nodes[0] for h, w in pairs]
    wrong_on = {name for node in sized for name in node.wrong_on}
    assert wrong_on
    assert wrong_on <= set(scan(model, dialects=ALL).nodes[0].wrong_on)


def test_the_share_counts_the_outputs_that_are_cut_to_save_time():
    node = only(*qdq(**INCEPTION), shape=(1, 288, 35, 35), **BYTES)
    assert verdicts(node)["openvino"].share == pytest.approx(1 - (33 / 35) ** 2)


def test_the_table_has_a_row_for_each_pool_and_a_column_for_each_runtime():
    table = scan(model_of(pool("x", "a"), pool("a", **OVERHANG), shape=(1, 3, 8, 8)))._repr_html_()
    assert [row.count("<td") for row in table.split("<tr>")[2:]] == [5, 5]
    assert (table.count("✗ wrong"), ".explore(1)" in table) == (1, True)


def test_a_row_opens_in_the_explorer():
    found = scan(model_of(*qdq(**INCEPTION), shape=(1, 8, 12, 12), **BYTES))
    for explorer in found.explore(), found.explore(0), found.explore("pool", "openvino"):
        assert explorer.result.shape[2:] == (12, 12)
        assert explorer.controls["versus"].label == "openvino-qdq"
    with pytest.raises(qv.PoolError, match="no row 3"):
        found.explore(3)


def test_a_scan_can_be_pickled():
    found = scan(model_of(*qdq(**INCEPTION), **BYTES))
    assert repr(pickle.loads(pickle.dumps(found))) == repr(found)
