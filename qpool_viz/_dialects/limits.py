"""The conditions and limits that several runtimes share, and the tests that they are built from."""

import math
from collections.abc import Callable

import numpy as np

from qpool_viz._engine.layer import Layer
from qpool_viz.geometry import Axes, Axis, divide_up, has_padding, window_taps

from .rules import CONDITIONS, LIMITS, Condition, Limit

USE_OTHER_SETTINGS = "Change the layer, or run it on the real runtime."


def is_unpadded(layer: Layer) -> bool:
    return not has_padding(layer.axes)


def is_one_pixel(layer: Layer) -> bool:
    return math.prod(layer.layout.spatial) == 1


def same_or_valid(layer: Layer) -> str:
    """Return the padding mode that reads the same samples as the layer, if one does."""
    if layer.named_padding == "same_upper":
        return "same"
    for mode in ("valid", "same"):
        pool = layer.pool.replace(padding=mode, ceil_mode=False)
        if all(map(_same_samples, layer.axes, layer.replace(pool=pool).axes)):
            return mode
    return ""


def _same_samples(a: Axis, b: Axis) -> bool:
    """Windows that start apart can still read the same samples, if the input cuts both short."""
    # Where two sets of windows differ, they do so near an end.
    if a.outputs != b.outputs:
        return False
    for end in range(a.outputs)[: a.span + 1], range(a.outputs)[-a.span - 1 :]:
        ours, theirs = a.crop(end).counts, b.crop(end).counts
        if (ours.first_sample != theirs.first_sample).any():
            return False
        if (ours.samples != theirs.samples).any():
            return False
    return True


def _has_empty_window(axis: Axis) -> bool:
    """A window that starts on a sample has one, which leaves only those near an end."""
    ends = range(axis.outputs)[: max(0, -axis.origin) + 1], range(axis.outputs)[-1:]
    return any(not axis.crop(end).counts.samples.all() for end in ends)


def undilated_same_total(axis: Axis) -> int:
    """Return the cells of padding that SAME needs if dilation is left out. It may be negative."""
    return (axis.size - 1) // axis.stride * axis.stride + axis.kernel - axis.size


def moves_in_float32(axis: Axis, rounding: np.ufunc) -> bool:
    """Say whether an adaptive window's start (np.floor) or end (np.ceil) is another in float32."""
    if axis.size * axis.outputs <= 2**24:  # up to here, float32 holds every whole number
        return False
    products = np.arange(axis.outputs) * axis.size
    exact = products // axis.outputs
    if rounding is np.ceil:
        products += axis.size
        exact = divide_up(products, axis.outputs)
    quotients = products.astype(np.float32) / np.float32(axis.outputs)
    overflows = products[-1] >= 2**31  # PyTorch multiplies in int32
    return bool(overflows or (rounding(quotients) != exact).any())


def scale_ratio(layer: Layer) -> float:
    return layer.quant.scale / layer.out_quant.scale if layer.quant and layer.out_quant else 1.0


def any_axis(test: Callable[[Axis], bool]) -> Callable[[Layer, Axes], bool]:
    return lambda layer, axes: any(map(test, axes))


CONDITIONS.update(
    quantized=Condition("the input is quantized", lambda layer: layer.quant is not None),
    ceil_mode=Condition("ceil_mode is on", lambda layer: layer.ceil_mode),
    padding_counted=Condition("count_include_pad is on", lambda layer: layer.count_include_pad),
    unpadded=Condition("every pad is 0", is_unpadded),
    clipped=Condition("the pool has a clip", lambda layer: layer.clip is not None),
    dilated=Condition(
        "the kernel is dilated", lambda layer: any(a.span > a.kernel for a in layer.axes)
    ),
)


def _needs_override(layer: Layer, axes: Axes) -> bool:
    if layer.divisor_override is None:
        return False
    margins = [(a.before, a.after) if layer.count_include_pad else (0, 0) for a in axes]
    all_full = all(
        axis.origin >= -before and axis.end <= axis.size + after
        for axis, (before, after) in zip(axes, margins, strict=True)
    )
    return not (all_full and layer.divisor_override == window_taps(axes))


