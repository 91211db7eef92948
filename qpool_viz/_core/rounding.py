"""Every way to turn a window's sum into a code.

A formula yields its steps as (stage, wording, value). Arrays keep the last value, and a trace
prints them all, so the two cannot drift apart. In the wording, `{x}` is the previous value.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from fractions import Fraction
from functools import partial
from typing import Literal

import numpy as np

from .inputs import Array

Step = tuple[str, str, Array]
Steps = Iterator[Step]

TO_EVEN = "{x}, ties to even"
AWAY = "{x}, ties away from zero"
TOWARD_ZERO = "{x}, toward zero"
ADD_ZERO_POINT = "{x} + {out_zero_point}"


@dataclass(frozen=True)
class Terms:
    """What a formula has to work with."""

    total: Array
    divisor: Array
    scale: np.float32
    zero_point: int
    out_scale: np.float32
    out_zero_point: int


@dataclass(frozen=True)
class Rounding:
    """A formula, and what its total adds up: code - zero point, stored codes or float32 reals."""

    phrase: str
    adds: Literal["centred", "codes", "reals"]
    steps: Callable[[Terms], Steps]
    is_exact: bool = False  # no step is subject to float32 error


# Exact arithmetic. Each function rounds the fraction n / d, where d is positive.


def _half_even(n: Array, d: Array) -> Array:
    up = _half_up(n, d)
    is_odd_tie = ((2 * n + d) % (2 * d) == 0) & (up % 2 == 1)
    return np.where(is_odd_tie, up - 1, up)


def _half_up(n: Array, d: Array) -> Array:
    return np.asarray((2 * n + d) // (2 * d))


def _half_away(n: Array, d: Array) -> Array:
    return np.asarray(np.sign(n) * _half_up(abs(n), d))


def _toward_zero(n: Array, d: Array) -> Array:
    return np.asarray(np.sign(n) * (abs(n) // d))


_EXACT: dict[str, tuple[str, Callable[[Array, Array], Array]]] = {
    "half_even": ("ties to even", _half_even),
    "half_away": ("ties away from zero", _half_away),
    "half_up": ("ties upward", _half_up),
    "toward_zero": ("toward zero", _toward_zero),
    "down": ("downward", np.floor_divide),
}


def _fraction(t: Terms, ratio: Fraction) -> tuple[Array, Array]:
    """Return total × ratio / divisor as integers, in Python's own where 64 bits may not do."""
    top = (int(abs(t.total).max()) + 1) * ratio.numerator
    bottom = int(abs(t.divisor).max()) * ratio.denominator
    wide = np.int64 if top + (bottom << 16) < 2**61 else object
    numerator = (t.total * np.sign(t.divisor)).astype(wide) * ratio.numerator
    return numerator, abs(t.divisor).astype(wide) * ratio.denominator


def _exact(mode: str, zero_point_first: bool, t: Terms) -> Steps:
    words, to_integer = _EXACT[mode]
    ratio = Fraction(float(t.scale)) / Fraction(float(t.out_scale))
    n, d = _fraction(t, ratio)
    yield "divide", "{x} / {divisor}", (x := t.total / t.divisor)
    if ratio != 1:
        yield "rescale", "{x} × {scale} / {out_scale}", (x := x * float(ratio))
    if zero_point_first:
        yield "zero point", ADD_ZERO_POINT, x + t.out_zero_point
        yield "round", "{x}, " + words, to_integer(n + t.out_zero_point * d, d)
    else:
        yield "round", "{x}, " + words, (x := to_integer(n, d))
        yield "zero point", ADD_ZERO_POINT, x + t.out_zero_point


def _on_codes(mode: str, t: Terms) -> Steps:
    words, to_integer = _EXACT[mode]
    yield "divide", "{x} / {divisor}", t.total / t.divisor
    yield "round", "{x}, " + words, to_integer(*_fraction(t, Fraction(1)))


# The runtimes' float32 arithmetic, operation for operation.


def _f32(values: Array) -> Array:
    return values.astype(np.float32)


def _round_away(x: Array) -> Array:
    return np.asarray(np.trunc(x.astype(np.float64) + np.copysign(0.5, x)))


def _round_and_shift(x: Array, t: Terms, zero_point_first: bool) -> Steps:
    if zero_point_first:
        yield "zero point", ADD_ZERO_POINT, (x := x + t.out_zero_point)
        yield "round", TO_EVEN, np.rint(x)
    else:
        yield "round", TO_EVEN, (x := np.rint(x))
        yield "zero point", ADD_ZERO_POINT, x + t.out_zero_point


def _multiplier(t: Terms) -> tuple[str, Array]:
    ratio = "1" if t.scale == t.out_scale else "{scale} / {out_scale}"
    return f"({ratio} / {{divisor}})", t.scale / t.out_scale / _f32(t.divisor)


def _reciprocal(zero_point_first: bool, t: Terms) -> Steps:
    words, multiplier = _multiplier(t)
    yield "divide", "{x} × " + words, (x := _f32(t.total) * multiplier)
    yield from _round_and_shift(x, t, zero_point_first)


def _double_reciprocal(t: Terms) -> Steps:
    words, multiplier = _multiplier(t)
    yield "divide", f"{{x}} / (1 / {words})", (x := _f32(t.total) / (1 / multiplier))
    yield from _round_and_shift(x, t, zero_point_first=True)


