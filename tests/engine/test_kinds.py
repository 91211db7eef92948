"""Max pools, adaptive pools and clip, against the exact oracle."""

import random

import numpy as np
import oracle
import pytest

import qpool_viz as qv

CLIPS = [None, None, (0, None), (0, 6), (-1.25, 0.625), (None, -2)]


def cases(kind, dtype, count):
    rng = random.Random(kind + dtype)
    for _ in range(count):
        x, pool, *quants = oracle.random_case(rng, dtype)
        if kind == "adaptive":
            pool = qv.AdaptivePool([rng.choice([None, 1, 2, 3, 4, 5]) for _ in x.shape[2:]])
        elif kind == "max":
            window = {name: getattr(pool, name) for name in vars(qv.MaxPool(1))}
            pool = qv.MaxPool(**window | {"clip": rng.choice(CLIPS)})
        else:
            pool = pool.replace(clip=rng.choice(CLIPS[2:]))
        if (expected := oracle.pool_any(x, pool, *quants)) is not None:
            yield x, pool, quants, "NC" + "DHW"[5 - x.ndim :], expected


@pytest.mark.parametrize("dtype", ["float32", "float64", "uint8", "int8", "int16"])
@pytest.mark.parametrize("kind", ["max", "adaptive", "clip"])
def test_equals_the_oracle_in_both_layouts(kind, dtype):
    run = qv.max_pool if kind == "max" else qv.avg_pool
    layers = list(cases(kind, dtype, 80))
    assert len(layers) > 30
    for x, pool, quants, layout, expected in layers:
        first = run(x, pool, *quants, layout=layout)
        last = run(np.moveaxis(x, 1, -1), pool, *quants, layout=f"N{layout[2:]}C")
        for got in first, np.moveaxis(last, -1, 1):
            np.testing.assert_allclose(got, expected, 0, 0 if quants[0] else 1e-5, strict=True)
        assert qv.output_shape(x.shape, pool, layout=layout) == expected.shape
        trace = qv.trace(x, pool, *quants, at=(-1,) * x.ndim, layout=layout)
        np.testing.assert_equal(trace.value, first[trace.at].item())
        if kind == "max" and trace.samples:
            assert trace.winner == max(trace.samples, key=x[-1, -1].__getitem__)
        if kind == "adaptive":
            taps = oracle.adaptive_windows(x.shape[2:], pool)[trace.at[2:]]["sample"]
            assert (trace.samples, trace.padding, trace.divisor) == (taps, [], len(taps))
            assert qv.divisors(x.shape, pool, layout=layout).flat[-1] == len(taps)


@pytest.mark.parametrize(
    "pool", [qv.AdaptivePool((7, 5)), qv.MaxPool((3, 3), (2, 2), "same", dilation=(1, 1))]
)
def test_a_large_input_equals_the_oracle(pool):
    plane = np.random.default_rng(0).integers(-128, 128, (1, 1, 17, 19), "int8")
    quants = qv.Quant(0.25, -3), qv.Quant(0.125, 5)
    run = qv.max_pool if isinstance(pool, qv.MaxPool) else qv.avg_pool
    got = run(plane.repeat(200, 1), pool, *quants)
    np.testing.assert_equal(got, oracle.pool_any(plane, pool, *quants).repeat(200, 1))


def test_a_maximum_is_written_out():
    trace = qv.trace([-6, -2, -8, -4], qv.MaxPool(3, 2, 1), at=0)
    assert repr(trace).splitlines() == [
        "output[0] = -2",
        "  maximum    max(-6, -2) = -2",
        "  winner     the sample at [1] (1 padding cannot win)",
    ]
    assert (trace.winner, trace.divisor) == ((1,), None)


def test_padding_a_maximum_with_zero_is_a_rule():
    buggy = qv.Dialect("buggy", max_padding="zero")
    found = qv.compare([-6, -2, -8, -4], qv.MaxPool(3, 2, 1), dialects=["ideal", buggy])
    assert found.outputs["buggy"].tolist() == [0, -2]
    assert found.groups[1].rules == ["max_padding"]
    assert qv.trace([-6, -2], qv.MaxPool(3, 2, 1), at=0, dialect=buggy).winner is None


def test_nan_wins_its_own_windows():
    got = qv.max_pool([1, np.nan, 3, np.inf, 2, 1], qv.MaxPool(2, 1))
    np.testing.assert_equal(got, [np.nan, np.nan, np.inf, np.inf, 2])


def test_an_unmeasured_kind_is_not_modelled_and_not_called_equal():
    with pytest.raises(qv.NotModelled, match="max pools"):
        qv.max_pool([1, 2], qv.MaxPool(2), dialect="caffe2-after-9458")
    found = qv.compare([1, 2], qv.MaxPool(2), dialects=["ideal", "caffe2-after-9458"])
    assert "1 not modelled, and so not compared" in repr(found)


def test_an_adaptive_max_pool():
    ramp, pool = np.arange(25).reshape(5, 5), qv.AdaptivePool(3)
    expected = [6, 8, 9, 16, 18, 19, 21, 23, 24]
    for dialect in "ideal", "pytorch":
        output, indices = qv.max_pool(ramp, pool, dialect=dialect, return_indices=True)
        assert output.ravel().tolist() == indices.ravel().tolist() == expected
    assert qv.max_pool(ramp, pool, qv.Quant(1, 0), qv.Quant(0.5, 1))[0].tolist() == [13, 17, 19]
    for dialect in "onnxruntime", qv.DIALECTS["litert"].replace(nan_samples="spread"):
        with pytest.raises(qv.NotModelled, match="adaptive max pools"):
            qv.max_pool(ramp, pool, dialect=dialect)
