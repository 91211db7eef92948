"""The tuned kernel against NumPy, through `avg_pool` and `max_pool`.

Each combination of input type and arithmetic is a compilation, so the tests share a few.
"""

import dataclasses
import math
import multiprocessing
import os
import subprocess
import sys
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import numpy as np
import pytest

import qpool_viz as qv
from qpool_viz._dialects import planning
from qpool_viz._dialects.rules import CHOICES
from qpool_viz._engine import blocks, run, table
from qpool_viz._engine.tuned import launch, methods, strips, threads
from qpool_viz._engine.tuned import pool as tuned_pool

QUANT = qv.Quant(0.05, 120)
UNROLLED = launch.UNROLLED
IDEAL = qv.DIALECTS["ideal"]
WITH_A_FORMULA = [
    name
    for name, choice in CHOICES["rounding"].items()
    if choice.behaviour.formula and choice.behaviour.formula[0] not in ("half_up", "down")
]


@pytest.fixture(autouse=True)
def tuned_at_once(monkeypatch):
    """Send even a first, small input to the tuned kernel."""
    monkeypatch.setattr(run, "SMALL_WORK", 0)
    monkeypatch.setattr(run, "WORK_BEFORE_COMPILING", 0)
    monkeypatch.setattr(launch, "UNROLLED", set())  # each unrolled window is a compilation
    run.tuned_kernel.cache_clear()
    yield
    run.tuned_kernel.cache_clear()


@pytest.fixture
def several_threads(monkeypatch):
    monkeypatch.setattr(launch, "BYTES_PER_THREAD", 2048)
    monkeypatch.setattr(launch, "thread_count", lambda: 3)


def pooled(x, pool, *quants, **options):
    return (qv.max_pool if isinstance(pool, qv.MaxPool) else qv.avg_pool)(
        x, pool, *quants, **options
    )


def in_numpy(*layer, **options):
    with mock.patch.object(run, "SMALL_WORK", math.inf):
        return pooled(*layer, **options)


def is_tuned_and_agrees(x, pool, *quants, **options):
    """Say whether the kernel did the whole job, and fail if NumPy gives anything else.

    Codes, maxima and float64 must be identical. float32 sums may be added in another order.
    """
    expected = in_numpy(x, pool, *quants, **options)
    spy = mock.Mock(wraps=run.run_steps)
    with mock.patch.object(run, "run_steps", spy), mock.patch.object(tuned_pool, "run_steps", spy):
        run.tuned_kernel.cache_clear()
        got = pooled(x, pool, *quants, **options)
    assert got.flags.c_contiguous
    about = f"{x.dtype}{x.shape} {pool} {quants} {options}"
    if x.dtype == np.float32 and not isinstance(pool, qv.MaxPool):
        atol = 1e-5 * float(abs(x[np.isfinite(x)]).max(initial=0))
        np.testing.assert_allclose(got, expected, 1e-5, atol, err_msg=about, strict=True)
    else:
        np.testing.assert_array_equal(got, expected, about, strict=True)
    return not spy.called


@pytest.mark.parametrize("dtype", ["uint8", "float32"])
def test_unrolled_windows(dtype, monkeypatch):
    monkeypatch.setattr(launch, "UNROLLED", UNROLLED)
    quants = [QUANT] * (dtype == "uint8")
    for shape, pool in [
        ((2, 9, 9, 40), qv.Pool(3, 1, 1)),
        ((2, 9, 9, 40), qv.Pool(3, 2, 1)),
        ((2, 12, 140, 1), qv.Pool(2)),
    ]:
        x = random_values(np.random.default_rng(0), shape, dtype)
        assert is_tuned_and_agrees(x, pool, *quants, layout="NHWC")


def test_a_scale_near_the_limit_of_float32_is_left_to_numpy():
    x, quants = every_total(9), (qv.Quant(0.3, 127), qv.Quant(1e30, 30))
    assert not is_tuned_and_agrees(x, qv.Pool(9, 1), *quants, dialect="onnxruntime")


