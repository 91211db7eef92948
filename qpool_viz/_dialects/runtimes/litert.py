"""LiteRT, formerly TensorFlow Lite: its builtin kernels, XNNPACK, and TFLite Micro."""

from typing import Any

import numpy as np

from qpool_viz._dialects.dialect import Default, Dialect
from qpool_viz._dialects.float32 import TO_EVEN, f32
from qpool_viz._dialects.limits import is_unpadded, same_or_valid, scale_ratio
from qpool_viz._dialects.rules import (
    CONDITIONS,
    LIMITS,
    Condition,
    Limit,
    When,
    add_choice,
    add_rounding,
)
from qpool_viz._engine.average import Rounding, Steps, Terms, clamp
from qpool_viz._engine.layer import Layer
from qpool_viz._engine.rounding import Lanes
from qpool_viz.geometry import Axes, divide_up, window_taps
from qpool_viz.quant import Array

from . import gemmlowp as gemmlowp  # for its roundings


def _has_8_bits(layer: Layer) -> bool:
    return layer.dtype.itemsize == 1


def _xnnpack_runs(layer: Layer) -> bool:
    takes_type = layer.quant is None or (_has_8_bits(layer) and layer.kind != "average")
    return takes_type and all(axis.stride <= axis.kernel for axis in layer.axes)


def _xnnpack_stretches(layer: Layer) -> bool:
    is_short = any(axis.room < 0 for axis in layer.axes)
    return is_short and is_unpadded(layer) and not layer.ceil_mode and _xnnpack_runs(layer)


CONDITIONS.update(
    image_of_bytes=Condition(
        "the input has 8-bit codes and two axes",
        lambda layer: _has_8_bits(layer) and layer.rank == 2,
    ),
    xnnpack_runs=Condition(
        "no stride exceeds the kernel, and the input is float, or 8-bit in a max or global pool",
        _xnnpack_runs,
    ),
    xnnpack_stretches=Condition(
        "XNNPACK runs a VALID pool on an input smaller than its kernel", _xnnpack_stretches
    ),
)


def _reads_wrong_rows(layer: Layer, axes: Axes) -> bool:
    if layer.rank < 2 or same_or_valid(layer) != "same":
        return False
    pool = layer.pool.replace(padding="same", ceil_mode=False)
    rows = layer.replace(pool=pool).axes[0]
    top, bottom = divide_up(rows.before, rows.stride), divide_up(rows.after, rows.stride)
    overlap = top < rows.outputs < top + bottom
    return overlap and rows.stride > 1 and bool((rows.counts.samples < rows.size).any())


def _overflows_q31(layer: Layer, axes: Axes) -> bool:
    largest_sum = window_taps(axes) << 8 * layer.dtype.itemsize
    fits = largest_sum <= 2**31 and 2**-12 < scale_ratio(layer) < 2**12
    return layer.quant is not None and not fits


LIMITS.update(
    reads_wrong_rows=Limit(
        "a strided SAME pool with a row of outputs that touches the padding above and below: the "
        "real one can read the wrong rows",
        _reads_wrong_rows,
        "kernel_size stride shape",
        "Use a shorter kernel, or the builtin kernels, which are the dialect litert.",
    ),
    requantized_window=Limit(
        "an output quantization of its own, unless the kernel is 1x1",
        lambda layer, axes: layer.requantizes and window_taps(axes) > 1,
        "quant out_quant",
        "Leave out_quant out, and requantize after the pool.",
    ),
    overflows_q31=Limit(
        "scales 2^12 or more times apart, or a sum that can overflow int32",
        _overflows_q31,
        "quant out_quant shape",
        "Bring the two scales closer, or pool in two steps.",
    ),
)


def _clamp_infinity(values: Array, dtype: np.dtype[Any]) -> Steps:
    yield from clamp(values, dtype)
    if dtype.kind == "f" and np.isinf(values).any():
        largest = np.finfo(dtype).max
        yield "clamp", "{x} to the finite floats", np.clip(values, -largest, largest)


