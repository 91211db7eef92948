"""The production kernels, each set up on one thread so that only the pooling is left to time.

A peer is a function of a case and its input. It returns a call that pools, and a
function that turns the call's result into an array in the case's layout; or None, if it has no
kernel for the case.
"""

import importlib.util
import os
import sys
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .cases import Case

Array = NDArray[Any]
Ready = tuple[Callable[[], Any], Callable[[Any], Array]]
Peer = Callable[[Case, Array], Ready | None]

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
# Importing OpenVINO's converter starts its telemetry. None makes that import fail, harmlessly.
sys.modules["openvino.tools.ovc"] = None  # type: ignore[assignment]
# Idle workers that spin would take a core from whichever kernel is timed next.
os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")


def pytorch(engine: str, case: Case, x: Array) -> Ready | None:
    import torch

    if engine not in torch.backends.quantized.supported_engines:
        return None
    if engine == "qnnpack" and (case.dtype != "uint8" or case.rank != 2):
        return None  # it would fall back on the other engine's kernel
    torch.set_num_threads(1)
    tensor = torch.from_numpy(x)
    if case.quant:
        with warnings.catch_warnings(action="ignore"):  # quantized tensors are deprecated
            tensor = torch._make_per_tensor_quantized_tensor(
                tensor, case.quant.scale, case.quant.zero_point
            )
    tensor = tensor.permute(case.to_channels_first)
    name = {"average": "avg", "max": "max", "adaptive": "adaptive_avg"}[case.kind]
    pool = getattr(torch.nn.functional, f"{name}_pool{case.rank}d")
    window = [1] if case.kind == "adaptive" else [case.kernel, case.stride, case.padding]

    def call() -> Any:
        torch.backends.quantized.engine = engine
        return pool(tensor, *window)

    def read(y: Any) -> Array:
        planes = np.asarray(y.int_repr() if case.quant else y)
        return planes.transpose(case.from_channels_first)

    return call, read


def onnxruntime(case: Case, x: Array) -> Ready:
    import onnxruntime as ort
    from onnx import helper, numpy_helper

    window: dict[str, Any] = {
        "kernel_shape": [case.kernel] * case.rank,
        "strides": [case.stride] * case.rank,
        "pads": [case.padding] * 2 * case.rank,
    }
    if case.kind == "max":
        operator = "MaxPool"
    elif case.is_global:
        operator, window = "GlobalAveragePool", {}
    else:
        operator, window = "AveragePool", window | {"count_include_pad": 1}
    constants = []
    if case.quant and case.kind == "max" and case.channels_last:
        nodes = [helper.make_node("NhwcMaxPool", ["x"], ["y"], domain="com.microsoft", **window)]
    elif case.quant and case.kind != "max":
        constants = [
            numpy_helper.from_array(np.array(case.quant.scale, np.float32), "scale"),
            numpy_helper.from_array(np.array(case.quant.zero_point, x.dtype), "zero"),
        ]
        inputs = ["x", "scale", "zero", "scale", "zero"]
        window |= {"domain": "com.microsoft", "channels_last": int(case.channels_last)}
        nodes = [helper.make_node("QLinear" + operator, inputs, ["y"], **window)]
    elif case.channels_last:  # the optimizer folds these into its own change of layout
        nodes = [
            helper.make_node("Transpose", ["x"], ["planes"], perm=case.to_channels_first),
            helper.make_node(operator, ["planes"], ["means"], **window),
            helper.make_node("Transpose", ["means"], ["y"], perm=case.from_channels_first),
        ]
    else:
        nodes = [helper.make_node(operator, ["x"], ["y"], **window)]
    kind = helper.np_dtype_to_tensor_dtype(x.dtype)
    source = helper.make_tensor_value_info("x", kind, x.shape)
    result = helper.make_tensor_value_info("y", kind, None)
    # From opset 19 on, float AveragePool takes a slower kernel that also handles dilation.
    model = helper.make_model(
        helper.make_graph(nodes, "pool", [source], [result], constants),
        opset_imports=[helper.make_opsetid("", 17), helper.make_opsetid("com.microsoft", 1)],
        ir_version=9,
    )
    options = ort.SessionOptions()
    options.intra_op_num_threads = 1
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    session = ort.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
    return partial(session.run, None, {"x": x}), lambda outputs: np.asarray(outputs[0])


def litert(case: Case, x: Array) -> Ready | None:
    from ai_edge_litert.interpreter import Interpreter

    if case.rank != 2:
        return None
    interpreter = Interpreter(model_content=_litert_model(case), num_threads=1)
    interpreter.allocate_tensors()
    interpreter.set_tensor(interpreter.get_input_details()[0]["index"], x)
    output = interpreter.get_output_details()[0]["index"]
    return interpreter.invoke, lambda _: np.asarray(interpreter.get_tensor(output))


