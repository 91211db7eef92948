"""TOSA's reference model, on a graph of one pool."""

import numpy as np
from tosa_tools import tosa_reference_model as reference_model
from tosa_tools import tosa_serializer as tosa

from qpool_viz._tools.live.question import Question, Unsupported
from qpool_viz.quant import Array

_TYPES = {"float32": tosa.DType.FP32, "int8": tosa.DType.INT8, "int16": tosa.DType.INT16}


def reference(case: Question) -> Array:
    x = case.images
    if case.is_dilated or x.dtype.name not in _TYPES:
        raise Unsupported("dilation or uint8")
    element = _TYPES[x.dtype.name]
    shape = [len(x), *[1, *case.per_axis("outputs")][-2:], x.shape[-1]]
    graph = tosa.TosaSerializer("")
    graph.addInputTensor(tosa.TosaSerializerTensor("x", x.shape, element))
    inputs = ["x"]
    kernel, stride = ([1, *case.per_axis(field)][-2:] for field in ("kernel", "stride"))
    pads = [pad for pair in [(0, 0), *case.pads][-2:] for pad in pair]
    settings = tosa.TosaSerializerAttribute()
    if case.layer.kind == "max":
        if case.layer.requantizes:
            raise Unsupported("an output quantization")
        operator = tosa.Op.MAX_POOL2D
        settings.MaxPool2dAttribute(kernel, stride, pads, tosa.NanPropagationMode.PROPAGATE)
    else:
        _check_average(case)
        operator = tosa.Op.AVG_POOL2D
        settings.AvgPool2dAttribute(
            kernel, stride, pads, tosa.DType.INT32 if case.quant else element
        )
        for quant in (case.quant, case.out_quant):
            zero_point = np.array([quant.zero_point if quant else 0], x.dtype)
            inputs.append(graph.addConst([1], element, zero_point).name)
    if case.clip:
        pooled = [graph.addIntermediate(shape, element).name]
        graph.addOperator(operator, inputs, pooled, settings)
        operator, inputs, settings = tosa.Op.CLAMP, pooled, tosa.TosaSerializerAttribute()
        low, high = (list(np.array(end, x.dtype).tobytes()) for end in case.bounds)
        settings.ClampAttribute(low, high, tosa.NanPropagationMode.PROPAGATE)
    graph.addOperator(operator, inputs, [graph.addOutput(shape, element).name], settings)
    outputs, status = reference_model.run(graph.serialize(), [x])
    if status != reference_model.GraphStatus.TOSA_VALID:
        raise ValueError(status.name)
    return case.to_planes(outputs[0].view(x.dtype).reshape(shape))


def _check_average(case: Question) -> None:
    if case.quant and case.out_quant and case.quant.scale != case.out_quant.scale:
        raise Unsupported("an output scale")
    uncounted = case.layer.replace(pool=case.pool.replace(count_include_pad=False))
    if not Question.of(case.x, uncounted, case.dialect).reads_like(case):
        raise Unsupported("counted padding")
