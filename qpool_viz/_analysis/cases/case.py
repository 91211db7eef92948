"""A case, and the one JSON form that recordings and test vectors share."""

import dataclasses
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from qpool_viz._analysis.difference import Prediction
from qpool_viz._core.dialect import Dialect
from qpool_viz._core.errors import NotModelled, PoolError
from qpool_viz._core.inputs import Array
from qpool_viz._core.layer import Layer, read_input
from qpool_viz._core.layout import Layout
from qpool_viz._core.plan import make_plan
from qpool_viz._core.pool import POOL_KINDS, AnyPool, settings_of
from qpool_viz._core.quant import Quant
from qpool_viz._runtimes.catalogue import IDEAL, find_dialect

Row = dict[str, Any]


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
        return cls(x, layer.layout.letters, layer.pool, layer.quant, layer.out_quant, dialect)

    @classmethod
    def from_row(cls, row: Row) -> "Case":
        pool = POOL_KINDS[row.get("kind", "average")](**row["pool"])
        quant, out_quant = (row[key] and Quant(**row[key]) for key in ("quant", "out_quant"))
        x = np.array(row["input"], row["dtype"])
        return cls.read(x, pool, quant, out_quant, row.get("dialect", IDEAL), row["layout"])

    def to_row(self) -> Row:
        """Return the fields that ask the question. An average pool needs no `kind`."""
        return {
            "dialect": self.dialect.name,
            **({} if self.layer.kind == "average" else {"kind": self.layer.kind}),
            "layout": self.layout,
            "dtype": self.x.dtype.name,
            "shape": self.x.shape,
            "input": as_lists(self.x),
            "pool": settings_of(self.pool),
            "quant": self.quant and vars(self.quant),
            "out_quant": self.out_quant and vars(self.out_quant),
        }

    @cached_property
    def layer(self) -> Layer:
        layout = Layout(self.layout, self.x.shape)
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
        planes = planes[: None if "N" in letters else 1, : None if "C" in letters else 1]
        x = np.ascontiguousarray(Layout(letters, ()).from_planes(planes))
        return self.replace(x=x, layout=letters)

    def predict(self) -> Prediction:
        """Plan the case, or raise the reason why its dialect gives no output."""
        return Prediction(self.x, make_plan(self.layer, self.dialect, self.x))

    def try_predict(self) -> Prediction | None:
        try:
            return self.predict()
        except PoolError:
            return None


def as_lists(values: Array) -> Any:
    """Return nested lists, with None for NaN."""
    return np.where(np.isnan(values), np.array(None), values).tolist()


def mismatch(row: Row) -> str | None:
    """Say how a row's dialect misses its recorded answer, or return None if it matches."""
    try:
        predicted = Case.from_row(row).predict()
    except PoolError as error:
        as_recorded = "refused" in row and not isinstance(error, NotModelled)
        return None if as_recorded or "hazard" in row else repr(error)
    if "output" not in row:
        reason = row.get("refused") or row.get("hazard")
        return f"gave an output where the runtime gave none: {reason}"
    got, recorded = predicted.output, np.array(row["output"], float)
    if got.shape != recorded.shape:
        return f"shape {got.shape}, recorded {recorded.shape}"
    difference = predicted.difference(recorded, row.get("tolerance", 0))
    if (at := difference.first) is None:
        return None
    count = f"{difference.count} of {got.size} differ"
    return f"gave {got[at]:g} at {at}, recorded {recorded[at]:g}; {count}"
