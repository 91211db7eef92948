"""The tuned kernel against the plain one.

Each combination of input type and arithmetic is a compilation, so the tests share a few.
"""

import multiprocessing
import os
import subprocess
import sys
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import qpool_viz as qv
from qpool_viz._core.layer import read_input
from qpool_viz._core.plan import _remembered, make_plan
from qpool_viz._kernels import choose, launch, means, tables, threads
from qpool_viz._kernels.choose import run_steps

QUANT = qv.Quant(0.05, 120)


@pytest.fixture
def everything_is_large(monkeypatch):
    """Send small inputs down the tuned path too, in several threads."""
    monkeypatch.setattr(choose, "MANY_ELEMENTS", 0)
    monkeypatch.setattr(launch, "BYTES_PER_THREAD", 256)
    monkeypatch.setattr(launch, "thread_count", lambda: 3)
    _remembered.cache_clear()  # a plan keeps the path that it was first given
    yield
    _remembered.cache_clear()


def takes_tuned_path(plan):
    return isinstance(choose.whole_job_kernel(plan), launch.TunedPool)


def plan_of(x, pool, quant=None, out_quant=None, layout=None, dialect="ideal"):
    array, layer = read_input(x, pool, quant, out_quant, layout)
    return make_plan(layer, qv.DIALECTS.get(dialect, dialect), array)


def assert_agrees(x, plan):
    assert takes_tuned_path(plan)
    got, expected = choose.run(x, plan), run_steps(x, plan)
    assert got.flags.c_contiguous
    if plan.layer.quant:
        np.testing.assert_array_equal(got, expected, str(plan.layer), strict=True)
    else:
        atol = 1e-5 * float(abs(x[np.isfinite(x)]).max(initial=0))
        np.testing.assert_allclose(got, expected, 1e-5, atol, err_msg=str(plan.layer), strict=True)


def random_values(rng, shape, dtype):
    if np.dtype(dtype).kind == "f":
        return rng.standard_normal(shape).astype(dtype)
    limits = np.iinfo(dtype)
    return rng.integers(limits.min, limits.max, shape, dtype, endpoint=True)


def random_layer(rng):
    def pick(*choices):
        return choices[rng.integers(len(choices))]

    spatial = pick("W", "HW", "HW", "DHW")
    longest = {"W": 300, "HW": 50, "DHW": 10}[spatial]
    mixed = "".join(rng.permutation(list("NC" + spatial)))
    layout = pick(f"NC{spatial}", f"N{spatial}C", spatial, spatial + "C", mixed)
    sizes = {letter: rng.integers(1, longest) for letter in spatial}
    kernel = [pick(1, 2, 3, min(size, 11), rng.integers(1, 12)) for size in sizes.values()]
    uneven = [rng.integers(0, taps + 2, 2) for taps in kernel]
    pool = qv.Pool(
        kernel,
        [pick(1, 1, 1, 2, 2, 3, 7, 2**50) for _ in spatial],
        pick(0, "same", uneven),
        dilation=[pick(1, 1, 1, 2, 5) for _ in spatial],
        ceil_mode=pick(False, True),
        count_include_pad=pick(False, True),
        divisor_override=pick(None, None, None, None, -3, 10, 2**62),
    )
    sizes |= {"N": pick(1, 3), "C": pick(1, 2, 3, 32, 37)}
    return [sizes[letter] for letter in layout], pool, layout


@pytest.mark.usefixtures("everything_is_large")
@pytest.mark.parametrize("strip_size", [tables.STRIP_SIZE, 100])
@pytest.mark.parametrize("dtype", ["uint8", "float32"])
def test_random_layers(dtype, strip_size, monkeypatch):
    monkeypatch.setattr(tables, "STRIP_SIZE", strip_size)
    monkeypatch.setattr(launch, "STRIP_SIZE", strip_size)
    rng, tuned = np.random.default_rng(strip_size), 0
    while tuned < 300:
        shape, pool, layout = random_layer(rng)
        x = random_values(rng, shape, dtype)
        quant = qv.Quant(0.05, rng.choice([0, 121, 128, 255])) if dtype == "uint8" else None
        try:
            plan = plan_of(x, pool, quant, layout=layout)
        except qv.PoolError:
            continue
        if takes_tuned_path(plan):
            assert_agrees(x, plan)
            tuned += 1


def test_vectors_stay_inside_their_arrays(tmp_path):
    env = os.environ | {"NUMBA_BOUNDSCHECK": "1", "NUMBA_CACHE_DIR": str(tmp_path)}
    command = [sys.executable, "-m", "pytest", "-q", __file__, "-k", "random_layers or two_by_two"]
    run = subprocess.run(command, env=env, capture_output=True, text=True, check=False)
    assert run.returncode == 0, run.stdout


