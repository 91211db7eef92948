"""Which samples each output reads. This is the first half of the operator; average.py is the rest.

A pool slides a window over the input and gives one output for each position. The cells that a
window covers are its *taps*, and every tap is one of three kinds:

    4 samples, kernel 3, stride 2, padding 1, ceil mode

    position     -1       0       1       2       3       4        5
    kind       padding  sample  sample  sample  sample  padding  overhang
    output 0      x       x       x
    output 1                      x       x       x
    output 2                                      x       x        x

A *sample* lies inside the input. *Padding* lies inside the margin that the pool declares.
*Overhang* lies past that margin: ceil mode makes it, by keeping a last window that does not fit.

Each axis is worked out alone. On an axis a window is a start and a length, and in two or three
dimensions it is every combination of one tap from each axis. Such a tap is overhang if it is
overhang on any axis, a sample if it is a sample on all of them, and otherwise padding.
"""

import dataclasses
import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache, reduce
from typing import Any, Literal

import numpy as np

from .inputs import Array
from .pool import AdaptivePool, AnyPool, Pair, per_axis

TapKind = Literal["sample", "padding", "overhang"]
TAP_KINDS: tuple[TapKind, ...] = ("sample", "padding", "overhang")


@dataclass(frozen=True)
class Axis:
    """The windows along one axis. Position 0 is the first sample, so padding starts below 0."""

    size: int  # of the input
    kernel: int  # the most taps that a window has
    stride: int = 1  # the step from one window to the next
    dilation: int = 1  # the step from one tap to the next
    before: int = 0  # cells of padding at each end
    after: int = 0
    outputs: int = 0
    dropped: bool = False  # whether ceil mode removed a last window
    shift: int = 0  # how far a runtime moves every window to the left
    skipped: int = 0  # how many leading outputs `crop` has cut off

    def window(self, output: Any) -> tuple[Any, Any]:
        """Return the start and the length of an output's window. `output` may be an array."""
        return (self.skipped + output) * self.stride - self.before - self.shift, self.kernel

    def taps(self, output: int) -> range:
        start, length = self.window(output)
        return range(start, start + (length - 1) * self.dilation + 1, self.dilation)

    def kind(self, position: int) -> TapKind:
        if not -self.before <= position < self.size + self.after:
            return "overhang"
        return "sample" if 0 <= position < self.size else "padding"

    @property
    def span(self) -> int:
        """How many cells a window stretches over, with the gaps that dilation leaves."""
        return self.dilation * (self.kernel - 1) + 1

    @property
    def room(self) -> int:
        """How far a window can slide inside the padded input."""
        return self.before + self.size + self.after - self.span

    @property
    def origin(self) -> int:
        """The first tap of the first window."""
        return self.taps(0).start

    @property
    def end(self) -> int:
        """One past the last tap of the last window."""
        return self.taps(self.outputs - 1).stop

    @property
    def overhang(self) -> int:
        return max(0, self.end - self.size - self.after)

    def crop(self, outputs: range) -> "Axis":
        """Keep only some of the windows."""
        return dataclasses.replace(self, skipped=self.skipped + outputs.start, outputs=len(outputs))

    @cached_property
    def counts(self) -> "Counts":
        """Count the taps of every window at once."""
        starts, lengths = self.window(np.arange(self.outputs, dtype=np.int64))
        # Negative padding, which one runtime allows, cuts samples off.
        first, stop = max(0, -self.before), self.size + min(0, self.after)
        edges = -self.before, first, max(first, stop), max(-self.before, self.size + self.after)
        # For each of those four edges, count the taps of every window that lie below it.
        below_padding, below_first, below_stop, below_overhang = (
            np.minimum(np.maximum(0, divide_up(edge - starts, self.dilation)), lengths)
            for edge in edges
        )
        return Counts(
            starts=starts,
            first_sample=starts + below_first * self.dilation,
            samples=below_stop - below_first,
            padded=below_overhang - below_padding,
            taps=np.broadcast_to(lengths, starts.shape),
        )


@dataclass(frozen=True)
class Counts:
    """Arrays with one entry for each output of an axis."""

    starts: Array
    first_sample: Array  # the position of the window's first sample
    samples: Array  # how many of its taps are samples
    padded: Array  # how many are samples or padding
    taps: Array  # how many there are in all, with the overhang


@dataclass(frozen=True)
class AdaptiveAxis(Axis):
    """An adaptive pool shares the input out among `parts` windows, which may overlap by one."""

    parts: int = 1

    def window(self, output: Any) -> tuple[Any, Any]:
        start = (self.skipped + output) * self.size // self.parts
        stop = divide_up((self.skipped + output + 1) * self.size, self.parts)
        return start, stop - start


Axes = tuple[Axis, ...]


