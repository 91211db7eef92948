"""The explorer and the atlas hide no difference."""

import base64

import numpy as np
import pytest
from screen import ask, edit, pin, pinned_window, scene

import qpool_viz as qv

P, Q = qv.Pool, qv.Quant


def numbers(*shape):
    return np.random.default_rng(0).integers(0, 100, shape).astype("f")


@pytest.mark.parametrize("at", [(0, 0), (4, 4), (9, 9)])
def test_the_marks_are_those_of_the_whole_outputs(at):
    x, pool = numbers(28, 28), P(3, 3, ceil_mode=True, count_include_pad=False)
    explorer = qv.explore(x, pool, dialect="pytorch", versus="onnx-reference")
    explorer.set(at=at)
    differs = qv.compare(x, pool, dialects=["pytorch", "onnx-reference"]).groups[1].differs
    for output in (panel["output"] for panel in scene(explorer)["panels"]):
        marked = [kind == "differs" for kind in output["kind"]]
        assert marked == differs[np.ix_(*output["axes"])].ravel().tolist()
    assert f"{differs.sum()} of 100" in scene(explorer)["verdict"]


def test_a_large_input_opens_on_a_difference_and_steps_through_them_all():
    pool = P(3, 2, 1, ceil_mode=True)
    explorer = qv.explore(numbers(1, 4, 56, 56), pool, dialect="pytorch", versus="openvino")
    shown = scene(explorer)
    assert shown["verdict"] == "Outputs that differ: 228 of 3,364 (57 in this plane, 4 in view)."
    levels = np.frombuffer(base64.b64decode(shown["overview"]["pixels"]), np.uint8).reshape(56, 56)
    rows, columns = np.nonzero(levels >= 16)
    assert set(np.maximum(rows, columns)) == {53, 54, 55}
    visited = [explorer.at]
    for step in (1, -1, -1, 1):
        ask(explorer, "jump", step=step)
        visited.append(explorer.at)
        assert "because openvino counts overhang" in pinned_window(explorer)["note"]
    first = (0, 0, 0, 28)
    assert visited == [first, (0, 0, 1, 28), first, (0, 3, 28, 28), first]


def test_it_opens_on_the_plane_that_differs():
    x = numbers(2, 3, 4, 4)
    observed = qv.avg_pool(x, P(2))
    observed[1, 2, 0, 1] += 1
    assert qv.explore(x, P(2), versus=observed).at == (1, 2, 0, 1)


def test_a_transposed_output():
    x = numbers(4, 8)
    verdict = scene(qv.explore(x, P(2), versus=qv.avg_pool(x, P(2)).T))["verdict"]
    assert "10 of 12" in verdict
    assert "(2, 4) against (4, 2) (the same sizes in another order)" in verdict


def test_an_extra_channel():
    x = numbers(2, 4)
    observed = np.vstack([qv.avg_pool(x, P(2), layout="CW"), [0, 0]])
    verdict = scene(qv.explore(x, P(2), versus=observed, layout="CW"))["verdict"]
    assert "2 of 6" in verdict
    assert "The shapes differ: (2, 2) against (3, 2)" in verdict


def test_a_far_longer_output_can_be_reached():
    explorer = qv.explore([1, 2], P(2), versus=np.full(50, 1.5))
    ask(explorer, "jump", step=-1)
    assert pinned_window(explorer, 1)["title"] == "output[49] = 1.5"


@pytest.mark.parametrize("observed", [[2.5, 12.5], [15, 35], [15.0, 35.0]])
def test_an_observed_output_may_hold_real_values_or_codes(observed):
    explorer = qv.explore([10, 20, 30, 40], P(2), Q(0.5, 10), versus=observed)
    explorer.set(show="real values")
    assert "none of 2" in scene(explorer)["verdict"]
    assert scene(explorer)["panels"][1]["output"]["text"] == ["2.5", "12.5"]
    edit(explorer, [0], "9")
    assert "1 of 2. " in scene(explorer)["verdict"]
    assert "The input has been changed here" in scene(explorer)["verdict"]


def test_an_observed_output_of_another_rank_is_not_compared():
    explorer = qv.explore([1, 2, 3, 4], P(2), versus=[1.5, 3.5])
    observed = explorer.controls["versus"].value
    explorer.controls["example"].value = "Dilation spreads the taps"
    explorer.controls["versus"].value = observed
    assert "this input has 2 axes" in scene(explorer)["panels"][1]["error"]
    assert scene(explorer)["verdict"].startswith("Not compared")


