"""PyTorch: its float kernels, its quantized engines, and the padding fix of pull request 28260."""

import itertools
import math
from functools import reduce
from typing import Any

import numpy as np

from qpool_viz._dialects.dialect import Dialect
from qpool_viz._dialects.float32 import (
    ADD_ZERO_POINT,
    TO_EVEN,
    UNCERTAIN_TIES,
    f32,
    reciprocal_of,
    round_to_even,
)
from qpool_viz._dialects.limits import (
    any_axis,
    is_one_pixel,
    moves_in_float32,
)
from qpool_viz._dialects.rules import (
    CONDITIONS,
    HAVE_ADAPTIVE_MAX,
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
from qpool_viz.geometry import Axes, Axis, per_window, window_taps
from qpool_viz.kernels import maxima
from qpool_viz.quant import Array


def _qnnpack_runs(layer: Layer) -> bool:
    if layer.kind == "adaptive":
        axes = layer.axes
        if window_taps(axes) == 1 or any(axis.size % axis.outputs for axis in axes):
            return False
    return layer.dtype == "uint8" and not layer.ceil_mode and layer.rank < 3


def _is_mean(layer: Layer) -> bool:
    return bool(layer.quant) and [axis.outputs for axis in layer.axes] == [1, 1, 1]


def _is_channels_last(layer: Layer) -> bool:
    return layer.layout.channels_last or layer.layout.storage == "channels_last"


def _is_interleaved(layer: Layer) -> bool:
    return _is_channels_last(layer) and layer.layout.size("C") > 1


def _is_batch_of_one_channel(layer: Layer) -> bool:
    """Such a tensor is contiguous and channels-last at once. A bare plane stands for one."""
    letters = layer.layout.letters
    return layer.layout.size("C") == 1 and ("N" in letters or "C" not in letters)


def _integer_type(layer: Layer) -> str:
    """Return the type of a tensor of plain integers, or nothing for any other input."""
    storage = layer.layout.storage
    return "" if layer.quant or storage == "channels_last" else storage


def _lacks_integer_kernel(layer: Layer, axes: Axes) -> bool:
    dtype = _integer_type(layer)
    if layer.is_adaptive or not dtype:
        return bool(dtype)
    if layer.kind == "max":
        return layer.rank == 1 or dtype not in ("uint8", "int8", "int16", "int32", "int64")
    return dtype != "int64"


CONDITIONS.update(
    integer_tensor=Condition(
        "the input is a tensor of integers with no scale", lambda layer: bool(_integer_type(layer))
    ),
    overridden=Condition(
        "the divisor is overridden", lambda layer: layer.divisor_override is not None
    ),
    channels_last=Condition(
        "the input is channels-last or one pixel",
        lambda layer: _is_channels_last(layer) or is_one_pixel(layer),
    ),
    channels_last_or_3d=Condition(
        "the input is channels-last, one pixel or 3-D",
        lambda layer: _is_channels_last(layer) or is_one_pixel(layer) or layer.rank == 3,
    ),
    qnnpack_runs=Condition(
        "the input is uint8, in floor mode, on one or two axes, with windows of one size",
        _qnnpack_runs,
    ),
    interleaved=Condition("the input is channels-last, with several channels", _is_interleaved),
    one_channel=Condition("the input is a batch with one channel", _is_batch_of_one_channel),
    mean_of_codes=Condition(
        "a quantized pool has three axes and one output, and its input is contiguous",
        lambda layer: _is_mean(layer) and not _is_interleaved(layer),
    ),
    dequantizes_for_mean=Condition(
        "a quantized pool has three axes and one output, and its input is channels-last",
        lambda layer: _is_mean(layer) and _is_interleaved(layer),
    ),
)


def _mixes_channels(layer: Layer, axes: Axes) -> bool:
    # One pixel is contiguous and channels-last at once, so the layout does not say which runs.
    several = layer.layout.size("C") > 1 and math.prod(axis.outputs for axis in axes) > 1
    return layer.quant is not None and is_one_pixel(layer) and several


def _misplaces_windows(layer: Layer, axes: Axes) -> bool:
    bounds = itertools.product(axes, (np.floor, np.ceil))
    return layer.quant is not None and any(itertools.starmap(moves_in_float32, bounds))


def _takes_volume_for_images(layer: Layer, axes: Axes) -> bool:
    layout = layer.layout
    if layer.quant is None or layer.rank < 3 or "N" in layout.letters or layout.size("C") == 1:
        return False
    depth, height, width = layout.spatial
    looks_channels_last = depth == 1 or height * width == 1 or layout.storage == "channels_last"
    return looks_channels_last and not _is_mean(layer)


def _lacks_batch_axis(layer: Layer) -> bool:
    """A layout such as HW or HWC is not one of PyTorch's, and stands for a batch of one."""
    letters = layer.layout.letters
    return layer.quant is not None and letters.startswith("C") and "N" not in letters


LIMITS.update(
    # QNNPACK needs a batch axis in 1-D too, but the atlas's layout CW stands for a batch of one.
    image_without_batch=Limit(
        "a quantized image with no batch axis",
        lambda layer, axes: layer.rank == 2 and _lacks_batch_axis(layer),
        "shape layout",
        "Add a batch axis.",
    ),
    volume_without_batch=Limit(
        "a quantized volume with no batch axis",
        lambda layer, axes: layer.rank == 3 and _lacks_batch_axis(layer),
        "shape layout",
        "Add a batch axis.",
    ),
    float32_bounds=Limit(
        "an adaptive pool of codes that is so long that the real one, which places its windows in "
        "float32, reads other samples",
        _misplaces_windows,
        "output_size shape",
        "Pool the real values, whose windows PyTorch places exactly.",
    ),
    volume_as_images=Limit(
        "an adaptive pool of a quantized volume with no batch axis, which the real one takes for "
        "channels-last images",
        _takes_volume_for_images,
        "shape layout",
        "Add a batch axis.",
    ),
    int16=Limit(
        "int16 codes", lambda layer, axes: layer.dtype == "int16", "dtype", "Use uint8 or int8."
    ),
    integer_tensor=Limit(
        "this pool on a tensor of plain integers",
        _lacks_integer_kernel,
        "shape",
        "Pass x.float(), or give the codes a Quant.",
    ),
    adaptive_max_of_codes=Limit(
        "an adaptive max pool of codes",
        lambda layer, axes: layer.is_adaptive and layer.quant is not None,
        "quant",
        "Pass the real values.",
    ),
    pad_over_half_kernel=Limit(
        "padding of more than half the kernel",
        any_axis(lambda axis: max(axis.before, axis.after) > axis.kernel // 2),
        "padding kernel_size",
        "qv.rewrite can pad the input first.",
    ),
    kernel_over_3d_input=Limit(
        "a 3-D kernel larger than the unpadded input",
        lambda layer, axes: layer.rank == 3 and any(axis.kernel > axis.size for axis in axes),
        "kernel_size shape",
        "qv.rewrite can pad the input first.",
    ),
    one_tap=Limit(
        "a 1x1 kernel",
        lambda layer, axes: window_taps(axes) == 1,
        "kernel_size",
        "Slice the input instead, or use the x86 engine.",
    ),
    mixes_channels=Limit(
        "a one-pixel quantized input with several channels and outputs: the real one mixes up "
        "the channels",
        _mixes_channels,
        "shape",
        "Pool each channel alone.",
    ),
)

add_choice(
    "ceil_last_window",
    "drop_if_padded",
    "drops a last ceil window past the input only on a padded axis",
    lambda axis: axis.before > 0 or axis.after > 0,
)


def _without_fraction(means: Array, dtype: np.dtype[Any]) -> Steps:
    yield from clamp(means, dtype)
    if dtype.kind == "f":
        yield "truncate", "{x} without its fraction", np.trunc(means)


add_choice(
    "overflow",
    "truncate",
    "drops the fraction of a real result, as a division of integers does",
    _without_fraction,
)


def _nearest_samples(x: Array, axes: Axes, layer: Layer) -> Array:
    """Max-pool one axis at a time, with each tap of padding moved to the nearest sample."""
    for index, axis in enumerate(axes):
        others = [Axis(size, 1, outputs=size) for size in x.shape[2:]]
        best = maxima(x, (*others[:index], axis, *others[index + 1 :]))
        starts = axis.counts.starts.reshape(-1, *[1] * (len(axes) - index - 1))
        for is_outside, edge in ((starts < 0, 0), (starts + axis.span > axis.size, -1)):
            best = np.where(is_outside, np.maximum(best, x.take([edge], 2 + index)), best)
        x = best
    return x


add_choice(
    "max_padding",
    "nearest",
    "reads the nearest sample in place of padding, even if the window skips that sample",
    _nearest_samples,
)
add_choice(
    "clip_bounds",
    "reciprocal",
    "multiplies the bounds of a clip by 1 / scale, adds the zero point, then rounds ties to even",
    lambda bounds, scale, zero_point: np.rint(bounds * (1 / scale) + zero_point),
)


def _mean_of_codes(terms: Terms) -> Steps:
    x = f32(terms.total) / f32(terms.divisor)
    yield "divide", "{x} / {divisor}", x
    yield "round", TO_EVEN, np.rint(x)


def _reciprocal_per_axis(terms: Terms) -> Steps:
    lengths = [axis.counts.samples for axis in terms.axes]
    if lengths and np.array_equal(per_window(lengths), terms.divisor):
        reciprocal = reduce(np.divide.outer, map(f32, lengths[1:]), 1 / f32(lengths[0]))
    else:
        reciprocal = 1 / f32(terms.divisor)
    x = f32(terms.total) * reciprocal
    yield "divide", "{x} × (1 / {divisor}, one axis at a time)", x
    yield "round", TO_EVEN, np.rint(x)


def _double_reciprocal(terms: Terms) -> Steps:
    words, multiplier = reciprocal_of(terms)
    x = f32(terms.total) / (1 / multiplier)
    yield "divide", f"{{x}} / (1 / {words})", x
    yield from round_to_even(x, terms, zero_point_first=True)


def _fused_multiply_add(terms: Terms) -> Steps:
    words, multiplier = reciprocal_of(terms)
    # float64 holds the product of two float32 numbers exactly, as the fused operation does.
    x = f32(terms.total).astype(np.float64) * (1 / (1 / multiplier))
    yield "divide", f"{{x}} × (1 / (1 / {words}))", x
    x = f32(x + terms.out_zero_point)
    yield "zero point", ADD_ZERO_POINT + ", fused", x
    yield "round", TO_EVEN, np.rint(x)


add_rounding(
    "codes_in_float32",
    Rounding(
        "averages the stored codes in float32 and rounds ties to even", _mean_of_codes, adds="codes"
    ),
)
add_rounding(
    "codes_reciprocal_per_axis",
    Rounding(
        "multiplies the sum of the stored codes by 1 / height / width in float32, and rounds ties "
        "to even",
        _reciprocal_per_axis,
        adds="codes",
    ),
)
add_rounding(
    "double_reciprocal",
    Rounding(
        "divides by the reciprocal's reciprocal, adds the zero point, then rounds ties to even",
        _double_reciprocal,
    ),
)
add_rounding(
    "fused_multiply_add",
    Rounding(
        "scales and adds the zero point in one fused float32 step, then rounds ties to even",
        _fused_multiply_add,
    ),
)


def _rounding(lanes: int) -> When:
    vector = Lanes(lanes, vector="reciprocal", leftover="reciprocal_zero_point_first")
    return When("channels_last_or_3d", vector, "reciprocal_zero_point_first")


_NO_SUCH_OPTION = ("uneven_padding", "dilation", "requantization", "int16")
_CHECKS = (*_NO_SUCH_OPTION, "pad_over_half_kernel")
_FLOAT_CHECKS = (*_CHECKS, "no_output", "kernel_over_3d_input")
_REFUSES = When("quantized", (*_CHECKS, "negative_size"), _FLOAT_CHECKS)
_QNNPACK_CHECKS = (*_CHECKS, "one_tap", "no_output")
_QNNPACK_REFUSES = When("qnnpack_runs", _QNNPACK_CHECKS, _REFUSES)
_AVERAGE_REFUSES = When(
    "quantized", (*_CHECKS, "negative_size", "volume_without_batch"), _FLOAT_CHECKS
)
_MAX_CHECKS: tuple[str, ...] = (
    "uneven_padding",
    "requantization",
    "int16",
    "pad_over_half_kernel",
    "no_output",
)
_MAX_CHECKS += ("integer_tensor", "adaptive_max_of_codes", "volume_without_batch")
_ADAPTIVE_CHECKS = ("requantization", "int16", "integer_tensor")
_ADAPTIVE_LANES = Lanes(8, vector="fused_multiply_add", leftover="reciprocal_zero_point_first")
# A global 3-D pool runs as a mean, which dequantizes a channels-last input and adds in vectors.
_ADAPTIVE_ROUNDING = When(
    "mean_of_codes",
    "codes_in_float32",
    When(
        "dequantizes_for_mean",
        "dequantized_zero_point_first",
        When(
            "interleaved",
            _ADAPTIVE_LANES,
            When("one_channel", _ADAPTIVE_LANES.leftover, "codes_reciprocal_per_axis"),
        ),
    ),
)
_ADAPTIVE_NOT_MODELLED = When(
    "dequantizes_for_mean",
    ("long_float32_sum",),
    ("mixes_channels", "float32_bounds", "volume_as_images"),
)


def _average_rules(refuses: When) -> dict[str, When]:
    """Of the tensors of plain integers, PyTorch averages only int64, and drops the fraction."""
    return {
        "overflow": When("integer_tensor", "truncate", "clamp"),
        "refuses": When("integer_tensor", (*_FLOAT_CHECKS, "integer_tensor"), refuses),
    }


_KINDS: dict[str, dict[str, Any]] = {
    "average": _average_rules(_AVERAGE_REFUSES),
    "max": {"refuses": _MAX_CHECKS, "not_modelled": ()},
    "adaptive": {
        "rounding": _ADAPTIVE_ROUNDING,
        "refuses": _ADAPTIVE_CHECKS,
        "not_modelled": _ADAPTIVE_NOT_MODELLED,
        "note": When("dequantizes_for_mean", UNCERTAIN_TIES, ""),
    },
}

PYTORCH = Dialect(
    "pytorch",
    "Float, and the x86, fbgemm and onednn engines with 16 lanes (AVX-512).",
    "PyTorch 2.13.0",
    "recorded",
    rounding=_rounding(lanes=16),
    types=("float", "uint8", "int8"),
    refuses=_REFUSES,
    not_modelled=("mixes_channels",),
    clip_bounds="reciprocal",
    kinds=_KINDS,
)

HAVE_ADAPTIVE_MAX.add(PYTORCH.version)

PYTORCH_AVX2 = PYTORCH.replace(
    name="pytorch-avx2",
    summary="The same engines with 8 lanes (AVX2).",
    evidence="recorded",
    rounding=_rounding(lanes=8),
    kinds=_KINDS,
)

PYTORCH_QNNPACK = PYTORCH.replace(
    name="pytorch-qnnpack",
    summary="The QNNPACK engine, which always divides by the full kernel.",
    evidence="recorded",
    padding_counts=When("qnnpack_runs", "always", "if_asked"),
    rounding=When("qnnpack_runs", "one_multiplier", PYTORCH.rounding),
    ignores=When("qnnpack_runs", ("divisor_override",), ()),
    types=("uint8", "int8", "float"),
    refuses=_QNNPACK_REFUSES,
    not_modelled=When("qnnpack_runs", (), PYTORCH.not_modelled),
    kinds={
        "average": _average_rules(
            When("qnnpack_runs", (*_QNNPACK_CHECKS, "image_without_batch"), _AVERAGE_REFUSES)
        ),
        "max": {
            "max_padding": When("qnnpack_runs", When("dilated", "nearest", "never"), "never"),
            "refuses": When(
                "qnnpack_runs",
                (*_MAX_CHECKS, "one_tap", "image_without_batch"),
                When("quantized", (*_MAX_CHECKS, "three_axes"), _MAX_CHECKS),
            ),
            "not_modelled": (),
        },
        "adaptive": {
            **_KINDS["adaptive"],
            "rounding": When("qnnpack_runs", "one_multiplier", _ADAPTIVE_ROUNDING),
            "refuses": When(
                "qnnpack_runs", (*_ADAPTIVE_CHECKS, "image_without_batch"), _ADAPTIVE_CHECKS
            ),
            "not_modelled": When("qnnpack_runs", (), _ADAPTIVE_NOT_MODELLED),
        },
    },
)

PYTORCH_BEFORE = Dialect(
    "pytorch-before-28260",
    "Quantized avg_pool2d when counted padding acted as code 0.",
    "PyTorch 1.3.0",
    "recorded",
    ceil_last_window="drop_if_padded",
    padding_fill=When("overridden", "zero_point", "code_zero"),
    rounding=When(
        "channels_last",
        Lanes(8, vector="fused_multiply_add", leftover="double_reciprocal"),
        "reciprocal_zero_point_first",
    ),
    types=("uint8", "int8"),
    refuses=_NO_SUCH_OPTION,
    not_modelled=("three_axes", "pad_over_half_kernel", "empty_window", "mixes_channels"),
    clip_bounds="not_modelled",
)

PYTORCH_AFTER = PYTORCH_BEFORE.replace(
    name="pytorch-after-28260",
    summary="Quantized avg_pool2d with padding as real zero.",
    version="PyTorch 1.4.0",
    evidence="recorded",
    padding_fill="zero_point",
)

CURRENT = PYTORCH, PYTORCH_AVX2, PYTORCH_QNNPACK
HISTORICAL = PYTORCH_BEFORE, PYTORCH_AFTER
