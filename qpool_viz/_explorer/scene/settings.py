"""What each of the explorer's settings does to a state. No widget is involved."""

import ast
import re
from collections.abc import Callable
from fractions import Fraction
from typing import Any

from qpool_viz._dialects.catalogue import find_dialect
from qpool_viz._engine.layer import read_index
from qpool_viz.errors import PoolError, is_sequence, unknown, whole_number
from qpool_viz.pools import POOL_KINDS, check_rank, kind_of
from qpool_viz.quant import VALUE_TYPES, Quant, check_fits

from .side import both_sides
from .state import State, read_versus

SHOW = ("codes", "real values", "gradients")
HOLD = ("real values", "codes")
FIRST_ONLY = "first side only"  # said of the control for a setting in which two sides differ
# A pool shows only those that it has: an adaptive one has the first, and none of the next three.
USUAL_CONTROLS = ("output_size", "padding", "ceil_mode", "count_include_pad", "zero_point")
SETTINGS_OF = {kind: list(vars(settings(1))) for kind, settings in POOL_KINDS.items()}
POOL_SETTINGS = list(dict.fromkeys(name for names in SETTINGS_OF.values() for name in names))
_FIRST_SETTINGS = {"kernel_size": 2, "output_size": 3}


def change(state: State, name: str, value: Any) -> State:
    still_sliding = {k: v for k, v in state.before_sliding.items() if k != name}
    state = state.replace(before_sliding=still_sliding)
    if name in vars(state.pool):
        pool = state.pool.replace(**{name: value})
        check_rank(pool, len(state.values.layout.spatial), "the input has")
        state.layer.replace(pool=pool).check_size()
        return state.replace(pool=pool)
    if name in POOL_SETTINGS:
        kind = next(kind for kind, names in SETTINGS_OF.items() if name in names)
        raise PoolError(f"{state.pool} has no {name}. Choose the kind {kind!r} first.")
    if name not in _SETTERS:
        raise unknown("setting", name, [*POOL_SETTINGS, *_SETTERS])
    return _SETTERS[name](state, value)


def slide(state: State, name: str, old: int, new: int) -> State:
    """Move a slider that sets every axis. Back where it began, it restores the uneven setting."""
    current: dict[str, Any] = vars(state.pool) | {"size": state.values.layout.spatial}
    if name not in current:
        return change(state, name, new)  # such as the zero point, which has no axes
    start, setting = state.before_sliding.get(name) or (old, current[name])
    value: Any = setting if new == start else new
    if name == "size":  # the longest axis follows the slider, and shorter ones wait for it
        value = [min(size, new) + max(0, new - start) for size in setting]
    moved = change(state, name, value)
    return moved.replace(before_sliding={**state.before_sliding, name: (start, setting)})


def parse(text: str) -> Any:
    """Read a typed setting: 3, 1/255, or 3x2, 3 2, (3, 2), (0,1) (1,1), same, or nothing."""
    typed = re.sub(r"(?i)\bnone\b", "None", text.strip().strip("'\"").replace("−", "-"))
    if typed[:1].isalpha() and not typed.startswith("None"):
        return typed
    try:
        if typed.count("/") == 1:
            above, below = map(Fraction, typed.split("/"))
            return float(above / below)
        listed = re.sub(r"(?<=[\d)\]e])[\sxX×;]+(?=[-\d(\[N])", ",", typed)
        return ast.literal_eval(listed or "None")
    except (ValueError, SyntaxError, TypeError, ArithmeticError) as error:
        raise PoolError(f"Cannot read {text!r}. Write numbers as in 3, 1/255, or 3, 2.") from error


def as_text(value: Any) -> str:
    """Write a setting as `parse` reads it."""
    if isinstance(value, tuple):
        return ", ".join(map(str, value)) + "," * (len(value) == 1 and is_sequence(value[0]))
    return "" if value is None else str(value)


