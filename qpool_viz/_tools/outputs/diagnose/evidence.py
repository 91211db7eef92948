"""An observed output, and how well a theory predicts it."""

import dataclasses
import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from qpool_viz._dialects.case import Case
from qpool_viz._dialects.rules import OUTPUT_RULES
from qpool_viz._engine.difference import Difference, Prediction
from qpool_viz._engine.layer import Layout
from qpool_viz._engine.plan import Plan
from qpool_viz._engine.precision import EXACT, Precision
from qpool_viz._engine.rounding import Lanes
from qpool_viz.geometry import IDEAL_WINDOWS, window_taps
from qpool_viz.quant import Array

from .theory import Theory, predict

# A larger input is first tried on probes: small blocks around outputs that a theory got wrong.
_PROBE_READS, _FEWEST_PROBED, _MOST_PROBES = 2**12, 32, 6


class Score(NamedTuple):
    """How close a theory comes. The shares are of the outputs in one view."""

    far: float  # the share that a change of rounding could not put right
    wrong: float
    correlation: float
    fingerprint: int  # equal for theories that predict the same values

    @property
    def is_close(self) -> bool:
        return self.far < 0.7 or self.correlation > 0.7


@dataclass(frozen=True, eq=False)
class View:
    """A prediction, and the observed values for the same outputs."""

    predicted: Prediction
    observed: Array
    tolerance: float
    precision: Precision

    @cached_property
    def difference(self) -> Difference:
        gap = self.tolerance
        return self.predicted.difference(self.observed, gap, reals=gap, precision=self.precision)

    @cached_property
    def score(self) -> Score:
        ours, theirs = self.predicted.output, self.observed
        far = wrong = self.difference.count
        if self.predicted.plan.layer.quant:
            far = self.predicted.difference(theirs, self.tolerance + 1).count
        with np.errstate(all="ignore"):
            a, b = ours.ravel().astype(float), theirs.ravel().astype(float)
            a, b = a - a.mean(), b - b.mean()
            correlation = float(abs((a * b).sum()) / np.sqrt((a * a).sum() * (b * b).sum()))
        if not correlation * math.sqrt(ours.size) > 2.5:  # as much as chance gives, or NaN
            correlation = 0.0
        return Score(far / ours.size, wrong / ours.size, correlation, hash(ours.tobytes()))


@dataclass(frozen=True, eq=False)
class Evidence:
    case: Case
    observed: Array
    tolerance: float = 0
    precision: Precision = EXACT
    _probes: list[tuple[int, ...]] = field(default_factory=list, init=False)
    _wholes: dict[Any, View] = field(default_factory=dict, init=False)

    @cached_property
    def as_given(self) -> Prediction | None:
        return predict(self.case, ())

    @cached_property
    def first_difference(self) -> tuple[int, ...] | None:
        """The index of the first output that differs from the expected one, where both exist."""
        return self.whole(self.as_given.plan).difference.first if self.as_given else None

    @cached_property
    def is_large(self) -> bool:
        taps = window_taps(self.case.layer.axes)
        return self.observed.size * min(taps, self.case.x.size) > 4 * _PROBE_READS

    def shaped(self, theory: Theory) -> Plan | None:
        """Return a theory's plan, if it gives the observed shape."""
        found = predict(self.case, theory)
        return found.plan if found and found.plan.shape == self.observed.shape else None

    def fits(self, theory: Theory) -> bool:
        plan = self.shaped(theory)
        return plan is not None and self.gives_observed(plan)

    def gives_observed(self, plan: Plan) -> bool:
        return plan.shape == self.observed.shape and self.failing_view(plan) is None

    def misses(self, theory: Theory) -> float:
        """Count the outputs that a theory gets wrong."""
        plan = self.shaped(theory)
        return self.whole(plan).difference.count if plan else math.inf

    def whole(self, plan: Plan) -> View:
        """Return the view of every output, which plans with the same effect share."""
        if (key := _rules_of(plan)) not in self._wholes:
            self._wholes[key] = View(
                Prediction(self.case.x, plan), self.observed, self.tolerance, self.precision
            )
        return self._wholes[key]

    def failing_view(self, plan: Plan) -> View | None:
        """Return a part of the output in which a plan is wrong, or None if it is right."""
        whole, bug = self.whole(plan), plan.rules.bug
        if not self.is_large or (bug and not bug.stays_in_plane):
            return whole if whole.difference else None
        for index in self._probes:
            if (view := self._probe(plan, index)).difference:
                return view
        if (first := whole.difference.first) is None:
            return None
        self._probes[_MOST_PROBES - 1 :] = [first]
        return self._probe(plan, first)

    def _probe(self, plan: Plan, index: tuple[int, ...]) -> View:
        layout = plan.layer.layout
        batch, channel, centre = layout.split(index)
        taps = math.prod(min(axis.kernel, axis.size) for axis in plan.axes)
        outputs = max(_FEWEST_PROBED, _PROBE_READS // taps)
        side = math.ceil(outputs ** (1 / len(centre)))
        starts = [
            max(0, min(i - side // 2, n - side)) for i, n in zip(centre, plan.spatial, strict=True)
        ]
        block = [range(i, min(n, i + side)) for i, n in zip(starts, plan.spatial, strict=True)]
        part = plan.plane(channel).crop(block)
        # A plane with few outputs, as a global pool has, tells little without its neighbours.
        count = 1 if isinstance(plan.choices["rounding"], Lanes) else _FEWEST_PROBED
        count = min(layout.size("C"), math.ceil(count / math.prod(part.spatial)))
        start = min(channel, layout.size("C") - count)
        x, observed = (
            layout.to_planes(array)[batch, start : start + count]
            for array in (self.case.x, self.observed)
        )
        layer = part.layer.replace(layout=Layout("C" + layout.spatial_letters, x.shape))
        part = dataclasses.replace(part, layer=layer, shape=(count, *part.spatial))
        observed = observed[np.ix_(range(count), *block)]
        return View(Prediction(x, part), observed, self.tolerance, self.precision)


def _rules_of(plan: Plan) -> tuple[Any, ...]:
    """Return what decides a plan's output. On any one layer, many runtimes agree in it."""
    idle = {"declared_size", *vars(IDEAL_WINDOWS)}  # the axes show these
    if plan.layer.quant is None:
        idle |= {"rounding", "padding_fill", "overhang_fill"}
    if not any(axis.overhang for axis in plan.axes) and not plan.rules.bug:
        idle |= {"overhang_counts", "overhang_fill"}
    rules = ((rule, plan.choices[rule]) for rule in OUTPUT_RULES if rule not in idle)
    return plan.layer, plan.axes, *rules
