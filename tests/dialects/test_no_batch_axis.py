"""Quantized tensors with no batch axis. Each case was measured on PyTorch 2.13."""

import numpy as np
import pytest

import qpool_viz as qv


def run(dialect, pool, layout, dtype):
    x = np.ones([4] * len(layout), dtype)
    quant = None if dtype == "float32" else qv.Quant(0.1, 0)
    function = qv.max_pool if isinstance(pool, qv.MaxPool) else qv.avg_pool
    return function(x, pool, quant, dialect=dialect, layout=layout)


@pytest.mark.parametrize(
    ("dialect", "pool", "layout", "dtype"),
    [
        ("pytorch", qv.Pool(2), "CDHW", "uint8"),
        ("pytorch-avx2", qv.MaxPool(2), "CDHW", "int8"),
        ("pytorch-qnnpack", qv.Pool(2), "CDHW", "int8"),
        ("pytorch-qnnpack", qv.Pool(2), "CHW", "uint8"),
        ("pytorch-qnnpack", qv.MaxPool(2), "CHW", "uint8"),
        ("pytorch-qnnpack", qv.AdaptivePool(2), "CHW", "uint8"),
    ],
)
def test_some_quantized_kernels_need_a_batch_axis(dialect, pool, layout, dtype):
    with pytest.raises(qv.Refused, match="Add a batch axis"):
        run(dialect, pool, layout, dtype)
    assert run(dialect, pool, "N" + layout, dtype).all()
    assert run(dialect, pool, layout, "float32").all()


@pytest.mark.parametrize(
    ("dialect", "pool", "layout", "dtype"),
    [
        ("pytorch", qv.Pool(2), "CHW", "uint8"),
        ("pytorch", qv.AdaptivePool(2), "CDHW", "uint8"),
        ("pytorch-qnnpack", qv.Pool(2), "CHW", "int8"),
        ("pytorch-qnnpack", qv.MaxPool(2, ceil_mode=True), "CHW", "uint8"),
        ("pytorch-qnnpack", qv.AdaptivePool(3), "CHW", "uint8"),
    ],
)
def test_the_others_do_not(dialect, pool, layout, dtype):
    assert run(dialect, pool, layout, dtype).all()
