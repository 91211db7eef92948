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


def test_a_default_session_that_differs_is_shown_and_does_not_agree():
    x = np.full((1, 1, 6, 6), 36, np.int8)
    found = qv.compare(x, POOL, qv.Quant(0.25, 0), dialects=["pytorch", "onnxruntime"])
    assert [group.names for group in found.groups] == [
        ["pytorch", "onnxruntime"],
        ["onnxruntime-qlinear"],
    ]
    assert (found.groups[1].differs.sum(), found.agree) == (7, False)
    assert "By default, onnxruntime runs this layer as onnxruntime-qlinear." in repr(found)
    assert found.explore().at == (0, 0, 0, 3)


@pytest.mark.parametrize(
    ("pool", "quant"),
    [(POOL, None), (qv.Pool(2), qv.Quant(1, 0)), (POOL.replace(clip=(0, 20)), qv.Quant(1, 0))],
    ids=["floats are not fused", "the same answer", "a clip prevents fusion"],
)
def test_a_default_that_changes_nothing_is_not_added(pool, quant):
    found = qv.compare(X, pool, quant, dialects=["ideal", "onnxruntime"])
    assert (found.agree, list(found.outputs)) == (True, ["ideal", "onnxruntime"])


def test_xnnpack_is_shown_beside_litert():
    layer = np.uint8([[2, 3]]), qv.AdaptivePool(1), qv.Quant(1, 0)
    found = qv.compare(*layer, dialects=["tflite"])
    assert {name: y.item() for name, y in found.outputs.items()} == {
        "litert": 3,
        "litert-xnnpack": 2,
    }
    assert not found.agree


@pytest.mark.parametrize("dialects", [None, ["ideal", "litert"]])
def test_a_default_that_is_not_modelled_does_not_agree(dialects):
    tall = qv.Pool((7, 1), (2, 1), "same_upper", count_include_pad=False)
    found = qv.compare(np.ones((5, 2)), tall, dialects=dialects)
    assert (len(found.groups), found.agree) == (1, False)
    assert isinstance(found.refusals["litert-xnnpack"], qv.NotModelled)


@pytest.mark.parametrize(("channels", "agree"), [(3, True), (16, False)])
def test_onnxruntime_pools_blocks_of_channels_by_other_rules(channels, agree):
    x = np.ones((1, channels, 2, 2))
    assert qv.compare(x, qv.Pool(3, 2), dialects=["onnxruntime"]).agree == agree


def test_the_explorer_and_the_atlas_do_not_hide_a_default_session():
    layer = np.int8(X), POOL, qv.Quant(0.25, 0)
    sentence = "By default, onnxruntime runs this layer as onnxruntime-qlinear."
    assert sentence in repr(qv.explore(*layer, dialect="pytorch", versus="onnxruntime"))
    assert "By default" not in repr(qv.explore(X, POOL, dialect="pytorch", versus="onnxruntime"))
    atlas = qv.atlas("onnx-reference", "litert", count_include_pad=False, ceil_mode=False)
    assert atlas.verdicts[4, 2, 2, 0] == "same"
    atlas = qv.atlas("ideal", "onnxruntime", dtype="int8")
    assert atlas.verdicts[4, 3, 2, 1] == "default"
    atlas.choose(4, 3, 2, 1)
    assert sentence in repr(atlas.explorer)
