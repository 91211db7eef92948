"""Time `qv.avg_pool` beside the production kernels, and print the tables of docs/benchmarks.md."""

import dataclasses
import math
import os
import statistics
import subprocess
import sys
import tempfile
import time
import tracemalloc
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any, TypeVar
from unittest import mock

import numba
import numpy as np

import qpool_viz as qv
from qpool_viz._core.layer import read_input
from qpool_viz._core.plan import make_plan
from qpool_viz._kernels import launch
from qpool_viz._kernels.choose import run
from qpool_viz._kernels.compiler import bound
from qpool_viz._kernels.tuned import pool_strip

from .cases import Case
from .peers import INSTALLED, Array

Name = TypeVar("Name")
Call = Callable[[], object]

ROUNDS, BURST = 12, 10
OURS, COPY = "qpool_viz", "copy"
NETWORK = [
    Case((8, 288, 35, 35), 3, 1, 1),
    Case((8, 128, 56, 56), 2, 2, 0),
    Case((8, 240, 28, 28), 3, 2, 1),
    Case((8, 2048, 7, 7), 7, 1, 0),
]
OTHERS = [
    Case((1, 1, 512, 512), 15, 1, 7),
    Case((2, 32, 16, 56, 56), 3, 1, 1),
    Case((2, 32, 16, 56, 56), 3, 1, 1, channels_last=False),
    Case((1, 3, 1080, 1920), 2, 2, 0),
    Case((8, 768, 17, 17), 5, 3, 0),
    Case((8, 768, 17, 17), 5, 3, 0, channels_last=False),
    Case((8, 64, 16000), 4, 4, 0, channels_last=False),
]
FIRST_CALLS = """
import time, numpy as np, qpool_viz as qv
for side in 12, 512:
    start = time.perf_counter()
    qv.avg_pool(np.zeros((side, side), "uint8"), qv.Pool(3, 1, 1), qv.Quant(1, 0))
    print(time.perf_counter() - start)
"""


def main() -> None:
    print(f"Peers: {', '.join(INSTALLED) or 'none is installed'}. Times are in microseconds.")
    cores = min(2, numba.config.NUMBA_NUM_THREADS)
    against_peers()
    profile()
    other_shapes()
    window_growth()
    other_settings()
    ten_times_the_size()
    two_threads(cores)
    first_calls()


def against_peers() -> None:
    summary, details = [], []
    for dtype in "uint8", "int8", "float32":
        for channels_last in True, False:
            cases = variants(NETWORK, dtype=dtype, channels_last=channels_last)
            ratios, rows = zip(*(race(case, threads=1) for case in cases), strict=True)
            figures = *ratios, statistics.geometric_mean(ratios)
            summary.append([f"{dtype} {cases[0].layout}", *map(times, figures)])
            details += rows
    print_table("Against the fastest peer", ["Input", *NETWORK, "Geometric mean"], summary)
    print_races("Times", details)


def profile() -> None:
    """Split the public call's time, by entering it at three depths."""
    rows = []
    for case in [*NETWORK, *variants(NETWORK[3:], dtype="float32")]:
        x, pool = case.random_input(), qv.Pool(case.kernel, case.stride, case.padding)
        plan = make_plan(
            read_input(x, pool, case.quant, None, case.layout)[1], qv.DIALECTS["ideal"]
        )
        numba.set_num_threads(1)
        spy = mock.Mock(wraps=pool_strip)
        with mock.patch.object(launch, "bound", return_value=spy):
            launch.TunedPool(plan)(x)
        bare = partial(bound(pool_strip), *spy.call_args.args)
        calls = ours(case, x), partial(run, x, plan), bare
        whole, planned, kernel = measure(dict(enumerate(calls))).values()
        parts = whole, whole - planned, planned - kernel, kernel
        rows.append([f"{case.dtype} NHWC", case, *map(micro, parts)])
    head = ["Input", "Case", "Public call", "Checks and plan", "Launch", "Kernel"]
    print_table("Profile", head, rows)


def other_shapes() -> None:
    cases = OTHERS + variants(OTHERS, dtype="float32")
    print_races("Other shapes", [race(case, threads=1)[1] for case in cases])


