"""Find the pools of an ONNX model."""

import dataclasses
from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any

import onnx

from qpool_viz._tools.models.node import Context, PoolNode, Shape
from qpool_viz._tools.models.reading import COMPUTED_AXES, layout_of_reduction
from qpool_viz.errors import PoolError
from qpool_viz.pools import AdaptivePool, AnyPool, MaxPool, Pool
from qpool_viz.quant import Quant

from .files import INLINED, inline_functions, open_model
from .graph import Scope, attribute, input_name, keep_small_constants, opset_of, scopes
from .shapes import TYPE_NAMES, Tensors
from .surroundings import (
    CHANGE_THE_SCALE,
    DEQUANTIZE,
    QUANTIZE,
    Neighbours,
    activation,
    is_zero_padded,
    neighbours,
    odd_fills,
    or_zero,
)

_SLIDING: dict[str, Any] = {"AveragePool": Pool, "QLinearAveragePool": Pool, "MaxPool": MaxPool}
_GLOBAL: dict[str, AnyPool] = {
    **dict.fromkeys(("GlobalAveragePool", "QLinearGlobalAveragePool"), AdaptivePool(1)),
    "GlobalMaxPool": MaxPool(1),
}
_REDUCTIONS: dict[str, AnyPool] = {"ReduceMean": AdaptivePool(1), "ReduceMax": MaxPool(1)}
_CODE_TYPES = ("uint8", "int8", "uint16", "int16")
_FUNCTION = "function "  # begins the path of a function that stays one


def find_pools(source: object, shapes: Mapping[str, Any]) -> list[PoolNode]:
    return pools_of(*open_model(source), shapes)


def pools_of(
    model: onnx.ModelProto, folder: Path | None, shapes: Mapping[str, Any]
) -> list[PoolNode]:
    """List a model's pools in graph order. This empties its weights."""
    try:
        keep_small_constants(model, folder)
        model = inline_functions(model, mark=True)
        tensors, opset = Tensors(model, shapes), opset_of(model)
        graphs = [*scopes(model.graph)]
        for function in model.functions:  # one whose opset is not the model's cannot be inlined
            graphs += scopes(onnx.GraphProto(node=function.node), _FUNCTION + function.name)
        ops = {node.op_type for scope in graphs for node in scope.graph.node}
        pooling = {op for op in ops if "Pool" in op or op in _REDUCTIONS}
        is_quantized = bool(ops & {QUANTIZE, DEQUANTIZE})
        found = (
            _read(neighbours(node, scope, is_quantized), tensors, opset)
            for scope in graphs
            for node in scope.graph.node
            if node.op_type in pooling
        )
        return [node.replace(ir_version=model.ir_version) for node in found if node]
    except (TypeError, UnicodeDecodeError) as error:
        # Protobuf parses names that are not text and attributes of any type. They fail on use.
        raise PoolError(f"The model is damaged: {error}.") from error


