"""Count how often `diagnose` clears a bug in exact data, and how often it clears rounded data.

The inputs are small and made of round numbers, where a bug looks most like a rounding.
"""

import itertools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

import qpool_viz as qv
from qpool_viz._dialects.case import Case
from qpool_viz._engine.precision import precisions, to_half

TRIALS = 4
Draw = Callable[[np.random.Generator, int], Any]
INPUTS: dict[str, Draw] = {
    "whole numbers up to 255": lambda rng, n: rng.integers(0, 256, n),
    "whole numbers up to 65,535": lambda rng, n: rng.integers(0, 65536, n),
    "a ramp of whole numbers": lambda rng, n: rng.integers(10 ** rng.integers(1, 6)) + np.arange(n),
    "a ramp of hundredths": lambda rng, n: (rng.integers(1000) + np.arange(n)) / 100,
    "close tenths": lambda rng, n: rng.integers(200) + rng.integers(0, 8, n) / 10,
    "quarters up to 32": lambda rng, n: rng.integers(-128, 128, n) / 4,
    "normal floats": lambda rng, n: rng.standard_normal(n),
}
# Each bug takes the windows as rows.
BUGS: list[tuple[Any, Callable[[Any], Any]]] = [
    (qv.Pool, lambda windows: np.trunc(windows.mean(1))),
    (qv.Pool, lambda windows: np.rint(windows.mean(1))),
    (qv.Pool, lambda windows: np.floor(4 * windows.mean(1)) / 4),
    (qv.Pool, lambda windows: windows[:, 0]),
    (qv.Pool, lambda windows: windows.max(1)),
    (qv.Pool, lambda windows: windows[:, :-1].mean(1)),
    (qv.Pool, lambda windows: windows.sum(1) / (windows.shape[1] + 1)),
    (qv.MaxPool, lambda windows: windows[:, 0]),
    (qv.MaxPool, lambda windows: windows[:, :-1].max(1)),
    (qv.MaxPool, lambda windows: np.trunc(windows.max(1))),
]
ROUNDINGS: list[Callable[[Any], Any]] = [
    lambda y: y.astype(float).round(4),
    lambda y: y.astype(float).round(2),
    lambda y: to_half(y, "float16"),
    lambda y: to_half(y, "bfloat16"),
]


def layers(draw: Draw) -> Iterator[tuple[Any, int]]:
    rng = np.random.default_rng(0)
    for outputs, kernel, _ in itertools.product((1, 2, 4, 16), (2, 3, 4), range(TRIALS)):
        yield np.float32(draw(rng, outputs * kernel)), kernel


def is_cleared(x: Any, observed: Any, pool: Any) -> bool:
    expected = Case.read(x, pool).predict()
    if all(expected.difference(observed, precision=each) for each in precisions(x, observed)):
        return False  # which spares the search for a cause
    return qv.diagnose(x, observed, pool).nothing_wrong


def bugs_cleared(draw: Draw) -> Iterator[bool]:
    for (x, kernel), (kind, bug) in itertools.product(layers(draw), BUGS):
        windows = sliding_window_view(x, kernel)[::kernel]
        right = windows.mean(1) if kind is qv.Pool else windows.max(1)
        observed = bug(windows)
        if not np.allclose(observed, right, rtol=1e-6, atol=0):
            yield is_cleared(x, observed, kind(kernel))


def roundings_cleared(draw: Draw) -> Iterator[bool]:
    for (x, kernel), rounding in itertools.product(layers(draw), ROUNDINGS):
        right = qv.avg_pool(x, qv.Pool(kernel))
        observed = rounding(right)
        if np.isfinite(observed).all() and not np.allclose(observed, right, rtol=1e-5, atol=0):
            yield is_cleared(x, observed, qv.Pool(kernel))


def main() -> None:
    print("| Input | Bugs cleared | Rounded correct outputs cleared |\n|---|---|---|")
    for name, draw in INPUTS.items():
        bugs, rounded = list(bugs_cleared(draw)), list(roundings_cleared(draw))
        print(f"| {name} | {sum(bugs)} of {len(bugs)} | {sum(rounded)} of {len(rounded)} |")


if __name__ == "__main__":
    main()
