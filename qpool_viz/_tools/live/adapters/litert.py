"""LiteRT's interpreter, with its builtin kernels alone or with XNNPACK, as by default."""

from importlib.metadata import version

from ai_edge_litert.interpreter import Interpreter, OpResolverType

from qpool_viz._tools.live.question import Question
from qpool_viz.quant import Array

from .flatbuffer import model, model_input

VERSION = version("ai-edge-litert")


def builtin(case: Question) -> Array:
    return _run(case, OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES)


def xnnpack(case: Question) -> Array:
    return _run(case, OpResolverType.AUTO)


def _run(case: Question, kernels: OpResolverType) -> Array:
    interpreter = Interpreter(model_content=model(case), experimental_op_resolver_type=kernels)
    interpreter.allocate_tensors()
    interpreter.set_tensor(0, model_input(case))
    interpreter.invoke()
    return case.to_planes(interpreter.get_tensor(1))
