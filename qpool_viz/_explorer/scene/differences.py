"""Where two sides differ. Whole outputs are judged, and a view only crops that."""

from dataclasses import dataclass
from weakref import WeakKeyDictionary

import numpy as np

from qpool_viz._dialects.case import Case
from qpool_viz._dialects.defaults import differing_default
from qpool_viz._engine.difference import Difference, Prediction
from qpool_viz._engine.plan import Plan
from qpool_viz._engine.precision import EXACT, precisions
from qpool_viz._engine.reals import to_codes
from qpool_viz._explorer.worksheet import count, real
from qpool_viz.quant import Array

from .highlight import cells_of
from .schema import Panel
from .side import Side, both_sides, holds_codes, settings_apart
from .state import State, Versus
from .values import Values


@dataclass(frozen=True, eq=False)
class Verdict:
    marks: Array  # N, C, spatial: wherever either side has an output that the other does not match
    count: int
    total: int
    remarks: list[str]

    def words(self, plane_marks: Array, panels: list[Panel]) -> str:
        cells = (cell for panel in panels if panel["output"] for cell in cells_of(panel["output"]))
        in_view = {cell.at for cell in cells if cell.kind == "differs"}
        in_all, in_plane = self.count, int(np.count_nonzero(plane_marks))
        parts = [f"{in_plane:,} in this plane"] * (in_plane != in_all)
        parts += [f"{len(in_view):,} in view"] * (len(in_view) != in_plane)
        where = f" ({', '.join(parts)})" * bool(parts)
        summary = f"Outputs that differ: {f'{in_all:,}' if in_all else 'none'} of {self.total:,}"
        return " ".join([f"{summary}{where}.", *self.remarks])


_LATEST: WeakKeyDictionary[Values, tuple[object, Verdict | None]] = WeakKeyDictionary()


def verdict_of(state: State, sides: list[Side]) -> Verdict | None:
    """Judge the two sides, or return None if there are not two outputs to compare."""
    key = state.layer, state.dialect, state.versus
    if _LATEST.get(state.values, (None,))[0] != key or any(map(_has_own_function, sides)):
        _LATEST[state.values] = key, _judge(state, sides)
    return _LATEST[state.values][1]


def _has_own_function(side: Side) -> bool:
    """A user's rounding may read a global, so it may give another answer at any time."""
    channel_runs = side.plan.channel_runs if side.plan else []
    return any(rules.rounding.is_own for _, rules in channel_runs)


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
    return state.replace(batch=batch, channel=channel)


def _judge(state: State, sides: list[Side]) -> Verdict | None:
    if len(sides) < 2 or not state.versus or not (plan := sides[0].plan):
        return None
    layout, observed, remarks = state.values.layout, state.versus.observed, []
    if other := sides[1].plan:
        theirs = Prediction(state.values.x, other).output
    elif observed is None or observed.ndim != len(layout.shape):
        return None
    else:
        theirs = observed
        if (quant := state.layer.out_quant) and not holds_codes(state, observed):
            theirs = to_codes(observed, quant)
            remarks.append("The observed output is read as real values, not as codes.")
        elif quant and observed.dtype.kind == "f":
            remarks.append("The observed output is read as codes, not as real values.")
        if not state.values.is_as_given:
            remarks.append("The input has been changed here, and the observed output has not.")
    ours = Prediction(state.values.x, plan)
    difference, allowances = _compare(ours, theirs, state.versus)
    remarks += allowances
    if plan.shape != theirs.shape:
        swapped = " (the same sizes in another order)" * (
            sorted(plan.shape) == sorted(theirs.shape)
        )
        remarks.insert(0, f"The shapes differ: {plan.shape} against {theirs.shape}{swapped}.")
    elif other and not difference and divisors_differ(plan, other):
        remarks.append("The divisors differ, so another input may show a difference.")
    if state.has_two_pools and not settings_apart(state):
        remarks.append("The two pools have the same settings.")
    if other and not difference and plan.dialect != other.dialect:
        remarks += _differing_defaults(state, plan, other)
    # Only the planes of the input can be shown.
    planes = np.s_[: layout.size("N"), : layout.size("C")]
    each = [layout.to_planes(difference.marks(shape))[planes] for shape in difference.shapes]
    marks = np.zeros(np.maximum(*(part.shape for part in each)), bool)
    for part in each:
        marks[tuple(map(slice, part.shape))] |= part
    return Verdict(marks, difference.count, difference.total, remarks)


def _differing_defaults(state: State, *plans: Plan) -> list[str]:
    """Two dialects may agree where the runtimes, with their default settings, do not."""
    remarks = []
    for plan in plans:
        case = Case.of(state.values.x, state.layer.replace(pool=plan.layer.pool), plan.dialect)
        if default := differing_default(case):
            remarks.append(f"{default.sentence} That may give another answer.")
    return remarks


def _compare(ours: Prediction, theirs: Array, versus: Versus) -> tuple[Difference, list[str]]:
    """Compare as the tool that made this view did, if one did, and say what was allowed for."""
    readings = [versus.precision or EXACT]
    if versus.observed is not None and versus.holds_codes is None:  # no tool has judged it
        readings = precisions(ours.x, theirs, versus.precision or EXACT)
    differences = {each: ours.difference(theirs, precision=each) for each in readings}
    precision, strict = min(differences.items(), key=lambda found: found[1].count)
    remarks = []
    if precision.words:
        remarks.append(f"They are compared at the precision of {precision.words}.")
    has_codes, gap = bool(ours.plan.layer.quant), versus.tolerance
    if not gap or has_codes != versus.holds_codes:  # after a change of type, it has other units
        return strict, remarks
    difference = ours.difference(theirs, gap, reals=gap, precision=precision)
    if excused := strict.count - difference.count:
        amount = count(int(gap), "code") if has_codes else real(gap)
        remarks.append(f"The tolerance of {amount} allows for {count(excused, 'output')}.")
    return difference, remarks


def divisors_differ(first: Plan, second: Plan) -> bool:
    return first.layer.kind != "max" and not np.array_equal(first.divisors(), second.divisors())
