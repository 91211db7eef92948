"""Compare the dialects with whichever real runtimes are installed."""

import gzip
import json
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

from qpool_viz._dialects.catalogue import DIALECTS
from qpool_viz._dialects.dialect import choices_for
from qpool_viz._dialects.float32 import UNCERTAIN_TIES
from qpool_viz._files import write_file
from qpool_viz._progress import progress
from qpool_viz._tools.outputs.cases.generator import Generator
from qpool_viz._tools.outputs.cases.rows import Row, as_lists, from_row, mismatch, to_row
from qpool_viz.errors import NotModelled, PoolError, unknown, whole_number
from qpool_viz.quant import Array

from .children import Children, Crashed
from .engines import release
from .question import Question, Skipped
from .targets import RUNTIMES, TARGETS

VERDICTS = ("equal", "both refuse", "not modelled", "skipped", "differ")
_MISMATCHES_SHOWN = 3
_SHARES = {"average": 2, "max": 1, "adaptive": 1}


def verify(runtimes: list[str] | None, cases: int, seed: int, record: Path | None) -> bool:
    """Print one line for each dialect, and return whether all of them match."""
    cases, chosen = whole_number("cases", cases, least=1), _installed(runtimes)
    dialects = [name for name, target in TARGETS.items() if target.runtime in chosen]
    files = _new_files(record, dialects, seed) if record else {}
    print(f"{cases} cases for each dialect, seed {seed}")
    print(_line("dialect", "runtime", *VERDICTS))
    counts: dict[str, Counter[str]] = {}
    for dialect in dialects:
        if (needs := TARGETS[dialect].needs) and not find_spec(RUNTIMES[needs]):
            print(_line(dialect, "", 0, 0, 0, cases, 0), f"  skipped: it needs {needs}", sep="\n")
            counts[dialect] = Counter(skipped=cases)
            continue
        answers = ask(dialect, questions(dialect, cases, seed))
        rows = list(progress(dialect, "case", answers, total=cases))
        counts[dialect] = _report(dialect, rows)
        if record:
            _write(files[dialect], rows)
    total = sum(counts.values(), Counter[str]())
    print(_line("total", "", *(total[name] for name in VERDICTS)))
    if not total["equal"]:
        print("No output was found equal, so this is no pass.")
    if untested := [name for name in dialects if counts[name]["skipped"] == cases]:
        print(f"Every case was skipped for {', '.join(untested)}, so this is no pass.")
    return total["equal"] > 0 and not total["differ"] and not untested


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


def verdict(row: Row) -> str:
    if "skipped" in row:
        return "skipped"
    got = _refusal(row)
    if isinstance(got, NotModelled):
        return "not modelled"
    if mismatch(row):
        return "differ"
    return "both refuse" if got else "equal"


def _refusal(row: Row) -> PoolError | None:
    try:
        from_row(row).predict()
    except PoolError as error:
        return error
    return None


def _report(dialect: str, rows: list[Row]) -> Counter[str]:
    verdicts = [verdict(row) for row in rows]
    counts = Counter(verdicts)
    print(_line(dialect, rows[0]["recorded_on"], *(counts[name] for name in VERDICTS)), flush=True)
    for reason in sorted({row["skipped"] for row in rows if "skipped" in row}):
        print(f"  skipped: {reason}")
    wrong = [row for row, found in zip(rows, verdicts, strict=True) if found == "differ"]
    for row in wrong[:_MISMATCHES_SHOWN]:
        print(f"  {row['id']}: {row['dtype']} {row['layout']} {row['pool']}\n    {mismatch(row)}")
    return counts


def _line(dialect: str, runtime: str, *cells: object) -> str:
    columns = (f"{cell:>{len(name) + 2}}" for cell, name in zip(cells, VERDICTS, strict=True))
    return f"{dialect:<21}{runtime[:20]:<21}{''.join(columns)}"


def _installed(runtimes: list[str] | None) -> list[str]:
    present = [name for name, module in RUNTIMES.items() if find_spec(module)]
    for name in runtimes or ():
        if name not in RUNTIMES:
            raise unknown("runtime", name, RUNTIMES)
        if name not in present:
            raise PoolError(f"{name} is not installed: there is no module {RUNTIMES[name]}.")
    if not present:
        raise PoolError(f"No runtime is installed. Install one of: {', '.join(RUNTIMES)}.")
    return runtimes or present


def _new_files(folder: Path, dialects: list[str], seed: int) -> dict[str, Path]:
    files = {dialect: folder / f"{dialect}-s{seed}.jsonl.gz" for dialect in dialects}
    for path in filter(Path.exists, files.values()):
        raise PoolError(f"{path} exists already. Choose another seed or folder.")
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise PoolError(f"Cannot record into {folder}: {error.strerror}.") from error
    return files


def _write(path: Path, rows: list[Row]) -> None:
    lines = []
    for row in rows:
        found = verdict(row)
        if found == "not modelled":
            row = {"hazard": str(_refusal(row))} | row
        if found != "skipped":
            lines.append(json.dumps(row) + "\n")
    write_file(path, gzip.compress("".join(lines).encode()))
