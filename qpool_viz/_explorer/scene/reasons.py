"""Why two sides differ at one output."""

import math
from functools import cached_property, partial

import numpy as np

from qpool_viz._dialects.causes import Causes, departure, in_words
from qpool_viz._engine.difference import Prediction
from qpool_viz._engine.plan import Plan
from qpool_viz._explorer.worksheet import real
from qpool_viz.errors import PoolError

from .schema import Index
from .side import Side
from .state import State, written
from .two_pools import ORDINALS, why_apart, why_only

Gaps = dict[Index, float]  # how far each output is from one side's; 0 if it is the same


class Reasons:
    """Finds the rules, or else the settings, that set two sides apart."""

    def __init__(self, state: State, first: Side, second: Side) -> None:
        self._state, self._first, self._second = state, first, second
        self._plans = (first.plan, second.plan) if first.plan and second.plan else None
        self._ours, self._theirs = first.by_index(), second.by_index()

    def at(self, index: Index) -> str:
        first, second = self._first, self._second
        has = [first.has(index), second.has(index)]
        if self._state.has_two_pools:
            return self._between_pools(index, has)
        if not all(has):
            fact, rules = f"Only {(second, first)[has[0]].label} has this output", self._for_shape
        elif index in self._ours and index in self._theirs:
            fact = self._gives(self._ours[index], self._theirs[index], (first.label, second.label))
            rules = self._for_value(index, second)
        else:
            return "The two differ here. The other one's output lies outside the view."
        cause = self._words(tuple(rules))
        return f"{fact}, because {cause}." if cause else f"{fact}."

    def _gives(self, ours: float, theirs: float, names: tuple[str, str]) -> str:
        first, second = self._first, self._second
        write = repr if real(ours) == real(theirs) else real
        if first.quant and not second.quant:  # beside an observed output of real values
            ours = float(first.quant.dequantize(int(ours)))
        code = "code " * bool(second.quant and self._state.show_reals)
        return f"{names[0]} gives {code}{write(ours)} and {names[1]} gives {code}{write(theirs)}"

    def _between_pools(self, index: Index, has: list[bool]) -> str:
        assert self._plans
        sides = self._first, self._second
        if not all(has):
            having, lacking = has.index(True), has.index(False)
            cause = why_only(self._plans[having], self._plans[lacking], index)
            return f"Only {sides[having].label} has this output, because {cause}."
        workings = [side.working(self._state, index) for side in sides]
        ours, theirs = (sheet.values.item(position) for sheet, position in workings)
        fact = self._gives(ours, theirs, ("The first pool", "the second"))
        causes = why_apart(*workings)
        # A setting can make the runtime follow other rules, as ceil_mode does in openvino-qdq.
        for ordinal, side, plan in zip(ORDINALS, sides, self._plans, strict=True):
            is_in_view = all(map(range.__contains__, side.block, index))
            rules = self._for_value(index, side) if is_in_view else []
            if words := departure(rules, plan, self._state.channel):
                causes.append(f"for {ordinal}, {plan.dialect.name} {words}")
        return f"{fact}, because {'; '.join(causes)}." if causes else f"{fact}."

    @cached_property
    def _for_shape(self) -> list[str]:
        if not self._plans:
            return []
        causes = Causes(self._state.second_layer, *self._plans, lambda plan: plan.spatial)
        return causes.needed(self._second.spatial.__eq__)

    @cached_property
    def _causes(self) -> list[Causes[Gaps]]:
        """For each side, try its own pool under the other side's rules."""
        assert self._plans
        first, second = self._plans
        return [
            Causes(self._state.layer, second, first, partial(self._gaps, self._first)),
            Causes(self._state.second_layer, first, second, partial(self._gaps, self._second)),
        ]

    def _for_value(self, index: Index, side: Side) -> list[str]:
        """List the rules that a side's output needs, the one that explains most of it first."""
        if not self._plans:
            return []
        causes = self._causes[0 if side is self._first else 1]
        rules = causes.needed(lambda gaps: gaps.get(index) == 0)

        def gap_without(rule: str) -> float:
            gaps = causes.outcome_with(tuple(other for other in rules if other != rule))
            return (gaps or {}).get(index, math.inf)

        return sorted(rules, key=lambda rule: (-gap_without(rule), rule == "rounding"))

    def _gaps(self, side: Side, plan: Plan) -> Gaps:
        block = side.block
        shared = [range(b.start, min(b.stop, n)) for b, n in zip(block, plan.spatial, strict=True)]
        if not all(shared):
            raise PoolError("These rules give no output in view.")
        cropped = plan.plane(self._state.channel).crop(shared)
        prediction = Prediction(self._state.plane, cropped)
        theirs = side.values.reshape([len(b) for b in block])[tuple(map(slice, cropped.shape))]
        with np.errstate(all="ignore"):
            distance = np.nan_to_num(abs(prediction.output.astype(np.float64) - theirs), nan=np.inf)
        gaps = np.where(prediction.difference(theirs).mask, distance, 0)
        return {
            tuple(b[i] for b, i in zip(shared, place, strict=True)): float(gap)
            for place, gap in np.ndenumerate(gaps)
        }

    def _words(self, rules: tuple[str, ...]) -> str:
        changes = written(self._state.changes, self._state.changes)
        by_rule = self._plans and in_words(rules, *self._plans, self._state.channel)
        by_setting = self._plans and changes and f"the second side has {changes}"
        return "; ".join(filter(None, (by_setting, by_rule)))
