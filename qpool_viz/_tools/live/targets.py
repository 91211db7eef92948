"""Which real code each current dialect stands for, and what to ask it."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from qpool_viz._tools.outputs.cases.generator import Menu

# For each runtime, the module that shows it is installed.
RUNTIMES = {
    "pytorch": "torch",
    "onnx": "onnx",
    "onnxruntime": "onnxruntime",
    "litert": "ai_edge_litert",
    "tflite-micro": "tflite_micro",
    "openvino": "openvino",
    "tvm": "tvm",
    "tosa": "tosa_tools",
    "tensorflow": "tensorflow",
    "flax": "flax",
}


@dataclass(frozen=True)
class Target:
    runtime: str
    adapter: str  # a module under adapters/, and a function in it
    menu: Menu  # its kinds are the dialect's
    environment: Mapping[str, str] = field(default_factory=dict)
    needs: str = ""  # the runtime whose package builds the model, if that is another one


_BYTES = ("uint8", "int8")
_FLOAT_AND_BYTES = ("float32", *_BYTES)
_FLOAT = Menu(clip=0.15)
_ONNX = replace(_FLOAT, global_pool=0.95, requantize=0.5)
_TORCH = replace(
    _FLOAT,
    dtypes=_FLOAT_AND_BYTES,
    channels_last=0.5,
    auto_pad=0.1,
    uneven=0.01,
    dilation=0.1,
    override=0.2,
)
_SAME_OR_VALID = replace(
    _FLOAT, channels_last=0.9, auto_pad=0.8, dilation=0.02, counted=0.1, ceil=0.1, global_pool=0.95
)
_LITERT = replace(
    _SAME_OR_VALID,
    dtypes=("float32", *_FLOAT_AND_BYTES, "int16"),
    ranks=(1, 1, 2, 2, 2, 2, 2, 2, 3),
    requantize=0.3,
    clip=0.3,
    symmetric=0.9,
)
_MICRO = replace(_LITERT, dtypes=("uint8", *("float32", "int8", "int8", "int16") * 3))

TARGETS = {
    "pytorch": Target("pytorch", "pytorch.x86", _TORCH),
    "pytorch-avx2": Target("pytorch", "pytorch.x86", _TORCH, {"ATEN_CPU_CAPABILITY": "avx2"}),
    "pytorch-qnnpack": Target(
        "pytorch", "pytorch.qnnpack", replace(_TORCH, dtypes=("uint8", *_BYTES), dilation=0.25)
    ),
    "onnx-reference": Target("onnx", "onnx.reference", _ONNX),
    "onnxruntime": Target(
        "onnxruntime", "onnx.opset22", replace(_ONNX, dtypes=_FLOAT_AND_BYTES), needs="onnx"
    ),
    "onnxruntime-opset11": Target(
        "onnxruntime", "onnx.opset11", replace(_ONNX, dilation=0.1), needs="onnx"
    ),
    "onnxruntime-qlinear": Target(
        "onnxruntime",
        "onnx.qlinear",
        replace(_ONNX, dtypes=_BYTES, channels_last=0.4, dilation=0.1),
        needs="onnx",
    ),
    "litert": Target("litert", "litert.builtin", _LITERT),
    "litert-xnnpack": Target("litert", "litert.xnnpack", _LITERT),
    "tflite-micro": Target("tflite-micro", "litert.micro", _MICRO, needs="litert"),
    "openvino": Target("openvino", "openvino.ceil", _FLOAT),
    "openvino-ceil-torch": Target("openvino", "openvino.ceil_torch", _FLOAT),
    "openvino-qdq": Target(
        "openvino", "onnx.openvino", replace(_ONNX, dtypes=_BYTES), needs="onnx"
    ),
    "tvm": Target("tvm", "tvm.relax_llvm", replace(_FLOAT, dtypes=(*_FLOAT_AND_BYTES, "int16"))),
    # At each refusal, the reference model starts gdb for a backtrace if it can find it.
    "tosa": Target("tosa", "tosa.reference", replace(_MICRO, requantize=0.1), {"PATH": os.devnull}),
    # On some Intel processors, TensorFlow would otherwise hand its pools to oneDNN.
    "tensorflow": Target(
        "tensorflow", "tensorflow.eager", _SAME_OR_VALID, {"TF_ENABLE_ONEDNN_OPTS": "0"}
    ),
    "flax": Target(
        "flax",
        "flax.eager",
        replace(_SAME_OR_VALID, auto_pad=0.4, counted=0.5),
        {"JAX_PLATFORMS": "cpu"},
    ),
}
