"""Named tests on a layer: those that choose a runtime's kernel, and those that it cannot run."""

import dataclasses
import math
from collections.abc import Callable

from .layer import Layer
from .windows import Axis, lay_out, window_taps

Axes = tuple[Axis, ...]


def _unpadded(layer: Layer) -> bool:
    return not any(axis.before or axis.after for axis in lay_out(layer))


def _one_pixel(layer: Layer) -> bool:
    return math.prod(layer.layout.spatial) == 1


def _interleaved(layer: Layer) -> bool:
    return layer.layout.channels_last and layer.layout.size("C") > 1


def _small_square(layer: Layer, *sides: int) -> bool:
    kernel = [axis.kernel for axis in lay_out(layer)]
    return any(kernel == [side, side] for side in sides)


def _last_stride(layer: Layer) -> int:
    return lay_out(layer)[-1].stride


# Name: (what it says, the test).
CONDITIONS: dict[str, tuple[str, Callable[[Layer], bool]]] = {
    "quantized": ("the input is quantized", lambda layer: layer.quant is not None),
    "ceil_mode": ("ceil_mode is on", lambda layer: layer.pool.ceil_mode),
    "padding_counted": ("count_include_pad is on", lambda layer: layer.pool.count_include_pad),
    "overridden": (
        "the divisor is overridden",
        lambda layer: layer.pool.divisor_override is not None,
    ),
    "unpadded": ("every pad is 0", _unpadded),
    "global": (
        "the kernel equals the unpadded input",
        lambda layer: _unpadded(layer) and all(a.kernel == a.size for a in lay_out(layer)),
    ),
    "no_padded_copy": (
        "there is no padding, and either floor mode or stride 1",
        lambda layer: (
            _unpadded(layer)
            and not (layer.pool.ceil_mode and any(a.stride > 1 for a in lay_out(layer)))
        ),
    ),
    "channels_last": (
        "the input is channels-last or one pixel",
        lambda layer: layer.layout.channels_last or _one_pixel(layer),
    ),
    "channels_last_or_3d": (
        "the input is channels-last, one pixel or 3-D",
        lambda layer: layer.layout.channels_last or _one_pixel(layer) or layer.rank == 3,
    ),
    "qnnpack_runs": (
        "the input is uint8, in floor mode, on one or two axes",
        lambda layer: layer.dtype == "uint8" and not layer.pool.ceil_mode and layer.rank < 3,
    ),
    "small_square": (
        "the kernel is 2x2 or 3x3 with a horizontal stride below 3",
        lambda layer: _small_square(layer, 2, 3) and _last_stride(layer) < 3,
    ),
    "3x3_stride_2": (
        "the kernel is 3x3 with a horizontal stride of 2",
        lambda layer: _small_square(layer, 3) and _last_stride(layer) == 2,
    ),
}


def _any_axis(test: Callable[[Axis], bool]) -> Callable[[Layer, Axes], bool]:
    return lambda layer, axes: any(map(test, axes))


def _pad_reaches_kernel(axes: Axes) -> bool:
    return any(max(axis.before, axis.after) >= axis.kernel for axis in axes)


def _counts_padding(layer: Layer, axes: Axes) -> bool:
    return layer.pool.count_include_pad and any(axis.before or axis.after for axis in axes)


def _reads_padding(layer: Layer, axes: Axes) -> bool:
    touched = any(axis.before or (axis.after and axis.end > axis.size) for axis in axes)
    return layer.pool.count_include_pad and touched


def _needs_override(layer: Layer, axes: Axes) -> bool:
    override = layer.pool.divisor_override
    if override is None:
        return False
    margin = [(a.before, a.after) if layer.pool.count_include_pad else (0, 0) for a in axes]
    full = all(
        axis.origin >= -before and axis.end <= axis.size + after
        for axis, (before, after) in zip(axes, margin, strict=True)
    )
    return not (full and override == window_taps(axes))


def _same_samples(a: Axis, b: Axis) -> bool:
    """Windows that start apart can still read the same samples, if the input cuts both short."""
    return a.outputs == b.outputs and bool(
        (a.first_sample == b.first_sample).all() and (a.samples == b.samples).all()
    )


def _neither_same_nor_valid(layer: Layer, axes: Axes) -> bool:
    def is_spelt_by(padding: str) -> bool:
        pool = layer.pool.replace(padding=padding, ceil_mode=False)
        return all(map(_same_samples, axes, lay_out(dataclasses.replace(layer, pool=pool))))

    return not (is_spelt_by("same") or is_spelt_by("valid"))


