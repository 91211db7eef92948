"""Signs that the question is off, and not the pool: the arrays are not what the call says."""

import dataclasses
import itertools
from collections.abc import Iterator

import numpy as np

from qpool_viz._core.inputs import Array
from qpool_viz._core.layout import Layout
from qpool_viz._core.matching import matches

from .search import Search


def misreadings(search: Search) -> Iterator[str]:
    x, observed, expected, layer = search.x, search.observed, search.expected, search.layer
    if expected is None or expected.size != observed.size:
        return
    if rearranged := _rearranged(expected, observed, search.slack):
        yield f"observed holds the right values, {rearranged}. It should have the layout of x."
    if expected.shape != observed.shape:
        return
    if _is_channels_last_in_disguise(search):
        yield (
            "x is channels-last in memory, and for that layout nothing is wrong. "
            "Move the channels of x and observed to the end, and pass layout='NHWC' or the like."
        )
    if layer.quant is None and observed.dtype.kind != "f":
        is_whole = np.array_equal(x, np.rint(x))
        if not is_whole or observed.itemsize <= 2 or np.abs(expected - observed).max() < 1:
            yield "observed holds integers. If they are codes, pass x as codes too, with quant."
    elif layer.quant is None and matches(expected, observed, 200 * search.slack):
        yield "Every difference is below 0.2% of the largest input, as float16 arithmetic gives."


def _rearranged(expected: Array, observed: Array, slack: float) -> str:
    if np.ptp(np.nan_to_num(expected)) == 0:  # any arrangement would fit
        return ""
    for order in itertools.permutations(range(expected.ndim)):
        moved = expected.transpose(order)
        if matches(moved.reshape(observed.shape), observed, slack):
            is_in_order = np.array_equal(moved.ravel(), expected.ravel(), equal_nan=True)
            return f"reshaped to {observed.shape}" if is_in_order else f"transposed by {order}"
    return ""


def _is_channels_last_in_disguise(search: Search) -> bool:
    """PyTorch picks its kernel by the order in memory, which a tensor's shape does not show."""
    x, layout = search.x, search.layer.layout
    if layout.size("C") == 1 or layout.channels_last:
        return False
    axis = layout.letters.index("C")
    moved, observed = np.moveaxis(x, axis, -1), np.moveaxis(search.observed, axis, -1)
    last = Layout(layout.letters.replace("C", "") + "C", moved.shape)
    layer = dataclasses.replace(search.layer, layout=last)
    return moved.flags.c_contiguous and Search(moved, observed, layer, search.base).fits(())
