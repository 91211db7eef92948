"""Write repairs into an ONNX model. Each function returns what it did, in words."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from qpool_viz._tools.models.node import PoolNode
from qpool_viz._tools.models.onnx.graph import input_name, scopes
from qpool_viz._tools.models.onnx.surroundings import DEQUANTIZE, QUANTIZE
from qpool_viz._tools.models.scan.sizes import size_text
from qpool_viz.pools import per_axis

from .repairs import Repair

Place = tuple[str, str]  # the path of a pool's graph, and the name of its output


def place_of(node: PoolNode) -> Place:
    return node.graph, next(iter(node.source.pool.output), "")


class Chain:
    """The nodes that take a pool's place. The last one keeps the name of the pool's output."""

    def __init__(self, pool: onnx.NodeProto, taken: set[str]) -> None:
        self.pool, self._taken = pool, taken
        self._value, self._output = pool.input[0], pool.output[0]
        self._nodes: list[onnx.NodeProto] = []

    def _name(self, role: str) -> str:
        name = f"{self._output}_{role}"
        while name in self._taken:
            name += "_"
        self._taken.add(name)
        return name

    def add(self, op: str, *inputs: Any, **attributes: Any) -> None:
        """Append an operator. Its further inputs are names, or arrays to hold as constants."""
        names = [self._value]
        for given in inputs:
            names.append(given if isinstance(given, str) else self._name(f"{op}_constant"))
            if not isinstance(given, str):
                value = numpy_helper.from_array(np.asarray(given))
                self._nodes.append(helper.make_node("Constant", [], names[-1:], value=value))
        self._value = self._name(op)
        self._nodes.append(helper.make_node(op, names, [self._value], self._value, **attributes))

    def add_pool(self) -> None:
        self.pool.input[0], self._value = self._value, self._name("pool")
        self.pool.output[0] = self._value
        self._nodes.append(self.pool)

    def finish(self) -> list[onnx.NodeProto]:
        self._nodes[-1].output[0] = self._output
        if self._nodes[-1] is not self.pool:
            self.pool.name = self.pool.name or self._output  # as a scan called it
        return self._nodes


def edit(model: onnx.ModelProto, edits: Mapping[Place, Callable[[Chain], str]]) -> dict[Place, str]:
    graphs, done = list(scopes(model.graph)), dict[Place, str]()
    taken = {
        name
        for graph in (scope.graph for scope in graphs)
        for name in (
            *(item.name for item in (*graph.input, *graph.initializer, *graph.node)),
            *(output for node in graph.node for output in node.output),
        )
    }
    for scope in reversed(graphs):  # inner graphs first: rebuilding a graph copies them
        nodes, count = [], len(done)
        for node in scope.graph.node:
            if (place := (scope.path, next(iter(node.output), ""))) in edits:
                done[place] = edits[place](chain := Chain(node, taken))
                nodes += chain.finish()
            else:
                nodes.append(node)
        if len(done) > count:
            del scope.graph.node[:]
            scope.graph.node.extend(nodes)
    return done


def _set(node: onnx.NodeProto, name: str, value: Any) -> None:
    """Set an attribute, or remove it if `value` is None."""
    for item in [item for item in node.attribute if item.name == name]:
        node.attribute.remove(item)
    if value is not None:
        node.attribute.append(helper.make_attribute(name, value))


def standardize(node: PoolNode, chain: Chain) -> str:
    """Write one of ONNX Runtime's own quantized pools with standard operators."""
    pool, rank = chain.pool, len(node.spatial)
    scale, zero, out_scale, out_zero = (input_name(pool, index) for index in range(1, 5))
    pool.op_type, pool.domain = pool.op_type.removeprefix("QLinear"), ""
    del pool.input[1:]
    _set(pool, "channels_last", None)
    is_channels_last = node.layout.endswith("C")
    if is_channels_last:
        chain.add("Transpose", perm=[0, rank + 1, *range(1, rank + 1)])
    chain.add(DEQUANTIZE, scale, *filter(None, [zero]))
    chain.add_pool()
    chain.add(QUANTIZE, out_scale, out_zero or np.zeros((), node.dtype))
    if is_channels_last:
        chain.add("Transpose", perm=[0, *range(2, rank + 2), 1])
    between = ", between two Transpose nodes" * is_channels_last
    return f"Replaced {node.op} with {DEQUANTIZE}, {pool.op_type} and {QUANTIZE}{between}."


