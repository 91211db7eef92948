"""When two outputs count as the same: codes exactly, floats up to their last bits."""

import numpy as np

from .inputs import Array

RELATIVE = 1e-5


def slack_for(x: Array) -> float:
    """Return how far apart two means of `x` may lie, on top of the relative tolerance."""
    if x.dtype.kind != "f":
        return 0.0
    return RELATIVE * float(np.abs(x).max(where=np.isfinite(x), initial=0))


def differing(a: Array, b: Array, slack: float) -> Array:
    """Mark where two arrays of one shape differ."""
    if a.dtype.kind != "f" and b.dtype.kind != "f":
        return np.asarray(a != b)
    with np.errstate(all="ignore"):
        return np.asarray(~np.isclose(a, b, RELATIVE if slack else 0, slack, equal_nan=True))


def matches(a: Array, b: Array, slack: float) -> bool:
    return a.shape == b.shape and not differing(a, b, slack).any()
