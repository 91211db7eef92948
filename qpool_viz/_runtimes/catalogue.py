"""Every dialect by name, gathered from the modules of this folder."""

import pkgutil
from collections.abc import Iterable, Mapping
from importlib import import_module
from pathlib import Path
from types import MappingProxyType

from qpool_viz._core.dialect import Dialect, choices_for
from qpool_viz._core.errors import PoolError, unknown
from qpool_viz._core.layer import Layer

from .importing import Importer

IDEAL = Dialect("ideal", "The textbook rules, in exact arithmetic, rounded once.")

_modules = (
    import_module(f"{__package__}.{found.name}")
    for found in pkgutil.iter_modules([str(Path(__file__).parent)])
    if found.name != "catalogue"
)
RUNTIME_MODULES = sorted((m for m in _modules if hasattr(m, "ORDER")), key=lambda m: m.ORDER)

CURRENT: tuple[Dialect, ...] = tuple(d for m in RUNTIME_MODULES for d in getattr(m, "CURRENT", ()))
IMPORTERS: list[Importer] = [i for m in RUNTIME_MODULES for i in getattr(m, "IMPORTERS", ())]
_HISTORICAL = [d for m in RUNTIME_MODULES for d in getattr(m, "HISTORICAL", ())]
ALIASES: dict[str, Dialect] = {
    name: dialect for m in RUNTIME_MODULES for name, dialect in getattr(m, "ALIASES", {}).items()
}


class _WithAliases(dict[str, Dialect]):
    def __missing__(self, name: str) -> Dialect:
        return ALIASES[name]


DIALECTS: Mapping[str, Dialect] = MappingProxyType(
    _WithAliases({dialect.name: dialect for dialect in (IDEAL, *CURRENT, *_HISTORICAL)})
)


def find_dialect(dialect: str | Dialect) -> Dialect:
    if isinstance(dialect, Dialect):
        return dialect
    try:
        return DIALECTS[str(dialect).strip().lower().replace("_", "-")]
    except KeyError:
        raise unknown("dialect", dialect, [*DIALECTS, *ALIASES]) from None


def dialect_for(dialect: Dialect, layer: Layer) -> Dialect:
    """Return the dialect that a runtime uses for a layer's type, where its own lacks that type."""
    routes = (r for importer in IMPORTERS if importer.serves(dialect) for r in importer.routes)
    options = (dialect, *(route.dialect for route in routes if route.dialect))
    return next((d for d in options if layer.type_name in choices_for(d, layer)["types"]), dialect)


def find_dialects(dialects: str | Dialect | Iterable[str | Dialect]) -> list[Dialect]:
    listed = [dialects] if isinstance(dialects, str | Dialect) else dialects
    found = list(dict.fromkeys(map(find_dialect, listed)))
    names = [dialect.name for dialect in found]
    if not found or len(set(names)) < len(names):
        raise PoolError(f"dialects needs at least one dialect, and no name twice; got {names}.")
    return found
