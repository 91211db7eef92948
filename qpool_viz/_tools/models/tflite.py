"""Find the pools of a LiteRT model."""

import os
import struct
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import tflite
from flatbuffers.number_types import Int32Flags

from qpool_viz.errors import PoolError, unknown
from qpool_viz.pools import AdaptivePool, AnyPool, MaxPool, Pool
from qpool_viz.quant import Quant

from .node import PoolNode
from .reading import COMPUTED_AXES, given_sizes, layout_of_reduction


def _names(enumeration: type) -> dict[int, str]:
    return {code: name for name, code in vars(enumeration).items() if name.isupper()}


_OPS, _TYPES = _names(tflite.BuiltinOperator), _names(tflite.TensorType)
_ACTIVATIONS = _names(tflite.ActivationFunctionType)
_CLIPS = {"NONE": None, "RELU": (0, None), "RELU6": (0, 6), "RELU_N1_TO_1": (-1, 1)}
_REDUCTIONS: dict[str, AnyPool] = {"MEAN": AdaptivePool(1), "REDUCE_MAX": MaxPool(1)}
_BUILTIN_CODE_SLOT = 10


def find_pools(source: str | os.PathLike[str], shapes: Mapping[str, Any]) -> list[PoolNode]:
    content = Path(source).expanduser().read_bytes()
    try:
        model = tflite.Model.GetRootAs(content)
        if not model.SubgraphsLength():
            raise IndexError("it has no graph")
        for buffer in map(model.Buffers, range(model.BuffersLength())):
            _data(buffer)  # fails if the file ends inside the weights
        resized = _is_resized(model.Subgraphs(0), shapes)
        return list(_pools(model, content, resized))
    except PoolError:
        raise
    except (
        struct.error,
        LookupError,
        ValueError,
        TypeError,
        AttributeError,
        OverflowError,
    ) as error:
        raise PoolError(f"{os.fspath(source)!r} is truncated or damaged: {error}.") from error


def _is_resized(graph: Any, shapes: Mapping[str, Any]) -> bool:
    """Check the user's shapes, and return whether one changes more than the batch."""
    tensors = [graph.Tensors(graph.Inputs(i)) for i in range(graph.InputsLength())]
    inputs = {_text(tensor.Name()): _shape(tensor, resized=False) for tensor in tensors}
    for name in shapes.keys() - inputs.keys():
        raise unknown("input", name, map(repr, inputs))
    return any(tuple(given_sizes(n, shape))[1:] != inputs[n][1:] for n, shape in shapes.items())


def _pools(model: Any, content: bytes, resized: bool) -> Iterator[PoolNode]:
    for graph_index in range(model.SubgraphsLength()):
        graph = model.Subgraphs(graph_index)
        for index in range(graph.OperatorsLength()):
            operator = graph.Operators(index)
            op = _operator_name(model.OperatorCodes(operator.OpcodeIndex()))
            is_pool = "POOL" in op.upper() or op.endswith("REDUCE_WINDOW") or op in _REDUCTIONS
            if is_pool and (node := _read(model, graph, operator, op, resized)):
                path = (_text(graph.Name()) or f"subgraph {graph_index}") if graph_index else ""
                yield node.replace(graph=path, source=(content, graph_index, index))


def _operator_name(code: Any) -> str:
    """LiteRT takes the larger of two fields. `BuiltinCode()` hides a small number in the newer."""
    newer = code._tab.GetSlot(_BUILTIN_CODE_SLOT, 0, Int32Flags)
    name = _OPS.get(max(newer, code.DeprecatedBuiltinCode()), "")
    return _text(code.CustomCode()) if name == "CUSTOM" else name


