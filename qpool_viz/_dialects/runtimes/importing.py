"""What a pool in a model file meets before the operator runs: an importer and its optimizations.

A runtime's module lists its `IMPORTERS`. Each is a list of routes, and a pool takes the first
route whose condition holds. With no route, it runs under the importer's own dialect.
"""

import dataclasses
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from qpool_viz._dialects.dialect import Dialect, departures
from qpool_viz._engine.layer import Layer, Layout
from qpool_viz.geometry import Axes, has_padding
from qpool_viz.pools import AdaptivePool, AnyPool, Clip, Pool, kind_of
from qpool_viz.quant import Quant

Shape = tuple[int | str | None, ...]  # each entry is a size, a symbolic name, or unknown


@dataclass(frozen=True)
class Context:
    """The nodes around a pool, which decide what an optimizer does to it."""

    dequantized: bool = False  # the input comes from a DequantizeLinear
    before: tuple[str, ...] = ()  # the operators between that and the pool
    after: tuple[str, ...] = ()  # the operators between the pool and a QuantizeLinear
    out_dtype: str | None = None  # of that QuantizeLinear, if there is one
    activation: Clip | None = None  # the bounds of a Relu or Clip among `after`
    real_dtype: str | None = None  # of the pool's own input, after a DequantizeLinear
    per_channel: bool = False
    quantized_in_graph: bool = False  # the DequantizeLinear follows a QuantizeLinear
    dequantized_again: bool = False  # a DequantizeLinear follows the QuantizeLinear
    shared_codes: bool = False  # one of those two pairs has more than one consumer
    other_consumers: tuple[str, ...] = ()  # of the real result; "output" is the graph's
    zero_padded: bool = False  # a Pad that adds zeros comes right before the pool
    in_function: bool = False
    relies_on_inference: bool = False  # other nodes check shapes that the file omits or misstates


@dataclass(frozen=True)
class PoolNode:
    """One pool of a model, in terms that are the same for every file format.

    Nodes that differ only in their names are equal, so they share one verdict.
    """

    name: str = field(compare=False)
    format: Literal["onnx", "tflite", "torch"]
    op: str
    shape: Shape | None
    layout: str
    pool: AnyPool | None  # None if it cannot be modelled, and then `obstacle` says why
    dtype: str | None  # of the codes, if the pool is quantized
    quant: Quant | None = None
    out_quant: Quant | None = None
    opset: int | None = None
    states_dilations: bool = False
    is_global: bool = False  # the window is the whole input, whatever its size
    keeps_axes: bool = True  # a mean may drop the axes that it reduces
    context: Context = Context()
    obstacle: str = ""
    unmodelled: str = ""  # what keeps its values from being compared, though its windows are
    graph: str = field(default="", compare=False)  # the path to a subgraph
    warnings: tuple[str, ...] = field(default=(), compare=False)
    source: Any = field(default=None, compare=False, repr=False)  # the reader's own handle on it

    def replace(self, **parts: Any) -> "PoolNode":
        return dataclasses.replace(self, **parts)

    @property
    def kind(self) -> str | None:
        return kind_of(self.pool) if self.pool else None

    @property
    def sizes(self) -> dict[str, Any]:
        return dict(zip(self.layout, self.shape or [None] * len(self.layout), strict=True))

    @property
    def spatial(self) -> list[Any]:
        return [size for letter, size in self.sizes.items() if letter not in "NC"]

    @property
    def is_sized(self) -> bool:
        return all(isinstance(size, int) for size in self.spatial)

    def resized(self, spatial: Sequence[int]) -> "PoolNode":
        letters = [letter for letter in self.layout if letter not in "NC"]
        shape = tuple((self.sizes | dict(zip(letters, spatial, strict=True))).values())
        pool = self.pool
        if pool and self.is_global and not isinstance(pool, AdaptivePool):
            pool = pool.replace(kernel_size=spatial, stride=1)
        return self.replace(shape=shape, pool=pool)

    @property
    def layer(self) -> Layer:
        """The pool on real values. An unknown batch counts as 1, and unknown channels as 16."""
        assert self.pool
        shape = [
            size if isinstance(size, int) else 16 if letter == "C" else 1
            for letter, size in self.sizes.items()
        ]
        return Layer(Layout(self.layout, tuple(shape)), self.pool, np.dtype("float32"), None, None)

    @property
    def axes(self) -> Axes:
        """The windows that the operator's definition gives."""
        return self.layer.axes


