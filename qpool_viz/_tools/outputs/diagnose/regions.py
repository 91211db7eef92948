"""Say where the outputs that no theory explains lie, and how they behave."""

import numpy as np

from qpool_viz._engine.difference import Prediction
from qpool_viz._engine.plan import Plan
from qpool_viz._explorer.worksheet import real
from qpool_viz.geometry import tap_counts
from qpool_viz.quant import Array

from .suspects import line_name


def describe_errors(nearest: Prediction, observed: Array, tolerance: int) -> str:
    output, plan = nearest.output, nearest.plan
    if output.shape != observed.shape:
        return f"its shape is {output.shape}, and the observed one {observed.shape}"
    differs = nearest.difference(observed, tolerance).mask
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
