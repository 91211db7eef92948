"""The vocabulary of dialects: names for rules, conditions and limits, with their behaviour.

Only the ideal and the textbook choices are here. choices.py and each runtime add theirs.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from qpool_viz._engine.average import Rounding
from qpool_viz._engine.layer import Layer
from qpool_viz._engine.plan import Bug, Rules
from qpool_viz._engine.rounding import TEXTBOOK, Lanes, own_rounding
from qpool_viz.errors import PoolError, unknown, whole_number
from qpool_viz.geometry import Axes


class Choice(NamedTuple):
    """One value of a rule. `words` follow a runtime's name, as in "tvm keeps ..."."""

    words: str
    behaviour: Any  # the value for the field of `Rules` that has the rule's name
    check: Callable[..., None] | None = None  # given the input and the plan, may raise


class Condition(NamedTuple):
    words: str
    holds: Callable[[Layer], bool]


class Limit(NamedTuple):
    """A setting that a runtime refuses, or for which it is not modelled."""

    words: str  # these follow "refuses"
    applies: Callable[[Layer, Axes], bool]
    shows: str = ""  # the names of the settings to quote in the error
    advice: str = "qv.rewrite may find equivalent steps that it accepts."


_IDEAL = {
    "ceil_last_window": ("drop", "drops a last ceil window that starts past the input"),
    "floor_size": ("down", "rounds the output size down in floor mode"),
    "declared_size": ("computed", "declares the size that it computes"),
    "same_padding": ("dilated", "pads SAME for the dilated kernel, and never by less than 0"),
    "overhang_side": ("after", "puts all the overhang after the input"),
    "padding_counts": ("if_asked", "counts padding in the divisor when count_include_pad says so"),
    "overhang_counts": ("never", "leaves overhang out of the divisor"),
    "padding_fill": ("zero_point", "fills padding with the zero point, which is real zero"),
    "overhang_fill": ("nothing", "adds nothing for overhang"),
    "empty_window": ("nan", "gives NaN for a window with nothing to count"),
    "nan_samples": ("spread", "lets a NaN sample reach its outputs"),
    "accumulator": ("wide", "keeps its sum in a type that is wide enough"),
    "rounding": ("half_even", TEXTBOOK["half_even"].words),
    "overflow": ("clamp", "clamps the result to its type"),
    "bug": ("none", "has none of the code bugs that `diagnose` can put here"),
    "max_padding": ("never", "never lets padding win a maximum"),
    "empty_max": ("lowest", "gives -inf or the lowest code for a maximum of no samples"),
    "clip_bounds": ("half_away", "rounds the bounds of a clip to codes with ties away from zero"),
}

# The first choice of each rule is the ideal one.
CHOICES = {
    rule: {name: Choice(words, getattr(Rules, rule))} for rule, (name, words) in _IDEAL.items()
}
CONDITIONS: dict[str, Condition] = {}
LIMITS: dict[str, Limit] = {}
# The releases that were checked on adaptive max pools. A dialect of no runtime has the release "".
HAVE_ADAPTIVE_MAX = {""}

TYPES = ("float", "uint8", "int8", "int16")
IGNORABLE = ("ceil_mode", "dilation", "divisor_override", "out_quant")
# These rules hold any number of names.
LISTS: dict[str, Any] = {
    "ignores": IGNORABLE,
    "types": TYPES,
    "refuses": LIMITS,
    "not_modelled": LIMITS,
}
# The rules that decide an output, where a runtime gives one.
OUTPUT_RULES = ("ignores", *CHOICES)


def add_choice(rule: str, name: str, words: str, behaviour: Any, check: Any = None) -> None:
    CHOICES[rule][name] = Choice(words, behaviour, check)


def add_rounding(name: str, rounding: Rounding) -> None:
    add_choice("rounding", name, rounding.words, rounding)


for _name, _rounding in TEXTBOOK.items():
    add_rounding(_name, _rounding)


@dataclass(frozen=True)
class When:
    """A rule that depends on the layer, as when a runtime chooses among kernels.

    >>> When("ceil_mode", "never", "with_padding").then
    'never'

    Args:
        condition: The name of a test on the layer. docs/rules.md lists them.
        then: The rule's value if the condition holds. It may be another `When`.
        otherwise: The rule's value if it does not.
    """

    condition: str
    then: Any
    otherwise: Any


def checked(rule: str, value: Any) -> Any:
    """Return a rule's value in its hashable form, or say what it may be."""
    if isinstance(value, When):
        if value.condition not in CONDITIONS:
            raise unknown("condition", value.condition, CONDITIONS)
        return When(value.condition, checked(rule, value.then), checked(rule, value.otherwise))
    if isinstance(value, Lanes) and rule == "rounding":
        width = whole_number("width", value.width, least=1)
        return Lanes(width, _among(rule, value.vector), _among(rule, value.leftover))
    if rule == "note":
        return str(value)
    if rule not in LISTS:
        return _among(rule, value)
    if not isinstance(value, str | list | tuple):
        raise PoolError(f"{rule} must be a list of names, got {value!r}.")
    return tuple(_among(rule, name) for name in ([value] if isinstance(value, str) else value))


def choice_of(rule: str, value: Any) -> Choice:
    """Look up a checked value: a name, or for a rounding also a `Rounding` or a function."""
    if isinstance(value, str):
        return CHOICES[rule][value]
    behaviour = value if isinstance(value, Rounding | Bug) else own_rounding(value)
    return Choice(behaviour.words, behaviour)


def describe(rule: str, value: Any) -> str:
    """Put a rule's value into words that follow a runtime's name."""
    if isinstance(value, When):
        return (
            f"if {CONDITIONS[value.condition].words}: {describe(rule, value.then)}; "
            f"otherwise {describe(rule, value.otherwise)}"
        )
    if isinstance(value, Lanes):
        return (
            f"{describe(rule, value.vector)} in whole groups of {value.width} channels, "
            f"and for the rest {describe(rule, value.leftover)}"
        )
    if rule in CHOICES:
        return choice_of(rule, value).words
    if rule == "note":
        return f'is labelled "{value}"' if value else "has no label"
    if rule == "ignores":
        return f"ignores {' and '.join(value)}" if value else "honours every argument"
    if rule == "types":
        return f"takes {', '.join(value)}"
    reasons = "; ".join(LIMITS[name].words for name in value) or "nothing"
    return f"refuses {reasons}" if rule == "refuses" else f"is not modelled for {reasons}"


def _among(rule: str, value: Any) -> Any:
    allowed = LISTS[rule] if rule in LISTS else CHOICES[rule]
    if rule == "rounding" and (callable(value) or isinstance(value, Rounding)):
        return value
    if rule == "bug" and isinstance(value, Bug):
        return value
    if not isinstance(value, str) or value not in allowed:
        raise unknown(rule, value, allowed)
    return value
