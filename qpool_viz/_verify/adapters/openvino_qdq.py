"""OpenVINO on a quantized ONNX model, through its own importer."""

from qpool_viz._core.inputs import Array
from qpool_viz._verify.question import Question

from .onnx import model
from .openvino import CORE, run
from .openvino import VERSION as VERSION


def imported(case: Question) -> Array:
    return run(CORE.read_model(model(case).SerializeToString()), case)
