"""Call a student's function safely, and compare and print what it returns."""

import contextlib
import copy
import io
import itertools
import traceback
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from decimal import Decimal
from fractions import Fraction
from typing import Any

import numpy as np

from .time_limit import OutOfTime, TimeLimit

Arguments = Mapping[str, Any]
_MOST_ITEMS = 10**6


@dataclass(frozen=True)
class Reply:
    """The value that an answer gave for one input, or the exception that it raised."""

    value: Any
    printed: str = ""


class Endless(Exception):
    """The value of a reply that did not finish."""


def ask(answer: Any, arguments: Arguments, seconds: float | None = None) -> Reply:
    """Pass the arguments by position, so that a student may rename the parameters."""
    printed = io.StringIO()
    given = copy.deepcopy(list(arguments.values()))
    limit = TimeLimit(answer, seconds) if seconds else contextlib.nullcontext()
    try:
        with np.errstate(all="ignore"), contextlib.redirect_stdout(printed), limit:
            value = collected(answer(*given) if callable(answer) else answer)
    except OutOfTime as stop:
        value = Endless(f"it was still running after {seconds:g} s")
        value.__traceback__ = stop.__traceback__
    except SystemExit as stop:
        value = RuntimeError("it calls exit() and does not return")
        value.__traceback__ = stop.__traceback__
    except Exception as error:
        value = error
    return Reply(value, printed.getvalue())


def collected(value: Any) -> Any:
    """Turn each generator, `map` or `zip` into a list, since it can be read only once."""
    if isinstance(value, Iterator):
        value = list(itertools.islice(value, _MOST_ITEMS + 1))
        if len(value) > _MOST_ITEMS:
            raise Endless(f"it gave more than {_MOST_ITEMS:,} values")
    if type(value) in (list, tuple):
        return type(value)(map(collected, value))
    return value


def matches(given: Any, right: Any, tolerance: float | None) -> bool:
    given, right = _plain(given), _plain(right)
    if isinstance(right, list):
        return (
            isinstance(given, list)
            and len(given) == len(right)
            and all(matches(*pair, tolerance) for pair in zip(given, right, strict=True))
        )
    if isinstance(right, str):
        return isinstance(given, str) and given.strip().casefold() == right.strip().casefold()
    if isinstance(right, int | float | Fraction) and isinstance(given, int | float | Fraction):
        if isinstance(right, bool):
            return given == right
        both_nan = given != given and right != right
        error = _default_tolerance(right) if tolerance is None else tolerance
        return both_nan or given == right or right - error <= given <= right + error
    return bool(given == right)


def _default_tolerance(right: Any) -> float:
    """Allow for rounding to four decimal places or four significant digits, whichever is finer."""
    if not has_fraction(right):
        return 1e-4 if right else 1e-7
    # The other two terms are the rounding errors of float32, and of a float64 that should be 0.
    size: float = abs(right)
    return max(min(1e-4, 5e-4 * size), 1e-6 * size, 1e-14)


def has_fraction(value: Any) -> bool:
    value = _plain(value)
    if isinstance(value, list):
        return any(map(has_fraction, value))
    return isinstance(value, float | Fraction) and value % 1 > 0


def is_true_or_false(value: Any) -> bool:
    value = _plain(value)
    if isinstance(value, list):
        return bool(value) and all(map(is_true_or_false, value))
    return isinstance(value, bool)


def has_other_number(value: Any) -> bool:
    """Say whether `value` holds a number that is equal to neither True nor False."""
    value = _plain(value)
    if isinstance(value, list):
        return any(map(has_other_number, value))
    return isinstance(value, int | float | Fraction) and value not in (0, 1)


def first_difference(given: Any, right: Any, tolerance: float | None) -> int:
    """Return the index of the first wrong entry of a list, or else -1 for the last."""
    given, right = _plain(given), _plain(right)
    pairs = zip(given, right, strict=False) if type(given) is type(right) is list else ()
    return next((i for i, pair in enumerate(pairs) if not matches(*pair, tolerance)), -1)


def _plain(value: Any) -> Any:
    """Turn arrays and tuples into lists, and a list of one entry into that entry."""
    value = value.tolist() if hasattr(value, "tolist") and not isinstance(value, type) else value
    if isinstance(value, list | tuple | range):
        return _plain(value[0]) if len(value) == 1 else list(value)
    return float(value) if isinstance(value, Decimal) else value


def shown(value: Any) -> str:
    if isinstance(value, np.ndarray | np.generic):
        return shown(value.tolist())
    if isinstance(value, list | tuple):
        items = ", ".join([*map(shown, value[:40]), *["..."] * (len(value) > 40)])
        return f"[{items}]" if isinstance(value, list) else f"({items})"
    return f"{value:.10g}" if isinstance(value, float) else f"{value!r:.200}"


def shown_arguments(arguments: Arguments) -> str:
    return ", ".join(f"{name}={shown(value)}" for name, value in arguments.items())


def failing_line(error: BaseException, function: Callable[..., Any]) -> str:
    """Quote the last line that ran in the file or cell where `function` was written."""
    file = getattr(getattr(function, "__code__", None), "co_filename", None)
    frames = [f for f in traceback.extract_tb(error.__traceback__) if f.filename == file]
    return f"Line {frames[-1].lineno}: {frames[-1].line}".removesuffix(": ") if frames else ""
