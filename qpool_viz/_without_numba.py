"""What kernels.py does where Numba cannot run, such as in a browser, or on float16.

A loop over the outputs is slow in Python. So NumPy takes the first sample of every window in one
step, then the second, and so on. The order of the additions is that of the kernels.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from .geometry import Runs, per_window
from .quant import Array, half_even

Combine = Callable[[Array, Array], Array]  # such as np.add or np.maximum


def in_order(combine: Combine, x: Array, runs: Sequence[Runs], blank: Any) -> Array:
    """Combine each window's samples, row by row. `blank` is the result of none, and sets the type.

    `runs` are for the last axes of `x`.
    """
    outputs = tuple(len(along.first) for along in runs)
    x = np.ascontiguousarray(x)  # or `take` would copy all of it for every sample
    result = np.full(x.shape[: -len(runs)] + outputs, blank)
    with np.errstate(all="ignore"):
        for samples in _each_sample(x, runs, blank):
            result = combine(result, samples)
    return result


def axis_by_axis(combine: np.ufunc, x: Array, runs: Sequence[Runs], blank: Any) -> Array:
    """Pool the height and then the width, which takes 5 + 5 steps in place of 5 × 5."""
    for axis, along in enumerate(runs, start=-len(runs)):
        signals = x.swapaxes(axis, -1)
        if len(along.length) < along.length.max():  # few long windows, as in a global pool
            pooled = _window_by_window(combine, signals, along, blank)
        else:
            pooled = in_order(combine, signals, [along], blank)
        x = pooled.swapaxes(axis, -1)
    return x


@np.errstate(all="ignore")
def _window_by_window(combine: np.ufunc, x: Array, along: Runs, blank: Any) -> Array:
    result = np.full((*x.shape[:-1], len(along.first)), blank)
    for window in np.flatnonzero(along.length):
        samples = x[..., along.first[window] :: along.step][..., : along.length[window]]
        # Unlike `reduce`, this adds floats one at a time.
        so_far = combine.accumulate(samples, -1, result.dtype)
        result[..., window] = combine(blank, so_far[..., -1])
    return result


def to_codes(totals: Array, runs: Sequence[Runs], divisors: Array, q: Any) -> Array:
    """Divide, round, shift and clamp, in 64-bit integers. `q` is a `kernels.Codes`."""
    samples = per_window(along.length for along in runs)
    numerators = (totals - samples * q.zero_point) * q.numerator
    denominators = np.maximum(divisors.astype(np.int64), 1) * q.denominator
    return np.asarray(
        np.clip(half_even(numerators, denominators) + q.out_zero_point, q.low, q.high)
    )


def _each_sample(x: Array, runs: Sequence[Runs], blank: Any) -> Iterator[Array]:
    if not runs:
        yield x
        return
    along, axis = runs[0], -len(runs)
    for nth in range(along.length.max()):
        samples = x.take(along.first + nth * along.step, axis, mode="clip")
        samples.swapaxes(axis, -1)[..., along.length <= nth] = blank  # a shorter window has ended
        yield from _each_sample(samples, runs[1:], blank)
