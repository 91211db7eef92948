"""What a model says about one of its average pools."""

from dataclasses import dataclass

from qpool_viz._core.pool import Pool
from qpool_viz._core.quant import Quant

Shape = tuple[int | str | None, ...]  # a size, a symbolic name, or nothing known


@dataclass(frozen=True)
class Site:
    name: str
    op: str
    graph: str  # the path to a subgraph, or "" for the main graph
    opset: int
    shape: Shape | None
    layout: str
    pool: Pool
    states_dilations: bool  # even dilations of 1 stop a QDQ pool from being fused
    dtype: str | None  # of the codes, if the pool is quantized
    quant: Quant | None
    out_quant: Quant | None
    warnings: tuple[str, ...]
