"""Every dialect by name."""

from collections.abc import Mapping
from types import MappingProxyType

from .._core.dialect import Dialect
from .._core.errors import unknown
from .history import HISTORY
from .today import IDEAL, TODAY

DIALECTS: Mapping[str, Dialect] = MappingProxyType(
    {dialect.name: dialect for dialect in (IDEAL, *TODAY, *HISTORY)}
)


def find_dialect(dialect: str | Dialect) -> Dialect:
    if isinstance(dialect, Dialect):
        return dialect
    found = DIALECTS.get(str(dialect).strip().lower().replace("_", "-"))
    if found is None:
        raise unknown("dialect", dialect, DIALECTS)
    return found
