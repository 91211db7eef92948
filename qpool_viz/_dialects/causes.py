"""Name the rules behind a difference, by swapping rules between two dialects."""

from collections.abc import Callable, Sequence
from typing import Generic, TypeVar

from qpool_viz._engine.layer import Layer
from qpool_viz._engine.plan import Plan
from qpool_viz.errors import PoolError

from .dialect import Dialect
from .planning import plan_shapes
from .rules import OUTPUT_RULES, describe

Outcome = TypeVar("Outcome")


class Causes(Generic[Outcome]):
    """Which of the second plan's rules the first must take on to give the second's outcome."""

    def __init__(
        self, layer: Layer, first: Plan, second: Plan, outcome: Callable[[Plan], Outcome]
    ) -> None:
        self._layer, self._first, self._second, self._outcome = layer, first, second, outcome
        self._differing = [r for r in OUTPUT_RULES if first.choices[r] != second.choices[r]]
        self._outcomes: dict[tuple[str, ...], Outcome | None] = {}

    def needed(self, is_second: Callable[[Outcome], bool]) -> list[str]:
        """Return rules that suffice, of which none can be spared."""
        taken = self._differing
        # Rounding comes late in the list. Sparing it first prefers the more specific cause.
        for rule in reversed(self._differing):
            fewer = [other for other in taken if other != rule]
            outcome = self.outcome_with(tuple(fewer))
            if outcome is not None and is_second(outcome):
                taken = fewer
        return taken

    def outcome_with(self, taken: tuple[str, ...]) -> Outcome | None:
        if taken not in self._outcomes:
            rules = {
                r: (self._second if r in taken else self._first).choices[r] for r in OUTPUT_RULES
            }
            try:
                self._outcomes[taken] = self._outcome(
                    plan_shapes(self._layer, Dialect("", **rules))
                )
            except PoolError:
                self._outcomes[taken] = None
        return self._outcomes[taken]


def in_words(rules: Sequence[str], first: Plan, second: Plan, channel: int | None = None) -> str:
    """Say where each side departs from the ideal in these rules, leading with the first rule."""
    plans = (second, first) if departure(rules[:1], second) else (first, second)
    clauses = ((plan.dialect.name, departure(rules, plan, channel)) for plan in plans)
    return "; ".join(f"{name} {words}" for name, words in clauses if words)


def departure(rules: Sequence[str], plan: Plan, channel: int | None = None) -> str:
    """Put one side's departures into words that follow its name."""
    departing = (rule for rule in rules if plan.choices[rule] != getattr(Dialect, rule))
    return ", and ".join(_phrase(rule, plan, channel) for rule in departing)


def _phrase(rule: str, plan: Plan, channel: int | None) -> str:
    phrase = describe(rule, (plan if channel is None else plan.plane(channel)).choices[rule])
    if rule == "padding_fill" and plan.layer.quant:
        phrase += f", which here means {float(plan.layer.quant.dequantize(0)):g}"
    return phrase
