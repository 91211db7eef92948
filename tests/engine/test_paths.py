"""Every way to run a pool gives what the operator's steps give in NumPy alone."""

import dataclasses
import math
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import numpy as np
import pytest

import qpool_viz as qv
from qpool_viz import _compile, kernels
from qpool_viz._dialects.rules import CHOICES
from qpool_viz._engine import blocks, run, table

QUANT = qv.Quant(0.05, 120)
IDEAL = qv.DIALECTS["ideal"]
KERNELS = {name: k for name, k in vars(kernels).items() if isinstance(k, _compile.Kernel)}


@pytest.fixture(autouse=True)
def compiled_at_once(monkeypatch):
    monkeypatch.setattr(_compile, "FEW_ADDITIONS", 0)


def pooled(x, pool, *quants, **options):
    return (qv.max_pool if isinstance(pool, qv.MaxPool) else qv.avg_pool)(
        x, pool, *quants, **options
    )


def in_numpy(*layer, **options):
    """Run the steps on the whole input, with no compiled loop, no table and no blocks."""
    with (
        mock.patch.object(_compile, "HAS_NUMBA", False),
        mock.patch.object(run, "_run_one_kernel", return_value=False),
        mock.patch.object(blocks, "MOST_POSITIONS", math.inf),
    ):
        return pooled(*layer, **options)


def kernels_used(x, pool, *quants, **options):
    """Name the kernels that ran, and fail if NumPy gives any other bit."""
    expected, used, call = in_numpy(x, pool, *quants, **options), set(), _compile.Kernel.__call__

    def spy(kernel, *arguments, **work):
        used.add(kernel.__name__)
        return call(kernel, *arguments, **work)

    with mock.patch.object(_compile.Kernel, "__call__", spy):
        got = pooled(x, pool, *quants, **options)
    assert got.flags.c_contiguous
    about = f"{x.dtype}{x.shape} {pool} {quants} {options}"
    np.testing.assert_array_equal(got, expected, about, strict=True)
    return used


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
    """Check up to `count` random layers. Return how many there were, each run by a kernel."""
    rng, checked = np.random.default_rng(count), 0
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
        used = kernels_used(x, pool, *quants, layout=layout, dialect=dialect)
        assert used or not _compile.HAS_NUMBA
        checked += 1
        if checked == count:
            break
    return checked


def every_total(taps, dtype="uint8"):
    """Return a ramp on which a sliding window meets every sum that `taps` codes can have."""
    limits = np.iinfo(dtype)
    return np.arange(limits.min, limits.max + 1).astype(dtype).repeat(taps)


KINDS = [("average", "uint8"), ("average", "float32"), ("average", "float64")]
KINDS += [("average", "int16"), ("max", "uint8"), ("max", "float32")]


@pytest.mark.parametrize(("kind", "dtype"), KINDS)
def test_any_windows_compiled(kind, dtype):
    assert try_layers(100, wild_layer, kind, dtype, requantizes=True) == 100


@pytest.mark.parametrize(("kind", "dtype"), KINDS)
def test_any_windows_as_plain_python(kind, dtype, monkeypatch):
    """Python also tests every index, which the compiled loops do not."""
    monkeypatch.setattr(_compile, "FEW_ADDITIONS", 2**16)
    for kernel in KERNELS.values():
        monkeypatch.setattr(kernel, "compiled", {})
    assert try_layers(41, wild_layer, kind, dtype, requantizes=True) == 41


@pytest.mark.parametrize("has_numba", [True, False])
@pytest.mark.parametrize(("kind", "dtype"), KINDS)
def test_any_windows_in_small_blocks(kind, dtype, has_numba, monkeypatch):
    monkeypatch.setattr(_compile, "HAS_NUMBA", has_numba)
    monkeypatch.setattr(blocks, "MOST_POSITIONS", 23)
    monkeypatch.setattr(blocks, "MOST_INPUTS", 1500)
    monkeypatch.setattr(run, "MOST_POSITIONS", 0)
    assert try_layers(30 + has_numba, wild_layer, kind, dtype, requantizes=True) >= 30


@pytest.mark.parametrize("name", qv.DIALECTS)
def test_every_dialect_and_kind(name, monkeypatch):
    monkeypatch.setattr(blocks, "MOST_POSITIONS", 60)
    for kind in qv.DIALECTS[name].kinds:
        codes = try_layers(6, usual_layer, kind, "uint8", name, requantizes=kind != "max")
        codes = codes or try_layers(6, usual_layer, kind, "int8", name)
        assert codes + try_layers(4, usual_layer, kind, "float32", name)


