"""The input on screen. It is derived from the input as given and the edits, and alters neither."""

import dataclasses
import itertools
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from qpool_viz._engine.layer import Layer, Layout, check_elements
from qpool_viz.errors import PoolError, whole_number
from qpool_viz.quant import Array, Quant, check_fits, same_quant

from .schema import Index

Type = np.dtype[Any]


@dataclass(frozen=True, eq=False)
class Numbers:
    """Real numbers or codes as they were given, and each later change of what their codes mean."""

    array: Array
    quant: Quant | None
    # A quantization that moved while the codes stayed: old scale, new scale, zero point's move.
    moves: tuple[tuple[float, float, int], ...] = ()
    # Tells one input from another. An `id` would not, since Python uses it again.
    serial: int = field(default_factory=itertools.count().__next__)

    @property
    def reals(self) -> Array:
        return self.converted(self.array, np.dtype("float64"), None)

    @cached_property
    def extremes(self) -> Array:
        """The least and the greatest entry, and NaN if there is one."""
        ends = np.fmin.reduce(self.array, None), np.fmax.reduce(self.array, None), self.array.max()
        return np.unique(ends)

    def with_codes_kept(self, old: Quant, new: Quant) -> "Numbers":
        moves, first_scale, shift = list(self.moves), old.scale, new.zero_point - old.zero_point
        # Moves in a row become one, so that a move and its reverse leave nothing behind.
        if moves and moves[-1][1] == old.scale:
            first_scale, _, earlier_shift = moves.pop()
            shift += earlier_shift
        if (first_scale, shift) != (new.scale, 0):
            moves.append((first_scale, new.scale, shift))
        return dataclasses.replace(self, moves=tuple(moves))

    def converted(self, part: Array, dtype: Type, quant: Quant | None) -> Array:
        """Give a part of `array` another type and quantization."""
        if part.dtype == dtype and same_quant(self.quant, quant) and not self.moves:
            return part
        reals = self.quant.dequantize(part) if self.quant else part
        with np.errstate(over="ignore"):
            for old_scale, new_scale, shift in self.moves:
                steps = np.rint(np.nan_to_num(reals) / np.float32(old_scale)) - shift
                reals = steps * np.float32(new_scale)
            return quant.quantize(np.nan_to_num(reals), dtype) if quant else reals.astype(dtype)


