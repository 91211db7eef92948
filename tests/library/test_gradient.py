"""Gradients and indices, against the forward pass. test_pytorch.py compares them with PyTorch."""

import random

import numpy as np
import oracle
import pytest

import qpool_viz as qv


@pytest.mark.parametrize("dialect", ["ideal", "openvino", "onnx-reference", "onnxruntime"])
def test_an_averages_gradient_is_the_transpose_of_its_forward_pass(dialect):
    rng, values, compared = random.Random(2), np.random.default_rng(2), 0
    for _ in range(100):
        x, pool, *_ = oracle.random_case(rng, "float64")
        options = {"dialect": dialect, "layout": "NC" + "DHW"[5 - x.ndim :]}
        x = values.normal(size=x.shape)
        try:
            y = np.nan_to_num(qv.avg_pool(x, pool, **options))
        except qv.PoolError:
            continue
        upstream = values.normal(size=y.shape)
        gradient = qv.gradient(x, pool, upstream, **options)
        assert (gradient * x).sum() == pytest.approx((upstream * y).sum(), abs=1e-9)
        compared += 1
    assert compared > 30


def test_the_layout_and_the_type_are_kept():
    x = np.random.default_rng(0).integers(0, 3, (2, 3, 5, 6)).astype("float32")
    last, pool = x.transpose(0, 2, 3, 1), qv.MaxPool(3, 2, 1)
    y, indices = qv.max_pool(x, pool, return_indices=True)
    assert np.array_equal(
        np.take_along_axis(x.reshape(2, 3, -1), indices.reshape(2, 3, -1), 2), y.reshape(2, 3, -1)
    )
    moved = qv.max_pool(last, pool, layout="NHWC", return_indices=True)[1]
    assert np.array_equal(moved, indices.transpose(0, 2, 3, 1))
    gradient = qv.gradient(last, pool, layout="NHWC")
    assert gradient.dtype == "float32"
    assert np.array_equal(gradient, qv.gradient(x, pool).transpose(0, 2, 3, 1))


def test_a_window_without_samples_has_no_index_and_passes_nothing_on():
    pool = qv.MaxPool(1, padding=1)
    assert qv.max_pool([5], pool, qv.Quant(1, 0), return_indices=True)[1].tolist() == [-1, 0, -1]
    assert qv.gradient([5], pool).tolist() == [1]


def test_an_output_at_a_bound_of_its_clip_passes_nothing_on():
    relu6, relu = qv.Pool(2, clip=(0, 6)), qv.MaxPool(1, clip=(0, None))
    assert qv.gradient([-1, 1, 5, 7, 1, 3], relu6).tolist() == [0, 0, 0, 0, 0.5, 0.5]
    assert qv.gradient([0, np.inf, np.nan], relu).tolist() == [0, 1, 1]


def test_a_clipped_output_passes_nothing_on():
    assert qv.gradient([-2, -2, 2, 2, 9, 9], qv.Pool(2, clip=(0, 6))).tolist() == [
        0,
        0,
        0.5,
        0.5,
        0,
        0,
    ]


def test_padding_that_wins_is_not_modelled():
    zero_padded = qv.Dialect("zeros", max_padding="zero")
    assert qv.gradient([1, 2], qv.MaxPool(2, 1, 1), dialect=zero_padded).tolist() == [1, 2]
    with pytest.raises(qv.NotModelled, match="padding"):
        qv.gradient([-1, 2], qv.MaxPool(2, 1, 1), dialect=zero_padded)


@pytest.mark.parametrize(
    ("upstream", "words"), [([1, 2, 3], r"\(2,\); got \(3,\)"), (qv.Quant(1, 0), "Codes")]
)
def test_a_bad_upstream_is_named(upstream, words):
    with pytest.raises(qv.PoolError, match=words):
        qv.gradient([1, 2, 3, 4], qv.Pool(2), upstream)