@pytest.mark.parametrize(
    ("rule", "choice"), [(rule, name) for rule in CHOICES for name in list(CHOICES[rule])[1:]]
)
def test_every_rule(rule, choice, monkeypatch):
    dialect, tabulate = IDEAL.replace(**{rule: choice}), table.tabulate
    monkeypatch.setattr(table, "tabulate", lambda plan, rules, _: tabulate(plan, rules, math.inf))
    checked = try_layers(4, usual_layer, "average", "uint8", dialect, requantizes=True)
    assert checked + try_layers(2, usual_layer, "max", "uint8", dialect)


def on_two_rows(ramp):
    return np.stack([ramp, ramp[::-1]])


@pytest.mark.parametrize("rounding", [*CHOICES["rounding"], math.ceil, lambda n, d: n * n // d % 7])
def test_every_total_of_every_rounding(rounding):
    used = set()
    for taps, zero_point in (2, 255), (4, 121), (6, 0), (9, 120), (49, 128):
        layer = on_two_rows(every_total(taps)), qv.Pool((1, taps), 1), qv.Quant(0.1, zero_point)
        used |= kernels_used(*layer, dialect=IDEAL.replace(rounding=rounding))
    assert ("_average" if rounding == "half_even" else "_look_up") in used


@pytest.mark.parametrize("dialect", ["ideal", "onnxruntime"])
@pytest.mark.parametrize("out_scale", [0.3, 0.6, 0.15, 0.07, 1e11, 1e30])
def test_every_total_when_requantizing(out_scale, dialect):
    for taps in 1, 2, 6, 9, 49:
        x, quants = on_two_rows(every_total(taps)), (qv.Quant(0.3, 127), qv.Quant(out_scale, 30))
        assert kernels_used(x, qv.Pool((1, taps), 1), *quants, dialect=dialect)


@pytest.mark.parametrize("taps", [127, 128, 129, 255, 257, 511, 513])
@pytest.mark.parametrize("zero_point", [-32768, 1])
def test_means_beside_a_tie_at_the_limit_of_float32(taps, zero_point):
    """The first totals that float32 would round wrongly have 24 bits."""
    x = (32767 - np.arange(8 * taps) // taps).astype(np.int16)
    assert kernels_used(x, qv.Pool(taps, 1), qv.Quant(1, zero_point)) == {"_average"}


@pytest.mark.parametrize("dialect", ["pytorch", "litert", "onnxruntime"])
def test_a_runtime_takes_one_kernel_on_a_real_layer(dialect):
    x = random_values(np.random.default_rng(0), (2, 35, 35, 43), "uint8")
    pool = qv.Pool(3, 1, 0 if dialect == "onnxruntime" else "same", count_include_pad=False)
    assert "_look_up" in kernels_used(x, pool, QUANT, layout="NHWC", dialect=dialect)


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
    assert kernels_used(x, pool, QUANT if dtype == "uint8" else None, layout=layout)


def test_int16_sums_beyond_32_bits():
    x = np.full((300, 310), 32767, np.int16)
    x[::7, ::3] = random_values(np.random.default_rng(0), (43, 104), "int16")
    assert kernels_used(x, qv.Pool(290, 3, 5), qv.Quant(1, -32768), qv.Quant(3, -9))


def test_uneven_windows_and_extreme_scales():
    x = random_values(np.random.default_rng(0), (200, 201), "uint8")
    assert kernels_used(x, qv.AdaptivePool(7), QUANT)
    assert kernels_used(x, qv.Pool(3), qv.Quant(1.0, 120), qv.Quant(2.0**-42, 9))


@pytest.mark.parametrize("has_numba", [True, False])
def test_a_rounding_that_reads_a_global_is_asked_again(has_numba, monkeypatch):
    monkeypatch.setattr(_compile, "HAS_NUMBA", has_numba)
    x, now = random_values(np.random.default_rng(0), (1, 8, 64, 64), "uint8"), {}
    mine = qv.Dialect("mine", rounding=lambda mean: now["rounding"](mean))
    means = x.reshape(1, 8, 32, 2, 32, 2).mean((3, 5))
    for now["rounding"] in np.floor, np.ceil:
        assert (qv.avg_pool(x, qv.Pool(2), QUANT, dialect=mine) == now["rounding"](means)).all()


@pytest.mark.parametrize("is_hashable", [True, False])
def test_an_equal_rounding_does_not_stand_in_for_mine(is_hashable):
    @dataclasses.dataclass(unsafe_hash=is_hashable)
    class Rounding:
        function: object = dataclasses.field(compare=False)

        def __call__(self, mean):
            return self.function(mean)

    for function, code in (math.floor, 1), (math.ceil, 2):
        mine = qv.Dialect("mine", rounding=Rounding(function))
        assert qv.avg_pool([1, 2], qv.Pool(2), QUANT, dialect=mine) == code


@pytest.mark.parametrize(
    ("dtype", "pool", "kernel"),
    [
        ("uint8", qv.Pool(3, 2, 1), "_average"),
        ("uint8", qv.AdaptivePool(7), "_average"),
        ("float32", qv.Pool(3, 2, 1), "_means"),
        ("uint8", qv.MaxPool(3, 2, 1), "_maxima"),
        ("float32", qv.MaxPool(3, 2, 1), "_maxima"),
    ],
)
@pytest.mark.parametrize("layout", ["NHWC", "NWC"])
def test_a_kernel_that_does_the_whole_job_needs_no_copy(dtype, pool, kernel, layout):
    x = random_values(np.random.default_rng(0), (100, 60, 60, 64)[-len(layout) :], dtype)
    layer = x, pool, QUANT if dtype == "uint8" else None
    assert kernels_used(*layer, layout=layout) == {kernel}
    tracemalloc.start()
    output = pooled(*layer, layout=layout)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak - output.nbytes < 40_000  # a line of float64 has 30,720 bytes


@pytest.mark.parametrize(
    ("pool", "dialect"),
    [
        (qv.AdaptivePool((3001, 30)), "ideal"),
        (qv.Pool(2), IDEAL.replace(accumulator="int16")),
        (qv.MaxPool(2, padding=1), IDEAL.replace(max_padding="zero")),
    ],
)
def test_a_block_reads_only_its_own_part_of_the_input(pool, dialect, monkeypatch):
    x, read = random_values(np.random.default_rng(0), (7000, 64), "uint8"), []

    def noting(*arguments):
        for block in blocks.blocks(*arguments):
            read.append(block[0].size)
            yield block

    assert kernels_used(x, pool, QUANT, dialect=dialect)
    monkeypatch.setattr(run, "blocks", noting)
    pooled(x, pool, QUANT, dialect=dialect)
    assert len(read) > 2
    assert sum(read) < 1.01 * x.size


def test_a_rounding_may_fail_on_totals_that_do_not_occur():
    x = np.full((200, 201), 129, np.uint8)
    dialect = IDEAL.replace(rounding=lambda mean: round(math.sqrt(mean)))
    assert (qv.avg_pool(x, qv.Pool(3), QUANT, dialect=dialect) == 123).all()


@pytest.mark.parametrize("pool", [qv.Pool(3, 1, 1), qv.Pool(2), qv.Pool(21, 1, 10)])
def test_nan_and_infinity_touch_only_their_own_windows(pool):
    x = random_values(np.random.default_rng(0), (200, 201), "float32")
    clean = qv.avg_pool(x, pool)
    x[0, 200], x[50, 50], x[51, 51], x[199, 0] = np.nan, np.inf, -np.inf, np.inf
    assert kernels_used(x, pool)
    got = qv.avg_pool(x, pool)
    np.testing.assert_array_equal(got[np.isfinite(got)], clean[np.isfinite(got)])


@pytest.mark.parametrize(("value", "pool"), [(3e38, qv.Pool(3)), (0.1, qv.Pool((40_000, 2)))])
def test_float32_sums_neither_overflow_nor_drift(value, pool):
    x = np.full((40_000, 3), value, np.float32)
    assert kernels_used(x, pool)


@pytest.mark.parametrize("window", [[[1e308, -1e308]] * 2, [[1e16, 1], [-1e16, 1]]])
@pytest.mark.parametrize(("repeats", "layout"), [((100, 100, 1), "HWC"), ((20, 20, 40), "HWC")])
def test_a_float64_window_is_the_same_in_a_large_array(window, repeats, layout):
    x = np.tile(np.array(window)[..., None], repeats)
    assert kernels_used(x, qv.Pool(2), layout=layout)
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
        assert kernels_used(*layer, layout=layout, dialect=dialect)


@pytest.mark.parametrize("shape", [(2**22, 1), (2**21, 2), (2, 2**21), (2**11, 2**11)])
@pytest.mark.parametrize("dialect", ["ideal", "onnxruntime", "litert"])
def test_memory_stays_near_the_output(shape, dialect):
    x, pool = np.zeros(shape, np.uint8), qv.Pool(3, 1, 1, count_include_pad=False)
    qv.avg_pool(x[:40_000, :200], pool, QUANT, dialect=dialect)  # compile
    tracemalloc.start()
    output = qv.avg_pool(x, pool, QUANT, dialect=dialect)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak - output.nbytes < 12 * 2**20  # a few blocks; the whole would need 160 MiB
    assert x.flags.writeable


def pool_a_random_input(seed):
    x = random_values(np.random.default_rng(seed), (2, 30, 30, 40), "uint8")
    return qv.avg_pool(x, qv.Pool(2 + seed % 3, 1, 1), QUANT, layout="NHWC")


def test_calls_from_several_threads():
    with ThreadPoolExecutor(6) as callers:
        got = list(callers.map(pool_a_random_input, range(24)))
    np.testing.assert_equal(got, [*map(pool_a_random_input, range(24))])
