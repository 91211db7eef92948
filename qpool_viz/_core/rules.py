"""The vocabulary of dialects: each rule, its choices, and each choice in words."""

from dataclasses import dataclass
from typing import Any

from .conditions import CONDITIONS, LIMITS
from .errors import PoolError, unknown
from .inputs import whole_number
from .rounding import ROUNDINGS

# The first choice of each rule is the ideal one. A phrase follows a runtime's name.
CHOICES: dict[str, dict[str, str]] = {
    "ceil_last_window": {
        "drop": "drops a last ceil window that starts past the input",
        "keep": "keeps a last ceil window that starts past the input",
        "drop_if_padded": "drops a last ceil window past the input only on a padded axis",
    },
    "floor_size": {
        "down": "rounds the output size down in floor mode",
        "toward_zero": "rounds the output size toward zero, so a short input still gets a window",
    },
    "declared_size": {
        "computed": "declares the size that it computes",
        "depth_padding": "declares a 3-D size that uses the depth padding on every axis",
    },
    "same_padding": {
        "dilated": "pads SAME for the dilated kernel, and never by less than 0",
        "undilated": "leaves dilation out of SAME padding, and lets it go negative and crop",
        "ignored": "ignores SAME and pads nothing",
    },
    "overhang_side": {
        "after": "puts all the overhang after the input",
        "split": "splits the overhang between both ends, which shifts every window",
    },
    "padding_counts": {
        "if_asked": "counts padding in the divisor when count_include_pad says so",
        "always": "always counts padding in the divisor",
        "never": "never counts padding in the divisor",
    },
    "overhang_counts": {
        "never": "leaves overhang out of the divisor",
        "with_padding": "counts overhang like padding, and so divides by the full kernel",
    },
    "padding_fill": {
        "zero_point": "fills padding with the zero point, which is real zero",
        "code_zero": "fills padding with code 0",
    },
    "overhang_fill": {
        "nothing": "adds nothing for overhang",
        "zero_point": "adds the zero point's code for overhang, counted or not",
        "code_zero": "fills counted overhang with code 0",
    },
    "empty_window": {
        "nan": "gives NaN for a window with nothing to count",
        "zero": "gives 0 for a window with nothing to count",
        "nan_or_zero": "gives NaN for an empty window, or 0 if its count of samples goes negative",
    },
    "nan_samples": {
        "spread": "lets a NaN sample reach its outputs",
        "skip": "skips NaN samples as if they were uncounted padding",
    },
    "accumulator": {
        "wide": "never overflows its sum",
        "int16": "adds the codes in int16, which wraps",
        "uint16": "adds the codes in uint16, which wraps",
        "int16_centred": "adds code - zero point in int16, which wraps",
        "input_type": "adds in the input's own type; a sum that overflows it is not modelled",
    },
    "rounding": {name: rounding.phrase for name, rounding in ROUNDINGS.items()},
    "overflow": {
        "clamp": "clamps the result to its type",
        "wrap": "lets the result wrap around its type",
        "clamp_infinity": "clamps the result to its type, and infinity to the largest float",
    },
}

# These rules hold any number of names.
LISTS: dict[str, tuple[str, ...]] = {
    "ignores": ("ceil_mode", "dilation", "divisor_override", "out_quant"),
    "types": ("float", "uint8", "int8", "int16"),
    "refuses": tuple(LIMITS),
    "not_modelled": tuple(LIMITS),
}

# The rules that decide an output, where a runtime gives one.
OUTPUT_RULES = ("ignores", *CHOICES)


@dataclass(frozen=True)
class When:
    """A rule that depends on the layer, as when a runtime chooses among kernels."""

    condition: str
    then: Any
    otherwise: Any


@dataclass(frozen=True)
class Lanes:
    """A rounding that differs between whole vectors of channels and the channels left over."""

    width: int
    vector: str
    leftover: str


def checked(rule: str, value: Any) -> Any:
    """Return a rule's value in its hashable form, or say what it may be."""
    if isinstance(value, When):
        if value.condition not in CONDITIONS:
            raise unknown("condition", value.condition, CONDITIONS)
        return When(value.condition, checked(rule, value.then), checked(rule, value.otherwise))
    if isinstance(value, Lanes) and rule == "rounding":
        width = whole_number("width", value.width, least=1)
        return Lanes(width, _among(rule, value.vector), _among(rule, value.leftover))
    if rule not in LISTS:
        return _among(rule, value)
    if not isinstance(value, str | list | tuple):
        raise PoolError(f"{rule} must be a list of names, got {value!r}.")
    return tuple(_among(rule, name) for name in ([value] if isinstance(value, str) else value))


def describe(rule: str, value: Any) -> str:
    """Put a rule's value into words that follow a runtime's name."""
    if isinstance(value, When):
        return (
            f"if {CONDITIONS[value.condition][0]}: {describe(rule, value.then)}; "
            f"otherwise {describe(rule, value.otherwise)}"
        )
    if isinstance(value, Lanes):
        return (
            f"{describe(rule, value.vector)} in whole groups of {value.width} channels, "
            f"and for the rest {describe(rule, value.leftover)}"
        )
    if rule in CHOICES:
        return CHOICES[rule][value]
    if rule == "ignores":
        return f"ignores {' and '.join(value)}" if value else "honours every argument"
    if rule == "types":
        return f"takes {', '.join(value)}"
    reasons = "; ".join(LIMITS[name][0] for name in value) or "nothing"
    return f"refuses {reasons}" if rule == "refuses" else f"is not modelled for {reasons}"


def _among(rule: str, name: Any) -> str:
    allowed = LISTS.get(rule) or CHOICES[rule]
    if not isinstance(name, str) or name not in allowed:
        raise unknown(rule, name, allowed)
    return name
