"""A dialect is data: one choice for each rule, with the evidence for it."""

import dataclasses
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from qpool_viz._engine.average import Rounding
from qpool_viz._engine.layer import Layer
from qpool_viz._engine.plan import Bug
from qpool_viz._engine.rounding import Lanes
from qpool_viz.errors import PoolError, unknown
from qpool_viz.pools import POOL_KINDS

from .rules import CHOICES, CONDITIONS, LISTS, TYPES, When, checked

RULES = (*CHOICES, *LISTS, "note")
Names = tuple[str, ...]


@dataclass(frozen=True, repr=False)
class Dialect:
    """How one runtime pools. A rule that is not stated is the ideal one.

    >>> import qpool_viz as qv
    >>> buggy = qv.DIALECTS["ideal"].replace(padding_fill="code_zero")
    >>> qv.avg_pool([128, 128], qv.Pool(2, 1, 1), qv.Quant(0.25, 128), dialect=buggy)
    array([ 64, 128,  64], dtype=uint8)
    >>> import math
    >>> upward = qv.Dialect("upward", rounding=math.ceil)
    >>> qv.avg_pool([1, 1, 2], qv.Pool(3), qv.Quant(1.0, 0), dialect=upward)
    array([2], dtype=uint8)

    Args:
        name: What messages and tables call it.
        summary: One sentence on what it models.
        version: The release that it was checked against.
        evidence: "recorded", "source", "stand-in", "definition" or "variation".
        rounding: The name of a rounding, or your own function that returns an integer. The
            function gets the mean less the zero point, in steps of the output's scale; if it
            takes two arguments, it gets that mean as a numerator and a positive denominator.
        note: A few words that follow the name wherever it is printed.
        kinds: The kinds of pool that it covers, out of "average", "max" and "adaptive". A dict
            gives, for each kind, the rules that differ from the dialect's own.

    Every other parameter is a rule, and docs/rules.md lists its choices. Any rule may be a
    `When`. Print a dialect to see its rules.
    """

    name: str
    summary: str = ""
    version: str = ""
    evidence: str = "definition"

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
    rounding: str | Lanes | When | Rounding | Callable[..., Any] = "half_even"
    overflow: str | When = "clamp"
    ignores: Names | When = ()
    types: Names | When = TYPES
    refuses: Names | When = ()
    not_modelled: Names | When = ()
    bug: str | Bug | When = "none"
    max_padding: str | When = "never"
    empty_max: str | When = "lowest"
    clip_bounds: str | When = "half_away"
    note: str | When = ""
    kinds: Any = None

    def __post_init__(self) -> None:
        vars(self).update({rule: checked(rule, getattr(self, rule)) for rule in RULES})
        # A measured runtime is known only for the kinds that it lists.
        unstated = [*POOL_KINDS] if self.evidence in ("definition", "variation") else ["average"]
        vars(self).update(kinds=_checked_kinds(unstated if self.kinds is None else self.kinds))

    def __hash__(self) -> int:
        return hash(self.name)  # enough to find a plan by, and quick

    def replace(self, **rules: Any) -> "Dialect":
        """Return a variation in which some rules are changed, for every kind of pool.

        Args:
            **rules: New values, by the name of the rule. `name=` names the variation.
        """
        for name in rules.keys() - vars(self).keys():
            raise unknown("rule", name, RULES)
        changed = {rule: value for rule, value in rules.items() if rule in RULES}
        if not changed:
            return dataclasses.replace(self, **rules)
        changes = ", ".join(f"{rule}={_name_of(value)}" for rule, value in changed.items())
        about: dict[str, Any] = {
            "name": f"{self.name} with {changes}",
            "summary": f"A variation of {self.name}.",
            "evidence": "variation",
            "kinds": {
                kind: {rule: value for rule, value in own.items() if rule not in changed}
                for kind, own in self.kinds.items()
            },
        }
        return dataclasses.replace(self, **(about | rules))

    @property
    def label(self) -> str:
        """The name, with a caveat unless the runtime itself was recorded."""
        caveat = {"stand-in": " (stand-in)", "source": " (from source)"}
        return self.name + caveat.get(self.evidence, "")

    def __repr__(self) -> str:
        rows = [("evidence", ", ".join(filter(None, (self.evidence, self.version))))]
        kinds = ", ".join(f"{kind}*" if own else kind for kind, own in self.kinds.items())
        if any(self.kinds.values()):
            kinds += " (* changes some rules: see .kinds)"
        rows.append(("kinds", kinds))
        for rule, value in departures(self).items():
            if rule in ("refuses", "not_modelled"):
                rows.append((rule, ", ".join(_all_names(value))))
            else:
                rows.extend(_rows(rule, value))
        width = max(len(rule) for rule, _ in rows)
        head = f"{self.label}: {self.summary}" if self.summary else self.label
        return "\n".join([head, *(f"  {rule:<{width}}  {text}" for rule, text in rows)])


