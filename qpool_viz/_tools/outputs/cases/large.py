"""A few cases with the sizes and values of real networks, for the bugs that small ones cannot show.

They have few samples for what they reach, since a student's kernel may be plain Python.
"""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from qpool_viz._dialects.case import Case
from qpool_viz.geometry import divide_up

from .edges import MAKERS, Arithmetic, Geometry, Maker, Size, exact_quant

_AIMS = ("large image", "long axis", "many channels", "large batch", "window size", "real values")
_LONG = 2051  # past 2^11, and no multiple of a vector's length
_PAST_16_BITS = 66_500
_BATCH = 35
# A kernel may have a path of its own for a common window, such as a shift for 8x8.
_GLOBAL_SIDES = (4, 5, 6, 8, 10, 13, 14, 16, 28, 32, 56, 112)
_SLIDING_SIDES = (4, 5, 8)
# Scales that differ by under 0.001: as a ratio, and then as a difference.
_CLOSE_SCALES = ((0.02, 0.020018), (0.02, 0.019999), (0.0004, 0.0009), (2e-9, 5e-9))


def is_large(case: Case) -> bool:
    return case.aim in _AIMS


def large_cases(dtype: np.dtype[Any], rank: int, kind: str) -> list[Case]:
    maker = MAKERS[kind](dtype, rank)
    *sliding, whole = maker.network_layers()
    cases = [*_large_inputs(maker, sliding, whole), *_windows(maker)]
    for layer in (*sliding, whole):
        cases += _real_values(maker, layer._replace(aim="real values"))
    return sorted(cases, key=lambda case: case.x.size)


def _large_inputs(maker: Maker, sliding: list[Geometry], whole: Geometry) -> Iterator[Case]:
    """Inputs on which an index that is too narrow wraps around, or a fixed buffer ends."""
    for layer in (*sliding, whole):
        channels = _LONG if layer in (sliding[0], whole) else _LONG // 4 + 3
        yield maker.case(layer._replace(aim="many channels"), maker.plain, Size(channels=channels))
        yield maker.case(layer._replace(aim="large batch"), maker.plain, Size(_BATCH, 3))
    for layer in sliding:
        for axis in range(-maker.rank, 0):
            axes = list(layer.axes)
            axes[axis] = maker.longer(axes[axis], divide_up(_LONG, axes[axis].stride))
            yield maker.case(Geometry("long axis", tuple(axes), layer.options), maker.plain, Size())
    for layer in maker.large_images(math.ceil(_PAST_16_BITS ** (1 / min(maker.rank, 2)))):
        yield maker.case(layer, maker.plain, Size())


def _windows(maker: Maker) -> Iterator[Case]:
    for side in _GLOBAL_SIDES:
        layer = Geometry("window size", (maker.whole(side),) * 2, {})
        channels = Size(channels=16 if side <= 16 else 2)
        yield maker.case(layer, maker.plain, channels)
        if side % 2 == 0 and side <= 32 and maker.dtype.kind != "f":
            yield maker.case(layer, Arithmetic("", maker.odd, "ties"), Size(channels=5))
    for side in _SLIDING_SIDES:
        axis = maker.longer(maker.whole(side)._replace(stride=side), 2)
        yield maker.case(Geometry("window size", (axis,) * 2, {}), maker.plain, Size(channels=3))


def _real_values(maker: Maker, layer: Geometry) -> Iterator[Case]:
    if maker.dtype.kind != "f":
        for scale, out_scale in _CLOSE_SCALES:
            arithmetic = Arithmetic(
                "", maker.low, "random", exact_quant(out_scale, maker.low), scale
            )
            yield maker.case(layer, arithmetic, Size(channels=64))
        return
    case = maker.case(layer, maker.plain, Size(channels=8))
    # A mask leaves values near the lowest float. Only a maximum can take them without overflow.
    limits = np.finfo(maker.dtype if maker.dtype == np.float16 else np.float32)
    lowest = float(limits.min) if case.layer.kind == "max" else -min(float(limits.max), 1e9)
    shares = 0.9 + abs(case.x.astype(float)) / 300  # from 0.9 to 0.99
    for x in (lowest * shares, case.x.astype(float) * (1e-3 if limits.bits == 16 else 1e-9)):
        yield case.replace(x=x.astype(maker.dtype))
