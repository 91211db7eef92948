"""Caffe2's ONNX backend, before and after pull request 9458 taught it count_include_pad."""

from qpool_viz._dialects.dialect import Dialect
from qpool_viz._dialects.rules import LIMITS, Limit, When, add_choice
from qpool_viz.geometry import has_padding

LIMITS["counted_padding_not_2d"] = Limit(
    "counted padding outside 2-D, since PadImage takes only 4-D tensors",
    lambda layer, axes: layer.rank != 2 and layer.count_include_pad and has_padding(axes),
    "padding shape",
    "Pad the input first.",
)

add_choice("same_padding", "ignored", "ignores SAME and pads nothing", lambda axis, lower: (0, 0))

_NO_SUCH_OPTION = ("dilation", "divisor_override")

CAFFE2_BEFORE = Dialect(
    "caffe2-before-9458",
    "The bare operator, standing in for the ONNX backend that ignored count_include_pad.",
    "Caffe2 1.0.0",
    "stand-in",
    same_padding="ignored",
    padding_counts="never",
    ignores=("ceil_mode",),
    types=("float",),
    refuses=(*_NO_SUCH_OPTION, "pad_reaches_kernel"),
    not_modelled=("kernel_over_padded_input",),
    clip_bounds="not_modelled",
)

CAFFE2_AFTER = CAFFE2_BEFORE.replace(
    name="caffe2-after-9458",
    summary="The ONNX backend, which counts padding by emitting PadImage and then AveragePool.",
    evidence="recorded",
    padding_counts="if_asked",
    refuses=When(
        "padding_counted", (*_NO_SUCH_OPTION, "counted_padding_not_2d"), CAFFE2_BEFORE.refuses
    ),
)

HISTORICAL = CAFFE2_BEFORE, CAFFE2_AFTER
