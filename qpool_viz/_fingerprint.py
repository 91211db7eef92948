"""A short record of a whole result, saved beside its text so that a notebook test sees all of it.

A fingerprint maps each kind of thing, such as "outputs", to one entry for each of its arrays.
qpool_viz_nbval.py compares them. Users' notebooks hold these entries, so their form must not
change. The entry for whole numbers or text is a hash.

A float's last bit may differ between machines, and would change a hash, even one of rounded floats.
So the entry for floats is "hash tolerance sum sum ...". The hash covers the shape and any NaN or
infinity, and each weighted sum covers one part of the array.
"""

import hashlib
import math
from collections.abc import Iterable

import numpy as np

from .quant import Array

Fingerprint = dict[str, list[str]]

_MOST_SUMS, _LEAST_IN_A_SUM = 64, 16  # no sum gives away a sample that the picture leaves out
_NOISE = 2e-6  # about 17 of float32's last bits


def fingerprint(**kinds: Iterable[Array | str]) -> Fingerprint:
    return {kind: [_entry(part) for part in parts] for kind, parts in kinds.items()}


def as_metadata(found: Fingerprint, **view: object) -> dict[str, object]:
    """Mark a cell's output as one of this package's. `view` is for the site and the browser."""
    return {"qpool_viz": view, "qpool_viz_fingerprint": found}


def _entry(part: Array | str) -> str:
    if isinstance(part, str):
        return _hash(part, np.empty(0))
    if part.dtype.kind != "f":
        return _hash(f"{part.dtype} {part.shape}", part)
    flat = part.ravel()
    is_finite = np.isfinite(flat)
    others = np.flatnonzero(~is_finite)
    signs = np.nan_to_num(np.sign(flat[others])).astype(np.int64)  # 0 for NaN
    exact = _hash(f"{part.dtype} {part.shape}", np.stack([others, signs]))
    length = max(_LEAST_IN_A_SUM, math.ceil(flat.size / _MOST_SUMS))
    sums = _weighted_sums(np.where(is_finite, flat, 0), length)
    tolerance = _NOISE * math.sqrt(length)  # errors with random signs add up to a square root
    return " ".join([exact, f"{tolerance:.1e}", *(f"{total:.7f}" for total in sums)])


def _hash(words: str, numbers: Array) -> str:
    digest = hashlib.sha256(words.encode(errors="replace"))
    digest.update(np.ascontiguousarray(numbers).data)
    return digest.hexdigest()[:16]


def _median(sizes: Array) -> float:
    return float(np.sort(np.append(sizes, 0))[(sizes.size + 1) // 2])


def _weighted_sums(flat: Array, length: int) -> list[float]:
    """Add logarithms, so that a huge value hides no change in another."""
    # A mean near 0 has the rounding error of its samples, so measure from a typical size.
    some = np.abs(flat[:: flat.size // 4096 + 1].astype(np.float64))
    typical = _median(some) or _median(some[some > 0])
    floor = math.log(max(typical, float(np.finfo(flat.dtype).smallest_normal)))
    # NumPy promises that this generator's numbers never change.
    weights = np.random.RandomState(0).uniform(-1, 1, length)
    weights += np.sign(weights)
    sums = [floor]
    for start in range(0, flat.size, length):
        values = flat[start : start + length].astype(np.float64)
        with np.errstate(divide="ignore"):
            sizes = np.logaddexp(np.log(np.abs(values)), floor) - floor
        sums.append(float(np.sum(np.sign(values) * sizes * weights[: len(values)])))
    return sums
