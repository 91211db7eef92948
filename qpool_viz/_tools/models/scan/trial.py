"""Predict what each runtime gives for one pool of a known size."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from qpool_viz._dialects.catalogue import IDEAL
from qpool_viz._dialects.causes import Causes, departure
from qpool_viz._dialects.dialect import Dialect, choices_for
from qpool_viz._dialects.rules import LIMITS
from qpool_viz._engine.plan import Plan
from qpool_viz._tools.models.importers.routes import DIRECT, Route, Runtime
from qpool_viz._tools.models.node import PoolNode
from qpool_viz.errors import NotModelled, PoolError
from qpool_viz.geometry import Axis, per_window
from qpool_viz.quant import Array

from .probes import Probes, Size, plan_for

DIFFERENCES = ("shape", "samples", "divisor", "values", "refusal")


_DEFINITION = Runtime(IDEAL)


def _unmodelled_values(node: PoolNode, runtime: Runtime) -> str:
    """Name what a pool holds, if the probes cannot stand for it."""
    around = node.context
    if node.unmodelled:
        return node.unmodelled
    if node.dtype is None:
        return "values of unknown type"
    plain = ["float32"]
    plain += ["float16", "float64"] * (node.format != "tflite")
    plain += ["uint8", "int8"] * (node.kind == "max")  # a maximum is the same in every type
    if node.quant is None and node.dtype not in plain:
        return f"{node.dtype} values"
    if around.real_dtype == "bfloat16":
        return "bfloat16 values"
    types = [name for name in (node.dtype, around.out_dtype) if name]
    if node.quant and len({np.dtype(name).itemsize for name in types}) > 1:
        return f"{node.dtype} codes in and {around.out_dtype} codes out"
    return next((f"{name} codes" for name in types if name in runtime.unmodelled_types), "")


def _geometry(plan: Plan) -> dict[str, object]:
    def runs(axis: Axis) -> bytes:
        counts = axis.counts
        first = np.where(counts.samples > 0, counts.first_sample, 0)
        return first.tobytes() + counts.samples.tobytes()

    divisor = b"" if plan.layer.kind == "max" else plan.divisors().astype(np.int64).tobytes()
    return {"shape": plan.declared_shape, "samples": list(map(runs, plan.axes)), "divisor": divisor}


@dataclass(frozen=True, eq=False)
class Outcome:
    """One runtime's result by one route."""

    runtime: Runtime
    route: Route
    status: str  # "runs", "refuses" or "not modelled"
    message: str = ""  # why it gives no output, or none that is known
    plan: Plan | None = None  # also if only the values are not modelled
    shape: tuple[int, ...] = ()  # at the model's own size, with 0 for the batch and the channels
    values: Array | None = None

    @property
    def dialect(self) -> Dialect:
        return self.route.dialect or self.runtime.dialect

    @cached_property
    def geometry(self) -> dict[str, object]:
        assert self.plan
        return _geometry(self.plan)


