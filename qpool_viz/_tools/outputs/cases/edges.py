"""The conformance cases: deterministic, smallest first, and each aimed at a kind of bug.

A case has a *geometry*, an *arithmetic* and a *size*. A real kernel picks its code path by the
size, so a bug may need two of these at once. The cases therefore cross each with the other two.
"""

import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from qpool_viz._dialects.case import Case
from qpool_viz.geometry import divide_up, window_taps
from qpool_viz.pools import AdaptivePool, AnyPool, MaxPool, Pool
from qpool_viz.quant import Array, Quant

from .generator import Generator


class Axis(NamedTuple):
    size: int
    kernel: int  # or the number of outputs, in an adaptive pool
    stride: int = 1
    before: int = 0
    after: int = 0
    dilation: int = 1


class Geometry(NamedTuple):
    aim: str
    axes: tuple[Axis, ...]  # the last axes; those left out have one cell
    options: dict[str, Any]


class Arithmetic(NamedTuple):
    aim: str
    zero_point: int = 0
    values: str = "random"  # see `Maker.values`
    out_quant: Quant | None = None
    scale: float = 0.25


class Size(NamedTuple):
    batch: int = 1
    channels: int = 1
    more_outputs: int = 0  # in each row


_POINT = Axis(1, 1)
_SLIDING = {
    "plain windows": [Axis(2, 2, 2), Axis(3, 2), Axis(4, 3), Axis(4, 1, 2), Axis(5, 2, 3)],
    "padding": [Axis(3, 3, 1, 1, 1), Axis(1, 2, 1, 1, 1), Axis(5, 3, 2, 1, 1), Axis(2, 5, 1, 2, 2)],
    "uneven padding": [
        Axis(4, 3, 2, 0, 1),
        Axis(2, 2, 1, 0, 1),
        Axis(2, 2, 1, 1, 0),
        Axis(3, 4, 1, 1, 2),
        Axis(3, 3, 2, 2, 1),
    ],
    "overhang": [Axis(3, 2, 2), Axis(4, 3, 2, 1, 1), Axis(4, 3, 3), Axis(2, 3, 2)],
    "dropped window": [
        Axis(3, 2, 2, 1, 1),
        Axis(2, 3, 3, 1, 1),
        Axis(2, 1, 2),
        Axis(4, 2, 2, 0, 1),
    ],
    "window without samples": [Axis(1, 1, 1, 1, 1)],
}
_ADAPTIVE = {
    "even windows": [Axis(2, 1), Axis(4, 2), Axis(6, 2), Axis(3, 3)],
    "global": [Axis(1, 1), Axis(3, 1), Axis(7, 1)],
    "overlapping windows": [Axis(3, 2), Axis(5, 2), Axis(4, 3), Axis(7, 3)],
    "uneven windows": [Axis(5, 3), Axis(6, 4), Axis(7, 4), Axis(8, 3), Axis(10, 7)],
    "more outputs than samples": [Axis(1, 2), Axis(2, 3), Axis(3, 5)],
}
_AROUND_VECTORS = (7, 8, 9, 15, 16, 17, 31, 32, 33)
_SMALL, _VECTOR, _VECTOR_AND_TAIL = Size(), Size(channels=32), Size(channels=11)
_BATCH, _LONG_ROW = Size(batch=2, channels=3), Size(more_outputs=32)
_SIZES = (_VECTOR, _VECTOR_AND_TAIL, _BATCH, _LONG_ROW)
_TWO_SIZES_AT_ONCE = (Size(2, 16), Size(2, 2, 32), Size(1, 8, 16))


def edge_cases(dtype: np.dtype[Any], rank: int, kind: str) -> list[Case]:
    cases = MAKERS[kind](dtype, rank).all()
    return sorted(cases, key=lambda case: (case.x.size, window_taps(case.layer.axes)))


def exact_quant(scale: float, zero_point: int) -> Quant:
    """Scales are exact in float32, so that a kernel may also use them in float64."""
    return Quant(float(np.float32(scale)), zero_point)