def _read(around: Neighbours, tensors: Tensors, opset: int) -> PoolNode | None:
    node, scope = around.pool, around.scope
    name, op = str(node.name or next(iter(node.output), "")), node.op_type
    shape = tensors.shape(scope, input_name(node, 0))
    if (layout := _layout(node, scope, shape)) is None:
        return None
    pool, obstacle = _settings(node, name)
    if pool and shape is not None and len(shape) != len(layout):
        raise PoolError(f"The pool {name!r} needs a {layout} input, but gets the shape {shape}.")
    if not 3 <= len(layout) <= 5:
        pool, obstacle = None, "it does not have one to three spatial axes"

    if _has_computed_axes(node, scope):
        pool, obstacle = None, COMPUTED_AXES

    holds_quant = op.startswith("QLinear")
    reader, writer = (node, node) if holds_quant else (around.reader, around.writer)
    dtype = _dtype(reader or node, scope, tensors)
    if op == "ReduceMean" and not reader and "int" in (dtype or ""):
        pool, obstacle = None, f"a mean of plain {dtype} values is not modelled"
    if any(other.op_type in CHANGE_THE_SCALE for other in around.after):
        writer = None
    context = _context(around, tensors)
    quant, warnings = _quant(reader, 1, dtype, scope, "input")
    out_dtype = dtype if holds_quant else context.out_dtype
    out_quant, more = _quant(writer, 3 if holds_quant else 1, out_dtype, scope, "output")
    unmodelled = "this quantization" if warnings or more else _unmodelled(node, scope)
    fills = list(odd_fills(node, reader, scope)) if reader else []
    if "Max" not in op:  # a max pool is rightly padded with its lowest code
        context = dataclasses.replace(context, wrong_fill=any(f.kind == "code" for f in fills))
        if any(fill.kind == "unknown" for fill in fills):
            unmodelled = "a Pad with a computed fill"
    found = PoolNode(
        name,
        "onnx",
        op,
        shape if shape is None or len(shape) == len(layout) else None,
        layout,
        pool,
        dtype,
        quant,
        out_quant,
        opset,
        is_invalid=bool(pool) and _is_invalid(node, opset, _own_dtype(node, scope, tensors)),
        states_dilations=any(item.name == "dilations" for item in node.attribute),
        is_global=op not in _SLIDING,
        keeps_axes=op not in _REDUCTIONS or bool(attribute(node, "keepdims", 1)),
        context=context,
        obstacle=obstacle,
        unmodelled=unmodelled,
        graph=scope.path,
        warnings=(*warnings, *more, *(fill.warning for fill in fills)),
        source=around,
    )
    return found.resized(found.spatial) if found.is_global and found.is_sized else found


def _is_invalid(node: onnx.NodeProto, opset: int, dtype: str | None) -> bool:
    if node.op_type.startswith("QLinear"):
        return False
    attributes, types = _allowed(node.op_type, opset)
    has_odd_type = dtype is not None and dtype not in types
    return has_odd_type or any(item.name not in attributes for item in node.attribute)


@lru_cache(maxsize=64)
def _allowed(op: str, opset: int) -> tuple[set[str], set[str]]:
    """Return the attributes and the input types that ONNX defines for an operator."""
    schema = onnx.defs.get_schema(op, min(max(opset, 1), onnx.defs.onnx_opset_version()))
    allowed = schema.type_constraints[0].allowed_type_strs
    names = {code: f"tensor({onnx.TensorProto.DataType.Name(code).lower()})" for code in TYPE_NAMES}
    return set(schema.attributes), {TYPE_NAMES[code] for code in names if names[code] in allowed}


def _unmodelled(node: onnx.NodeProto, scope: Scope) -> str:
    if scope.path.startswith(_FUNCTION):  # its caller's types and quantization are out of sight
        return "a function that cannot be inlined"
    return "the Indices output" if any(map(scope.is_read, node.output[1:])) else ""


def _layout(node: onnx.NodeProto, scope: Scope, shape: Shape | None) -> str | None:
    """Name the input's axes, or return None for a reduction that is no pool."""
    if node.op_type in _REDUCTIONS:
        axes = attribute(node, "axes", scope.constant(input_name(node, 1)))
        if _has_computed_axes(node, scope):  # they may be the spatial ones
            axes = (2, 3) if shape is None else range(2, len(shape))
        return None if axes is None else layout_of_reduction(axes, len(shape or ()))
    kernel = attribute(node, "kernel_shape")
    rank = len(kernel) if kernel else len(shape) - 2 if shape else 2
    letters = "DHW"[-rank:] if 1 <= rank <= 3 else "?" * rank
    return f"N{letters}C" if attribute(node, "channels_last") else f"NC{letters}"


def _has_computed_axes(node: onnx.NodeProto, scope: Scope) -> bool:
    name = input_name(node, 1) if node.op_type in _REDUCTIONS else ""
    return bool(name) and scope.constant(name) is None


