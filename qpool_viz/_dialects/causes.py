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
    """Finds the rules that explain why two plans differ.

    Say that PyTorch gives 12 where OpenVINO gives 8, and that they differ in three rules. If
    PyTorch with OpenVINO's `overhang_counts` also gives 8, that one rule is the cause.
    """

    def __init__(
        self, layer: Layer, first: Plan, second: Plan, outcome: Callable[[Plan], Outcome]
    ) -> None:
        self._layer = layer
        self._first = first
        self._second = second
        self._outcome = outcome
        self._differing = [r for r in OUTPUT_RULES if first.choices[r] != second.choices[r]]
        self._outcomes: dict[tuple[str, ...], Outcome | None] = {}

    def needed(self, is_second: Callable[[Outcome], bool]) -> list[str]:
        """Start with all the second plan's rules, and drop each that its outcome does not need."""
        taken = self._differing
        # Rounding comes late in the list. Dropping it first prefers the more specific cause.
        for rule in reversed(self._differing):
            fewer = [other for other in taken if other != rule]
            outcome = self.outcome_with(tuple(fewer))
            if outcome is not None and is_second(outcome):
                taken = fewer
        return taken

    def outcome_with(self, taken: tuple[str, ...]) -> Outcome | None:
        """Return the outcome of the first plan, with these rules taken from the second."""
        if taken not in self._outcomes:
            rules = {rule: self._first.choices[rule] for rule in OUTPUT_RULES}
            rules.update({rule: self._second.choices[rule] for rule in taken})
            try:
                mixed = plan_shapes(self._layer, Dialect("", **rules))
                self._outcomes[taken] = self._outcome(mixed)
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
