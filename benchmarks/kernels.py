"""Time the pools beside the production kernels, and print their tables in docs/benchmarks.md."""

import contextlib
import dataclasses
import itertools
import math
import os
import statistics
import subprocess
import sys
import tempfile
import time
import timeit
import tracemalloc
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from functools import partial
from typing import Any, TypeVar
from unittest import mock

import numpy as np

import qpool_viz as qv
from qpool_viz import _compile

from .cases import Case
from .peers import INSTALLED, Array

Name = TypeVar("Name")
Call = Callable[[], Any]

ROUNDS, LEAST_SECONDS, BURST = 20, 1.5, 5
OURS = "qpool_viz"
AVERAGES = [
    Case((8, 288, 35, 35), 3, 1, 1),
    Case((8, 128, 56, 56), 2, 2, 0),
    Case((8, 240, 28, 28), 3, 2, 1),
    Case((8, 2048, 7, 7), 7, 1, 0),
]
MAX_AND_GLOBAL = [
    Case((8, 64, 111, 111), 3, 2, 1, kind="max"),
    Case((8, 128, 56, 56), 2, 2, 0, kind="max"),
    Case((8, 256, 28, 28), 3, 1, 1, kind="max"),
    Case((16, 1280, 8, 8), 8, 1, 0, kind="adaptive"),
]
OTHERS = [
    Case((1, 1, 512, 512), 15, 1, 7),
    Case((2, 32, 16, 28, 28), 3, 1, 1),
    Case((8, 768, 17, 17), 5, 3, 0),
    Case((8, 64, 16000), 4, 4, 0, channels_last=False),
]
PHOTOGRAPHS = [Case((1, 3, 480, 640), 3, 1, 1), Case((1, 3, 1080, 1920), 2, 2, 0)]
PYTORCH = "PyTorch x86", "QNNPACK"
PEER_OF_DIALECT = {
    "pytorch": "PyTorch x86",
    "pytorch-qnnpack": "QNNPACK",
    "onnxruntime-qlinear": "ONNX Runtime",
    "litert": "LiteRT",
}
FIRST_CALLS = """
import time, numpy as np, qpool_viz as qv
x = np.random.default_rng(0).integers(0, 256, (480, 640, 3), "uint8")

def numpy_alone():
    padded = np.pad(x.astype("int16") - 120, [(1, 1), (1, 1), (0, 0)])
    total = sum(padded[a : a + 480, b : b + 640] for a in range(3) for b in range(3))
    return (np.rint(total / 9) + 120).astype("uint8")

def ours():
    return qv.avg_pool(x, qv.Pool(3, 1, 1), qv.Quant(0.05, 120), layout="HWC")

for call in CALLS:
    start = time.perf_counter()
    call()
    print(time.perf_counter() - start)
"""


def main() -> None:
    print(f"Peers: {', '.join(INSTALLED) or 'none is installed'}.")
    against_pytorch()
    against_peers("Averages", AVERAGES, "uint8", "int8", "float32")
    against_peers("Max and global pools", MAX_AND_GLOBAL, "uint8", "int8")
    other_shapes()
    dialects()
    past_the_table()
    window_growth()
    memory()
    growth()
    whole_calls()
    first_calls()


def against_pytorch() -> None:
    groups = {
        "uint8, channels last": AVERAGES,
        "uint8, channels first": variants(AVERAGES, channels_last=False),
        "uint8 photographs": PHOTOGRAPHS,
        "float32, channels last": variants(AVERAGES, dtype="float32"),
        "float32, channels first": variants(AVERAGES, dtype="float32", channels_last=False),
        "uint8 max, channels last": MAX_AND_GLOBAL[:3],
        "uint8 max, channels first": variants(MAX_AND_GLOBAL[:3], channels_last=False),
    }
    rows = []
    for title, cases in groups.items():
        leads = [race(case, peers=PYTORCH)[0] for case in cases]
        rows.append([title, ", ".join(map(times, leads)), times(statistics.geometric_mean(leads))])
    print_table("Against PyTorch's faster engine", ["Input", "Each", "Geometric mean"], rows)


