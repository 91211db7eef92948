"""Say where the outputs that no theory explains lie."""

import numpy as np

from qpool_viz._analysis.difference import Prediction
from qpool_viz._analysis.worksheet import real
from qpool_viz._core.inputs import Array
from qpool_viz._core.plan import Plan
from qpool_viz._core.windows import tap_counts

_LINES = {"D": "depth slice", "H": "row", "W": "column"}


def describe_errors(nearest: Prediction, observed: Array) -> str:
    output, plan = nearest.output, nearest.plan
    if output.shape != observed.shape:
        return f"its shape is {output.shape}, and the observed one {observed.shape}"
    differs = nearest.difference(observed).mask
    with np.errstate(invalid="ignore"):
        gap = np.abs(output[differs].astype(float) - observed[differs]).max()
    size = "by one" if gap == 1 and plan.layer.quant else f"by up to {real(gap)}"
    size = "(some by being NaN)" if np.isnan(gap) else size
    where = _place(plan.layer.layout.to_planes(differs), plan)
    return f"{differs.sum():,} of {differs.size:,} outputs differ {size}, {where}"


def _place(differs: Array, plan: Plan) -> str:
    """Name the narrowest region that holds every difference of an N, C, spatial mask."""
    spatial = np.asarray(differs.any(axis=(0, 1)))
    places, letters = np.argwhere(spatial), plan.layer.layout.spatial_letters
    is_last, is_first = places == np.array(spatial.shape) - 1, places == 0
    long_axes = np.array(spatial.shape) > 1
    for axis in np.flatnonzero(long_axes):
        line = _LINES[letters[axis]] if len(letters) > 1 else "position"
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
