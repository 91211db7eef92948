"""What a case puts to the test. It is read from the case itself, so it holds for stored vectors."""

from collections.abc import Callable, Sequence

import numpy as np

from qpool_viz._dialects.case import Case
from qpool_viz._dialects.catalogue import IDEAL
from qpool_viz.geometry import has_padding, window_taps

Features = dict[str, Callable[[Case], object]]
Names = tuple[str, ...]


def _has_tie(case: Case) -> bool:
    assert case.quant
    assert case.out_quant
    steps = (case.x.astype(float) - case.quant.zero_point) * case.quant.scale
    exact = Case(steps / case.out_quant.scale, case.layout, case.pool, dialect=IDEAL).try_predict()
    return exact is not None and bool(np.isclose(exact.output % 1, 0.5).any())


def _can_tie(case: Case) -> bool:
    """The mean of an odd number of codes, as in a 7x7 window, is never half way between two."""
    return case.layer.requantizes or bool((case.predict().plan.divisors() % 2 == 0).any())


def _has_only_extremes(case: Case) -> bool:
    limits = np.iinfo(case.x.dtype)
    return case.x.size > 1 and bool(np.isin(case.x, (limits.min, limits.max)).all())


def _has_zero_point(case: Case) -> bool:
    """A kernel that ignores the zero point still gets 0 right, or 128 for uint8."""
    assert case.quant
    return case.quant.zero_point not in (0, 128)


_OF_CODES: Features = {
    "requantizing": lambda case: case.layer.requantizes,
    "extreme codes": _has_only_extremes,
    "zero points": _has_zero_point,
}
_OF_WINDOWS: Features = {
    "ceil_mode": lambda case: case.layer.ceil_mode,
    "padding": lambda case: has_padding(case.layer.axes),
    "uneven padding": lambda case: any(axis.before != axis.after for axis in case.layer.axes),
    "dilation": lambda case: any(axis.dilation > 1 for axis in case.layer.axes),
}
_OF_DIVISORS: Features = {
    "count_include_pad=True": lambda case: case.layer.count_include_pad,
    "count_include_pad=False": lambda case: not case.layer.count_include_pad,
    "divisor_override": lambda case: case.layer.divisor_override,
}
_OF_SIZES: Features = {
    "batches": lambda case: case.layer.layout.size("N") > 1,
    "8 or more channels": lambda case: case.layer.layout.size("C") >= 8,
    "channel counts that 8 does not divide": lambda case: case.layer.layout.size("C") % 8,
    "long rows": lambda case: case.layer.axes[-1].outputs >= 16,
    "large windows": lambda case: window_taps(case.layer.axes) > 128,
}
_ESSENTIAL = ("ties", "extreme codes", "zero points")


def features_for(case: Case) -> Features:
    """Return the features that a case of this kind and type can have."""
    kind, features = case.layer.kind, Features()
    if case.quant:
        features |= _OF_CODES
    if kind != "adaptive":
        features |= _OF_WINDOWS
    if kind == "average":
        features |= _OF_DIVISORS
    features |= _OF_SIZES
    if case.quant and kind != "max":
        features["ties"] = _has_tie
    return features


def untested(ran: Sequence[Case], skipped: Sequence[Case]) -> tuple[Names, Names]:
    """Name what no case that ran has, and the part of it that a kernel may not skip."""
    like = (ran or skipped)[0]
    features = features_for(like)
    missing = [name for name, has in features.items() if not any(map(has, ran))]
    needed = [name for name in _ESSENTIAL if name in missing and any(map(features[name], skipped))]
    if "ties" in needed and not any(map(_can_tie, ran)):
        needed.remove("ties")
    if like.layer.kind != "adaptive":
        missing.append("clip")
    if like.quant is None:
        missing += ["NaN", "infinity"]
    return tuple(missing), tuple(needed)
