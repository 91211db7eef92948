"""Make a failing case as small as it can be while it still fails."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from qpool_viz._analysis.cases.case import Case
from qpool_viz._core.quant import Quant
from qpool_viz._core.windows import place_windows

_MOST_TRIES = 400
_LARGEST_TO_BLANK = 16


def shrink(case: Case, still_fails: Callable[[Case], bool]) -> Case:
    simpler = _simpler(case)
    for _ in range(_MOST_TRIES):
        if (candidate := next(simpler, None)) is None:
            break
        if distractions(candidate) <= distractions(case) and still_fails(candidate):
            case, simpler = candidate, _simpler(candidate)
    return case


def distractions(case: Case) -> tuple[bool, int]:
    """Rate a case as an example: each feature in it is one more that might be to blame.

    Padding as large as the kernel is the worst, since most runtimes refuse it.
    """
    layer, axes = case.layer, place_windows(case.layer)
    pads, is_dilated = [max(a.before, a.after) for a in axes], any(a.dilation > 1 for a in axes)
    features = (any(pads), layer.ceil_mode, layer.divisor_override, is_dilated)
    count = sum(map(bool, features)) + (case.out_quant != case.quant)
    return any(pad >= axis.kernel for pad, axis in zip(pads, axes, strict=True)), count


def _simpler(case: Case) -> Iterator[Case]:
    planes, pool = case.planes, case.pool
    for axis, size in enumerate(planes.shape):
        cuts = [np.s_[: size // 2], np.s_[size // 2 :], np.s_[:-1], np.s_[1:]] if size > 1 else []
        for cut in cuts:
            yield case.with_planes(planes[(np.s_[:],) * axis + (cut,)])
    for name, plain in (("ceil_mode", False), ("divisor_override", None)):
        if getattr(pool, name, plain) != plain:
            yield case.replace(pool=pool.replace(**{name: plain}))
    for axis in range(planes.ndim - 2):
        yield from _simpler_axis(case, axis)
    if case.quant and case.out_quant != case.quant:
        yield case.replace(out_quant=case.quant)
    elif case.quant and case.quant.scale != 1:
        quant = Quant(1.0, case.quant.zero_point)
        yield case.replace(quant=quant, out_quant=quant)
    if planes.size <= _LARGEST_TO_BLANK:
        zero = case.quant.zero_point if case.quant else 0
        for index in np.argwhere(planes != zero):
            blanked = planes.copy()
            blanked[tuple(index)] = zero
            yield case.with_planes(blanked)


def _simpler_axis(case: Case, axis: int) -> Iterator[Case]:
    settings: dict[str, Any] = vars(case.pool)

    def with_entry(name: str, entry: object) -> Case:
        entries = (*settings[name][:axis], entry, *settings[name][axis + 1 :])
        return case.replace(pool=case.pool.replace(**{name: entries}))

    before, after = settings["padding"][axis]
    for pair in dict.fromkeys(
        [(0, 0), (before - 1, after - 1), (before - 1, after), (before, after - 1)]
    ):
        if min(pair) >= 0 and pair != (before, after):
            yield with_entry("padding", pair)
    if min(kernel := settings["kernel_size"][axis], case.planes.shape[axis + 2]) > 1:
        narrower = with_entry("kernel_size", kernel - 1)
        yield narrower.with_planes(np.delete(case.planes, -1, axis + 2))
    for name in ("kernel_size", "stride", "dilation"):
        if settings[name][axis] > 1:
            yield with_entry(name, settings[name][axis] - 1)
