"""Seeded values and cases, weighted toward the corners where runtimes disagree."""

import math
import random
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from qpool_viz._dialects.case import Case
from qpool_viz.pools import AdaptivePool, AnyPool, MaxPool, Pool
from qpool_viz.quant import Array, Quant

Item = TypeVar("Item")

_CHANNELS = (1, 1, 1, 2, 2, 3, 7, 8, 9, 16, 17, 24, 33)  # around the ends of vector loops
_SCALES = (1.0, 0.5, 0.25, 0.1)
_LONGEST_KERNEL = {1: 300, 2: 20, 3: 7}  # by rank: windows of over 255 taps
_AUTO_PADS = ("same_upper", "same_lower", "valid")
_CLIPS = ((0, None), (0, 6), (-1, 1))  # the activations that converters fuse
_SCALES_WITH_TIES = (0.4, 0.8, 2.0, 2.4, 4.0, 12.0)  # each puts 1 or 6 between two codes


@dataclass(frozen=True)
class Menu:
    """The share of cases that get each feature, so that few are spent on plain refusals."""

    dtypes: tuple[str, ...] = ("float32",)
    ranks: tuple[int, ...] = (1, 1, 2, 2, 2, 3)
    kinds: tuple[str, ...] = ("average",)
    channels_last: float = 0.0
    auto_pad: float = 0.3
    uneven: float = 0.5
    dilation: float = 0.3
    counted: float = 0.5
    override: float = 0.0
    requantize: float = 0.0
    clip: float = 0.0
    ceil: float = 0.45
    symmetric: float = 0.0  # of the int16 cases: both zero points are 0
    global_pool: float = 0.3  # of the adaptive pools


class Generator:
    """Draws only on `random.random`, whose sequence Python promises to keep in every release."""

    def __init__(self, seed: int | str) -> None:
        self._draw = random.Random(seed).random

    def chance(self, share: float) -> bool:
        return self._draw() < share

    def between(self, least: int, most: int) -> int:
        return least + int(self._draw() * (most - least + 1))

    def pick(self, items: Sequence[Item]) -> Item:
        return items[self.between(0, len(items) - 1)]

    def integers(self, shape: Sequence[int], least: int, most: int) -> Array:
        return np.reshape([self.between(least, most) for _ in range(math.prod(shape))], shape)

    def values(self, shape: Sequence[int], dtype: np.dtype[Any]) -> Array:
        """Draw any codes, or floats that use all their digits, so that lost precision shows."""
        if dtype.kind == "f":
            return (self.integers(shape, -999, 999) / 37).astype(dtype)
        return self.integers(shape, np.iinfo(dtype).min, np.iinfo(dtype).max).astype(dtype)

    def case(self, menu: Menu) -> Case:
        rank, dtype, kind = self.pick(menu.ranks), self.pick(menu.dtypes), self.pick(menu.kinds)
        sizes, pool = (
            self._adaptive(menu, rank) if kind == "adaptive" else self._sliding(menu, rank, kind)
        )
        batch, channels, letters = self.pick((1, 1, 1, 2)), self.pick(_CHANNELS), "DHW"[-rank:]
        if self.chance(menu.channels_last):
            layout, shape = f"N{letters}C", (batch, *sizes, channels)
        else:
            layout, shape = f"NC{letters}", (batch, channels, *sizes)
        if dtype.startswith("float"):
            return Case(self._reals(shape).astype(dtype), layout, pool)
        quant = self._quant(dtype)
        out_quant = self._quant(dtype) if self.chance(menu.requantize) else quant
        quants = [quant, out_quant]
        if dtype == "int16" and menu.symmetric and self.chance(menu.symmetric):
            quants = [Quant(q.scale, 0) for q in quants]
        if getattr(pool, "clip", None) and self.chance(0.5):
            scale = self.pick(_SCALES_WITH_TIES)
            quants = [Quant(scale, q.zero_point) for q in quants]
        return Case(self._codes(shape, dtype), layout, pool, quants[0], quants[1])

    def _adaptive(self, menu: Menu, rank: int) -> tuple[list[int], AnyPool]:
        longest = _LONGEST_KERNEL[rank] if self.chance(0.1) else 14 - 3 * rank
        sizes = [self.between(1, longest) for _ in range(rank)]
        if self.chance(menu.global_pool):
            return sizes, AdaptivePool([1] * rank)
        return sizes, AdaptivePool([self.between(1, min(size + 2, 9)) for size in sizes])

    def _sliding(self, menu: Menu, rank: int, kind: str) -> tuple[list[int], AnyPool]:
        def per_axis(most: int) -> list[int]:
            return [self.between(1, most) for _ in range(rank)]

        aim = self.pick(["plain"] * 16 + ["one pixel", "global", "global", "large"])
        kernel = per_axis(_LONGEST_KERNEL[rank] if aim == "large" else 5)
        dilation = per_axis(3 if aim != "large" and self.chance(menu.dilation) else 1)
        least_room = -2 if self.chance(0.2) else 0
        spans = (d * (k - 1) + 1 for k, d in zip(kernel, dilation, strict=True))
        sizes = [max(1, span + self.between(least_room, 7 - rank)) for span in spans]
        if aim in ("one pixel", "global"):
            sizes = kernel if aim == "global" else [1] * rank
        padding: Any = [self._pads(k, menu) for k in kernel]
        if self.chance(0.7 if aim == "global" else 0.2):
            padding = [(0, 0)] * rank
        if self.chance(menu.auto_pad):
            padding = self.pick(_AUTO_PADS)
        window: dict[str, Any] = {
            "kernel_size": kernel,
            "stride": per_axis(self.pick((1, 2, 4, 6))),
            "padding": padding,
            "dilation": dilation,
            "ceil_mode": self.chance(menu.ceil),
            "clip": self.pick(_CLIPS) if self.chance(menu.clip) else None,
        }
        if kind == "max":
            return sizes, MaxPool(**window)
        override = self.pick((-7, -2, -1, 1, 2, 3, 6, 10)) if self.chance(menu.override) else None
        counts = self.chance(menu.counted)
        return sizes, Pool(**window, count_include_pad=counts, divisor_override=override)

    def _pads(self, kernel: int, menu: Menu) -> tuple[int, int]:
        most = self.pick([kernel // 2] * 16 + [kernel - 1] * 3 + [kernel + 1])
        before = self.between(0, most)
        return before, self.between(0, most) if self.chance(menu.uneven) else before

    def _quant(self, dtype: str) -> Quant:
        low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
        scale = self.pick((*_SCALES, self.between(100, 20000) / 10000))
        return Quant(scale, self.pick((0, 1, low, high, self.between(low, high))))

    def _codes(self, shape: tuple[int, ...], dtype: str) -> Array:
        """Narrow ranges make ties, and the type's ends make overflow."""
        low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
        ranges = (low, high), (low, high), (max(low, -3), 3), (high - 3, high), (low, low + 3)
        return self.integers(shape, *self.pick(ranges)).astype(dtype)

    def _reals(self, shape: tuple[int, ...]) -> Array:
        x = self.integers(shape, -80, 80) / 4
        for _ in range(self.between(1, 3) if self.chance(0.1) else 0):
            x.flat[self.between(0, x.size - 1)] = self.pick((np.nan, np.inf, -np.inf))
        return x
