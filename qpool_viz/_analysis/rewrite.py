"""Get one runtime's result on another."""

import dataclasses
import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from qpool_viz._core.dialect import Dialect, rules_for
from qpool_viz._core.errors import PoolError
from qpool_viz._core.inputs import Array
from qpool_viz._core.layer import Layer, read_input, read_shape
from qpool_viz._core.layout import Layout
from qpool_viz._core.matching import differing, slack_for
from qpool_viz._core.plan import Plan, make_plan, type_name
from qpool_viz._core.pool import Pair, Pool
from qpool_viz._core.pooling import plan_for, run
from qpool_viz._core.quant import Quant
from qpool_viz._runtimes.catalogue import find_dialect

from .result import Result

MAX_PLANE = 2**24


@dataclass(frozen=True, eq=False)
class Recipe:
    """Pad the input, pool it, crop the output, then multiply it."""

    pads: tuple[Pair, ...]  # a negative pad cuts the input
    pad_with_code_zero: bool
    pool: Pool
    crop: tuple[slice, ...] | None = None
    factor: Array | None = None

    def layer_for(self, layer: Layer) -> Layer:
        """Return the layer that the target runs."""
        old = layer.layout
        sizes = [size + sum(pad) for size, pad in zip(old.spatial, self.pads, strict=True)]
        layout = Layout(old.letters, old.join(old.size("N"), old.size("C"), sizes))
        return dataclasses.replace(layer, layout=layout, pool=self.pool)

    def apply(self, x: Array, layer: Layer, target: Dialect) -> Array:
        layout, quant = layer.layout, layer.quant
        zero_point = quant.zero_point if quant else 0
        cut = (slice(max(0, -before), min(0, after) or None) for before, after in self.pads)
        grow = np.maximum(0, [(0, 0), (0, 0), *self.pads])
        fill = 0 if self.pad_with_code_zero else zero_point
        planes = np.pad(layout.to_planes(x)[:, :, *cut], grow, constant_values=fill)
        padded = layout.from_planes(planes)
        planes = layout.to_planes(run(padded, plan_for(padded, self.layer_for(layer), target)))
        if self.crop:
            planes = planes[:, :, *self.crop]
        if self.factor is not None and quant:
            scaled = np.rint(np.nan_to_num((planes.astype(float) - zero_point) * self.factor))
            planes = np.clip(scaled + zero_point, np.iinfo(x.dtype).min, np.iinfo(x.dtype).max)
        elif self.factor is not None:
            planes = planes * self.factor
        return np.ascontiguousarray(layout.from_planes(planes), x.dtype)

    def effort(self, pool: Pool) -> tuple[bool, bool, bool, int]:
        changed = sum(value != vars(pool)[name] for name, value in vars(self.pool).items())
        return self.factor is not None, any(map(any, self.pads)), bool(self.crop), changed

    def steps(self, pool: Pool, target: str) -> list[str]:
        steps = []
        if any(map(any, self.pads)):
            fill = (
                "code 0" if self.pad_with_code_zero else "real zero (the zero point, if quantized)"
            )
            cuts = "; a negative amount cuts" * (min(map(min, self.pads)) < 0)
            steps.append(f"Pad the input by {list(self.pads)} with {fill}{cuts}.")
        steps.append(f"Run {'the same pool' if self.pool == pool else self.pool} on {target}.")
        if self.crop:
            kept = ", ".join(f"{part.start}:{part.stop}" for part in self.crop)
            steps.append(f"Keep [{kept}] of the output's spatial axes.")
        if self.factor is not None:
            values = [f"{value:.4g}" for value in np.unique(self.factor)]
            steps.append(
                "Multiply each output's real value by its entry in .factor "
                f"({', '.join(values[:6])}{', ...' * (len(values) > 6)})."
            )
        return steps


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

    def apply(self, x: ArrayLike, quant: Quant | None = None) -> Array:
        """Run the steps through the target dialect."""
        layout = self._layer.layout
        array, layer = read_input(x, self._layer.pool, quant, None, layout.letters)
        if layer.layout.spatial != layout.spatial:
            raise PoolError(f"This rewrite is for shape {layout.shape}, got {array.shape}.")
        recipe = self._recipes.get(type_name(layer))
        if recipe is None:
            kinds = ", ".join(kind for kind, found in self._recipes.items() if found)
            raise PoolError(f"This rewrite is for {kinds} input, not for {type_name(layer)}.")
        return recipe.apply(array, layer, self._target)

    def _caveats(self, kind: str) -> Iterator[str]:
        recipe = self._recipes[kind]
        if recipe is None:
            yield "no rewrite was found."
            return
        if (steps := recipe.steps(self._layer.pool, self._target.label)) != self.steps:
            yield f"take these steps instead. {' '.join(steps)}"
        if kind == "float":
            return
        layer = _typed(self._layer, kind)
        theirs = rules_for(self._target, recipe.layer_for(layer))["rounding"]
        if recipe.factor is not None:
            yield f"rounding twice may move codes by up to {_codes_apart(recipe)}."
        elif rules_for(self._source, layer)["rounding"] != theirs:
            yield "rounding may still differ by one code."

    def _text(self) -> str:
        headline = f"To get the result of {self._source.label} on {self._target.label}:"
        steps = (f"{number}. {step}" for number, step in enumerate(self.steps, 1))
        return "\n".join([headline, *steps, *self.caveats])


