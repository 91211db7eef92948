"""The one progress bar. It appears on stderr once work has taken a few seconds."""

from collections.abc import Iterable
from typing import Any

from tqdm import tqdm

DELAY = 3  # seconds


class _Bar(tqdm):  # type: ignore[misc]
    monitor_interval = 0  # a browser cannot start tqdm's monitor thread, and it would warn


def progress(label: str, unit: str, items: Iterable[Any] | None = None, **options: Any) -> Any:
    """Return a tqdm over `items`, or without them one to `update`."""
    return _Bar(items, label, unit=unit, delay=DELAY, leave=False, miniters=1, **options)
