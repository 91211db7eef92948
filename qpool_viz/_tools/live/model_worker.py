"""The child process that runs real runtimes, so that a crash costs one pool and not the scan.

It is started as a script, reads pickled requests from its parent, and imports nothing of ours.
"""

import os
import pickle
import sys
import tempfile
import warnings
from collections.abc import Callable
from functools import cache
from importlib import import_module
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any

import numpy as np

Run = Callable[[Any], Any]


def onnx(model: bytes, optimized: bool) -> Run:
    proto = import_module("onnx").load_from_string(model)
    is_quantized = any(node.op_type == "DequantizeLinear" for node in proto.graph.node)
    if is_quantized and proto.opset_import[0].version < 19:  # it has no earlier DequantizeLinear
        proto = import_module("onnx.version_converter").convert_version(proto, 19)
    evaluator = import_module("onnx.reference").ReferenceEvaluator(proto)
    return lambda x: evaluator.run(None, {"x": x})[0]


def onnxruntime(model: bytes, optimized: bool) -> Run:
    runtime = import_module("onnxruntime")
    options = runtime.SessionOptions()
    options.intra_op_num_threads = 1
    if not optimized:
        options.graph_optimization_level = runtime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = runtime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    return lambda x: session.run(None, {"x": x})[0]


@cache
def _openvino_core() -> Any:
    # Importing the converter would start its telemetry. An entry of None makes that import fail.
    sys.modules["openvino.tools.ovc"] = None  # type: ignore[assignment]
    return import_module("openvino").Core()


def openvino(model: bytes, optimized: bool) -> Run:
    settings = {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": 1}
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "pool.onnx")).write_bytes(model)
        compiled = _openvino_core().compile_model(path, "CPU", settings)
    return lambda x: compiled(x)[0]


def tvm(model: bytes, optimized: bool) -> Run:
    runtime, importer = import_module("tvm"), import_module("tvm.relax.frontend.onnx")
    module = importer.from_onnx(import_module("onnx").load_from_string(model))
    machine = runtime.relax.VirtualMachine(runtime.compile(module, target="llvm"), runtime.cpu())

    def run(x: Any) -> Any:
        y = machine["main"](runtime.runtime.tensor(x))
        return (y if hasattr(y, "numpy") else y[0]).numpy()

    return run


def litert(model: Any, optimized: bool) -> Run:
    runtime = import_module("ai_edge_litert.interpreter")
    kernels = "AUTO" if optimized else "BUILTIN_WITHOUT_DEFAULT_DELEGATES"
    interpreter = runtime.Interpreter(
        model_content=_one_operator("ai_edge_litert", *model),
        experimental_op_resolver_type=getattr(runtime.OpResolverType, kernels),
    )
    interpreter.allocate_tensors()

    def run(x: Any) -> Any:
        interpreter.set_tensor(0, x)
        interpreter.invoke()
        return interpreter.get_tensor(1)

    return run


def tflite_micro(model: Any, optimized: bool) -> Run:
    runtime = import_module("tflite_micro.python.tflite_micro.runtime")
    content = _one_operator("tflite_micro.tensorflow.lite.micro.python", *model)
    interpreter = runtime.Interpreter.from_bytes(content, arena_size=2**27)

    def run(x: Any) -> Any:
        interpreter.set_input(x, 0)
        interpreter.invoke()
        return interpreter.get_output(0)

    return run


def _one_operator(package: str, source: Any, shapes: Any) -> bytes:
    """Cut a LiteRT model down to one operator, whose input is tensor 0 and output tensor 1."""
    content, graph_index, index = source
    model = import_module(f"{package}.schema_py_generated").ModelT.InitFromPackedBuf(content, 0)
    graph = model.subgraphs[graph_index]
    operator = graph.operators[index]
    x, *constants = operator.inputs
    graph.tensors = [graph.tensors[i] for i in (x, operator.outputs[0], *constants)]
    model.buffers = [model.buffers[0], *(model.buffers[t.buffer] for t in graph.tensors[2:])]
    for buffer in model.buffers:
        if buffer.offset > 1:  # stored after the tables, as in a large model
            buffer.data, buffer.offset = list(content[buffer.offset :][: buffer.size]), 0
    for number, tensor in enumerate(graph.tensors):
        tensor.buffer = max(0, number - 1)
    for tensor, shape in zip(graph.tensors, shapes, strict=False):
        tensor.shape, tensor.shapeSignature = shape, None
    operator.inputs, operator.outputs = [0, *range(2, len(graph.tensors))], [1]
    model.operatorCodes, operator.opcodeIndex = [model.operatorCodes[operator.opcodeIndex]], 0
    graph.inputs, graph.outputs, graph.operators = [0], [1], [operator]
    model.subgraphs, model.signatureDefs, model.metadata = [graph], None, None
    builder = import_module("flatbuffers").Builder()
    builder.Finish(model.Pack(builder), file_identifier=b"TFL3")
    return bytes(builder.Output())


def _torch_module(source: Any) -> Any:
    torch = import_module("torch")
    name, args, kwargs, has_batch = source
    space, op, overload = name.split(".")
    operator = getattr(getattr(getattr(torch.ops, space), op), overload)

    def forward(_: Any, x: Any) -> Any:
        y = operator(x if has_batch else x[0], *args, **kwargs)
        y = y[0] if isinstance(y, tuple) else y
        return y if has_batch else y[None]

    return type("OnePool", (torch.nn.Module,), {"forward": forward})().eval()


def pytorch(model: Any, optimized: bool) -> Run:
    torch, module = import_module("torch"), _torch_module(model[0])

    def run(x: Any) -> Any:
        if model[1] is None:
            return module(torch.from_numpy(x)).numpy()
        codes = torch._make_per_tensor_quantized_tensor(torch.from_numpy(x), *model[1])
        return module(codes).int_repr().numpy()

    return run


def export(model: Any, optimized: bool) -> Run:
    """Export one PyTorch pool. The result of a run is the bytes of the ONNX model."""
    torch, module = import_module("torch"), _torch_module(model[0])
    import_module("onnxscript")

    def run(x: Any) -> Any:
        program = torch.onnx.export(module, (torch.from_numpy(x),), verbose=False)
        return np.frombuffer(program.model_proto.SerializeToString(), np.uint8)

    return run


def answer(engine: str, model: Any, inputs: list[Any], optimized: bool) -> dict[str, Any]:
    try:
        run = globals()[engine](model, optimized)
        found: dict[str, Any] = {"outputs": [np.array(run(x)) for x in inputs]}
    except ImportError as error:
        return {"missing": f"{error.name or engine} is not installed"}
    except Exception as error:  # each runtime refuses with types of its own
        found = {"refused": " ".join(str(error).split())[-200:] or type(error).__name__}
    return found | {"version": _version(engine)}


@cache
def _version(engine: str) -> str:
    package = {"litert": "ai-edge-litert", "pytorch": "torch", "tvm": "apache-tvm"}
    try:
        return version(package.get(engine, engine))
    except PackageNotFoundError:  # a build under another name, such as onnxruntime-gpu
        return ""


def main() -> None:
    # Runtimes print from native code, so the answers get stdout to themselves.
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    warnings.simplefilter("ignore")
    while sys.stdin.buffer.peek(1):  # type: ignore[union-attr]
        pickle.dump(answer(*pickle.load(sys.stdin.buffer)), answers)
        answers.flush()


if __name__ == "__main__":
    main()
