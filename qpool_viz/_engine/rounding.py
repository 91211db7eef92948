"""The textbook roundings besides ties to even, and a user's own.

A rounding that belongs to a runtime is in that runtime's module.
"""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from qpool_viz.errors import PoolError
from qpool_viz.quant import Array, half_even

from .average import HALF_EVEN, Rounding, Steps, Terms, mean_steps, round_once, with_result

ToInteger = Callable[[Array, Array], Array]  # rounds the fraction n / d, where d is positive


def half_up(n: Array, d: Array) -> Array:
    return np.asarray((2 * n + d) // (2 * d))


def half_away(n: Array, d: Array) -> Array:
    return np.asarray(np.sign(n) * half_up(abs(n), d))


def toward_zero(n: Array, d: Array) -> Array:
    return np.asarray(np.sign(n) * (abs(n) // d))


DIRECTIONS: dict[str, tuple[str, ToInteger]] = {
    "half_even": ("ties to even", half_even),
    "half_away": ("ties away from zero", half_away),
    "half_up": ("ties upward", half_up),
    "toward_zero": ("toward zero", toward_zero),
    "down": ("downward", np.floor_divide),
}


def _zero_point_first(terms: Terms, words: str, to_integer: ToInteger) -> Steps:
    mean = yield from with_result(mean_steps(terms))
    n, d = terms.fraction()
    yield "zero point", "{x} + {out_zero_point}", mean + terms.out_zero_point
    yield "round", "{x}, " + words, to_integer(n + terms.out_zero_point * d, d)


def _on_codes(terms: Terms, words: str, to_integer: ToInteger) -> Steps:
    yield "divide", "{x} / {divisor}", terms.total / terms.divisor
    yield "round", "{x}, " + words, to_integer(*terms.fraction(rescale=False))


def _exact(direction: str, steps: Callable[..., Steps], sentence: str, adds: Any) -> Rounding:
    words, to_integer = DIRECTIONS[direction]
    steps = partial(steps, words=words, to_integer=to_integer)
    return Rounding(sentence, steps, adds, is_exact=True)


def _textbook() -> dict[str, Rounding]:
    found = {}
    for name, (words, _) in DIRECTIONS.items():
        comma = "," if words.startswith("ties") else ""
        sentence = f"rounds the exact mean{comma} {words}, then adds the zero point"
        found[name] = _exact(name, round_once, sentence, "centred")
    found["half_even"] = HALF_EVEN
    # Rounding upward or downward gives the same code on either side of the zero point.
    for name in "half_even", "half_away", "toward_zero":
        sentence = f"adds the zero point to the exact mean, then rounds {DIRECTIONS[name][0]}"
        found[f"{name}_zero_point_first"] = _exact(name, _zero_point_first, sentence, "centred")
    for name in "half_away", "toward_zero":
        sentence = f"averages the stored codes as plain integers and rounds {DIRECTIONS[name][0]}"
        found[f"codes_{name}"] = _exact(name, _on_codes, sentence, "codes")
    return found


TEXTBOOK = _textbook()


def own_rounding(function: Callable[..., Any]) -> Rounding:
    """Make a rounding of `function(mean)`, or of `function(numerator, denominator)`."""
    name = getattr(function, "__name__", "<lambda>")
    if name == "<lambda>":
        name = "your function"
    takes_fraction = _argument_count(function) == 2
    to_integer = partial(_apply, function, name, takes_fraction)
    steps = partial(round_once, words=f"by {name}", to_integer=to_integer)
    return Rounding(f"rounds the mean with {name}, then adds the zero point", steps, is_own=True)


def _argument_count(function: Callable[..., Any]) -> int:
    if isinstance(function, np.ufunc):
        return function.nin
    if isinstance(function, type):  # such as int
        return 1
    parameters = inspect.signature(function).parameters.values()
    return sum(p.default is p.empty and p.kind <= p.POSITIONAL_OR_KEYWORD for p in parameters)


def _apply(function: Callable[..., Any], name: str, exact: bool, n: Array, d: Array) -> Array:
    # One call for each distinct mean, so that a function of single numbers works too.
    n, d = np.broadcast_arrays(n, d)
    fractions = list(zip(n.ravel().tolist(), d.ravel().tolist(), strict=True))
    rounded = {}
    for top, bottom in set(fractions):
        arguments = (top, bottom) if exact else (np.float64(top / bottom),)
        result = function(*arguments)
        if np.ndim(result) or result is None or result % 1 != 0:
            raise PoolError(
                f"A rounding must return a whole number, but {name} gave {result!s:.80} "
                f"for {', '.join(map(str, arguments))}."
            )
        rounded[top, bottom] = min(max(int(result), -(2**62)), 2**62)
    return np.reshape([rounded[fraction] for fraction in fractions], n.shape)


@dataclass(frozen=True)
class Lanes:
    """A rounding that differs between whole vectors of channels and the channels left over.

    >>> Lanes(8, "half_up", "half_even").width
    8

    Args:
        width: The number of channels in one vector.
        vector: The rounding of the channels that fill whole vectors.
        leftover: The rounding of the remaining channels.
    """

    width: int
    vector: Any
    leftover: Any
