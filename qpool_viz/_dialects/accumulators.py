"""Sums that are kept in too few bits: they wrap, saturate, stall or overflow to infinity."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from qpool_viz._engine.average import Accumulator
from qpool_viz._engine.precision import HALF_TYPES, to_half
from qpool_viz._engine.run import in_order, sums
from qpool_viz.geometry import Axes
from qpool_viz.quant import Array

from .rules import add_choice


@dataclass(frozen=True)
class _Add:
    """Stands in for `np.add`, and fits each partial sum into the accumulator."""

    fit: Callable[[Array], Array]

    def __call__(self, total: Array, samples: Array, out: Array) -> None:
        out[...] = self.fit(total + samples)

    def accumulate(self, windows: Array, axis: int, dtype: Any) -> Array:
        total = np.zeros(windows.shape[:axis], dtype)
        for samples in np.moveaxis(windows, axis, 0):
            self(total, samples, total)
        return total[..., None]


def _half_sum(name: str, x: Array, axes: Axes) -> Array:
    if name == "float16":
        return sums(x.astype(np.float16), axes, np.float16).astype(np.float64)
    return in_order(_Add(partial(to_half, name=name)), to_half(x, name), axes, np.float64(0))


def wraps(dtype: str, is_centred: bool = False) -> Accumulator:
    def error(x: Array, axes: Axes, zero_point: int, centred: Array, plain: Array) -> Array:
        held = centred if is_centred else plain
        return np.asarray(held.astype(dtype) - held)

    return Accumulator(dtype, error_on_codes=error)


def _saturates(dtype: str, is_centred: bool = False) -> Accumulator:
    limits = np.iinfo(dtype)
    add = _Add(lambda total: np.minimum(np.maximum(total, limits.min), limits.max))

    def error(x: Array, axes: Axes, zero_point: int, centred: Array, plain: Array) -> Array:
        terms, held = x.astype(np.int64) - zero_point * is_centred, centred if is_centred else plain
        total = exact = sums(terms, axes, np.int64)
        if terms.min() < 0:  # a sum can then come back from a limit, so the order matters
            total = in_order(add, terms, axes, np.int64(0))
        return add.fit(add.fit(total) + held - exact) - held  # the padding comes last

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
