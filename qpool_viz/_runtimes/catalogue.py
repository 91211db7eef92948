"""Every dialect by name."""

from collections.abc import Iterable, Mapping
from types import MappingProxyType

from qpool_viz._core.dialect import Dialect
from qpool_viz._core.errors import PoolError, unknown

from .history import HISTORY
from .today import IDEAL, TODAY

DIALECTS: Mapping[str, Dialect] = MappingProxyType(
    {dialect.name: dialect for dialect in (IDEAL, *TODAY, *HISTORY)}
)


def find_dialect(dialect: str | Dialect) -> Dialect:
    if isinstance(dialect, Dialect):
        return dialect
    name = str(dialect)
    found = DIALECTS.get(name) or DIALECTS.get(name.strip().lower().replace("_", "-"))
    if found is None:
        raise unknown("dialect", dialect, DIALECTS)
    return found


def find_dialects(dialects: str | Dialect | Iterable[str | Dialect]) -> list[Dialect]:
    listed = [dialects] if isinstance(dialects, str | Dialect) else dialects
    found = list(dict.fromkeys(map(find_dialect, listed)))
    names = [dialect.name for dialect in found]
    if not found or len(set(names)) < len(names):
        raise PoolError(f"dialects needs at least one dialect, and no name twice; got {names}.")
    return found
