"""A pytest plugin that makes `pytest --nbval` judge this package's results by their text.

Each result has a text form with its numbers, and a picture. nbval would compare the picture's HTML
too, so a changed number would give a diff of CSS, and a new look would fail every saved notebook.
Other outputs, such as a pandas table, are compared as usual.
"""

import difflib
from typing import Any

from ._progress import BLANK

Output = dict[str, Any]


def pytest_itemcollected(item: Any) -> None:
    if not hasattr(item, "compare_outputs"):
        return  # it is not a cell of a notebook
    by_nbval = item.compare_outputs

    def compare_outputs(now: list[Output], saved: list[Output], *more: Any, **named: Any) -> bool:
        now, saved = _without_progress(now), _without_progress(saved)
        changes = []
        for old, new in zip(_displays(saved), _displays(now), strict=False):
            if "qpool_viz" in new.get("metadata", {}):
                texts = [output["data"].get("text/plain", "") for output in (old, new)]
                changes += _changed_lines(*map(item.sanitize, texts))
                old["data"] = new["data"] = {"text/plain": ""}  # nbval still counts the outputs
        if changes:
            item.comparison_traceback = ["The result has changed (- saved, + now):", *changes]
            return False
        return bool(by_nbval(now, saved, *more, **named))

    item.compare_outputs = compare_outputs


def _without_progress(outputs: list[Output]) -> list[Output]:
    """Drop the blank that a progress bar leaves on a slow machine, and join the text it split."""
    from nbval.plugin import coalesce_streams

    return list(coalesce_streams([output for output in outputs if output.get("data") != BLANK]))


def _displays(outputs: list[Output]) -> list[Output]:
    return [output for output in outputs if "data" in output]


def _changed_lines(saved: str, now: str) -> list[str]:
    """List the lines that differ, each under the unindented line that heads it."""
    # Notebooks saved with the first release have a × where ceil mode dropped a window.
    old, new = ([line.rstrip(" ×") for line in text.splitlines()] for text in (saved, now))
    lines, heading = [], ""
    whole = list(difflib.unified_diff(old, new, n=len(old) + len(new)))
    for line in whole[3:]:  # after the diff's own header
        is_same, is_heading = line[0] == " ", line[1:2] != " "
        if is_heading:
            heading = line if is_same else ""
        if not is_same:
            lines += [heading, line] if heading else [line]
            heading = ""
    return [f"{line[0]} {line[1:]}" for line in lines]
