"""I expected this pool and got that output. Why?"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from qpool_viz._analysis.result import Result
from qpool_viz._analysis.rewrite import MAX_PLANE, find_recipe
from qpool_viz._core.dialect import Dialect
from qpool_viz._core.errors import PoolError
from qpool_viz._core.inputs import as_array
from qpool_viz._core.pool import Pool
from qpool_viz._core.pooling import run
from qpool_viz._core.quant import Quant
from qpool_viz._core.worksheet import real
from qpool_viz._display.explorer.explore import open_explorer
from qpool_viz._display.scene.state import Rival, State, read_rival, read_state
from qpool_viz._runtimes.causes import Causes, in_words
from qpool_viz._runtimes.today import TODAY

from .experiment import Experiment, tell_apart
from .misreadings import misreadings
from .residue import describe_residue
from .search import Search
from .suspects import Theory, runtimes, under

if TYPE_CHECKING:
    from qpool_viz._display.explorer.widget import Explorer

_MOST_LISTED, _MOST_TOLD_APART, _LONGEST_INPUT = 4, 16, 40


@dataclass(frozen=True)
class Match:
    """An explanation: `pool` under `dialect`, the `reason` in words, and any known `fix`."""

    pool: Pool
    dialect: Dialect = field(repr=False)
    reason: str
    fix: str = ""


class Diagnosis(Result):
    """Everything that reproduces an observed output. Each part is worked out when first read."""

    def __init__(
        self,
        state: State,
        observed: ArrayLike,
        narrow: Callable[[list[Theory]], list[Theory]] = list,
    ) -> None:
        self._state, self._narrow = state, narrow
        self._search = Search(state.values.x, np.array(observed), state.layer, state.dialect)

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
        layer, dialect = under(theory, self._state.layer, self._state.dialect)
        return Match(layer.pool, dialect, self._plainly(theory) or "the pool as given")

    @cached_property
    def residue(self) -> str:
        """When nothing fits: where the nearest candidate still differs."""
        search = self._search
        if self._theories:
            return ""
        output, plan = search.output(self._nearest), search.plan(self._nearest)
        if output is None or plan is None:
            return "it gives no output at all"
        return describe_residue(output, search.observed, plan, search.slack)

    @cached_property
    def experiment(self) -> Experiment | None:
        """When several matches fit: a small input that tells the first 16 apart, if one does."""
        if self.nothing_wrong or len(self._theories) < 2:
            return None
        layer, base = self._state.layer, self._state.dialect
        return tell_apart(
            (layer, base), [under(t, layer, base) for t in self._theories[:_MOST_TOLD_APART]]
        )

    @cached_property
    def notes(self) -> list[str]:
        """Signs that the arrays are not what the call says, such as a transposed `observed`."""
        return [] if self.nothing_wrong else list(misreadings(self._search))

    def explore(self) -> "Explorer":
        """Open the expected output beside the observed one, at the first difference."""
        return open_explorer(self._pictured())

    def _pictured(self) -> State:
        state, search = self._state, self._search
        if self._theories and not self.nothing_wrong:
            theory, dialect = self._theories[0], self.matches[0].dialect
            changes = {
                name: value for suspect in theory for name, value in suspect.settings.items()
            }
            if dialect.evidence == "variation":
                dialect = dialect.replace(name="the observed side")
            state = state.but(rival=Rival("observed", dialect, changes))
        elif search.observed.ndim == search.x.ndim and search.observed.size:
            state = state.but(rival=read_rival(search.observed, search.x.ndim))
        if search.first_difference:
            return state.at(search.first_difference)
        if state.rival and search.expected is not None and not self.nothing_wrong:
            # Only the shapes differ, so pin the first output that one side lacks.
            ours, theirs = search.expected.shape, search.observed.shape
            corner = [min(a, b) if a != b else 0 for a, b in zip(ours, theirs, strict=True)]
            return state.but(pinned=state.values.layout.split(corner)[2])
        return state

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
        layer, dialect = under(theory, self._state.layer, self._state.dialect)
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
        causes = Causes(search.layer, wanted, theirs, lambda plan: run(search.x, plan))
        rules = causes.needed(search.is_observed)
        can_rewrite = (
            set(rules) - {"rounding"} and np.prod(wanted.layer.layout.spatial) <= MAX_PLANE
        )
        recipe = find_recipe(search.layer, wanted, runtime) if can_rewrite else None
        helps = recipe and any(recipe.effort(search.layer.pool))
        steps = recipe.steps(search.layer.pool, runtime.label) if recipe and helps else []
        return in_words(rules, wanted, theirs), " ".join(steps)

    def _text(self) -> str:
        if self.nothing_wrong:
            return f"Nothing is wrong: this is what the pool gives on {self._state.dialect.label}."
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
            return f"The pool as given has no output on {self._state.dialect.label}."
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
        ways = [m for m in self._named if m.fix not in ("", first.fix) and m.dialect in TODAY]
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


def diagnose(
    x: ArrayLike,
    observed: ArrayLike,
    pool: Pool,
    quant: Quant | None = None,
    out_quant: Quant | None = None,
    *,
    dialect: str | Dialect = "ideal",
    layout: str | None = None,
) -> Diagnosis:
    """Explain why `observed` is not what `pool` gives for `x` under `dialect`.

    >>> found = diagnose([6, 12, 18, 24], [9, 12, 18, 21], Pool(3, 1, 1))
    >>> found.matches[0].reason
    'count_include_pad is False, not True'
    """
    state = read_state(x, pool, quant, out_quant, dialect, None, layout)
    seen = as_array(observed, "observed")
    if quant and seen.dtype.kind == "f" and not np.array_equal(seen, np.rint(seen)):
        raise PoolError(
            "With quant, observed must hold codes, but it holds fractions. "
            "Use quant.quantize(observed, x.dtype), or the output's quantization if it has one."
        )
    return Diagnosis(state.but(values=state.values.copied()), seen)