def _litert_model(case: Case) -> bytes:
    """LiteRT pools only NHWC and never counts padding, so it may need TRANSPOSE and PAD too."""
    import flatbuffers
    from ai_edge_litert import schema_py_generated as schema

    def make(kind: str, **fields: Any) -> Any:
        table = getattr(schema, kind + "T")()
        vars(table).update(fields)
        return table

    buffers, operators, codes = [make("Buffer")], [], []
    tensors: list[Any] = []

    def add_tensor(shape: Any) -> int:
        kind = getattr(schema.TensorType, case.dtype.upper())
        quant = case.quant and make(
            "QuantizationParameters", scale=[case.quant.scale], zeroPoint=[case.quant.zero_point]
        )
        tensors.append(make("Tensor", shape=list(shape), type=kind, quantization=quant))
        return len(tensors) - 1

    def add_operator(name: str, shape: Any, constant: Any = None, **options: Any) -> None:
        inputs = [len(tensors) - 1]
        if constant is not None:
            values = np.array(constant, np.int32)
            buffers.append(make("Buffer", data=np.frombuffer(values.tobytes(), np.uint8)))
            kind, index = schema.TensorType.INT32, len(buffers) - 1
            tensors.append(make("Tensor", shape=list(values.shape), type=kind, buffer=index))
            inputs.append(len(tensors) - 1)
        code = getattr(schema.BuiltinOperator, name)
        codes.append(make("OperatorCode", builtinCode=code, deprecatedBuiltinCode=code))
        wiring = {"opcodeIndex": len(operators), "inputs": inputs, "outputs": [add_tensor(shape)]}
        operators.append(make("Operator", **wiring, **options))

    batch, channels, height, width = case.shape
    pad = case.padding
    out = [(size + 2 * pad - case.kernel) // case.stride + 1 for size in (height, width)]
    add_tensor(case.stored_shape)
    if not case.channels_last:
        add_operator("TRANSPOSE", (batch, height, width, channels), (0, 2, 3, 1))
    if pad and case.kind != "max":
        padded = batch, height + 2 * pad, width + 2 * pad, channels
        add_operator("PAD", padded, [(0, 0), (pad, pad), (pad, pad), (0, 0)])
    window = make(
        "Pool2DOptions",
        padding=schema.Padding.SAME if pad and case.kind == "max" else schema.Padding.VALID,
        strideH=case.stride,
        strideW=case.stride,
        filterHeight=case.kernel,
        filterWidth=case.kernel,
    )
    name, axes, options = "MAX_POOL_2D" if case.kind == "max" else "AVERAGE_POOL_2D", None, "Pool2D"
    if case.kind == "adaptive":
        name, axes, options, window = (
            "MEAN",
            (1, 2),
            "Reducer",
            make("ReducerOptions", keepDims=True),
        )
    options_type = getattr(schema.BuiltinOptions, options + "Options")
    add_operator(
        name, (batch, *out, channels), axes, builtinOptionsType=options_type, builtinOptions=window
    )
    if not case.channels_last:
        add_operator("TRANSPOSE", (batch, channels, *out), (0, 3, 1, 2))
    ends = {"inputs": [0], "outputs": [len(tensors) - 1]}
    graph = make("SubGraph", tensors=tensors, operators=operators, **ends)
    model = make("Model", version=3, operatorCodes=codes, subgraphs=[graph], buffers=buffers)
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    return bytes(builder.Output())


def openvino(case: Case, x: Array) -> Ready:
    import openvino as ov
    import openvino.opset14 as ops

    node = source = ops.parameter(x.shape, x.dtype)
    if case.channels_last:
        node = ops.transpose(node, case.to_channels_first)
    rescales = case.quant and case.kind != "max"
    if rescales:  # the usual quantized graph, which OpenVINO turns into an integer kernel
        scale, zero_point = np.float32(case.quant.scale), np.float32(case.quant.zero_point)
        node = ops.multiply(ops.subtract(ops.convert(node, np.float32), zero_point), scale)
    strides, pads, kernel = ([n] * case.rank for n in (case.stride, case.padding, case.kernel))
    if case.kind == "max":
        node = ops.max_pool(node, strides, [1] * case.rank, pads, pads, kernel).output(0)
    else:
        node = ops.avg_pool(node, strides, pads, pads, kernel, exclude_pad=False)
    if rescales:
        codes = np.float32([np.iinfo(x.dtype).min, np.iinfo(x.dtype).max])
        node = ops.fake_quantize(node, *((codes - zero_point) * scale), *codes, 256)
        node = ops.convert(node, x.dtype)
    if case.channels_last:
        node = ops.transpose(node, case.from_channels_first)
    config = {
        "INFERENCE_NUM_THREADS": 1,
        "INFERENCE_PRECISION_HINT": "f32",
        "ENABLE_CPU_PINNING": False,
    }
    model = ov.Core().compile_model(ov.Model([node], [source]), "CPU", config)
    request = model.create_infer_request()
    request.set_input_tensor(ov.Tensor(x, shared_memory=True))
    call = partial(request.infer, share_outputs=True)
    return call, lambda outputs: np.asarray(outputs[0])


# Name: (the modules that it needs, its set-up).
_PEERS: dict[str, tuple[tuple[str, ...], Peer]] = {
    "PyTorch x86": (("torch",), partial(pytorch, "x86")),
    "QNNPACK": (("torch",), partial(pytorch, "qnnpack")),
    "ONNX Runtime": (("onnxruntime", "onnx"), onnxruntime),
    "LiteRT": (("ai_edge_litert",), litert),
    "OpenVINO": (("openvino",), openvino),
}
INSTALLED: dict[str, Peer] = {
    name: peer
    for name, (modules, peer) in _PEERS.items()
    if all(map(importlib.util.find_spec, modules))
}
