"""Collect a runtime's answers from a child process, so that a crash costs only one case."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from importlib import import_module

from qpool_viz._dialects.catalogue import DIALECTS
from qpool_viz._dialects.dialect import choices_for
from qpool_viz._dialects.float32 import UNCERTAIN_TIES
from qpool_viz._tools.outputs.cases.generator import Generator
from qpool_viz._tools.outputs.cases.rows import Row, as_lists, from_row, to_row
from qpool_viz.errors import PoolError
from qpool_viz.quant import Array

from .children import Children, Crashed
from .engines import release
from .question import Question, Skipped
from .targets import RUNTIMES, TARGETS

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
    target = TARGETS[dialect]
    with Children(target.environment) as children:
        try:
            version = {"recorded_on": children.call(dialect, _load, dialect)}
        except Crashed:
            raise PoolError(f"{target.runtime} did not start: {children.last_error()}") from None
        for row in rows:
            try:
                answer = children.call(dialect, _answer, dialect, row)
            except Crashed as crash:
                answer = {"hazard": str(crash)}
            yield row | version | answer


def _adapter(dialect: str) -> Callable[[Question], Array]:
    module, function = TARGETS[dialect].adapter.split(".")
    adapter: Callable[[Question], Array] = getattr(
        import_module(f"{__package__}.adapters.{module}"), function
    )
    return adapter


def _load(dialect: str) -> str:
    """Import a runtime and its adapter, and name the release."""
    runtime = TARGETS[dialect].runtime
    import_module(RUNTIMES[runtime])
    _adapter(dialect)
    return f"{runtime} {release(runtime)}"


def _answer(dialect: str, row: Row) -> Row:
    case, adapter = from_row(row), _adapter(dialect)
    try:
        planes = adapter(Question.of(case.x, case.layer, case.dialect))
    except (Skipped, ImportError) as reason:
        return {"skipped": str(reason)}
    except Exception as error:  # each runtime refuses with types of its own
        return {"refused": " ".join(f"{type(error).__name__}: {error}".split())[:300]}
    if not planes.size:
        return {"output": [], "hazard": "empty output"}
    return {"output": as_lists(case.layer.layout.from_planes(planes))}
