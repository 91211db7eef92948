"""Other settings for a pool, and whether they give its windows. `rewrite` and `fix` try them."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from qpool_viz._engine.plan import Plan
from qpool_viz.geometry import Axes
from qpool_viz.pools import AnyPool, Pair


def paddings(axes: Axes) -> list[tuple[Pair, ...]]:
    """Return the padding that a pool declares, and the padding that its windows reach."""
    declared = tuple((axis.before, axis.after) for axis in axes)
    return [declared, tuple((-axis.origin, max(0, axis.end - axis.size)) for axis in axes)]


def variants(pool: AnyPool, **options: Iterable[Any]) -> Iterator[AnyPool]:
    """Yield the pool with each combination of these values of its settings."""
    for values in itertools.product(*options.values()):
        yield pool.replace(**dict(zip(options, values, strict=True)))


def matching_outputs(wanted: Plan, got: Plan, pads: Sequence[Pair]) -> tuple[slice, ...] | None:
    """Find the wanted windows among those of a pool whose input was first padded by `pads`."""
    crop = []
    for ours, theirs, (before, _) in zip(wanted.axes, got.axes, pads, strict=True):
        skip, misfit = divmod(ours.origin + before - theirs.origin, ours.stride)
        if misfit or not 0 <= skip <= theirs.outputs - ours.outputs or theirs.span != ours.span:
            return None
        crop.append(slice(skip, skip + ours.outputs))
    return tuple(crop)
