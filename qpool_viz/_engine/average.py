"""An average pool, step by step: add, divide, round and clamp. Read geometry.py first.

By the ideal rules this is what kernels.py computes:

    code = clamp(round(sum(code − zero_point) / divisor × scale / out_scale) + out_zero_point)

where `round` goes to the nearest integer, and from a tie such as 2.5 to the even one. Every
runtime, such as PyTorch or TVM, is this formula with a few rules changed. `AverageRules` below and
`WindowRules` in geometry.py list the rules, and `_dialects` holds each runtime's choices.
"""

from collections import deque
from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from qpool_viz.geometry import Axes, Axis, per_window, tap_counts
from qpool_viz.quant import Array, half_even

from .layer import Layer

# The operator yields each step as (its name, a template to print, its values). `trace` prints every
# step, and the last values are the output. {x} is the previous value.
Step = tuple[str, str, Array]
Steps = Iterator[Step]
Result = Generator[Step, None, Array]  # steps that also return their last values
Sums = Callable[[Array, Axes, DTypeLike], Array]


def last(steps: Steps) -> Array:
    return deque(steps, maxlen=1)[0][2]


def with_result(steps: Steps) -> Result:
    """Pass steps on, and return the last one's values: `x = yield from with_result(steps)`."""
    for step in steps:
        yield step
    return step[2]


def average(
    x: Array, axes: Axes, divisor: Array, layer: Layer, rules: "AverageRules", add: Sums
) -> Steps:
    """Average the windows of an array whose axes are batch, channel and then the spatial ones."""
    operator = _average_codes if layer.quant else _average_reals
    means = yield from with_result(operator(x, axes, divisor, layer, rules, add))
    yield from finish(means, layer, rules)


def divisors(axes: Axes, layer: Layer, rules: "AverageRules") -> Array:
    """Return each output's divisor: the override, or else the number of its taps that count."""
    if layer.divisor_override is not None:
        return np.full([axis.outputs for axis in axes], layer.divisor_override)
    return per_window([counted_taps(axis, layer, rules) for axis in axes])


def counted_taps(axis: Axis, layer: Layer, rules: "AverageRules") -> Array:
    return axis.counted(rules.padding_counts(layer.count_include_pad), rules.overhang_counts)


def _average_reals(
    x: Array, axes: Axes, divisor: Array, layer: Layer, rules: "AverageRules", add: Sums
) -> Steps:
    if rules.nan_samples == "skip" and np.isnan(x).any():
        is_nan = np.isnan(x)
        x = np.where(is_nan, 0, x)
        if layer.divisor_override is None:
            divisor = divisor - add(is_nan.view(np.uint8), axes, np.int64)
    total = add(x, axes, np.float64)  # padding adds 0, so it is left out
    yield "sum", "", total
    narrow = rules.accumulator
    if narrow and narrow.sum_of_reals:
        total = narrow.sum_of_reals(x, axes)
        yield "narrow sum", f"{{x}} after a sum in {narrow.type}", total
    yield "divisor", "", divisor
    mean = (total / divisor).astype(x.dtype)
    yield "divide", "{x} / {divisor}", mean
    if rules.empty_window and not divisor.all():  # otherwise 0 / 0 gives NaN
        yield "empty", "nothing to count", rules.empty_window.reals(mean, divisor == 0, axes)


def _average_codes(
    x: Array, axes: Axes, divisor: Array, layer: Layer, rules: "AverageRules", add: Sums
) -> Steps:
    assert layer.out_quant
    total = yield from _add_codes(x, axes, layer, rules, add)
    yield "divisor", "", divisor
    is_empty = divisor == 0
    terms = Terms.of(total, np.where(is_empty, 1, divisor), layer, axes)
    codes = yield from with_result(rules.rounding.steps(terms))
    if is_empty.any():
        # A runtime that averages plain integers knows no zero point.
        gives_zero = rules.empty_window and rules.empty_window.is_zero
        if gives_zero and rules.rounding.adds == "codes":
            words, code = "code 0", 0
        else:
            words, code = "the zero point", layer.out_quant.zero_point
        yield "empty", f"nothing to count, so {words}", np.where(is_empty, code, codes)


def _add_codes(x: Array, axes: Axes, layer: Layer, rules: "AverageRules", add: Sums) -> Result:
    """Add each window in the form that the rounding takes: see `Rounding.adds`."""
    assert layer.quant
    quant = layer.quant
    per_padding, per_overhang = fills(layer, rules)
    filled: Any = 0
    if per_padding or per_overhang:  # ideally, they add nothing
        _, padding, overhang = tap_counts(axes)
        filled = padding * per_padding + overhang * per_overhang
    if rules.rounding.adds == "reals":
        total: Array = add(quant.dequantize(x), axes, np.float32)
        total = total + np.float32(filled) * np.float32(quant.scale)
        yield "sum", "", total
        return total
    samples = per_window(axis.counts.samples for axis in axes)
    counted = per_window(counted_taps(axis, layer, rules) for axis in axes)
    zero_points = quant.zero_point * counted
    centred: Array = add(x, axes, np.int64) + (filled - quant.zero_point * samples)
    total = centred + zero_points if rules.rounding.adds == "codes" else centred
    yield "sum", "", total
    narrow = rules.accumulator
    if narrow and narrow.error_on_codes:
        plain = centred + zero_points
        total = total + narrow.error_on_codes(x, axes, quant.zero_point, centred, plain)
        yield "overflow", f"{{x}} after a sum in {narrow.type}", total
    return total


