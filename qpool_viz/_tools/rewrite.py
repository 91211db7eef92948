"""`rewrite`: get one runtime's result on another."""

from collections.abc import Sequence

from qpool_viz._analysis.rewrite.result import PlainRewrite
from qpool_viz._analysis.rewrite.search import find_recipes
from qpool_viz._core.dialect import Dialect
from qpool_viz._core.layer import read_shape
from qpool_viz._core.pool import AnyPool
from qpool_viz._display.results import Result
from qpool_viz._runtimes.catalogue import find_dialect


class Rewrite(PlainRewrite, Result):
    """`steps` in words, the `pool` for the target, any per-position `factor`, and `caveats`."""


def rewrite(
    shape: Sequence[int],
    pool: AnyPool,
    *,
    source: str | Dialect,
    target: str | Dialect,
    layout: str | None = None,
) -> Rewrite | None:
    """Find steps that give the source runtime's result on the target, or return None.

    >>> import qpool_viz as qv
    >>> pool = qv.Pool(2, 2, 1, ceil_mode=True)
    >>> qv.rewrite((3,), pool, source="pytorch", target="openvino")
    To get the result of pytorch on openvino:
    1. Run Pool(kernel_size=2, stride=2, padding=1) on openvino.
    For codes: these steps fail. Use target='openvino-qdq', or qv.fix.

    The steps are verified by running them, for each type that both runtimes support.

    Args:
        shape: The shape of the input.
        pool: A `Pool`, a `MaxPool` or an `AdaptivePool`.
        source: The runtime whose result is wanted.
        target: The runtime that is to give it.
        layout: A letter for each entry of `shape`, such as "NHWC".
    """
    layer = read_shape(shape, pool, layout)
    first, second = find_dialect(source), find_dialect(target)
    recipes = find_recipes(layer, first, second)
    return Rewrite(layer, first, second, recipes) if any(recipes.values()) else None
