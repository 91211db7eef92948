"""Signs that the question is off, and not the pool: the arrays are not what the call says."""

import itertools
from collections.abc import Iterator

import numpy as np

from qpool_viz._engine.difference import Prediction
from qpool_viz.quant import Array

from .evidence import Evidence


def misreadings(evidence: Evidence, is_explained: bool) -> Iterator[str]:
    x, observed, layer = evidence.case.x, evidence.observed, evidence.case.layer
    if evidence.as_given is None or (expected := evidence.as_given.output).size != observed.size:
        return
    if rearranged := _rearranged(evidence.as_given, observed):
        yield f"observed holds the right values, {rearranged}. It should have the layout of x."
    if expected.shape != observed.shape:
        return
    if _is_channels_last_in_disguise(evidence):
        yield (
            "x is channels-last in memory, and for that layout nothing is wrong. "
            f"Pass the PyTorch tensor itself, or layout='{layer.layout.letters} channels_last'."
        )
    if layer.quant is None and observed.dtype.kind != "f":
        is_whole = np.array_equal(x, np.rint(x))
        if not is_whole or observed.itemsize <= 2 or np.abs(expected - observed).max() < 1:
            yield "observed holds integers. If they are codes, pass x as codes too, with quant."
    elif layer.quant is None and not is_explained and _is_like_float16(x, expected, observed):
        yield "Every difference is below 0.2% of a typical input, as float16 arithmetic gives."


def _is_like_float16(x: Array, expected: Array, observed: Array) -> bool:
    with np.errstate(all="ignore"):
        typical = np.maximum(abs(expected), 2 * np.median(abs(x)))
        return bool((abs(expected - observed) < typical / 500).all())


def _rearranged(predicted: Prediction, observed: Array) -> str:
    expected = predicted.output
    if np.ptp(np.nan_to_num(expected)) == 0:  # any arrangement would fit
        return ""
    for order in itertools.permutations(range(expected.ndim)):
        moved = expected.transpose(order)
        if not predicted.difference(observed.reshape(moved.shape).transpose(np.argsort(order))):
            is_in_order = np.array_equal(moved.ravel(), expected.ravel(), equal_nan=True)
            return f"reshaped to {observed.shape}" if is_in_order else f"transposed by {order}"
    return ""


def _is_channels_last_in_disguise(evidence: Evidence) -> bool:
    """PyTorch picks its kernel by the order in memory, which a tensor's shape does not show."""
    x, layout = evidence.case.x, evidence.case.layer.layout
    if layout.size("C") == 1 or layout.channels_last:
        return False
    axis = layout.letters.index("C")
    moved, observed = np.moveaxis(x, axis, -1), np.moveaxis(evidence.observed, axis, -1)
    last = evidence.case.replace(x=moved, layout=layout.letters.replace("C", "") + "C")
    return moved.flags.c_contiguous and Evidence(last, observed, evidence.tolerance).fits(())
