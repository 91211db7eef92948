"""The errors that the package raises about its input, and the checks of single arguments."""

import difflib
import numbers
import reprlib
from collections.abc import Iterable
from typing import Any


class PoolError(ValueError):
    """The input or the settings cannot be pooled. The message says what to change."""

    def __init__(self, problem: object = "", settings: str = "", advice: str = "") -> None:
        self.problem, self.settings, self.advice = str(problem), settings, advice
        super().__init__(" ".join(filter(None, (self.problem, settings, advice))))


class Refused(PoolError):
    """The real runtime rejects this setting, or has no such option."""


class NotModelled(PoolError):
    """The runtime follows no pooling rule here, or nobody has measured it."""


def unknown(what: str, given: object, choices: Iterable[str]) -> PoolError:
    """Build the error for a name that is not among `choices`."""
    names = list(choices)
    close = difflib.get_close_matches(str(given).lower(), names, n=1)
    guess = f" Did you mean {close[0]!r}?" if close else ""
    return PoolError(
        f"Unknown {what} {reprlib.repr(given)}.{guess} Choose from: {', '.join(names)}."
    )


def scalar(value: Any) -> Any:
    """Unwrap a NumPy scalar or an array without axes."""
    return value.item() if getattr(value, "ndim", None) == 0 else value


def is_sequence(value: object) -> bool:
    return isinstance(value, list | tuple | range) or getattr(value, "ndim", 0) > 0


def whole_number(name: str, value: object, least: int | None = None) -> int:
    number = scalar(value)
    if isinstance(number, float) and number.is_integer():
        number = int(number)
    if isinstance(number, bool) or not isinstance(number, numbers.Integral):
        raise PoolError(f"{name} must be a whole number, got {reprlib.repr(value)}.")
    if least is not None and int(number) < least:
        raise PoolError(f"{name} must be {least} or more, got {number}.")
    return int(number)


def flag(name: str, value: object) -> bool:
    if is_sequence(value) or scalar(value) not in (True, False):
        raise PoolError(f"{name} must be True or False, got {reprlib.repr(value)}.")
    return bool(value)
