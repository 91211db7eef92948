"""The input on screen, derived from a source so that sliders lose nothing on the way back."""

import dataclasses
import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from qpool_viz._core.errors import PoolError
from qpool_viz._core.inputs import Array, check_fits, whole_number
from qpool_viz._core.layer import Layer
from qpool_viz._core.layout import Layout, check_elements
from qpool_viz._core.quant import Quant, same_quant


@dataclass(frozen=True, eq=False)
class Values:
    """`source`, cropped or tiled to `layout`, and converted to `dtype` and `quant`."""

    source: Array  # N, C, spatial
    source_quant: Quant | None
    layout: Layout
    dtype: np.dtype[Any]
    quant: Quant | None

    @classmethod
    def of(cls, x: Array, layer: Layer) -> "Values":
        return cls(layer.layout.to_planes(x), layer.quant, layer.layout, x.dtype, layer.quant)

    @cached_property
    def x(self) -> Array:
        x = self.layout.from_planes(self._derive(self.source)).view()
        x.flags.writeable = False
        return x

    def plane(self, batch: int, channel: int) -> Array:
        """Derive one plane alone, which is all that a repaint needs."""
        return self._derive(self.source[batch, channel])

    def copied(self) -> "Values":
        """Part from the caller's array, which may change later."""
        return dataclasses.replace(self, source=self.source.copy(order="K"))

    def resized(self, sizes: tuple[int, ...]) -> "Values":
        old = self.layout
        if len(sizes) != len(old.spatial):
            raise PoolError(f"size needs one entry for each of {old.spatial_letters}, got {sizes}.")
        spatial = [whole_number("size", size, least=1) for size in sizes]
        shape = old.join(old.size("N"), old.size("C"), spatial)
        check_elements("input", shape)
        if math.prod(spatial) > max(2**22, math.prod(self.source.shape[2:])):
            raise PoolError(f"size {sizes} grows a plane past 2^22 cells. Pass a larger x instead.")
        return dataclasses.replace(self, layout=Layout(old.letters, shape))

    def requantized(self, quant: Quant, keep_codes: bool) -> "Values":
        check_fits("Zero point", quant.zero_point, self.dtype)
        if keep_codes:
            return dataclasses.replace(self._settled(), source_quant=quant, quant=quant)
        return dataclasses.replace(self, quant=quant)

    def retyped(self, name: str) -> "Values":
        dtype = np.dtype(name)
        quant = None if dtype.kind == "f" else self._quant_for(dtype)
        return dataclasses.replace(self, dtype=dtype, quant=quant)

    def edited(self, index: tuple[int, ...], value: float, is_real: bool) -> "Values":
        """Change the cell at an N, C, spatial index."""
        if self.quant and is_real:
            value = int(self.quant.quantize(value, self.dtype))
        elif self.quant:
            check_fits("Code", value := whole_number("A code", value), self.dtype)
        settled = self._settled()
        source = settled.source.copy()
        with np.errstate(over="ignore"):
            source[index] = value
        return dataclasses.replace(settled, source=source)

    def _settled(self) -> "Values":
        source = self.layout.to_planes(self.x)
        return dataclasses.replace(self, source=source, source_quant=self.quant)

    def _derive(self, part: Array) -> Array:
        for axis, size in enumerate(self.layout.spatial, -len(self.layout.spatial)):
            if size != part.shape[axis]:
                part = part.take(np.arange(size) % part.shape[axis], axis)
        if part.dtype == self.dtype and same_quant(self.source_quant, self.quant):
            return part
        reals = self.source_quant.dequantize(part) if self.source_quant else part
        if self.quant:
            return self.quant.quantize(np.nan_to_num(reals), self.dtype)
        return reals.astype(self.dtype)

    def _quant_for(self, dtype: np.dtype[Any]) -> Quant:
        if self.quant:
            return moved_to_type(self.quant, self.dtype, dtype)
        if self.source_quant:
            return moved_to_type(self.source_quant, self.source.dtype, dtype)
        largest = float(np.abs(self.source).max(where=np.isfinite(self.source), initial=0)) or 1
        return Quant(2.0 ** math.ceil(math.log2(largest / 127)), _middle(dtype))


def moved_to_type(quant: Quant, old: np.dtype[Any], new: np.dtype[Any]) -> Quant:
    """Keep the zero point as far from the middle of the type as it was."""
    limits = np.iinfo(new)
    zero_point = quant.zero_point - _middle(old) + _middle(new)
    return Quant(quant.scale, min(max(zero_point, limits.min), limits.max))


def _middle(dtype: np.dtype[Any]) -> int:
    return 128 if dtype.kind == "u" else 0
