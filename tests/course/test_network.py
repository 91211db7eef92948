"""The classifier of "Does it matter?", its widget, and the same network on real runtimes."""

import re
import sys

import numpy as np
import pytest
from ipywidgets import HTML
from onnx import TensorProto, helper, numpy_helper, save

import qpool_viz as qv
from qpool_viz import lessons
from qpool_viz._course.network.model import BEFORE, LAYERS, POOLS, as_trained, quant_after, stored


def widgets_in(widget):
    yield widget
    for child in getattr(widget, "children", ()):
        yield from widgets_in(child)


def on_screen(network):
    """Return the controls and buttons by their labels, folded ones included. No label repeats."""
    labelled = [each for each in widgets_in(network) if getattr(each, "description", "")]
    by_label = {each.description: each for each in labelled}
    assert len(by_label) == len(labelled)
    return by_label


def text_of(network):
    return " ".join(each.value for each in widgets_in(network) if isinstance(each, HTML))


def test_the_controls_change_the_labels_and_come_back():
    network = lessons.network()
    trained, text = network.labels, repr(network)
    assert network.accuracy > 0.99
    network.controls["padding_fill"].value = "code_zero"
    assert network.accuracy < 0.2
    assert f"changed: {(network.labels != trained).sum()} of 500" in network.children[1].value
    network.controls["padding_fill"].index = 0
    assert repr(network) == text


def test_a_click_opens_that_pool_and_it_follows_the_controls():
    network = lessons.network(count_include_pad=False)
    on_screen(network)["pool 2"].click()
    assert network.explorer.layout.display == "flex"
    assert network.explorer.x.shape[1:] == (16, 9, 9)
    assert "count_include_pad=False" in repr(network.explorer)
    network.set(count_include_pad=True, runtime="openvino-qdq")
    network.open_pool("pool 3")
    assert "fills padding with code 0" in repr(network.explorer)


def test_reset_returns_every_control_and_the_open_pool_to_the_trained_network():
    flags = {"count_include_pad": False, "ceil_mode": False}
    network = lessons.network(runtime="pytorch", padding_fill="code_zero", rounding="down", **flags)
    network.open_pool("pool 1")
    on_screen(network)["Reset the network"].click()
    trained = lessons.network()
    trained.open_pool("pool 1")
    for name, control in network.controls.items():
        assert control.value == trained.controls[name].value
    assert "Labels changed: 0 of 500" in text_of(network)
    assert repr(network.explorer) == repr(trained.explorer)


def test_the_open_pool_is_named_even_after_undo():
    network = lessons.network()
    assert "Inside" not in text_of(network)
    for name, pool in POOLS.items():
        on_screen(network)[name].click()
        network.explorer.undo()
        assert re.findall("Inside (.*?):", text_of(network)) == [name]
        assert network.explorer.pool == pool
        assert network.explorer.x.shape[2:] == as_trained().codes[BEFORE[name]].shape[2:]


def test_an_open_pool_has_no_second_control_for_a_setting():
    network = lessons.network(count_include_pad=False)
    network.open_pool("pool 1")
    for flag in ("count_include_pad", "ceil_mode"):
        assert on_screen(network)[flag] is network.controls[flag]
    sides = re.findall("Output 9×9 · (.*)", repr(network.explorer))
    assert sides == ["the trained pool", "your pool"]


def test_a_lesson_chooses_the_controls():
    shown = on_screen(lessons.network(controls=["count_include_pad"]))
    assert "count_include_pad" in shown
    assert not shown.keys() & {"ceil_mode", "runtime", "rounding"}


@pytest.mark.parametrize(
    "settings", [{"runtime": "tvm"}, {"ceil": False}, {"ceil_mode": "no"}, {"controls": ["ceil"]}]
)
def test_a_bad_setting_is_refused(settings):
    with pytest.raises(qv.PoolError):
        lessons.network(**settings)


