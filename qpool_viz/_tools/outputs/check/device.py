"""Kernels on a device: write the cases as a C header, and read back what its harness prints."""

import json
import math
import re
import textwrap
import zlib
from collections.abc import Iterator, Sequence
from importlib.resources import files
from pathlib import Path
from string import Template

import numpy as np

from qpool_viz._tools.outputs.cases.rows import from_row, mismatch, to_row
from qpool_viz.errors import PoolError
from qpool_viz.quant import Array, Quant

from .suite import VECTOR_FORMAT, Outcome, Suite, Vector, make_suite

_C_TYPES = {"float32": "float", "float64": "double"}
_OPTIONS = re.compile(r"qpool-viz options: (\{.*\})")
_CHECKSUM = re.compile(r"qpool-viz vectors ([0-9a-f]{8})\b")
_ID = re.compile(r"(?:max-|adaptive-)?(?:u?int|float)\d+-\dd-\d{4}")
_ANSWER = re.compile(r"[\s:]*(?:skipped|(?P<shape>\d+(?:x\d+)*)?\s*\[(?P<values>[^\[\]]*)\])")


def checksum(vectors: Sequence[Vector]) -> str:
    """Sum up the cases, so that results are never judged against another set's answers."""
    rows = (to_row(vector.case) | {"dialect": ""} for vector in vectors)
    return f"{zlib.crc32(json.dumps(list(rows)).encode()):08x}"


def c_header(suite: Suite) -> str:
    vectors, dtype = suite.vectors, suite.dtype.name
    inputs, outputs = [v.case.x for v in vectors], [v.expected.output for v in vectors]
    starts = (np.cumsum([0, *(a.size for a in arrays[:-1])]) for arrays in (inputs, outputs))
    cases = [
        f'    {{"{vector.id}", {at}, {out_at}, {_c_layer(vector)}}},'
        for vector, at, out_at in zip(vectors, *starts, strict=True)
    ]
    # A faulty kernel may go one step too far on each axis, and should not crash the harness.
    room = [
        max(array.size * (1 + suite.rank) + 8 for array in arrays) for arrays in (inputs, outputs)
    ]
    sizes = {a: f"output_size[{i}]" for i, a in enumerate(suite.layout.spatial_letters)}
    sizes |= {"N": "batch", "C": "channels"}
    template = Template((files(__package__) / "harness.h").read_text(encoding="utf-8"))
    return template.substitute(
        options=json.dumps(suite.options),
        checksum=checksum(vectors),
        type=_C_TYPES.get(dtype, f"{dtype}_t"),
        format={"float32": "%.9g", "float64": "%.17g"}.get(dtype, "%d"),
        printed="double" if dtype in _C_TYPES else "int",
        rank=suite.rank,
        layout=suite.layout.letters,
        shape=", ".join(f"layer.{sizes[letter]}" for letter in suite.layout.letters),
        axes=len(suite.layout.letters),
        input_room=room[0],
        output_room=room[1],
        inputs=_c_values(inputs),
        outputs=_c_values(outputs),
        cases="\n".join(cases),
    )


def _c_layer(vector: Vector) -> str:
    case, axes = vector.case, vector.expected.plan.axes
    layer, plain = case.layer, Quant(1.0, 0)
    # The settings are those of the case as given, even where the dialect ignores one.
    settings = (
        layer.settings if layer.kind != "adaptive" else [(a.size, 0, 0, 0, (0, 0)) for a in axes]
    )
    sizes, kernel, stride, dilation, padding = zip(*settings, strict=True)
    lists = sizes, [a.outputs for a in axes], kernel, stride, dilation, *zip(*padding, strict=True)
    fields: list[object] = [layer.layout.size("N"), layer.layout.size("C")]
    fields += ["{" + ", ".join(map(str, entries)) + "}" for entries in lists]
    fields += [int(layer.ceil_mode), int(layer.count_include_pad), layer.divisor_override or 0]
    for quant in (case.quant or plain, case.out_quant or plain):
        fields += [f"{np.float32(quant.scale)!s}f", quant.zero_point]
    return "{" + ", ".join(map(str, fields)) + "}"


def _c_values(arrays: list[Array]) -> str:
    values = np.concatenate([array.ravel() for array in arrays])
    suffix = "f" * (values.dtype == np.float32)
    text = ", ".join("NAN" if value == "nan" else value + suffix for value in values.astype(str))
    return textwrap.fill(text, 100, initial_indent="    ", subsequent_indent="    ")


def read_vectors(path: Path) -> list[Vector]:
    """Read JSON Lines, or make the cases of a header again from the options that it states."""
    text = path.read_text(encoding="utf-8-sig", errors="replace")
    if options := _OPTIONS.search(text):
        vectors = make_suite(**json.loads(options[1])).vectors
        if f"qpool-viz vectors {checksum(vectors)}" not in text:
            raise PoolError(f"{path} was edited, or is from another release. Write it again.")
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
        got = _read_output(rest, by_id[name], where)
        if name in outcomes and _written(got) != _written(outcomes[name].got):
            raise PoolError(
                f"{where}: {name} has another result on line {lines[name]}. Keep only one run."
            )
        outcomes[name], lines[name] = Outcome(by_id[name], tolerance, got), number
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


def _written(output: Array | None) -> str:
    return "" if output is None else str(output.tolist())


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
