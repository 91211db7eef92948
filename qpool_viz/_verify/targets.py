"""Which real code each of today's dialects stands for, and what to ask it."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from qpool_viz._analysis.cases.generator import Menu

# Runtime: the module to import.
RUNTIMES = {
    "pytorch": "torch",
    "onnx": "onnx",
    "onnxruntime": "onnxruntime",
    "litert": "ai_edge_litert",
    "openvino": "openvino",
    "tvm": "tvm",
}


@dataclass(frozen=True)
class Target:
    runtime: str
    adapter: str  # a function in the runtime's module under adapters/
    menu: Menu
    environment: Mapping[str, str] = field(default_factory=dict)


_BYTES = ("uint8", "int8")
_FLOAT_AND_BYTES = ("float32", *_BYTES)
_TORCH = Menu(
    _FLOAT_AND_BYTES, channels_last=0.5, auto_pad=0.1, uneven=0.01, dilation=0.02, override=0.2
)
_LITERT = Menu(
    (*_FLOAT_AND_BYTES, "int16"),
    ranks=(1, 2, 2),
    channels_last=0.9,
    auto_pad=0.7,
    dilation=0.02,
    counted=0.15,
    requantize=0.2,
)

TARGETS = {
    "pytorch": Target("pytorch", "x86", _TORCH),
    "pytorch-avx2": Target("pytorch", "x86", _TORCH, {"ATEN_CPU_CAPABILITY": "avx2"}),
    "pytorch-qnnpack": Target("pytorch", "qnnpack", replace(_TORCH, dtypes=("uint8", *_BYTES))),
    "onnx-reference": Target("onnx", "reference", Menu()),
    "onnxruntime": Target("onnxruntime", "opset22", Menu(_FLOAT_AND_BYTES, requantize=0.5)),
    "onnxruntime-opset11": Target("onnxruntime", "opset11", Menu(dilation=0.03)),
    "onnxruntime-qlinear": Target(
        "onnxruntime", "qlinear", Menu(_BYTES, channels_last=0.4, dilation=0.03, requantize=0.5)
    ),
    "litert": Target("litert", "builtin", _LITERT),
    "openvino": Target("openvino", "ceil", Menu()),
    "openvino-ceil-torch": Target("openvino", "ceil_torch", Menu()),
    "tvm": Target("tvm", "relax_llvm", Menu((*_FLOAT_AND_BYTES, "int16"))),
}
