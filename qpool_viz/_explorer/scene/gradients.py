"""The gradient of each sample in view, written out as one share from each window that reads it."""

import itertools
import math
from collections.abc import Sequence
from fractions import Fraction

import numpy as np

from qpool_viz._engine.backward import check_backward, winners
from qpool_viz._engine.plan import Plan
from qpool_viz._explorer.worksheet import count, real
from qpool_viz.errors import NotModelled
from qpool_viz.quant import Array

from .grids import fill_of
from .schema import Grid
from .viewport import readers, touching

NOTE = "The gradient is that of the sum of all outputs, in real values and before any rounding."
_MOST_TERMS, _MOST_WINDOWS = 9, 250_000


def with_gradients(grid: Grid, plane: Array, plan: Plan) -> tuple[Grid, list[str]]:
    """Put each sample's gradient in its cell of an input grid. Also return each cell's working."""
    check_backward(plane, plan)
    if plan.layer.clip:
        raise NotModelled("Gradients are not shown for a pool with a clip. qv.gradient has them.")
    cells = [range(view[0], view[-1] + 1) for view in grid["axes"]]
    near, is_max = plan.crop(list(map(touching, plan.axes, cells))), plan.layer.kind == "max"
    if math.prod(near.spatial) > _MOST_WINDOWS:
        raise NotModelled("Too many windows overlap here to show gradients. qv.gradient has them.")
    reads = map(readers, near.axes, cells)
    by_window = winners(plane[None, None], near)[0, 0] if is_max else near.divisors()
    totals, workings = [], []
    for at, masks, value in zip(
        itertools.product(*cells), itertools.product(*reads), grid["exact"], strict=True
    ):
        mine = by_window[np.ix_(*masks)]
        if not value:  # padding and overhang are not part of the input
            total, working = Fraction(0), ""
        elif is_max:
            total = Fraction(int((mine == np.ravel_multi_index(at, plane.shape)).sum()))
            working = f"its value, {value}, wins {total} of {count(mine.size, 'window')}"
        else:
            total, working = _sum_of_shares(*(a.tolist() for a in np.unique_counts(mine)))
        totals.append(total)
        workings.append(working)
    brief = (str(total) if len(str(total)) <= 5 else f"{float(total):.3g}" for total in totals)
    text = [label if working else "" for label, working in zip(brief, workings, strict=True)]
    sizes = np.abs(np.array(totals, float))
    title, fill = grid["title"].replace("Input", "Gradient"), fill_of(sizes / (sizes.max() or 1))
    return {**grid, "title": title, "text": text, "fill": fill}, workings


def _sum_of_shares(divisors: Sequence[int], counts: Sequence[int]) -> tuple[Fraction, str]:
    total = sum(map(Fraction, counts, divisors), Fraction(0))
    terms = [
        " + ".join([f"1/{divisor}"] * n) if sum(counts) <= _MOST_TERMS else f"{n} × 1/{divisor}"
        for divisor, n in zip(divisors, counts, strict=True)
    ]
    return total, f"{' + '.join(terms)} = {real(float(total))}" if terms else "no window reads it"
