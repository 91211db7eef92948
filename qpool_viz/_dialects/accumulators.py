"""Sums that are kept in too few bits: they wrap, saturate, stall or overflow to infinity."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from qpool_viz._engine.average import Accumulator
from qpool_viz._engine.precision import HALF_TYPES, to_half
from qpool_viz._without_numba import in_order
from qpool_viz.geometry import Axes
from qpool_viz.kernels import sums
from qpool_viz.quant import Array

from .rules import add_choice


def _narrow_sums(x: Array, axes: Axes, fit: Callable[[Array], Array], zero: Any) -> Array:
    """Add one sample at a time, and fit each partial sum into the accumulator."""
    runs = [axis.runs for axis in axes]
    return in_order(lambda total, samples: fit(total + samples), x, runs, zero)


def _half_sum(name: str, x: Array, axes: Axes) -> Array:
    if name == "float16":
        return sums(x.astype(np.float16), axes, np.float16).astype(np.float64)
    return _narrow_sums(to_half(x, name), axes, partial(to_half, name=name), np.float64(0))


def wraps(dtype: str, is_centred: bool = False) -> Accumulator:
    def error(x: Array, axes: Axes, zero_point: int, centred: Array, plain: Array) -> Array:
        held = centred if is_centred else plain
        return np.asarray(held.astype(dtype) - held)

    return Accumulator(dtype, error_on_codes=error)


def _saturates(dtype: str, is_centred: bool = False) -> Accumulator:
    limits = np.iinfo(dtype)

    def fit(total: Array) -> Array:
        return np.asarray(np.minimum(np.maximum(total, limits.min), limits.max))

    def error(x: Array, axes: Axes, zero_point: int, centred: Array, plain: Array) -> Array:
        terms = x.astype(np.int32) - (zero_point if is_centred else 0)
        held = centred if is_centred else plain
        total = exact = sums(terms, axes, np.int64)
        if terms.min() < 0:  # a sum can then come back from a limit, so the order matters
            total = _narrow_sums(terms, axes, fit, np.int64(0))
        return fit(fit(total) + held - exact) - held  # the padding comes last

    return Accumulator(dtype, error_on_codes=error)


for _name, _terms, _type, _is_centred in (
    ("int16", "the codes", "int16", False),
    ("uint16", "the codes", "uint16", False),
    ("int16_centred", "code - zero point", "int16", True),
):
    _adds = f"adds {_terms} in {_type}, which"
    add_choice("accumulator", _name, f"{_adds} wraps", wraps(_type, _is_centred))
    add_choice(
        "accumulator", f"{_name}_saturating", f"{_adds} saturates", _saturates(_type, _is_centred)
    )
for _type in HALF_TYPES:
    add_choice(
        "accumulator",
        _type,
        f"adds real values in {_type}, where a large sum loses small samples or overflows",
        Accumulator(_type, sum_of_reals=partial(_half_sum, _type)),
    )
