"""Roundings in float32, which follow the runtimes operation for operation."""

from functools import partial

import numpy as np

from qpool_viz._engine.average import Rounding, Steps, Terms
from qpool_viz.quant import Array

from .rules import add_rounding

TO_EVEN = "{x}, ties to even"
ADD_ZERO_POINT = "{x} + {out_zero_point}"
# A note for a dialect whose float32 steps are not known exactly, so that a code can be off by one.
UNCERTAIN_TIES = "ties may go either way"


def f32(values: Array) -> Array:
    return values.astype(np.float32)


def round_to_even(x: Array, terms: Terms, zero_point_first: bool) -> Steps:
    if zero_point_first:
        x = x + terms.out_zero_point
        yield "zero point", ADD_ZERO_POINT, x
        yield "round", TO_EVEN, np.rint(x)
    else:
        x = np.rint(x)
        yield "round", TO_EVEN, x
        yield "zero point", ADD_ZERO_POINT, x + terms.out_zero_point


def _one_multiplier(terms: Terms) -> Steps:
    x = f32(terms.total) * (terms.scale / (terms.out_scale * f32(terms.divisor)))
    yield "divide", "{x} × ({scale} / ({out_scale} × {divisor}))", x
    yield from round_to_even(x, terms, zero_point_first=False)


def _dequantized(zero_point_first: bool, terms: Terms) -> Steps:
    x = terms.total / f32(terms.divisor)
    yield "divide", "{x} / {divisor}", x
    x = x / terms.out_scale
    yield "rescale", "{x} / {out_scale}", x
    yield from round_to_even(x, terms, zero_point_first)


def reciprocal_of(terms: Terms) -> tuple[str, Array]:
    ratio = "1" if terms.scale == terms.out_scale else "{scale} / {out_scale}"
    return f"({ratio} / {{divisor}})", terms.scale / terms.out_scale / f32(terms.divisor)


def _reciprocal(zero_point_first: bool, terms: Terms) -> Steps:
    words, multiplier = reciprocal_of(terms)
    x = f32(terms.total) * multiplier
    yield "divide", "{x} × " + words, x
    yield from round_to_even(x, terms, zero_point_first)


add_rounding(
    "reciprocal",
    Rounding(
        "multiplies by a float32 reciprocal, rounds ties to even, then adds the zero point",
        partial(_reciprocal, False),
    ),
)
add_rounding(
    "reciprocal_zero_point_first",
    Rounding(
        "multiplies by a float32 reciprocal, adds the zero point, then rounds ties to even",
        partial(_reciprocal, True),
    ),
)
add_rounding(
    "dequantized",
    Rounding(
        "averages float32 real values, rounds ties to even, then adds the zero point",
        partial(_dequantized, False),
        adds="reals",
    ),
)
add_rounding(
    "dequantized_zero_point_first",
    Rounding(
        "averages float32 real values, adds the zero point, then rounds ties to even",
        partial(_dequantized, True),
        adds="reals",
    ),
)
add_rounding(
    "one_multiplier",
    Rounding(
        "folds both scales and the divisor into one float32 factor, rounds ties to even, "
        "then adds the zero point",
        _one_multiplier,
    ),
)