@dataclass(frozen=True)
class Route:
    """What becomes of the pools for which `when` holds."""

    when: Callable[[PoolNode], object]
    dialect: Dialect | None = None  # the default is the importer's own
    effect: Literal["runs", "refuses", "not modelled", "wrong"] = "runs"  # wrong: values unknown
    says: str = ""  # words that follow the runtime's name
    alters: Callable[[PoolNode], PoolNode] | None = None
    perhaps: str = ""  # "if ...", where the file cannot tell; the next route is then taken as well
    settles: bool = False  # the file settles what the dialect alone leaves not modelled
    optional: bool = False  # an optimization that the user can turn off


@dataclass(frozen=True)
class Importer:
    dialect: Dialect
    formats: tuple[str, ...]  # it is compared by default on these, and its routes apply to them
    engine: str  # the function of `_models/worker.py` that runs the real one
    routes: tuple[Route, ...] = ()
    dequantizes: bool = False  # it pools a quantized model's real values, and never its codes
    unmodelled_types: tuple[str, ...] = ()  # it is known to mishandle these, but not how

    def serves(self, dialect: Dialect) -> bool:
        """A dialect is its rules, so a renamed copy has the same importer."""
        own = self.dialect
        return departures(dialect) == departures(own) and dialect.kinds == own.kinds

    def routes_for(self, node: PoolNode, turned_off: Sequence[Route]) -> Iterator[Route]:
        """Yield the routes that a pool may take. Only the last is not a `perhaps`."""
        if self.exports(node) and UNEVEN_EXPORT.when(node):
            yield UNEVEN_EXPORT
            return
        for route in self.routes:
            if route not in turned_off and route.when(self.receives(node)):
                yield route
                if not route.perhaps:
                    return
        yield DIRECT

    def exports(self, node: PoolNode) -> bool:
        return node.format == "torch" and "onnx" in self.formats

    def receives(self, node: PoolNode) -> PoolNode:
        return _as_exported(node) if self.exports(node) else node


DIRECT = Route(lambda node: True)


def refusal(when: Callable[[PoolNode], object], says: str) -> Route:
    return Route(when, effect="refuses", says=says)


def is_contrib(node: PoolNode) -> bool:
    """Whether it is one of ONNX Runtime's own operators, outside the ONNX standard."""
    return node.op.startswith("QLinear")


def misleads_inference(node: PoolNode) -> bool:
    """Before opset 22, ONNX shape inference keeps a last window that ceil mode drops."""
    return (node.opset or 22) < 22 and any(axis.dropped for axis in node.axes)


def can_absorb_pad(node: PoolNode) -> bool:
    """Whether the Pad before an average pool could become that pool's own, counted padding."""
    fits = node.kind == "average" and (node.layer.count_include_pad or not has_padding(node.axes))
    return node.context.zero_padded and fits


def _as_exported(node: PoolNode) -> PoolNode:
    """Return what torch.onnx.export writes for a PyTorch pool. It drops divisor_override."""
    pool = node.pool
    if isinstance(pool, Pool) and pool.divisor_override:
        return node.replace(pool=pool.replace(divisor_override=None))
    if isinstance(pool, AdaptivePool) and not node.is_global:
        return node.replace(pool=Pool([axis.kernel for axis in node.axes]))
    return node


def _is_uneven(node: PoolNode) -> bool:
    return node.kind == "adaptive" and any(axis.size % axis.outputs for axis in node.axes)


UNEVEN_EXPORT = Route(
    _is_uneven,
    effect="not modelled",
    says="gets other operators from the exporter in place of uneven windows.",
)
NO_CONTRIB = refusal(is_contrib, "does not import ONNX Runtime's QLinear operators.")
NO_FUNCTIONS = refusal(
    lambda node: node.context.in_function, "does not import local functions. Inline them first."
)
