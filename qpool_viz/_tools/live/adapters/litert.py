"""A .tflite model of one pool, on LiteRT and TFLite Micro."""

from typing import Any

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema

from qpool_viz._tools.live import engines
from qpool_viz._tools.live.question import Question, Skipped
from qpool_viz.quant import Array, Quant

_ACTIVATIONS = {(0, None): "RELU", (0, 6): "RELU6", (-1, 1): "RELU_N1_TO_1", None: "NONE"}


def builtin(case: Question) -> Array:
    return case.to_planes(engines.litert(model(case), optimized=False)(model_input(case)))


def xnnpack(case: Question) -> Array:
    return case.to_planes(engines.litert(model(case))(model_input(case)))


def micro(case: Question) -> Array:
    return case.to_planes(engines.tflite_micro(model(case))(model_input(case)))


def model_input(case: Question) -> Array:
    """MEAN takes any number of axes, but the pools take only two."""
    return case.channels_last if case.layer.kind == "adaptive" else case.images


def model(case: Question) -> bytes:
    """Build the model. Tensor 0 is its input and tensor 1 its output."""
    x = model_input(case)
    sizes = [1, *(max(0, outputs) for outputs in case.per_axis("outputs"))][2 - x.ndim :]
    tensors = [
        _tensor(x.shape, x, case.quant),
        _tensor((len(x), *sizes, x.shape[-1]), x, case.out_quant),
    ]
    buffers = [schema.BufferT()]
    if case.layer.kind == "adaptive":
        name, operator = "MEAN", _mean(case)
        axes = np.arange(1, x.ndim - 1, dtype=np.int32)
        tensors.append(_tensor(axes.shape, axes, None, buffer=1))
        buffers.append(schema.BufferT(data=axes.view(np.uint8)))
    else:
        name, operator = f"{case.layer.kind.upper()}_POOL_2D", _pool(case)
    code = getattr(schema.BuiltinOperator, name)
    whole = schema.ModelT(
        version=3,
        operatorCodes=[schema.OperatorCodeT(deprecatedBuiltinCode=code, builtinCode=code)],
        subgraphs=[schema.SubGraphT(tensors, inputs=[0], outputs=[1], operators=[operator])],
        buffers=buffers,
    )
    builder = flatbuffers.Builder()
    builder.Finish(whole.Pack(builder), file_identifier=b"TFL3")
    return bytes(builder.Output())


def _mean(case: Question) -> Any:
    case.require_global()
    return schema.OperatorT(
        inputs=[0, 2],
        outputs=[1],
        builtinOptionsType=schema.BuiltinOptions.ReducerOptions,
        builtinOptions=schema.ReducerOptionsT(keepDims=True),
    )


def _pool(case: Question) -> Any:
    options = schema.Pool2DOptionsT(padding=getattr(schema.Padding, case.same_or_valid()))
    if case.clip not in _ACTIVATIONS:
        raise Skipped("a clip that is not RELU, RELU6 or RELU_N1_TO_1")
    activation = _ACTIVATIONS[case.clip]
    options.fusedActivationFunction = getattr(schema.ActivationFunctionType, activation)
    options.filterHeight, options.filterWidth = [1, *case.per_axis("kernel")][-2:]
    options.strideH, options.strideW = [1, *case.per_axis("stride")][-2:]
    return schema.OperatorT(
        inputs=[0],
        outputs=[1],
        builtinOptionsType=schema.BuiltinOptions.Pool2DOptions,
        builtinOptions=options,
    )


def _tensor(shape: tuple[int, ...], like: Array, quant: Quant | None, buffer: int = 0) -> Any:
    return schema.TensorT(
        shape=list(shape),
        type=getattr(schema.TensorType, like.dtype.name.upper()),
        buffer=buffer,
        quantization=quant
        and schema.QuantizationParametersT(scale=[quant.scale], zeroPoint=[quant.zero_point]),
    )
