"""The grids of a scene as plain data: the text, the kind and the shade of every cell."""

import base64
import itertools
import math
from collections.abc import Iterable, Sequence

import numpy as np

from qpool_viz._engine.average import fills
from qpool_viz._engine.plan import Plan
from qpool_viz.geometry import Axes, Axis
from qpool_viz.quant import Array, Quant

from .schema import Grid, Overview
from .viewport import is_read, touching

_OVERVIEW_PIXELS, _GREYS = 96, 16
# A cell takes the last of its axes' kinds in this order.
_KINDS = ("sample", "shared", "unread", "padding", "overhang", "absent")


def grid(name: str, shape: Sequence[int], axes: Iterable[range], text: list[str]) -> Grid:
    """Return a grid of plain samples, whose other entries the caller may replace."""
    return Grid(
        title=f"{name} {'×'.join(map(str, shape))}" if len(shape) > 1 else f"{name} of {shape[0]}",
        runtime="",
        axes=[list(axis) for axis in axes],
        text=text,
        kind=["sample"] * len(text),
        fill=[],
        exact=[],
        small=[""] * len(text),
    )


def labels(values: Array, as_reals: Quant | None) -> list[str]:
    """Write values briefly enough for a cell."""
    shown = as_reals.dequantize(values) if as_reals else values
    if shown.dtype.kind != "f":
        return [str(value) for value in shown.ravel().tolist()]
    return [
        f"{value:.0f}" if 9999 < abs(value) < 1e7 else f"{value + 0.0:.4g}".replace("nan", "NaN")
        for value in shown.ravel().tolist()
    ]


def reals(values: Array, quant: Quant | None) -> Array:
    return (quant.dequantize(values) if quant else values).astype(np.float64)


@np.errstate(all="ignore")
def shades(values: Array, samples: Array) -> Array:
    """Map real values to 0..1, by the range of some samples."""
    finite = samples[np.isfinite(samples)]
    spread = (values - finite.min(initial=np.inf)) / np.ptp(finite if finite.size else 0.0)
    return np.where(np.isnan(spread), 0.4, spread.clip(0, 1))


def fill_of(shade: Array) -> list[float]:
    """Turn shades from 0 to 1 into strengths of colour on which text stays legible."""
    return list((0.14 + 0.5 * shade).round(2).ravel().tolist())


def samples_in_view(plane: Array, cells: Sequence[range]) -> Array:
    """Read the cells in view. Those outside the input repeat the nearest sample."""
    nearest = (np.clip(view, 0, size - 1) for view, size in zip(cells, plane.shape, strict=True))
    return np.asarray(plane[np.ix_(*nearest)])


def framed(bare: Grid, runtime: str, plan: Plan, as_reals: Quant | None) -> Grid:
    """Mark the plan's padding, overhang and unread samples in a grid of the cells in view."""
    is_adaptive = plan.layer.kind == "adaptive"
    ranks = [
        [_KINDS.index(kind) for kind in _kinds(axis, range(view[0], view[-1] + 1), is_adaptive)]
        for axis, view in zip(plan.axes, bare["axes"], strict=True)
    ]
    kinds = [_KINDS[max(cell)] for cell in itertools.product(*ranks)]
    filled = _fill_labels(plan, as_reals)
    text = [filled.get(kind, label) for kind, label in zip(kinds, bare["text"], strict=True)]
    exact = ["" if k in filled else full for k, full in zip(kinds, bare["exact"], strict=True)]
    return {**bare, "runtime": runtime, "text": text, "kind": kinds, "exact": exact}


def overview(plane: Array, cells: Sequence[range], axes: Axes, marks: Array | None) -> Overview:
    """Shrink the plane, or one depth slice of it, and tint it at each output that differs."""
    depth = min(max(cells[0][len(cells[0]) // 2], 0), len(plane) - 1)
    image = np.atleast_2d(plane[depth] if plane.ndim == 3 else plane)
    steps = [math.ceil(size / _OVERVIEW_PIXELS) for size in image.shape]
    small = reals(image[:: steps[0], :: steps[1]], None)
    levels = (shades(small, small) * (_GREYS - 1)).round().astype(np.uint8)
    if marks is not None and marks.any():
        outputs = np.nonzero(marks.any(axis=0) if marks.ndim == 3 else marks)
        windows = zip(axes[-2:], outputs, strict=True)
        centres = [np.clip(a.window(at)[0] + a.span // 2, 0, a.size - 1) for a, at in windows]
        rows, columns = [0, *centres][-2:]
        tinted = np.zeros(small.shape, bool)
        tinted[rows // steps[0], columns // steps[1]] = True
        for _ in range(max(small.shape) // 24):  # one pixel would be too small to see
            wide = np.pad(tinted, 1)
            tinted |= wide[2:, 1:-1] | wide[:-2, 1:-1] | wide[1:-1, 2:] | wide[1:-1, :-2]
        levels[tinted] += _GREYS
    return Overview(pixels=base64.b64encode(levels.tobytes()).decode(), shape=list(small.shape))


def _kinds(axis: Axis, cells: range, is_adaptive: bool) -> list[str]:
    kinds: list[str] = []
    reach = range(axis.origin, axis.end)
    for cell in cells:
        kind = axis.kind(cell)
        if not 0 <= cell < axis.size:
            kinds.append(kind if kind == "padding" or cell in reach else "absent")
        elif kind == "sample" and is_read(axis, cell):
            is_shared = is_adaptive and len(touching(axis, range(cell, cell + 1))) > 1
            kinds.append("shared" if is_shared else "sample")
        else:
            kinds.append("unread")
    return kinds


def _fill_labels(plan: Plan, as_reals: Quant | None) -> dict[str, str]:
    """Label the taps that enter the sum with the value that they stand for."""
    if plan.layer.kind == "max":
        return dict.fromkeys(("padding", "overhang", "absent"), "")
    zero_point = plan.layer.quant.zero_point if plan.layer.quant else 0
    padding, overhang = fills(plan.layer, plan.rules)
    codes = [zero_point + padding, zero_point + overhang if plan.counts_overhang else overhang]
    padding_label, overhang_label = labels(np.array(codes), as_reals)
    return {
        "padding": padding_label if plan.counts_padding else "",
        "overhang": overhang_label if plan.counts_overhang or overhang else "",
        "absent": "",
    }
