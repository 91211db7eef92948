"""A runtime's name also stands for what it does with default settings."""

import numpy as np
import pytest
from onnx_models import BYTES, OVERHANG, only, pool, qdq

import qpool_viz as qv

CEIL, QUANT = qv.Pool(3, 2, 1, ceil_mode=True), qv.Quant(0.25, 0)
CODES = np.arange(36, dtype=np.int8).reshape(1, 1, 6, 6) * 3


def test_the_steps_hold_for_a_default_onnxruntime_session():
    rewrite = qv.rewrite(CODES.shape, CEIL, source="pytorch", target="onnxruntime")
    assert "Pad the input by [(1, 1), (1, 1)]" in rewrite.steps[0]
    assert "instead" not in repr(rewrite)
    assert "its default, onnxruntime-qlinear" in repr(rewrite)
    padded = np.pad(CODES, [(0, 0), (0, 0), (1, 1), (1, 1)])
    wanted = qv.avg_pool(CODES, CEIL, QUANT, dialect="pytorch").astype(int)
    for dialect in "onnxruntime", "onnxruntime-qlinear":
        assert abs(qv.avg_pool(padded, rewrite.pool, QUANT, dialect=dialect) - wanted).max() <= 1


def test_a_pool_that_the_default_gets_right_is_left_alone():
    rewrite = qv.rewrite((6, 6), qv.Pool(3, 1, 1), source="pytorch", target="onnxruntime")
    assert rewrite.steps == ["Run the same pool on onnxruntime."]


def test_no_steps_are_offered_that_a_default_session_does_not_load():
    dilated = qv.Pool(2, dilation=2)
    rewrite = qv.rewrite((6, 6), dilated, source="ideal", target="onnxruntime")
    assert "For uint8 and int8: no rewrite was found." in rewrite.caveats


def test_the_steps_avoid_the_rows_that_xnnpack_misreads():
    tall = qv.Pool((7, 1), (2, 1), "same_upper", count_include_pad=False)
    x = np.arange(10.0).reshape(5, 2)
    with pytest.raises(qv.NotModelled, match="wrong rows"):
        qv.avg_pool(x, tall, dialect="litert-xnnpack")
    rewrite = qv.rewrite(x.shape, tall, source="ideal", target="litert")
    assert rewrite.pool.padding == "valid"
    np.testing.assert_allclose(rewrite.apply(x), qv.avg_pool(x, tall))


def test_the_steps_do_not_count_on_a_window_that_openvinos_importer_drops():
    kept = qv.Pool(2, 2, 1, ceil_mode=True)
    rewrite = qv.rewrite((3,), kept, source="openvino", target="openvino")
    assert rewrite.steps != ["Run the same pool on openvino."]
    assert rewrite.apply([2, 4, 6]).tolist() == [1, 5, 0]
    assert "From an ONNX file, openvino runs this layer as openvino-ceil-torch" in repr(rewrite)


def test_a_source_by_name_is_its_default_and_a_dialect_is_itself():
    sources = {"onnxruntime-qlinear": "onnxruntime", "onnxruntime": qv.DIALECTS["onnxruntime"]}
    for dialect, source in sources.items():
        rewrite = qv.rewrite(CODES.shape, CEIL, source=source, target="pytorch")
        wanted = qv.avg_pool(CODES, CEIL, QUANT, dialect=dialect).astype(int)
        assert abs(rewrite.apply(CODES, QUANT) - wanted).max() <= 1
        assert ("default, onnxruntime-qlinear" in repr(rewrite)) == isinstance(source, str)


def test_the_advice_of_diagnose_holds_for_the_default():
    dilated = qv.Pool(2, 1, "same_upper", dilation=2)
    observed = qv.avg_pool(CODES, dilated, QUANT, dialect="onnxruntime")
    match = qv.diagnose(CODES, observed, dilated, QUANT).matches[0]
    assert match.reason
    assert "Run Pool" not in match.fix  # a default session loads no dilated pool of codes


@pytest.mark.parametrize(
    ("runtime", "is_quantized"), [("onnxruntime", True), ("openvino", True), ("openvino", False)]
)
def test_scan_and_compare_name_the_same_default(runtime, is_quantized):
    nodes = qdq(**OVERHANG) if is_quantized else [pool(**OVERHANG | {"kernel_shape": [2, 2]})]
    size = 4 if is_quantized else 5
    found = only(
        *nodes, dialects=runtime, shape=(1, 3, size, size), **BYTES if is_quantized else {}
    )
    x = np.full(found.shape, 200, found.dtype)
    comparison = qv.compare(x, found.pool, found.quant, dialects=[runtime])
    assert list(comparison.outputs)[-1] == found.runtimes[0].dialect != runtime
