"""Exercises on gradients, and on PyTorch's compiled one. In mistakes, n is the input's size."""

from typing import Any

import numpy as np

from qpool_viz._api import gradient
from qpool_viz._course.exercise import Exercise
from qpool_viz._dialects.dialect import Dialect
from qpool_viz.pools import MaxPool, Pool

_FULL_KERNEL = Dialect("full kernel", overhang_counts="with_padding")
_CEIL = Pool(4, 3, ceil_mode=True)


def _backward(upstream: Any, size: int, kernel: int, stride: int) -> Any:
    return gradient(np.zeros(size), Pool(kernel, stride), upstream)


def _overwrites(upstream: Any, size: int, kernel: int, stride: int) -> Any:
    shares = np.zeros(size)
    for output, share in enumerate(upstream):
        shares[output * stride : output * stride + kernel] = share / kernel
    return shares


def _is_affected(size: int, kernel: int, stride: int) -> bool:
    x, pool = np.zeros(size), Pool(kernel, stride, ceil_mode=True)
    return not np.allclose(gradient(x, pool), gradient(x, pool, dialect=_FULL_KERNEL))


EXERCISES = {
    "gradient.corner": Exercise(
        lambda: gradient(np.zeros((8, 8)), Pool(5, 1, 2))[0, 0],
        mistakes={
            "That is the share from one window. Several windows read the corner.": 1 / 25,
            "That holds inside the image. Fewer windows reach a corner.": 1,
            "That holds on one axis. An image has two, and their factors multiply.": 3 / 5,
        },
        hint="Count the windows that hold the corner. Each gives it 1 / divisor.",
        tolerance=0.006,
    ),
    "gradient.backward": Exercise(
        _backward,
        [
            (step * np.arange(1, (size - kernel) // stride + 2), size, kernel, stride)
            for step in (6.0, -0.5)
            for size in (4, 7)
            for kernel, stride in ((2, 2), (3, 1), (3, 2), (2, 3))
        ],
        {
            "Where windows overlap, a sample gets a share from each. Add, and do not assign.": (
                _overwrites
            ),
            "The forward pass divides by the kernel size, so each share is divided too.": (
                lambda upstream, n, k, s: _backward(upstream, n, k, s) * k
            ),
            "A gradient is a real number. Divide with /, since // drops the fraction.": (
                lambda upstream, n, k, s: _backward(upstream // k * k, n, k, s)
            ),
            "Each share is in proportion to its output's entry of upstream.": (
                lambda upstream, n, k, s: _backward(None, n, k, s)
            ),
        },
        hint="Start from zeros. Window i adds upstream[i] / kernel to the samples from i * stride.",
        starter=_overwrites,
    ),
    "gradient.max": Exercise(
        lambda: gradient([5, 5, 1, 7, 2], MaxPool(3, 1)),
        mistakes={
            "PyTorch does not split a tie. The first of the equal samples takes all.": (
                [0.5, 0.5, 0, 2, 0]
            ),
            "Of equal samples, the first wins.": [0, 1, 0, 2, 0],
            "A sample gets 1 from each window that it wins, and the 7 wins two.": [1, 0, 0, 1, 0],
        },
        hint="Find the winner of each of the three windows, and count each sample's wins.",
    ),
    "compile.last": Exercise(
        lambda: gradient(np.zeros(8), _CEIL, dialect=_FULL_KERNEL)[-1],
        mistakes={
            "That is the right gradient, from eager mode. The question is the compiled one.": 0.5,
            "The divisor is the kernel size, and not the stride.": 1 / 3,
        },
        hint="Only the last window reads that sample, and the compiled code counts its overhang.",
        tolerance=0.006,
    ),
    "compile.affected": Exercise(
        _is_affected,
        [(n, k, s) for n in (6, 7, 8, 9) for k in (2, 3, 4) for s in range(1, k + 1)],
        {
            "The first window takes kernel samples, and each later one stride more.": (
                lambda n, k, s: n % s != 0
            ),
            "Windows may overlap, so it is the stride that must fit, and not the kernel.": (
                lambda n, k, s: n % k != 0
            ),
        },
        hint="The bug needs overhang: the strides must not fit what the first window leaves over.",
    ),
}
