"""Printed numbers, 16-bit floats and narrow sums get the answer that exact data would."""

import json

import numpy as np
import pytest
from recordings import DATA

import qpool_viz as qv

ROWS = {r["id"]: r for r in map(json.loads, (DATA / "mismatches.jsonl").read_text().splitlines())}
POOL = qv.Pool(3, 1, 1)
X = np.random.default_rng(0).standard_normal((7, 8), np.float32)


def bfloat16(x):
    bits = np.asarray(x, np.float32).view(np.uint32)
    return ((bits + 0x7FFF + (bits >> 16 & 1)) & 0xFFFF0000).view(np.float32)


def float16(x):
    return np.float32(np.float16(x))


def printed(form):
    return np.vectorize(lambda value: float(format(value, form)))


# What the device does to its input and output, and what the user's copy does to both.
WAYS = {
    "4 decimals": (np.asarray, printed(".4f")),
    "2 decimals": (np.asarray, printed(".2f")),
    "5 significant digits": (np.asarray, printed(".4e")),
    "float16": (float16, np.asarray),
    "bfloat16": (bfloat16, np.asarray),
    "float16 printed to 4 decimals": (float16, printed(".4f")),
    "float16 as NumPy prints it": (float16, lambda x: np.float16(x).astype(str).astype(float)),
}


@pytest.mark.parametrize(
    ("name", "cause", "precision"),
    [
        ("printed-excludes", "count_include_pad is False", "4 decimals"),
        ("printed-right", "nothing is wrong", "3 decimals"),
        ("printed-same", "count_include_pad is True", "2 decimals"),
        ("half-device", "count_include_pad is False", "float16"),
        ("half-sum", "adds real values in float16", "float16"),
    ],
)
def test_mismatches(name, cause, precision):
    row = ROWS[name]
    pool = (qv.AdaptivePool if "kind" in row else qv.Pool)(**row["pool"])
    found = qv.diagnose(
        np.array(row["input"], row["dtype"]), row["observed"], pool, layout=row["layout"]
    )
    assert cause in found.matches[0].reason, found
    assert found.precision.endswith(precision)
    assert found.precision in repr(found)


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize(
    ("cause", "run"),
    [
        ("nothing is wrong", lambda x: qv.avg_pool(x, POOL)),
        (
            "count_include_pad is False",
            lambda x: qv.avg_pool(x, POOL.replace(count_include_pad=False)),
        ),
        ("constant divisor 7", lambda x: qv.avg_pool(x, POOL.replace(divisor_override=7))),
        ("replicating", lambda x: qv.avg_pool(np.pad(x, 1, "edge"), qv.Pool(3, 1))),
        (
            "the constant -1.5",
            lambda x: qv.avg_pool(np.pad(x, 1, constant_values=-1.5), qv.Pool(3, 1)),
        ),
    ],
)
def test_coarse_data_gives_the_same_cause(way, cause, run):
    device, copy = WAYS[way]
    x, observed = copy(X * 4), copy(device(run(device(X * 4))))
    found = qv.diagnose(x, observed, POOL)
    assert cause in found.matches[0].reason, found
    assert found.precision.endswith(way)
    same = "differ: none" in repr(qv.explore(x, POOL, versus=observed))
    assert same == (cause == "nothing is wrong")


@pytest.mark.parametrize(
    ("copy", "factor"),
    [(np.asarray, 1.0004), (printed(".4f"), 1.0004), (float16, 1.002), (bfloat16, 1.02)],
)
def test_an_error_that_the_digits_show_is_not_excused(copy, factor):
    x = X + 3
    assert not qv.diagnose(
        copy(x), copy(qv.avg_pool(x, POOL) * np.float32(factor)), POOL
    ).nothing_wrong


