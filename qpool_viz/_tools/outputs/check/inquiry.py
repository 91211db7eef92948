"""Many theories fit a tiny counterexample. The kernel's other answers choose among them."""

import math
from collections.abc import Iterator
from functools import cached_property

from qpool_viz._dialects.case import Case
from qpool_viz._tools.outputs.cases.generator import Generator, Menu
from qpool_viz._tools.outputs.cases.large import is_large
from qpool_viz._tools.outputs.diagnose.diagnosis import Diagnosis
from qpool_viz._tools.outputs.diagnose.experiment import alike
from qpool_viz._tools.outputs.diagnose.match import Match
from qpool_viz._tools.outputs.diagnose.numbers import fitted_tails
from qpool_viz._tools.outputs.diagnose.search import Search
from qpool_viz._tools.outputs.diagnose.suspects import runtimes
from qpool_viz._tools.outputs.diagnose.theory import Theory, cost, has_runtime

from .features import features_for
from .shrink import distractions
from .suite import Outcome, Rerun

_LEADS, _MOST_BUGS, _EXPERIMENTS = 4, 3, 40


class Inquiry:
    """Finds the cause of `example`. `rerun`, if the kernel is at hand, runs it on a new case."""

    def __init__(self, example: Outcome, outcomes: list[Outcome], rerun: Rerun | None) -> None:
        self._example, self._rerun = example, rerun
        answered = (outcome for outcome in outcomes if outcome.got is not None)
        self._answers = sorted(answered, key=lambda outcome: outcome.verdict == "passed")
        groups: dict[tuple[str, str], list[Outcome]] = {}
        for outcome in self._answers:
            groups.setdefault((outcome.vector.case.aim, outcome.verdict), []).append(outcome)
        # Theories are ranked on a sample. Only the best is tried on every answer.
        self._sample = [o for group in groups.values() for o in group[:: 1 + len(group) // 3]]
        self._fitted: dict[tuple[Theory, Outcome], bool] = {}
        self._leads: list[tuple[Theory, Outcome]] = []

    def conclude(self) -> tuple[Diagnosis, str]:
        """Return the cause, and a sentence on any answers that it leaves unexplained."""
        theories = self._explain((), self._example)
        best = theories[0] if theories else ()
        for _ in range(_MOST_BUGS - len(best) if best else 0):
            if (lead := self._lead(best)) is None or not (longer := self._explain(best, lead)):
                break
            theories, best = longer, longer[0]
        named = [name for name, runtime in runtimes().items() if self._is_complete((runtime,))]
        if best and self._is_complete(best):
            theories = self._separate(theories)
        elif named:
            theories = [(runtimes()[named[0]],)]
        elif self._is_doubtful(best):
            return Diagnosis._concluded(self._example.evidence, [], []), ""
        else:
            theories = theories[:1]
        causes = list(dict.fromkeys(map(self._needed, theories)))
        diagnosis = Diagnosis._concluded(self._example.evidence, causes, named)
        return diagnosis, self._doubt(theories[0], causes[0])

    def _explain(self, start: Theory, lead: Outcome) -> list[Theory]:
        """Return the additions to `start` that best predict the sample, cheapest first."""
        candidates, best = list[Theory](), list[Theory]()
        # A search of a large case is slow, so there only the shrunken example is searched.
        for _ in range(1 if is_large(lead.vector.case) else _LEADS):
            found = Search(lead.evidence, start, most=1 if start else 2).found
            found += self._tails() if lead is self._example else ()
            candidates += [t for t in found if not has_runtime(t) and self._fits(t, self._example)]
            best = self._best(candidates, self._misses(start) - 0.5 if start else math.inf)
            self._leads.append((start, lead))
            following = self._lead(best[0] if best else start, start)
            if following is None:
                break
            lead = following
        return best

    def _tails(self) -> Iterator[Theory]:
        """A skipped tail is the whole of a small output, so only larger ones show its rule."""
        for outcome in self._sample:
            case, got = outcome.vector.case, outcome.evidence.observed
            if outcome.verdict != "passed" and got.size and got.ndim == case.x.ndim:
                yield from ((suspect,) for suspect in fitted_tails(case.layer, got))

    def _lead(self, theory: Theory, start: Theory | None = None) -> Outcome | None:
        """Return an unexplained failure with many wrong outputs, since those fix numbers best."""
        used = [lead for since, lead in self._leads if since == start]
        aims = {lead.vector.case.aim for lead in used if lead is not self._example}
        missed = [o for o in self._sample if not self._fits(theory, o)]
        if not missed and (first := next(self._missed(theory), None)):
            self._sample.append(first)
            missed = [first]

        def worth(outcome: Outcome) -> tuple[bool, float]:
            wrong, case = outcome.evidence.misses(theory), outcome.vector.case
            return case.aim not in aims, min(wrong, 16) - 4 * sum(distractions(case))

        failures = (o for o in missed if o.verdict != "passed" and o not in used)
        return max(failures, key=worth, default=None)

    def _best(self, theories: list[Theory], bound: float) -> list[Theory]:
        best: list[Theory] = []
        for theory in sorted(dict.fromkeys(theories), key=cost):
            if (misses := self._misses(theory, bound)) <= bound:
                best, bound = [*best, theory] if misses == bound else [theory], misses
        return best

    def _misses(self, theory: Theory, bound: float = math.inf) -> float:
        """Weigh the sampled answers that a theory gets wrong. A bug may affect only some cases."""
        misses = 0.0
        for outcome in self._sample:
            if not self._fits(theory, outcome):
                misses += 0.5 if outcome.verdict == "passed" else 1
            if misses > bound:
                break
        return misses

    def _fits(self, theory: Theory, outcome: Outcome) -> bool:
        if (theory, outcome) not in self._fitted:
            self._fitted[theory, outcome] = outcome.evidence.fits(theory)
        return self._fitted[theory, outcome]

    def _missed(self, theory: Theory) -> Iterator[Outcome]:
        answers = (self._example, *self._sample, *self._answers)
        return (outcome for outcome in dict.fromkeys(answers) if not self._fits(theory, outcome))

    def _is_complete(self, theory: Theory) -> bool:
        return not any(self._missed(theory))

    def _is_doubtful(self, theory: Theory) -> bool:
        """A theory that explains few other failures probably fits the example by chance."""
        explained = [self._fits(theory, o) for o in self._sample if o.verdict != "passed"]
        return not all(explained) and sum(explained) < max(2, len(explained) / 3)

    def _separate(self, theories: list[Theory]) -> list[Theory]:
        """Merge the theories that are the same, and let the kernel itself decide among the rest."""
        if len(theories) > 1:
            distinct = [group[0] for group in alike(theories, self._experiments)]
            theories = list(filter(self._is_complete, distinct))
        if self._rerun is None:
            return theories
        for case in self._experiments if len(theories) > 1 else ():
            outcome = self._rerun(case) if len(alike(theories, [case])) > 1 else None
            if outcome and outcome.got is not None:
                theories = [t for t in theories if outcome.evidence.fits(t)] or theories
        return theories[:1]

    @cached_property
    def _experiments(self) -> list[Case]:
        like, draw, found = self._example.vector.case, Generator(0), []
        layer = like.layer
        menu = Menu(
            (layer.dtype.name,),
            (layer.rank,),
            (layer.kind,),
            auto_pad=0,
            override=0.1,
            requantize=0.3,
        )
        for _ in range(_EXPERIMENTS):
            case = draw.case(menu)
            planes = case.planes if case.quant else draw.values(case.planes.shape, layer.dtype)
            case = case.with_planes(planes, like.layout).replace(dialect=like.dialect)
            if case.try_predict() and not distractions(case)[0]:
                found.append(case)
        return found

    def _needed(self, theory: Theory) -> Theory:
        """Keep the suspects without which the example is not reproduced."""
        for suspect in reversed(theory):
            if self._fits(fewer := tuple(s for s in theory if s is not suspect), self._example):
                theory = fewer
        return theory

    def _doubt(self, theory: Theory, cause: Theory) -> str:
        sentences: list[str] = []
        for suspect in theory:
            without = tuple(other for other in theory if other is not suspect)
            shows = (o for o in self._missed(without) if self._fits(theory, o))
            if suspect not in cause and (outcome := next(shows, None)):
                reason = Match(outcome.evidence, (suspect,), who="the kernel").reason
                ordinal = "another" if sentences else "a second"
                sentences.append(f"Other failures show {ordinal} bug: {reason}.")
        verdicts = {outcome.verdict for outcome in self._missed(theory)}
        if verdicts == {"passed"} and (condition := self._condition(theory)):
            sentences.append(f"The kernel does this only in cases {condition}.")
        elif "passed" in verdicts:
            sentences.append(
                "The kernel passes other cases that this would break, so the real bug is "
                "narrower, or another one that looks alike here."
            )
        elif verdicts:
            ordinal = "another" if sentences else "a second"
            sentences.append(f"This does not explain every failure, so expect {ordinal} bug.")
        return " ".join(sentences)

    def _condition(self, theory: Theory) -> str:
        """Name a feature that every failure has, and no passed case that the theory breaks."""
        failed = [o.vector.case for o in self._answers if o.verdict != "passed"]
        spared = [outcome.vector.case for outcome in self._missed(theory)]
        for name, has in features_for(failed[0]).items():
            if all(map(has, failed)) and not any(map(has, spared)):
                return f"with {name}"
            if all(map(has, spared)) and not any(map(has, failed)):
                return f"without {name}"
        return ""