def against_peers(title: str, cases: list[Case], *dtypes: str) -> None:
    rows = []
    for channels_last in True, False:
        for dtype in dtypes:
            group = variants(cases, dtype=dtype, channels_last=channels_last)
            leads, cells = zip(*map(race, group), strict=True)
            rows.append(
                [f"{dtype} {group[0].layout}", *cells, times(statistics.geometric_mean(leads))]
            )
    print_table(title, ["Input", *cases, "Geometric mean"], rows)


def other_shapes() -> None:
    rows = [
        [f"{case.layout} {case}", race(case)[1], race(*variants([case], dtype="float32"))[1]]
        for case in OTHERS
    ]
    print_table("Other shapes", ["Case", "uint8", "float32"], rows)


def dialects() -> None:
    shape = 4, 768, 17, 17
    same, valid = Case(shape, 3, 1, 1), Case(shape, 2, 2, 0)
    layers = {
        "3/1/1": (same, {}),
        "3/1/1, padding not counted": (same, {"count_include_pad": False}),
        "2/2/0": (valid, {}),
    }
    columns = []
    for case, settings in layers.values():
        calls: dict[str, Call] = {}
        x = case.random_input()
        for name in qv.DIALECTS:
            # A dialect is timed on the first type and layout that it supports.
            for dtype in "uint8", "int8":
                call = partial(
                    ours(*variants([case], dtype=dtype), x.view(dtype), **settings), dialect=name
                )
                try:
                    call()
                except qv.PoolError:
                    continue
                calls.setdefault(name, call)
        best = measure(calls)
        columns.append({name: times(seconds / best["ideal"]) for name, seconds in best.items()})
        columns[-1]["ideal"] = f"{micro(best['ideal'])} µs"
    names = [name for name in qv.DIALECTS if any(name in column for column in columns)]
    rows = [
        [
            f"`{name}`",
            *(column.get(name, "-") for column in columns),
            race(valid, name, [PEER_OF_DIALECT.get(name, "")])[1],
        ]
        for name in names
    ]
    print_table("Dialects", ["Time against `ideal`", *layers, "Lead over the runtime, 2/2/0"], rows)


