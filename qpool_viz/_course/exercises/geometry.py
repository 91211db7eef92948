"""Exercises on the tour, windows, padding and ceil mode. In mistakes, n is the input's size."""

from typing import Any

import numpy as np

from qpool_viz._api import avg_pool
from qpool_viz._course.exercise import Exercise
from qpool_viz._explorer.trace import Trace, trace
from qpool_viz.pools import Pool

from .layers import (
    ceil_pool,
    ceil_steps,
    last_start,
    last_window,
    layers,
    outputs,
    prediction,
    samples,
)


def _same_padding(size: int, kernel: int, stride: int) -> tuple[int, int]:
    first, last = (trace(samples(size), Pool(kernel, stride, "same"), at=at) for at in (0, -1))
    return sum(tap < 0 for (tap,) in first.padding), sum(tap >= size for (tap,) in last.padding)


def _same_total(size: int, kernel: int, stride: int) -> int:
    return (size - 1) // stride * stride + kernel - size


def _halves(total: int) -> tuple[int, int]:
    return total // 2, total - total // 2


def _window(start: int, kernel: int, size: int, padding: int, **flags: Any) -> Trace:
    """Trace the window that starts at `start`, in a pool with the smallest stride that has it."""
    for stride in range(1, 5):
        pool = Pool(kernel, stride, padding, **flags)
        at, remainder = divmod(start + padding, stride)
        if not remainder and at < outputs(size, pool):
            break
    return trace(samples(size), pool, at=at)