class Maker:
    """Makes the cases of an average pool."""

    axes = _SLIDING

    def __init__(self, dtype: np.dtype[Any], rank: int) -> None:
        self.dtype, self.rank, self.draw = dtype, rank, Generator(rank)
        limits = np.iinfo("int8" if dtype.kind == "f" else dtype)
        self.low, self.high = int(limits.min), int(limits.max)
        self.middle = (self.low + self.high + 1) // 2
        self.odd = self.middle + 37
        self.plain = Arithmetic("", self.odd)

    def all(self) -> Iterator[Case]:
        for geometry in self.every_geometry():
            yield self.case(geometry, self.plain, _SMALL)
        for geometry in self.typical_geometries():
            for arithmetic in self.arithmetics():
                yield self.case(geometry, arithmetic, _SMALL)
            for size in _SIZES:
                yield self.case(geometry, self.plain, size)
        *sliding, whole = self.network_layers()
        for arithmetic in (self.plain, *self.arithmetics()):
            for layer, size in itertools.product(sliding, (_SMALL, *_SIZES)):
                yield self.case(layer, arithmetic, size)
            yield self.case(whole, arithmetic, _SMALL)
            yield self.case(whole, arithmetic, Size(channels=16))
        for layer, size in itertools.product(sliding, _TWO_SIZES_AT_ONCE):
            yield self.case(layer, self.plain, size)
        yield self.case(whole, self.plain, _BATCH)
        yield self.case(whole, self.plain, _VECTOR_AND_TAIL)
        for layer in sliding:
            yield from self.vector_ends(layer)
        yield from self.sums()
        yield from self.inexact_ties()

    # Geometry

    def flags(self) -> Iterator[dict[str, Any]]:
        for ceil_mode, counts in itertools.product((False, True), (True, False)):
            yield {"ceil_mode": ceil_mode, "count_include_pad": counts}

    def every_geometry(self) -> Iterator[Geometry]:
        """Put each kind of window on each axis alone, and then on all."""
        for aim, choices in self.axes.items():
            for axis, flags in itertools.product(choices, self.flags()):
                alone = [(axis, *[_POINT] * after) for after in range(self.rank)]
                for axes in dict.fromkeys([*alone, (axis,) * self.rank]):
                    yield Geometry(aim, axes, flags)
        every_axis = list(itertools.chain(*self.axes.values()))
        for _ in range(30 if self.rank > 1 else 0):
            axes = tuple(self.draw.pick(every_axis) for _ in range(self.rank))
            yield Geometry("mixture", axes, self.draw.pick(list(self.flags())))
        yield from self.rare_settings()

    def rare_settings(self) -> Iterator[Geometry]:
        for flags in self.flags():
            for override in (1, 5, -3):
                options = flags | {"divisor_override": override}
                yield Geometry("divisor_override", (Axis(4, 3, 2, 1, 1),) * 2, options)
            for axis in (Axis(4, 2), Axis(5, 2, 2, 1, 1)):
                for steps in ((2, 2, 2), (1, 2, 3)):
                    axes = tuple(axis._replace(dilation=step) for step in steps)
                    yield Geometry("dilation", axes, flags)

    def typical_geometries(self) -> Iterator[Geometry]:
        """One of each kind. Rows and columns differ, so that swapped axes show."""
        rows, padded_rows = Axis(2, 2, 2), Axis(2, 2, 1, 1, 0)
        ceil = {"ceil_mode": True}
        yield Geometry("plain windows", (Axis(2, 1), Axis(2, 1), Axis(5, 2, 3)), {})
        yield Geometry("plain windows", (rows, Axis(4, 3, 2)), {})  # with a column left over
        yield Geometry("overhang", (Axis(3, 2, 2), Axis(4, 3, 3)), ceil)
        yield Geometry("dropped window", (Axis(2, 1, 2),), ceil)
        yield Geometry("dropped window", (Axis(3, 2, 2, 1, 1),), ceil)
        yield Geometry("divisor_override", (Axis(2, 2, 1, 1, 1),), {"divisor_override": 5})
        yield Geometry("dilation", (Axis(3, 1), Axis(4, 2, 1, 1, 1, dilation=2)), {})
        for counts in (True, False):
            flag = {"count_include_pad": counts}
            yield Geometry("uneven padding", (padded_rows, Axis(4, 3, 2, 0, 1)), flag)
            yield Geometry("overhang", (Axis(4, 3, 2, 1, 1),), flag | ceil)
            yield Geometry("window without samples", (Axis(1, 1, 1, 1, 1),), flag)

    def network_layers(self) -> Iterator[Geometry]:
        """The pools of real networks. The global one is last."""
        yield Geometry("2x2 layer", (Axis(2, 2, 2), Axis(2, 2, 2), Axis(4, 2, 2)), {})
        axes = Axis(1, 3, 1, 1, 1), Axis(3, 3, 1, 1, 1), Axis(3, 3, 1, 1, 1)
        yield Geometry("3x3 layer", axes, {"count_include_pad": True})
        axes = Axis(1, 3, 2, 1, 1), Axis(3, 3, 2, 1, 1), Axis(4, 3, 2, 1, 1)
        yield Geometry("3x3 layer", axes, {"count_include_pad": False})
        yield Geometry("7x7 layer", (self.whole(7),) * 2, {})

    def large_images(self, side: int) -> Iterator[Geometry]:
        """The second has as many outputs as samples."""
        yield Geometry("large image", (Axis(side, 2, 2),) * 2, {})
        yield Geometry("large image", (Axis(side, 3, 1, 1, 1),) * 2, {"count_include_pad": False})

    def whole(self, size: int) -> Axis:
        return Axis(size, size)

    def longer(self, axis: Axis, more_outputs: int) -> Axis:
        return axis._replace(size=axis.size + more_outputs * axis.stride)

    def pool(self, axes: list[Axis], options: dict[str, Any]) -> AnyPool:
        _, kernel, stride, before, after, dilation = zip(*axes, strict=True)
        padding = list(zip(before, after, strict=True))
        return Pool(kernel, stride, padding, dilation=dilation, **options)

    # Arithmetic

    def arithmetics(self) -> Iterator[Arithmetic]:
        if self.dtype.kind == "f":
            yield Arithmetic("huge sample", values="one huge")
            return
        yield Arithmetic("tie", self.middle, "ties", scale=1.0)
        yield Arithmetic("tie", self.odd, "ties", scale=0.1)
        yield Arithmetic("tie", self.odd, "steps", exact_quant(0.5, self.middle - 27))
        yield Arithmetic("extreme codes", self.low, "highest first")
        yield Arithmetic("extreme codes", self.high, "lowest first")
        yield Arithmetic("output quantization", self.odd, out_quant=exact_quant(0.25, self.middle))
        yield Arithmetic(
            "output quantization", self.middle, out_quant=exact_quant(0.37, self.middle)
        )
        yield Arithmetic("saturation", self.middle - 27, out_quant=exact_quant(1 / 16, self.odd))

    def values(self, arithmetic: Arithmetic, shape: tuple[int, ...], window: int) -> Array:
        """Fill an N, C, spatial array, whose windows are `window` columns wide."""
        item, channel, *position = np.indices(shape)
        plane = item * shape[1] + channel
        block = plane + position[-1] // window  # goes up by one from each window to the next
        steps = np.asarray(arithmetic.zero_point + (block + 2) % 5 - 3)
        match arithmetic.values:
            case "steps":  # halving an odd one gives a tie, whatever the divisor
                return steps
            case "ties":  # a chequerboard of two neighbouring codes, with a mean from -2.5 to 1.5
                return np.asarray(steps + (plane + sum(position)) % 2)
            case "wide ties":
                return np.asarray(self.middle + block * 7 % 200 - 100 + position[-1] % 2)
            case "odd sevens":
                return np.asarray(self.middle + 7 * (block % 18 * 2 - 17))
            case "highest first":
                return np.where(block % 2, self.low, self.high)
            case "lowest first":
                return np.where(block % 2, self.high, self.low)
            case "negative":
                return self.draw.integers(shape, self.low, self.middle - 1)
            case "one huge":
                huge = 30000 if self.dtype == np.float16 else 2**24
                return np.where(sum(position), self.draw.values(shape, self.dtype), huge)
        return self.draw.values(shape, self.dtype)

    def sums(self) -> Iterator[Case]:
        """Windows whose sum needs more than 16 bits."""
        large = Geometry("large window", (self.whole({1: 258, 2: 17, 3: 7}[self.rank]),) * 3, {})
        highest = Arithmetic("", self.low, "highest first")
        lowest = Arithmetic("", self.high, "lowest first")
        for arithmetic in (highest, lowest, self.plain):
            yield self.case(large, arithmetic, _SMALL)
        if self.dtype.kind != "f":
            yield self.case(large, highest, Size(batch=2))
            yield self.case(large, highest, Size(channels=32))
            yield self.case(large, highest, _LONG_ROW)
        if self.dtype == np.float16:  # a sum in that type stalls at 2,048, and ends at 65,504
            for side, value in (round(4096 ** (1 / self.rank)), 1), (3, 30000):
                case = self.case(large._replace(axes=(self.whole(side),) * 3), self.plain, _SMALL)
                yield case.replace(x=np.full_like(case.x, value))

    def inexact_ties(self) -> Iterator[Case]:
        """Ties that a kernel misses if it multiplies by 1/14, or by a scale, in float32."""
        if self.dtype.kind == "f":
            return
        window = Geometry("tie", (self.whole(14)._replace(stride=14),), {})
        by_divisor = Arithmetic("tie", self.middle, "wide ties", scale=0.1)
        cell = Geometry("tie", (_POINT,), {})
        by_scale = Arithmetic("tie", self.middle, "odd sevens", exact_quant(1.4, self.middle), 0.1)
        for size in (_VECTOR, Size(2, 3, 3), _LONG_ROW):
            yield self.case(window, by_divisor, size)
            yield self.case(cell, by_scale, size)

    # Size

    def vector_ends(self, layer: Geometry) -> Iterator[Case]:
        """Vector loops run over the channels, the input's row or the output's row."""
        last = layer.axes[-1]
        outputs = self.case(layer, self.plain, _SMALL).layer.axes[-1].outputs
        for length in _AROUND_VECTORS:
            row = layer._replace(aim="channel count", axes=(last._replace(size=last.kernel),))
            yield self.case(row, self.plain, Size(channels=length))
            for width in sorted({length, self.longer(last, length - outputs).size}):
                axes = layer.axes[-2], last._replace(size=width)
                yield self.case(Geometry("row width", axes, layer.options), self.plain, _SMALL)

    def case(self, geometry: Geometry, arithmetic: Arithmetic, size: Size) -> Case:
        axes = [*[_POINT] * self.rank, *geometry.axes][-self.rank :]
        axes[-1] = self.longer(axes[-1], size.more_outputs)
        shape = (size.batch, size.channels, *(axis.size for axis in axes))
        case = Case(
            np.empty(shape, self.dtype),
            "NC" + "DHW"[-self.rank :],
            self.pool(axes, geometry.options),
            aim=arithmetic.aim or geometry.aim,
        )
        case.x[...] = self.values(arithmetic, shape, case.layer.axes[-1].kernel)
        if self.dtype.kind == "f":
            return case
        quant = exact_quant(arithmetic.scale, arithmetic.zero_point)
        return case.replace(quant=quant, out_quant=arithmetic.out_quant or quant)


