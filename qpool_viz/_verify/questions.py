"""Seeded random cases, weighted toward the corners where runtimes part ways."""

import random
from dataclasses import dataclass
from typing import Any

import numpy as np

from qpool_viz._core.inputs import Array

from .rows import Row, as_lists

_CHANNELS = (1, 1, 1, 2, 2, 3, 7, 8, 9, 16, 17, 24, 33)  # around the ends of vector loops
_SCALES = (1.0, 0.5, 0.25, 0.1)
_LONGEST_KERNEL = {1: 300, 2: 20, 3: 7}  # by rank: windows of over 255 taps
_AUTO_PADS = ("same_upper", "same_lower", "valid")


@dataclass(frozen=True)
class Menu:
    """The share of cases that get each feature, so that few are spent on plain refusals."""

    dtypes: tuple[str, ...] = ("float32",)
    ranks: tuple[int, ...] = (1, 1, 2, 2, 2, 3)
    channels_last: float = 0.0
    auto_pad: float = 0.3
    uneven: float = 0.5
    dilation: float = 0.3
    counted: float = 0.5
    override: float = 0.0
    requantize: float = 0.0


def draw(menu: Menu, rng: random.Random) -> Row:
    """Return the fields of a row that put the question."""
    rank, dtype = rng.choice(menu.ranks), rng.choice(menu.dtypes)
    sizes, pool = _geometry(menu, rank, rng)
    batch, channels, letters = rng.choice((1, 1, 1, 2)), rng.choice(_CHANNELS), "DHW"[-rank:]
    if rng.random() < menu.channels_last:
        layout, shape = f"N{letters}C", (batch, *sizes, channels)
    else:
        layout, shape = f"NC{letters}", (batch, channels, *sizes)
    quant = out_quant = None
    if dtype != "float32":
        quant = _quant(dtype, rng)
        out_quant = _quant(dtype, rng) if rng.random() < menu.requantize else quant
    return {
        "layout": layout,
        "dtype": dtype,
        "input": as_lists(_codes(shape, dtype, rng) if quant else _reals(shape, rng)),
        "pool": pool,
        "quant": quant,
        "out_quant": out_quant,
    }


def _geometry(menu: Menu, rank: int, rng: random.Random) -> tuple[list[int], dict[str, Any]]:
    def per_axis(most: int) -> list[int]:
        return [rng.randint(1, most) for _ in range(rank)]

    aim = rng.choices(("plain", "one pixel", "global", "large"), (16, 1, 2, 1))[0]
    kernel = per_axis(_LONGEST_KERNEL[rank] if aim == "large" else 5)
    dilation = per_axis(3 if aim != "large" and rng.random() < menu.dilation else 1)
    least_room = -2 if rng.random() < 0.2 else 0
    spans = (d * (k - 1) + 1 for k, d in zip(kernel, dilation, strict=True))
    sizes = [max(1, span + rng.randint(least_room, 7 - rank)) for span in spans]
    if aim in ("one pixel", "global"):
        sizes = kernel if aim == "global" else [1] * rank
    padding: Any = [_pads(k, menu, rng) for k in kernel]
    if rng.random() < (0.7 if aim == "global" else 0.2):
        padding = [[0, 0]] * rank
    if rng.random() < menu.auto_pad:
        padding = rng.choice(_AUTO_PADS)
    override = rng.choice((-7, -2, -1, 1, 2, 3, 6, 10))
    return sizes, {
        "kernel_size": kernel,
        "stride": per_axis(rng.choice((1, 2, 4, 6))),
        "padding": padding,
        "dilation": dilation,
        "ceil_mode": rng.random() < 0.45,
        "count_include_pad": rng.random() < menu.counted,
        "divisor_override": override if rng.random() < menu.override else None,
    }


def _pads(kernel: int, menu: Menu, rng: random.Random) -> list[int]:
    most = rng.choices((kernel // 2, kernel - 1, kernel + 1), (16, 3, 1))[0]
    before = rng.randint(0, most)
    return [before, rng.randint(0, most) if rng.random() < menu.uneven else before]


def _quant(dtype: str, rng: random.Random) -> dict[str, float]:
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    return {
        "scale": rng.choice((*_SCALES, round(rng.uniform(0.01, 2), 4))),
        "zero_point": rng.choice((0, 1, low, high, rng.randint(low, high))),
    }


def _codes(shape: tuple[int, ...], dtype: str, rng: random.Random) -> Array:
    """Narrow ranges make ties, and the type's ends make overflow."""
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    small = (max(low, -3), 3)
    least, most = rng.choice(((low, high), (low, high), small, (high - 3, high), (low, low + 3)))
    return np.random.default_rng(rng.getrandbits(32)).integers(least, most + 1, shape)


def _reals(shape: tuple[int, ...], rng: random.Random) -> Array:
    x = np.random.default_rng(rng.getrandbits(32)).integers(-80, 81, shape) / 4
    if rng.random() < 0.1:
        for _ in range(rng.randint(1, 3)):
            x.flat[rng.randrange(x.size)] = rng.choice((np.nan, np.inf, -np.inf))
    return x
