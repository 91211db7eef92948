"""`rewrite`: get one runtime's result on another."""

import contextlib
import math
from collections.abc import Iterator, Sequence

from numpy.typing import ArrayLike

from qpool_viz._dialects.catalogue import find_dialect
from qpool_viz._dialects.defaults import default_for
from qpool_viz._dialects.dialect import Dialect, choices_for, label_for
from qpool_viz._engine.layer import Layer, read_input, read_shape
from qpool_viz._explorer.results import Result
from qpool_viz._fingerprint import Fingerprint, fingerprint
from qpool_viz.errors import NotModelled, PoolError
from qpool_viz.pools import AnyPool
from qpool_viz.quant import Array, Quant

from . import adaptive
from .recipe import Recipe
from .search import MAX_PLANE, departing_default, find_recipes, with_type, works


class Rewrite(Result):
    """`steps` in words, the `pool` for the target, any per-position `factor`, and `caveats`."""

    def __init__(
        self,
        layer: Layer,
        source: Dialect,
        target: Dialect,
        sources: dict[str, Dialect],  # what gives the source's result, for each type
        recipes: dict[str, Recipe | None],
    ) -> None:
        self._sources = sources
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
        default = default_for(self._target, layer)
        if not default or "uint8" in choices_for(self._target, layer)["types"]:
            return
        source, other = self._sources.get("uint8", self._source), default.dialect
        with contextlib.suppress(PoolError):  # the source may take no codes
            if not works(recipe, layer, source, other.replace(not_modelled=())):
                yield f"For codes: these steps fail. Use target={other.name!r}, or qv.fix."

    def _caveats(self, kind: str) -> Iterator[str]:
        recipe, source = self._recipes[kind], self._sources[kind]
        layer = with_type(self._layer, kind)
        if source != self._source:
            yield f"the result is that of {self._source.name}'s default, {source.name}."
        elif (default := departing_default(source, layer)) and default.only:
            yield f"this is the dialect's result, and the runtime's may differ. {default.sentence}"
        if recipe is None:
            yield "no rewrite was found."
            return
        if (steps := recipe.steps(self._layer.pool, self._target.label)) != self.steps:
            yield f"take these steps instead. {' '.join(steps)}"
        changed = recipe.layer_for(layer)
        if (label := label_for(source, layer)) != source.label:
            yield f"this holds for {label}."
        if (label := label_for(self._target, changed)) != self._target.label:
            default = departing_default(self._target, layer)
            also = f", and for its default, {default.dialect.name}" if default else ""
            yield f"this holds for {label}{also}."
        if kind == "float":
            return
        ours, theirs = _roundings(source, layer), _roundings(self._target, changed)
        if recipe.factor is not None:
            yield f"rounding twice may move codes by up to {recipe.tolerance}."
        elif layer.kind != "max" and any(a != b for a in ours for b in theirs):
            yield "rounding may still differ by one code."

    def __repr__(self) -> str:
        headline = f"To get the result of {self._source.label} on {self._target.label}:"
        steps = (f"{number}. {step}" for number, step in enumerate(self.steps, 1))
        return "\n".join([headline, *steps, *self.caveats])

    def _fingerprint(self) -> Fingerprint:
        return fingerprint(factors=[] if self.factor is None else [self.factor])


def _roundings(runtime: Dialect, layer: Layer) -> list[object]:
    default = default_for(runtime, layer)
    dialects = [runtime, default.dialect] if default else [runtime]
    return [choices_for(dialect, layer)["rounding"] for dialect in dialects]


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

    The steps are verified by running them, for each type that both runtimes support. They hold
    for the target's dialect, and for the target with its default settings.

    Args:
        shape: The shape of the input.
        pool: A `Pool`, a `MaxPool` or an `AdaptivePool`.
        source: The runtime whose result is wanted. A name means that runtime with its default
            settings, and a `Dialect` means those rules alone.
        target: The runtime that is to give it.
        layout: A letter for each entry of `shape`, such as "NHWC".
    """
    layer = read_shape(shape, pool, layout)
    if layer.kind == "max" and layer.is_adaptive:
        raise NotModelled("qv.rewrite does not model adaptive max pools.")
    if math.prod(layer.layout.spatial) > MAX_PLANE:
        raise PoolError(
            f"rewrite runs its answer on one plane, and {layer.layout.spatial} is past its limit "
            "of 2^24 cells. Use a smaller shape with the same remainders by the stride."
        )
    first, second = find_dialect(source), find_dialect(target)
    sources = dict.fromkeys(choices_for(first, layer)["types"], first)
    for kind in sources if isinstance(source, str) else ():
        default = departing_default(first, with_type(layer, kind))
        if default and not default.only:
            sources[kind] = default.dialect
    recipes = find_recipes(layer, sources, second)
    return Rewrite(layer, first, second, sources, recipes) if any(recipes.values()) else None
