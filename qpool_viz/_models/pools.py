"""Find the average pools in an ONNX model, with the quantization and padding around each."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import onnx

from qpool_viz._core.errors import PoolError
from qpool_viz._core.inputs import Array
from qpool_viz._core.pool import Pool
from qpool_viz._core.quant import Quant

from .graphs import Scope, attribute, input_name, open_model, scopes
from .shapes import Tensors
from .site import Site

_POOLS = ("AveragePool", "QLinearAveragePool")
_KEEP_THE_FILL = ("QuantizeLinear", "DequantizeLinear", "Identity", "Transpose", "Pad")
_LONGEST_CHAIN = 8  # also ends the search in a graph with a cycle


def find_pools(source: object, shapes: Mapping[str, Any]) -> list[Site]:
    try:
        return _sites(open_model(source), shapes)
    except (TypeError, UnicodeDecodeError) as error:
        # Protobuf parses names that are not text and attributes of any type. They fail on use.
        raise PoolError(f"The model is damaged: {error}.") from error


def _sites(model: onnx.ModelProto, shapes: Mapping[str, Any]) -> list[Site]:
    tensors = Tensors(model, shapes)
    opset = max((o.version for o in model.opset_import if o.domain in ("", "ai.onnx")), default=1)
    # A function whose opset differs from the model's cannot be inlined.
    bodies = [(onnx.GraphProto(node=f.node), f"function {f.name}") for f in model.functions]
    return [
        _site(node, scope, tensors, opset)
        for graph, path in [(model.graph, ""), *bodies]
        for scope in scopes(graph, path)
        for node in scope.graph.node
        if node.op_type in _POOLS
    ]


def _site(node: onnx.NodeProto, scope: Scope, tensors: Tensors, opset: int) -> Site:
    name = str(node.name or next(iter(node.output), ""))
    try:
        pool = Pool.from_onnx(node)
    except PoolError as error:
        raise PoolError(f"Cannot read the pool {name!r}: {error}") from error
    letters = "DHW"[-len(attribute(node, "kernel_shape")) :]
    layout = f"N{letters}C" if attribute(node, "channels_last") else f"NC{letters}"
    shape = tensors.shape(scope, input_name(node, 0))
    if shape is not None and len(shape) != len(layout):
        raise PoolError(f"The pool {name!r} needs a {layout} input, but gets the shape {shape}.")

    chain = list(_upstream(node, scope))
    reader: onnx.NodeProto | None  # holds the input quantization
    writer: onnx.NodeProto | None  # holds the output quantization
    if node.op_type == "QLinearAveragePool":
        reader, writer, out_scale = node, node, 3
    else:
        reader = next((n for n in chain if n.op_type == "DequantizeLinear"), None)
        writer = next((n for n in scope.consumers(node) if n.op_type == "QuantizeLinear"), None)
        out_scale = 1
    quant, warnings = _quant(reader, 1, scope, "input")
    out_quant, out_warnings = _quant(writer, out_scale, scope, "output")
    warnings += out_warnings
    if reader:
        warnings += _wrong_fills(chain, reader, scope)
    return Site(
        name=name,
        op=node.op_type,
        graph=scope.path,
        opset=opset,
        shape=shape,
        layout=layout,
        pool=pool,
        states_dilations=attribute(node, "dilations") is not None,
        dtype=_dtype(reader or node, scope, tensors),
        quant=quant,
        out_quant=out_quant,
        warnings=tuple(warnings),
    )


def _upstream(node: onnx.NodeProto, scope: Scope) -> Iterator[onnx.NodeProto]:
    """Walk back from a pool, for as long as a Pad's fill would still reach it."""
    for _ in range(_LONGEST_CHAIN):
        before = scope.producer(input_name(node, 0))
        if before is None or before.op_type not in _KEEP_THE_FILL:
            return
        yield (node := before)


def _dtype(node: onnx.NodeProto, scope: Scope, tensors: Tensors) -> str | None:
    zero_point = scope.constant(input_name(node, 2))
    if zero_point is None:
        return tensors.dtype(scope, input_name(node, 0))
    return zero_point.dtype.name


def _quant(
    node: onnx.NodeProto | None, scale_at: int, scope: Scope, side: str
) -> tuple[Quant | None, list[str]]:
    """Read a scale and the zero point after it, or say why there is no single `Quant`."""
    if node is None:
        return None, []
    scale, zero_point = (
        scope.constant(input_name(node, scale_at)),
        _or_zero(node, scale_at + 1, scope),
    )
    if scale is None or zero_point is None:
        return None, [f"The {side} quantization is computed or stored outside the model."]
    if scale.size != 1 or zero_point.size != 1:
        return None, [f"The {side} is quantized per channel, so only geometry is compared."]
    try:
        return Quant(scale.item(), zero_point.item()), []
    except PoolError as error:
        return None, [f"The {side} quantization cannot be used: {error}"]


def _or_zero(node: onnx.NodeProto, index: int, scope: Scope) -> Array | None:
    """Read an optional constant input whose default is 0."""
    name = input_name(node, index)
    return scope.constant(name) if name else np.array(0)


def _wrong_fills(chain: list[onnx.NodeProto], reader: onnx.NodeProto, scope: Scope) -> list[str]:
    """Flag each Pad before a quantized pool whose fill is not real zero."""
    warnings = []
    # The nearest quantizing node below a Pad tells whether it pads codes or reals, and which.
    below = reader if reader.op_type in _POOLS else None
    for node in chain:
        if node.op_type in ("QuantizeLinear", "DequantizeLinear"):
            below = node
        elif node.op_type == "Pad" and (fill := _fill(node, scope)) is not None:
            pads_codes = below is not None and below.op_type != "QuantizeLinear"
            scale = scope.constant(input_name(below or reader, 1))
            zero_point = _or_zero(below or reader, 2, scope)
            if zero_point is None:
                continue
            if pads_codes and (zero_point != fill).any():
                what = f"code {fill:g}"
            elif not pads_codes and scale is not None and (abs(fill) > scale / 2).any():
                what = f"the real value {fill:g}"
            else:
                continue
            warnings.append(
                f"The Pad {node.name or node.output[0]!r} fills with {what}, which is not the "
                f"zero point {zero_point.tolist()!s:.40}, so its cells do not count as zero."
            )
    return warnings


def _fill(pad: onnx.NodeProto, scope: Scope) -> float | None:
    """Return the constant that a Pad adds, if it adds one."""
    amounts = attribute(pad, "pads", scope.constant(input_name(pad, 1)))
    adds_nothing = amounts is not None and np.max(amounts, initial=0) == 0
    if adds_nothing or attribute(pad, "mode", b"constant") != b"constant":
        return None
    fill = attribute(pad, "value", _or_zero(pad, 2, scope))
    return float(np.ravel(fill)[0]) if fill is not None and np.size(fill) == 1 else None