@dataclass(frozen=True)
class Default:
    """With default settings, `runtime` runs some pools of a model file as another `dialect`."""

    runtime: Dialect
    dialect: Dialect
    when: Callable[[Layer], bool] = lambda layer: True  # of the types that `dialect` takes
    only: str = ""  # a condition that the layer does not show, such as "From an ONNX file"

    @property
    def sentence(self) -> str:
        opening = self.only or "By default"
        return f"{opening}, {self.runtime.name} runs this layer as {self.dialect.name}."


def have_same_rules(first: Dialect, second: Dialect) -> bool:
    """A dialect is its rules, so a renamed copy stands for the same runtime."""
    return departures(first) == departures(second) and first.kinds == second.kinds


def departures(dialect: Dialect) -> dict[str, Any]:
    """Return the rules in which a dialect is not ideal."""
    values = {rule: getattr(dialect, rule) for rule in RULES}
    return {rule: value for rule, value in values.items() if value != getattr(Dialect, rule)}


def choices_for(dialect: Dialect, layer: Layer) -> dict[str, Any]:
    """Return each rule's value for one layer, with its kind and every `When` settled."""
    stated = vars(dialect) | dialect.kinds.get(layer.kind, {})
    choices = {}
    for rule in RULES:
        value = stated.get(rule, getattr(Dialect, rule))
        while isinstance(value, When):
            value = value.then if CONDITIONS[value.condition].holds(layer) else value.otherwise
        choices[rule] = value
    return choices


def label_for(dialect: Dialect, layer: Layer) -> str:
    """Return the dialect's label, with the note that it has for this layer."""
    note = choices_for(dialect, layer)["note"]
    return f"{dialect.label} ({note})" if note else dialect.label


def _checked_kinds(kinds: Any) -> dict[str, dict[str, Any]]:
    if not isinstance(kinds, Iterable):
        raise PoolError(f"kinds must list kinds of pool, such as ['average']; got {kinds!r}.")
    if not isinstance(kinds, Mapping):
        kinds = {kind: {} for kind in ([kinds] if isinstance(kinds, str) else kinds)}
    for kind, rules in kinds.items():
        if kind not in POOL_KINDS:
            raise unknown("kind", kind, POOL_KINDS)
        for rule in rules.keys() - set(RULES):
            raise unknown("rule", rule, RULES)
    return {k: {rule: checked(rule, v) for rule, v in own.items()} for k, own in kinds.items()}


def _name_of(value: Any) -> str:
    if isinstance(value, Lanes):
        vector, leftover = _name_of(value.vector), _name_of(value.leftover)
        return f"{vector} in groups of {value.width} channels, then {leftover}"
    if isinstance(value, tuple):
        return ", ".join(value)
    return str(value.words if type(value) is Rounding else getattr(value, "__name__", value))


def _rows(rule: str, value: Any) -> Iterator[tuple[str, str]]:
    """Yield a table row for each branch of a rule."""
    while isinstance(value, When):
        branch = "; ".join(text for _, text in _rows("", value.then)) or "nothing"
        yield rule, f"if {value.condition}: {branch}"
        rule, value = "", value.otherwise
        if not isinstance(value, When):
            if value:
                yield rule, f"otherwise: {_name_of(value)}"
            return
    yield rule, _name_of(value)


def _all_names(value: Any) -> dict[str, None]:
    if isinstance(value, When):
        return _all_names(value.then) | _all_names(value.otherwise)
    return dict.fromkeys(value)
