"""Kernels on a device: read the test vectors, and the log of a kernel's answers to them."""

import json
import math
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from qpool_viz._tools.outputs.cases.rows import from_row, mismatch
from qpool_viz.errors import PoolError
from qpool_viz.quant import Array

from .header import OPTIONS, checksum, read_header
from .suite import VECTOR_FORMAT, Outcome, Vector

_CHECKSUM = re.compile(r"qpool-viz vectors ([0-9a-f]{8})\b")
_ID = re.compile(r"(?:max-|adaptive-)?(?:u?int|float)\d+-\dd-\d{4}")
_ANSWER = re.compile(r"[\s:]*(?:skipped|(?P<shape>\d+(?:x\d+)*)?\s*\[(?P<values>[^\[\]]*)\])")
_STRAY_WRITE = re.compile(r"[\s:]*wrote outside its output, at index -?\d+")


def read_vectors(path: Path) -> list[Vector]:
    """Read JSON Lines or a C header."""
    text = path.read_text(encoding="utf-8-sig", errors="replace")
    if options := OPTIONS.search(text):
        edited = PoolError(f"{path} was edited or cut off. Write it again.")
        try:
            vectors = read_header(text, json.loads(options[1]))
        except (ValueError, KeyError, TypeError, OverflowError) as error:
            raise edited from error
        if f"qpool-viz vectors {checksum(vectors)}" not in text:
            raise edited
        return vectors
    lines = [(number, line) for number, line in enumerate(text.split("\n"), 1) if line.strip()]
    if not lines:
        raise PoolError(f"{path} is empty. Write the cases with `qpool-viz vectors`.")
    return [_read_vector(line, f"{path}, line {number}") for number, line in lines]


def _read_vector(line: str, where: str) -> Vector:
    try:
        row = json.loads(line)
        if row["format"] != VECTOR_FORMAT:
            raise PoolError(f"it has format {row['format']!r}, not {VECTOR_FORMAT}")
        if problem := mismatch(row):
            raise PoolError(f"its output is not that of {row['dialect']}, which {problem}")
        case = from_row(row).replace(aim=row["aim"])
        return Vector(case, case.predict(), row["id"])
    except PoolError as error:
        raise PoolError(f"{where}: {error}. Write the file again.") from None
    except (ValueError, KeyError, TypeError):
        raise PoolError(
            f"{where} is no test vector: {line.strip()[:40]!r}. The first file must be one that "
            "`qpool-viz vectors` wrote, in UTF-8, and the results come second."
        ) from None


def read_results(path: Path, vectors: Sequence[Vector], tolerance: float) -> list[Outcome]:
    """Read a log. Lines without a case's id, and text before an id, are no part of the results."""
    by_id, outcomes, lines = {v.id: v for v in vectors}, dict[str, Outcome](), dict[str, int]()
    for number, name, rest in _result_lines(path, checksum(vectors)):
        where = f"{path}, line {number}"
        if name not in by_id:
            raise PoolError(f"{where}: the vectors have no case {name}. Are they the right file?")
        if stray := _STRAY_WRITE.match(rest):
            error = BufferError(f"the kernel {stray[0].lstrip(': ')}")
            outcome = Outcome(by_id[name], tolerance, error=error)
        else:
            outcome = Outcome(by_id[name], tolerance, _read_output(rest, by_id[name], where))
        if name in outcomes and _written(outcome) != _written(outcomes[name]):
            raise PoolError(
                f"{where}: {name} has another result on line {lines[name]}. Keep only one run."
            )
        outcomes[name], lines[name] = outcome, number
    if not outcomes:
        raise PoolError(
            f"{path} holds no results. They are lines of UTF-8 text, as in {vectors[0].id} [1, 2]"
        )
    if missing := [name for name in by_id if name not in outcomes]:
        raise PoolError(
            f"{path} has no result for {len(missing)} of {len(vectors)} cases, starting with "
            f"{missing[0]}; its last result is on line {max(lines.values())}. The kernel may have "
            f"crashed there, or the log was cut. To leave a case out, print: {missing[0]} skipped"
        )
    return [outcomes[name] for name in by_id]


def _written(outcome: Outcome) -> str:
    return str(outcome.error if outcome.got is None else outcome.got.tolist())


def _result_lines(path: Path, wanted: str) -> Iterator[tuple[int, str, str]]:
    with path.open(encoding="utf-8", errors="replace", newline="\n") as log:
        for number, line in enumerate(log, 1):
            if (stated := _CHECKSUM.search(line)) and stated[1] != wanted:
                raise PoolError(
                    f"{path}, line {number}: the device ran other vectors ({stated[1]}, not "
                    f"{wanted}). Pass the header that it was built with."
                )
            yield from ((number, found[0], line[found.end() :]) for found in _ID.finditer(line))


def _read_output(text: str, vector: Vector, where: str) -> Array | None:
    if not (answer := _ANSWER.match(text)):
        raise PoolError(
            f"{where}: after {vector.id}, expected 'skipped' or a flat list such as [1, 2], got "
            f"{text.strip()[:40]!r}. Was the line cut or wrapped?"
        )
    if answer["values"] is None:
        return None
    stated, has_codes = answer["shape"], vector.case.quant is not None
    shape = tuple(map(int, stated.split("x"))) if stated else vector.expected.plan.shape
    values = []
    for word in answer["values"].replace(",", " ").split():
        try:
            values.append(int(word) if has_codes else float(word.partition("(")[0]))  # -nan(ind)
        except ValueError:
            kind = "a code" if has_codes else "a number"
            raise PoolError(
                f"{where}: {word[:20]!r} is not {kind}. Capture the log again."
            ) from None
    if len(values) != math.prod(shape):
        raise PoolError(
            f"{where}: {vector.id} has {len(values)} values, but its shape {shape} needs "
            f"{math.prod(shape)}. Capture the log again, or print the kernel's own shape."
        )
    dtype = vector.case.x.dtype
    if has_codes and (
        odd := [v for v in values if not np.iinfo(dtype).min <= v <= np.iinfo(dtype).max]
    ):
        raise PoolError(f"{where}: {odd[0]} is no {dtype} code. Print each value as {dtype}.")
    with np.errstate(over="ignore"):
        return np.array(values, dtype).reshape(shape)
