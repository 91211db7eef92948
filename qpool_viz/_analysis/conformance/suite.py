"""The conformance cases for one dialect, type and layout, with their expected outputs."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from qpool_viz._analysis.cases.case import Case, as_lists
from qpool_viz._analysis.cases.edges import edge_cases
from qpool_viz._analysis.difference import Prediction
from qpool_viz._core.dialect import Dialect
from qpool_viz._core.errors import PoolError, unknown
from qpool_viz._core.inputs import CODE_TYPES, whole_number
from qpool_viz._core.layout import read_layout
from qpool_viz._core.pool import Pool
from qpool_viz._runtimes.catalogue import find_dialect

VECTOR_FORMAT = 1
_TYPES = (*CODE_TYPES, "float32", "float64")


@dataclass(frozen=True, eq=False)
class Vector:
    """A case in the kernel's layout, with its answer."""

    case: Case
    expected: Prediction


class Suite:
    def __init__(
        self, dialect: str | Dialect, dtype: DTypeLike, rank: int, layout: str | None
    ) -> None:
        self.dialect, self.dtype = find_dialect(dialect), _read_type(dtype)
        self.rank = whole_number("rank", rank, least=1)
        if self.rank > 3:
            raise PoolError(f"rank counts the spatial axes: 1, 2 or 3. Got {rank}.")
        letters = str(layout or "NC" + "DHW"[-self.rank :]).strip()
        self.layout = read_layout((1,) * len(letters), Pool(1), letters)
        if (spatial := len(self.layout.spatial)) != self.rank:
            raise PoolError(f"layout={layout!r} has {spatial} spatial axes. Set rank to {spatial}.")
        self.vectors = list(filter(None, map(self.answer, edge_cases(self.dtype, self.rank))))
        if not self.vectors:
            raise PoolError(
                f"{self.dialect.label} answers no case in {self.dtype} with layout {letters}. "
                "Choose another dtype, rank or layout."
            )

    def answer(self, case: Case) -> Vector | None:
        """Add the expected output, unless the dialect gives none."""
        case = case.with_planes(case.planes, self.layout.letters).replace(dialect=self.dialect)
        expected = case.try_predict()
        return Vector(case, expected) if expected else None

    def json_lines(self) -> Iterator[str]:
        for number, vector in enumerate(self.vectors):
            output = vector.expected.output
            row = {
                "format": VECTOR_FORMAT,
                "id": f"{self.dtype}-{self.rank}d-{number:04}",
                "aim": vector.case.aim,
                **vector.case.to_row(),
                "output_shape": output.shape,
                "output": as_lists(output),
            }
            yield json.dumps(row, separators=(",", ":"), allow_nan=False) + "\n"


def _read_type(dtype: DTypeLike) -> np.dtype[Any]:
    try:
        name = np.dtype(dtype).name
    except TypeError:
        name = str(dtype)
    if name not in _TYPES:
        raise unknown("dtype", name, _TYPES)
    return np.dtype(name)
