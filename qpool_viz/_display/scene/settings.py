"""What each of the explorer's settings does to a state. No widget is involved."""

import ast
import re
from collections.abc import Callable
from typing import Any

from qpool_viz._core.errors import PoolError, unknown
from qpool_viz._core.inputs import CODE_TYPES, check_fits, is_sequence, read_index, whole_number
from qpool_viz._core.pool import check_rank
from qpool_viz._core.quant import Quant
from qpool_viz._runtimes.catalogue import find_dialect

from .state import State, read_rival
from .values import moved_to_type

TYPES = (*CODE_TYPES, "float32", "float64")
SHOW = ("codes", "real values")
HOLD = ("real values", "codes")


def change(state: State, name: str, value: Any) -> State:
    if name in vars(state.pool):
        pool = state.pool.replace(**{name: value})
        check_rank(pool, len(state.values.layout.spatial), "the input has")
        return state.but(pool=pool)
    if name not in _SETTERS:
        raise unknown("setting", name, [*vars(state.pool), *_SETTERS])
    return _SETTERS[name](state, value)


def parse(text: str) -> Any:
    """Read a typed setting: 3, or 3x2, 3 2, (3, 2), (0,1) (1,1), same, or nothing."""
    spelt = text.strip().strip("'\"").replace("−", "-")
    if spelt.lower() in ("", "none"):
        return None
    if spelt[0].isalpha():
        return spelt
    try:
        return ast.literal_eval(re.sub(r"(?<=[\d)\]])[\sxX×;]+(?=[\d(\[])", ",", spelt))
    except (ValueError, SyntaxError, TypeError) as error:
        raise PoolError(f"Cannot read {text!r}. Write numbers as in 3, or 3, 2.") from error


def spell(value: Any) -> str:
    """Write a setting as `parse` reads it."""
    if isinstance(value, tuple):
        return ", ".join(map(str, value)) + (
            "," if len(value) == 1 and is_sequence(value[0]) else ""
        )
    return "" if value is None else str(value)


def _size(state: State, value: Any) -> State:
    sizes = tuple(value) if is_sequence(value) else (value,) * len(state.values.layout.spatial)
    return state.but(values=state.values.resized(sizes))


def _quant(state: State) -> Quant:
    if state.values.quant is None:
        raise PoolError("Real numbers have no scale or zero point. Choose an integer type first.")
    return state.values.quant


def _requantized(state: State, quant: Quant) -> State:
    return state.but(values=state.values.requantized(quant, state.keep_codes))


def _out_quant(state: State, **changes: Any) -> State:
    """Change the output's quantization. A part set to None follows the input's."""
    quant = _quant(state)
    parts = vars(state.out_quant or quant) | changes
    out_quant = Quant(**{k: vars(quant)[k] if v is None else v for k, v in parts.items()})
    check_fits("Output zero point", out_quant.zero_point, state.values.dtype)
    return state.but(out_quant=None if out_quant == quant else out_quant)


def _dtype(state: State, name: Any) -> State:
    old = state.values
    new = old.retyped(_among("dtype", getattr(name, "__name__", str(name)), TYPES))
    out_quant = (
        new.quant and state.out_quant and moved_to_type(state.out_quant, old.dtype, new.dtype)
    )
    return state.but(values=new, out_quant=out_quant)


def _plane(state: State, name: str, letter: str, value: Any) -> State:
    size = state.values.layout.size(letter)
    if whole_number(name, value, least=0) >= size:
        raise PoolError(f"{name} must be below {size}, got {value}.")
    return state.but(**{name: int(value)})


def _among(what: str, value: str, choices: tuple[str, ...]) -> str:
    if value not in choices:
        raise unknown(what, value, choices)
    return value


_SETTERS: dict[str, Callable[[State, Any], State]] = {
    "size": _size,
    "dtype": _dtype,
    "scale": lambda s, value: _requantized(s, Quant(value, _quant(s).zero_point)),
    "zero_point": lambda s, value: _requantized(s, Quant(_quant(s).scale, value)),
    "out_scale": lambda s, value: _out_quant(s, scale=value),
    "out_zero_point": lambda s, value: _out_quant(s, zero_point=value),
    "hold": lambda s, value: s.but(keep_codes=_among("hold", value, HOLD) == "codes"),
    "show": lambda s, value: s.but(show_reals=_among("show", value, SHOW) != "codes"),
    "dialect": lambda s, value: s.but(dialect=find_dialect(value)),
    "versus": lambda s, value: s.but(rival=read_rival(value, len(s.values.layout.shape))),
    "batch": lambda s, value: _plane(s, "batch", "N", value),
    "channel": lambda s, value: _plane(s, "channel", "C", value),
    "at": lambda s, value: s.at(read_index(value, s.plan().shape)),
}
