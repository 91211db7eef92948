"""One pooling problem, in terms that every runtime can take."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

import qpool_viz as qv

QUANTS = {"uint8": qv.Quant(0.05, 120), "int8": qv.Quant(0.05, -8), "int16": qv.Quant(0.05, 0)}


@dataclass(frozen=True)
class Case:
    """A pool with the same settings on every axis, whose padding counts in the divisor."""

    shape: tuple[int, ...]  # N, C, spatial, whatever the layout
    kernel: int
    stride: int
    padding: int
    dtype: str = "uint8"
    channels_last: bool = True
    kind: str = "average"  # or "max", or "adaptive" for a global average

    def __str__(self) -> str:
        window = f"{self.kernel}/{self.stride}/{self.padding}"
        window = {"average": window, "max": f"max {window}", "adaptive": "global"}[self.kind]
        return f"{'×'.join(map(str, self.shape))}, {window}"

    def pool(self, **settings: Any) -> Any:
        if self.kind == "adaptive":
            return qv.AdaptivePool(1)
        kind = qv.MaxPool if self.kind == "max" else qv.Pool
        return kind(self.kernel, self.stride, self.padding, **settings)

    @property
    def rank(self) -> int:
        return len(self.shape) - 2

    @property
    def quant(self) -> qv.Quant | None:
        return QUANTS.get(self.dtype)

    @property
    def is_global(self) -> bool:
        return not self.padding and set(self.shape[2:]) == {self.kernel}

    @property
    def layout(self) -> str:
        spatial = "DHW"[-self.rank :]
        return f"N{spatial}C" if self.channels_last else f"NC{spatial}"

    @property
    def to_channels_first(self) -> list[int]:
        return [self.layout.index(letter) for letter in "NC" + "DHW"[-self.rank :]]

    @property
    def from_channels_first(self) -> list[int]:
        return [self.to_channels_first.index(axis) for axis in range(len(self.shape))]

    @property
    def stored_shape(self) -> tuple[int, ...]:
        return tuple(self.shape[axis] for axis in self.from_channels_first)

    def random_input(self) -> NDArray[Any]:
        rng = np.random.default_rng(0)
        if self.quant is None:
            return rng.standard_normal(self.stored_shape, np.float32).astype(self.dtype)
        limits = np.iinfo(self.dtype)
        return rng.integers(limits.min, limits.max, self.stored_shape, limits.dtype, endpoint=True)
