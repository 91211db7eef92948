"""Window geometry: how many outputs there are, which samples each reads, and what it divides by.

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

    tap         adds to the sum        counts in the divisor
    sample      its value              always
    padding     real zero              if count_include_pad, which is the default
    overhang    nothing                never

>>> from qpool_viz import Pool
>>> [axis] = windows([4], Pool(3, stride=2, padding=1, ceil_mode=True))
>>> axis.outputs
3
>>> [axis.kind(position) for position in axis.taps(2)]
['sample', 'padding', 'overhang']
>>> divisors([axis], count_include_pad=True)
array([3, 3, 2])

kernels.py turns these windows and divisors into outputs.
"""

import dataclasses
import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Any, Literal, NamedTuple

import numpy as np

from .errors import PoolError, is_sequence, whole_number
from .pools import MAX_RANK, AdaptivePool, AnyPool, Pair, check_rank, per_axis, read_pool
from .quant import Array

__all__ = ["Axis", "Counts", "WindowRules", "divisors", "same_padding", "tap_counts", "windows"]

MAX_TAPS = MAX_OUTPUTS = MAX_PADDING = 2**24
MAX_REACH = 2**60  # keeps every coordinate inside int64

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
    shift: int = 0  # how far every window is moved to the left
    skipped: int = 0  # how many leading outputs `crop` has cut off

    def window(self, output: Any) -> tuple[Any, Any]:
        """Return the start and the length of an output's window. `output` may be an array."""
        return (self.skipped + output) * self.stride - self.before - self.shift, self.kernel

    def taps(self, output: int) -> range:
        """Return the positions that an output's window covers."""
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
        """How many cells the last window reaches past the padding."""
        return max(0, self.end - self.size - self.after)

    def crop(self, outputs: range) -> "Axis":
        """Keep only some of the windows."""
        return dataclasses.replace(self, skipped=self.skipped + outputs.start, outputs=len(outputs))

    def counted(self, padding: bool, overhang: bool = False) -> Array:
        """Count the taps of every window that go into its divisor."""
        if not padding:
            return self.counts.samples
        return self.counts.taps if overhang else self.counts.padded

    @cached_property
    def counts(self) -> "Counts":
        """Count the taps of every window at once."""
        starts, lengths = self.window(np.arange(self.outputs, dtype=np.int64))
        # Negative padding, which a rule for SAME may give, cuts samples off.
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

    @cached_property
    def runs(self) -> "Runs":
        length = self.counts.samples
        first = np.where(length > 0, self.counts.first_sample, 0)
        return Runs(first, length, self.dilation)


class Runs(NamedTuple):
    """The samples of every window along one axis, which is all that a kernel needs to know.

    Output i reads the positions first[i] + n × step, for n from 0 to length[i] − 1.

    >>> from qpool_viz import Pool
    >>> [axis] = windows([4], Pool(3, stride=2, padding=1, ceil_mode=True))
    >>> axis.runs
    Runs(first=array([0, 1, 3]), length=array([2, 3, 1]), step=1)
    """

    first: Array  # the position of each window's first sample, or 0 if it has none
    length: Array  # how many samples each window has; padding and overhang are left out
    step: int  # from one sample to the next, which is the dilation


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
    whole: int = 1  # the size of the input that is shared out, of which this axis may hold a part

    def window(self, output: Any) -> tuple[Any, Any]:
        start = (self.skipped + output) * self.whole // self.parts
        stop = divide_up((self.skipped + output + 1) * self.whole, self.parts)
        return start - self.shift, stop - start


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
    """The decisions that can be made otherwise. The defaults are the ideal, or textbook, rules."""

    same_padding: Callable[[Axis, bool], Pair] = same_padding
    floor_size: Callable[[int, int], int] = int.__floordiv__  # room / stride, in floor mode
    ceil_last_window: Callable[[Axis], bool] = lambda axis: True  # True drops one that is outside
    overhang_side: Callable[[Axis], int] = lambda axis: 0  # the cells of it to put in front


IDEAL_WINDOWS = WindowRules()


