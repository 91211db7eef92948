"""Find the theories that reproduce an output.

Every suspect is tried alone. If none suffices, the few that came closest are extended by a second
suspect, and then by a third. Noise comes close to nothing, so it gets few chances to fit.
"""

import math
from collections.abc import Iterator

from qpool_viz._dialects.catalogue import CURRENT
from qpool_viz._dialects.dialect import choices_for
from qpool_viz.errors import PoolError

from .bugs import LayoutSwap
from .evidence import Evidence, Score, View
from .numbers import fitted_numbers, fitted_tails
from .shapes import fitted_windows
from .suspects import known_suspects, runtimes
from .theory import Suspect, Theory, cost, has_runtime, under

RIVAL_MARGIN = 0.9  # a theory that costs this much more than the best is no longer a rival
_MOST_SUSPECTS, _BEAM = 3, 3
_NOWHERE = Score(math.inf, math.inf, 0.0, 0)


class Search:
    """`found` holds the theories that add to `start` and fit, most likely first."""

    def __init__(self, evidence: Evidence, start: Theory = (), most: int = _MOST_SUSPECTS) -> None:
        self._evidence, self._start = evidence, start
        self._failed: dict[Theory, View] = {}  # each with a part of the output that refutes it
        self._tried: set[frozenset[Suspect]] = set()
        self.found: list[Theory] = []
        self._try(start)
        beam = [] if self.found else [start]
        for depth in range(1, most + 1):
            extended = [(*theory, s) for theory in beam for s in self._suspects(theory)]
            for theory in sorted(extended, key=cost):
                # On a large input, it is not worth confirming far less likely causes.
                plain = (self.rank(found) for found in self.found if not has_runtime(found))
                is_unlikely = cost(theory) >= min(plain, default=math.inf) + RIVAL_MARGIN
                is_runtime = len(theory) == 1 and has_runtime(theory)
                if is_runtime or not (is_unlikely and evidence.is_large):
                    self._try(theory)
            if any(self.rank(theory) - cost(start) < 1.5 * (depth + 1) for theory in self.found):
                break
            beam = self._promising([theory for theory in extended if theory in self._failed])
        self.found = sorted(self.found, key=self.rank)

    def rank(self, theory: Theory) -> float:
        """Where a current runtime gives the output, a fitted number is probably a coincidence."""
        is_fitted = any(suspect.numbers for suspect in theory)
        runs = (found[0].runtime in CURRENT for found in self.found if len(found) == 1)
        return cost(theory) + 2 * (is_fitted and any(runs))

    def nearest(self) -> Theory:
        """Return a theory that clearly helps, or else the start."""
        ranked = sorted(self._failed, key=lambda theory: (self._score(theory)[:2], cost(theory)))
        best, misses = self._start, self._evidence.misses
        for theory in sorted(ranked[:5], key=cost):
            is_plausible = not any(s.numbers for s in theory) or self._score(theory).wrong < 0.5
            if is_plausible and 2 * misses(theory) <= misses(best) and misses(theory) < math.inf:
                best = theory
        return best

    def _score(self, theory: Theory) -> Score:
        return self._failed[theory].score if theory in self._failed else _NOWHERE

    def _try(self, theory: Theory) -> None:
        evidence = self._evidence
        if frozenset(theory) in self._tried:
            return
        self._tried.add(frozenset(theory))
        if (plan := evidence.shaped(theory)) is None:
            return
        if view := evidence.failing_view(plan):
            self._failed[theory] = view
        elif not any(map(evidence.fits, self._parts(theory))):
            self.found.append(theory)

    def _parts(self, theory: Theory) -> Iterator[Theory]:
        """Leave out each earlier suspect in turn, since a theory must have none to spare."""
        for index in range(len(self._start), len(theory) - 1):
            yield theory[:index] + theory[index + 1 :]

    def _suspects(self, theory: Theory) -> Iterator[Suspect]:
        evidence, is_first = self._evidence, theory == self._start
        try:
            layer, dialect = under(evidence.case, theory)
        except PoolError:
            return
        found = list(known_suspects(layer, choices_for(dialect, layer)))
        if evidence.observed.ndim == len(layer.layout.shape) and evidence.observed.size:
            found += fitted_windows(layer, layer.layout.split(evidence.observed.shape)[2])
        if view := self._failed.get(theory):
            if is_first:  # the whole output confines a number best
                view = evidence.whole(evidence.shaped(theory) or view.predicted.plan)
            found += fitted_numbers(view)
            found += fitted_tails(layer, evidence.observed)
        rules = {rule for suspect in theory for rule in suspect.rules}
        if not rules and not any(suspect.numbers for suspect in theory):
            found += [s for s in runtimes().values() if s.runtime != evidence.case.dialect]
        given = evidence.case.layer
        taken = rules | {name for suspect in theory for name in suspect.settings_for(given)}
        is_near = is_first or self._score(theory).far == 0
        for suspect in found:
            is_idle = "rounding" in suspect.rules and not (is_near or suspect.numbers)
            is_idle |= evidence.is_large and self._is_too_slow(theory, suspect)
            if not is_idle and taken.isdisjoint({*suspect.rules, *suspect.settings_for(layer)}):
                yield suspect

    def _is_too_slow(self, theory: Theory, suspect: Suspect) -> bool:
        """A bug that crosses channels cannot be probed, so it needs some sign in its favour."""
        bug, evidence = suspect.rules.get("bug"), self._evidence
        if bug is None or bug.stays_in_plane or suspect.numbers:
            return False
        if theory or not (evidence.as_given and (first := evidence.first_difference)):
            return True
        if isinstance(bug, LayoutSwap):
            return self._score(()).correlation > 0.5
        plan = evidence.as_given.plan
        outputs = zip(plan.axes, plan.layer.layout.split(first)[2], strict=True)
        return not any(axis.size in axis.taps(output) for axis, output in outputs)

    def _promising(self, theories: list[Theory]) -> list[Theory]:
        """Choose the theories to extend: those that come closer than without their last suspect."""
        distinct: dict[int, Theory] = {}
        for theory in sorted(theories, key=cost):
            score, before = self._score(theory), self._score(theory[:-1])
            is_closer = score[:2] < before[:2] or score.correlation > before.correlation + 0.01
            if is_closer and score.is_close and not has_runtime(theory):
                distinct.setdefault(score.fingerprint, theory)
        closest = sorted(distinct.values(), key=lambda theory: self._score(theory)[:2])
        alike = sorted(distinct.values(), key=lambda theory: -self._score(theory).correlation)
        plainest = sorted(distinct.values(), key=lambda theory: self._score(theory).far)[:_BEAM]
        return list(dict.fromkeys([*closest[:2], *alike[:2], *plainest, *self._flags(theories)]))

    def _flags(self, theories: list[Theory]) -> Iterator[Theory]:
        """A flipped flag may show nothing until a second suspect makes use of it."""
        evidence, start = self._evidence, self._start
        if any(len(theory) > len(start) + 1 for theory in theories):
            return
        view = self._failed.get(start)
        if view is None or view.score.is_close:
            layer = evidence.case.layer
            for suspect in known_suspects(layer, choices_for(evidence.case.dialect, layer)):
                if suspect.cost == 1 and (view or "ceil_mode" in suspect.settings_for(layer)):
                    yield (*start, suspect)


def spare_outputs(evidence: Evidence, theory: Theory) -> float:
    """Count the outputs that a theory's fitted numbers put right, less one for each number."""
    fitted = [suspect for suspect in theory if suspect.numbers]
    counts = [evidence.misses(tuple(s for s in theory if s is not own)) for own in fitted]
    return min([evidence.observed.size, *counts]) - sum(suspect.numbers for suspect in fitted)