def _read(model: Any, graph: Any, operator: Any, op: str, resized: bool) -> PoolNode | None:
    x, y = graph.Tensors(operator.Inputs(0)), graph.Tensors(operator.Outputs(0))
    shape, dtype = _shape(x, resized), _TYPES.get(x.Type(), "unknown").lower()
    layout, pool, obstacle, keeps_axes = "NHWC", None, f"the operator {op} is not modelled", True
    if op in _REDUCTIONS:
        stated = _constant(model, graph.Tensors(operator.Inputs(1)))
        axes = list(range(1, len(shape) - 1)) if stated is None else stated  # they may be spatial
        found = layout_of_reduction(axes, len(shape)) or ""
        if len(shape) == 3 and axes == [1]:  # Keras's GlobalAveragePooling1D
            found = "NWC"
        if not found:
            return None
        layout = found
        pool, obstacle = (None, COMPUTED_AXES) if stated is None else (_REDUCTIONS[op], "")
        keeps_axes = bool(operator.BuiltinOptions() and _options(operator, "Reducer").KeepDims())
    elif op in ("AVERAGE_POOL_2D", "MAX_POOL_2D"):
        pool, obstacle = _sliding(_options(operator, "Pool2D"), op)
    quant, out_quant = _quant(x), _quant(y)
    if (
        pool
        and "int" in dtype
        and not (quant and out_quant and dtype in ("uint8", "int8", "int16"))
    ):
        pool, obstacle = None, f"{dtype} values without one scale and zero point are not modelled"
    node = PoolNode(
        _text(y.Name()) or op,
        "tflite",
        op,
        shape if len(shape) == len(layout) else None,
        layout,
        pool,
        dtype,
        quant,
        out_quant,
        is_global=op in _REDUCTIONS,
        keeps_axes=keeps_axes,
        obstacle=obstacle,
    )
    return node.resized(node.spatial) if node.is_global and node.is_sized else node


def _constant(model: Any, tensor: Any) -> list[int] | None:
    data, dtype = _data(model.Buffers(tensor.Buffer())), _TYPES[tensor.Type()].lower()
    return None if data is None else list(np.frombuffer(data, dtype))


def _data(buffer: Any) -> Any:
    """Return a buffer's bytes, if it has any. A large model stores them by offset in the file."""
    if buffer.Offset() > 1:  # 1 is a placeholder
        return np.frombuffer(buffer._tab.Bytes, np.uint8, buffer.Size(), buffer.Offset())
    return buffer.DataAsNumpy() if buffer.DataLength() else None


def _options(operator: Any, kind: str) -> Any:
    options, table = getattr(tflite, f"{kind}Options")(), operator.BuiltinOptions()
    options.Init(table.Bytes, table.Pos)
    return options


def _sliding(options: Any, op: str) -> tuple[AnyPool | None, str]:
    activation = _ACTIVATIONS.get(options.FusedActivationFunction())
    if activation not in _CLIPS:
        return None, f"the fused activation {activation} is not modelled"
    kernel = options.FilterHeight(), options.FilterWidth()
    stride = options.StrideH(), options.StrideW()
    padding = "same" if options.Padding() == tflite.Padding.SAME else "valid"
    if op == "MAX_POOL_2D":
        return MaxPool(kernel, stride, padding, clip=_CLIPS[activation]), ""
    return Pool(kernel, stride, padding, count_include_pad=False, clip=_CLIPS[activation]), ""


def _shape(tensor: Any, resized: bool) -> tuple[int | None, ...]:
    """Read a shape. The file has none for a resized input, so the spatial sizes become unknown."""
    has_signature = tensor.ShapeSignatureLength()
    size = tensor.ShapeSignature if has_signature else tensor.Shape
    sizes = [size(i) for i in range(has_signature or tensor.ShapeLength())]
    return tuple(
        None if n < 1 or (resized and 0 < i < len(sizes) - 1) else n for i, n in enumerate(sizes)
    )


def _quant(tensor: Any) -> Quant | None:
    found = tensor.Quantization()
    if not found or found.ScaleLength() != 1 or "FLOAT" in _TYPES.get(tensor.Type(), ""):
        return None
    return Quant(found.Scale(0), found.ZeroPoint(0) if found.ZeroPointLength() else 0)


def _text(name: bytes | None) -> str:
    return (name or b"").decode(errors="replace")
