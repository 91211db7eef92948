"""Open the explorer. The widget libraries load only here, on the first call."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from qpool_viz._dialects.dialect import Dialect
from qpool_viz._engine.layer import check_types
from qpool_viz._explorer.scene.differences import on_a_difference
from qpool_viz._explorer.scene.state import State, read_state
from qpool_viz._printed import is_printed
from qpool_viz.errors import NotModelled, PoolError
from qpool_viz.pools import AnyPool, read_pool
from qpool_viz.quant import Array, Quant

from .link import read_link
from .session import DEFAULT_POOL, QUANT, sample_codes

if TYPE_CHECKING:
    from .widget import Explorer


def explore(
    x: ArrayLike | str | None = None,
    pool: AnyPool | None = None,
    quant: Quant | None = None,
    out_quant: Quant | None = None,
    *,
    dialect: str | Dialect = "ideal",
    versus: AnyPool | str | Dialect | ArrayLike | None = None,
    layout: str | None = None,
    controls: Sequence[str] | None = None,
) -> "Explorer":
    """Return a widget that shows which samples and which divisor each output uses.

    >>> import qpool_viz as qv
    >>> explorer = qv.explore([6, 12, 18, 24], qv.Pool(3, 2, 1), versus="openvino")
    >>> explorer.set(ceil_mode=True)
    >>> explorer.result
    array([ 6., 18., 12.])

    Args:
        x: The input: real numbers, or integer codes if `quant` is given. It is copied, so edits
            in the explorer do not change it. The default is a small example. A link that an
            explorer copied opens that view, and takes no other settings.
        pool: A `Pool`, a `MaxPool` or an `AdaptivePool`.
        quant: The scale and zero point of the codes in `x`.
        out_quant: The scale and zero point of the output. The default is `quant`.
        dialect: The runtime whose rules to follow: a name from `DIALECTS`, or a `Dialect`.
        versus: What to show beside the first output: another pool of the same kind, such as
            `pool.replace(ceil_mode=True)`, a second runtime, or an output of your own.
        layout: A letter for each axis of `x`, such as "HWC".
        controls: The controls that show at once, by their names in `explorer.controls`. The rest
            are under "More". The default is padding, the two flags and the zero point.
    """
    settings = pool, quant, out_quant, versus, layout
    is_alone = all(given is None for given in settings) and dialect == "ideal"
    if x is None and is_alone:
        return open_explorer(None, controls)
    if isinstance(x, str) and not is_printed(x):
        from .widget import Explorer

        linked = read_link(x)
        if not is_alone:
            raise PoolError("A link holds its own settings. Open it alone, then call `set`.")
        return Explorer(linked, controls)
    pool = DEFAULT_POOL if pool is None else pool
    if x is None:
        check_types(layout, quant, out_quant)
        pool, _ = read_pool(pool)
        x, layout = _sample_input(pool, quant or QUANT, layout)
        quant = quant or QUANT
    return open_explorer(read_state(x, pool, quant, out_quant, dialect, versus, layout), controls)


def open_explorer(state: State | None, controls: Sequence[str] | None = None) -> "Explorer":
    from .widget import Explorer

    if state and state.layer.kind == "max" and state.layer.is_adaptive:
        raise NotModelled("The explorer does not draw adaptive max pools. qv.trace shows a window.")
    state = state and state.replace(values=state.values.copied())
    if state and state.versus:
        state = on_a_difference(state)
    return Explorer(state, controls)


def _sample_input(pool: AnyPool, quant: Quant, layout: str | None) -> tuple[Array, str]:
    ranks = [len(v) for name, v in vars(pool).items() if isinstance(v, tuple) and name != "clip"]
    letters = layout or "DHW"[-max(ranks, default=2) :]
    codes = sample_codes(*(2 if letter in "NCnc" else 4 for letter in letters))
    fitting = (
        t for t in ("uint8", "int8") if np.iinfo(t).min <= quant.zero_point <= np.iinfo(t).max
    )
    dtype = next(fitting, "int16")
    return quant.quantize((codes - 128.0) * quant.scale, dtype), letters