def onnx_model(**changes):
    """Write the network as a converter would, with each layer between quantization nodes."""
    nodes, constants = [], []

    def node(kind, *inputs, **attributes):
        names = [each if isinstance(each, str) else constant(each) for each in inputs]
        nodes.append(helper.make_node(kind, names, [f"t{len(nodes)}"], **attributes))
        return nodes[-1].output[0]

    def constant(value):
        constants.append(numpy_helper.from_array(np.asarray(value), f"c{len(constants)}"))
        return constants[-1].name

    def quantization(layer):
        return np.float32(quant_after(layer).scale), np.int8(quant_after(layer).zero_point)

    codes = node("QuantizeLinear", "x", *quantization("input"))
    for layer, pool in LAYERS.items():
        y = node("DequantizeLinear", codes, *quantization(BEFORE[layer]))
        if isinstance(pool, qv.Pool):
            flags = {
                f: int(changes.get(f, vars(pool)[f])) for f in ("ceil_mode", "count_include_pad")
            }
            y = node(
                "AveragePool",
                y,
                kernel_shape=[3, 3],
                strides=[pool.stride] * 2,
                pads=[1] * 4,
                **flags,
            )
        elif pool:
            y = node("GlobalAveragePool", y)
        else:
            w, scales, bias = (
                stored()[f"{layer}.{n}"] for n in ("weights", "weight_scales", "bias")
            )
            weights = node("DequantizeLinear", w, scales, np.zeros(len(w), np.int8), axis=0)
            bias = node("DequantizeLinear", bias, scales * quantization(BEFORE[layer])[0], axis=0)
            y = node("Conv", y, weights, bias, pads=[w.shape[-1] // 2] * 4)
        codes = node("QuantizeLinear", y, *quantization(layer))
    scores = node("DequantizeLinear", codes, *quantization("scores"))
    x = helper.make_tensor_value_info("x", TensorProto.FLOAT, [500, 1, 16, 16])
    y = helper.make_tensor_value_info(scores, TensorProto.FLOAT, [500, 10, 1, 1])
    graph = helper.make_graph(nodes, "digits", [x], [y], constants)
    return helper.make_model(graph, ir_version=9, opset_imports=[helper.make_opsetid("", 19)])


@pytest.mark.parametrize(
    "changes", [{}, {"count_include_pad": False}, {"ceil_mode": False}], ids=str
)
@pytest.mark.parametrize("runtime", ["onnxruntime-qlinear", "openvino-qdq"])
def test_a_real_runtime_gives_the_predicted_labels(runtime, changes, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "openvino.tools.ovc", None)  # it would start telemetry
    monkeypatch.setenv("ORT_DISABLE_TELEMETRY", "1")
    real = pytest.importorskip(runtime.partition("-")[0])
    save(onnx_model(**changes), path := str(tmp_path / "digits.onnx"))
    x = stored()["pixels"] / np.float32(255)
    if runtime == "onnxruntime-qlinear":
        [scores] = real.InferenceSession(path).run(None, {"x": x})
    else:
        scores = real.Core().compile_model(path, "CPU")(x)[0]
    predicted = lessons.network(runtime=runtime, **changes)
    differs = scores.reshape(500, 10).argmax(1) != predicted.labels
    print(f"{runtime} {changes}: {differs.sum()} labels are not the predicted ones")
    # A tie in a pool may go the other way, which can decide between two close scores.
    second, first = np.sort(predicted._run.codes["scores"].reshape(500, 10).astype(int)).T[-2:]
    assert differs.mean() <= 0.02
    assert (first - second)[differs].max(initial=0) <= 4


def test_a_caller_cannot_change_what_later_networks_are_compared_with():
    network = lessons.network()
    network.labels[:] = 0
    assert network.accuracy == 0.992
    shared = [*as_trained().codes.values(), *as_trained().errors.values(), *stored().values()]
    assert not any(array.flags.writeable for array in shared)
