"""Hints besides a cause: where unexplained errors lie, and signs of a mistake in the call."""

import itertools
from collections.abc import Iterator

import numpy as np

from qpool_viz._engine.difference import Prediction
from qpool_viz._engine.plan import Plan
from qpool_viz._engine.precision import Printed, distinct
from qpool_viz._explorer.worksheet import real
from qpool_viz.geometry import tap_counts
from qpool_viz.quant import Array

from .evidence import Evidence, View
from .numbers import roundest
from .suspects import line_name


def describe_errors(nearest: View) -> str:
    output, plan, observed = nearest.predicted.output, nearest.predicted.plan, nearest.observed
    if output.shape != observed.shape:
        return f"its shape is {output.shape}, and the observed one {observed.shape}"
    differs = nearest.difference.mask
    with np.errstate(invalid="ignore"):
        gap = np.abs(output[differs].astype(float) - observed[differs]).max()
    size = "by one" if gap == 1 and plan.layer.quant else f"by up to {real(gap)}"
    size = "(some by being NaN)" if np.isnan(gap) else size
    where = _place(plan.layer.layout.to_planes(differs), plan)
    how = _behaviour(output[differs].astype(float), observed[differs].astype(float), plan)
    where += f"; {how}" * bool(how)
    return f"{differs.sum():,} of {differs.size:,} outputs differ {size}, {where}"


def _behaviour(expected: Array, observed: Array, plan: Plan) -> str:
    """Name a pattern in the values that differ, if there are enough of them to show one."""
    if expected.size < 4 or not np.isfinite([expected, observed]).all():
        return "all of those are NaN" if np.isnan(observed).all() else ""
    if not np.ptp(observed):
        return f"all of those are {real(observed[0])}, as if never written"
    quant, errors = plan.layer.out_quant, observed - expected
    if np.ptp(errors) <= 1e-4 * abs(errors).max():
        return f"each is {real(abs(errors[0]))} too {'high' if errors[0] > 0 else 'low'}"
    expected, observed = (v - (quant.zero_point if quant else 0) for v in (expected, observed))
    if expected.any() and abs(errors).max() > 4 * bool(quant):
        factor = (expected * observed).sum() / (expected * expected).sum()
        if (
            abs(observed - factor * expected)
            <= (1 + abs(factor) if quant else 1e-3 * abs(observed))
        ).all():
            return f"each real value is {factor:.4g} times the expected one"
    patterns = {
        "each is too high": errors > 0,
        "each is too low": errors < 0,
        "each is too close to real zero": errors * expected < 0,
        "each is too far from real zero": errors * expected > 0,
    }
    found = next((words for words, holds in patterns.items() if holds.all()), "")
    if found and expected.size >= 8 and (expected < 0).all():
        return f"{found}, and should be negative"
    return found or f"{np.mean(errors > 0):.0%} of those are too high"


def _place(differs: Array, plan: Plan) -> str:
    """Name the narrowest region that holds every difference of an N, C, spatial mask."""
    spatial = np.asarray(differs.any(axis=(0, 1)))
    places = np.argwhere(spatial)
    is_last, is_first = places == np.array(spatial.shape) - 1, places == 0
    long_axes = np.array(spatial.shape) > 1
    for axis in np.flatnonzero(long_axes):
        line = line_name(plan.layer, int(axis) + 2)
        for end, is_at_end in (("last", is_last), ("first", is_first)):
            if is_at_end[:, axis].all():
                return f"all in the {end} {line}"
    if long_axes.any() and is_last[:, long_axes].any(axis=1).all():
        return "all on the far borders (the last row or column)"
    border = np.add(*tap_counts(plan.axes)[1:]) > 0
    for axis in np.flatnonzero(long_axes):
        np.moveaxis(border, axis, 0)[[0, -1]] = True
    if not border.all() and not spatial[~border].any():
        return "all at the borders"
    channels = np.flatnonzero(np.moveaxis(differs, 1, 0).reshape(differs.shape[1], -1).any(axis=1))
    if 2 * (channels[-1] - channels[0] + 1) <= differs.shape[1]:
        span = "-".join(dict.fromkeys(map(str, channels[[0, -1]])))
        return f"all in channel{'s' * (len(channels) > 1)} {span}"
    return "everywhere" if differs.mean() > 0.75 else "scattered"


def misreadings(evidence: Evidence, is_explained: bool) -> Iterator[str]:
    """Yield signs that the arrays are not what the call says they are."""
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
    if layer.quant:
        return
    if _is_like_codes(x, expected, observed):
        yield "observed holds whole numbers. If they are codes, pass x as codes too, with quant."
    elif not is_explained and looks_quantized(observed) not in ("", looks_quantized(expected)):
        yield f"{looks_quantized(observed)} If so, pass quant=qv.Quant(scale, zero_point)."
    elif not is_explained and is_within(0.002, x, expected, observed):
        yield "Every difference is below 0.2% of a typical input, as float16 arithmetic gives."


def looks_quantized(observed: Array) -> str:
    """Name the step of an even grid that holds the observed values, unless chance could."""
    values = distinct(abs(observed[observed != 0].astype(np.float64)))
    if not 2 < values.size < 256:
        return ""
    digit = np.max(Printed.of(values).step(values))
    counts = np.arange(1, 256)  # real zero is a code, so the largest value is so many steps from it
    steps = values[-1] / counts
    errors = abs(values - np.rint(values / steps[:, None]) * steps[:, None]).max(axis=1)
    for allowed in 1e-6 * values[-1] + np.array([0, digit]):
        width = max(2 * allowed, digit * (digit < 0.005))  # many decimals are a grid of their own
        chances = counts * np.minimum(1, width / steps) ** (values.size - 1)
        for n in counts[(errors <= allowed) & (chances < 0.01)]:
            step = f"{roundest((values[-1] - allowed) / n, (values[-1] + allowed) / n):g}"
            return f"observed looks quantized, with a step of {step}, which would be its scale."
    return ""


@np.errstate(all="ignore")
def _is_like_codes(x: Array, expected: Array, observed: Array) -> bool:
    if observed.dtype.kind != "f" and (observed.itemsize <= 2 or (x % 1).any()):
        return True
    return not (observed % 1).any() and bool(abs(expected - observed).max() < 1)


def is_within(share: float, x: Array, expected: Array, observed: Array) -> bool:
    with np.errstate(all="ignore"):
        typical = np.maximum(abs(expected), 2 * np.median(abs(x)))
        return bool((abs(expected - observed) < share * typical).all())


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
