"""Read the recorded answers of the real runtimes."""

import gzip
import json
from functools import cache
from pathlib import Path

import numpy as np

import qpool_viz as qv

DATA = Path(__file__).parent / "data"
RECORDED = sorted(path.name.removesuffix(".jsonl.gz") for path in DATA.glob("recordings/*.gz"))
REPORTS = {
    row["id"]: row for row in map(json.loads, (DATA / "reports.jsonl").read_text().splitlines())
}


@cache
def rows_of(name):
    with gzip.open(DATA / "recordings" / f"{name}.jsonl.gz") as lines:
        return [json.loads(line) for line in lines]


def arguments(row):
    """Return x, pool, quant and out_quant."""
    quants = (row[key] and qv.Quant(**row[key]) for key in ("quant", "out_quant"))
    return np.array(row["input"], row["dtype"]), qv.Pool(**row["pool"]), *quants


def recorded_output(row):
    return np.array(row["output"], row["dtype"])


def has_plain_output(row):
    return "output" in row and "hazard" not in row


def mismatch(row):
    """Say how the dialect misses a recording, or return None."""
    try:
        x, *settings = arguments(row)
        got = qv.avg_pool(x, *settings, dialect=row["dialect"], layout=row["layout"])
    except qv.PoolError as error:
        as_recorded = "refused" in row and not isinstance(error, qv.NotModelled)
        return None if as_recorded or "hazard" in row else repr(error)
    if "output" not in row:
        return f"gave an output where the runtime gave none: {row.get('refused')}"
    want = np.array(row["output"], float)
    if got.shape != want.shape:
        return f"shape {got.shape}, recorded {want.shape}"
    close = 0 if row["quant"] else 1e-5
    if not np.allclose(got, want, close, close * np.nanmax(np.abs(x, dtype=float)), equal_nan=True):
        return f"gave {got.tolist()}, recorded {want.tolist()}"
    return None
