"""LiteRT's builtin AVERAGE_POOL_2D, in a model of that one operator."""

from dataclasses import replace
from importlib.metadata import version
from typing import Any

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType

from qpool_viz._core.inputs import Array
from qpool_viz._core.plan import plan_shapes
from qpool_viz._core.quant import Quant
from qpool_viz._runtimes.catalogue import IDEAL
from qpool_viz._verify.case import CannotSpell, Question

VERSION = version("ai-edge-litert")


def builtin(case: Question) -> Array:
    x = np.moveaxis(case.planes, 1, -1)
    if case.layer.rank == 1:
        x = x[:, None]
    interpreter = Interpreter(
        model_content=_model(case, x),
        experimental_op_resolver_type=OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES,
    )
    interpreter.allocate_tensors()
    interpreter.set_tensor(0, np.ascontiguousarray(x))
    interpreter.invoke()
    y = interpreter.get_tensor(1)
    return np.asarray(np.moveaxis(y[:, 0] if case.layer.rank == 1 else y, -1, 1))


def _padding(case: Question) -> Any:
    """Choose the mode whose ideal windows and divisors are those that the case asks for."""
    asked = plan_shapes(case.layer, IDEAL)
    for mode in ("same", "valid"):
        pool = case.layer.pool.replace(padding=mode, ceil_mode=False, count_include_pad=False)
        named = plan_shapes(replace(case.layer, pool=pool), IDEAL)
        if np.array_equal(asked.divisors(), named.divisors()) and all(
            np.array_equal(a.counts.first_sample, b.counts.first_sample)
            and np.array_equal(a.counts.samples, b.counts.samples)
            for a, b in zip(asked.axes, named.axes, strict=True)
        ):
            return getattr(schema.Padding, mode.upper())
    raise CannotSpell("windows or divisors that neither SAME nor VALID gives")


def _model(case: Question, x: Array) -> bytes:
    if case.is_dilated:
        raise CannotSpell("dilation")
    options = schema.Pool2DOptionsT(padding=_padding(case))
    options.filterHeight, options.filterWidth = [1, *case.per_axis("kernel")][-2:]
    options.strideH, options.strideW = [1, *case.per_axis("stride")][-2:]
    operator = schema.OperatorT(
        inputs=[0],
        outputs=[1],
        builtinOptionsType=schema.BuiltinOptions.Pool2DOptions,
        builtinOptions=options,
    )
    tensors = [_tensor(x, case.layer.quant), _tensor(x, case.layer.out_quant)]
    code = schema.BuiltinOperator.AVERAGE_POOL_2D
    model = schema.ModelT(
        version=3,
        operatorCodes=[schema.OperatorCodeT(deprecatedBuiltinCode=code, builtinCode=code)],
        subgraphs=[schema.SubGraphT(tensors, inputs=[0], outputs=[1], operators=[operator])],
        buffers=[schema.BufferT()],
    )
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), file_identifier=b"TFL3")
    return bytes(builder.Output())


def _tensor(like: Array, quant: Quant | None) -> Any:
    """Describe a tensor. The interpreter resizes the output itself."""
    return schema.TensorT(
        shape=list(like.shape),
        type=getattr(schema.TensorType, like.dtype.name.upper()),
        quantization=quant
        and schema.QuantizationParametersT(scale=[quant.scale], zeroPoint=[quant.zero_point]),
    )
