"""Collect a runtime's answers from a child process, so that a crash costs only one case."""

import contextlib
import json
import os
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain
from tempfile import TemporaryFile
from typing import IO

from qpool_viz._dialects.catalogue import DIALECTS
from qpool_viz._dialects.dialect import choices_for
from qpool_viz._dialects.float32 import UNCERTAIN_TIES
from qpool_viz._tools.outputs.cases.generator import Generator
from qpool_viz._tools.outputs.cases.rows import Row, to_row
from qpool_viz.errors import PoolError

from .children import ENVIRONMENT
from .targets import TARGETS

_SHARES = {"average": 2, "max": 1, "adaptive": 1}


def questions(name: str, cases: int, seed: int) -> list[Row]:
    """Draw cases of every kind that the dialect covers. Each depends only on its id."""
    dialect, rows = DIALECTS[name], []
    kinds = tuple(kind for kind in dialect.kinds for _ in range(_SHARES[kind]))
    menu = replace(TARGETS[name].menu, kinds=kinds)
    for index in range(cases):
        row: Row = {"id": f"{name}-s{seed}-{index:04}"}
        case = Generator(row["id"]).case(menu).replace(dialect=dialect)
        if UNCERTAIN_TIES in choices_for(dialect, case.layer)["note"]:
            row["tolerance"] = 1
        rows.append(row | to_row(case))
    return rows


def ask(dialect: str, rows: list[Row]) -> Iterator[Row]:
    """Yield the rows with the real runtime's answers."""
    waiting = iter(rows)
    with TemporaryFile("w+", errors="replace") as log:
        for row in waiting:
            # Each child answers rows until there are no more, or until one crashes it.
            with _start(dialect, log) as child:
                if (version := _reply(child)) is None:
                    log.seek(0)
                    reason = log.read().strip().rpartition("\n")[2]
                    raise PoolError(f"{TARGETS[dialect].runtime} did not start: {reason}")
                for asked in chain([row], waiting):
                    _send(child, asked)
                    if (answer := _reply(child)) is None:
                        crash = {"hazard": f"crashed with exit status {child.wait()}"}
                        yield asked | version | crash
                        break
                    yield asked | version | answer


def _start(dialect: str, log: IO[str]) -> subprocess.Popen[str]:
    return subprocess.Popen(
        [sys.executable, "-m", "qpool_viz._tools.live.worker", dialect],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=log,
        env={**os.environ, **ENVIRONMENT, **TARGETS[dialect].environment},
        text=True,
    )


def _send(child: subprocess.Popen[str], row: Row) -> None:
    assert child.stdin
    try:
        print(json.dumps(row), file=child.stdin, flush=True)
    except OSError:  # the child is dead, which the missing reply will show
        with contextlib.suppress(OSError):
            child.stdin.close()


def _reply(child: subprocess.Popen[str]) -> Row | None:
    assert child.stdout
    line = child.stdout.readline()
    return json.loads(line) if line.endswith("\n") else None