def _negative_same(layer: Layer, axes: Axes) -> bool:
    total = ((a.size - 1) // a.stride * a.stride + a.span - a.size for a in axes)
    return str(layer.pool.padding).startswith("same") and min(total) < 0


def _mixes_channels(layer: Layer, axes: Axes) -> bool:
    # One pixel is contiguous and channels-last at once, so the layout does not say which runs.
    several = layer.layout.size("C") > 1 and math.prod(axis.outputs for axis in axes) > 1
    return layer.quant is not None and _one_pixel(layer) and several


def _scale_ratio(layer: Layer) -> float:
    return layer.quant.scale / layer.out_quant.scale if layer.quant and layer.out_quant else 1.0


# Name: (the setting, in words that follow "refuses", the test).
LIMITS: dict[str, tuple[str, Callable[[Layer, Axes], bool]]] = {
    # What a runtime has no way to spell.
    "uneven_padding": (
        "padding that differs between the ends of an axis",
        _any_axis(lambda axis: axis.before != axis.after),
    ),
    "dilation": ("dilation", _any_axis(lambda axis: axis.span != axis.kernel)),
    "dilations_attribute": (
        "a dilations attribute, which the fused node does not have",
        _any_axis(lambda axis: axis.dilation > 1),
    ),
    "divisor_override": ("divisor_override", _needs_override),
    "requantization": (
        "an output quantization that differs from the input's",
        lambda layer, axes: layer.requantizes,
    ),
    "counted_padding": ("padding that counts in the divisor", _reads_padding),
    "neither_same_nor_valid": (
        "windows that neither SAME nor VALID gives",
        _neither_same_nor_valid,
    ),
    "three_axes": ("3-D pooling", lambda layer, axes: layer.rank == 3),
    "int16": ("int16 codes", lambda layer, axes: layer.dtype == "int16"),
    # What it checks for.
    "no_output": ("a setting that leaves no output", _any_axis(lambda axis: axis.outputs < 1)),
    "negative_size": ("a negative output size", _any_axis(lambda axis: axis.outputs < 0)),
    "pad_over_half_kernel": (
        "padding of more than half the kernel",
        _any_axis(lambda axis: max(axis.before, axis.after) > axis.kernel // 2),
    ),
    "pad_reaches_kernel": (
        "explicit padding as large as the kernel",
        lambda layer, axes: not isinstance(layer.pool.padding, str) and _pad_reaches_kernel(axes),
    ),
    "uncounted_pad_reaches_span": (
        "uncounted padding as large as the dilated kernel",
        lambda layer, axes: (
            not layer.pool.count_include_pad
            and any(max(axis.before, axis.after) >= axis.span for axis in axes)
        ),
    ),
    "kernel_over_padded_input": (
        "a kernel larger than the padded input",
        _any_axis(lambda axis: axis.room < 0),
    ),
    "kernel_over_3d_input": (
        "a 3-D kernel larger than the unpadded input",
        lambda layer, axes: layer.rank == 3 and any(axis.kernel > axis.size for axis in axes),
    ),
    "one_tap": ("a 1x1 kernel", lambda layer, axes: window_taps(axes) == 1),
    "auto_pad_with_ceil": (
        "SAME or VALID together with ceil_mode",
        lambda layer, axes: isinstance(layer.pool.padding, str) and layer.pool.ceil_mode,
    ),
    "negative_same": ("SAME padding that comes out negative", _negative_same),
    "factor_out_of_range": (
        "a factor scale / (out_scale × taps) below 2^-32, or of 256 or more",
        lambda layer, axes: not 2**-32 <= _scale_ratio(layer) / window_taps(axes) < 256,
    ),
    "counted_padding_not_2d": (
        "counted padding outside 2-D, since PadImage takes only 4-D tensors",
        lambda layer, axes: layer.rank != 2 and _counts_padding(layer, axes),
    ),
    # Where it follows no pooling rule, or was not measured.
    "mixes_channels": (
        "a one-pixel quantized input with several channels and outputs: the real one mixes up "
        "the channels",
        _mixes_channels,
    ),
    "crashes_when_empty": (
        "an empty channels-last output: the real one dies with SIGFPE",
        lambda layer, axes: layer.layout.channels_last and any(a.outputs == 0 for a in axes),
    ),
    "overflows_int32": (
        "scales 2^23 or more times apart: the real one can overflow int32 before it clamps",
        lambda layer, axes: _scale_ratio(layer) >= 2**23,
    ),
    "skips_outputs": (
        "a 2x2 or 3x3 kernel with a horizontal stride of 3 or more: the real one can leave "
        "outputs unwritten",
        lambda layer, axes: _small_square(layer, 2, 3) and _last_stride(layer) >= 3,
    ),
    "reads_outside": (
        "overhang without explicit padding: the real one is inferred to read outside its row",
        lambda layer, axes: _unpadded(layer) and any(axis.overhang for axis in axes),
    ),
    "empty_window": (
        "a window without samples, which was not recorded",
        _any_axis(lambda axis: axis.outputs > 0 and not axis.samples.all()),
    ),
    "channels_last": (
        "channels-last input, which takes other kernels",
        lambda layer, axes: _interleaved(layer),
    ),
}