@pytest.mark.parametrize(
    ("x", "observed", "pool"),
    [
        ([1, 2, 5, 6, 2, 3], [2.0, 6.0, 2.0], qv.Pool(2)),
        ([0.1, 0.2, 0.3, 0.4], [0.2, 0.4], qv.Pool(2)),
        ([0.1, 0.2, 0.4], [0.25], qv.Pool(3)),
        ([1, 2, 4], [2.3334123], qv.Pool(3)),
        ([200, 201, 130, 131], [200.0, 130.0], qv.MaxPool(2)),
        (np.arange(128.0, 192), np.arange(129.0, 192, 2), qv.Pool(2)),
        (np.float16([256, 257, 300, 301]), np.float16([256, 300]), qv.MaxPool(2)),
        ([200, 201, 202, 205, 210, 213], [200.0, 203.0, 211.0], qv.Pool(2)),
        ([1000, 1004, 1200, 1208, 1400, 1404], [1000.0, 1200.0, 1400.0], qv.Pool(2)),
        ([0.1001, 0.1003, 0.2001, 0.2003], [0.1003, 0.2003], qv.Pool(2)),
        ([0.25, 0.26, 0.13, 0.12], [0.25, 0.13], qv.MaxPool(2)),
    ],
)
def test_round_numbers_are_no_excuse(x, observed, pool):
    assert not qv.diagnose(x, observed, pool).nothing_wrong
    assert "differ: none" not in repr(qv.explore(x, pool, versus=observed))


def test_many_large_whole_numbers_are_a_sign_of_bfloat16():
    x = 1000 + 100 * X
    assert qv.diagnose(x, bfloat16(qv.avg_pool(bfloat16(x), POOL)), POOL).nothing_wrong


def test_an_exact_explanation_comes_first():
    x = np.full((1, 2100), 0.5)
    found = qv.diagnose(x * 2, [[2048 / 2100]], qv.AdaptivePool(1), layout="CW")
    assert "in float16" in found.matches[0].reason
    assert not found.precision


def test_a_tolerance_for_floats_is_in_real_units():
    observed = qv.avg_pool(X, POOL) + np.float32(0.003) * np.sign(X)
    assert "within 0.004" in repr(qv.diagnose(X, observed, POOL, tolerance=0.004))
    assert not qv.diagnose(X, observed, POOL, tolerance=0.002).nothing_wrong
    for bad in -1, np.nan, "a little", True:
        with pytest.raises(qv.PoolError, match="tolerance"):
            qv.diagnose(X, observed, POOL, tolerance=bad)


def test_a_max_pool_that_pads_with_a_constant():
    observed = qv.max_pool(np.pad(X, 1, constant_values=1.25), qv.MaxPool(3, 1))
    assert "the constant 1.25" in qv.diagnose(X, observed, qv.MaxPool(3, 1, 1)).matches[0].reason


@pytest.mark.parametrize("size", [(5, 6), (40, 41)])
@pytest.mark.parametrize(
    ("name", "fit"),
    [
        ("float16", float16),
        ("bfloat16", bfloat16),
        ("int16_centred_saturating", lambda total: np.clip(total, -(2**15), 2**15 - 1)),
    ],
)
def test_a_narrow_sum_is_what_a_loop_gives(name, fit, size):
    x, quant = np.random.default_rng(0).normal(0, 9000, size), None
    x, quant = (np.float32(x / 9), None) if "float" in name else (np.int16(x), qv.Quant(1, 0))
    total = np.zeros((size[0] - 3, size[1] - 3))
    for a, b in np.ndindex(4, 4):
        total = fit(total + fit(np.float64(x))[a : a + size[0] - 3, b : b + size[1] - 3])
    got = qv.avg_pool(x, qv.Pool(4, 1), quant, dialect=qv.Dialect("narrow", accumulator=name))
    assert np.array_equal(got, np.rint(total / 16) if quant else total / 16)
    assert name.partition("_")[0] in qv.diagnose(x, got, qv.Pool(4, 1), quant).matches[0].reason


def test_a_sum_stalls_and_overflows():
    half, whole = qv.Dialect("half", accumulator="float16"), qv.AdaptivePool(1)
    ones = np.ones((64, 64))
    assert "4096 after a sum in float16 -> 2048" in repr(
        qv.trace(ones, whole, at=(0, 0), dialect=half)
    )
    found = qv.diagnose(ones[:7, :7] * 2000, [[np.inf]], whole)
    assert "in float16" in found.matches[0].reason


