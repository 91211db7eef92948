"""The one JSON form of a case, which recordings and test vectors share."""

from typing import Any

import numpy as np

from qpool_viz._dialects.case import Case
from qpool_viz._dialects.catalogue import IDEAL
from qpool_viz.errors import NotModelled, PoolError
from qpool_viz.pools import POOL_KINDS, settings_of
from qpool_viz.quant import Array, Quant

Row = dict[str, Any]


def from_row(row: Row) -> Case:
    pool = POOL_KINDS[row.get("kind", "average")](**row["pool"])
    quant, out_quant = (row[key] and Quant(**row[key]) for key in ("quant", "out_quant"))
    x = np.array(row["input"], row["dtype"])
    return Case.read(x, pool, quant, out_quant, row.get("dialect", IDEAL), row["layout"])


def to_row(case: Case) -> Row:
    """Return the fields that ask the question. An average pool needs no `kind`."""
    return {
        "dialect": case.dialect.name,
        **({} if case.layer.kind == "average" else {"kind": case.layer.kind}),
        "layout": case.layout,
        "dtype": case.x.dtype.name,
        "shape": case.x.shape,
        "input": as_lists(case.x),
        "pool": settings_of(case.pool),
        "quant": case.quant and vars(case.quant),
        "out_quant": case.out_quant and vars(case.out_quant),
    }


def as_lists(values: Array) -> Any:
    """Return nested lists, with None for NaN."""
    return np.where(np.isnan(values), np.array(None), values).tolist()


def mismatch(row: Row) -> str | None:
    """Say how a row's dialect misses its recorded answer, or return None if it matches."""
    try:
        predicted = from_row(row).predict()
    except PoolError as error:
        as_recorded = "refused" in row and not isinstance(error, NotModelled)
        return None if as_recorded or "hazard" in row else repr(error)
    if "output" not in row:
        reason = row.get("refused") or row.get("hazard")
        return f"gave an output where the runtime gave none: {reason}"
    got, recorded = predicted.output, np.array(row["output"], float)
    if got.shape != recorded.shape:
        return f"shape {got.shape}, recorded {recorded.shape}"
    difference = predicted.difference(recorded, row.get("tolerance", 0))
    if (at := difference.first) is None:
        return None
    count = f"{difference.count} of {got.size} differ"
    return f"gave {got[at]:g} at {at}, recorded {recorded[at]:g}; {count}"