def shortcut_divisors(*layer, **options):
    """List the divisors for which the kernel multiplies in 16 bits."""
    with mock.patch.object(launch, "prepare", wraps=launch.prepare) as prepare:
        assert is_tuned_and_agrees(*layer, **options)
    [method] = (arg for arg in prepare.call_args.args if isinstance(arg, methods.Method))
    assert all(method.shortcuts)
    return sorted(
        {round(2 ** (16 + int(s.shift)) / int(s.multipliers[0])) for s in method.shortcuts}
    )


def random_values(rng, shape, dtype):
    if np.dtype(dtype).kind == "f":
        return rng.standard_normal(shape).astype(dtype)
    limits = np.iinfo(dtype)
    return rng.integers(limits.min, limits.max, shape, dtype, endpoint=True)


def pick(rng, *choices):
    return choices[rng.integers(len(choices))]


def wild_layer(rng, kind):
    spatial = pick(rng, "W", "HW", "HW", "DHW")
    longest = {"W": 300, "HW": 40, "DHW": 8}[spatial]
    mixed = "".join(rng.permutation(list("NC" + spatial)))
    layout = pick(rng, f"NC{spatial}", f"N{spatial}C", spatial, spatial + "C", mixed)
    sizes = {letter: pick(rng, 1, *rng.integers(1, longest, 6)) for letter in spatial}
    kernel = [pick(rng, 1, 2, 3, min(size, 13), rng.integers(1, 12)) for size in sizes.values()]
    window = {
        "kernel_size": kernel,
        "stride": [pick(rng, 1, 1, 1, 2, 2, 3, 7, 2**50) for _ in spatial],
        "padding": pick(rng, 0, "same", [rng.integers(0, taps + 2, 2) for taps in kernel]),
        "dilation": [pick(rng, 1, 1, 1, 2, 5) for _ in spatial],
        "ceil_mode": pick(rng, False, True),
    }
    if kind == "max":
        pool = qv.MaxPool(**window)
    elif rng.random() < 0.2:
        pool = qv.AdaptivePool([pick(rng, 1, 1, rng.integers(1, 20)) for _ in spatial])
    else:
        override = pick(rng, None, None, None, None, -3, 10, 2**62)
        pool = qv.Pool(
            **window, count_include_pad=pick(rng, False, True), divisor_override=override
        )
    sizes |= {"N": pick(rng, 1, 3), "C": pick(rng, 1, 2, 3, 9, 32, 37)}
    return [sizes[letter] for letter in layout], pool, layout


def usual_layer(rng, kind):
    """Draw a layer that most runtimes accept."""
    layout, side = pick(rng, "NHWC", "NCHW"), pick(rng, 2, 3, 3, 4)
    sizes = {"N": 2, "C": pick(rng, 1, 19, 40), "H": rng.integers(4, 9), "W": rng.integers(4, 40)}
    padding, ceil_mode = pick(rng, (0, False), ("same", False), (1, False), (1, True))
    window = side, pick(rng, 1, 2), padding
    clip = pick(rng, None, None, (0, 0.6), (-0.3, None))
    pool = qv.AdaptivePool(pick(rng, 1, (2, 3)))
    if kind == "max":
        pool = qv.MaxPool(*window, ceil_mode=ceil_mode, clip=clip)
    elif kind == "average":
        counts = pick(rng, False, True)
        pool = qv.Pool(*window, ceil_mode=ceil_mode, count_include_pad=counts, clip=clip)
    return [sizes[letter] for letter in layout], pool, layout


def try_layers(count, draw, kind, dtype, dialect="ideal", requantizes=False):
    """Check random layers until `count` have taken the tuned path. Return how many did."""
    rng, tuned = np.random.default_rng(count), 0
    for _ in range(8 * count):
        shape, pool, layout = draw(rng, kind)
        x, quants = random_values(rng, shape, dtype), [None, None]
        if x.dtype.kind == "f":
            x.flat[rng.integers(x.size, size=3)] = pick(rng, 0, [np.nan, np.inf, -np.inf])
        else:
            zero_points = random_values(rng, 2, dtype)
            quants[0] = qv.Quant(pick(rng, 0.05, 0.25), zero_points[0])
            quants[1] = pick(rng, None, qv.Quant(0.07, zero_points[1])) if requantizes else None
        try:
            in_numpy(x, pool, *quants, layout=layout, dialect=dialect)
        except qv.PoolError:
            continue
        tuned += is_tuned_and_agrees(x, pool, *quants, layout=layout, dialect=dialect)
        if tuned == count:
            break
    return tuned


