"""The Python that reproduces a view."""

import math
import re

from qpool_viz._core.dialect import Dialect, departures
from qpool_viz._display.scene.state import State
from qpool_viz._runtimes.catalogue import DIALECTS

_LONGEST_LITERAL = 256


def snippet(state: State) -> str:
    values, rival = state.values, state.rival
    layout = values.layout
    lines = ["import numpy as np", "import qpool_viz as qv", ""]
    if math.prod(layout.shape) <= _LONGEST_LITERAL:
        literal = re.sub(r"\b(nan|inf)\b", r"np.\1", str(values.x.tolist()))
        lines.append(f"x = np.array({literal}, np.{values.dtype})")
    else:
        lines.append(f"# x is the explorer's .x: {values.dtype}, shape {layout.shape}")
    lines.append(f"pool = qv.{state.pool}")
    quants = {"quant": values.quant, "out_quant": values.quant and state.out_quant}
    lines += [f"{name} = qv.{quant}" for name, quant in quants.items() if quant]
    rest = "".join(f", {name}" for name, quant in quants.items() if quant)

    def call(pool: str, dialect: Dialect) -> str:
        return f"qv.avg_pool(x, {pool}{rest}, dialect={_spell(dialect)}, layout={layout.letters!r})"

    lines.append(f"y = {call('pool', state.dialect)}")
    if rival and rival.dialect:
        changes = ", ".join(f"{name}={value!r}" for name, value in rival.changes.items())
        pool = f"pool.replace({changes})" if changes else "pool"
        lines.append(f"versus = {call(pool, rival.dialect)}")
    return "\n".join(lines)


def _spell(dialect: Dialect) -> str:
    if DIALECTS.get(dialect.name) == dialect:
        return repr(dialect.name)
    rules = "".join(f", {rule}={value!r}" for rule, value in departures(dialect).items())
    return f"qv.Dialect({dialect.name!r}" + re.sub(r"(When|Lanes)\(", r"qv.\1(", rules) + ")"
