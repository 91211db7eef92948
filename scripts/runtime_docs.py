"""Rewrite the generated half of docs/runtimes.md from the dialects' records."""

from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from qpool_viz import DIALECTS, Dialect, When
from qpool_viz._core.dialect import departures
from qpool_viz._core.rules import CHOICES, CONDITIONS, LIMITS, LISTS, describe

PAGE = Path(__file__).parent.parent / "docs" / "runtimes.md"
MARK = "<!-- The rest of this page is written by `python scripts/runtime_docs.py`. -->"


def current_page() -> str:
    by_hand = PAGE.read_text(encoding="utf-8").partition(MARK)[0]
    return by_hand + "\n\n".join([MARK, *_dialects(), *_vocabulary()]) + "\n"


def _dialects() -> Iterator[str]:
    yield "## Rules of each dialect"
    yield "A rule that is not listed is the ideal one. The last tables explain each name."
    for dialect in DIALECTS.values():
        if dialect.version:
            yield f"### {dialect.label}"
            yield f"{dialect.summary} {dialect.version}; evidence: {dialect.evidence}."
            yield "\n".join(_rule_list(dialect))


def _rule_list(dialect: Dialect) -> Iterator[str]:
    for rule, value in departures(dialect).items():
        yield from _bullets(f"`{rule}`", rule, value, depth=0)


def _bullets(head: str, rule: str, value: Any, depth: int) -> Iterator[str]:
    bullet = f"{'  ' * depth}- {head}:"
    if isinstance(value, When):
        yield bullet
        yield from _bullets(f"if {CONDITIONS[value.condition].words}", rule, value.then, depth + 1)
        yield from _bullets("otherwise", rule, value.otherwise, depth + 1)
    elif rule in LISTS:
        yield f"{bullet} {_names(value) or 'nothing'}"
    else:
        yield f"{bullet} {describe(rule, value)}"


def _vocabulary() -> Iterator[str]:
    yield "## Every rule and choice"
    yield "These are the arguments of `Dialect.replace`. Each rule's first choice is the ideal one."
    yield _table(
        ("Rule", "Choice", "The runtime..."),
        (
            (f"`{rule}`" if index == 0 else "", f"`{choice}`", words)
            for rule, choices in CHOICES.items()
            for index, (choice, (words, *_)) in enumerate(choices.items())
        ),
    )
    yield (
        f"Four rules take a list. `ignores` takes {_names(LISTS['ignores'])}. "
        f"`types` takes {_names(LISTS['types'])}. `refuses` and `not_modelled` take these:"
    )
    yield _glossary(("Name", "The setting"), LIMITS)
    yield "The conditions of `qv.When`:"
    yield _glossary(("Condition", "Holds if"), CONDITIONS)


def _names(names: Iterable[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)


def _glossary(head: tuple[str, str], entries: Mapping[str, Any]) -> str:
    return _table(head, ((f"`{name}`", words) for name, (words, *_) in entries.items()))


def _table(head: tuple[str, ...], rows: Iterable[tuple[str, ...]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in (head, ("---",) * len(head), *rows))


if __name__ == "__main__":
    PAGE.write_text(current_page(), encoding="utf-8", newline="\n")