def _floor_window(start: int, kernel: int, size: int, counted: bool) -> Trace:
    return _window(start, kernel, size, kernel // 2, count_include_pad=counted)


def _ceil_window(start: int, kernel: int, size: int, padding: int) -> Trace:
    return _window(start, kernel, size, padding, ceil_mode=True)


def _whole_kernel(start: int, kernel: int, size: int, padding: int) -> int:
    return kernel


EXERCISES = {
    "tour.last": prediction(
        [3, 6, 9, 12],
        ceil_pool(3, 2, 1),
        at=(2,),
        mistakes={
            "You divided by 3, but the third tap is overhang, which never counts.": 4,
            "You divided by 1, but padding counts by default.": 12,
            "That is the window before the last. Ceil mode adds one more.": 9,
        },
        hint="The last window starts on the 12. Which of its three taps is a sample, which is "
        "padding, and which is overhang?",
    ),
    "tour.pool": Exercise(
        lambda x, kernel, stride: avg_pool(x, Pool(kernel, stride)),
        [(samples(size), kernel, stride) for size, kernel, stride, _ in layers([0])],
        {
            "Your last window runs off the end. Keep only whole windows.": (
                lambda x, k, s: [x[i : i + k].mean() for i in range(0, len(x), s)]
            ),
            "Your last window runs off the end, as in ceil mode. Keep only whole windows.": (
                lambda x, k, s: avg_pool(x, ceil_pool(k, s, 0))
            ),
            "A window may end on the last sample. Your range stops one short of that.": (
                lambda x, k, s: [x[i : i + k].mean() for i in range(0, len(x) - k, s)]
            ),
            "Your windows move by 1. They should move by the stride.": (
                lambda x, k, s: avg_pool(x, Pool(k, 1))
            ),
            "These are sums. Divide each by the kernel size.": (
                lambda x, k, s: avg_pool(x, Pool(k, s)) * k
            ),
        },
        hint="Windows start at 0, stride, 2 * stride and so on, while a whole one still fits. "
        "Each output is the mean of its window.",
        picture=lambda x, kernel, stride, at: trace(x, Pool(kernel, stride), at=at),
        tolerance=0.006,
    ),
    "windows.size": Exercise(
        lambda size, kernel, stride, padding, dilation: outputs(
            size, Pool(kernel, stride, padding, dilation=dilation)
        ),
        [
            (size, kernel, stride, padding, dilation)
            for dilation in (1, 2, 3, 4)
            for size in (4, 7, 12)
            for kernel in (2, 3, 4)
            for stride in (1, 2, 3)
            for padding in (0, 1, 2)
            if dilation * (kernel - 1) < size and padding < kernel
        ],
        {
            "You left out the dilation. A window spans dilation * (kernel - 1) + 1 cells.": (
                lambda n, k, s, p, d: (n + 2 * p - k) // s + 1
            ),
            "There is no gap after the last tap. A window spans dilation * (kernel - 1) + 1.": (
                lambda n, k, s, p, d: (n + 2 * p - d * k) // s + 1
            ),
            "You left out the padding, which is added at both ends.": (
                lambda n, k, s, p, d: (n - d * (k - 1) - 1) // s + 1
            ),
            "You added the padding once. It is added at both ends.": (
                lambda n, k, s, p, d: (n + p - d * (k - 1) - 1) // s + 1
            ),
            "You rounded up. A partial step gives no window.": (
                lambda n, k, s, p, d: ceil_steps(n, d * (k - 1) + 1, s, p) + 1
            ),
        },
        hint="Work out how many cells a dilated window spans. Count the whole steps that it can "
        "slide along the padded input, then add 1 for where it starts.",
        picture=lambda n, k, s, p, d: last_window(n, Pool(k, s, p, dilation=d)),
    ),
    "windows.same": Exercise(
        _same_padding,
        [layer[:3] for layer in layers([0])] + [(3, 6, 1), (5, 7, 2)],
        {
            "The odd cell goes after the input, not before.": (
                lambda n, k, s: _same_padding(n, k, s)[::-1]
            ),
            "The total can come out negative. Raise it to 0.": (
                lambda n, k, s: _halves(_same_total(n, k, s))
            ),
            "kernel - 1 is the total only at stride 1. Where does the last window end?": (
                lambda n, k, s: _halves(k - 1)
            ),
        },
        hint="Find where the last of ceil(size / stride) windows ends. What sticks out is the "
        "total, which is never negative. Split it in two, with the larger half after the input.",
        picture=lambda n, k, s: last_window(n, Pool(k, s, "same")),
    ),
    "padding.corner": prediction(
        np.full((4, 4), 50.0),
        Pool(5, 1, 2),
        at=(0, 0),
        mistakes={
            "That is the answer when padding is left out. Here it counts.": 50,
            "That is the answer in 1-D. This window is 5×5.": 30,
        },
        hint="Count the samples under the corner window. Each adds 50, and all 25 taps count.",
    ),
    "padding.divisor": Exercise(
        lambda start, kernel, size, count_include_pad: (
            _floor_window(start, kernel, size, count_include_pad).divisor
        ),
        [
            (start, kernel, size, counted)
            for size in (3, 4, 7)
            for kernel in (2, 3, 4, 5)
            for counted in (True, False)
            for start in range(-(kernel // 2), size + kernel // 2 - kernel + 1)
        ],
        {
            "With the flag off, only the samples count.": lambda start, k, n, counted: k,
            "With the flag on, the padding counts too.": (
                lambda start, k, n, counted: min(start + k, n) - max(start, 0)
            ),
        },
        hint="With the flag on, every tap counts. With it off, count the taps from 0 to size - 1. "
        "A window can be cut off at either end, or at both.",
        picture=_floor_window,
    ),
    "ceil.size": Exercise(
        lambda size, kernel, stride, padding: outputs(size, ceil_pool(kernel, stride, padding)),
        layers(),
        {
            "Drop the last window if it starts past the last sample.": (
                lambda *layer: ceil_steps(*layer) + 1
            ),
            "That is floor mode. A partial step counts here.": (
                lambda n, k, s, p: outputs(n, Pool(k, s, p))
            ),
            "A window can start past the input without padding, too.": lambda n, k, s, p: (
                ceil_steps(n, k, s, p) + (p == 0 or last_start(n, k, s, p) < n)
            ),
            "The last sample is at size - 1, so a window that starts at size is dropped too.": (
                lambda n, *rest: ceil_steps(n, *rest) + (last_start(n, *rest) <= n)
            ),
        },
        hint="Round the number of steps up. Then ask where the last window starts: the first one "
        "starts at -padding.",
        picture=lambda n, k, s, p: last_window(n, ceil_pool(k, s, p)),
    ),
    "ceil.divisor": Exercise(
        lambda start, kernel, size, padding: _ceil_window(start, kernel, size, padding).divisor,
        list(
            dict.fromkeys(
                (start, k, n, p)
                for n, k, s, p in layers()
                for start in range(-p, min(n, last_start(n, k, s, p) + 1), s)
                if n in (3, 4, 7)
            )
        ),
        {
            "Taps from size + padding on are overhang, which never counts.": _whole_kernel,
            "You cut the padding off as well. Only overhang is left out.": (
                lambda start, k, n, p: min(start + k, n) - max(start, 0)
            ),
            "The padding before the input counts too.": (
                lambda start, k, n, p: min(start + k, n + p) - max(start, 0)
            ),
        },
        hint="The taps that count run from the window's start up to its end or to size + padding, "
        "whichever comes first.",
        starter=_whole_kernel,
        picture=_ceil_window,
    ),
}
