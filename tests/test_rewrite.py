import random

import numpy as np
import oracle
import pytest

import qpool_viz as qv

CEIL = qv.Pool(3, 2, 1, ceil_mode=True)
FLOAT = ["ideal", "pytorch", "onnx-reference", "onnxruntime", "litert", "openvino", "tvm"]


def test_rewrites_reproduce_the_source_on_other_values():
    rng, found, tried = random.Random(0), 0, 0
    for _ in range(150):
        x, pool, _, _ = oracle.random_case(rng, "float32")
        source, target = rng.sample(FLOAT, 2)
        layout = "NC" + "DHW"[5 - x.ndim :]
        try:
            want = qv.avg_pool(x, pool, dialect=source, layout=layout)
        except qv.PoolError:
            continue
        tried += 1
        if rewrite := qv.rewrite(x.shape, pool, source=source, target=target, layout=layout):
            found += 1
            np.testing.assert_allclose(rewrite.apply(x), want, atol=1e-4, strict=True)
    assert found > 0.7 * tried > 40


def test_a_flag_is_preferred():
    rewrite = qv.rewrite(
        (3,), qv.Pool(2, 2, 1, ceil_mode=True), source="pytorch", target="openvino"
    )
    assert rewrite.pool == qv.Pool(2, 2, 1)
    assert len(rewrite.steps) == 1


def test_a_crop_removes_the_windows_that_only_the_target_has():
    pool = qv.Pool(2, 2, 1, ceil_mode=True)
    rewrite = qv.rewrite((3, 4), pool, source="openvino-ceil-torch", target="openvino")
    assert rewrite.apply(np.ones((3, 4))).shape == (2, 3)
    rewrite = qv.rewrite((4,), qv.Pool(2, 1, [(1, 0)]), source="ideal", target="pytorch")
    assert rewrite.steps[1] == "Keep [0:4] of the output's spatial axes."
    assert rewrite.apply([2, 4, 6, 8]).tolist() == [1, 3, 5, 7]


def test_explicit_padding_uses_the_zero_point():
    x, quant = np.full((1, 1, 4, 4), 140, np.uint8), qv.Quant(0.25, 131)
    rewrite = qv.rewrite(x.shape, qv.Pool(3, 1, 1), source="pytorch", target="litert")
    assert "zero point" in rewrite.steps[0]
    assert rewrite.pool.padding == "valid"
    assert "rounding may still differ" in repr(rewrite)
    assert rewrite.apply(x, quant)[0, 0, 0].tolist() == [135, 137, 137, 135]


def test_a_factor_corrects_divisors():
    pool = qv.Pool(3, 1, [(2, 1)], count_include_pad=False)
    rewrite = qv.rewrite((4,), pool, source="ideal", target="tvm-before-1163")
    assert rewrite.factor.tolist() == [3, 1.5, 1, 1, 1.5]


def test_none_when_the_target_cannot_do_it():
    assert qv.rewrite((8, 8), qv.Pool(2, 1, dilation=2), source="tvm", target="pytorch") is None
    assert qv.rewrite((1, 1, 4, 4, 4), qv.Pool(2), source="pytorch", target="litert") is None


def test_a_source_that_refuses_says_so():
    with pytest.raises(qv.Refused, match="pytorch refuses"):
        qv.rewrite((4,), qv.Pool(2, 1, [(0, 1)]), source="pytorch", target="tvm")


def test_apply_checks_its_input():
    rewrite = qv.rewrite((4, 4), CEIL, source="pytorch", target="openvino")
    with pytest.raises(qv.PoolError, match=r"for shape \(4, 4\)"):
        rewrite.apply(np.ones((5, 5)))
    with pytest.raises(qv.PoolError, match="for float input"):
        rewrite.apply(np.ones((4, 4), np.uint8), qv.Quant(1, 0))
