"""Try theories against an observed output."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from qpool_viz._analysis.cases.case import Case
from qpool_viz._analysis.difference import Prediction
from qpool_viz._core.errors import PoolError
from qpool_viz._core.inputs import Array
from qpool_viz._core.plan import Plan, make_plan

from .suspects import Suspect, Theory, mistakes, pairs, rule_changes, runtimes, under

_PROBE_OUTPUTS = 4096


class Search:
    def __init__(self, case: Case, observed: Array) -> None:
        self.case, self.observed = case, observed
        self.x, self.layer, self.base = case.x, case.layer, case.dialect
        self.near_misses: list[tuple[int, Theory]] = []

    @cached_property
    def suspects(self) -> list[Suspect]:
        others = [suspect for suspect in runtimes() if suspect.runtime != self.base]
        return [*mistakes(self.layer), *rule_changes(self.layer, self.base), *others]

    @cached_property
    def as_given(self) -> Prediction | None:
        return self.predict(())

    @property
    def expected(self) -> Array | None:
        return self.as_given.output if self.as_given else None

    @cached_property
    def first_difference(self) -> tuple[int, ...] | None:
        """The index of the first output that differs from the expected one, where both exist."""
        return self.as_given.difference(self.observed).first if self.as_given else None

    def plan(self, theory: Theory) -> Plan | None:
        try:
            return make_plan(*under(theory, self.layer, self.base))
        except PoolError:
            return None

    def predict(self, theory: Theory) -> Prediction | None:
        return Case.of(self.x, *under(theory, self.layer, self.base)).try_predict()

    def has_shape(self, theory: Theory) -> bool:
        plan = self.plan(theory)
        return plan is not None and plan.shape == self.observed.shape

    def fits(self, theory: Theory) -> bool:
        plan = self.plan(theory)
        if plan is None or plan.shape != self.observed.shape:
            return False
        # A large output is first tried where it is known to be wrong.
        misses = self._probe(plan) if self.observed.size > _PROBE_OUTPUTS else 0
        if not misses:
            if (predicted := self.predict(theory)) is None:
                return False
            misses = predicted.difference(self.observed).count
        if misses:
            self.near_misses.append((misses, theory))
        return not misses

    def theories(self) -> Iterator[Theory]:
        """Yield the theories that fit and have no part to spare, simplest first."""
        if self.fits(()):
            yield ()
            yield from ((s,) for s in self.suspects if s.runtime and self.fits((s,)))
            return
        insufficient = []
        for suspect in self.suspects:
            if self.fits((suspect,)):
                yield (suspect,)
            else:
                insufficient.append(suspect)
        shaped = {id(suspect) for suspect in insufficient if self.has_shape((suspect,))}
        for pair in pairs(insufficient):
            # A suspect that cannot alter the shape needs a partner that gets it right.
            a, b = pair
            hopeless = any(not s.can_reshape and id(t) not in shaped for s, t in ((a, b), (b, a)))
            if not hopeless and self.fits(pair):
                yield pair

    def nearest(self) -> Theory:
        """Return a theory that clearly helps, or else the empty one."""
        finalists = [theory for _, theory in sorted(self.near_misses, key=lambda miss: miss[0])[:5]]
        best: Theory = ()
        for theory in sorted(finalists, key=len):
            if 2 * self._misses(theory) <= self._misses(best) and self._misses(theory) < np.inf:
                best = theory
        return best

    def is_observed(self, plan: Plan) -> bool:
        return not Prediction(self.x, plan).difference(self.observed)

    def _misses(self, theory: Theory) -> float:
        predicted = self.predict(theory)
        if predicted is None or predicted.plan.shape != self.observed.shape:
            return np.inf
        return predicted.difference(self.observed).count

    def _probe(self, plan: Plan) -> int:
        layout = self.layer.layout
        batch, channel, centre = layout.split(self.first_difference or (0,) * self.x.ndim)
        reach = round(_PROBE_OUTPUTS ** (1 / len(centre))) // 2
        block = [
            range(max(0, i - reach), min(size, i + reach))
            for i, size in zip(centre, plan.spatial, strict=True)
        ]
        plane, plan = layout.to_planes(self.x)[batch, channel], plan.plane(channel).crop(block)
        observed = layout.to_planes(self.observed)[batch, channel][np.ix_(*block)]
        return Prediction(plane, plan).difference(observed).count
