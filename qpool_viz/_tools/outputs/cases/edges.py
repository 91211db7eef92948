"""The conformance cases: deterministic, smallest first, and each aimed at a kind of bug."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from qpool_viz._dialects.case import Case
from qpool_viz.geometry import window_taps
from qpool_viz.pools import AdaptivePool, MaxPool, Pool
from qpool_viz.quant import Quant

from .generator import Generator

Geometry = tuple[int, int, int, int, int]  # of one axis: size, kernel, stride, before, after

_POINT: Geometry = (1, 1, 1, 0, 0)
_PAIR: Geometry = (2, 2, 2, 0, 0)
_GEOMETRIES: dict[str, list[Geometry]] = {
    "plain windows": [_PAIR, (3, 2, 1, 0, 0), (4, 3, 1, 0, 0), (4, 1, 2, 0, 0), (5, 2, 3, 0, 0)],
    "padding": [
        (1, 2, 1, 1, 1),
        (2, 2, 1, 1, 1),
        (3, 3, 1, 1, 1),
        (5, 3, 2, 1, 1),
        (2, 5, 1, 2, 2),
    ],
    "uneven padding": [
        (2, 2, 1, 0, 1),
        (2, 2, 1, 1, 0),
        (4, 3, 2, 0, 1),
        (3, 4, 1, 1, 2),
        (3, 3, 2, 2, 1),
    ],
    "overhang": [(3, 2, 2, 0, 0), (4, 3, 2, 1, 1), (4, 3, 3, 0, 0), (2, 3, 2, 0, 0)],
    "dropped window": [(3, 2, 2, 1, 1), (2, 3, 3, 1, 1), (2, 1, 2, 0, 0), (4, 2, 2, 0, 1)],
    "window without samples": [(1, 1, 1, 1, 1)],
}
_SHARES = {  # of one axis of an adaptive pool: its size, and its number of outputs
    "even windows": [(2, 1), (4, 2), (6, 2), (3, 3)],
    "global": [(1, 1), (3, 1), (7, 1)],
    "overlapping windows": [(3, 2), (5, 2), (4, 3), (7, 3)],
    "uneven windows": [(5, 3), (6, 4), (7, 4), (8, 3), (10, 7)],
    "more outputs than samples": [(1, 2), (2, 3), (3, 5)],
}
_AROUND_VECTORS = (7, 8, 9, 15, 16, 17, 31, 32, 33)


def edge_cases(dtype: np.dtype[Any], rank: int, kind: str) -> list[Case]:
    cases = {"average": _Maker, "max": _MaxMaker, "adaptive": _AdaptiveMaker}[kind](
        dtype, rank
    ).all()
    return sorted(cases, key=lambda case: (case.x.size, window_taps(case.layer.axes)))


class _Maker:
    def __init__(self, dtype: np.dtype[Any], rank: int) -> None:
        self.dtype, self.rank, self.draw = dtype, rank, Generator(rank)
        limits = np.iinfo("int8" if dtype.kind == "f" else dtype)
        self.low, self.high = int(limits.min), int(limits.max)
        self.middle = (self.low + self.high + 1) // 2
        self.odd = self.middle + 37
        self.zero_points = (self.odd, self.middle, self.middle - 27, self.low, self.high, 0, 1)

    def all(self) -> list[Case]:
        cases = [*self.geometry(), *self.options(), *self.vector_ends(), *self.large_windows()]
        if self.dtype.kind != "f":
            cases += [*self.ties(), *self.quantization()]
        return [*cases, *self.mixtures()]

    def case(
        self,
        aim: str,
        axes: Sequence[Geometry],
        *,
        planes: tuple[int, int] = (1, 1),
        values: Any = None,
        zero_point: int | None = None,
        scale: float = 0.25,
        out: tuple[float, int] | None = None,
        **options: Any,
    ) -> Case:
        """Make a case from its last axes. Those left out have one cell."""
        axes = [*[_POINT] * self.rank, *axes][-self.rank :]
        sizes, kernel, stride, before, after = zip(*axes, strict=True)
        options.setdefault("dilation", (1,) * self.rank)
        pool = Pool(kernel, stride, list(zip(before, after, strict=True)), **options)
        x = self.draw.values((*planes, *sizes), self.dtype)
        if values is not None:
            x[...] = values
        layout = "NC" + "DHW"[-self.rank :]
        if self.dtype.kind == "f":
            return Case(x, layout, pool, aim=aim)
        # Scales are exact in float32, so that a kernel may also use them in float64.
        quant = Quant(float(np.float32(scale)), self.odd if zero_point is None else zero_point)
        out_quant = Quant(float(np.float32(out[0])), out[1]) if out else quant
        return Case(x, layout, pool, quant, out_quant, aim=aim)

    def flags(self) -> Iterator[dict[str, Any]]:
        for ceil_mode, counts in itertools.product((False, True), (True, False)):
            yield {"ceil_mode": ceil_mode, "count_include_pad": counts}

    def geometry(self) -> Iterator[Case]:
        for aim, geometries in _GEOMETRIES.items():
            for axis, flags in itertools.product(geometries, self.flags()):
                alone = [(axis, *[_POINT] * after) for after in range(self.rank)]
                for axes in dict.fromkeys([*alone, (axis,) * self.rank]):
                    yield self.case(aim, axes, **flags)
        for padded, flags in itertools.product(range(self.rank), self.flags()):
            axes = tuple((3, 2, 1, int(a == padded), int(a == padded)) for a in range(self.rank))
            yield self.case("per-axis padding", axes, **flags)

    def options(self) -> Iterator[Case]:
        for flags in self.flags():
            for override in (1, 5, -3):
                axes = [(4, 3, 2, 1, 1)] * min(self.rank, 2)
                yield self.case("divisor_override", axes, divisor_override=override, **flags)
            for dilation in dict.fromkeys([(2,) * self.rank, (1, 2, 3)[-self.rank :]]):
                for axis in ((4, 2, 1, 0, 0), (5, 2, 2, 1, 1)):
                    yield self.case("dilation", [axis] * self.rank, dilation=dilation, **flags)

    def vector_ends(self) -> Iterator[Case]:
        for length, (kernel, stride, pad) in itertools.product(
            _AROUND_VECTORS, ((2, 2, 0), (3, 1, 1), (3, 2, 1), (2, 1, 0))
        ):
            short = (kernel, kernel, stride, pad, pad)
            counts: dict[str, Any] = {
                "count_include_pad": (kernel, stride) != (3, 1) or length % 2 == 0
            }
            yield self.case("channel count", [short] * 2, planes=(1, length), **counts)
            # Vector loops run over the input's row or the output's.
            for width in {length, (length - 1) * stride + kernel - 2 * pad}:
                yield self.case("row width", [short, (width, *short[1:])], **counts)
        yield self.case("batch", [(3, 2, 1, 0, 0)] * self.rank, planes=(2, 3))

    def large_windows(self) -> Iterator[Case]:
        for side in {1: (130, 300, 600), 2: (12, 17, 25), 3: (6, 7, 9)}[self.rank]:
            axes = [(side, side, 1, 0, 0)] * self.rank
            for values, zero_point in ((self.high, self.low), (self.low, self.high), (None, 1)):
                yield self.case("large window", axes, values=values, zero_point=zero_point)
        if self.dtype == np.float16:  # a sum in that type stalls at 2,048, and ends at 65,504
            for side, values in (round(4096 ** (1 / self.rank)), 1), (3, 30000):
                yield self.case("large window", [(side, side, 1, 0, 0)] * self.rank, values=values)

    def ties(self) -> Iterator[Case]:
        for zero_point, rows, kernel in itertools.product((self.middle, self.odd), (1, 2), (2, 6)):
            for first in (-4, -3, -2, -1, 0, 1, 2):
                values = zero_point + first + np.arange(kernel) % 2
                axes = [(rows, rows, rows, 0, 0), (kernel, kernel, kernel, 0, 0)]
                yield self.case("tie", axes, values=values, zero_point=zero_point)
        for zero_point, scale in itertools.product(self.zero_points, (1.0, 0.1)):
            yield self.case("tie", [(24, 2, 1, 0, 0)], zero_point=zero_point, scale=scale)

    def quantization(self) -> Iterator[Case]:
        shapes = [_PAIR, (3, 3, 1, 1, 1), (4, 3, 2, 1, 1), (5, 4, 1, 2, 2)]
        for axis in shapes:
            axes = [axis] * 2
            for zero_point in self.zero_points:
                yield self.case("zero point", axes, zero_point=zero_point, ceil_mode=True)
                yield self.case("zero point", axes, zero_point=zero_point)
            for out in ((0.5, self.odd), (0.25, self.middle), (1.0, 1), (0.37, self.middle - 27)):
                yield self.case("output quantization", axes, out=out)
            for values in (self.low, self.high, None):
                yield self.case("saturation", axes, values=values, out=(1 / 16, self.middle))

    def mixtures(self) -> Iterator[Case]:
        geometries = list(itertools.chain(*_GEOMETRIES.values()))[:-1]
        for axes, options in self.mixed(geometries):
            yield self.case("mixture", axes, **options, **self.draw.pick(list(self.flags())))

    def mixed(self, choices: Sequence[Any]) -> Iterator[tuple[list[Any], dict[str, Any]]]:
        draw, outs = self.draw, [None, None, (0.5, self.odd), (0.19, self.middle)]
        for _ in range(60):
            axes, planes = [draw.pick(choices) for _ in range(self.rank)], (1, draw.between(1, 2))
            zero_point, out = draw.pick(self.zero_points), draw.pick(outs)
            yield axes, {"planes": planes, "zero_point": zero_point, "out": out}


class _MaxMaker(_Maker):
    """The same windows, less what only an average has, and with inputs that 0 would beat."""

    def all(self) -> list[Case]:
        cases = [*super().all(), *self.negatives()]
        return [
            case.replace(pool=MaxPool(**{name: vars(case.pool)[name] for name in vars(MaxPool(1))}))
            for case in cases
            if case.aim not in ("divisor_override", "tie")
            and all(axis.counts.samples.all() for axis in case.layer.axes)
        ]

    def flags(self) -> Iterator[dict[str, Any]]:
        return ({"ceil_mode": ceil_mode} for ceil_mode in (False, True))

    def negatives(self) -> Iterator[Case]:
        for axis, flags in itertools.product(itertools.chain(*_GEOMETRIES.values()), self.flags()):
            case = self.case("negative samples", [axis] * min(self.rank, 2), **flags)
            below = self.draw.integers(case.x.shape, self.low, self.middle - 1)
            yield case.replace(x=below.astype(self.dtype))


class _AdaptiveMaker(_Maker):
    def all(self) -> list[Case]:
        cases = [*self.geometry(), *self.vector_ends(), *self.mixtures()]
        wholes = [*self.large_windows()]
        if self.dtype.kind != "f":
            wholes += [*self.ties(), *self.quantization()]
        # Each of these keeps its number of outputs, or else becomes a global pool.
        for case in wholes:
            outputs = [a.outputs * (a.outputs < a.size) or 1 for a in case.layer.axes]
            cases.append(case.replace(pool=AdaptivePool(outputs)))
        return cases

    def shared(self, aim: str, shares: Sequence[tuple[int, int]], **options: Any) -> Case:
        sizes, outputs = zip(*[*[(1, 1)] * self.rank, *shares][-self.rank :], strict=True)
        case = self.case(aim, [(size, 1, 1, 0, 0) for size in sizes], **options)
        return case.replace(pool=AdaptivePool(outputs))

    def geometry(self) -> Iterator[Case]:
        for aim, shares in _SHARES.items():
            for share in shares:
                alone = [(share, *[(1, 1)] * after) for after in range(self.rank)]
                for axes in dict.fromkeys([*alone, (share,) * self.rank]):
                    yield self.shared(aim, axes)

    def vector_ends(self) -> Iterator[Case]:
        for length, share in itertools.product(_AROUND_VECTORS, ((3, 1), (3, 2))):
            yield self.shared("channel count", [share] * 2, planes=(1, length))
            yield self.shared("row width", [share, (length, share[1])])
            yield self.shared("row width", [share, (length + share[1], length)])
        yield self.shared("batch", [(3, 2)] * self.rank, planes=(2, 3))

    def mixtures(self) -> Iterator[Case]:
        for shares, options in self.mixed(list(itertools.chain(*_SHARES.values()))):
            yield self.shared("mixture", shares, **options)
