"""The errors that the package raises about its input."""

import difflib
import reprlib
from collections.abc import Iterable


class PoolError(ValueError):
    """The input or the settings cannot be pooled. The message says what to change."""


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
