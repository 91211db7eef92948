"""Search for a recipe, and try it out before offering it."""

import dataclasses
import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from qpool_viz._dialects.case import Case
from qpool_viz._dialects.catalogue import IDEAL
from qpool_viz._dialects.defaults import answers_differ, default_for
from qpool_viz._dialects.dialect import Default, Dialect, choices_for
from qpool_viz._dialects.planning import make_plan
from qpool_viz._engine.layer import Layer, Layout
from qpool_viz._engine.plan import Plan
from qpool_viz._tools.models.candidates import matching_outputs, paddings, variants
from qpool_viz.errors import PoolError
from qpool_viz.quant import Quant

from .adaptive import fixed_pool, gathering_recipes
from .recipe import Recipe

MAX_PLANE = 2**24


def find_recipes(
    layer: Layer, sources: Mapping[str, Dialect], target: Dialect
) -> dict[str, Recipe | None]:
    """Look for a recipe for each type that has a source, and that the target supports."""
    recipes: dict[str, Recipe | None] = {}
    errors = []
    for kind, source in sources.items():
        typed = with_type(layer, kind)
        try:
            wanted = make_plan(typed, source)
        except PoolError as error:
            errors.append(error)
            continue
        if kind in choices_for(target, typed)["types"]:
            recipes[kind] = find_recipe(typed, wanted, target)
    if errors and len(errors) == len(sources):
        # A refusal may advise calling rewrite, which is no help to one who has just done so.
        first_error = errors[0]
        advice = "" if "qv.rewrite" in first_error.advice else first_error.advice
        problem = f"The source gives no result to match: {first_error.problem}"
        raise type(first_error)(problem, first_error.settings, advice)
    return _shared(recipes, layer, sources, target)


def _shared(
    recipes: dict[str, Recipe | None], layer: Layer, sources: Mapping[str, Dialect], target: Dialect
) -> dict[str, Recipe | None]:
    """If the target's default rules out the first type's steps for another type, use that one's."""
    found = {kind: recipe for kind, recipe in recipes.items() if recipe}

    def fits_all(recipe: Recipe, test: Callable[..., bool]) -> bool:
        return all(test(recipe, with_type(layer, kind), sources[kind], target) for kind in found)

    first, *others = found.values() or [None]
    if first and others and fits_all(first, works) and not fits_all(first, holds):
        for recipe in others:
            if recipe and fits_all(recipe, holds):
                return recipes | dict.fromkeys(found, recipe)
    return recipes


def find_recipe(layer: Layer, wanted: Plan, target: Dialect) -> Recipe | None:
    """Return the simplest recipe that works when it is run, on the target and its default."""
    if clip := getattr(layer.pool, "clip", None):
        # A clamp could hide a wrong recipe from the trial, so it is put back afterwards.
        bare = layer.replace(pool=layer.pool.replace(clip=None))
        if (recipe := find_recipe(bare, make_plan(bare, wanted.dialect), target)) is None:
            return None
        fused = dataclasses.replace(recipe, pool=recipe.pool.replace(clip=clip))
        can_fuse = recipe.factor is None and _target_plan(fused, layer, target)
        return fused if can_fuse else dataclasses.replace(recipe, clip=clip)
    recipes: Iterable[Recipe]
    if layer.kind != "adaptive":
        recipes = _ranked(layer, wanted, target)
    elif pool := fixed_pool(wanted.axes):
        fixed = layer.replace(pool=pool)
        recipes = _ranked(fixed, make_plan(fixed, IDEAL), target)
    else:
        recipes = [r for r in gathering_recipes(wanted.axes) if _target_plan(r, layer, target)]
    return next((r for r in recipes if holds(r, layer, wanted.dialect, target)), None)


def _ranked(layer: Layer, wanted: Plan, target: Dialect) -> Iterator[Recipe]:
    """Yield the fitting recipes, simplest first. A pool alone is simplest, so it need not wait."""
    waiting = []
    for candidate in sorted(_candidates(layer, wanted), key=lambda each: each.effort(layer.pool)):
        if (recipe := _fit(candidate, layer, wanted, target)) is None:
            continue
        if any(recipe.effort(layer.pool)[:-1]):
            waiting.append(recipe)
        else:
            yield recipe
    yield from sorted(waiting, key=lambda each: each.effort(layer.pool))


def with_type(layer: Layer, kind: str) -> Layer:
    # Far from code 0, so that a wrong fill shows.
    quant = None if kind == "float" else Quant(1.0, 101)
    return dataclasses.replace(layer, dtype=np.dtype(kind), quant=quant, out_quant=quant)