@pytest.mark.parametrize("accumulator", ["wide", "float16", "bfloat16"])
def test_check_in_float16(accumulator):
    def kernel(x, pool, quant, out_quant):
        assert x.dtype == np.float16
        return np.float16(qv.avg_pool(x, pool, dialect=qv.Dialect("it", accumulator=accumulator)))

    report = qv.check(kernel, dtype="float16", rank=1)
    assert report.passed == (accumulator == "wide")
    assert report.passed or f"in {accumulator}," in report.diagnosis.matches[0].reason, report


def truncated_means(low, size):
    x = np.random.default_rng(0).integers(low, 65536, size).astype(np.float32)
    return x, np.trunc(qv.avg_pool(x, qv.Pool(2))), qv.Pool(2)


@pytest.mark.parametrize(
    ("x", "observed", "pool"),
    [
        (np.arange(20000.0, 20006), [20000.0, 20003.0], qv.Pool(3)),
        truncated_means(0, (8, 8)),
        truncated_means(60000, 16),
        ([100.5, 100.7, 90.5, 90.6], [100.5, 90.5], qv.MaxPool(2)),
        ([100.5, 100.73, 90.5, 90.61], [100.5, 90.5], qv.MaxPool(2)),
        (np.arange(3916.0, 3980), np.arange(3916.0, 3980, 4), qv.Pool(4)),
        ([72949, 72950, 72951], [72949.5], qv.Pool(3)),
        (np.arange(100, 132) / 100, np.arange(100, 132, 2) / 100, qv.Pool(2)),
    ],
)
def test_a_grid_that_exact_values_hit_by_chance_is_no_excuse(x, observed, pool):
    found = qv.diagnose(x, observed, pool)
    assert not found.nothing_wrong
    assert not found.precision
    assert "differ: none" not in repr(qv.explore(x, pool, versus=observed))


def test_floats_that_lost_their_fractions_get_a_note():
    assert "observed holds whole numbers" in qv.diagnose(*truncated_means(0, (8, 8))).notes[0]


@pytest.mark.parametrize(
    ("x", "observed"),
    [
        ([0, 0, 1], [0.3333]),
        ([0.1234, 0.9876, 0.4561], [0.5224]),
        ([1, 2, 4, 4, 7, 9], [2.33, 6.67]),
    ],
)
def test_a_few_printed_outputs_are_still_cleared(x, observed):
    assert qv.diagnose(x, observed, qv.Pool(3)).nothing_wrong


@pytest.mark.parametrize(("run", "pool"), [(qv.avg_pool, POOL), (qv.max_pool, qv.MaxPool(2))])
def test_an_input_that_shows_fewer_digits_than_the_output(run, pool):
    x, observed = printed(".4f")(X), run(X, pool)
    assert qv.diagnose(x, observed, pool).nothing_wrong
    assert not qv.diagnose(x, observed + 0.0002, pool).nothing_wrong


@pytest.mark.parametrize(("parts", "fit"), [(2, bfloat16), (16, float16), (10, float16)])
def test_a_truncated_mean_passes_only_where_a_16_bit_kernel_gives_it_too(parts, fit):
    rng, pool, wrong = np.random.default_rng(0), qv.Pool(2), 0
    for _ in range(30):
        x = np.float32(rng.normal(100, 10, (4, 4)))
        observed = np.floor(qv.avg_pool(x, pool) * parts) / parts
        means = qv.avg_pool(x, pool), qv.avg_pool(fit(x), pool)
        half_step = 0.25 if fit is bfloat16 else 1 / 32
        if all(abs(fit(observed) - mean).max() > half_step + 0.002 for mean in means):
            assert not qv.diagnose(x, observed, pool).nothing_wrong, (x, observed)
            wrong += 1
    assert wrong > 15


@pytest.mark.parametrize("fit", [float16, bfloat16])
def test_a_16_bit_kernel_may_round_its_input_or_not(fit):
    for x in X, fit(X):
        assert qv.diagnose(X, fit(qv.avg_pool(x, POOL)), POOL).nothing_wrong


def test_an_input_that_overflows_float16_is_no_rounding():
    x = X.copy()
    x[3, 3] = 70000
    with np.errstate(over="ignore"):
        observed = np.float16(qv.avg_pool(float16(x), POOL))
    assert not qv.diagnose(x, observed, POOL).nothing_wrong
