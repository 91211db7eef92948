"""Collect a runtime's answers from a child process, so that a crash costs only one case."""

import json
import os
import subprocess
import sys

from qpool_viz._analysis.cases.case import Row
from qpool_viz._analysis.cases.generator import Generator
from qpool_viz._core.errors import PoolError

from .targets import TARGETS

_ENVIRONMENT = {"ORT_DISABLE_TELEMETRY": "1", "OMP_NUM_THREADS": "1", "TVM_NUM_THREADS": "1"}
_BATCH = 500  # bounds what is sent again after a crash


def questions(dialect: str, cases: int, seed: int) -> list[Row]:
    """Draw cases. Each depends only on its id."""
    ids = (f"{dialect}-s{seed}-{index:04}" for index in range(cases))
    menu = TARGETS[dialect].menu
    return [{"id": name, **Generator(name).case(menu).to_row(), "dialect": dialect} for name in ids]


def ask(dialect: str, rows: list[Row]) -> list[Row]:
    """Return the rows with the real runtime's answers."""
    answered: list[Row] = []
    while waiting := rows[len(answered) :][:_BATCH]:
        answers = _answers(dialect, waiting)
        answered += [row | answer for row, answer in zip(waiting, answers, strict=False)]
    return answered


def _answers(dialect: str, rows: list[Row]) -> list[Row]:
    """Answer the rows up to and including the first that crashes the runtime."""
    child = subprocess.run(
        [sys.executable, "-m", "qpool_viz._verify.worker", dialect],
        input="".join(json.dumps(row) + "\n" for row in rows),
        env={**os.environ, **_ENVIRONMENT, **TARGETS[dialect].environment},
        capture_output=True,
        text=True,
        errors="replace",
    )
    if not child.stdout:
        reason = child.stderr.strip().rpartition("\n")[2]
        raise PoolError(f"{TARGETS[dialect].runtime} did not start: {reason}")
    version, *answers = map(json.loads, child.stdout.splitlines())
    if len(answers) < len(rows):
        answers.append({"hazard": f"crashed with exit status {child.returncode}"})
    return [version | answer for answer in answers]
