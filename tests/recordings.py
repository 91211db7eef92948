"""Read the recorded answers of the real runtimes."""

import gzip
import json
from functools import cache
from pathlib import Path

import numpy as np

from qpool_viz._analysis.cases.case import Case
from qpool_viz._analysis.cases.case import mismatch as mismatch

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
    case = Case.from_row(row)
    return case.x, case.pool, case.quant, case.out_quant


def recorded_output(row):
    return np.array(row["output"], row["dtype"])


def has_plain_output(row):
    return "output" in row and "hazard" not in row
