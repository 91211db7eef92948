"""The reference evaluator of the onnx package."""

from qpool_viz._core.dialect import Dialect
from qpool_viz._core.rules import LIMITS, Limit, When, add_choice

from .common import named_padding

ORDER = 20


LIMITS["auto_pad_with_ceil"] = Limit(
    "SAME or VALID together with ceil_mode",
    lambda layer, axes: bool(named_padding(layer)) and layer.ceil_mode,
    "padding ceil_mode",
    "Give the padding as numbers.",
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
)

CURRENT = (ONNX_REFERENCE,)
