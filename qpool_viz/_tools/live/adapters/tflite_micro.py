"""TFLite Micro's reference kernels, built for this machine."""

from importlib.metadata import version

from tflite_micro.python.tflite_micro.runtime import Interpreter

from qpool_viz._tools.live.question import Question
from qpool_viz.quant import Array

from .flatbuffer import model, model_input

VERSION = version("tflite-micro")
_ARENA_BYTES = 2**24


def reference(case: Question) -> Array:
    interpreter = Interpreter.from_bytes(model(case), arena_size=_ARENA_BYTES)
    interpreter.set_input(model_input(case), 0)
    interpreter.invoke()
    return case.to_planes(interpreter.get_output(0))
