"""OpenVINO on the CPU."""

import numpy as np

from qpool_viz._core.average import EmptyWindow
from qpool_viz._core.dialect import Dialect
from qpool_viz._core.inputs import Array
from qpool_viz._core.rules import LIMITS, Limit, When, add_choice
from qpool_viz._core.windows import Axes, Axis, per_window

ORDER = 50


LIMITS["uncounted_pad_reaches_span"] = Limit(
    "uncounted padding as large as the dilated kernel",
    lambda layer, axes: (
        not layer.count_include_pad
        and any(max(axis.before, axis.after) >= axis.span for axis in axes)
    ),
    "padding kernel_size dilation",
    "Use less padding.",
)


def _signed_samples(axis: Axis) -> Array:
    """Count samples as the kernel less the taps cut off at each end, with no floor of 0."""
    starts = axis.counts.starts
    cut_before = np.maximum(0, -(starts // axis.dilation))
    cut_after = np.maximum(0, -((axis.size - starts - axis.span) // axis.dilation))
    return np.asarray(axis.kernel - cut_before - cut_after)


def _nan_or_zero(means: Array, is_empty: Array, axes: Axes) -> Array:
    return np.where(is_empty & per_window(_signed_samples(axis) != 0 for axis in axes), 0, means)


add_choice(
    "empty_window",
    "nan_or_zero",
    "gives NaN for an empty window, or 0 if its count of samples goes negative",
    EmptyWindow(_nan_or_zero),
)

OPENVINO = Dialect(
    "openvino",
    "Float on the CPU, with the rounding type ceil.",
    "OpenVINO 2026.5.1",
    "recorded",
    ceil_last_window="keep",
    overhang_counts=When("unpadded", "never", "with_padding"),
    empty_window="nan_or_zero",
    types=("float",),
    refuses=("divisor_override", "kernel_over_padded_input", "uncounted_pad_reaches_span"),
)

OPENVINO_CEIL_TORCH = OPENVINO.replace(
    name="openvino-ceil-torch",
    summary="Float on the CPU, with the rounding type ceil_torch.",
    evidence="recorded",
    ceil_last_window="drop",
)

CURRENT = OPENVINO, OPENVINO_CEIL_TORCH
