"""The one progress bar. It appears once work has taken a few seconds, and leaves nothing behind."""

import io
import sys
from collections.abc import Iterable
from typing import Any

from tqdm import tqdm

DELAY = 3  # seconds
BLANK = {"text/latex": ""}  # an output that takes no room on the page


class _Bar(tqdm):  # type: ignore[misc]
    monitor_interval = 0  # a browser cannot start tqdm's monitor thread, and it would warn


class _CellOutput(io.StringIO):
    """Text on stderr would be saved with a notebook, and then fail its test on a faster machine.

    So the bar is drawn by updates to a blank output. nbval ignores updates, and our pytest plugin
    drops the blank.
    """

    _handle: Any = None

    def write(self, text: str) -> int:
        bar = text.strip()
        if bar:
            display = sys.modules["IPython.display"].display
            self._handle = self._handle or display(BLANK, raw=True, display_id=True)
            self._handle.update({"text/plain": bar}, raw=True)
        elif self._handle:
            self._handle.update(BLANK, raw=True)
        return len(text)


def progress(label: str, unit: str, items: Iterable[Any] | None = None, **options: Any) -> Any:
    """Return a tqdm over `items`, or without them one to `update`."""
    ipython = sys.modules.get("IPython")
    if ipython and hasattr(ipython.get_ipython(), "kernel"):
        options |= {"file": _CellOutput(), "position": 0, "ascii": False, "mininterval": 1}
    return _Bar(items, label, unit=unit, delay=DELAY, leave=False, miniters=1, **options)