def divide_up(numerator: Any, denominator: int) -> Any:
    return -(-numerator // denominator)


def same_padding(axis: Axis, odd_cell_first: bool) -> Pair:
    """Pad just enough for size / stride outputs, rounded up, with half at each end."""
    last_start = (divide_up(axis.size, axis.stride) - 1) * axis.stride
    total = max(0, last_start + axis.span - axis.size)
    before = (total + odd_cell_first) // 2
    return before, total - before


@dataclass(frozen=True)
class WindowRules:
    """The decisions on which runtimes differ. The defaults are the ideal, or textbook, rules."""

    same_padding: Callable[[Axis, bool], Pair] = same_padding
    floor_size: Callable[[int, int], int] = int.__floordiv__  # room / stride, in floor mode
    ceil_last_window: Callable[[Axis], bool] = lambda axis: True  # True drops one that is outside
    overhang_side: Callable[[Axis], int] = lambda axis: 0  # the cells of it to put in front


IDEAL_WINDOWS = WindowRules()


def windows(sizes: Sequence[int], pool: AnyPool, rules: WindowRules = IDEAL_WINDOWS) -> Axes:
    """Place the windows on every spatial axis."""
    settings = zip(sizes, *per_axis(pool, len(sizes)), strict=True)
    if isinstance(pool, AdaptivePool):
        return tuple(adaptive_axis(size, parts or size) for size, parts in settings)
    axes = []
    for size, kernel, stride, dilation, padding in settings:
        if padding in ("same_upper", "same_lower"):
            unpadded = Axis(size, kernel, stride, dilation)
            padding = rules.same_padding(unpadded, padding == "same_lower")
        elif not isinstance(padding, tuple):
            padding = (0, 0) if padding == "valid" else (padding, padding)
        axes.append(slide(Axis(size, kernel, stride, dilation, *padding), pool.ceil_mode, rules))
    return tuple(axes)


def slide(axis: Axis, ceil_mode: bool, rules: WindowRules = IDEAL_WINDOWS) -> Axis:
    """Count the outputs: the first window, and one more for each stride that there is room for."""
    if ceil_mode:
        # Part of a stride is enough for one more window, unless it starts past the last sample.
        strides = divide_up(axis.room, axis.stride)
        starts_outside = strides * axis.stride - axis.before >= axis.size
        dropped = starts_outside and rules.ceil_last_window(axis)
    else:
        strides, dropped = rules.floor_size(axis.room, axis.stride), False
    axis = dataclasses.replace(axis, outputs=1 + strides - dropped, dropped=dropped)
    shift = rules.overhang_side(axis)
    return dataclasses.replace(axis, shift=shift) if shift else axis


def adaptive_axis(size: int, parts: int) -> Axis:
    """Share `size` samples among `parts` outputs. An even share is a plain sliding window."""
    if size % parts == 0:
        return Axis(size, size // parts, size // parts, outputs=parts)
    # A window is longest if it starts as late in a sample as any does: gcd / parts from its end.
    longest = divide_up(size + parts - math.gcd(size, parts), parts)
    return AdaptiveAxis(size, longest, max(1, size // parts), outputs=parts, parts=parts)


def per_window(counts: Iterable[Array]) -> Array:
    """Multiply one count for each axis into one for each output: 2 rows × 3 columns is 6 taps."""
    return reduce(np.multiply.outer, counts)


def has_padding(axes: Iterable[Axis]) -> bool:
    return any(axis.before or axis.after for axis in axes)


def window_taps(axes: Iterable[Axis]) -> int:
    return math.prod(axis.kernel for axis in axes)


def tap_counts(axes: Axes) -> tuple[Array, Array, Array]:
    """Count the samples, the padding and the overhang of every window."""
    samples = per_window(axis.counts.samples for axis in axes)
    padded = per_window(axis.counts.padded for axis in axes)
    return samples, padded - samples, per_window(axis.counts.taps for axis in axes) - padded


def gather(x: Array, axes: Axes, filler: Any) -> Array:
    """Copy each window's samples to a new last axis, row by row.

    `x` and the result both start with a batch and a channel axis. Windows with fewer samples
    than others are topped up with `filler`.
    """
    positions, is_sample = _sample_positions(axes)
    samples = np.where(is_sample, x[..., *positions], filler)
    return samples.reshape(*samples.shape[: 2 + len(axes)], -1)


@lru_cache(maxsize=16)
def _sample_positions(axes: Axes) -> tuple[list[Any], Array]:
    """Index the input by output and then by tap, and mark the entries that are real samples."""
    rank, positions, is_sample = len(axes), [], np.ones((), bool)
    for index, axis in enumerate(axes):
        nth = np.arange(max(1, axis.counts.samples.max()))
        exists = nth < axis.counts.samples[:, None]
        position = np.where(exists, axis.counts.first_sample[:, None] + nth * axis.dilation, 0)
        shape = [1] * 2 * rank
        shape[index], shape[rank + index] = position.shape
        positions.append(position.reshape(shape))
        is_sample = is_sample & exists.reshape(shape)
    return positions, is_sample
