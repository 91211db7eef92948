"""Read the recorded answers of the real runtimes."""

import gzip
import json
from functools import cache
from pathlib import Path

import numpy as np

from qpool_viz._tools.outputs.cases.rows import from_row
from qpool_viz._tools.outputs.cases.rows import mismatch as mismatch

DATA = Path(__file__).parent / "data"
RECORDED = sorted(path.name.removesuffix(".jsonl.gz") for path in DATA.glob("recordings/*.gz"))
REPORTS = {
    row["id"]: row for row in map(json.loads, (DATA / "reports.jsonl").read_text().splitlines())
}


@cache
def read_rows(path):
    with gzip.open(path) as lines:
        return [json.loads(line) for line in lines]


def rows_of(name):
    """Read a dialect's average pools, or with a name such as "max/tosa" another file."""
    return read_rows(DATA / "recordings" / f"{name}.jsonl.gz")


def arguments(row):
    case = from_row(row)
    return case.x, case.pool, case.quant, case.out_quant


def recorded_output(row):
    return np.array(row["output"], row["dtype"])


def has_plain_output(row):
    return "output" in row and "hazard" not in row