def _candidates(layer: Layer, wanted: Plan) -> Iterator[Recipe]:
    """Yield ways to pad and to set the flags, whether or not they give the wanted windows."""
    axes, pool = wanted.axes, layer.pool
    nothing = tuple((0, 0) for _ in axes)
    declared, reached = paddings(axes)
    explicit: list[Any] = [
        declared,
        reached,
        tuple(b for b, _ in reached),
        tuple(map(max, reached)),
    ]
    legal = [padding for padding in explicit if np.min(padding) >= 0]
    own = vars(pool)["padding"]
    ways = [(nothing, padding) for padding in (own, *legal, 0, "valid", "same_upper")]
    ways += itertools.product((declared, reached), (0, "valid", "same_upper"))
    options: dict[str, Any] = {"ceil_mode": (False, True)}
    fill = "lowest"
    if layer.kind == "average":
        divisors = np.unique(wanted.divisors()).tolist()
        only = divisors if len(divisors) == 1 and divisors[0] else []
        options["count_include_pad"] = False, True
        options["divisor_override"] = dict.fromkeys([layer.divisor_override, None, *only])
        pads_with_0 = layer.quant and wanted.choices["padding_fill"] == "code_zero"
        fill = "code_zero" if pads_with_0 and wanted.counts_padding else "real_zero"
    for pads, padding in dict.fromkeys(ways):
        for changed in variants(wanted.layer.pool, padding=[padding], **options):
            yield Recipe(changed, pads, fill)


def _target_plan(recipe: Recipe, layer: Layer, target: Dialect) -> Plan | None:
    """Plan the recipe's pool on the target, if the target takes it just as it is written."""
    try:
        plan = make_plan(recipe.layer_for(layer), target)
    except PoolError:
        return None
    return plan if _is_literal(plan) and plan.layer.pool == recipe.pool else None


def _fit(recipe: Recipe, layer: Layer, wanted: Plan, target: Dialect) -> Recipe | None:
    """Add the crop and the factor that a candidate needs, if it has the wanted windows at all."""
    plan = _target_plan(recipe, layer, target)
    if plan is None or (crop := matching_outputs(wanted, plan, recipe.pads)) is None:
        return None
    theirs, ours = plan.divisors()[crop], wanted.divisors()
    empty = 0 if wanted.choices["empty_window"] == "zero" else np.nan
    factor = np.divide(theirs, ours, out=np.where(theirs == ours, 1.0, empty), where=ours != 0)
    needs_factor = layer.kind != "max" and (theirs != ours).any()
    return dataclasses.replace(
        recipe,
        crop=crop if plan.spatial != wanted.spatial else None,
        factor=factor if needs_factor else None,
    )


def _is_literal(plan: Plan) -> bool:
    """A dialect also accepts equivalent settings, but steps must be ones that a user can type."""
    layer, padding = plan.layer, vars(plan.layer.pool)["padding"]
    has_no_option = {
        "divisor_override": layer.divisor_override is not None,
        "uneven_padding": isinstance(padding, str),
        "neither_same_nor_valid": padding not in ("valid", "same_upper") or layer.ceil_mode,
        "counted_padding": layer.count_include_pad,
    }
    return not any(has_no_option.get(limit) for limit in plan.choices["refuses"])


def holds(recipe: Recipe, layer: Layer, source: Dialect, target: Dialect) -> bool:
    """Try a recipe on the target's dialect, and on the one that it runs by default."""
    default = default_for(target, recipe.layer_for(layer))
    if default and not works(recipe, layer, source, default.dialect):
        return False
    return works(recipe, layer, source, target)


def departing_default(runtime: Dialect, layer: Layer) -> Default | None:
    """Return a runtime's default, if it departs from its dialect by more than rounding."""
    default = default_for(runtime, layer)
    if default and answers_differ(_trial(layer, runtime), default.dialect, codes=1):
        return default
    return None


def _trial(layer: Layer, dialect: Dialect) -> Case:
    layout = layer.layout
    shape = layout.join(1, min(2, layout.size("C")), layout.spatial)
    layer = dataclasses.replace(layer, layout=Layout(layout.letters, shape))
    x = np.random.default_rng(0).integers(1, 127, shape).astype(layer.dtype)
    if layer.kind == "max" and not layer.quant:
        x = -x  # so that padding with 0 would win
    return Case.of(x, layer, dialect)


def works(recipe: Recipe, layer: Layer, source: Dialect, target: Dialect) -> bool:
    # Whether a narrow sum overflows depends on the values, so `apply` judges that.
    source, target = (dialect.replace(accumulator="wide") for dialect in (source, target))
    case = _trial(layer, source)
    wanted = case.predict()
    try:
        got = recipe.apply(case.x, case.layer, target)
    except PoolError:
        return False
    return not wanted.difference(got, 0 if layer.kind == "max" else recipe.tolerance)