def window_growth() -> None:
    sides, rows = (3, 7, 15, 31, 63, 127), []
    for dtype in "uint8", "float32":
        for shape in (1, 1, 512, 512), (1, 64, 128, 128):
            cases = {side: Case(shape, side, 1, side // 2, dtype) for side in sides}
            first, *others = measure(
                {side: ours(case, case.random_input()) for side, case in cases.items()}
            ).values()
            growth = (times(seconds / first) for seconds in others)
            rows.append(
                [f"{dtype} NHWC {'×'.join(map(str, shape))}", f"{micro(first)} µs", *growth]
            )
    print_table("Window size", ["Input", *(f"{side}×{side}" for side in sides)], rows)


def memory() -> None:
    """Trace a first call with its planning. The dialects are all that take the layer."""
    rows, pool = [], qv.Pool(3, 1, "same", count_include_pad=False)
    for shape in (2**24, 1), (4096, 4096):
        x, peaks = Case((1, 1, *shape), 3, 1, 1, channels_last=False).random_input()[0, 0], {}
        for name in qv.DIALECTS:
            call = partial(qv.avg_pool, pool=pool, quant=qv.Quant(0.05, 120), dialect=name)
            try:
                call(x[:40_000, :99])  # compile
                tracemalloc.start()
                output = call(x)
                peaks[name] = (tracemalloc.get_traced_memory()[1] - output.nbytes) / 2**20
            except qv.PoolError:
                continue
            finally:
                tracemalloc.stop()
        most = max(peaks, key=peaks.__getitem__)
        rows.append(
            [
                shape,
                f"{peaks['ideal']:.1f}",
                f"{peaks['pytorch']:.1f}",
                f"{peaks[most]:.1f}, `{most}`",
            ]
        )
    print_table(
        "Memory", ["MiB beyond the output, uint8", "`ideal`", "`pytorch`", "The most"], rows
    )


def growth() -> None:
    """Pool ten times the rows. Time and memory are linear if neither grows by much over ten."""
    side = {"uint8": 256, "float32": 256, "float64": 64}
    pools: dict[str, Callable[[int], Any]] = {
        "average 3/1/1": lambda rows: qv.Pool(3, 1, 1),
        "max 3/2/1": lambda rows: qv.MaxPool(3, 2, 1),
        "adaptive, to 3/7 of the rows": lambda rows: qv.AdaptivePool((rows * 3 // 7, 100)),
        "adaptive, to 7×7": lambda rows: qv.AdaptivePool(7),
        "global": lambda rows: qv.AdaptivePool(1),
    }
    table = []
    for (title, pool_for), dtype in itertools.product(pools.items(), side):
        calls = {}
        for rows in 2 * side[dtype], 20 * side[dtype]:
            case = Case((1, 3, rows, side[dtype]), 1, 1, 0, dtype, channels_last=False)
            function = qv.max_pool if title.startswith("max") else qv.avg_pool
            calls[rows] = partial(function, case.random_input(), pool_for(rows), case.quant)
        cells = []
        for has_numba in _compile.HAS_NUMBA, False:
            with mock.patch.object(_compile, "HAS_NUMBA", has_numba):
                small, large = (min(timeit.repeat(call, number=1)) for call in calls.values())
                least, most = map(peak_bytes, calls.values())
            cells += [times(large / small), times(most / least)]
        table.append([f"{dtype} {title}", *cells])
    head = ["Ten times the rows", "Time", "Memory", "Time without Numba", "Memory without Numba"]
    print_table("Growth", head, table)


def peak_bytes(call: Call) -> int:
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def whole_calls() -> None:
    large = Case((1, 64, 560, 560), 3, 2, 1, channels_last=False)
    small = Case((1, 1, 8, 8), 3, 2, 1, channels_last=False)
    real = dataclasses.replace(small, dtype="float32")

    best = measure(
        {
            f"uint8 {small}": ours(small, small.random_input()),
            f"float32 {small}": ours(real, real.random_input()),
            f"`compare`, uint8 NCHW {large}": partial(
                qv.compare, large.random_input(), large.pool(), large.quant
            ),
        }
    )
    rows = [[name, f"{float(f'{seconds * 1e3:.3g}'):,g}"] for name, seconds in best.items()]
    print_table("Whole calls", ["Call", "ms"], rows)


def first_calls() -> None:
    """Pool a photograph in new processes. Each time is the median of five."""

    def seconds(calls: str, cache: str) -> list[float]:
        command = [sys.executable, "-c", FIRST_CALLS.replace("CALLS", calls)]
        printed = subprocess.check_output(command, env=os.environ | {"NUMBA_CACHE_DIR": cache})
        return [*map(float, printed.split())]

    turns = []
    for _ in range(5):
        with tempfile.TemporaryDirectory() as cache:
            alone = seconds("[numpy_alone]", cache)[0]
            cold = seconds("[ours]", cache)[0]
            warm, *later = seconds("[ours] * 20", cache)
        turns.append([alone, cold, warm, min(later)])
    alone, cold, warm, later = np.median(turns, axis=0)
    rows = {
        "NumPy alone, first call": alone,
        "`avg_pool`, first call with an empty cache": cold,
        "first call with a warm cache": warm,
        "later calls": later,
    }
    cells = [[name, f"{time * 1e3:,.2f}", times(time / alone)] for name, time in rows.items()]
    print_table("First calls", ["uint8 480×640×3, 3/1/1", "ms", "Against NumPy alone"], cells)


def past_the_table() -> None:
    """Time the dialects on layers that have too many totals to tabulate."""
    layers = {
        "int16, 3/1/1": Case((4, 256, 28, 28), 3, 1, 1, "int16"),
        "uint8, 13/1/6": Case((4, 256, 28, 28), 13, 1, 6),
        "int8, 13/1/6": Case((4, 256, 28, 28), 13, 1, 6, "int8"),
    }
    rows = []
    for title, case in layers.items():
        pool, calls = ours(case, case.random_input(), count_include_pad=False), {}
        for name in qv.DIALECTS:
            with contextlib.suppress(qv.PoolError):
                pool(dialect=name)
                calls[name] = partial(pool, dialect=name)
        best = measure(calls)
        ratios = sorted((seconds / best["ideal"], name) for name, seconds in best.items())
        slow = [f"`{name}` {times(ratio)}" for ratio, name in ratios if ratio > 3]
        rows.append([title, f"{len(ratios) - len(slow)} of {len(ratios)}", ", ".join(slow) or "-"])
    head = ["4×256×28×28, padding not counted", "Dialects within 3× of `ideal`", "The others"]
    print_table("Past the table's limit", head, rows)


def variants(cases: Iterable[Case], **changes: Any) -> list[Case]:
    return [dataclasses.replace(case, **changes) for case in cases]


def ours(case: Case, x: Array, **settings: Any) -> Callable[..., Array]:
    function = qv.max_pool if case.kind == "max" else qv.avg_pool
    return partial(function, x, case.pool(**settings), case.quant, layout=case.layout)


def race(
    case: Case, dialect: str = "ideal", peers: Container[str] = INSTALLED
) -> tuple[float, str]:
    """Return our lead over the fastest of some peers, and a cell that names it."""
    if not any(name in peers for name in INSTALLED):
        return math.nan, "-"
    x = case.random_input()
    calls: dict[str, Call] = {OURS: partial(ours(case, x), dialect=dialect)}
    expected, marks = calls[OURS](), {}
    for name, set_up in INSTALLED.items():
        if name in peers and (ready := set_up(case, x)):
            calls[name], read = ready
            error = abs(read(calls[name]()).astype(np.float64) - expected).max()
            marks[name] = "" if error <= (1 if case.quant else 1e-4) else " †"
    if not marks:
        return math.nan, "-"
    if all(marks.values()):
        raise AssertionError(f"No peer agrees with qpool_viz on {case!r}.")
    best = measure(calls)
    fastest = min(marks, key=best.__getitem__)
    lead = best[fastest] / best[OURS]
    return lead, f"{times(lead)} {fastest}{marks[fastest]}"


def measure(calls: Mapping[Name, Call]) -> dict[Name, float]:
    """Return each call's least time. Calls take turns, in short bursts that warm the caches."""
    best, end = dict.fromkeys(calls, math.inf), time.perf_counter() + LEAST_SECONDS
    for turn in itertools.count():
        if turn >= ROUNDS and time.perf_counter() > end:  # a shared machine has slow moments
            break
        for name, call in calls.items():
            if turn >= 3 and best[name] > max(0.01, 8 * min(best.values())):
                continue  # it is slow, and far from the fastest
            for _ in range(BURST if best[name] < 0.01 else 2):  # the first may wait for fresh pages
                start = time.perf_counter()
                call()
                best[name] = min(best[name], time.perf_counter() - start)
    return best


def micro(seconds: float) -> str:
    return f"{seconds * 1e6:,.0f}"


def times(ratio: float) -> str:
    return "-" if math.isnan(ratio) else f"{ratio:.2f}×"


def print_table(title: str, head: Sequence[object], rows: Iterable[Sequence[object]]) -> None:
    print(f"\n### {title}\n")
    for row in head, ["---"] * len(head), *rows:
        print("|", " | ".join(map(str, row)), "|", flush=True)


if __name__ == "__main__":
    main()
