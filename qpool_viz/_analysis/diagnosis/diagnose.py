"""I expected this pool and got that output. Why?"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from qpool_viz._analysis.cases.case import Case
from qpool_viz._analysis.causes import Causes, in_words
from qpool_viz._analysis.rewrite.search import MAX_PLANE, find_recipe
from qpool_viz._analysis.worksheet import real
from qpool_viz._core.dialect import Dialect, label_for
from qpool_viz._core.pool import AnyPool
from qpool_viz._runtimes.catalogue import CURRENT

from .experiment import Experiment, tell_apart
from .misreadings import misreadings
from .regions import describe_errors
from .search import Search
from .suspects import Theory, runtimes, under

_MOST_LISTED, _MOST_TOLD_APART, _LONGEST_INPUT = 4, 16, 40


@dataclass(frozen=True)
class Match:
    """An explanation: `pool` under `dialect`, the `reason` in words, and any known `fix`."""

    pool: AnyPool
    dialect: Dialect = field(repr=False)
    reason: str
    fix: str = ""


class PlainDiagnosis:
    def __init__(
        self,
        case: Case,
        observed: ArrayLike,
        narrow: Callable[[list[Theory]], list[Theory]] = list,
    ) -> None:
        self._case, self._narrow = case, narrow
        self._search = Search(case, np.array(observed))

    @cached_property
    def runtimes(self) -> list[str]:
        """The names in `DIALECTS` that reproduce the output with the pool as given."""
        return [suspect.kind for suspect in runtimes() if self._search.fits((suspect,))]

    @cached_property
    def matches(self) -> list[Match]:
        """Simplest first. When nothing is wrong, the first is the unchanged pool."""
        return [self._match(theory) for theory in self._theories]

    @property
    def nothing_wrong(self) -> bool:
        return self._theories[:1] == [()]

    @cached_property
    def nearest(self) -> Match | None:
        """When nothing fits: the closest candidate, which may be the unchanged pool."""
        if self._theories:
            return None
        theory = self._nearest
        layer, dialect = under(theory, self._case.layer, self._case.dialect)
        return Match(layer.pool, dialect, self._plainly(theory) or "the pool as given")

    @cached_property
    def residue(self) -> str:
        """When nothing fits: where the nearest candidate still differs."""
        search = self._search
        if self._theories:
            return ""
        nearest = search.predict(self._nearest)
        return describe_errors(nearest, search.observed) if nearest else "it gives no output at all"

    @cached_property
    def experiment(self) -> Experiment | None:
        """When several matches fit: a small input that tells the first 16 apart, if one does."""
        if self.nothing_wrong or len(self._theories) < 2:
            return None
        layer, base = self._case.layer, self._case.dialect
        return tell_apart(
            (layer, base), [under(t, layer, base) for t in self._theories[:_MOST_TOLD_APART]]
        )

    @cached_property
    def notes(self) -> list[str]:
        """Signs that the arrays are not what the call says, such as a transposed `observed`."""
        return [] if self.nothing_wrong else list(misreadings(self._search))

    @cached_property
    def _theories(self) -> list[Theory]:
        return self._narrow(list(self._search.theories()))

    @cached_property
    def _nearest(self) -> Theory:
        return self._search.nearest()

    @staticmethod
    def _plainly(theory: Theory) -> str:
        reasons = (f"it runs on {s.reason}" if s.runtime else s.reason for s in theory)
        return ", and ".join(reasons).replace(", and the runtime", ", and it")

    def _match(self, theory: Theory) -> Match:
        layer, dialect = under(theory, self._case.layer, self._case.dialect)
        reason = self._plainly(theory) or "nothing is wrong"
        fix = " ".join(suspect.fix for suspect in theory if suspect.fix)
        if len(theory) == 1 and theory[0].runtime and not self.nothing_wrong:
            rules, fix = self._on_runtime(theory, dialect)
            reason = rules or reason
        return Match(layer.pool, dialect, reason, fix)

    def _on_runtime(self, theory: Theory, runtime: Dialect) -> tuple[str, str]:
        """Name the runtime's rules that matter here, and a way around them."""
        search = self._search
        wanted, theirs = search.plan(()), search.plan(theory)
        if wanted is None or theirs is None:
            return "", ""
        causes = Causes(search.layer, wanted, theirs, search.is_observed)
        rules = causes.needed(bool)
        can_rewrite = (
            set(rules) - {"rounding"} and np.prod(wanted.layer.layout.spatial) <= MAX_PLANE
        )
        recipe = find_recipe(search.layer, wanted, runtime) if can_rewrite else None
        helps = recipe and any(recipe.effort(search.layer.pool))
        steps = recipe.steps(search.layer.pool, runtime.label) if recipe and helps else []
        return in_words(rules, wanted, theirs), " ".join(steps)

    def __repr__(self) -> str:
        if self.nothing_wrong:
            label = label_for(self._case.dialect, self._case.layer)
            return f"Nothing is wrong: this is what the pool gives on {label}."
        return "\n".join([*self._findings(), *self._fixes(), *(f"Note: {n}" for n in self.notes)])

    def _findings(self) -> list[str]:
        if self.nearest:
            nearest = f"Nearest: {self.nearest.reason}; {self.residue}."
            return ["No known cause reproduces this output.", self._difference(), nearest]
        lines = [*self._causes(), self._difference()]
        if named := ", ".join(match.dialect.label for match in self._named):
            lines.append(f"Runtimes that give exactly this: {named}.")
        return lines

    def _difference(self) -> str:
        search = self._search
        expected, observed, at = search.expected, search.observed, search.first_difference
        if expected is None:
            return f"The pool as given has no output on {self._case.dialect.label}."
        if expected.shape != observed.shape or at is None:
            return f"Expected shape {expected.shape}, observed {observed.shape}."
        ours, theirs = real(expected[at]), real(observed[at])
        return f"First difference, at {list(at)}: expected {ours}, observed {theirs}."

    @cached_property
    def _listed(self) -> list[Match]:
        """The causes worth reading: runtimes have a line of their own, and simple ones suffice."""
        rated = [
            (sum(suspect.complexity for suspect in theory), match)
            for theory, match in zip(self._theories, self.matches, strict=True)
        ]
        simplest = min(rating for rating, _ in rated)
        return [match for rating, match in rated if rating == simplest]

    @cached_property
    def _named(self) -> list[Match]:
        pairs = zip(self._theories, self.matches, strict=True)
        return [match for theory, match in pairs if len(theory) == 1 and theory[0].runtime]

    def _causes(self) -> list[str]:
        listed = self._listed
        if len(listed) == 1:
            return [f"Cause: {listed[0].reason}."]
        lines = [f"{n}. {match.reason}" for n, match in enumerate(listed[:_MOST_LISTED], 1)]
        more = len(self.matches) - len(lines)
        return [
            "Several causes fit this output:",
            *lines,
            *[f"({more} more in .matches)"] * bool(more),
        ]

    def _fixes(self) -> list[str]:
        if not self.matches:
            return []
        first, lines = self._listed[0], []
        if first.fix:
            is_shared = all(match.fix == first.fix for match in self._listed[:_MOST_LISTED])
            lines.append(f"{'Fix' if is_shared else 'Fix for the first'}: {first.fix}")
        ways = [m for m in self._named if m.fix not in ("", first.fix) and m.dialect in CURRENT]
        lines += [f"On {match.dialect.label}: {match.fix}" for match in ways[:1]]
        if experiment := self.experiment:
            x = experiment.x
            shown = f"x = {x.tolist()}" if x.size <= _LONGEST_INPUT else f"shape {x.shape}"
            lines.append(
                f"Several explanations fit. To tell them apart, run .experiment.x ({shown}) "
                "and diagnose again."
            )
        elif len(self._listed) > 1:
            lines.append("With this pool, those causes agree on every small input that was tried.")
        return lines