def test_each_side_shows_real_values_on_its_own_scale():
    x = np.array([10, 20, 30, 40], "uint8")
    explorer = qv.explore(x, P(2), Q(0.5, 0), Q(0.25, 0), dialect="onnxruntime", versus="litert")
    explorer.set(show="real values")
    for panel in scene(explorer)["panels"]:
        assert panel["output"]["text"][0] == panel["windows"][0]["lines"][-1][1][-1][0] == "7.5"
    assert "gives code 15, because litert ignores out_quant" in pinned_window(explorer)["note"]


def test_equal_outputs_from_different_divisors_say_so():
    explorer = qv.explore([0] * 4, P(3, 2, 1, ceil_mode=True), versus="openvino")
    assert "none of 3. The divisors differ" in scene(explorer)["verdict"]


@pytest.mark.parametrize("order", [1, -1])
def test_the_largest_cause_comes_first(order):
    pair = [qv.Dialect("a", rounding="down"), qv.Dialect("b", padding_fill="code_zero")][::order]
    explorer = qv.explore([131, 130], P(2, 1, 1), Q(1, 128), dialect=pair[0], versus=pair[1])
    cause = pinned_window(explorer)["note"].partition("because ")[2]
    assert cause.startswith("b fills padding with code 0")
    assert "; a " in cause


def test_every_difference_on_the_atlas_opens_on_a_difference():
    atlas = qv.atlas("pytorch", "onnxruntime-qlinear", dtype="uint8")
    points = [p for p, verdict in atlas.verdicts.items() if verdict in ("divisor", "value")]
    assert (4, 3, 2, 1) in points
    for point in points:
        atlas.choose(*point)
        assert " gives " in pinned_window(atlas.explorer)["note"], point


def test_choosing_the_same_point_again_reopens_it():
    atlas = qv.atlas()
    opened, point = repr(atlas.explorer), atlas.point
    atlas.explorer.set(padding=0)
    pin(atlas.explorer, "input", [0])
    atlas.choose(*point)
    assert repr(atlas.explorer) == opened


def test_whole_floats_are_not_taken_for_codes_in_silence():
    explorer = qv.explore([130, 134], qv.Pool(2), qv.Quant(0.25, 128), versus=[132.0])
    assert "read as codes" in repr(explorer)


def test_the_atlas_finds_roundings_that_differ_only_on_negative_codes():
    atlas = qv.atlas("litert", "tosa", count_include_pad=False, dtype="int8")
    codes = np.random.default_rng(1).integers(-128, 128, (2000, 10), "int8")
    for (size, *window), verdict in atlas.verdicts.items():
        if verdict == "same":
            pool = qv.Pool(*window, ceil_mode=True, count_include_pad=False)
            layer = codes[:, :size], pool, qv.Quant(0.5, 11)
            assert qv.compare(*layer, dialects=["litert", "tosa"], layout="CW").agree
        elif verdict == "value" and size == 2:
            atlas.choose(size, *window)
            assert scene(atlas.explorer)["differences"]


@pytest.mark.parametrize(
    ("dtype", "dialect", "siblings"),
    [
        ("uint8", "openvino", "openvino-qdq"),
        ("float32", "openvino-qdq", "openvino or openvino-ceil-torch"),
        ("uint8", "onnxruntime-opset11", "onnxruntime or onnxruntime-qlinear"),
        ("int16", "openvino", None),
        ("uint8", "tensorflow", None),
    ],
)
def test_a_dialect_that_is_not_modelled_names_one_that_is(dtype, dialect, siblings):
    explorer = qv.explore(versus=dialect)
    explorer.set(dtype=dtype)
    advice = f"For this input on {qv.DIALECTS[dialect].version}, choose {siblings}."
    assert scene(explorer)["panels"][1]["advice"] == (advice if siblings else "")
    assert (advice in explorer._repr_mimebundle_()[0]["text/html"]) == bool(siblings)


def test_the_verdict_follows_a_rounding_that_reads_a_global():
    offset = [0]
    mine = qv.Dialect("mine", rounding=lambda mean: round(mean) + offset[0])
    explorer = qv.explore([2, 4], P(2), Q(1, 0), versus=mine)
    assert "none of 1" in repr(explorer)
    offset[0] = 1
    assert "differ: 1 of 1" in repr(explorer)
