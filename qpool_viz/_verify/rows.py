"""The row format of the recordings, and what it means to match a row."""

from typing import Any

import numpy as np

from qpool_viz._api import avg_pool
from qpool_viz._core.errors import NotModelled, PoolError
from qpool_viz._core.inputs import Array
from qpool_viz._core.matching import differing, slack_for
from qpool_viz._core.pool import Pool
from qpool_viz._core.quant import Quant

Row = dict[str, Any]


def as_lists(values: Array) -> Any:
    """Return nested lists, with None for NaN."""
    return np.where(np.isnan(values), np.array(None), values).tolist()


def arguments(row: Row) -> tuple[Array, Pool, Quant | None, Quant | None]:
    """Return x, pool, quant and out_quant."""
    quant, out_quant = (row[key] and Quant(**row[key]) for key in ("quant", "out_quant"))
    return np.array(row["input"], row["dtype"]), Pool(**row["pool"]), quant, out_quant


def predict(row: Row) -> Array | PoolError:
    """Return the dialect's output for a row, or the error that it raises."""
    try:
        return avg_pool(*arguments(row), dialect=row["dialect"], layout=row["layout"])
    except PoolError as error:
        return error


def mismatch(row: Row) -> str | None:
    """Say how the dialect misses a recording, or return None."""
    got = predict(row)
    if isinstance(got, PoolError):
        as_recorded = "refused" in row and not isinstance(got, NotModelled)
        return None if as_recorded or "hazard" in row else repr(got)
    if "output" not in row:
        reason = row.get("refused") or row.get("hazard")
        return f"gave an output where the runtime gave none: {reason}"
    want = np.array(row["output"], float)
    if got.shape != want.shape:
        return f"shape {got.shape}, recorded {want.shape}"
    wrong = np.argwhere(differing(got, want, slack_for(arguments(row)[0])))
    if not wrong.size:
        return None
    at = tuple(wrong[0].tolist())
    return f"gave {got[at]:g} at {at}, recorded {want[at]:g}; {len(wrong)} of {got.size} differ"
