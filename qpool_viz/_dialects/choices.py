"""The rule choices that several runtimes share, or that any kernel may make."""

from functools import partial
from typing import Any

import numpy as np

from qpool_viz._engine.average import EmptyWindow, Steps, clamp
from qpool_viz._engine.layer import Layer
from qpool_viz._engine.plan import Plan
from qpool_viz.errors import NotModelled
from qpool_viz.geometry import Axes, Axis, tap_counts
from qpool_viz.kernels import maxima
from qpool_viz.pools import Pair
from qpool_viz.quant import Array, lowest

from .limits import undilated_same_total
from .rules import add_choice

add_choice(
    "ceil_last_window",
    "keep",
    "keeps a last ceil window that starts past the input",
    lambda axis: False,
)
add_choice("padding_counts", "always", "always counts padding in the divisor", lambda asked: True)
add_choice("padding_counts", "never", "never counts padding in the divisor", lambda asked: False)
add_choice(
    "overhang_counts",
    "with_padding",
    "counts overhang like padding, and so divides by the full kernel",
    True,
)
add_choice("padding_fill", "code_zero", "fills padding with code 0", lambda zero_point: 0)
# Only the taps that count have the zero point taken off again.
add_choice(
    "overhang_fill",
    "zero_point",
    "adds the zero point's code for overhang, counted or not",
    lambda zero_point, counts: 0 if counts else zero_point,
)
add_choice(
    "overhang_fill",
    "code_zero",
    "fills counted overhang with code 0",
    lambda zero_point, counts: -zero_point if counts else 0,
)
add_choice(
    "empty_window",
    "zero",
    "gives 0 for a window with nothing to count",
    EmptyWindow(lambda means, is_empty, axes: np.where(is_empty, 0, means), is_zero=True),
)
add_choice("nan_samples", "skip", "skips NaN samples as if they were uncounted padding", "skip")


def _wrap(codes: Array, dtype: np.dtype[Any]) -> Steps:
    if dtype.kind != "f":
        low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
        wrapped = (codes - np.int64(low)) % (high - low + 1) + low
        yield "wrap", f"{{x}} around {low}..{high}", wrapped.astype(dtype)


add_choice("overflow", "wrap", "lets the result wrap around its type", _wrap)


def _padding_as(is_real_zero: bool, x: Array, axes: Axes, layer: Layer) -> Array:
    value = layer.quant.zero_point if layer.quant and is_real_zero else 0
    return np.where(tap_counts(axes)[1] > 0, value, lowest(x.dtype))


add_choice(
    "max_padding",
    "zero",
    "pads a max pool with real zero, which can win",
    partial(_padding_as, True),
)
add_choice(
    "max_padding",
    "code_zero",
    "pads a max pool with code 0, which can win",
    partial(_padding_as, False),
)


def divide_as_c_does(numerator: int, denominator: int) -> int:
    return abs(numerator) // denominator * (1 if numerator >= 0 else -1)


def _same_without_dilation(axis: Axis, odd_cell_first: bool) -> Pair:
    total = undilated_same_total(axis)
    before = divide_as_c_does(total + odd_cell_first, 2)
    return before, total - before


add_choice(
    "same_padding",
    "undilated",
    "leaves dilation out of SAME padding, and lets it go negative and crop",
    _same_without_dilation,
)


def _from_lowest_float(values: Array, dtype: np.dtype[Any]) -> Steps:
    yield from clamp(values, dtype)
    if dtype.kind == "f" and np.isneginf(values).any():
        yield "clamp", "{x} to the lowest float", np.maximum(values, np.finfo(dtype).min)


def _nan_to_lowest(values: Array, dtype: np.dtype[Any]) -> Steps:
    yield from clamp(values, dtype)
    if dtype.kind == "f" and np.isnan(values).any():
        yield "clamp", "{x}, where NaN loses to -inf", np.fmax(values, -np.inf)


def _check_no_nan(planes: Array, plan: Plan) -> None:
    if plan.layer.quant is None and np.isnan(planes).any():
        raise NotModelled(
            f"{plan.dialect.label} is not modelled for NaN in {plan.layer.pool}: whether it "
            "reaches the output depends on its place in the window. Replace the NaN first."
        )


def _check_finite_maxima(planes: Array, plan: Plan) -> None:
    if plan.layer.quant is None and np.isneginf(planes).any():
        best = maxima(planes, plan.axes)
        if (np.isneginf(best) & (tap_counts(plan.axes)[0] > 0)).any():
            raise NotModelled(
                f"{plan.dialect.label} is not modelled for a window of nothing but -inf: some of "
                "its kernels give -inf, and others the lowest float. Use a finite value."
            )


def _check_no_clip(planes: Array, plan: Plan) -> None:
    if plan.layer.clip:
        raise NotModelled(
            f"{plan.dialect.label} was not measured with a clip, and this layer is "
            f"{plan.layer.pool}. Leave clip out, and clamp the result."
        )


add_choice(
    "overflow",
    "lowest_float",
    "starts a maximum at the lowest finite float, and so never gives -inf",
    _from_lowest_float,
)
add_choice(
    "overflow",
    "lowest_float_if_empty",
    "gives the lowest float for a maximum of no samples; one of only -inf is not modelled",
    _from_lowest_float,
    _check_finite_maxima,
)
add_choice(
    "overflow", "nan_to_lowest", "clamps the result to its type, and NaN to -inf", _nan_to_lowest
)
add_choice("nan_samples", "not_modelled", "is not modelled for NaN", "spread", _check_no_nan)
add_choice("clip_bounds", "not_modelled", "is not modelled for a clip", None, _check_no_clip)
add_choice(
    "clip_bounds",
    "half_even",
    "rounds the bounds of a clip to codes with ties to even",
    lambda bounds, scale, zero_point: np.rint(bounds / scale) + zero_point,
)
add_choice(
    "clip_bounds",
    "half_even_zero_point_first",
    "adds the zero point to the bounds of a clip, then rounds ties to even",
    lambda bounds, scale, zero_point: np.rint(bounds / scale + zero_point),
)
