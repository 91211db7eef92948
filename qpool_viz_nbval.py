"""A pytest plugin that makes `pytest --nbval` judge qpool_viz's results by what they hold.

Each result has a text, a picture, and a fingerprint of all its numbers, which
qpool_viz/_fingerprint.py describes. nbval would compare the picture's HTML, so a changed number
would give a diff of CSS, and a new look would fail every saved notebook. This compares the text and
the fingerprint instead. Other outputs, such as a pandas table, are compared as usual.

pytest loads this in every project, before any conftest.py. So it stands outside the package, and
imports only the standard library.
"""

import difflib
import re
import sys
import warnings
from typing import Any

Output = dict[str, Any]

_FINGERPRINT = "qpool_viz_fingerprint"
_PROGRESS = {"text/latex": ""}  # what a progress bar leaves behind
_DECIMAL = re.compile(r"(\d+\.\d+(?:e[-+]\d+)?)")
# Notebooks that were saved with 0.1 have no fingerprint, and lack these lines.
_NEWER_LINES = re.compile(r"\n(Shown here: |Largest case|  float32 ).*")
_ONLY_TEXT = (
    "This notebook was saved with qpool_viz 0.1, so only the text of its results was compared. "
    "Run and save it again to test the whole results."
)
_TOO_LARGE = (
    "The outputs were not compared, since the pool is too large or fails outside the picture. "
    "Show a smaller one, or begin the cell with # NBVAL_IGNORE_OUTPUT."
)


def pytest_itemcollected(item: Any) -> None:
    nbval = sys.modules.get("nbval.plugin")
    if nbval is None or not isinstance(item, nbval.IPyNbCell):
        return
    by_nbval = item.compare_outputs

    def without_progress(outputs: list[Output]) -> list[Output]:
        """Drop the blank that a bar leaves on a slow machine, and join the text that it split."""
        kept = [output for output in outputs if output.get("data") != _PROGRESS]
        return list(nbval.coalesce_streams(kept))

    def compare_outputs(now: list[Output], saved: list[Output], *more: Any, **named: Any) -> bool:
        now, saved = without_progress(now), without_progress(saved)
        if not any(_NEWER_LINES.search(output["text"]) for output in _streams(saved)):
            for output in _streams(now):  # a result that the cell prints
                output["text"] = _NEWER_LINES.sub("", output["text"])
        changes = []
        for old, new in zip(_displays(saved), _displays(now), strict=False):
            if "qpool_viz" in new.get("metadata", {}):
                changes += _changes(old, new, item.sanitize)
                old["data"] = new["data"] = {"text/plain": ""}  # nbval still counts the outputs
        if changes:
            item.comparison_traceback = changes
            return False
        return bool(by_nbval(now, saved, *more, **named))

    item.compare_outputs = compare_outputs


def _displays(outputs: list[Output]) -> list[Output]:
    return [output for output in outputs if "data" in output]


def _streams(outputs: list[Output]) -> list[Output]:
    return [output for output in outputs if "text" in output]


def _changes(old: Output, new: Output, sanitize: Any) -> list[str]:
    """Say how a result differs from the saved one."""
    old_text, new_text = (sanitize(each["data"].get("text/plain", "")) for each in (old, new))
    saved = old.get("metadata", {}).get(_FINGERPRINT)
    now = new["metadata"].get(_FINGERPRINT, {})
    report = []
    if saved is None:
        warnings.warn(_ONLY_TEXT, stacklevel=1)
        old_text, new_text = (_NEWER_LINES.sub("", text) for text in (old_text, new_text))
    elif kinds := [kind for kind in saved if not _same(saved[kind], now.get(kind, []))]:
        report.append(f"What changed in the whole result: {', '.join(kinds)}.")
    elif "not compared" in saved | now:
        report.append(_TOO_LARGE)
    elif _has_floats(saved) and _same_but_for_last_digits(old_text, new_text):
        return []
    if lines := _changed_lines(old_text, new_text):
        report += ["The result has changed (- saved, + now):", *lines]
    return report


def _same(saved: list[str], now: list[str]) -> bool:
    return len(saved) == len(now) and all(map(_same_entry, saved, now))


def _same_entry(saved: str, now: str) -> bool:
    (old_hash, *old), (new_hash, *new) = saved.split(), now.split()
    if old_hash != new_hash or len(old) != len(new):
        return False
    gaps = [abs(float(a) - float(b)) for a, b in zip(old[1:], new[1:], strict=True)]
    return all(gap <= float(old[0]) for gap in gaps)


def _has_floats(fingerprint: dict[str, list[str]]) -> bool:
    return any(" " in entry for entries in fingerprint.values() for entry in entries)


def _same_but_for_last_digits(saved: str, now: str) -> bool:
    """A float's last bit can decide whether 12.125 is printed as 12.12 or as 12.13."""
    old, new = (_DECIMAL.split(" ".join(text.split())) for text in (saved, now))
    if old[::2] != new[::2]:
        return False
    numbers = zip(map(float, old[1::2]), map(float, new[1::2]), strict=True)
    return all(abs(a - b) <= 1.001e-3 * max(a, b) for a, b in numbers)  # a cell shows four digits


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