def _kind(state: State, kind: Any) -> State:
    """Change the kind of pool, keeping the settings that the kinds share."""
    if _among("kind", kind, tuple(POOL_KINDS)) == kind_of(state.pool):
        return state
    known = {**_FIRST_SETTINGS, **state.other_settings, **vars(state.pool)}
    pool = POOL_KINDS[kind](**{name: known[name] for name in SETTINGS_OF[kind] if name in known})
    return state.replace(pool=pool, other_settings=known)


def _size(state: State, value: Any) -> State:
    sizes = tuple(value) if is_sequence(value) else (value,) * len(state.values.layout.spatial)
    return state.replace(values=state.values.resized(sizes))


def _quant(state: State) -> Quant:
    if state.values.quant is None:
        raise PoolError("Real numbers have no scale or zero point. Choose an integer type first.")
    return state.values.quant


def _requantized(state: State, quant: Quant) -> State:
    return state.replace(values=state.values.requantized(quant, state.keep_codes))


def _out_quant(state: State, part: str, value: Any) -> State:
    """Change one part of the output's quantization. A part set to None follows the input's."""
    quant, dtype = _quant(state), state.values.dtype
    follows = state.out_follows if state.out_quant else frozenset(vars(quant))
    follows = follows | {part} if value is None else follows - {part}
    out_quant = Quant(
        **vars(state.own_out_quant or quant) | ({} if value is None else {part: value})
    )
    check_fits("Output zero point", out_quant.zero_point, dtype)
    own = None if follows == vars(quant).keys() else out_quant
    return state.replace(out_quant=own, out_follows=follows, out_type=dtype)


def _dtype(state: State, name: Any) -> State:
    name = _among("dtype", getattr(name, "__name__", str(name)), VALUE_TYPES)
    return state.replace(values=state.values.retyped(name))


def _show(state: State, value: Any) -> State:
    reals, gradients = _among("show", value, SHOW) != "codes", value == "gradients"
    if not state.values.quant and (not reals or gradients or state.show_gradients):
        reals = state.show_reals  # floats have no codes, so keep the choice for an integer type
    return state.replace(show_reals=reals, show_gradients=gradients)


def _plane(state: State, name: str, letter: str, value: Any) -> State:
    size = state.values.layout.size(letter)
    if whole_number(name, value, least=0) >= size:
        raise PoolError(f"{name} must be below {size}, got {value}.")
    return state.replace(**{name: int(value)})


def _at(state: State, index: Any) -> State:
    plans = [side.plan for side in both_sides(state) if side.plan] if state.has_two_pools else []
    shapes = [plan.shape for plan in plans or [state.plan()]]
    return state.at(read_index(index, tuple(map(max, zip(*shapes, strict=True)))))


def _among(what: str, value: str, choices: tuple[str, ...]) -> str:
    if value not in choices:
        raise unknown(what, value, choices)
    return value


_SETTERS: dict[str, Callable[[State, Any], State]] = {
    "kind": _kind,
    "size": _size,
    "dtype": _dtype,
    "scale": lambda s, value: _requantized(s, Quant(value, _quant(s).zero_point)),
    "zero_point": lambda s, value: _requantized(s, Quant(_quant(s).scale, value)),
    "out_scale": lambda s, value: _out_quant(s, "scale", value),
    "out_zero_point": lambda s, value: _out_quant(s, "zero_point", value),
    "hold": lambda s, value: s.replace(keep_codes=_among("hold", value, HOLD) == "codes"),
    "show": _show,
    "dialect": lambda s, value: s.replace(dialect=find_dialect(value)),
    "versus": lambda s, value: s.replace(
        versus=read_versus(value, len(s.values.layout.shape), s.layer.out_quant, s)
    ),
    "batch": lambda s, value: _plane(s, "batch", "N", value),
    "channel": lambda s, value: _plane(s, "channel", "C", value),
    "at": _at,
}
