"""Where the two sides of a scene differ. Whole outputs are judged, and a view only crops that."""

import math
from dataclasses import dataclass
from weakref import WeakKeyDictionary

import numpy as np

from qpool_viz._engine.difference import Prediction
from qpool_viz._engine.plan import Plan
from qpool_viz.quant import Array

from .side import Side, both_sides, holds_codes
from .state import State
from .values import Values

_WORTH_COMPILING = 2**19  # elements. Below this, NumPy is done before a compiler has loaded.
_SAME_CODE = 0.01  # how far from a code's real value, in steps, a real number still stands for it


@dataclass(frozen=True, eq=False)
class Verdict:
    marks: Array  # N, C, spatial: wherever either side has an output that the other does not match
    count: int
    total: int
    remarks: list[str]


_LATEST: WeakKeyDictionary[Values, tuple[object, Verdict | None]] = WeakKeyDictionary()


def verdict_of(state: State, sides: list[Side]) -> Verdict | None:
    """Judge the two sides, or return None if there are not two outputs to compare."""
    key = state.layer, state.dialect, state.rival
    if _LATEST.get(state.values, (None,))[0] != key:
        _LATEST[state.values] = key, _judge(state, sides)
    return _LATEST[state.values][1]


def next_difference(state: State, at: list[int], step: int) -> State:
    """Pin the difference after or before the output `at`, going through every plane in turn."""
    verdict = verdict_of(state, both_sides(state))
    if verdict is None or not (places := np.flatnonzero(verdict.marks)).size:
        return state
    shape = verdict.marks.shape
    here = np.ravel_multi_index((state.batch, state.channel, *at), shape, mode="clip")
    nth = np.searchsorted(places, here, "right") if step > 0 else np.searchsorted(places, here) - 1
    batch, channel, *spatial = map(int, np.unravel_index(places[nth % places.size], shape))
    return state.at(state.values.layout.join(batch, channel, spatial))


def on_a_difference(state: State) -> State:
    """Unless an output is pinned, turn to the first plane that has a difference."""
    verdict = verdict_of(state, both_sides(state))
    if state.pinned is not None or verdict is None or not verdict.marks.any():
        return state
    batch, channel, *_ = map(int, np.unravel_index(verdict.marks.argmax(), verdict.marks.shape))
    return state.but(batch=batch, channel=channel)


def _judge(state: State, sides: list[Side]) -> Verdict | None:
    if len(sides) < 2 or not state.rival or not (plan := sides[0].plan):
        return None
    layout, observed, remarks = state.values.layout, state.rival.observed, []
    compiled = math.prod(layout.shape) >= _WORTH_COMPILING
    if other := sides[1].plan:
        theirs = Prediction(state.values.x, other, compiled).output
    elif observed is None or observed.ndim != len(layout.shape):
        return None
    else:
        theirs = observed
        if (quant := state.layer.out_quant) and not holds_codes(state, observed):
            steps = observed.astype(np.float64) / np.float32(quant.scale) + quant.zero_point
            with np.errstate(invalid="ignore"):
                theirs = np.where(abs(steps - np.rint(steps)) <= _SAME_CODE, np.rint(steps), steps)
            remarks.append("The observed output is read as real values, not as codes.")
        elif quant and observed.dtype.kind == "f":
            remarks.append("The observed output is read as codes, not as real values.")
        if not state.values.is_as_given:
            remarks.append("The input has been changed here, and the observed output has not.")
    difference = Prediction(state.values.x, plan, compiled).difference(theirs)
    if plan.shape != theirs.shape:
        swapped = " (the same sizes in another order)" * (
            sorted(plan.shape) == sorted(theirs.shape)
        )
        remarks.insert(0, f"The shapes differ: {plan.shape} against {theirs.shape}{swapped}.")
    elif other and not difference and divisors_differ(plan, other):
        remarks.append("The divisors differ, so another input may show a difference.")
    # Only the planes of the input can be shown.
    planes = np.s_[: layout.size("N"), : layout.size("C")]
    each = [layout.to_planes(difference.marks(shape))[planes] for shape in difference.shapes]
    marks = np.zeros(np.maximum(*(part.shape for part in each)), bool)
    for part in each:
        marks[tuple(map(slice, part.shape))] |= part
    return Verdict(marks, difference.count, difference.total, remarks)


def divisors_differ(first: Plan, second: Plan) -> bool:
    return first.layer.kind != "max" and not np.array_equal(first.divisors(), second.divisors())