class Trial:
    """A pool on several runtimes.

    With `shorten`, strides are cut from the middle of each axis, where all runtimes see full
    windows. The cost then does not depend on the input's size. `whole` keeps batch and channels.
    """

    def __init__(
        self, node: PoolNode, runtimes: Sequence[Runtime], shorten: bool = True, whole: bool = False
    ) -> None:
        self.node, self._runtimes, self._shorten = node, runtimes, shorten
        short, self._cut = self._shortened(node)
        self.probes = Probes(short, None if whole else 1 if node.sizes["C"] == 1 else 2)

    def _shortened(self, node: PoolNode) -> tuple[PoolNode, list[int]]:
        axes = node.axes
        if not self._shorten or self.node.kind == "adaptive":
            return node, [0] * len(axes)
        cut = [max(0, (axis.size - axis.span) // axis.stride - 4) for axis in axes]
        sizes = [axis.size - n * axis.stride for axis, n in zip(axes, cut, strict=True)]
        return node.resized(sizes), cut

    @cached_property
    def intended(self) -> Outcome:
        return self.outcome(_DEFINITION, DIRECT)

    @cached_property
    def outcomes(self) -> list[Outcome]:
        """List each runtime's outcome, after any other that it may have instead."""
        found = []
        for runtime in self._runtimes:
            distinct: list[Outcome] = []
            for route in reversed(list(runtime.routes_for(self.node))):
                new = self.outcome(runtime, route)
                if all(new.status != old.status or self._between(new, old) for old in distinct):
                    distinct.insert(0, new)
            found += distinct
        return found

    @cached_property
    def concerns(self) -> dict[Outcome, int]:
        """Rank each outcome: 2 if it departs, 1 if it is not modelled, and 0 if it is right."""
        return {o: 2 if self.departs(o) else int(o.status != "runs") for o in self.outcomes}

    def outcome(self, runtime: Runtime, route: Route) -> Outcome:
        if route.effect in ("refuses", "not modelled"):
            return Outcome(runtime, route, route.effect, route.says)
        dialect, probes = route.dialect or runtime.dialect, self.probes
        if route.settles or route.effect == "wrong":
            dialect = dialect.replace(not_modelled=(), name=dialect.name)
        node = runtime.receives(self.node)
        node, cut = self._shortened(route.alters(node) if route.alters else node)
        layer = probes.layer_of(node)
        try:
            plan = plan_for(layer, dialect, runtime)
            is_known = route.effect == "runs" and probes.fit and plan.declared_shape == plan.shape
            values = probes.output(plan) if is_known else None
        except PoolError as error:
            status = "not modelled" if isinstance(error, NotModelled) else "refuses"
            # The rest of the message is about the shortened layer, and about Python calls.
            words = error.problem.removeprefix(f"{dialect.label} ")
            return Outcome(runtime, route, status, words)
        if (
            node.states_dilations
            and "dilations_attribute" in choices_for(dialect, layer)["refuses"]
        ):
            words = f"refuses {LIMITS['dilations_attribute'].words}."
            return Outcome(runtime, route, "refuses", words)
        spatial = np.add(layer.layout.split(plan.declared_shape)[2], cut).tolist()
        shape = layer.layout.join(0, 0, spatial)
        found = Outcome(runtime, route, "runs", "", plan, shape, values)
        if route.effect == "wrong" or runtime is _DEFINITION or self.departs(found):
            return found
        gap = _unmodelled_values(self.node, runtime)
        if gap or values is None:
            words = (
                f"is not modelled for {gap or 'these values'}, so only its windows were compared."
            )
            return Outcome(runtime, route, "not modelled", words, plan, shape)
        return found

    def _between(self, a: Outcome, b: Outcome) -> set[str]:
        """Name what two outcomes differ in. Samples and divisors need outputs of one shape."""
        if not (a.plan and b.plan):
            return set()
        if a.shape != b.shape:
            return {"shape"}
        if found := {
            part for part in ("samples", "divisor") if a.geometry[part] != b.geometry[part]
        }:
            return found
        if "wrong" in (a.route.effect, b.route.effect):
            return set() if a.route.says == b.route.says else {"values"}
        if a.values is None or b.values is None or a.shape != self.intended.shape:
            return set()
        # Two runtimes that each round well enough may still be two codes apart.
        is_off = (self.probes.difference(self.probes.intended, y) for y in (a.values, b.values))
        return {"values"} if self.probes.difference(a.values, b.values) and any(is_off) else set()

    @cached_property
    def differences(self) -> tuple[str, ...]:
        """Name what the runtimes differ in among themselves."""
        pairs = itertools.combinations(self.outcomes, 2)
        found = {name for a, b in pairs for name in self._between(a, b)}
        found |= {"refusal" for outcome in self.outcomes if outcome.status == "refuses"}
        return tuple(name for name in DIFFERENCES if name in found)

    def departs(self, outcome: Outcome) -> bool:
        """Whether an outcome is known not to be what the operator's definition gives."""
        if outcome.plan is None:
            return outcome.status == "refuses"
        return self.intended.plan is None or bool(self._between(self.intended, outcome))

    def size(self, outcome: Outcome) -> Size:
        if outcome.values is None or outcome.shape != self.intended.shape:
            return Size()
        weights = []
        for axis, cut in zip(self.probes.ideal.axes, self._cut, strict=True):
            weights.append(np.ones(axis.outputs))
            if cut:  # one full window stands for all that were cut
                weights[-1][math.ceil(axis.before / axis.stride) + 2] += cut
        return self.probes.size(outcome.values, per_window(weights))

    def reason(self, outcome: Outcome) -> str:
        """Say how an outcome departs from the definition, or why it has no output."""
        words = outcome.message
        if outcome.plan and self.departs(outcome):
            is_dropped = self.node.layer.divisor_override != outcome.plan.layer.divisor_override
            ignored = ", ".join(outcome.plan.ignored) or "divisor_override" * is_dropped
            dropped = ignored and f"ignores {ignored}"
            words = ", and ".join(filter(None, (dropped, outcome.route.says, self._cause(outcome))))
        perhaps = outcome.route.perhaps
        if not perhaps and sum(other.runtime is outcome.runtime for other in self.outcomes) > 1:
            perhaps = "otherwise"
        return f"{perhaps}: {words or 'gives the intended result'}" if perhaps else words

    def _cause(self, outcome: Outcome) -> str:
        plan, probes = outcome.plan, self.probes
        assert plan
        try:
            ideal = plan_for(plan.layer, IDEAL, _DEFINITION)
        except PoolError:  # only a size rule gives an output where the definition has none
            is_same = plan.layer.named_padding.startswith("same")
            return departure(["same_padding" if is_same else "floor_size"], plan)
        geometry = _geometry(plan)

        def is_reproduced(other: Plan) -> bool:
            if _geometry(other) != geometry:
                return False
            if outcome.values is None or outcome.shape != self.intended.shape:
                return True
            values = probes.output(other)
            return values is not None and not probes.difference(outcome.values, values)

        return departure(Causes(plan.layer, ideal, plan, is_reproduced).needed(bool), plan)