def rewrite(
    shape: Sequence[int],
    pool: Pool,
    *,
    source: str | Dialect,
    target: str | Dialect,
    layout: str | None = None,
) -> Rewrite | None:
    """Find steps that give the source runtime's result on the target, or return None.

    >>> pool = Pool(2, 2, 1, ceil_mode=True)
    >>> rewrite((3,), pool, source="pytorch", target="openvino")
    To get the result of pytorch on openvino:
    1. Run Pool(kernel_size=2, stride=2, padding=1) on openvino.

    The steps are verified by running them, for each type that both runtimes take.
    """
    layer, first, second = (
        read_shape(shape, pool, layout),
        find_dialect(source),
        find_dialect(target),
    )
    if math.prod(layer.layout.spatial) > MAX_PLANE:
        raise PoolError(
            f"rewrite runs its answer on one plane, and {layer.layout.spatial} is past its limit "
            "of 2^24 cells. Use a smaller shape with the same remainders by the stride."
        )
    recipes, errors = {}, []
    for kind in rules_for(first, layer)["types"]:
        typed = _typed(layer, kind)
        try:
            wanted = make_plan(typed, first)
        except PoolError as error:
            errors.append(error)
            continue
        if kind in rules_for(second, typed)["types"]:
            recipes[kind] = find_recipe(typed, wanted, second)
    if errors and len(errors) == len(rules_for(first, layer)["types"]):
        raise errors[0]
    return Rewrite(layer, first, second, recipes) if any(recipes.values()) else None


def find_recipe(layer: Layer, wanted: Plan, target: Dialect) -> Recipe | None:
    """Return the simplest recipe that works when it is run."""
    fitted = filter(
        None, (_fit(recipe, layer, wanted, target) for recipe in _spellings(layer, wanted))
    )
    ranked = sorted(fitted, key=lambda recipe: recipe.effort(layer.pool))
    return next((r for r in ranked if _works(r, layer, wanted.dialect, target)), None)


def _typed(layer: Layer, kind: str) -> Layer:
    # Far from code 0, so that a wrong fill shows.
    quant = None if kind == "float" else Quant(1.0, 101)
    return dataclasses.replace(layer, dtype=np.dtype(kind), quant=quant, out_quant=quant)


