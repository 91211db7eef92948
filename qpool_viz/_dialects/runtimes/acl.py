"""Arm Compute Library's quantized NCHW kernels, before and after the fix in pull request 1319."""

from functools import partial

import numpy as np

from qpool_viz._dialects.dialect import Dialect
from qpool_viz._dialects.float32 import ADD_ZERO_POINT, TO_EVEN, f32
from qpool_viz._dialects.limits import USE_OTHER_SETTINGS
from qpool_viz._dialects.rules import CONDITIONS, LIMITS, Condition, Limit, When, add_rounding
from qpool_viz._engine.average import Rounding, Steps, Terms
from qpool_viz._engine.layer import Layer
from qpool_viz.quant import Array


def _is_square(layer: Layer, *sizes: int) -> bool:
    kernel = [axis.kernel for axis in layer.axes]
    return any(kernel == [size, size] for size in sizes)


def _last_stride(layer: Layer) -> int:
    return layer.axes[-1].stride


CONDITIONS["small_square"] = Condition(
    "the kernel is 2x2 or 3x3 with a horizontal stride below 3",
    lambda layer: _is_square(layer, 2, 3) and _last_stride(layer) < 3,
)
CONDITIONS["3x3_stride_2"] = Condition(
    "the kernel is 3x3 with a horizontal stride of 2",
    lambda layer: _is_square(layer, 3) and _last_stride(layer) == 2,
)

LIMITS.update(
    skips_outputs=Limit(
        "a 2x2 or 3x3 kernel with a horizontal stride of 3 or more: the real one can leave "
        "outputs unwritten",
        lambda layer, axes: _is_square(layer, 2, 3) and _last_stride(layer) >= 3,
        "kernel_size stride",
        USE_OTHER_SETTINGS,
    ),
    channels_last=Limit(
        "channels-last input, which takes other kernels",
        lambda layer, axes: layer.layout.channels_last and layer.layout.size("C") > 1,
        "layout",
        "Use the layout NCHW.",
    ),
)

_AWAY = "{x}, ties away from zero"


def _round_away(x: Array) -> Array:
    return np.asarray(np.trunc(x.astype(np.float64) + np.copysign(0.5, x)))


def _away_twice(terms: Terms) -> Steps:
    x = f32(terms.total) * (1 / f32(terms.divisor))
    yield "divide", "{x} × (1 / {divisor})", x
    x = f32(_round_away(x))
    yield "round", _AWAY, x
    if terms.requantizes:
        x = (x - terms.zero_point) * terms.scale / terms.out_scale
        yield "rescale", "({x} - {zero_point}) × {scale} / {out_scale}", x
        x = _round_away(x)
        yield "round", _AWAY, x
        yield "zero point", ADD_ZERO_POINT, x + terms.out_zero_point


def _truncate_then_rescale(offset_first: bool, terms: Terms) -> Steps:
    x = f32(terms.total) * (1 / f32(terms.divisor))
    yield "divide", "{x} × (1 / {divisor})", x
    x = np.trunc(x)
    yield "round", "{x}, toward zero", x
    if terms.requantizes:
        ratio = terms.out_scale / terms.scale
        shift = np.trunc(terms.zero_point / ratio)
        add_offset = f"{{x}} + ({{out_zero_point}} - {shift:.0f})"
        x = x * (1 / ratio)
        yield "rescale", "{x} × (1 / ({out_scale} / {scale}))", x
        if not offset_first:
            x = np.rint(x)
            yield "round", TO_EVEN, x
        x = x + (terms.out_zero_point - shift)
        yield "zero point", add_offset, x
        if offset_first:
            yield "round", TO_EVEN, np.rint(x)


add_rounding(
    "away_twice",
    Rounding(
        "rounds the mean code with ties away from zero, and again if it requantizes",
        _away_twice,
        adds="codes",
    ),
)
add_rounding(
    "truncate_then_rescale",
    Rounding(
        "truncates the mean code, and adds a truncated offset after any requantizing",
        partial(_truncate_then_rescale, False),
        adds="codes",
    ),
)
add_rounding(
    "truncate_then_rescale_offset_first",
    Rounding(
        "truncates the mean code, and adds a truncated offset before requantizing rounds",
        partial(_truncate_then_rescale, True),
        adds="codes",
    ),
)

ACL_BEFORE = Dialect(
    "acl-before-1319",
    "The quantized NCHW kernels, which fill counted padding with code 0.",
    "Arm Compute Library 24.11",
    "recorded",
    ceil_last_window="keep",
    padding_fill="code_zero",
    rounding=When(
        "small_square",
        When("3x3_stride_2", "truncate_then_rescale_offset_first", "truncate_then_rescale"),
        "away_twice",
    ),
    types=("uint8", "int8"),
    refuses=("dilation", "divisor_override"),
    not_modelled=("three_axes", "channels_last", "skips_outputs", "empty_window"),
    clip_bounds="not_modelled",
)

ACL_AFTER = ACL_BEFORE.replace(
    name="acl-after-1319",
    summary="The same kernels on input padded with its zero point, standing in for the open fix.",
    evidence="stand-in",
    padding_fill="zero_point",
)

HISTORICAL = ACL_BEFORE, ACL_AFTER
