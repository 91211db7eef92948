"""Today's runtimes. Each record states only where it departs from the ideal rules."""

from qpool_viz._core.dialect import Dialect
from qpool_viz._core.rules import Lanes, When

IDEAL = Dialect("ideal", "The textbook rules, in exact arithmetic, rounded once.")


def _pytorch_rounding(lanes: int) -> When:
    vector = Lanes(lanes, vector="reciprocal", leftover="reciprocal_zero_point_first")
    return When("channels_last_or_3d", vector, "reciprocal_zero_point_first")


PYTORCH_CANNOT_SPELL = ("uneven_padding", "dilation", "requantization", "int16")
_PYTORCH_CHECKS = (*PYTORCH_CANNOT_SPELL, "pad_over_half_kernel")
_PYTORCH_REFUSES = When(
    "quantized",
    (*_PYTORCH_CHECKS, "negative_size"),
    (*_PYTORCH_CHECKS, "no_output", "kernel_over_3d_input"),
)

PYTORCH = Dialect(
    "pytorch",
    "Float, and the x86, fbgemm and onednn engines with 16 lanes (AVX-512).",
    "PyTorch 2.13.0",
    "recorded",
    rounding=_pytorch_rounding(lanes=16),
    types=("float", "uint8", "int8"),
    refuses=_PYTORCH_REFUSES,
    not_modelled=("mixes_channels",),
)

PYTORCH_AVX2 = PYTORCH.replace(
    name="pytorch-avx2",
    summary="The same engines with 8 lanes (AVX2).",
    evidence="recorded",
    rounding=_pytorch_rounding(lanes=8),
)

PYTORCH_QNNPACK = PYTORCH.replace(
    name="pytorch-qnnpack",
    summary="The QNNPACK engine, which always divides by the full kernel.",
    evidence="recorded",
    padding_counts=When("qnnpack_runs", "always", "if_asked"),
    rounding=When("qnnpack_runs", "one_multiplier", PYTORCH.rounding),
    ignores=When("qnnpack_runs", ("divisor_override",), ()),
    types=("uint8", "int8", "float"),
    refuses=When("qnnpack_runs", (*_PYTORCH_CHECKS, "one_tap", "no_output"), PYTORCH.refuses),
    not_modelled=When("qnnpack_runs", (), PYTORCH.not_modelled),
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

_ONNXRUNTIME_REFUSES = ("divisor_override", "pad_reaches_kernel", "negative_size")

ONNXRUNTIME = Dialect(
    "onnxruntime",
    "Opset 19 and later: float, and QDQ without graph optimization.",
    "ONNX Runtime 1.32.0",
    "recorded",
    floor_size="toward_zero",
    same_padding="undilated",
    empty_window="zero",
    rounding="dequantized",
    types=("float", "uint8", "int8"),
    refuses=_ONNXRUNTIME_REFUSES,
)

_OPSET11_REFUSES = (*_ONNXRUNTIME_REFUSES, "dilation")

ONNXRUNTIME_OPSET11 = ONNXRUNTIME.replace(
    name="onnxruntime-opset11",
    summary="Opsets 11 to 18, float. Opset 11 was recorded.",
    evidence="recorded",
    overhang_counts=When("ceil_mode", "never", "with_padding"),
    types=("float",),
    refuses=When(
        "ceil_mode",
        When("padding_counted", _OPSET11_REFUSES, (*_OPSET11_REFUSES, "negative_same")),
        (*_OPSET11_REFUSES, "negative_same"),
    ),
)

_QLINEAR_REFUSES = (*_ONNXRUNTIME_REFUSES, "dilations_attribute")

ONNXRUNTIME_QLINEAR = ONNXRUNTIME.replace(
    name="onnxruntime-qlinear",
    summary="QLinearAveragePool, which an optimized QDQ graph becomes.",
    evidence="recorded",
    overhang_counts="with_padding",
    rounding=When("global", "one_multiplier", "dequantized_zero_point_first"),
    types=("uint8", "int8"),
    refuses=When("global", (*_QLINEAR_REFUSES, "factor_out_of_range"), _QLINEAR_REFUSES),
    not_modelled=When("global", (), ("crashes_when_empty", "overflows_int32")),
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

TVM = Dialect(
    "tvm",
    "Relax: float, and codes as plain integers with no scale or zero point.",
    "TVM 0.27.0.post1",
    "recorded",
    padding_fill="code_zero",
    empty_window="zero",
    accumulator=When("no_padded_copy", "input_type", "wide"),
    rounding="codes_toward_zero",
    refuses=("divisor_override", "requantization", "negative_size"),
)

TODAY = (
    PYTORCH,
    PYTORCH_AVX2,
    PYTORCH_QNNPACK,
    ONNX_REFERENCE,
    ONNXRUNTIME,
    ONNXRUNTIME_OPSET11,
    ONNXRUNTIME_QLINEAR,
    LITERT,
    OPENVINO,
    OPENVINO_CEIL_TORCH,
    TVM,
)
