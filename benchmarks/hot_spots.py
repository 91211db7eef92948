"""Say where the slower cases spend their time, by sampling them with Linux's `perf`."""

import os
import shutil
import subprocess
import tempfile
from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import Any
from unittest import mock

import numba

from qpool_viz._dialects.planning import _remembered
from qpool_viz._engine.tuned import compiler, launch

from .cases import Case
from .kernels import AVERAGES, MAX_AND_GLOBAL, OTHERS, ours, print_table, variants

PARTS = "Add down", "Add across and round", "Running or wide sums", "Steer the loops", "Python"
DOWN, ACROSS, WIDE, STEER, PYTHON = PARTS
CASES = [
    *AVERAGES,
    *variants([AVERAGES[3], OTHERS[4]], dtype="float32"),
    *MAX_AND_GLOBAL[::3],
    Case((1, 64, 128, 128), 127, 1, 63),
]


def main() -> None:
    if not shutil.which("perf"):
        print("The profile needs `perf`, which is not installed.")
        return
    numba.set_num_threads(1)
    calls = {f"{c.dtype} {c.layout} {c}": ours(c, c.random_input()) for c in CASES}
    case = Case((4, 768, 17, 17), 3, 1, 1)
    uncounted = ours(case, case.random_input(), count_include_pad=False)
    calls[f"`onnxruntime` {case}, padding not counted"] = partial(uncounted, dialect="onnxruntime")
    print_table("Profile", ["Case", *PARTS], [[name, *shares(calls[name])] for name in calls])


def shares(call: Callable[[], Any]) -> list[str]:
    starts = loop_addresses(call)
    with tempfile.TemporaryDirectory() as folder:
        data = f"{folder}/samples"
        record = ["perf", "record", "-q", "-e", "cpu-clock", "-o", data, "-p", str(os.getpid())]
        with subprocess.Popen([*record, "--", "sleep", "2"]) as sampler:
            while sampler.poll() is None:
                for _ in range(100):
                    call()
        samples = subprocess.check_output(["perf", "script", "-i", data, "-F", "ip,dso"], text=True)
    counts: Counter[str] = Counter()
    for address, file in (line.split(None, 1) for line in samples.splitlines()):
        # Compiled code lies in no file, and belongs to the loop that starts last before it.
        before = [start for start in starts if start <= int(address, 16) and "/perf-" in file]
        counts[starts[max(before)] if before else PYTHON] += 1
    return [f"{counts[part] / counts.total():.0%}" for part in PARTS]


def loop_addresses(call: Callable[[], Any]) -> dict[int, str]:
    """Plan a call afresh, and note where each of its compiled parts starts."""
    starts: dict[int, str] = {}

    def noted(loop: Any, *examples: Any) -> int:
        part = {"slide_line": DOWN, "fold_planes": DOWN}.get(loop.__name__, WIDE)
        if loop.__name__ == "add_runs":
            # A max pool runs one loop for both steps, and it then counts as adding down.
            is_down = type(examples[3]).__name__ == "Kept"
            part = DOWN if is_down else ACROSS
        starts[address := compiler.address_of(loop, *examples)] = part
        return address

    def noted_driver(driver: Any, *examples: Any) -> Any:
        starts[compiler.address_of(driver, *examples)] = STEER
        return compiler.compiled_for(driver, *examples)

    _remembered.cache_clear()
    with mock.patch.multiple(launch, address_of=noted, compiled_for=noted_driver):
        call()
    return starts


if __name__ == "__main__":
    main()