@pytest.mark.parametrize("dtype", ["uint8", "float32"])
@pytest.mark.parametrize(
    ("shape", "layout", "pool"),
    [
        ((2, 300, 300), "CHW", qv.Pool(15, 1, 7)),
        ((200, 300), "HW", qv.Pool(63, 2, 40, count_include_pad=False)),
        ((120, 130, 3), "HWC", qv.Pool(21, 3, "same", ceil_mode=True)),
        ((12, 40, 200), "DHW", qv.Pool((3, 17, 5), 1, 2)),
        ((2, 700, 7, 7), "NCHW", qv.Pool(7)),
        ((2, 7, 7, 700), "NHWC", qv.Pool(7)),
        ((200_001,), "W", qv.Pool(5, 2, 2, count_include_pad=False)),
        ((2, 3000, 40), "NWC", qv.Pool(2000, 50)),
    ],
)
def test_large_inputs(shape, layout, pool, dtype):
    x = random_values(np.random.default_rng(0), shape, dtype)
    assert_agrees(x, plan_of(x, pool, QUANT if dtype == "uint8" else None, layout=layout))


@pytest.mark.parametrize("dtype", ["uint8", "float32"])
@pytest.mark.parametrize("channels", [31, 32, 37, 70])
@pytest.mark.parametrize(
    "pool",
    [
        qv.Pool(2),
        qv.Pool(2, 1),
        qv.Pool(2, 3, dilation=(2, 5)),
        qv.Pool(2, ceil_mode=True),
        qv.Pool(2, 2, (0, 1), count_include_pad=False),
        qv.Pool(2, divisor_override=-3),
    ],
)
def test_windows_of_two_by_two(pool, channels, dtype):
    x = random_values(np.random.default_rng(0), (2, 10, 1201, channels), dtype)
    if dtype == "float32":
        x[0, 0, 0, -1], x[0, 7, 9, 0], x[1, 4:6, 4:6] = np.nan, np.inf, 3e38
    assert_agrees(x, plan_of(x, pool, QUANT if dtype == "uint8" else None, layout="NHWC"))


def every_total(taps, dtype):
    """Return a ramp on which a sliding window meets every sum that `taps` codes can have."""
    limits = np.iinfo(dtype)
    return np.arange(limits.min, limits.max + 1).astype(dtype).repeat(taps)


@pytest.mark.usefixtures("everything_is_large")
@pytest.mark.parametrize(("dtype", "zero_point"), [("uint8", 0), ("uint8", 255), ("int8", -7)])
def test_every_total_of_every_byte_mean(dtype, zero_point):
    for taps in range(2, 257):
        x = every_total(taps, dtype)
        plan = plan_of(x, qv.Pool(taps, 1), qv.Quant(0.1, zero_point))
        if isinstance(means.choose_arithmetic(plan, taps).mean, means.ByteMean):
            assert_agrees(x, plan)
        else:
            assert taps > 128


@pytest.mark.usefixtures("everything_is_large")
@pytest.mark.parametrize("out_scale", [0.3, 0.6, 0.15, 0.9, 0.07, 1e-3, 1e30])
def test_every_total_when_requantizing(out_scale):
    for taps in 1, 2, 6, 9, 49, 100:
        x = every_total(taps, "uint8")
        quants = qv.Quant(0.3, 127), qv.Quant(out_scale, 30)
        assert_agrees(x, plan_of(x, qv.Pool(taps, 1), *quants))


@pytest.mark.usefixtures("everything_is_large")
def test_int16_sums_beyond_32_bits():
    x = np.full((300, 310), 32767, np.int16)
    x[::7, ::3] = random_values(np.random.default_rng(0), (43, 104), "int16")
    assert_agrees(x, plan_of(x, qv.Pool(290, 3, 5), qv.Quant(1, -32768), qv.Quant(3, -9)))


def test_a_ratio_that_float64_cannot_hold_takes_the_plain_path():
    x = np.zeros((300, 300), np.uint8)
    assert not takes_tuned_path(plan_of(x, qv.Pool(3), QUANT, qv.Quant(1e-30, 0)))


@pytest.mark.parametrize("pool", [qv.Pool(3, 1, 1), qv.Pool(2), qv.Pool(21, 1, 10)])
def test_nan_and_infinity_touch_only_their_own_windows(pool):
    x = random_values(np.random.default_rng(0), (200, 201), "float32")
    clean = qv.avg_pool(x, pool)
    x[0, 200], x[50, 50], x[51, 51], x[199, 0] = np.nan, np.inf, -np.inf, np.inf
    assert_agrees(x, plan_of(x, pool))
    got = qv.avg_pool(x, pool)
    np.testing.assert_array_equal(got[np.isfinite(got)], clean[np.isfinite(got)])


