"""A case: one input, with its layer and its dialect."""

import dataclasses
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from qpool_viz._engine.difference import Prediction
from qpool_viz._engine.layer import Layer, Layout, read_input
from qpool_viz.errors import PoolError
from qpool_viz.pools import AnyPool
from qpool_viz.quant import Array, Quant

from .catalogue import IDEAL, find_dialect
from .dialect import Dialect
from .planning import make_plan


@dataclass(frozen=True, eq=False)
class Case:
    """An input, a pool and a dialect, already checked."""

    x: Array
    layout: str
    pool: AnyPool
    quant: Quant | None = None
    out_quant: Quant | None = None  # set whenever `quant` is
    dialect: Dialect = IDEAL
    aim: str = ""  # the kind of bug that the case is meant to show

    @classmethod
    def read(
        cls,
        x: ArrayLike,
        pool: AnyPool,
        quant: Quant | None = None,
        out_quant: Quant | None = None,
        dialect: str | Dialect = IDEAL,
        layout: str | None = None,
    ) -> "Case":
        """Check the arguments of a public call. Whether they give an output is left open."""
        return cls.of(*read_input(x, pool, quant, out_quant, layout), find_dialect(dialect))

    @classmethod
    def of(cls, x: Array, layer: Layer, dialect: Dialect) -> Self:
        return cls(x, layer.layout.name, layer.pool, layer.quant, layer.out_quant, dialect)

    @cached_property
    def layer(self) -> Layer:
        layout = Layout.named(self.layout, self.x.shape)
        return Layer(layout, self.pool, self.x.dtype, self.quant, self.out_quant)

    @property
    def planes(self) -> Array:
        """The input viewed as N, C, spatial, with its order in memory unchanged."""
        return self.layer.layout.to_planes(self.x)

    def replace(self, **parts: Any) -> "Case":
        return dataclasses.replace(self, **parts)

    def with_planes(self, planes: Array, layout: str | None = None) -> "Case":
        """Take another N, C, spatial input, and arrange it in this layout or the given one."""
        letters = layout or self.layout
        if "N" not in letters:
            planes = planes[:1]
        if "C" not in letters:
            planes = planes[:, :1]
        x = np.ascontiguousarray(Layout.named(letters, ()).from_planes(planes))
        return self.replace(x=x, layout=letters)

    def predict(self) -> Prediction:
        """Plan the case, or raise the reason why its dialect gives no output."""
        return Prediction(self.x, make_plan(self.layer, self.dialect, self.x))

    def try_predict(self) -> Prediction | None:
        try:
            return self.predict()
        except PoolError:
            return None