def _reads_counted_padding(layer: Layer, axes: Axes) -> bool:
    touched = any(axis.before or (axis.after and axis.end > axis.size) for axis in axes)
    return layer.count_include_pad and touched


def _negative_same(layer: Layer, axes: Axes) -> bool:
    totals = ((a.size - 1) // a.stride * a.stride + a.span - a.size for a in axes)
    return layer.named_padding.startswith("same") and min(totals) < 0


LIMITS.update(
    uneven_padding=Limit(
        "padding that differs between the ends of an axis",
        any_axis(lambda axis: axis.before != axis.after),
        "padding shape",
        "qv.rewrite can pad the input first.",
    ),
    dilation=Limit(
        "dilation",
        any_axis(lambda axis: axis.span != axis.kernel),
        "dilation",
        "Use dilation=1, or a runtime that has the option.",
    ),
    divisor_override=Limit(
        "divisor_override",
        _needs_override,
        "divisor_override",
        "qv.rewrite can multiply the output instead.",
    ),
    requantization=Limit(
        "an output quantization that differs from the input's",
        lambda layer, axes: layer.requantizes,
        "quant out_quant",
        "Leave out_quant out, and requantize after the pool.",
    ),
    three_axes=Limit(
        "3-D pooling",
        lambda layer, axes: layer.rank == 3,
        "shape layout",
        "Pool one or two axes at a time.",
    ),
    uint8=Limit("uint8 codes", lambda layer, axes: layer.dtype == "uint8", "dtype", "Use int8."),
    int16_zero_point=Limit(
        "int16 codes with a zero point other than 0",
        lambda layer, axes: (
            layer.dtype == "int16"
            and any(q and q.zero_point for q in (layer.quant, layer.out_quant))
        ),
        "quant out_quant",
        "Use the zero point 0.",
    ),
    counted_padding=Limit(
        "padding that counts in the divisor",
        _reads_counted_padding,
        "padding count_include_pad",
        "Set count_include_pad=False, or let qv.rewrite pad the input first.",
    ),
    neither_same_nor_valid=Limit(
        "windows that neither SAME nor VALID padding gives",
        lambda layer, axes: layer.kind != "adaptive" and not same_or_valid(layer),
        "padding kernel_size stride ceil_mode shape",
        "qv.rewrite can pad the input first.",
    ),
    not_global=Limit(
        "an adaptive pool that is not global",
        lambda layer, axes: layer.kind == "adaptive" and any(a.outputs > 1 for a in axes),
        "output_size shape",
        "qv.rewrite looks for a fixed kernel that gives the same result.",
    ),
    long_float32_sum=Limit(
        "a window of over 2^16 codes, whose result depends on the order of float32 additions",
        lambda layer, axes: layer.quant is not None and window_taps(axes) > 2**16,
        "shape",
        USE_OTHER_SETTINGS,
    ),
    no_output=Limit(
        "a setting that leaves no output",
        any_axis(lambda axis: axis.outputs < 1),
        "kernel_size padding shape",
        "Use a smaller kernel, or more padding.",
    ),
    negative_size=Limit(
        "a negative output size",
        any_axis(lambda axis: axis.outputs < 0),
        "kernel_size padding shape",
        "Use a smaller kernel, or more padding.",
    ),
    pad_reaches_kernel=Limit(
        "explicit padding as large as the kernel",
        lambda layer, axes: (
            not layer.named_padding and any(max(a.before, a.after) >= a.kernel for a in axes)
        ),
        "padding kernel_size",
        "qv.rewrite can pad the input first.",
    ),
    kernel_over_padded_input=Limit(
        "a kernel larger than the padded input",
        any_axis(lambda axis: axis.room < 0),
        "kernel_size padding shape",
        "Use a smaller kernel, or more padding.",
    ),
    negative_same=Limit(
        "SAME padding that comes out negative",
        _negative_same,
        "kernel_size stride shape",
        "Use padding=0, which gives the same windows.",
    ),
    empty_window=Limit(
        "a window without samples, which was not recorded",
        any_axis(_has_empty_window),
        "kernel_size stride padding shape",
        "Use less padding, or floor mode.",
    ),
)