class _MaxMaker(Maker):
    """The same windows, less what only an average has, and with inputs that 0 would beat."""

    def all(self) -> Iterator[Case]:
        for case in super().all():
            has_samples = all(axis.counts.samples.all() for axis in case.layer.axes)
            if has_samples and case.aim != "divisor_override":
                yield case

    def flags(self) -> Iterator[dict[str, Any]]:
        return ({"ceil_mode": ceil_mode} for ceil_mode in (False, True))

    def pool(self, axes: list[Axis], options: dict[str, Any]) -> AnyPool:
        settings = vars(super().pool(axes, options))
        return MaxPool(**{name: settings[name] for name in vars(MaxPool(1))})

    def arithmetics(self) -> Iterator[Arithmetic]:
        yield Arithmetic("negative samples", self.odd, "negative")
        yield from (each for each in super().arithmetics() if each.values != "ties")


class _AdaptiveMaker(Maker):
    axes = _ADAPTIVE

    def flags(self) -> Iterator[dict[str, Any]]:
        yield {}

    def rare_settings(self) -> Iterator[Geometry]:
        yield from ()

    def typical_geometries(self) -> Iterator[Geometry]:
        for aim, choices in self.axes.items():
            yield Geometry(aim, (Axis(2, 1), choices[1]), {})

    def network_layers(self) -> Iterator[Geometry]:
        yield Geometry("2x2 layer", (Axis(2, 1), Axis(2, 1), Axis(4, 2)), {})
        yield Geometry("7x7 layer", (self.whole(7),) * 2, {})

    def large_images(self, side: int) -> Iterator[Geometry]:
        for outputs in (7, side - 1):
            yield Geometry("large image", (Axis(side, outputs),) * 2, {})

    def whole(self, size: int) -> Axis:
        return Axis(size, 1)

    def longer(self, axis: Axis, more_outputs: int) -> Axis:
        """Repeat the axis, which repeats its windows."""
        repeats = 1 + divide_up(more_outputs, axis.kernel)
        return Axis(axis.size * repeats, axis.kernel * repeats)

    def pool(self, axes: list[Axis], options: dict[str, Any]) -> AnyPool:
        return AdaptivePool([axis.kernel for axis in axes])


MAKERS = {"average": Maker, "max": _MaxMaker, "adaptive": _AdaptiveMaker}
