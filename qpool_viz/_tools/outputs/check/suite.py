"""The conformance cases for one dialect, type and layout, and what a kernel gave for each."""

import dataclasses
import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from qpool_viz._dialects.case import Case
from qpool_viz._dialects.catalogue import DIALECTS, find_dialect
from qpool_viz._dialects.dialect import Dialect
from qpool_viz._engine.difference import Prediction
from qpool_viz._engine.layer import Layout, read_layout
from qpool_viz._engine.precision import Precision, to_half
from qpool_viz._tools.outputs.cases.edges import edge_cases
from qpool_viz._tools.outputs.cases.large import large_cases
from qpool_viz._tools.outputs.cases.rows import as_lists, to_row
from qpool_viz._tools.outputs.diagnose.evidence import Evidence
from qpool_viz.errors import PoolError, unknown, whole_number
from qpool_viz.pools import POOL_KINDS, Pool
from qpool_viz.quant import VALUE_TYPES, Array, as_output

VECTOR_FORMAT = 1
Kernel = Callable[[Array, Any, Any, Any], ArrayLike]


@dataclass(frozen=True, eq=False)
class Vector:
    """A case in the kernel's layout, with its answer."""

    case: Case
    expected: Prediction
    id: str = ""  # of a case that is in the files
    half: str = ""  # "float16" if the kernel gets that type, in place of the case's float32

    @property
    def x(self) -> Array:
        return self.case.x.astype(self.half or self.case.x.dtype)


@dataclass(frozen=True, eq=False)
class Outcome:
    """With neither `got` nor `error`, the kernel skipped the case."""

    vector: Vector
    tolerance: float
    got: Array | None = None
    error: Exception | None = None

    @cached_property
    def verdict(self) -> str:
        """This is "passed", "skipped", "wrong", or the name of an exception."""
        if self.got is None:
            return "skipped" if self.error is None else type(self.error).__name__
        gap, precision = self.tolerance, Precision(self.vector.half)
        differs = self.vector.expected.difference(self.got, gap, reals=gap, precision=precision)
        return "wrong" if differs else "passed"

    @cached_property
    def evidence(self) -> Evidence:
        assert self.got is not None
        return Evidence(self.vector.case, self.got, self.tolerance, Precision(self.vector.half))


Rerun = Callable[[Case], Outcome | None]  # runs the kernel on a case, if the dialect answers it


def attempt(fn: Kernel, vector: Vector, tolerance: float) -> Outcome:
    case = vector.case
    try:
        result = fn(vector.x, case.pool, case.quant, case.out_quant)
        return Outcome(vector, tolerance, as_output(result, case.out_quant, "result").copy())
    except NotImplementedError:
        return Outcome(vector, tolerance)
    except Exception as error:
        return Outcome(vector, tolerance, error=error)


class Suite:
    def __init__(self, dialect: Dialect, dtype: np.dtype[Any], layout: Layout, kind: str) -> None:
        self.dialect, self.dtype, self.layout, self.kind = dialect, dtype, layout, kind
        self.rank = len(layout.spatial)
        self.options = {"dialect": dialect.name, "dtype": dtype.name, "rank": self.rank}
        self.options |= {"layout": layout.letters, "kind": kind}
        self.vectors = self._numbered(edge_cases(dtype, self.rank, kind), first=0)
        if not self.vectors:
            raise PoolError(
                f"{dialect.label} answers no case in {dtype} with layout {layout.letters} for "
                f"{kind} pools. Choose another dtype, rank, layout or kind."
            )

    @cached_property
    def large_vectors(self) -> list[Vector]:
        cases = large_cases(self.dtype, self.rank, self.kind)
        return self._numbered(cases, first=len(self.vectors))

    def _numbered(self, cases: list[Case], first: int) -> list[Vector]:
        name = f"{self.kind}-{self.dtype}-{self.rank}d".removeprefix("average-")
        answered = enumerate(filter(None, map(self.answer, cases)), first)
        return [dataclasses.replace(vector, id=f"{name}-{n:04}") for n, vector in answered]

    def answer(self, case: Case) -> Vector | None:
        """Add the expected output, unless the dialect gives none."""
        case = case.with_planes(case.planes, self.layout.letters).replace(dialect=self.dialect)
        if half := "float16" * (self.dtype == np.float16):
            case = case.replace(x=to_half(case.x, half))
        expected = case.try_predict()
        return Vector(case, expected, half=half) if expected else None


def json_lines(vectors: list[Vector]) -> Iterator[str]:
    for vector in vectors:
        output = vector.expected.output
        row = {
            "format": VECTOR_FORMAT,
            "id": vector.id,
            "aim": vector.case.aim,
            **to_row(vector.case),
            "output_shape": output.shape,
            "output": as_lists(output),
        }
        yield json.dumps(row, separators=(",", ":"), allow_nan=False) + "\n"


def make_suite(
    dialect: str | Dialect, dtype: DTypeLike, rank: int, layout: str | None, kind: str
) -> Suite:
    """Check the arguments of a public call, and return their suite."""
    rank, name = whole_number("rank", rank, least=1), str(kind).strip().lower()
    if rank > 3:
        raise PoolError(f"rank counts the spatial axes: 1, 2 or 3. Got {rank}.")
    if name not in POOL_KINDS:
        raise unknown("kind", kind, POOL_KINDS)
    letters = str(layout or "NC" + "DHW"[-rank:]).strip()
    axes = read_layout((1,) * len(letters), Pool(1), letters)
    if (spatial := len(axes.spatial)) != rank:
        raise PoolError(f"layout={layout!r} has {spatial} spatial axes. Set rank to {spatial}.")
    found = find_dialect(dialect)
    # A user's own dialect may hold a function, which can answer otherwise the next time.
    make = _remembered if found is DIALECTS.get(found.name) else Suite
    return make(found, _read_type(dtype), axes, name)


_remembered = lru_cache(maxsize=8)(Suite)


def _read_type(dtype: DTypeLike) -> np.dtype[Any]:
    try:
        name = np.dtype(dtype).name
    except TypeError:
        name = str(dtype)
    if name not in (types := (*VALUE_TYPES, "float16")):
        raise unknown("dtype", name, types)
    return np.dtype(name)