def _fused_multiply_add(t: Terms) -> Steps:
    words, multiplier = _multiplier(t)
    # float64 holds the product of two float32 numbers exactly, as the fused operation does.
    x = _f32(t.total).astype(np.float64) * (1 / (1 / multiplier))
    yield "divide", f"{{x}} × (1 / (1 / {words}))", x
    yield "zero point", ADD_ZERO_POINT + ", fused", (x := _f32(x + t.out_zero_point))
    yield "round", TO_EVEN, np.rint(x)


def _one_multiplier(t: Terms) -> Steps:
    x = _f32(t.total) * (t.scale / (t.out_scale * _f32(t.divisor)))
    yield "divide", "{x} × ({scale} / ({out_scale} × {divisor}))", x
    yield from _round_and_shift(x, t, zero_point_first=False)


def _dequantized(zero_point_first: bool, t: Terms) -> Steps:
    yield "divide", "{x} / {divisor}", (x := t.total / _f32(t.divisor))
    yield "rescale", "{x} / {out_scale}", (x := x / t.out_scale)
    yield from _round_and_shift(x, t, zero_point_first)


def _away_twice(t: Terms) -> Steps:
    yield "divide", "{x} × (1 / {divisor})", (x := _f32(t.total) * (1 / _f32(t.divisor)))
    yield "round", AWAY, (x := _f32(_round_away(x)))
    if (t.scale, t.zero_point) != (t.out_scale, t.out_zero_point):
        x = (x - t.zero_point) * t.scale / t.out_scale
        yield "rescale", "({x} - {zero_point}) × {scale} / {out_scale}", x
        yield "round", AWAY, (x := _round_away(x))
        yield "zero point", ADD_ZERO_POINT, x + t.out_zero_point


def _truncate_then_rescale(offset_first: bool, t: Terms) -> Steps:
    yield "divide", "{x} × (1 / {divisor})", (x := _f32(t.total) * (1 / _f32(t.divisor)))
    yield "round", TOWARD_ZERO, (x := np.trunc(x))
    if (t.scale, t.zero_point) != (t.out_scale, t.out_zero_point):
        ratio = t.out_scale / t.scale
        shift = np.trunc(t.zero_point / ratio)
        add_offset = f"{{x}} + ({{out_zero_point}} - {shift:.0f})"
        yield "rescale", "{x} × (1 / ({out_scale} / {scale}))", (x := x * (1 / ratio))
        if not offset_first:
            yield "round", TO_EVEN, (x := np.rint(x))
        yield "zero point", add_offset, (x := x + (t.out_zero_point - shift))
        if offset_first:
            yield "round", TO_EVEN, np.rint(x)


ROUNDINGS: dict[str, Rounding] = {
    **{
        mode: Rounding(
            f"rounds the exact mean {words}, then adds the zero point".replace(" ties", ", ties"),
            "centred",
            partial(_exact, mode, False),
            is_exact=True,
        )
        for mode, (words, _) in _EXACT.items()
    },
    # Rounding upward or downward gives the same code on either side of the zero point.
    **{
        f"{mode}_zero_point_first": Rounding(
            f"adds the zero point to the exact mean, then rounds {_EXACT[mode][0]}",
            "centred",
            partial(_exact, mode, True),
            is_exact=True,
        )
        for mode in ("half_even", "half_away", "toward_zero")
    },
    **{
        f"codes_{mode}": Rounding(
            f"averages the stored codes as plain integers and rounds {_EXACT[mode][0]}",
            "codes",
            partial(_on_codes, mode),
            is_exact=True,
        )
        for mode in ("half_away", "toward_zero")
    },
    "reciprocal": Rounding(
        "multiplies by a float32 reciprocal, rounds ties to even, then adds the zero point",
        "centred",
        partial(_reciprocal, False),
    ),
    "reciprocal_zero_point_first": Rounding(
        "multiplies by a float32 reciprocal, adds the zero point, then rounds ties to even",
        "centred",
        partial(_reciprocal, True),
    ),
    "double_reciprocal": Rounding(
        "divides by the reciprocal's reciprocal, adds the zero point, then rounds ties to even",
        "centred",
        _double_reciprocal,
    ),
    "fused_multiply_add": Rounding(
        "scales and adds the zero point in one fused float32 step, then rounds ties to even",
        "centred",
        _fused_multiply_add,
    ),
    "one_multiplier": Rounding(
        "folds both scales and the divisor into one float32 factor, rounds ties to even, "
        "then adds the zero point",
        "centred",
        _one_multiplier,
    ),
    "dequantized": Rounding(
        "averages float32 real values, rounds ties to even, then adds the zero point",
        "reals",
        partial(_dequantized, False),
    ),
    "dequantized_zero_point_first": Rounding(
        "averages float32 real values, adds the zero point, then rounds ties to even",
        "reals",
        partial(_dequantized, True),
    ),
    "away_twice": Rounding(
        "rounds the mean code with ties away from zero, and again if it requantizes",
        "codes",
        _away_twice,
    ),
    "truncate_then_rescale": Rounding(
        "truncates the mean code, and adds a truncated offset after any requantizing",
        "codes",
        partial(_truncate_then_rescale, False),
    ),
    "truncate_then_rescale_offset_first": Rounding(
        "truncates the mean code, and adds a truncated offset before requantizing rounds",
        "codes",
        partial(_truncate_then_rescale, True),
    ),
}
