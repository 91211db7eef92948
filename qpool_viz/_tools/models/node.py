"""One pool of a model, as every reader describes it."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from qpool_viz._engine.layer import Layer, Layout
from qpool_viz.geometry import Axes
from qpool_viz.pools import AdaptivePool, AnyPool, Clip, kind_of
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
    wrong_fill: bool = False  # a Pad before an average adds a code that is not the zero point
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
    ir_version: int = 0
    is_invalid: bool = False  # it has an attribute or a type that its opset does not define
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
