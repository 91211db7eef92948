"""Make a failing case as small as it can be while it still fails."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from qpool_viz._dialects.case import Case
from qpool_viz._progress import progress
from qpool_viz._tools.outputs.cases.large import is_large
from qpool_viz.quant import Quant

from .suite import Outcome, Rerun

_MOST_TRIES, _MOST_SAMPLES = 600, 2_000_000
_LARGEST_TO_EDIT = 16
_ROUND = (0, 10, 100, 1, 2, -10, -100, -1, -2, 3, 20, 200, -20, 128, 250, 120, -120, 10000, 30000)


def shrink(failure: Outcome, rerun: Rerun) -> Outcome:
    """Try simpler cases, and keep each one on which the kernel fails in the same way."""
    simpler, samples = _simpler(failure.vector.case), 0
    with progress("shrink", "case") as bar:
        for _ in range(_MOST_TRIES):
            if (case := next(simpler, None)) is None or samples > _MOST_SAMPLES:
                break
            samples += case.x.size
            outcome = distractions(case) <= distractions(failure.vector.case) and rerun(case)
            if outcome and outcome.verdict == failure.verdict:
                failure, simpler = outcome, _simpler(case)
            bar.update()
    return failure


def distractions(case: Case) -> tuple[bool, int]:
    """Rate a case as an example: each feature in it is one more that might be to blame.

    Padding as large as the kernel is the worst, since most runtimes refuse it.
    """
    layer, axes = case.layer, case.layer.axes
    pads, is_dilated = [max(a.before, a.after) for a in axes], any(a.dilation > 1 for a in axes)
    features = (any(pads), layer.ceil_mode, layer.divisor_override, is_dilated)
    count = sum(map(bool, features)) + (case.out_quant != case.quant)
    return any(pad >= axis.kernel for pad, axis in zip(pads, axes, strict=True)), count


def _simpler(case: Case) -> Iterator[Case]:
    planes, pool = case.planes, case.pool
    for axis, size in enumerate(planes.shape):
        cuts = [np.s_[: size // 2], np.s_[size // 2 :], np.s_[:-1], np.s_[1:]] if size > 1 else []
        if is_large(case):  # one cell at a time would take too long
            cuts[1:2] = [np.s_[: -(size >> shift)] for shift in range(2, size.bit_length() - 1)]
        for cut in cuts:
            yield case.with_planes(planes[(np.s_[:],) * axis + (cut,)])
    for name, plain in (("ceil_mode", False), ("divisor_override", None)):
        if getattr(pool, name, plain) != plain:
            yield case.replace(pool=pool.replace(**{name: plain}))
    for axis in range(planes.ndim - 2):
        yield from (_fewer_outputs if case.layer.kind == "adaptive" else _simpler_axis)(case, axis)
    if case.quant and case.out_quant != case.quant:
        yield case.replace(out_quant=case.quant)
    yield from _rounder(case)


def _rounder(case: Case) -> Iterator[Case]:
    """Try numbers that are easier to work out in one's head."""
    planes, quant, out = case.planes, case.quant, case.out_quant
    limits = np.iinfo(np.int16 if quant is None else planes.dtype)
    numbers = [number for number in _ROUND if limits.min <= number <= limits.max]

    def before(number: Any) -> list[int]:
        return numbers[: numbers.index(number)] if number in numbers else numbers

    if quant and out:
        if quant.scale != 1:
            scales = Quant(1.0, quant.zero_point), Quant(out.scale / quant.scale, out.zero_point)
            yield case.replace(quant=scales[0], out_quant=scales[1])
        elif out.scale not in (1, 2, 0.5, 0.25):
            for scale in (1, 2, 0.5, 0.25):
                yield case.replace(out_quant=Quant(scale, out.zero_point))
        for zero_point in before(quant.zero_point):
            moved = Quant(quant.scale, zero_point)
            simpler = case.replace(quant=moved, out_quant=moved if out == quant else out)
            yield simpler
            codes = planes.astype(int) + zero_point - quant.zero_point
            yield simpler.with_planes(codes.clip(limits.min, limits.max).astype(planes.dtype))
        for zero_point in before(out.zero_point) if out != quant else ():
            yield case.replace(out_quant=Quant(out.scale, zero_point))
    if not np.isin(planes, numbers).all():
        yield from (case.with_planes(np.full_like(planes, number)) for number in numbers[:9])
        yield case.with_planes(np.resize(np.array([10, 20, 100], planes.dtype), planes.shape))
    for index in np.ndindex(planes.shape) if planes.size <= _LARGEST_TO_EDIT else ():
        for number in before(planes[index]):
            edited = planes.copy()
            edited[index] = number
            yield case.with_planes(edited)


def _fewer_outputs(case: Case, axis: int) -> Iterator[Case]:
    sizes = vars(case.pool)["output_size"]
    if sizes[axis] > 1:
        fewer = (*sizes[:axis], sizes[axis] - 1, *sizes[axis + 1 :])
        yield case.replace(pool=case.pool.replace(output_size=fewer))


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
