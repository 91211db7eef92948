"""A sentence on the cause of each difference in view."""

import math
from functools import cached_property

import numpy as np

from qpool_viz._dialects.causes import Causes, in_words
from qpool_viz._engine.difference import Prediction
from qpool_viz._engine.plan import Plan
from qpool_viz._explorer.worksheet import real
from qpool_viz.errors import PoolError

from .schema import Index
from .side import Side, changed_state
from .state import State

Gaps = dict[Index, float]  # how far each output is from the second side's; 0 if it is the same


class Reasons:
    """Finds the rules, or else the settings, that set two sides apart."""

    def __init__(self, state: State, first: Side, second: Side) -> None:
        self._state, self._first, self._second = state, first, second
        self._changes = dict(state.rival.changes) if state.rival else {}
        self._phrases: dict[tuple[str, ...], str] = {}
        self._ours, self._theirs = first.by_index(), second.by_index()

    def at(self, index: Index) -> str:
        first, second = self._first, self._second
        has = [bool(s.spatial) and all(map(int.__lt__, index, s.spatial)) for s in (first, second)]
        if not all(has):
            fact, rules = f"Only {(second, first)[has[0]].label} has this output", self._for_shape
        elif index in self._ours and index in self._theirs:
            ours, theirs = self._ours[index], self._theirs[index]
            write = repr if real(ours) == real(theirs) else real
            if first.quant and not second.quant:  # beside an observed output of real values
                ours = float(first.quant.dequantize(int(ours)))
            code = "code " * bool(second.quant and self._state.show_reals)
            fact = f"{first.label} gives {code}{write(ours)} and "
            fact += f"{second.label} gives {code}{write(theirs)}"
            rules = self._for_value(index)
        else:
            return "The two differ here. The other one's output lies outside the view."
        cause = self._words(tuple(rules))
        return f"{fact}, because {cause}." if cause else f"{fact}."

    @cached_property
    def _plans(self) -> tuple[Plan, Plan] | None:
        first, second = self._first.plan, self._second.plan
        return (first, second) if first and second else None

    @cached_property
    def _for_shape(self) -> list[str]:
        if not self._plans:
            return []
        layer = changed_state(self._state, self._changes).layer
        return Causes(layer, *self._plans, lambda plan: plan.spatial).needed(
            self._second.spatial.__eq__
        )

    @cached_property
    def _causes(self) -> Causes[Gaps] | None:
        layer = self._plans and changed_state(self._state, self._changes).layer
        return Causes(layer, *self._plans, self._gaps) if layer and self._plans else None

    def _for_value(self, index: Index) -> list[str]:
        """List the rules that are needed, the one that explains most of the gap first."""
        if not (causes := self._causes):
            return []
        rules = causes.needed(lambda gaps: gaps.get(index) == 0)

        def gap_without(rule: str) -> float:
            gaps = causes.outcome_with(tuple(other for other in rules if other != rule))
            return (gaps or {}).get(index, math.inf)

        return sorted(rules, key=lambda rule: (-gap_without(rule), rule == "rounding"))

    def _gaps(self, plan: Plan) -> Gaps:
        block = self._second.block
        shared = [range(b.start, min(b.stop, n)) for b, n in zip(block, plan.spatial, strict=True)]
        if not all(shared):
            raise PoolError("These rules give no output in view.")
        cropped = plan.plane(self._state.channel).crop(shared)
        prediction = Prediction(self._state.plane, cropped, compiled=False)
        theirs = self._second.values.reshape([len(b) for b in block])[
            tuple(map(slice, cropped.shape))
        ]
        with np.errstate(all="ignore"):
            distance = np.nan_to_num(abs(prediction.output.astype(np.float64) - theirs), nan=np.inf)
        gaps = np.where(prediction.difference(theirs).mask, distance, 0)
        return {
            tuple(b[i] for b, i in zip(shared, place, strict=True)): float(gap)
            for place, gap in np.ndenumerate(gaps)
        }

    def _words(self, rules: tuple[str, ...]) -> str:
        if rules not in self._phrases and self._plans:
            changes = ", ".join(f"{name}={value!r}" for name, value in self._changes.items())
            by_rule = in_words(rules, *self._plans, self._state.channel)
            by_setting = changes and f"the second side has {changes}"
            self._phrases[rules] = "; ".join(filter(None, (by_setting, by_rule)))
        return self._phrases.get(rules, "")