def _codes_with_bias(terms: Terms) -> Steps:
    factor = terms.scale / terms.out_scale * (1 / f32(terms.divisor))
    bias = terms.out_zero_point - f32(terms.zero_point * terms.divisor) * factor
    x = f32(terms.total) * factor
    yield "divide", "{x} × ({scale} / {out_scale} × (1 / {divisor}))", x
    wording = "{x} + ({out_zero_point} - {zero_point} × {scale} / {out_scale})"
    x = x + bias
    yield "zero point", wording, x
    yield "round", TO_EVEN, np.rint(x)


add_choice(
    "overflow",
    "clamp_infinity",
    "clamps the result to its type, and infinity to the largest float",
    _clamp_infinity,
)
add_choice(
    "floor_size",
    "at_least_one",
    "gives one window to an input that is smaller than the kernel",
    lambda room, stride: max(0, room) // stride,
)
add_rounding(
    "codes_with_bias",
    Rounding(
        "multiplies the sum of the stored codes by a float32 factor, adds a float32 bias for both "
        "zero points, then rounds ties to even",
        _codes_with_bias,
        adds="codes",
    ),
)

_REFUSES = (
    "three_axes",
    "dilation",
    "divisor_override",
    "neither_same_nor_valid",
    "counted_padding",
)
_MAX = {"nan_samples": "skip"}
# A global pool is the operator MEAN with keep_dims. Unlike the pools, it requantizes.
_MEAN = {
    "rounding": When(
        "image_of_bytes", Lanes(16, "q31_codes_half_up", "q31_codes_half_away"), "q31"
    ),
    "overflow": "clamp",
    "ignores": (),
    "refuses": ("not_global", "int16_zero_point"),
    "not_modelled": ("overflows_q31",),
}

LITERT = Dialect(
    "litert",
    "The builtin kernels: SAME or VALID, with padding never counted.",
    "LiteRT 2.4.1",
    "recorded",
    rounding="codes_half_away",
    overflow=When("quantized", "clamp", "clamp_infinity"),
    ignores=("out_quant",),
    refuses=_REFUSES,
    kinds={"average": {}, "max": _MAX, "adaptive": _MEAN},
)

LITERT_XNNPACK = LITERT.replace(
    name="litert-xnnpack",
    summary="LiteRT's default: XNNPACK where it can, and otherwise the builtin kernels.",
    evidence="recorded",
    floor_size=When("xnnpack_stretches", "at_least_one", "down"),
    kinds={
        "average": {
            "padding_counts": When("xnnpack_stretches", "always", "if_asked"),
            "overhang_counts": When("xnnpack_stretches", "with_padding", "never"),
            "overflow": When("xnnpack_runs", "nan_to_lowest", LITERT.overflow),
            "not_modelled": When("xnnpack_runs", "reads_wrong_rows", ()),
        },
        "max": {
            "nan_samples": When("xnnpack_runs", "not_modelled", "skip"),
            "overflow": When("xnnpack_runs", "clamp", LITERT.overflow),
            "clip_bounds": When("xnnpack_runs", "half_even_zero_point_first", "half_away"),
            "ignores": When("xnnpack_runs", (), "out_quant"),
            "refuses": When("xnnpack_runs", (*_REFUSES, "requantized_window"), _REFUSES),
            "not_modelled": When("xnnpack_runs", "requantization", ()),
        },
        "adaptive": {**_MEAN, "rounding": When("xnnpack_runs", "codes_with_bias", "q31")},
    },
)

TFLITE_MICRO = LITERT.replace(
    name="tflite-micro",
    summary="The reference kernels of TFLite Micro, and not those of CMSIS-NN.",
    version="tflite-micro 0.dev20261023182759",
    evidence="recorded",
    ignores=(),
    types=("float", "int8", "int16"),
    refuses=(*_REFUSES, "uint8", "requantization"),
    kinds={
        "average": {},
        "max": _MAX,
        "adaptive": {**_MEAN, "rounding": "q31", "refuses": ("not_global", "uint8")},
    },
)

DELEGATED = Default(LITERT, LITERT_XNNPACK)

CURRENT = LITERT, LITERT_XNNPACK, TFLITE_MICRO