def windows(sizes: Sequence[int], pool: AnyPool, rules: WindowRules = IDEAL_WINDOWS) -> Axes:
    """Return an `Axis` of windows for each spatial axis.

    >>> from qpool_viz import Pool
    >>> rows, columns = windows((5, 4), Pool(3, stride=2, padding=1))
    >>> rows.outputs, columns.outputs
    (3, 2)
    >>> rows.counts.first_sample, rows.counts.samples
    (array([0, 1, 3]), array([2, 3, 2]))

    Args:
        sizes: The size of the input on each of its 1 to 3 spatial axes.
        pool: A `Pool`, a `MaxPool` or an `AdaptivePool`.
        rules: Other ways to pad for SAME, to round the number of outputs, or to place overhang.
    """
    pool, _ = read_pool(pool)
    if not (is_sequence(sizes) and 1 <= len(sizes) <= MAX_RANK):
        raise PoolError(f"sizes must list 1 to 3 spatial axes, such as (4, 4); got {sizes!r:.80}.")
    check_rank(pool, len(sizes), f"sizes={sizes} has")
    axes = place_windows([whole_number("Each size", n, least=1) for n in sizes], pool, rules)
    check_limits(axes, pool)
    check_outputs(axes, "DHW"[-len(axes) :])
    return axes


def divisors(axes: Sequence[Axis], count_include_pad: bool, count_overhang: bool = False) -> Array:
    """Return the divisor of each output position, which is the number of its taps that count.

    >>> from qpool_viz import Pool
    >>> divisors(windows((2, 3), Pool(2, stride=1, padding=1)), count_include_pad=False)
    array([[1, 2, 2, 1],
           [2, 4, 4, 2],
           [1, 2, 2, 1]])

    Args:
        axes: The windows, from `windows`.
        count_include_pad: Whether padding counts.
        count_overhang: Whether overhang counts whenever padding does.
    """
    return per_window([axis.counted(count_include_pad, count_overhang) for axis in axes])


def place_windows(sizes: Sequence[int], pool: AnyPool, rules: WindowRules = IDEAL_WINDOWS) -> Axes:
    """Do the work of `windows`, with no checks. An axis may then have no output."""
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
    return AdaptiveAxis(
        size, longest, max(1, size // parts), outputs=parts, parts=parts, whole=size
    )


def per_window(counts: Iterable[Array]) -> Array:
    """Multiply one count for each axis into one for each output: 2 rows × 3 columns is 6 taps."""
    # Starting from True, or 1, gives a new array even for one axis, which a caller may change.
    return reduce(np.multiply.outer, counts, np.array(True))


def has_padding(axes: Iterable[Axis]) -> bool:
    return any(axis.before or axis.after for axis in axes)


def window_taps(axes: Iterable[Axis]) -> int:
    return math.prod(axis.kernel for axis in axes)


def tap_counts(axes: Axes) -> tuple[Array, Array, Array]:
    """Count the samples, the padding and the overhang of every window."""
    samples = per_window(axis.counts.samples for axis in axes)
    padded = per_window(axis.counts.padded for axis in axes)
    return samples, padded - samples, per_window(axis.counts.taps for axis in axes) - padded


def check_limits(axes: Axes, pool: AnyPool) -> None:
    """Refuse windows that are too many or too large, before anything is allocated for them."""
    reach = max(max(axis.stride, axis.span, axis.dilation) for axis in axes)
    for what, amount, limit in (
        ("taps in a window", window_taps(axes), MAX_TAPS),
        ("cells of padding on one axis", max(a.before + a.after for a in axes), MAX_PADDING),
        ("outputs on one axis", max(axis.outputs for axis in axes), MAX_OUTPUTS),
        ("cells in a stride or a window", reach, MAX_REACH),
    ):
        if amount > limit:
            raise PoolError(
                f"{pool} on sizes {tuple(axis.size for axis in axes)} has {amount:,} {what}, "
                f"past the limit of 2^{int(math.log2(limit))}. Use smaller settings."
            )


def check_outputs(axes: Axes, letters: str) -> None:
    for letter, axis in zip(letters, axes, strict=True):
        if axis.outputs < 1:
            raise PoolError(
                f"No output on axis {letter}: the window spans {axis.span} cells, but the input "
                f"has {axis.size} and its padding {axis.before + axis.after}. "
                "Use a smaller kernel, or more padding."
            )