def _real_type(node: PoolNode) -> str | None:
    """Inference may not know that ONNX Runtime's own DequantizeLinear gives its scale's type."""
    reader = node.source.reader
    if reader and reader.domain and "Cast" not in node.context.before:
        scale = node.source.scope.constant(input_name(reader, 1))
        return None if scale is None else str(scale.dtype)
    return node.context.real_dtype if reader else node.dtype


def _quantization(node: PoolNode) -> list[str]:
    """Name the input's scale and zero point, if a standard QuantizeLinear can use them again."""
    reader = node.source.reader
    is_usable = reader and not reader.domain and input_name(reader, 2)
    return list(reader.input[1:]) if is_usable else []


def reads_indices(node: PoolNode) -> bool:
    return any(map(node.source.scope.is_read, node.source.pool.output[1:]))


def is_safe(node: PoolNode, repair: Repair) -> bool:
    """Indices count the cells of the input, and a constant must have the input's type."""
    if (repair.pads or repair.ends) and reads_indices(node):
        return False
    if repair.pads_codes and not _quantization(node):
        return False
    has_constant = repair.factor is not None or (repair.pads and node.kind == "max")
    return not has_constant or bool(_real_type(node))


def apply(node: PoolNode, repair: Repair, chain: Chain) -> str:
    steps, rank, opset = [], len(node.spatial), node.opset or 1
    dtype = np.dtype(_real_type(node))
    if repair.barrier:
        chain.add("Sum")
        steps.append("added a Sum of one input before it, which keeps it from being fused")
    if repair.ends:
        axes = np.arange(2, rank + 2, dtype=np.int64)
        if opset >= 10:
            chain.add("Slice", 0 * axes, np.array(repair.ends, np.int64), axes)
        else:
            chain.add("Slice", starts=[0] * rank, ends=repair.ends, axes=axes.tolist())
        steps.append(f"added a Slice to the {size_text(repair.ends)} cells that it reads")
    if repair.pads:
        fill = [_lowest(dtype)] if node.kind == "max" else []  # the default is zero
        amounts = np.array([(0, 0), (0, 0), *repair.pads], np.int64).T.ravel()
        if opset >= 11:
            chain.add("Pad", amounts, *fill)
        else:
            chain.add("Pad", pads=amounts.tolist(), value=float(*fill))
        what = "the lowest value" if node.kind == "max" else "zeros"
        steps.append(f"added a Pad of {list(repair.pads)} with {what} before it")
    if repair.pads_codes:
        chain.add(QUANTIZE, *_quantization(node))
        chain.add(DEQUANTIZE, *_quantization(node))
        steps.append("quantized the padded input again, which keeps the Pad out of the pool")
    if not node.is_global:
        steps += _set_attributes(chain.pool, node, repair)
    chain.add_pool()
    if repair.factor is not None:
        chain.add("Mul", repair.factor.astype(dtype)[None, None])
        steps.append("added a Mul after it, which restores each output's divisor")
    words = "; ".join(steps)
    return f"{words[0].upper()}{words[1:]}."


def _lowest(dtype: np.dtype[Any]) -> Any:
    if dtype.kind in "iu":
        return np.array(np.iinfo(dtype).min, dtype)
    return np.nextafter(dtype.type(-np.inf), dtype.type(0))  # np.finfo does not know bfloat16


def _set_attributes(pool: onnx.NodeProto, node: PoolNode, repair: Repair) -> Iterator[str]:
    old, new = vars(node.pool), vars(repair.pool)
    if new["padding"] != old["padding"]:
        pads = np.array(per_axis(repair.pool, len(node.spatial))[3]).T.ravel().tolist()
        _set(pool, "auto_pad", None)
        _set(pool, "pads", pads)
        yield f"set pads={pads}" + " in place of auto_pad" * isinstance(old["padding"], str)
    for name in ("ceil_mode", "count_include_pad"):
        if new.get(name) != old.get(name):
            _set(pool, name, int(new[name]))
            yield f"set {name}={int(new[name])}"
    if repair.drops_dilations(node):
        _set(pool, "dilations", None)
        yield "removed the dilations of 1"
