"""A dialect is data: one choice for each rule, with the evidence for it."""

import dataclasses
import textwrap
from dataclasses import dataclass
from typing import Any

from .conditions import CONDITIONS
from .errors import unknown
from .layer import Layer
from .rules import CHOICES, LISTS, Lanes, When, checked, describe

RULES = (*CHOICES, *LISTS)
Names = tuple[str, ...]


@dataclass(frozen=True, repr=False)
class Dialect:
    """How one runtime pools. A rule that is not stated is the ideal one.

    >>> import qpool_viz as qv
    >>> faulty = qv.DIALECTS["ideal"].replace(padding_fill="code_zero")
    >>> qv.avg_pool([128, 128], qv.Pool(2, 1, 1), qv.Quant(0.25, 128), dialect=faulty)
    array([ 64, 128,  64], dtype=uint8)

    Print a dialect to read its rules. docs/runtimes.md lists every rule's choices.
    """

    name: str
    summary: str = ""
    version: str = ""
    evidence: str = "definition"  # or "recorded", "stand-in", "source", "variation"

    ceil_last_window: str | When = "drop"
    floor_size: str | When = "down"
    declared_size: str | When = "computed"
    same_padding: str | When = "dilated"
    overhang_side: str | When = "after"
    padding_counts: str | When = "if_asked"
    overhang_counts: str | When = "never"
    padding_fill: str | When = "zero_point"
    overhang_fill: str | When = "nothing"
    empty_window: str | When = "nan"
    nan_samples: str | When = "spread"
    accumulator: str | When = "wide"
    rounding: str | Lanes | When = "half_even"
    overflow: str | When = "clamp"
    ignores: Names | When = ()
    types: Names | When = LISTS["types"]
    refuses: Names | When = ()
    not_modelled: Names | When = ()

    def __post_init__(self) -> None:
        vars(self).update({rule: checked(rule, getattr(self, rule)) for rule in RULES})

    def __hash__(self) -> int:
        return hash(self.name)  # enough to find a plan by, and quick

    def replace(self, **rules: Any) -> "Dialect":
        """Return a variation with some rules changed. `name=` names it."""
        fields = vars(self)
        for name in rules.keys() - fields.keys():
            raise unknown("rule", name, RULES)
        changes = ", ".join(f"{rule}={value}" for rule, value in rules.items() if rule in RULES)
        if not changes:
            return dataclasses.replace(self, **rules)
        about: dict[str, Any] = {
            "name": f"{self.name} with {changes}",
            "summary": f"A variation of {self.name}.",
            "evidence": "variation",
        }
        return dataclasses.replace(self, **(about | rules))

    @property
    def label(self) -> str:
        """The name, with a caveat unless the runtime itself was recorded."""
        caveat = {"stand-in": " (stand-in)", "source": " (from source)"}
        return self.name + caveat.get(self.evidence, "")

    def __repr__(self) -> str:
        head = f"{self.label}: {self.summary}" if self.summary else self.label
        known = ", ".join(filter(None, (self.version, f"evidence: {self.evidence}")))
        rules = departures(self).items()
        lines = [known, *(f"{describe(rule, value)} ({rule})" for rule, value in rules)]
        indents = textwrap.TextWrapper(88, initial_indent="- ", subsequent_indent="  ")
        return "\n".join([head, *map(indents.fill, lines)])


def departures(dialect: Dialect) -> dict[str, Any]:
    """Return the rules in which a dialect is not ideal."""
    return {
        rule: value for rule in RULES if (value := getattr(dialect, rule)) != getattr(Dialect, rule)
    }


def rules_for(dialect: Dialect, layer: Layer) -> dict[str, Any]:
    """Settle every conditional rule for one layer."""
    rules = {}
    for rule in RULES:
        value = getattr(dialect, rule)
        while isinstance(value, When):
            value = value.then if CONDITIONS[value.condition][1](layer) else value.otherwise
        rules[rule] = value
    return rules
