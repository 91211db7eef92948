"""`rewrite`: get one runtime's result on another."""

import contextlib
from collections.abc import Iterator, Sequence

from numpy.typing import ArrayLike

from qpool_viz._dialects.catalogue import find_dialect
from qpool_viz._dialects.dialect import Dialect, choices_for, label_for
from qpool_viz._engine.layer import Layer, read_input, read_shape
from qpool_viz._explorer.results import Result
from qpool_viz._tools.models.importers import dialect_for
from qpool_viz.errors import NotModelled, PoolError
from qpool_viz.pools import AnyPool
from qpool_viz.quant import Array, Quant

from . import adaptive
from .recipe import Recipe
from .search import find_recipes, with_type, works


class Rewrite(Result):
    """`steps` in words, the `pool` for the target, any per-position `factor`, and `caveats`."""

    def __init__(
        self, layer: Layer, source: Dialect, target: Dialect, recipes: dict[str, Recipe | None]
    ) -> None:
        self._layer, self._source, self._target, self._recipes = layer, source, target, recipes
        recipe = next(filter(None, recipes.values()))
        self.pool, self.factor = recipe.pool, recipe.factor
        self.steps = recipe.steps(layer.pool, target.label)
        kinds_by_caveat: dict[str, list[str]] = {}
        for kind in recipes:
            for caveat in self._caveats(kind):
                kinds_by_caveat.setdefault(caveat, []).append(kind)
        self.caveats = [f"For {' and '.join(k)}: {words}" for words, k in kinds_by_caveat.items()]
        self.caveats += self._quantized_caveat(recipe)
        if layer.kind == "adaptive":
            self.caveats[:0] = adaptive.caveats(layer)

    def apply(self, x: ArrayLike, quant: Quant | None = None) -> Array:
        """Run the steps through the target dialect."""
        layout = self._layer.layout
        array, layer = read_input(x, self._layer.pool, quant, None, layout.letters)
        if layer.layout.spatial != layout.spatial:
            raise PoolError(f"This rewrite is for shape {layout.shape}, got {array.shape}.")
        recipe = self._recipes.get(layer.type_name)
        if recipe is None:
            kinds = ", ".join(kind for kind, found in self._recipes.items() if found)
            raise PoolError(f"This rewrite is for {kinds} input, not for {layer.type_name}.")
        return recipe.apply(array, layer, self._target)

    def _quantized_caveat(self, recipe: Recipe) -> Iterator[str]:
        """Warn if the target pools codes under another dialect, where these steps fail."""
        layer = with_type(self._layer, "uint8")
        other = dialect_for(self._target, layer)
        if other == self._target or recipe.factor is not None:
            return
        with contextlib.suppress(PoolError):  # the source may take no codes
            if not works(recipe, layer, self._source, other.replace(not_modelled=())):
                yield f"For codes: these steps fail. Use target={other.name!r}, or qv.fix."

    def _caveats(self, kind: str) -> Iterator[str]:
        recipe = self._recipes[kind]
        if recipe is None:
            yield "no rewrite was found."
            return
        if (steps := recipe.steps(self._layer.pool, self._target.label)) != self.steps:
            yield f"take these steps instead. {' '.join(steps)}"
        layer = with_type(self._layer, kind)
        for dialect, own in (self._source, layer), (self._target, recipe.layer_for(layer)):
            if (label := label_for(dialect, own)) != dialect.label:
                yield f"this holds for {label}."
        if kind == "float":
            return
        theirs = choices_for(self._target, recipe.layer_for(layer))["rounding"]
        if recipe.factor is not None:
            yield f"rounding twice may move codes by up to {recipe.tolerance}."
        elif layer.kind != "max" and choices_for(self._source, layer)["rounding"] != theirs:
            yield "rounding may still differ by one code."

    def __repr__(self) -> str:
        headline = f"To get the result of {self._source.label} on {self._target.label}:"
        steps = (f"{number}. {step}" for number, step in enumerate(self.steps, 1))
        return "\n".join([headline, *steps, *self.caveats])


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
    if layer.kind == "max" and layer.is_adaptive:
        raise NotModelled("qv.rewrite does not model adaptive max pools.")
    first, second = find_dialect(source), find_dialect(target)
    recipes = find_recipes(layer, first, second)
    return Rewrite(layer, first, second, recipes) if any(recipes.values()) else None
