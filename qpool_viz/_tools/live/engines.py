"""Load a model on a real runtime, for `verify` and `scan`. Only a child process calls these.

Each engine takes a model, and whether to optimize it, and returns a function from input to output.
"""

import sys
import tempfile
from collections.abc import Callable
from functools import cache
from importlib import import_module
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any

import numpy as np

Run = Callable[[Any], Any]


def onnx(model: bytes, optimized: bool = True) -> Run:
    proto = import_module("onnx").load_from_string(model)
    is_quantized = any(node.op_type == "DequantizeLinear" for node in proto.graph.node)
    if is_quantized and proto.opset_import[0].version < 19:  # it has no earlier DequantizeLinear
        proto = import_module("onnx.version_converter").convert_version(proto, 19)
    evaluator = import_module("onnx.reference").ReferenceEvaluator(proto)
    return lambda x: evaluator.run(None, {"x": x})[0]


def onnxruntime(model: bytes, optimized: bool = True) -> Run:
    runtime = import_module("onnxruntime")
    options = runtime.SessionOptions()
    options.intra_op_num_threads = 1
    if not optimized:
        options.graph_optimization_level = runtime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = runtime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    return lambda x: session.run(None, {"x": x})[0]


@cache
def _openvino_core() -> Any:
    return import_module("openvino").Core()


def openvino(model: Any, optimized: bool = True) -> Run:
    """Take the bytes of an ONNX file, or OpenVINO's own model."""
    settings = {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": 1}
    with tempfile.TemporaryDirectory() as folder:
        if isinstance(model, bytes):
            (path := Path(folder, "pool.onnx")).write_bytes(model)
            model = path
        compiled = _openvino_core().compile_model(model, "CPU", settings)
    return lambda x: compiled(x)[0]


def tvm(model: Any, optimized: bool = True) -> Run:
    """Take the bytes of an ONNX file, or a Relax module."""
    runtime = import_module("tvm")
    if isinstance(model, bytes):
        importer = import_module("tvm.relax.frontend.onnx")
        model = importer.from_onnx(import_module("onnx").load_from_string(model))
    machine = runtime.relax.VirtualMachine(runtime.compile(model, target="llvm"), runtime.cpu())

    def run(x: Any) -> Any:
        y = machine["main"](runtime.runtime.tensor(x))
        return (y if hasattr(y, "numpy") else y[0]).numpy()

    return run


def litert(model: Any, optimized: bool = True) -> Run:
    runtime = import_module("ai_edge_litert.interpreter")
    kernels = "AUTO" if optimized else "BUILTIN_WITHOUT_DEFAULT_DELEGATES"
    interpreter = runtime.Interpreter(
        model_content=_flatbuffer("ai_edge_litert", model),
        experimental_op_resolver_type=getattr(runtime.OpResolverType, kernels),
    )
    interpreter.allocate_tensors()

    def run(x: Any) -> Any:
        interpreter.set_tensor(0, x)
        interpreter.invoke()
        return interpreter.get_tensor(1)

    return run


def tflite_micro(model: Any, optimized: bool = True) -> Run:
    runtime = import_module("tflite_micro.python.tflite_micro.runtime")
    content = _flatbuffer("tflite_micro.tensorflow.lite.micro.python", model)
    interpreter = runtime.Interpreter.from_bytes(content, arena_size=2**27)

    def run(x: Any) -> Any:
        interpreter.set_input(x, 0)
        interpreter.invoke()
        return interpreter.get_output(0)

    return run


def _flatbuffer(package: str, source: Any) -> bytes:
    """Return a model whose input is tensor 0 and whose output is tensor 1.

    The source is such a model, or a file with the place and the shapes of an operator to cut out.
    """
    if isinstance(source, bytes):
        return source
    content, graph_index, index, shapes = source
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


def pytorch(model: Any, optimized: bool = True) -> Run:
    torch, module = import_module("torch"), _torch_module(model[0])

    def run(x: Any) -> Any:
        if model[1] is None:
            return module(torch.from_numpy(x)).numpy()
        codes = torch._make_per_tensor_quantized_tensor(torch.from_numpy(x), *model[1])
        return module(codes).int_repr().numpy()

    return run


def export(model: Any, optimized: bool = True) -> Run:
    """Export one PyTorch pool. The result of a run is the bytes of the ONNX model."""
    torch, module = import_module("torch"), _torch_module(model[0])
    import_module("onnxscript")

    def run(x: Any) -> Any:
        program = torch.onnx.export(module, (torch.from_numpy(x),), verbose=False)
        return np.frombuffer(program.model_proto.SerializeToString(), np.uint8)

    return run


def answer(engine: str, model: Any, inputs: list[Any], optimized: bool = True) -> dict[str, Any]:
    """Return the runtime's `outputs` and `version`, or why it `refused` or is `missing`."""
    try:
        run = globals()[engine](model, optimized)
        found: dict[str, Any] = {"outputs": [np.array(run(x)) for x in inputs]}
    except ImportError as error:
        return {"missing": f"{error.name or engine} is not installed"}
    except Exception as error:  # each runtime refuses with types of its own
        found = {"refused": " ".join(str(error).split())[-200:] or type(error).__name__}
    return found | {"version": release(engine)}


def release(runtime: str) -> str:
    packages = {
        "litert": "ai-edge-litert",
        "pytorch": "torch",
        "tvm": "apache-tvm",
        "tosa": "tosa-tools",
    }
    try:
        return version(packages.get(runtime, runtime))
    except PackageNotFoundError:  # a build under another name, such as onnxruntime-gpu
        return str(getattr(sys.modules.get(runtime), "__version__", ""))
