"""Rewrite the tables of docs/runtimes.md and docs/rules.md from the dialects' records."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from qpool_viz import DIALECTS, Dialect
from qpool_viz._dialects.catalogue import ALIASES, CURRENT
from qpool_viz._dialects.rules import CHOICES, CONDITIONS, LIMITS

DOCS = Path(__file__).parent.parent / "docs"
PAGES = DOCS / "runtimes.md", DOCS / "rules.md"
_MARKED_TABLE = re.compile(r"(<!-- scripts/runtime_docs.py writes: (\w+) -->\n\n)(?:\|.*\n)*")


def current_text(page: Path) -> str:
    tables = _tables()
    return _MARKED_TABLE.sub(lambda found: found[1] + tables[found[2]], page.read_text("utf-8"))


def _tables() -> dict[str, str]:
    historical = [d for d in DIALECTS.values() if d.version and d not in CURRENT]
    choices = (
        (f"`{rule}`" if index == 0 else "", f"`{name}`", choice.words)
        for rule, named in CHOICES.items()
        for index, (name, choice) in enumerate(named.items())
    )
    return {
        "current": _table(
            ("Dialect", "Stands for", "Release"),
            ((_names(d), d.summary, d.version) for d in CURRENT),
        ),
        "historical": _table(
            ("Dialect", "Release", "Evidence"),
            ((_names(d), d.version, d.evidence) for d in historical),
        ),
        "choices": _table(("Rule", "Choice", "The runtime..."), choices),
        "limits": _glossary(("Name", "The setting"), LIMITS),
        "conditions": _glossary(("Condition", "Holds if"), CONDITIONS),
    }


def _names(dialect: Dialect) -> str:
    aliases = (alias for alias, named in ALIASES.items() if named is dialect)
    return " or ".join(f"`{name}`" for name in (dialect.name, *aliases))


def _glossary(head: tuple[str, str], entries: Mapping[str, Any]) -> str:
    return _table(head, ((f"`{name}`", entry.words) for name, entry in sorted(entries.items())))


def _table(head: tuple[str, ...], rows: Iterable[tuple[str, ...]]) -> str:
    return "".join(f"| {' | '.join(row)} |\n" for row in (head, ("---",) * len(head), *rows))


if __name__ == "__main__":
    for path in PAGES:
        path.write_text(current_text(path), encoding="utf-8", newline="\n")
