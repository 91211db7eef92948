"""Five upstream changes. Each "after" is its "before" with the changed rule replaced."""

from qpool_viz._core.dialect import Dialect
from qpool_viz._core.rules import Lanes, When

from .today import PYTORCH_CANNOT_SPELL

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
    refuses=PYTORCH_CANNOT_SPELL,
    not_modelled=("three_axes", "pad_over_half_kernel", "empty_window", "mixes_channels"),
)

PYTORCH_AFTER = PYTORCH_BEFORE.replace(
    name="pytorch-after-28260",
    summary="Quantized avg_pool2d with padding as real zero.",
    version="PyTorch 1.4.0",
    evidence="recorded",
    padding_fill="zero_point",
)

_CAFFE2_CANNOT_SPELL = ("dilation", "divisor_override")

CAFFE2_BEFORE = Dialect(
    "caffe2-before-9458",
    "The bare operator, standing in for the ONNX backend that ignored count_include_pad.",
    "Caffe2 1.0.0",
    "stand-in",
    same_padding="ignored",
    padding_counts="never",
    ignores=("ceil_mode",),
    types=("float",),
    refuses=(*_CAFFE2_CANNOT_SPELL, "pad_reaches_kernel"),
    not_modelled=("kernel_over_padded_input",),
)

CAFFE2_AFTER = CAFFE2_BEFORE.replace(
    name="caffe2-after-9458",
    summary="The ONNX backend, which counts padding by emitting PadImage and then AveragePool.",
    evidence="recorded",
    padding_counts="if_asked",
    refuses=When(
        "padding_counted", (*_CAFFE2_CANNOT_SPELL, "counted_padding_not_2d"), CAFFE2_BEFORE.refuses
    ),
)

TVM_BEFORE_FLAG = Dialect(
    "tvm-before-1163",
    "TOPI when it always divided by the full kernel.",
    "TVM, the parent of commit 07f1223",
    "source",
    ceil_last_window="keep",
    padding_counts="always",
    overhang_counts="with_padding",
    empty_window="zero",
    types=("float",),
    refuses=("three_axes", "uneven_padding", "dilation", "divisor_override"),
    not_modelled=("reads_outside",),
)

TVM_AFTER_FLAG = TVM_BEFORE_FLAG.replace(
    name="tvm-after-1163",
    summary="TOPI with count_include_pad as merged, still counting overhang.",
    version="TVM, commit 07f1223",
    evidence="source",
    padding_counts="if_asked",
)

TVM_BEFORE_SHAPE = Dialect(
    "tvm-before-4738",
    "Relay when 3-D shape inference used the depth padding on every axis.",
    "TVM, the parent of commit 4dbe4d9",
    "source",
    ceil_last_window="keep",
    declared_size="depth_padding",
    overhang_counts="with_padding",
    empty_window="zero",
    types=("float",),
    refuses=("dilation", "divisor_override"),
)

TVM_AFTER_SHAPE = TVM_BEFORE_SHAPE.replace(
    name="tvm-after-4738",
    summary="Relay with each axis sized by its own padding.",
    version="TVM, commit 4dbe4d9",
    evidence="source",
    declared_size="computed",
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
)

ACL_AFTER = ACL_BEFORE.replace(
    name="acl-after-1319",
    summary="The same kernels on input padded with its zero point, standing in for the open fix.",
    evidence="stand-in",
    padding_fill="zero_point",
)

HISTORY = (
    PYTORCH_BEFORE,
    PYTORCH_AFTER,
    CAFFE2_BEFORE,
    CAFFE2_AFTER,
    TVM_BEFORE_FLAG,
    TVM_AFTER_FLAG,
    TVM_BEFORE_SHAPE,
    TVM_AFTER_SHAPE,
    ACL_BEFORE,
    ACL_AFTER,
)
