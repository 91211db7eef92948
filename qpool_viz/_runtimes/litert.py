"""LiteRT, formerly TensorFlow Lite."""

from typing import Any

import numpy as np

from qpool_viz._core.average import Steps, clamp
from qpool_viz._core.dialect import Dialect
from qpool_viz._core.inputs import Array
from qpool_viz._core.layer import Layer
from qpool_viz._core.rules import LIMITS, Limit, When, add_choice
from qpool_viz._core.windows import Axes, Axis, place_windows

ORDER = 40


def _reads_counted_padding(layer: Layer, axes: Axes) -> bool:
    touched = any(axis.before or (axis.after and axis.end > axis.size) for axis in axes)
    return layer.count_include_pad and touched


def _same_samples(a: Axis, b: Axis) -> bool:
    """Windows that start apart can still read the same samples, if the input cuts both short."""
    return a.outputs == b.outputs and bool(
        (a.counts.first_sample == b.counts.first_sample).all()
        and (a.counts.samples == b.counts.samples).all()
    )


def _neither_same_nor_valid(layer: Layer, axes: Axes) -> bool:
    def is_given_by(padding: str) -> bool:
        pool = layer.pool.replace(padding=padding, ceil_mode=False)
        return all(map(_same_samples, axes, place_windows(layer.replace(pool=pool))))

    return not (layer.kind == "adaptive" or is_given_by("same") or is_given_by("valid"))


LIMITS.update(
    counted_padding=Limit(
        "padding that counts in the divisor",
        _reads_counted_padding,
        "padding count_include_pad",
        "Set count_include_pad=False, or let qv.rewrite pad the input first.",
    ),
    neither_same_nor_valid=Limit(
        "windows that neither SAME nor VALID padding gives",
        _neither_same_nor_valid,
        "padding kernel_size stride ceil_mode shape",
        "qv.rewrite can pad the input first.",
    ),
)


def _clamp_infinity(values: Array, dtype: np.dtype[Any]) -> Steps:
    yield from clamp(values, dtype)
    if dtype.kind == "f" and np.isinf(values).any():
        largest = np.finfo(dtype).max
        yield "clamp", "{x} to the finite floats", np.clip(values, -largest, largest)


add_choice(
    "overflow",
    "clamp_infinity",
    "clamps the result to its type, and infinity to the largest float",
    _clamp_infinity,
)

LITERT = Dialect(
    "litert",
    "The builtin kernels: SAME or VALID, with padding never counted.",
    "LiteRT 2.4.1",
    "recorded",
    rounding="codes_half_away",
    overflow=When("quantized", "clamp", "clamp_infinity"),
    ignores=("out_quant",),
    refuses=(
        "three_axes",
        "dilation",
        "divisor_override",
        "neither_same_nor_valid",
        "counted_padding",
    ),
)

CURRENT = (LITERT,)
ALIASES = {"tflite": LITERT}