def fills(layer: Layer, rules: "AverageRules") -> tuple[int, int]:
    """Return what one tap of padding and one of overhang add to a sum of code − zero point."""
    if layer.quant is None or not rules.padding_counts(layer.count_include_pad):
        return 0, 0
    zero_point = layer.quant.zero_point
    padding_code = rules.padding_fill(zero_point)
    return padding_code - zero_point, rules.overhang_fill(zero_point, rules.overhang_counts)


class Terms(NamedTuple):
    """What a rounding has to work with."""

    total: Array
    divisor: Array
    scale: np.float32
    zero_point: int
    out_scale: np.float32
    out_zero_point: int
    axes: Axes = ()  # for a rounding that divides one axis at a time

    @classmethod
    def of(cls, total: Array, divisor: Array, layer: Layer, axes: Axes = ()) -> "Terms":
        assert layer.quant
        assert layer.out_quant
        quant, out = layer.quant, layer.out_quant
        scale, out_scale = np.float32(quant.scale), np.float32(out.scale)
        return cls(total, divisor, scale, quant.zero_point, out_scale, out.zero_point, axes)

    @property
    def ratio(self) -> Fraction:
        """The exact value of scale / out_scale."""
        return Fraction(float(self.scale)) / Fraction(float(self.out_scale))

    @property
    def requantizes(self) -> bool:
        return (self.scale, self.zero_point) != (self.out_scale, self.out_zero_point)

    def fraction(self, rescale: bool = True) -> tuple[Array, Array]:
        """Return total / divisor × scale / out_scale exactly, as a fraction n / d with d > 0."""
        ratio = self.ratio if rescale and self.scale != self.out_scale else 1
        top = (int(abs(self.total).max()) + 1) * ratio.numerator
        bottom = int(abs(self.divisor).max()) * ratio.denominator
        # Leave room to add a 16-bit zero point times d. Python's own integers never overflow.
        wide = np.int64 if top + (bottom << 16) < 2**61 else object
        divisor = self.divisor.astype(wide)
        total = self.total.astype(wide, copy=False)
        n = total * (np.sign(divisor) * ratio.numerator)
        d = abs(divisor) * ratio.denominator
        return n, d


def mean_steps(terms: Terms) -> Steps:
    """Show the mean in steps of the output's scale. Rounding works on the exact fraction."""
    mean = terms.total / terms.divisor
    yield "divide", "{x} / {divisor}", mean
    if terms.scale != terms.out_scale:
        ratio = float(terms.scale) / float(terms.out_scale)
        yield "rescale", "{x} × {scale} / {out_scale}", mean * ratio


def round_once(
    terms: Terms, words: str = "ties to even", to_integer: Callable[..., Array] = half_even
) -> Steps:
    yield from mean_steps(terms)
    rounded = to_integer(*terms.fraction())
    yield "round", "{x}, " + words, rounded
    yield "zero point", "{x} + {out_zero_point}", rounded + terms.out_zero_point


@dataclass(frozen=True)
class Rounding:
    """A way from a window's sum to a code. `adds` says what that sum is a sum of."""

    words: str
    steps: Callable[[Terms], Steps]
    adds: Literal["centred", "codes", "reals"] = "centred"  # centred is code − zero point
    is_exact: bool = False  # whether no step has a rounding error of its own
    is_own: bool = False  # whether it calls a user's function, whose results must not be kept


HALF_EVEN = Rounding(
    "rounds the exact mean, ties to even, then adds the zero point",
    round_once,
    is_exact=True,
)


def clamp(values: Array, dtype: np.dtype[Any]) -> Steps:
    """Bring codes into the range of their type, such as 0..255."""
    if dtype.kind != "f":
        limits = np.iinfo(dtype)
        low, high = limits.min, limits.max
        clamped = np.minimum(np.maximum(values, low), high)
        yield "clamp", f"{{x}} to {low}..{high}", clamped.astype(dtype)


def finish(values: Array, layer: Layer, rules: "AverageRules") -> Steps:
    """Fit the result to its type, and apply the pool's `clip`, such as a ReLU6."""
    for step in rules.overflow(values, layer.dtype):
        yield step
        values = step[2]
    if layer.clip:
        low, high = layer.clip
        yield "clip", f"{{x}} to {low:g}..{high:g}", np.clip(values, low, high).astype(layer.dtype)


class EmptyWindow(NamedTuple):
    """What a runtime gives where the divisor is 0, in place of NaN."""

    reals: Callable[[Array, Array, Axes], Array]  # from the means and where they are empty
    is_zero: bool = False


class Accumulator(NamedTuple):
    """A narrow type for the sum. It applies to real values or to codes."""

    type: str
    sum_of_reals: Callable[[Array, Axes], Array] | None = None
    # From the codes, the windows, the zero point, and the exact sums without and with it.
    error_on_codes: Callable[[Array, Axes, int, Array, Array], Array] | None = None


@dataclass(frozen=True)
class AverageRules:
    """The decisions that runtimes make differently. The defaults are the ideal rules."""

    padding_counts: Callable[[bool], bool] = bool  # from count_include_pad
    overhang_counts: bool = False  # whether it counts whenever padding does
    padding_fill: Callable[[int], int] = lambda zero_point: zero_point  # the code of padding
    overhang_fill: Callable[[int, bool], int] = lambda zero_point, counts: 0  # code − zero point
    empty_window: EmptyWindow | None = None
    nan_samples: Literal["spread", "skip"] = "spread"
    accumulator: Accumulator | None = None  # if a sum is kept in too few bits
    rounding: Rounding = HALF_EVEN
    overflow: Callable[[Array, np.dtype[Any]], Steps] = clamp  # if a result is out of range
