"""OpenVINO on a quantized ONNX model, through its own importer."""

from qpool_viz._tools.live.question import Question
from qpool_viz.quant import Array

from .onnx import model
from .openvino import CORE, run
from .openvino import VERSION as VERSION


def imported(case: Question) -> Array:
    return run(CORE.read_model(model(case).SerializeToString()), case)
