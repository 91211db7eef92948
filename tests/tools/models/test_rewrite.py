import itertools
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


def test_a_source_that_refuses_does_not_advise_rewrite():
    with pytest.raises(qv.Refused, match=r"no result to match: litert refuses .*shape=\(4,\)\.$"):
        qv.rewrite((4,), CEIL, source="litert", target="pytorch")


def test_apply_checks_its_input():
    rewrite = qv.rewrite((4, 4), CEIL, source="pytorch", target="openvino")
    with pytest.raises(qv.PoolError, match=r"for shape \(4, 4\)"):
        rewrite.apply(np.ones((5, 5)))
    with pytest.raises(qv.PoolError, match="for float input"):
        rewrite.apply(np.ones((4, 4), np.uint8), qv.Quant(1, 0))


def has_fixed_kernel(size, outputs):
    """Try every kernel, stride and padding."""
    wanted = oracle.adaptive_windows([size], qv.AdaptivePool([outputs]))
    wanted = [[at for (at,) in taps["sample"]] for taps in wanted.values()]
    sizes = range(1, size + outputs + 1)
    return any(
        wanted == [[*range(max(0, i * s - b), min(size, i * s - b + k))] for i in range(outputs)]
        for k, s, b in itertools.product(sizes, sizes, range(size + outputs))
    )


def test_an_adaptive_pool_gets_a_fixed_kernel_exactly_where_one_exists():
    for size, outputs in itertools.product(range(1, 11), range(1, 8)):
        pool, x = qv.AdaptivePool(outputs), np.random.default_rng(size).normal(size=size)
        rewrite = qv.rewrite((size,), pool, source="ideal", target="onnx-reference")
        np.testing.assert_allclose(rewrite.apply(x), qv.avg_pool(x, pool), strict=True)
        if has_fixed_kernel(size, outputs):
            np.testing.assert_allclose(qv.avg_pool(x, rewrite.pool), qv.avg_pool(x, pool))
        assert ("No fixed kernel" in repr(rewrite)) != has_fixed_kernel(size, outputs)


def test_the_popular_substitute_is_as_far_off_as_stated():
    pool = qv.AdaptivePool(4)
    text = repr(qv.rewrite((10, 10), pool, source="ideal", target="litert"))
    assert "are 3 long and start 2 or 3 apart" in text
    impulses = np.eye(100).reshape(100, 1, 10, 10)
    weights = qv.avg_pool(impulses, pool) - qv.avg_pool(impulses, qv.Pool(4, 2))
    assert f"16 of 16 outputs, and can be off by {weights.clip(0).sum(0).max():.0%}" in text


def test_a_max_pool_is_padded_with_the_lowest_value():
    x, pool = -np.arange(1.0, 9), qv.MaxPool(3, 2, [(2, 0)])
    target = qv.Dialect("even", refuses="uneven_padding", max_padding="zero")
    rewrite = qv.rewrite((8,), pool, source="ideal", target=target)
    assert "with -inf" in rewrite.steps[0]
    np.testing.assert_equal(rewrite.apply(x), qv.max_pool(x, pool))


def test_a_clip_comes_after_the_factor():
    x, pool = np.array([30.0, 3, 3, 30]), qv.Pool(3, 1, 1, divisor_override=2, clip=(0, 17))
    rewrite = qv.rewrite((4,), pool, source="ideal", target="onnx-reference")
    assert rewrite.steps[-1].startswith("Clamp")
    np.testing.assert_allclose(rewrite.apply(x), [16.5, 17, 17, 16.5])