def _settings(node: onnx.NodeProto, name: str) -> tuple[AnyPool | None, str]:
    """Return the pool's settings, or why there are none."""
    op = node.op_type
    own_domains = ("com.microsoft",) if op.startswith("QLinear") else ("", "ai.onnx")
    if node.domain not in own_domains or op not in (*_SLIDING, *_GLOBAL, *_REDUCTIONS):
        return None, f"the operator {f'{node.domain}.{op}'.lstrip('.')} is not modelled"
    if any(item.ref_attr_name for item in node.attribute):
        return None, "its settings come from the caller of a function that cannot be inlined"
    if op not in _SLIDING:
        return (_GLOBAL | _REDUCTIONS)[op], ""
    if len(attribute(node, "kernel_shape", ())) > 3:
        return None, ""
    try:
        return _sliding(op, tuple(item.SerializeToString() for item in node.attribute)), ""
    except PoolError as error:
        raise PoolError(f"Cannot read the pool {name!r}: {error}") from error


@lru_cache(maxsize=256)  # a large model repeats a few settings
def _sliding(op: str, attributes: tuple[bytes, ...]) -> AnyPool:
    node = onnx.NodeProto(op_type=op, name=op)
    node.attribute.extend(map(onnx.AttributeProto.FromString, attributes))
    pool: AnyPool = _SLIDING[op].from_onnx(node)
    return pool


def _context(around: Neighbours, tensors: Tensors) -> Context:
    scope, reader, writer = around.scope, around.reader, around.writer
    in_function = around.pool.doc_string == INLINED or scope.path.startswith(_FUNCTION)
    relies = bool(attribute(around.pool, "ceil_mode")) and tensors.rely_on_inference
    if not (reader or writer):
        return Context(in_function=in_function, relies_on_inference=relies)
    scales = (scope.constant(input_name(node, 1)) for node in (reader, writer) if node)
    pairs = [(around.first, reader), (writer, around.last)]
    return Context(
        dequantized=reader is not None,
        before=tuple(node.op_type for node in around.before),
        after=tuple(node.op_type for node in around.after),
        out_dtype=_dtype(writer, scope, tensors) if writer else None,
        activation=activation(around),
        real_dtype=_own_dtype(around.pool, scope, tensors),
        per_channel=any(scale is not None and scale.size > 1 for scale in scales),
        quantized_in_graph=around.first is not None,
        dequantized_again=around.last is not None,
        shared_codes=any(
            len(scope.consumers(q)) + len(scope.consumers(dq)) != 2 for q, dq in pairs if q and dq
        ),
        other_consumers=tuple(around.others),
        zero_padded=is_zero_padded(around),
        in_function=in_function,
        relies_on_inference=relies,
    )


def _dtype(node: onnx.NodeProto, scope: Scope, tensors: Tensors) -> str | None:
    """Return the type of the codes that a node reads or writes, or else of its values."""
    if (zero_point := scope.constant(input_name(node, 2))) is not None:
        return zero_point.dtype.name
    if node.op_type == QUANTIZE and not input_name(node, 2):
        return TYPE_NAMES.get(attribute(node, "output_dtype") or onnx.TensorProto.UINT8)
    if node.op_type in (QUANTIZE, DEQUANTIZE):
        return tensors.dtype(scope, input_name(node, 2 if node.op_type == QUANTIZE else 0))
    return _own_dtype(node, scope, tensors)


def _own_dtype(pool: onnx.NodeProto, scope: Scope, tensors: Tensors) -> str | None:
    """A pool's output has the type of its input, and a file may state only one of them."""
    output = next(iter(pool.output), "")
    return tensors.dtype(scope, input_name(pool, 0)) or tensors.dtype(scope, output)


def _quant(
    node: onnx.NodeProto | None, scale_at: int, dtype: str | None, scope: Scope, side: str
) -> tuple[Quant | None, list[str]]:
    """Read a scale and the zero point after it, or say why there is no single `Quant`."""
    if node is None:
        return None, []
    scale = scope.constant(input_name(node, scale_at))
    zero_point = or_zero(node, scale_at + 1, scope)
    if scale is None or zero_point is None:
        return None, [f"The {side} quantization is computed or stored outside the model."]
    if scale.size != 1 or zero_point.size != 1:
        return None, [f"The {side} is quantized per channel."]
    if dtype not in _CODE_TYPES:
        return None, [f"The {side} has codes of type {dtype}."]
    try:
        return Quant(scale.item(), zero_point.item()), []
    except PoolError as error:
        return None, [f"The {side} quantization cannot be used: {error}"]