def _spellings(layer: Layer, wanted: Plan) -> Iterator[Recipe]:
    """Yield ways to pad and to set the flags, whether or not they give the wanted windows."""
    axes, pool = wanted.axes, layer.pool
    nothing = tuple((0, 0) for _ in axes)
    declared = tuple((axis.before, axis.after) for axis in axes)
    reached = tuple((-axis.origin, max(0, axis.end - axis.size)) for axis in axes)
    spelt: list[Any] = [
        declared,
        reached,
        tuple(b for b, _ in reached),
        tuple(max(pair) for pair in reached),
    ]
    legal = [padding for padding in spelt if np.min(padding) >= 0]
    ways = [(nothing, padding) for padding in (pool.padding, *legal, 0, "valid", "same_upper")]
    ways += itertools.product((declared, reached), (0, "valid", "same_upper"))
    divisors = np.unique(wanted.divisors()).tolist()
    overrides = [
        pool.divisor_override,
        None,
        *(divisors if len(divisors) == 1 and divisors[0] else []),
    ]
    has_code_zero = layer.quant is not None and wanted.rules["padding_fill"] == "code_zero"
    for (pads, padding), ceil_mode, counts, override in itertools.product(
        dict.fromkeys(ways), (False, True), (False, True), dict.fromkeys(overrides)
    ):
        changed = wanted.layer.pool.replace(
            padding=padding,
            ceil_mode=ceil_mode,
            count_include_pad=counts,
            divisor_override=override,
        )
        yield Recipe(pads, has_code_zero and wanted.counts_padding, changed)


def _fit(recipe: Recipe, layer: Layer, wanted: Plan, target: Dialect) -> Recipe | None:
    """Add the crop and the factor that a spelling needs, if it has the wanted windows at all."""
    try:
        plan = make_plan(recipe.layer_for(layer), target)
    except PoolError:
        return None
    if not _is_literal(recipe.pool, plan.rules["refuses"]) or plan.layer.pool != recipe.pool:
        return None
    crop = []
    for want, got, (before, _) in zip(wanted.axes, plan.axes, recipe.pads, strict=True):
        skip, misfit = divmod(want.origin + before - got.origin, want.stride)
        if misfit or skip < 0 or skip + want.outputs > got.outputs or got.span != want.span:
            return None
        crop.append(slice(skip, skip + want.outputs))
    theirs, ours = plan.divisors()[tuple(crop)], wanted.divisors()
    empty = 0 if wanted.rules["empty_window"] == "zero" else np.nan
    factor = np.divide(theirs, ours, out=np.where(theirs == ours, 1.0, empty), where=ours != 0)
    return dataclasses.replace(
        recipe,
        crop=tuple(crop) if plan.spatial != wanted.spatial else None,
        factor=None if (theirs == ours).all() else factor,
    )


def _is_literal(pool: Pool, refuses: Sequence[str]) -> bool:
    """A dialect also accepts equivalent settings, but steps must be ones that a user can type."""
    is_named = isinstance(pool.padding, str)
    unspellable = {
        "divisor_override": pool.divisor_override is not None,
        "uneven_padding": is_named,
        "neither_same_nor_valid": pool.padding not in ("valid", "same_upper") or pool.ceil_mode,
        "counted_padding": pool.count_include_pad,
    }
    return not any(unspellable.get(limit) for limit in refuses)


def _codes_apart(recipe: Recipe) -> int:
    return 1 if recipe.factor is None else 1 + math.ceil(np.abs(np.nan_to_num(recipe.factor)).max())


def _works(recipe: Recipe, layer: Layer, source: Dialect, target: Dialect) -> bool:
    layout = layer.layout
    shape = layout.join(1, min(2, layout.size("C")), layout.spatial)
    layer = dataclasses.replace(layer, layout=Layout(layout.letters, shape))
    x = np.random.default_rng(0).integers(1, 127, shape).astype(layer.dtype)
    # Whether a narrow sum overflows depends on the values, so `apply` judges that.
    source, target = (dialect.replace(accumulator="wide") for dialect in (source, target))
    wanted, got = run(x, make_plan(layer, source)), recipe.apply(x, layer, target)
    if layer.quant:
        return bool(np.abs(got.astype(int) - wanted).max() <= _codes_apart(recipe))
    return not differing(got, wanted, slack_for(x)).any()