@pytest.mark.parametrize(("value", "pool"), [(3e38, qv.Pool(3)), (0.1, qv.Pool((40_000, 2)))])
def test_float32_sums_neither_overflow_nor_drift(value, pool):
    x = np.full((40_000, 3), value, np.float32)
    assert_agrees(x, plan_of(x, pool))


def test_float64_keeps_its_precision():
    x = 1 + 1e-9 * random_values(np.random.default_rng(0), (200, 200), "float64")
    plan = plan_of(x, qv.Pool(9, 2, 4))
    assert takes_tuned_path(plan)
    np.testing.assert_allclose(choose.run(x, plan), run_steps(x, plan), rtol=1e-14)


@pytest.mark.parametrize(
    "view",
    [
        lambda x: x.transpose(0, 3, 1, 2),
        lambda x: x.T,
        lambda x: x[::-1, :, 1::2, ::-1],
        lambda x: np.broadcast_to(x[:1, :, :1], x.shape),
    ],
)
def test_strided_and_read_only_inputs(view):
    x = view(random_values(np.random.default_rng(0), (6, 20, 30, 40), "uint8"))
    x.setflags(write=False)
    for layout in "NCHW", "NHWC":
        assert_agrees(x, plan_of(x, qv.Pool(3, 2, 1), QUANT, layout=layout))


@pytest.mark.parametrize("order", [(0, 1, 2, 3), (0, 3, 1, 2)])
def test_the_input_is_not_copied(order):
    x = np.zeros((8, 128, 128, 128), np.uint8).transpose(order)
    qv.avg_pool(x[:1], qv.Pool(5, 4, 2), QUANT)  # compile first
    tracemalloc.start()
    qv.avg_pool(x, qv.Pool(5, 4, 2), QUANT)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < x.nbytes // 4
    assert x.flags.writeable


@pytest.mark.parametrize(
    ("rule", "is_tuned"),
    [
        ({"overhang_side": "split", "overhang_counts": "with_padding"}, True),
        ({"padding_counts": "never", "ceil_last_window": "keep"}, True),
        ({"padding_fill": "code_zero"}, False),
        ({"overhang_fill": "zero_point"}, False),
        ({"rounding": "half_away"}, False),
        ({"accumulator": "int16"}, False),
        ({"overflow": "wrap"}, False),
    ],
)
def test_rules_choose_the_path(rule, is_tuned):
    x = random_values(np.random.default_rng(0), (200, 201), "uint8")
    dialect = qv.DIALECTS["ideal"].replace(**rule)
    plan = plan_of(x, qv.Pool(4, 4, 1, ceil_mode=True), QUANT, dialect=dialect)
    assert takes_tuned_path(plan) == is_tuned
    np.testing.assert_array_equal(choose.run(x, plan), run_steps(x, plan))


@pytest.mark.usefixtures("everything_is_large")
def test_float_dialects():
    rng, names = np.random.default_rng(0), set()
    for name in list(qv.DIALECTS) * 40:
        shape, pool, layout = random_layer(rng)
        x = random_values(rng, shape, "float32")
        x.flat[0], x.flat[-1] = np.nan, np.inf
        try:
            plan = plan_of(x, pool, layout=layout, dialect=name)
        except qv.PoolError:
            continue
        if takes_tuned_path(plan):
            assert_agrees(x, plan)
            names.add(name)
    assert len(names) > 3


def test_a_small_input_does_not_wait_for_the_tuned_kernel():
    assert not takes_tuned_path(plan_of(np.zeros((1, 3, 64, 64)), qv.Pool(5, 1, 2)))


def test_tasks_run_side_by_side_and_report_errors():
    both = threading.Barrier(2, timeout=60)
    assert sorted(threads.share(lambda _: both.wait(), range(2), threads=2)) == [0, 1]
    with pytest.raises(ZeroDivisionError):
        threads.share(lambda n: 1 / n, range(9), threads=2)


def test_the_thread_count_follows_numba():
    script = (
        "import numba; from qpool_viz._kernels.threads import thread_count as count;"
        "print(count()); numba.set_num_threads(2); print(count())"
    )
    env = os.environ | {"NUMBA_NUM_THREADS": "3"}
    assert subprocess.check_output([sys.executable, "-c", script], env=env).split() == [b"3", b"2"]


def pool_a_random_input(seed):
    x = random_values(np.random.default_rng(seed), (2, 30, 30, 40), "uint8")
    assert_agrees(x, plan_of(x, qv.Pool(2 + seed % 3, 1, 1), QUANT, layout="NHWC"))


@pytest.mark.usefixtures("everything_is_large")
def test_calls_from_several_threads():
    with ThreadPoolExecutor(6) as callers:
        list(callers.map(pool_a_random_input, range(60)))


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.usefixtures("everything_is_large")
def test_a_call_after_fork():
    pool_a_random_input(0)
    with multiprocessing.get_context("fork").Pool(1) as child:
        child.apply_async(pool_a_random_input, [3]).get(timeout=60)
