"""The reference evaluator of the onnx package."""

from qpool_viz._dialects.dialect import Dialect
from qpool_viz._dialects.limits import is_unpadded
from qpool_viz._dialects.rules import LIMITS, Limit, When, add_choice
from qpool_viz._engine.layer import Layer
from qpool_viz.geometry import Axes

LIMITS["auto_pad_with_ceil"] = Limit(
    "SAME or VALID together with ceil_mode",
    lambda layer, axes: bool(layer.named_padding) and layer.ceil_mode,
    "padding ceil_mode",
    "Give the padding as numbers.",
)


def _misplaces_max_windows(layer: Layer, axes: Axes) -> bool:
    mode = layer.named_padding
    if any(axis.stride > 1 or axis.dilation > 1 for axis in axes):
        is_cropped = LIMITS["negative_same"].applies(layer, axes)
        return mode == "same_lower" or is_cropped or (bool(mode) and layer.ceil_mode)
    if is_unpadded(layer) and not mode.startswith("same"):
        return False
    # Its code for stride 1 pads only in 2-D, and takes the left padding for the bottom's.
    return layer.rank != 2 or layer.ceil_mode or (not mode and axes[0].after != axes[1].before)


LIMITS["misplaces_max_windows"] = Limit(
    "this padding in a max pool: the real one misplaces the windows, or fails",
    _misplaces_max_windows,
    "padding stride ceil_mode shape",
    "Pad the input first.",
)

add_choice(
    "overhang_side",
    "split",
    "splits the overhang between both ends, which shifts every window",
    lambda axis: axis.overhang // 2,
)

ONNX_REFERENCE = Dialect(
    "onnx-reference",
    "The evaluator in onnx.reference, opsets 19 and 22.",
    "onnx 1.24.0",
    "recorded",
    overhang_side="split",
    overhang_counts="with_padding",
    nan_samples=When("padding_counted", "spread", "skip"),
    types=("float",),
    refuses=("divisor_override", "auto_pad_with_ceil", "negative_same", "no_output"),
    kinds={
        "average": {},
        "max": {
            "overhang_side": "after",
            "nan_samples": "not_modelled",
            "refuses": ("no_output",),
            "not_modelled": ("misplaces_max_windows", "empty_window"),
        },
        "adaptive": {"nan_samples": "spread", "refuses": ("not_global",)},
    },
)

CURRENT = (ONNX_REFERENCE,)