@dataclass(frozen=True, eq=False)
class Values:
    """`source`, cropped or tiled to `layout`, with `edits` laid over it, as `dtype`."""

    source: Numbers  # N, C, spatial
    layout: Layout
    dtype: Type
    chosen: tuple[Quant, Type] | None  # the last quantization, and the type that it was set for
    edits: Mapping[Index, Numbers] = field(default_factory=dict)  # by N, C, spatial index
    # By the bytes in a code: the quantization used in place of `chosen`, which would clamp an edit.
    widened: Mapping[int, tuple[Quant, Type]] = field(default_factory=dict)
    # The sizes of code in use since the last edit. Going back to one leaves its quantization alone.
    visited: frozenset[int] = frozenset()

    @classmethod
    def of(cls, x: Array, layer: Layer) -> "Values":
        source = Numbers(layer.layout.to_planes(x), layer.quant)
        return cls(source, layer.layout, x.dtype, (layer.quant, x.dtype) if layer.quant else None)

    @cached_property
    def quant(self) -> Quant | None:
        if self.dtype.kind == "f" or self.chosen is None:
            return None
        return moved_to_type(*self.widened.get(self.dtype.itemsize, self.chosen), self.dtype)

    @cached_property
    def x(self) -> Array:
        x = self.layout.from_planes(self.part(())).view()
        x.flags.writeable = False
        return x

    @property
    def is_as_given(self) -> bool:
        source = self.source
        is_altered = self.edits or source.moves or self.layout.spatial != source.array.shape[2:]
        return not is_altered and self.dtype == source.array.dtype and self.quant == source.quant

    def copied(self) -> "Values":
        """Part from the caller's array, which may change later."""
        source = dataclasses.replace(self.source, array=self.source.array.copy(order="K"))
        return dataclasses.replace(self, source=source)

    def resized(self, sizes: tuple[int, ...]) -> "Values":
        old = self.layout
        if len(sizes) != len(old.spatial):
            raise PoolError(f"size needs one entry for each of {old.spatial_letters}, got {sizes}.")
        spatial = [whole_number("size", size, least=1) for size in sizes]
        layout = old.resized(spatial)
        check_elements("input", layout.shape)
        if math.prod(spatial) > max(2**22, math.prod(self.source.array.shape[2:])):
            raise PoolError(f"size {sizes} grows a plane past 2^22 cells. Pass a larger x instead.")
        return dataclasses.replace(self, layout=layout)

    def requantized(self, quant: Quant, keep_codes: bool) -> "Values":
        check_fits("Zero point", quant.zero_point, self.dtype)
        setting, width = (quant, self.dtype), self.dtype.itemsize
        if width in self.widened:
            moved = dataclasses.replace(self, widened={**self.widened, width: setting})
        else:
            moved = dataclasses.replace(self, chosen=setting)
        if not (keep_codes and self.quant):
            return moved
        edits = {at: edit.with_codes_kept(self.quant, quant) for at, edit in self.edits.items()}
        source = self.source.with_codes_kept(self.quant, quant)
        return dataclasses.replace(moved, source=source, edits=edits)

    def retyped(self, name: str) -> "Values":
        dtype = np.dtype(name)
        new = dataclasses.replace(self, dtype=dtype, visited=self.visited | {dtype.itemsize})
        if dtype.kind == "f":
            return new
        if new.quant is None:
            return dataclasses.replace(new, chosen=self._fitted())
        limits = np.iinfo(dtype)
        low, high = new.quant.dequantize([limits.min, limits.max])
        reals = (edit.reals.item() for edit in self.edits.values())
        clamps = any(math.isfinite(real) and not low <= real <= high for real in reals)
        if clamps and dtype.itemsize not in self.visited:
            return dataclasses.replace(new, widened={**new.widened, dtype.itemsize: self._fitted()})
        return new

    def edited(self, index: Index, value: float, is_real: bool) -> "Values":
        """Change the cell at an N, C, spatial index."""
        if self.quant and is_real:
            value = int(self.quant.quantize(value, self.dtype))
        elif self.quant:
            check_fits("Code", value := whole_number("A code", value), self.dtype)
        with np.errstate(over="ignore"):
            edit = Numbers(np.array([value], self.dtype), self.quant)
        visited = frozenset({self.dtype.itemsize})
        return dataclasses.replace(self, edits={**self.edits, index: edit}, visited=visited)

    def inexact_edits(self) -> Iterator[tuple[Index, float, float]]:
        """Yield each edit that this type cannot hold: its cell, its value, and what stands in."""
        for index, edit in self.edits.items():
            held = Numbers(edit.converted(edit.array, self.dtype, self.quant), self.quant).reals
            if not np.isclose(held, edit.reals, rtol=1e-6, atol=0, equal_nan=True):
                yield index, edit.reals.item(), held.item()

    def _fitted(self) -> tuple[Quant, Type]:
        parts = [part.reals.ravel() for part in (self.source, *self.edits.values())]
        return _fitting_quant(np.concatenate(parts)), _UINT8

    def clamped_extremes(self) -> Iterator[tuple[float, float]]:
        """List each end of the input that this type cannot reach, and what stands in for it."""
        ends, convert = self.source.extremes, self.source.converted
        given = convert(ends, np.dtype("float64"), None)
        held = Numbers(convert(ends, self.dtype, self.quant), self.quant).reals
        rounding = 0.501 * self.quant.scale if self.quant else 1e-38
        is_lost = ~np.isclose(held, given, rtol=1e-6, atol=rounding, equal_nan=True)
        return zip(given[is_lost].tolist(), held[is_lost].tolist(), strict=True)

    def part(self, plane: Index) -> Array:
        """Derive one batch entry and channel, which is all that a repaint needs, or all for ()."""
        part, sizes = self.source.array[plane], self.layout.spatial
        for axis, size in enumerate(sizes, -len(sizes)):
            if size != part.shape[axis]:
                part = part.take(np.arange(size) % part.shape[axis], axis)
        part = self.source.converted(part, self.dtype, self.quant)
        if self.edits:
            part = part.copy(order="K")
        for index, edit in self.edits.items():
            if index[: len(plane)] == plane and all(map(int.__lt__, index[2:], sizes)):
                part[index[len(plane) :]] = edit.converted(edit.array, self.dtype, self.quant)[0]
        return part


_UINT8 = np.dtype("uint8")


def moved_to_type(quant: Quant, old: Type, new: Type) -> Quant:
    """Keep the zero point as far from the middle of the type as it was."""
    limits = np.iinfo(new)
    zero_point = quant.zero_point + 128 * ((new.kind == "u") - (old.kind == "u"))
    return Quant(quant.scale, min(max(zero_point, limits.min), limits.max))


def _fitting_quant(reals: Array) -> Quant:
    """Choose a uint8 quantization. Whole numbers that 256 codes can hold lose nothing."""
    finite = reals[np.isfinite(reals)]
    low, high = float(finite.min(initial=0)), float(finite.max(initial=0))
    largest = max(-low, high) or 1
    if largest > 127 and high - low <= 255 and (finite == np.rint(finite)).all():
        return Quant(1.0, -int(low))
    return Quant(2.0 ** min(max(math.ceil(math.log2(largest / 127)), -126), 120), 128)