@pytest.mark.usefixtures("several_threads")
@pytest.mark.parametrize("strip_size", [strips.STRIP_SIZE, 100])
@pytest.mark.parametrize(
    ("kind", "dtype"),
    [("average", "uint8"), ("average", "float32"), ("average", "float64"), ("max", "uint8")],
)
def test_any_windows(kind, dtype, strip_size, monkeypatch):
    monkeypatch.setattr(strips, "STRIP_SIZE", strip_size)

    count = 100 + (strip_size == 100)
    assert try_layers(count, wild_layer, kind, dtype) == count


def test_vectors_stay_inside_their_arrays(tmp_path):
    env = os.environ | {
        "NUMBA_BOUNDSCHECK": "1",
        "NUMBA_CACHE_DIR": str(tmp_path),
        "NUMBA_OPT": "0",
    }
    command = [sys.executable, "-m", "pytest", "-q", __file__, "-k", "any_windows and max"]
    done = subprocess.run(command, env=env, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout


@pytest.mark.usefixtures("several_threads")
@pytest.mark.parametrize("name", qv.DIALECTS)
def test_every_dialect_and_kind(name):
    dialect, tuned = qv.DIALECTS[name], {}
    for kind in dialect.kinds:
        codes = try_layers(6, usual_layer, kind, "uint8", name, requantizes=kind != "max")
        codes = codes or try_layers(6, usual_layer, kind, "int8", name)
        tuned[kind] = codes + try_layers(4, usual_layer, kind, "float32", name)
    assert all(tuned.values()), tuned


@pytest.mark.usefixtures("several_threads")
@pytest.mark.parametrize(
    ("rule", "choice"), [(rule, name) for rule in CHOICES for name in list(CHOICES[rule])[1:]]
)
def test_every_rule(rule, choice):
    dialect = IDEAL.replace(**{rule: choice})
    tuned = try_layers(4, usual_layer, "average", "uint8", dialect, requantizes=True)
    if "max" in rule:
        try_layers(2, usual_layer, "max", "uint8", dialect)
    assert tuned or rule != "rounding"


def every_total(taps, dtype="uint8"):
    """Return a ramp on which a sliding window meets every sum that `taps` codes can have."""
    limits = np.iinfo(dtype)
    return np.arange(limits.min, limits.max + 1).astype(dtype).repeat(taps)


@pytest.mark.usefixtures("several_threads")
@pytest.mark.parametrize("rounding", [*CHOICES["rounding"], math.ceil, lambda n, d: n * n // d % 7])
def test_every_total_of_every_rounding(rounding):
    for taps, zero_point in (2, 255), (4, 121), (6, 0), (9, 120), (49, 128):
        x, dialect = every_total(taps), IDEAL.replace(rounding=rounding)
        assert is_tuned_and_agrees(x, qv.Pool(taps, 1), qv.Quant(0.1, zero_point), dialect=dialect)


@pytest.mark.usefixtures("several_threads")
@pytest.mark.parametrize("rounding", ["half_even", "half_away", "codes_half_away", "toward_zero"])
def test_usual_roundings_take_the_shortcut(rounding):
    for taps in 2, 3, 4, 9, 25, 36, 49, 64, 100, 256:
        x, dialect = every_total(taps, "int8"), IDEAL.replace(rounding=rounding)
        assert shortcut_divisors(x, qv.Pool(taps, 1), qv.Quant(0.1, -7), dialect=dialect) == [taps]


@pytest.mark.usefixtures("several_threads")
@pytest.mark.parametrize("dialect", ["ideal", "onnxruntime"])
@pytest.mark.parametrize("out_scale", [0.3, 0.6, 0.15, 0.07, 1e11])
def test_every_total_when_requantizing(out_scale, dialect):
    for taps in 1, 2, 6, 9, 49:
        x, quants = every_total(taps), (qv.Quant(0.3, 127), qv.Quant(out_scale, 30))
        assert is_tuned_and_agrees(x, qv.Pool(taps, 1), *quants, dialect=dialect)


@pytest.mark.usefixtures("several_threads")
def test_a_max_pool_that_requantizes():
    assert try_layers(10, usual_layer, "max", "uint8", requantizes=True) == 10


@pytest.mark.parametrize(
    ("shape", "layout", "pool"),
    [
        ((2, 120, 300), "CHW", qv.Pool(31, 1, 15)),
        ((100, 130), "HW", qv.Pool(63, 2, 40, count_include_pad=False)),
        ((50, 40, 33), "HWC", qv.Pool(21, 1, 10)),
        ((40, 50, 64), "HWC", qv.Pool(35, 1, 17, count_include_pad=False)),
        ((120, 130, 3), "HWC", qv.Pool(21, 3, "same", ceil_mode=True)),
        ((5, 40, 200), "DHW", qv.Pool((3, 17, 5), 1, 2)),
        ((2, 700, 7, 7), "NCHW", qv.AdaptivePool(1)),
        ((2, 7, 7, 700), "NHWC", qv.Pool(7)),
        ((200_001,), "W", qv.Pool(5, 2, 2, count_include_pad=False)),
        ((200_001, 1), "HW", qv.Pool(3, 1, 1)),
        ((2, 3000, 40), "NWC", qv.Pool(2000, 50)),
    ],
)
@pytest.mark.parametrize("dtype", ["uint8", "float32"])
def test_large_inputs(shape, layout, pool, dtype):
    x = random_values(np.random.default_rng(0), shape, dtype)
    assert is_tuned_and_agrees(x, pool, QUANT if dtype == "uint8" else None, layout=layout)


def test_int16_sums_beyond_32_bits():
    x = np.full((300, 310), 32767, np.int16)
    x[::7, ::3] = random_values(np.random.default_rng(0), (43, 104), "int16")
    assert is_tuned_and_agrees(x, qv.Pool(290, 3, 5), qv.Quant(1, -32768), qv.Quant(3, -9))


def test_a_rounding_with_no_table_or_formula_follows_the_tuned_sums():
    x = random_values(np.random.default_rng(0), (2, 90, 400), "uint8")
    pool = qv.Pool(15, 1, "same", count_include_pad=False)
    with mock.patch.object(launch, "prepare", wraps=launch.prepare) as prepare:
        dialect = IDEAL.replace(rounding=math.ceil)
        assert not is_tuned_and_agrees(x, pool, QUANT, layout="CHW", dialect=dialect)
    assert prepare.called


@pytest.mark.usefixtures("several_threads")
@pytest.mark.parametrize("rounding", WITH_A_FORMULA)
def test_a_formula_gives_what_its_rounding_gives(rounding, monkeypatch):
    monkeypatch.setattr(table, "LARGEST_TABLE", 0)
    dialect = IDEAL.replace(rounding=rounding)
    assert try_layers(12, wild_layer, "average", "uint8", dialect, requantizes=True) == 12
    assert try_layers(6, usual_layer, "average", "int16", dialect, requantizes=True) == 6
    for taps, zero_point in (2, 255), (4, 121), (6, 0), (9, 120), (400, 7):
        x, quant = every_total(taps), qv.Quant(0.1, zero_point)
        assert is_tuned_and_agrees(x, qv.Pool(taps, 1), quant, dialect=dialect)
        is_tuned_and_agrees(x, qv.Pool(taps, 1), quant, qv.Quant(0.2, 31), dialect=dialect)


@pytest.mark.parametrize("dtype", ["int8", "int16"])
def test_litert_stays_tuned_on_large_windows(dtype):
    x = random_values(np.random.default_rng(0), (1, 90, 400, 1), dtype)
    pool = qv.Pool(15, 1, "same", count_include_pad=False)
    assert is_tuned_and_agrees(x, pool, qv.Quant(0.05, 0), layout="NHWC", dialect="litert")


def test_each_divisor_at_a_border_has_its_own_shortcut():
    x = random_values(np.random.default_rng(0), (30, 30, 40), "uint8")
    pool = qv.Pool(3, 1, 1, count_include_pad=False)
    assert shortcut_divisors(x, pool, QUANT, layout="HWC") == [4, 6, 9]


def test_uneven_windows_and_extreme_scales():
    x = random_values(np.random.default_rng(0), (200, 201), "uint8")
    assert is_tuned_and_agrees(x, qv.AdaptivePool(7), QUANT)
    assert is_tuned_and_agrees(x, qv.Pool(3), qv.Quant(1.0, 120), qv.Quant(2.0**-42, 9))


def test_a_rounding_may_fail_on_totals_that_do_not_occur():
    x = np.full((200, 201), 129, np.uint8)
    dialect = IDEAL.replace(rounding=lambda mean: round(math.sqrt(mean)))
    assert (qv.avg_pool(x, qv.Pool(3), QUANT, dialect=dialect) == 123).all()


def test_an_unknown_rule_is_left_to_numpy(monkeypatch):
    x, fields = np.zeros((200, 201), np.uint8), [("novelty", int, 1)]
    assert is_tuned_and_agrees(x, qv.Pool(3), QUANT)
    newer = dataclasses.make_dataclass("Newer", fields, bases=(planning.Rules,), frozen=True)
    monkeypatch.setattr(planning, "Rules", newer)
    assert not is_tuned_and_agrees(x, qv.Pool(3), QUANT, dialect=IDEAL.replace(name="newer"))


@pytest.mark.parametrize("choice", list(CHOICES["accumulator"])[1:])
@pytest.mark.parametrize("dtype", ["uint8", "float32"])
def test_a_narrow_accumulator_is_left_to_numpy(choice, dtype):
    x, dialect = np.ones((20, 21), dtype), IDEAL.replace(accumulator=choice)
    is_tuned = is_tuned_and_agrees(
        x, qv.Pool(3), QUANT if dtype == "uint8" else None, dialect=dialect
    )
    assert is_tuned == (CHOICES["accumulator"][choice].behaviour is None)


@pytest.mark.parametrize("dtype", ["uint8", "float64"])
@pytest.mark.parametrize("few_outputs", [1, blocks.FEW_OUTPUTS])
def test_numpy_gives_the_same_in_blocks_as_whole(dtype, few_outputs, monkeypatch):
    monkeypatch.setattr(blocks, "FEW_OUTPUTS", few_outputs)
    rng, checked = np.random.default_rng(few_outputs), 0
    while checked < 50:
        shape, pool, layout = wild_layer(rng, pick(rng, "average", "max"))
        layer = (
            random_values(rng, shape, dtype).T.copy().T,
            pool,
            QUANT if dtype == "uint8" else None,
        )
        options = {"layout": layout, "dialect": pick(rng, "ideal", pick(rng, *qv.DIALECTS))}
        monkeypatch.setattr(blocks, "BLOCK_SIZE", 2**40)
        try:
            whole = in_numpy(*layer, **options)
        except qv.PoolError:
            continue
        monkeypatch.setattr(blocks, "BLOCK_SIZE", max(1, whole.size // 12))
        in_blocks = in_numpy(*layer, **options)
        np.testing.assert_array_equal(in_blocks, whole, f"{shape} {pool} {options}", strict=True)
        assert whole.flags.c_contiguous
        checked += 1


@pytest.mark.parametrize("pool", [qv.Pool(3, 1, 1), qv.Pool(2), qv.Pool(21, 1, 10)])
def test_nan_and_infinity_touch_only_their_own_windows(pool):
    x = random_values(np.random.default_rng(0), (200, 201), "float32")
    clean = qv.avg_pool(x, pool)
    x[0, 200], x[50, 50], x[51, 51], x[199, 0] = np.nan, np.inf, -np.inf, np.inf
    assert is_tuned_and_agrees(x, pool)
    got = qv.avg_pool(x, pool)
    np.testing.assert_array_equal(got[np.isfinite(got)], clean[np.isfinite(got)])


@pytest.mark.parametrize(("value", "pool"), [(3e38, qv.Pool(3)), (0.1, qv.Pool((40_000, 2)))])
def test_float32_sums_neither_overflow_nor_drift(value, pool):
    x = np.full((40_000, 3), value, np.float32)
    assert is_tuned_and_agrees(x, pool)


@pytest.mark.parametrize("window", [[[1e308, -1e308]] * 2, [[1e16, 1], [-1e16, 1]]])
@pytest.mark.parametrize(("repeats", "layout"), [((100, 100, 1), "HWC"), ((20, 20, 40), "HWC")])
def test_a_float64_window_is_the_same_in_a_large_array(window, repeats, layout):
    x = np.tile(np.array(window)[..., None], repeats)
    assert is_tuned_and_agrees(x, qv.Pool(2), layout=layout)
    assert (qv.avg_pool(x, qv.Pool(2), layout=layout) == in_numpy(window, qv.Pool(2))).all()


@pytest.mark.parametrize(
    "view",
    [
        lambda x: x.transpose(0, 3, 1, 2),
        lambda x: x.T,
        lambda x: x[::-1, :, 1::2, ::-1],
        lambda x: np.broadcast_to(x[:1, :, :1], x.shape),
    ],
)
@pytest.mark.parametrize("dialect", ["ideal", "pytorch"])
def test_strided_and_read_only_inputs(view, dialect):
    x = view(random_values(np.random.default_rng(0), (6, 20, 30, 40), "uint8"))
    x.setflags(write=False)
    for layout in "NCHW", "NHWC":
        layer = x, qv.Pool(2, 2, 1), qv.Quant(0.05, 121)
        assert is_tuned_and_agrees(*layer, layout=layout, dialect=dialect) or dialect != "ideal"


@pytest.mark.parametrize("shape", [(2**22, 1), (2**21, 2), (2, 2**21), (2**11, 2**11)])
@pytest.mark.parametrize("dialect", ["ideal", "onnxruntime", "litert"])
def test_memory_stays_near_the_output(shape, dialect):
    x, pool = np.zeros(shape, np.uint8), qv.Pool(3, 1, 1, count_include_pad=False)
    qv.avg_pool(np.zeros((200, 200), np.uint8), pool, QUANT, dialect=dialect)  # compile first
    tracemalloc.start()
    output = qv.avg_pool(x, pool, QUANT, dialect=dialect)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak - output.nbytes < 3 * 2**20
    assert x.flags.writeable


def test_tasks_run_side_by_side_and_report_errors():
    both = threading.Barrier(2, timeout=60)
    assert sorted(threads.share([both.wait] * 2, threads=2)) == [0, 1]
    with pytest.raises(ZeroDivisionError):
        threads.share([lambda n=n: 1 / n for n in range(9)], threads=2)


def test_the_thread_count_follows_numba():
    script = (
        "import numba; from qpool_viz._engine.tuned.threads import thread_count as count;"
        "print(count()); numba.set_num_threads(2); print(count())"
    )
    env = os.environ | {"NUMBA_NUM_THREADS": "3"}
    assert subprocess.check_output([sys.executable, "-c", script], env=env).split() == [b"3", b"2"]


def pool_a_random_input(seed):
    x = random_values(np.random.default_rng(seed), (2, 30, 30, 40), "uint8")
    return qv.avg_pool(x, qv.Pool(2 + seed % 3, 1, 1), QUANT, layout="NHWC")


def pooled_in_numpy(seeds):
    with mock.patch.object(run, "SMALL_WORK", math.inf):
        return list(map(pool_a_random_input, seeds))


@pytest.mark.usefixtures("several_threads")
def test_calls_from_several_threads():
    with ThreadPoolExecutor(6) as callers:
        got = list(callers.map(pool_a_random_input, range(24)))
    np.testing.assert_equal(got, pooled_in_numpy(range(24)))


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.usefixtures("several_threads")
def test_a_call_after_fork():
    pool_a_random_input(0)
    with multiprocessing.get_context("fork").Pool(1) as child:
        got = child.apply_async(pool_a_random_input, [3]).get(timeout=60)
    np.testing.assert_equal([got], pooled_in_numpy([3]))
