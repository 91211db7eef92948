"""Window geometry. It is separable, so each axis is worked out alone.

On an axis, every output owns a run of taps. A tap inside the input is a *sample*, one inside the
declared padding is *padding*, and one beyond that is *overhang*.
"""

import dataclasses
import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Literal

import numpy as np

from .inputs import Array
from .layer import Layer
from .pool import Pair

Kind = Literal["sample", "padding", "overhang"]
KINDS: tuple[Kind, ...] = ("sample", "padding", "overhang")


@dataclass(frozen=True)
class Axis:
    """The windows along one axis, in input coordinates: padding before the input is negative."""

    size: int
    kernel: int
    stride: int
    dilation: int
    before: int
    after: int
    outputs: int = 0
    origin: int = 0  # the first tap of the first window
    dropped: bool = False  # ceil mode removed a last window

    @property
    def span(self) -> int:
        return self.dilation * (self.kernel - 1) + 1

    @property
    def room(self) -> int:
        """How far a window can slide inside the padded input."""
        return self.before + self.size + self.after - self.span

    @property
    def end(self) -> int:
        """One past the last tap of the last window."""
        return self.origin + (self.outputs - 1) * self.stride + self.span

    @property
    def overhang(self) -> int:
        return max(0, self.end - self.size - self.after)

    def taps(self, output: int) -> range:
        start = self.origin + output * self.stride
        return range(start, start + self.span, self.dilation)

    def kind(self, position: int) -> Kind:
        if not -self.before <= position < self.size + self.after:
            return "overhang"
        return "sample" if 0 <= position < self.size else "padding"

    def crop(self, outputs: range) -> "Axis":
        """Keep only some of the windows."""
        origin = self.origin + outputs.start * self.stride
        return dataclasses.replace(self, origin=origin, outputs=len(outputs))

    @cached_property
    def starts(self) -> Array:
        return np.asarray(self.origin + self.stride * np.arange(self.outputs, dtype=np.int64))

    @cached_property
    def first_sample(self) -> Array:
        return np.asarray(self.starts + self._taps_below(max(0, -self.before)) * self.dilation)

    @cached_property
    def samples(self) -> Array:
        """How many samples each window reads. Negative padding crops the input."""
        end = self.size + min(0, self.after)
        return self._taps_between(max(0, -self.before), end)

    @cached_property
    def padded(self) -> Array:
        """How many of each window's taps are samples or padding."""
        return self._taps_between(-self.before, self.size + self.after)

    def _taps_between(self, start: int, end: int) -> Array:
        return np.asarray(self._taps_below(max(start, end)) - self._taps_below(start))

    def _taps_below(self, position: int) -> Array:
        unbounded = -((self.starts - position) // self.dilation)
        return np.asarray(np.minimum(np.maximum(0, unbounded), self.kernel))


# Stands in for each axis that a 1-D or 2-D pool lacks.
ONE_CELL = Axis(size=1, kernel=1, stride=1, dilation=1, before=0, after=0, outputs=1)


def lay_out(
    layer: Layer,
    same_padding: str = "dilated",
    floor_size: str = "down",
    ceil_last_window: str = "drop",
    overhang_side: str = "after",
) -> tuple[Axis, ...]:
    """Place the windows on every axis. The defaults are the ideal rules."""
    axes = []
    for size, kernel, stride, dilation, padding in layer.settings:
        axis = Axis(size, kernel, stride, dilation, 0, 0)
        before, after = _pads(axis, padding, same_padding)
        axis = Axis(size, kernel, stride, dilation, before, after)
        outputs, dropped = count_windows(axis, layer.pool.ceil_mode, floor_size, ceil_last_window)
        axis = Axis(size, kernel, stride, dilation, before, after, outputs, -before, dropped)
        if overhang_side == "split":
            axis = dataclasses.replace(axis, origin=-before - axis.overhang // 2)
        axes.append(axis)
    return tuple(axes)


def count_windows(
    axis: Axis, ceil_mode: bool, floor_size: str, ceil_last_window: str
) -> tuple[int, bool]:
    """Return the number of outputs, and whether a last window was dropped to get it."""
    if not ceil_mode:
        divide = _toward_zero if floor_size == "toward_zero" else int.__floordiv__
        return divide(axis.room, axis.stride) + 1, False
    last = -(-axis.room // axis.stride)
    may_drop = ceil_last_window == "drop" or (
        ceil_last_window == "drop_if_padded" and (axis.before > 0 or axis.after > 0)
    )
    dropped = may_drop and last * axis.stride - axis.before >= axis.size
    return last + 1 - dropped, dropped


def per_window(counts: Iterable[Array]) -> Array:
    """Multiply one count per axis into one count per output."""
    return reduce(np.multiply.outer, counts)


def window_taps(axes: Iterable[Axis]) -> int:
    return math.prod(axis.kernel for axis in axes)


def _pads(axis: Axis, padding: int | str | Pair, same_padding: str) -> Pair:
    if not isinstance(padding, str):
        return padding if isinstance(padding, tuple) else (padding, padding)
    if padding == "valid" or same_padding == "ignored":
        return 0, 0
    last_start = (axis.size - 1) // axis.stride * axis.stride
    if same_padding == "undilated":
        total = last_start + axis.kernel - axis.size
    else:
        total = max(0, last_start + axis.span - axis.size)
    before = _toward_zero(total + (padding == "same_lower"), 2)
    return before, total - before


def _toward_zero(numerator: int, denominator: int) -> int:
    return abs(numerator) // denominator * (1 if numerator >= 0 else -1)