def window_growth() -> None:
    sides, rows = (3, 7, 15, 31, 63, 127), []
    for shape in (1, 1, 512, 512), (1, 64, 128, 128):
        for dtype in "uint8", "float32":
            cases = {side: Case(shape, side, 1, side // 2, dtype) for side in sides}
            best = measure({side: ours(case, case.random_input()) for side, case in cases.items()})
            rows.append([f"{dtype} NHWC {'×'.join(map(str, shape))}", *map(micro, best.values())])
    print_table("Window size", ["Input", *(f"{side}×{side}" for side in sides)], rows)


def other_settings() -> None:
    case = NETWORK[0]
    x, wide = case.random_input(), dataclasses.replace(case, dtype="int16")
    double = dataclasses.replace(case, dtype="float64")
    calls = {
        "none": ours(case, x),
        "`count_include_pad=False`": ours(case, x, count_include_pad=False),
        "`divisor_override=8`": ours(case, x, divisor_override=8),
        "`dilation=2`": ours(case, x, dilation=2),
        "another output scale": partial(ours(case, x), out_quant=qv.Quant(0.07, 100)),
        "int16": ours(wide, wide.random_input()),
        "float64": ours(double, double.random_input()),
        "a view transposed to NCHW": ours(
            dataclasses.replace(case, channels_last=False), x.transpose(case.to_channels_first)
        ),
        '`dialect="pytorch"` (plain kernel)': partial(ours(case, x), dialect="pytorch"),
    }
    rows = [[name, micro(seconds)] for name, seconds in measure(calls).items()]
    print_table("Other settings", [f"uint8 NHWC {case}", "Time"], rows)


def ten_times_the_size() -> None:
    rows = []
    for small, shape in (NETWORK[0], (80, 288, 35, 35)), (OTHERS[0], (1, 1, 1620, 1620)):
        cases = small, dataclasses.replace(small, shape=shape)
        calls = {case: ours(case, case.random_input()) for case in cases}
        for case, seconds in measure(calls).items():
            tracemalloc.start()
            output = calls[case]()
            scratch = tracemalloc.get_traced_memory()[1] - output.nbytes
            tracemalloc.stop()
            each = f"{seconds * 1e9 / math.prod(case.shape):.2f}"
            rows.append([case, micro(seconds), each, output.nbytes // 1024, scratch // 1024])
    head = ["uint8 NHWC", "Time", "ns per element", "Output, KiB", "Other memory, KiB"]
    print_table("Ten times the size", head, rows)


def two_threads(cores: int) -> None:
    def on(threads: int, call: Call) -> None:
        numba.set_num_threads(threads)
        call()

    rows = []
    large = dataclasses.replace(NETWORK[0], shape=(80, 288, 35, 35))
    for case in [*NETWORK, large, *variants(NETWORK, dtype="float32")]:
        call = ours(case, case.random_input())
        one, two = measure(
            {n: partial(on, count, call) for n, count in enumerate((1, cores))}
        ).values()
        lead = times(race(case, cores)[0])
        rows.append([f"{case.dtype} NHWC", case, micro(one), micro(two), times(one / two), lead])
    head = ["Input", "Case", "1 thread", f"{cores} threads", "Gain", f"Lead, all on {cores}"]
    print_table("Threads", head, rows)


def first_calls() -> None:
    rows = []
    with tempfile.TemporaryDirectory() as cache:
        for state in "empty", "warm":
            env = os.environ | {"NUMBA_CACHE_DIR": cache}
            waits = subprocess.check_output([sys.executable, "-c", FIRST_CALLS], env=env).split()
            rows.append([state, *(f"{float(wait):.2f} s" for wait in waits)])
    print_table("First calls", ["Numba's cache", "12×12 (plain)", "then 512×512 (tuned)"], rows)


def variants(cases: Iterable[Case], **changes: Any) -> list[Case]:
    return [dataclasses.replace(case, **changes) for case in cases]


def ours(case: Case, x: Array, **settings: Any) -> Callable[..., Array]:
    pool = qv.Pool(case.kernel, case.stride, case.padding, **settings)
    return partial(qv.avg_pool, x, pool, case.quant, layout=case.layout)


def race(case: Case, threads: int) -> tuple[float, list[object]]:
    """Return our lead over the fastest peer, and a row of all the times."""
    x = case.random_input()
    calls: dict[str, Call] = {OURS: ours(case, x), COPY: x.copy}
    expected, marks = calls[OURS](), {}
    for name, set_up in INSTALLED.items():
        if ready := set_up(case, x, threads):
            calls[name], read = ready
            error = abs(read(calls[name]()).astype(np.float64) - expected).max()
            marks[name] = "" if error <= (1 if case.quant else 1e-4) else " †"
    if marks and all(marks.values()):
        raise AssertionError(f"No peer agrees with qpool_viz on {case!r}.")
    best = measure(calls, threads)
    lead = min((best[name] for name in marks), default=math.nan) / best[OURS]
    cells = [
        micro(best[name]) + marks.get(name, "") if name in best else "-"
        for name in (COPY, OURS, *INSTALLED)
    ]
    return lead, [f"{case.dtype} {case.layout}", case, *cells, times(lead)]


def measure(calls: Mapping[Name, Call], threads: int = 1) -> dict[Name, float]:
    """Return each call's least time. Calls take turns, in short bursts that warm the caches."""
    numba.set_num_threads(threads)
    best = dict.fromkeys(calls, math.inf)
    for _ in range(ROUNDS):
        for name, call in calls.items():
            for _ in range(BURST if best[name] < 0.002 else 1):
                start = time.perf_counter()
                call()
                best[name] = min(best[name], time.perf_counter() - start)
    return best


def micro(seconds: float) -> str:
    return f"{seconds * 1e6:,.0f}"


def times(ratio: float) -> str:
    return "-" if math.isnan(ratio) else f"{ratio:.2f}×"


def print_races(title: str, rows: Iterable[Sequence[object]]) -> None:
    print_table(title, ["Input", "Case", COPY, OURS, *INSTALLED, "Lead"], rows)


def print_table(title: str, head: Sequence[object], rows: Iterable[Sequence[object]]) -> None:
    print(f"\n### {title}\n")
    for row in head, ["---"] * len(head), *rows:
        print("|", " | ".join(map(str, row)), "|", flush=True)


if __name__ == "__main__":
    main()
