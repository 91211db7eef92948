"""An observed output, and how well a theory predicts it."""

import dataclasses
import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from qpool_viz._dialects.rules import OUTPUT_RULES
from qpool_viz._engine.difference import Difference, Prediction
from qpool_viz._engine.layer import Layout
from qpool_viz._engine.plan import Plan
from qpool_viz._engine.rounding import Lanes
from qpool_viz.geometry import IDEAL_WINDOWS, window_taps
from qpool_viz.quant import Array

from .theory import Subject, Theory, predict

# A larger input is first tried on probes: small blocks around outputs that a theory got wrong.
_PROBE_READS, _FEWEST_PROBED, _MOST_PROBES = 2**12, 32, 6


class View(NamedTuple):
    """A prediction, and the observed values for the same outputs."""

    predicted: Prediction
    observed: Array


class Score(NamedTuple):
    """How close a theory comes. The shares are of the outputs in one view."""

    far: float  # the share that a change of rounding could not put right
    wrong: float
    correlation: float
    fingerprint: int  # equal for theories that predict the same values


@dataclass(frozen=True, eq=False)
class Evidence(Subject):
    observed: Array
    tolerance: int = 0
    _probes: list[tuple[int, ...]] = field(default_factory=list, init=False)
    _judged: dict[Any, Difference] = field(default_factory=dict, init=False)

    @cached_property
    def as_given(self) -> Prediction | None:
        return self.predict(())

    @cached_property
    def first_difference(self) -> tuple[int, ...] | None:
        """The index of the first output that differs from the expected one, where both exist."""
        expected = self.as_given
        return expected.difference(self.observed, self.tolerance).first if expected else None

    @cached_property
    def is_large(self) -> bool:
        taps = window_taps(self.case.layer.axes)
        return self.observed.size * min(taps, self.case.x.size) > 4 * _PROBE_READS

    def shaped(self, theory: Theory) -> Plan | None:
        """Return a theory's plan, if it gives the observed shape."""
        plan = self.plan(theory)
        return plan if plan and plan.shape == self.observed.shape else None

    def fits(self, theory: Theory) -> bool:
        plan = self.shaped(theory)
        return plan is not None and self.gives_observed(plan)

    def gives_observed(self, plan: Plan) -> bool:
        return plan.shape == self.observed.shape and self.failing_view(plan) is None

    def misses(self, theory: Theory) -> float:
        """Count the outputs that a theory gets wrong."""
        plan = self.shaped(theory)
        return self._judge(plan, self.whole(plan).predicted).count if plan else math.inf

    def whole(self, plan: Plan) -> View:
        expected = self.as_given if self.is_large else None
        if expected and _rules_of(expected.plan) == _rules_of(plan):
            return View(expected, self.observed)
        return View(predict(self.case.x, plan), self.observed)

    def failing_view(self, plan: Plan) -> View | None:
        """Return a part of the output in which a plan is wrong, or None if it is right."""
        whole = self.whole(plan)
        if not self._is_probed(plan):
            return whole if self._judge(plan, whole.predicted) else None
        for index in self._probes:
            view = self._probe(plan, index)
            if view.predicted.difference(view.observed, self.tolerance):
                return view
        if (first := self._judge(plan, whole.predicted).first) is None:
            return None
        self._probes[_MOST_PROBES - 1 :] = [first]
        return self._probe(plan, first)

    def score(self, view: View) -> Score:
        ours, theirs = view.predicted.output, view.observed
        far = wrong = view.predicted.difference(theirs, self.tolerance).count
        if self.case.quant:
            far = view.predicted.difference(theirs, self.tolerance + 1).count
        with np.errstate(all="ignore"):
            a, b = ours.ravel().astype(float), theirs.ravel().astype(float)
            a, b = a - a.mean(), b - b.mean()
            correlation = float(abs((a * b).sum()) / np.sqrt((a * a).sum() * (b * b).sum()))
        if not correlation * math.sqrt(ours.size) > 2.5:  # as much as chance gives, or NaN
            correlation = 0.0
        return Score(far / ours.size, wrong / ours.size, correlation, hash(ours.tobytes()))

    def _judge(self, plan: Plan, predicted: Prediction) -> Difference:
        if (key := _rules_of(plan)) not in self._judged:
            self._judged[key] = predicted.difference(self.observed, self.tolerance)
        return self._judged[key]

    def _is_probed(self, plan: Plan) -> bool:
        return self.is_large and (plan.rules.bug is None or plan.rules.bug.stays_in_plane)

    def _probe(self, plan: Plan, index: tuple[int, ...]) -> View:
        layout = plan.layer.layout
        batch, channel, centre = layout.split(index)
        outputs = max(_FEWEST_PROBED, _PROBE_READS // _window_size(plan))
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
        return View(Prediction(x, part, compiled=False), observed[np.ix_(range(count), *block)])


def _rules_of(plan: Plan) -> tuple[Any, ...]:
    """Return what decides a plan's output. On any one layer, many runtimes agree in it."""
    idle = {"ignores", "declared_size", *vars(IDEAL_WINDOWS)}  # the layer and the axes show these
    if plan.layer.quant is None:
        idle |= {"rounding", "accumulator", "padding_fill", "overhang_fill"}
    if not any(axis.overhang for axis in plan.axes) and not plan.rules.bug:
        idle |= {"overhang_counts", "overhang_fill"}
    rules = ((rule, plan.choices[rule]) for rule in OUTPUT_RULES if rule not in idle)
    return plan.layer, plan.axes, *rules


def _window_size(plan: Plan) -> int:
    return math.prod(min(axis.kernel, axis.size) for axis in plan.axes)
