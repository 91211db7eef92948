"""The child process: it reads rows on stdin, and writes one answer for each on stdout."""

import importlib
import json
import os
import sys
from collections.abc import Callable

from qpool_viz._tools.outputs.cases.rows import Row, as_lists, from_row
from qpool_viz.quant import Array

from .question import Question, Skipped
from .targets import TARGETS


def answer(row: Row, adapter: Callable[[Question], Array]) -> Row:
    case = from_row(row)
    try:
        planes = adapter(Question.of(case.x, case.layer, case.dialect))
    except Skipped as reason:
        return {"skipped": str(reason)}
    except Exception as error:  # each runtime refuses with types of its own
        return {"refused": " ".join(f"{type(error).__name__}: {error}".split())[:300]}
    if not planes.size:
        return {"output": [], "hazard": "empty output"}
    return {"output": as_lists(case.layer.layout.from_planes(planes))}


def main(dialect: str) -> None:
    # Runtimes print from native code, so the answers get stdout to themselves.
    answers = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)
    target = TARGETS[dialect]
    name, function = target.adapter.split(".")
    module = importlib.import_module(f"qpool_viz._tools.live.adapters.{name}")
    print(json.dumps({"recorded_on": f"{target.runtime} {module.VERSION}"}), file=answers)
    for line in sys.stdin:
        print(json.dumps(answer(json.loads(line), getattr(module, function))), file=answers)


if __name__ == "__main__":
    main(sys.argv[1])
