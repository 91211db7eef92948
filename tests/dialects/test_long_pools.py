"""Sizes at which a runtime leaves the rules that it follows elsewhere. Each was measured."""

import numpy as np
import pytest

import qpool_viz as qv

QUANT = qv.Quant(0.1, 0)
PYTORCH = "pytorch", "pytorch-avx2", "pytorch-qnnpack"


@pytest.mark.parametrize("dialect", PYTORCH)
@pytest.mark.parametrize(("size", "outputs"), [(6001, 3000), (5003, 7001), (70001, 40000)])
def test_pytorch_places_the_windows_of_codes_in_float32(dialect, size, outputs):
    x, pool = np.ones(size, np.uint8), qv.AdaptivePool(outputs)
    with pytest.raises(qv.NotModelled, match="places its windows in float32"):
        qv.avg_pool(x, pool, QUANT, dialect=dialect)
    assert (qv.avg_pool(x, pool, dialect=dialect) == 1).all()  # floats have exact windows


def test_long_pools_whose_windows_stay_in_place_are_predicted():
    x = np.ones(12003, np.uint8)
    assert qv.avg_pool(x[:8192], qv.AdaptivePool(4096), QUANT, dialect="pytorch").all()
    assert qv.avg_pool(x, qv.AdaptivePool(4001), QUANT, dialect="pytorch-qnnpack").all()
    assert qv.avg_pool(x[:6001], qv.AdaptivePool(3000), dialect="openvino").all()


def test_openvino_ends_its_windows_in_float32():
    with pytest.raises(qv.NotModelled, match="ends its windows in float32"):
        qv.avg_pool(np.ones(12003), qv.AdaptivePool(4001), dialect="openvino")


@pytest.mark.parametrize(("layout", "code"), [("NCHW", 76), ("HW", 76), ("CHW", 77)])
def test_pytorch_rounds_a_batch_of_one_channel_as_channels_last(layout, code):
    x = np.repeat(np.uint8([255, 0]), [21, 49]).reshape((1, 1, 7, 10)[-len(layout) :])
    assert qv.avg_pool(x, qv.AdaptivePool(1), QUANT, dialect="pytorch", layout=layout) == code


@pytest.mark.parametrize("shape", [(3, 1, 4, 4), (3, 4, 1, 1)])
def test_pytorch_takes_some_volumes_for_images(shape):
    with pytest.raises(qv.NotModelled, match="Add a batch axis"):
        qv.avg_pool(
            np.ones(shape, int), qv.AdaptivePool(2), QUANT, dialect="pytorch", layout="CDHW"
        )


@pytest.mark.parametrize("dialect", ["onnxruntime", "onnxruntime-opset11", "onnxruntime-qlinear"])
@pytest.mark.parametrize("kind", [qv.Pool, qv.MaxPool])
def test_onnx_runtime_counts_outputs_in_float32(dialect, kind):
    with pytest.raises(qv.NotModelled, match="counts its outputs in float32"):
        qv.output_shape([2**24 + 3], kind(2, ceil_mode=True), dialect=dialect)
    assert qv.output_shape([2**24 + 3], kind(2), dialect=dialect) == (2**23 + 1,)


@pytest.mark.parametrize("dialect", ["onnxruntime", "openvino-qdq"])
def test_a_long_sum_of_dequantized_codes_depends_on_its_order(dialect):
    with pytest.raises(qv.NotModelled, match="order of float32 additions"):
        qv.avg_pool(np.ones((300, 300), np.uint8), qv.AdaptivePool(1), QUANT, dialect=dialect)
