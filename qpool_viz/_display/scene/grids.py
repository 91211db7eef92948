"""The grids of a scene as plain data: the text, the kind and the shade of every cell."""

import base64
import itertools
import math
from collections.abc import Iterable, Sequence
from typing import TypedDict

import numpy as np

from qpool_viz._core.average import fills
from qpool_viz._core.inputs import Array
from qpool_viz._core.plan import Plan
from qpool_viz._core.quant import Quant
from qpool_viz._core.windows import TAP_KINDS, Axis

from .viewport import is_read

CELL_HEIGHT = 32
_OVERVIEW_PIXELS = 96


class Grid(TypedDict):
    """Cells are listed in row-major order over `axes`, which holds each axis's coordinates."""

    title: str
    axes: list[list[int]]
    text: list[str]
    kind: list[str]
    shade: list[float]
    cell_width: int


class Overview(TypedDict):
    pixels: str  # grey levels in base64
    shape: list[int]
    size: list[int]


def grid(
    title: str, axes: Iterable[Iterable[int]], text: list[str], kind: list[str], shade: list[float]
) -> Grid:
    narrowest = 26 if kind[0] == "divisor" else 34
    width = max(narrowest, 6 + 7 * max(map(len, text)))
    coordinates = [list(axis) for axis in axes]
    return Grid(title=title, axes=coordinates, text=text, kind=kind, shade=shade, cell_width=width)


def sizes(shape: Sequence[int]) -> str:
    return "×".join(map(str, shape)) if len(shape) > 1 else f"of {shape[0]}"


def labels(values: Array, as_reals: Quant | None) -> list[str]:
    """Write values briefly enough for a cell."""
    shown = as_reals.dequantize(values) if as_reals else values
    if shown.dtype.kind != "f":
        return [str(value) for value in shown.ravel().tolist()]
    return [f"{value + 0.0:.4g}".replace("nan", "NaN") for value in shown.ravel().tolist()]


class Shading:
    """Maps real values to 0..1, by the range of some samples."""

    def __init__(self, samples: Array, quant: Quant | None) -> None:
        reals = self._reals(samples, quant)
        finite = reals[np.isfinite(reals)]
        self._range = (finite.min(), finite.max()) if finite.size else (0, 0)

    def __call__(self, values: Array, quant: Quant | None) -> Array:
        low, high = self._range
        with np.errstate(all="ignore"):
            spread = np.nan_to_num((self._reals(values, quant) - low) / (high - low), nan=0.4)
        return np.asarray(spread.clip(0, 1).round(2))

    @staticmethod
    def _reals(values: Array, quant: Quant | None) -> Array:
        return (quant.dequantize(values) if quant else values).astype(np.float64)


def samples_in_view(plane: Array, cells: Sequence[range]) -> Array:
    """Read the cells in view. Those outside the input repeat the nearest sample."""
    nearest = (np.clip(view, 0, size - 1) for view, size in zip(cells, plane.shape, strict=True))
    return np.asarray(plane[np.ix_(*nearest)])


def input_grid(
    title: str,
    plan: Plan | None,
    cells: Sequence[range],
    text: list[str],
    shade: list[float],
    as_reals: Quant | None,
) -> Grid:
    """Frame the samples in view with the plan's padding and overhang."""
    if plan is None:
        return grid(title, cells, text, ["sample"] * len(text), shade)
    # A cell takes the outermost of its axes' kinds.
    order = ("sample", "unread", *TAP_KINDS[1:], "absent")
    ranks = [
        [order.index(kind) for kind in _kinds(axis, view)]
        for axis, view in zip(plan.axes, cells, strict=True)
    ]
    kinds = [order[max(cell)] for cell in itertools.product(*ranks)]
    filled = _fill_labels(plan, as_reals)
    text = [filled.get(kind, label) for kind, label in zip(kinds, text, strict=True)]
    return grid(title, cells, text, kinds, shade)


def overview(plane: Array, depth: int) -> Overview:
    """Shrink the plane, or one depth slice of it, to a thumbnail."""
    image = np.atleast_2d(plane[min(max(depth, 0), len(plane) - 1)] if plane.ndim == 3 else plane)
    small = image[tuple(np.s_[:: math.ceil(size / _OVERVIEW_PIXELS)] for size in image.shape)]
    grey = (Shading(small, None)(small, None) * 255).astype(np.uint8)
    pixels = base64.b64encode(grey.tobytes()).decode()
    return Overview(pixels=pixels, shape=list(small.shape), size=list(image.shape))


def _kinds(axis: Axis, cells: range) -> list[str]:
    kinds: list[str] = []
    for cell, read in zip(cells, is_read(axis, cells), strict=True):
        kind = axis.kind(cell)
        if 0 <= cell < axis.size:
            kinds.append("sample" if read and kind == "sample" else "unread")
        else:
            kinds.append(kind if kind == "padding" or axis.origin <= cell < axis.end else "absent")
    return kinds


def _fill_labels(plan: Plan, as_reals: Quant | None) -> dict[str, str]:
    """Label the taps that enter the sum with the value that they stand for."""
    zero_point = plan.layer.quant.zero_point if plan.layer.quant else 0
    padding, overhang = fills(plan.layer, plan.rules)
    codes = [zero_point + padding, zero_point + overhang if plan.counts_overhang else overhang]
    padding_label, overhang_label = labels(np.array(codes), as_reals)
    return {
        "padding": padding_label if plan.counts_padding else "",
        "overhang": overhang_label if plan.counts_overhang or overhang else "",
        "absent": "",
    }
