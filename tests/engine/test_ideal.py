import random

import numpy as np
import oracle
import pytest

import qpool_viz as qv

TYPES = ["float32", "float64", "uint8", "int8", "int16"]


def cases(dtype, count):
    rng = random.Random(dtype)
    for _ in range(count):
        x, pool, quant, out_quant = oracle.random_case(rng, dtype)
        yield x, pool, quant, out_quant, "NC" + "DHW"[5 - x.ndim :]


@pytest.mark.parametrize("dtype", TYPES)
def test_avg_pool_equals_the_oracle_in_both_layouts(dtype):
    compared = 0
    for x, pool, quant, out_quant, layout in cases(dtype, 250):
        want = oracle.avg_pool(x, pool, quant, out_quant)
        if want is None:
            with pytest.raises(qv.PoolError, match="No output"):
                qv.avg_pool(x, pool, quant, out_quant, layout=layout)
            continue
        first = qv.avg_pool(x, pool, quant, out_quant, layout=layout)
        last = qv.avg_pool(np.moveaxis(x, 1, -1), pool, quant, out_quant, layout=f"N{layout[2:]}C")
        for got in (first, np.moveaxis(last, -1, 1)):
            np.testing.assert_allclose(got, want, 0, 0 if quant else 1e-5, strict=True)
        assert qv.output_shape(x.shape, pool, layout=layout) == want.shape
        compared += 1
    assert compared > 100


def test_trace_and_divisors_equal_the_oracle():
    compared = 0
    for x, pool, quant, out_quant, layout in cases("uint8", 150):
        for index, taps in list(oracle.windows(x.shape[2:], pool).items())[::-3][:4]:
            trace = qv.trace(x, pool, quant, out_quant, at=(0, 0, *index), layout=layout)
            assert [trace.samples, trace.padding, trace.overhang] == list(taps.values())
            assert trace.divisor == oracle.divisor(taps, pool)
            assert trace.divisor == qv.divisors(x.shape, pool, layout=layout)[index]
            compared += 1
    assert compared > 100


def test_padding_with_code_zero_darkens_the_frame():
    x, pool, quant = np.full((2, 2), 128, np.uint8), qv.Pool(2, 1, 1), qv.Quant(0.25, 128)
    faulty = qv.DIALECTS["ideal"].replace(padding_fill="code_zero")
    assert (qv.avg_pool(x, pool, quant) == 128).all()
    frame = [[32, 64, 32], [64, 128, 64], [32, 64, 32]]
    assert qv.avg_pool(x, pool, quant, dialect=faulty).tolist() == frame


def test_the_largest_window_does_not_overflow():
    x = np.broadcast_to(np.int16(32767), (4096, 4096))
    assert qv.avg_pool(x, qv.Pool(4096), qv.Quant(0.1, -32768)).tolist() == [[32767]]


def test_a_huge_override_is_exact():
    pool = qv.Pool(2, divisor_override=2**62)
    assert qv.avg_pool([1, 2], pool, qv.Quant(2.0**61, 0), qv.Quant(1.0, 0)).tolist() == [2]


def test_nan_and_infinity_touch_only_their_own_windows():
    got = qv.avg_pool([1, np.nan, 3, 5, np.inf, 7, 9], qv.Pool(2, 1))
    np.testing.assert_equal(got, [np.nan, np.nan, 4, np.inf, np.inf, 8])
