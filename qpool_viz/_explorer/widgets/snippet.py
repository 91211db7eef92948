"""The Python that reproduces a view. It holds its own input, and its names are local."""

import base64
import math
import re
import zlib
from typing import Any

from qpool_viz._dialects.catalogue import DIALECTS
from qpool_viz._dialects.dialect import Dialect, departures
from qpool_viz._dialects.fixed_point import FixedPoint
from qpool_viz._dialects.rules import When
from qpool_viz._engine.rounding import Lanes
from qpool_viz._explorer.scene.side import Side, both_sides
from qpool_viz._explorer.scene.state import State, written
from qpool_viz.pools import kind_of
from qpool_viz.quant import Array

_LONGEST_LITERAL = 256
_MOST_BYTES_SHOWN = 2**15


def is_long(state: State) -> bool:
    """Say whether the code is too long to put on the page."""
    values, versus = state.values, state.versus
    observed = versus.observed.nbytes if versus and versus.observed is not None else 0
    return math.prod(values.layout.shape) * values.dtype.itemsize + observed > _MOST_BYTES_SHOWN


def snippet(state: State, *, shortened: bool = False) -> str:
    values, versus, imports = state.values, state.versus, set[str]()
    left_out = '...  # too long to show here, but "Copy code" includes it'
    quants = {"quant": values.quant, "out_quant": state.own_out_quant}
    body = [
        f"x = {left_out if shortened else _array(values.x, imports)}",
        f"pool = qv.{state.pool}",
        *(f"{name} = qv.{quant}" for name, quant in quants.items() if quant),
    ]

    def call(pool: str, dialect: Dialect, side: Side) -> str:
        if side.error:  # raising it would hide the other side's output
            return f"None  # {' '.join(side.error.split())}"
        function = "max_pool" if kind_of(state.pool) == "max" else "avg_pool"
        arguments = ["x", pool, *(name for name, quant in quants.items() if quant)]
        arguments += [f"dialect={_source(dialect, imports)}", f"layout={values.layout.name!r}"]
        return f"qv.{function}({', '.join(arguments)})"

    first, *second = both_sides(state)
    body.append(f"y = {call('pool', state.dialect, first)}")
    if versus and versus.observed is None:
        changes = written(state.changes, state.changes)
        pool = f"pool.replace({changes})" if changes else "pool"
        body.append(f"versus = {call(pool, versus.dialect or state.dialect, *second)}")
    elif versus and versus.observed is not None:
        body.append(f"versus = {left_out if shortened else _array(versus.observed, imports)}")
    head = [f"import {name}" for name in (*sorted(imports), "numpy as np", "qpool_viz as qv")]
    lines = [*head, "", *body, "return y, versus" if versus else "return y"]
    indented = "\n".join(line and f"    {line}" for line in lines)
    return f"def qpool_viz_view():\n{indented}\n\n\nqpool_viz_view()"


def _array(x: Array, imports: set[str]) -> str:
    if x.size <= _LONGEST_LITERAL:
        literal = re.sub(r"\b(nan|inf)\b", r"np.\1", str(x.tolist()))
        return f"np.array({literal}, np.{x.dtype.name})"
    imports |= {"base64", "zlib"}
    packed = base64.b64encode(zlib.compress(x.tobytes(), 1)).decode()
    data = f"zlib.decompress(base64.b64decode({packed!r}))"
    return f"np.frombuffer({data}, {x.dtype.str!r}).reshape({x.shape})"


def _source(value: Any, imports: set[str]) -> str:
    """Write a dialect, or any value inside one, as an expression."""
    if isinstance(value, Dialect):
        if DIALECTS.get(value.name) == value:
            return repr(value.name)
        rules = departures(value) | (
            {} if value.kinds == Dialect("").kinds else {"kinds": value.kinds}
        )
        arguments = (f", {rule}={_source(choice, imports)}" for rule, choice in rules.items())
        return f"qv.Dialect({value.name!r}{''.join(arguments)})"
    if isinstance(value, When | Lanes):
        parts = (_source(part, imports) for part in vars(value).values())
        return f"qv.{type(value).__name__}({', '.join(parts)})"
    if isinstance(value, FixedPoint):
        return f"qv.{value}"
    if isinstance(value, dict):
        return "{" + ", ".join(f"{k!r}: {_source(v, imports)}" for k, v in value.items()) + "}"
    if isinstance(value, str | int | tuple):
        return repr(value)
    # The user's own rounding function can only be named.
    name, module = getattr(value, "__qualname__", ""), getattr(value, "__module__", None)
    if not name.isidentifier():
        return "your_rounding_function"
    if module in (None, "__main__", "builtins"):
        return name
    imports.add(str(module))
    return f"{module}.{name}"
