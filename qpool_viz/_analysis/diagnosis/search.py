"""Try theories against an observed output."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from qpool_viz._core.dialect import Dialect
from qpool_viz._core.errors import PoolError
from qpool_viz._core.inputs import Array
from qpool_viz._core.layer import Layer
from qpool_viz._core.matching import differing, matches, slack_for
from qpool_viz._core.plan import Plan, make_plan
from qpool_viz._core.pooling import plan_for, run
from qpool_viz._core.worksheet import Worksheet

from .suspects import Suspect, Theory, pairs, rule_changes, runtimes, slips, under

_PROBE_OUTPUTS = 4096


class Search:
    def __init__(self, x: Array, observed: Array, layer: Layer, base: Dialect) -> None:
        self.x, self.observed, self.layer, self.base = x, observed, layer, base
        self.slack = slack_for(x)
        self.near_misses: list[tuple[int, Theory]] = []

    @cached_property
    def suspects(self) -> list[Suspect]:
        others = [suspect for suspect in runtimes() if suspect.runtime != self.base]
        return [*slips(self.layer), *rule_changes(self.layer, self.base), *others]

    @cached_property
    def expected(self) -> Array | None:
        return self.output(())

    @cached_property
    def first_difference(self) -> tuple[int, ...] | None:
        """The index of the first output that differs from the expected one, where both exist."""
        expected, observed = self.expected, self.observed
        if expected is None or expected.ndim != observed.ndim:
            return None
        shared = tuple(map(slice, np.minimum(expected.shape, observed.shape)))
        differs = differing(expected[shared], observed[shared], self.slack)
        if not differs.any():
            return None
        return tuple(map(int, np.unravel_index(differs.argmax(), differs.shape)))

    def plan(self, theory: Theory) -> Plan | None:
        try:
            return make_plan(*under(theory, self.layer, self.base))
        except PoolError:
            return None

    def output(self, theory: Theory) -> Array | None:
        try:
            return run(self.x, plan_for(self.x, *under(theory, self.layer, self.base)))
        except PoolError:
            return None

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
            if (output := self.output(theory)) is None:
                return False
            misses = int(differing(output, self.observed, self.slack).sum())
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

    def is_observed(self, output: Array) -> bool:
        return matches(output, self.observed, self.slack)

    def _misses(self, theory: Theory) -> float:
        output = self.output(theory)
        if output is None or output.shape != self.observed.shape:
            return np.inf
        return float(differing(output, self.observed, self.slack).sum())

    def _probe(self, plan: Plan) -> int:
        layout = self.layer.layout
        batch, channel, centre = layout.split(self.first_difference or (0,) * self.x.ndim)
        reach = round(_PROBE_OUTPUTS ** (1 / len(centre))) // 2
        block = [
            range(max(0, i - reach), min(size, i + reach))
            for i, size in zip(centre, plan.spatial, strict=True)
        ]
        values = Worksheet(layout.to_planes(self.x)[batch, channel], plan, channel, block).values
        observed = layout.to_planes(self.observed)[batch, channel][np.ix_(*block)]
        return int(differing(values, observed.ravel(), self.slack).sum())
