"""Follow a pool's input and output to the quantization, padding and activation around it."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np
import onnx

from qpool_viz.pools import Clip
from qpool_viz.quant import Array

from .graph import Scope, attribute, input_name

QUANTIZE, DEQUANTIZE = "QuantizeLinear", "DequantizeLinear"
_NO_OPS = {"Identity", "Dropout"}
_KEEP_THE_FILL = {QUANTIZE, DEQUANTIZE, "Identity", "Sum", "Transpose", "Pad"}
# An optimizer may move quantization across these, and so bring it next to the pool.
_PASSABLE = {
    *_NO_OPS,
    *("Transpose", "Reshape", "Flatten", "Squeeze", "Unsqueeze", "Slice", "Split", "Gather"),
    *("Concat", "Pad", "Resize", "DepthToSpace", "SpaceToDepth", "MaxPool", "AveragePool"),
    *("Relu", "Clip", "Cast", "Add", "Sub", "Mul", "Div", "Sum"),
}
CHANGE_THE_SCALE = {"Add", "Sub", "Mul", "Div", "AveragePool"}
_LONGEST_CHAIN = 8  # also ends the search in a graph with a cycle


@dataclass
class Neighbours:
    """The nodes from one pair of QuantizeLinear and DequantizeLinear to the next, in order."""

    pool: onnx.NodeProto
    scope: Scope
    first: onnx.NodeProto | None = None  # the QuantizeLinear that feeds `reader`
    reader: onnx.NodeProto | None = None  # the DequantizeLinear
    before: list[onnx.NodeProto] = field(default_factory=list)
    after: list[onnx.NodeProto] = field(default_factory=list)
    writer: onnx.NodeProto | None = None  # the QuantizeLinear
    last: onnx.NodeProto | None = None  # the DequantizeLinear that follows `writer`
    others: list[str] = field(default_factory=list)  # who else reads the real result


def neighbours(pool: onnx.NodeProto, scope: Scope, is_quantized: bool) -> Neighbours:
    """Look around a pool. In a model that `is_quantized` nowhere, there is nothing to find."""
    found = Neighbours(pool, scope)
    chain = list(_upstream(pool, scope, _PASSABLE)) if is_quantized else []
    reader = _source(chain[-1] if chain else pool, scope)
    if reader and reader.op_type == DEQUANTIZE:
        found.reader, found.before = reader, [n for n in chain[::-1] if n.op_type not in _NO_OPS]
        first = scope.producer(input_name(reader, 0))
        found.first = first if first and first.op_type == QUANTIZE else None

    node, after, others = pool, list[onnx.NodeProto](), list[str]()
    for _ in range(_LONGEST_CHAIN if is_quantized else 0):
        consumers = sorted(
            scope.consumers(node), key=lambda n: (n.op_type != QUANTIZE, n.op_type not in _PASSABLE)
        )
        if not consumers or consumers[0].op_type not in (QUANTIZE, *_PASSABLE):
            break
        node = consumers[0]
        others += [other.op_type for other in consumers[1:]]
        if node.op_type == QUANTIZE:
            found.writer, found.after, found.others = node, after, others
            found.last = next((n for n in scope.consumers(node) if n.op_type == DEQUANTIZE), None)
            break
        after += [node] * (node.op_type not in _NO_OPS)
    return found


def _source(node: onnx.NodeProto, scope: Scope) -> onnx.NodeProto | None:
    """Return the producer of a node's data, which a Mul or an Add may take second."""
    found = scope.producer(input_name(node, 0))
    if node.op_type in ("Mul", "Add") and scope.constant(input_name(node, 0)) is not None:
        return scope.producer(input_name(node, 1))
    return found


def _upstream(node: onnx.NodeProto, scope: Scope, ops: Collection[str]) -> Iterator[onnx.NodeProto]:
    for _ in range(_LONGEST_CHAIN):
        before = _source(node, scope)
        if before is None or before.op_type not in ops:
            return
        yield (node := before)


def activation(around: Neighbours) -> Clip | None:
    """Return the bounds that Relu and Clip nodes put on the way to the QuantizeLinear."""
    low, high = -np.inf, np.inf
    for node in around.after:
        if node.op_type in CHANGE_THE_SCALE:
            return None
        if node.op_type == "Relu":
            low = max(low, 0.0)
        elif node.op_type == "Clip":
            bounds = [
                attribute(node, name, around.scope.constant(input_name(node, index)))
                for index, name in ((1, "min"), (2, "max"))
            ]
            low = low if bounds[0] is None else max(low, float(np.max(bounds[0])))
            high = high if bounds[1] is None else min(high, float(np.min(bounds[1])))
    return None if (low, high) == (-np.inf, np.inf) else (low, high)


def is_zero_padded(around: Neighbours) -> bool:
    pad = next((node for node in around.before[::-1] if node.op_type != "Sum"), None)
    return pad is not None and pad.op_type == "Pad" and _fill(pad, around.scope) == 0


def or_zero(node: onnx.NodeProto, index: int, scope: Scope) -> Array | None:
    """Read an optional constant input whose default is 0."""
    name = input_name(node, index)
    return scope.constant(name) if name else np.array(0)


class Fill(NamedTuple):
    """What a Pad adds before a quantized pool, if that may not be real zero."""

    kind: Literal["code", "real value", "unknown"]
    warning: str


def odd_fills(pool: onnx.NodeProto, reader: onnx.NodeProto, scope: Scope) -> Iterator[Fill]:
    # The nearest quantizing node below a Pad tells whether it pads codes or reals, and which.
    below = reader if reader is pool else None
    for node in _upstream(pool, scope, _KEEP_THE_FILL):
        if node.op_type in (QUANTIZE, DEQUANTIZE):
            below = node
        if node.op_type != "Pad" or not _adds_constant(node, scope):
            continue
        pad, fill = f"The Pad {node.name or node.output[0]!r}", _fill(node, scope)
        scale = scope.constant(input_name(below or reader, 1))
        zero_point = or_zero(below or reader, 2, scope)
        if zero_point is None:
            continue
        why = f"which is not the zero point {zero_point.tolist()!s:.40}"
        why += ", so its cells do not count as zero."
        if below is None or below.op_type == QUANTIZE:
            if fill is not None and scale is not None and (abs(fill) > scale / 2).any():
                yield Fill("real value", f"{pad} fills with the real value {fill:g}, {why}")
        elif fill is None:
            yield Fill("unknown", f"{pad} fills with a code that is computed.")
        elif (zero_point != fill).any():
            yield Fill("code", f"{pad} fills with code {fill:g}, {why}")


def _adds_constant(pad: onnx.NodeProto, scope: Scope) -> bool:
    amounts = attribute(pad, "pads", scope.constant(input_name(pad, 1)))
    adds_nothing = amounts is not None and np.max(amounts, initial=0) == 0
    return not adds_nothing and attribute(pad, "mode", b"constant") == b"constant"


def _fill(pad: onnx.NodeProto, scope: Scope) -> float | None:
    """Return the constant that a Pad adds, if it adds a known one."""
    if not _adds_constant(pad, scope):
        return None
    fill = attribute(pad, "value", or_zero(pad, 2, scope))
    return float(np.ravel(fill)[0]) if fill is not None and np.size(fill) == 1 else None
