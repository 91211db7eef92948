"""Small layers that several exercises ask about."""

import itertools
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from qpool_viz._api import avg_pool, output_shape
from qpool_viz._course.exercise import Exercise
from qpool_viz._explorer.trace import Trace, trace
from qpool_viz.pools import Pool


def samples(size: int) -> Any:
    return np.array([4.0, 9, 2, 12, 7, 20, 1, 6, 15, 3, 11, 8][:size])


def layers(paddings: Iterable[int] = (0, 1, 2)) -> list[tuple[int, int, int, int]]:
    """List the (size, kernel, stride, padding) of 1-D layers that PyTorch accepts."""
    return [
        (size, kernel, stride, padding)
        for size, kernel, stride, padding in itertools.product(
            range(3, 9), (2, 3, 4, 5), (1, 2, 3, 4), paddings
        )
        if 2 * padding <= kernel <= size + 2 * padding
    ]


def outputs(size: int, pool: Pool, dialect: str = "ideal") -> int:
    return output_shape([size], pool, dialect=dialect)[0]


def ceil_pool(kernel: int, stride: int, padding: int) -> Pool:
    return Pool(kernel, stride, padding, ceil_mode=True)


def ceil_steps(size: int, kernel: int, stride: int, padding: int) -> int:
    """Count the steps that a window takes in ceil mode, before any window is dropped."""
    return -(-(size + 2 * padding - kernel) // stride)


def last_start(size: int, kernel: int, stride: int, padding: int) -> int:
    return ceil_steps(size, kernel, stride, padding) * stride - padding


def last_window(size: int, pool: Pool) -> Trace:
    return trace(samples(size), pool, at=-1)


def prediction(
    *layer: Any,
    at: tuple[int, ...],
    mistakes: Mapping[str, float],
    hint: str,
    dialect: str = "ideal",
) -> Exercise:
    """Ask for one output of `avg_pool(*layer)`."""
    return Exercise(
        lambda: avg_pool(*layer, dialect=dialect)[at],
        mistakes=mistakes,
        hint=hint,
        picture=lambda: trace(*layer, at=at, dialect=dialect),
        tolerance=0.006,  # two decimal places are enough
    )


def near_ties(*lows: int) -> list[Any]:
    """Return windows whose means lie just beside `low + 0.5`, where rounding twice goes wrong."""
    return [low + (np.arange(25, dtype=np.int64) < ones) for low in lows for ones in (12, 13)]
