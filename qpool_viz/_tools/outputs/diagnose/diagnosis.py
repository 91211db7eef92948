"""`diagnose`: I expected this pool and got that output. Why?"""

import math
import re
from functools import cached_property
from numbers import Real
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike

from qpool_viz._dialects.case import Case
from qpool_viz._dialects.catalogue import CURRENT, DIALECTS
from qpool_viz._dialects.dialect import Dialect, label_for
from qpool_viz._engine.layer import check_types
from qpool_viz._engine.precision import Precision, precisions
from qpool_viz._engine.reals import is_whole
from qpool_viz._explorer import fingerprints
from qpool_viz._explorer.results import Result, state_of
from qpool_viz._explorer.scene.state import State, Versus
from qpool_viz._explorer.widgets.explore import open_explorer
from qpool_viz._explorer.worksheet import count, real
from qpool_viz._fingerprint import Fingerprint
from qpool_viz.errors import PoolError, whole_number
from qpool_viz.pools import AnyPool
from qpool_viz.quant import Array, Quant, as_array, as_output, in_shape, quant_of

from .evidence import Evidence
from .experiment import Experiment, alike, experiments, tell_apart
from .hints import describe_errors, is_within, misreadings
from .match import Match
from .reading import code_readings, tie_error
from .search import RIVAL_MARGIN, Search, spare_outputs
from .suspects import runtimes
from .theory import Theory, cost, has_runtime, predict

if TYPE_CHECKING:
    from qpool_viz._explorer.widgets.widget import Explorer

_MOST_LISTED, _MOST_TOLD_APART, _MOST_MERGED, _LONGEST_INPUT = 4, 16, 16, 40
# In outputs to spare: below the first a fit is no match, and below the second it gets a warning.
_FEWEST_SPARE, _ENOUGH_SPARE = 2, 8


def read_tolerance(tolerance: Any, has_codes: bool) -> float:
    if has_codes:
        return whole_number("tolerance, a number of codes,", tolerance, least=0)
    is_number = isinstance(tolerance, Real) and not isinstance(tolerance, bool)
    if not (is_number and 0 <= tolerance < math.inf):
        raise PoolError(f"tolerance must be a distance of 0 or more, got {tolerance!r:.80}.")
    return float(tolerance)


class Diagnosis(Result):
    """Everything that reproduces an observed output. Each part is worked out when first read."""

    def __init__(self, evidence: Evidence) -> None:
        self._evidence, self._case = evidence, evidence.case
        self._reading = ""  # how real values were read as codes

    @classmethod
    def _concluded(cls, evidence: Evidence, theories: list[Theory], runtimes: list[str]) -> Self:
        """Take what `check` concludes from a kernel's other answers, in place of a search."""
        found = cls(evidence)
        found.matches = [Match(evidence, theory, who="the kernel") for theory in theories]
        found.nearest = None if theories else Match(evidence, ())
        found.runtimes, found.notes, found._doubt = runtimes, [], ""
        return found

    @property
    def precision(self) -> str:
        """The rounding that was allowed for, such as "float16". It is empty for exact data."""
        return self._evidence.precision.words

    @cached_property
    def runtimes(self) -> list[str]:
        """The names in `DIALECTS` that reproduce the output with the pool as given."""
        return [name for name, runtime in runtimes().items() if self._evidence.fits((runtime,))]

    @cached_property
    def matches(self) -> list[Match]:
        """The most likely first. When nothing is wrong, the first is the unchanged pool."""
        current = (DIALECTS[name] for name in self.runtimes if DIALECTS[name] in CURRENT)
        runtime = next(current, None)
        return [Match(self._evidence, first, same, runtime) for first, *same in self._groups]

    @cached_property
    def nothing_wrong(self) -> bool:
        return self._evidence.fits(())

    @cached_property
    def nearest(self) -> Match | None:
        """When nothing fits: the closest candidate, which may be the unchanged pool."""
        return None if self.matches else Match(self._evidence, self._search.nearest())

    @cached_property
    def residue(self) -> str:
        """When nothing fits: where and how the nearest candidate still differs."""
        if self.nearest is None:
            return ""
        if nearest := predict(self._case, self.nearest._theory):
            return describe_errors(self._evidence.whole(nearest.plan))
        return "it gives no output at all"

    @cached_property
    def experiment(self) -> Experiment | None:
        """When several matches fit: a small input that tells the first ones apart, if one does."""
        if self.nothing_wrong or len(self.matches) < 2:
            return None
        theories = [match._theory for match in self.matches[:_MOST_TOLD_APART]]
        return tell_apart(self._case, theories, max(len(self._listed), _MOST_LISTED))

    @cached_property
    def notes(self) -> list[str]:
        """How the arrays were read, signs that they were misread, and a fit on too few outputs."""
        notes = [self._reading]
        if not self.nothing_wrong:
            notes += [self._doubt, *misreadings(self._evidence, bool(self.matches))]
        return list(filter(None, notes))

    @cached_property
    def _search(self) -> Search:
        return Search(self._evidence)

    @cached_property
    def _groups(self) -> list[list[Theory]]:
        """The theories that fit, where those that are the same for this pool form one group."""
        if self.nothing_wrong:
            others = (runtimes()[name] for name in self.runtimes)
            theories: list[Theory] = [(s,) for s in others if s.runtime != self._case.dialect]
            return [[theory] for theory in [(), *theories]]
        found = [theory for theory in self._search.found if self._has_support(theory)]
        plain = [theory for theory in found if not has_runtime(theory)][:_MOST_MERGED]
        groups = alike(plain, experiments(self._case)) + [[t] for t in found if has_runtime(t)]
        return sorted(groups, key=lambda group: self._search.rank(group[0]))

    @cached_property
    def _wrong_outputs(self) -> int:
        """The number of outputs that a cause has to explain: all, if the shape is wrong."""
        return int(min(self._evidence.misses(()), self._evidence.observed.size))

    def _has_support(self, theory: Theory) -> bool:
        """More freedom fits more noise, so it must be borne out by more outputs."""
        if len(theory) > max(1, self._wrong_outputs):
            return False
        if any(suspect.numbers for suspect in theory):
            fewest = _FEWEST_SPARE if self._case.quant else 1  # a float has more digits to match
            return spare_outputs(self._evidence, theory) >= fewest
        return (
            len(theory) == 1 or not self._case.quant or self._evidence.observed.size > len(theory)
        )

    def _warning(self) -> str:
        evidence = self._evidence
        if not self.matches and self._search.found:
            guess = Match(evidence, self._search.found[0]).reason
            return (
                f"There are too few outputs to name a cause. One guess is that {guess}, but so "
                "little could fit by chance. Run a larger input."
            )
        theory = self.matches[0]._theory if self.matches else ()
        numbers, spare = sum(s.numbers for s in theory), spare_outputs(evidence, theory)
        if theory and spare < (_ENOUGH_SPARE if numbers else 4 * bool(self._case.quant)):
            return (
                f"This rests on only {count(int(spare) + numbers, 'output')}, too few to rule out "
                "chance. Run a larger input to confirm it."
            )
        # There are many bugs to try, and far more pairs of causes.
        has_bug = any("bug" in suspect.rules for suspect in theory)
        if (has_bug or len(theory) > 1) and self._wrong_outputs < 2 * len(theory):
            return (
                f"This rests on only {count(self._wrong_outputs, 'wrong output')}, too few to rule "
                "out chance. Run a larger input to confirm it."
            )
        return ""

    @cached_property
    def _doubt(self) -> str:
        """Say why the first cause may fit by chance, if it may."""
        evidence, expected = self._evidence, self._evidence.as_given
        warning = self._warning()
        if warning or self._case.quant or not (self.matches and expected and evidence.shaped(())):
            return warning
        is_slight = is_within(0.01, self._case.x, expected.output, evidence.observed)
        if is_slight and self._wrong_outputs < 4:
            few = count(self._wrong_outputs, "small difference")
            return f"This rests on only {few}, as printing can cause. Run a larger input."
        return ""

    def __repr__(self) -> str:
        notes = [f"Note: {note}" for note in self.notes]
        if self.nothing_wrong:
            label, gap = label_for(self._case.dialect, self._case.layer), self._evidence.tolerance
            amount = count(int(gap), "code") if self._case.quant else real(gap)
            within = f", within {amount}" * bool(gap)
            within += f", at the precision of {self.precision}" * bool(self.precision)
            verdict = f"Nothing is wrong: this is what the pool gives on {label}{within}."
            return "\n".join([verdict, *notes])
        judged = [f"Compared at the precision of {self.precision}."] * bool(self.precision)
        return "\n".join([*self._findings(), *judged, *self._advice(), *notes])

    def _findings(self) -> list[str]:
        if self.nearest:
            nearest = f"Nearest: {self.nearest.reason}; {self.residue}."
            return ["No known cause reproduces this output.", self._difference(), nearest]
        lines = [*self._causes(), self._difference()]
        if named := ", ".join(DIALECTS[name].label for name in self.runtimes):
            exactly = "this" if self.precision else "exactly this"
            exactly = "this, within the tolerance" if self._evidence.tolerance else exactly
            lines.append(f"Runtimes that give {exactly}: {named}.")
        if fix := self.matches[0].fix:
            lines.append(f"{'Fix' if len(self._listed) == 1 else 'Fix for the first'}: {fix}")
        return lines

    def _difference(self) -> str:
        evidence = self._evidence
        if evidence.as_given is None:
            return f"The pool as given has no output on {self._case.dialect.label}."
        expected, observed = evidence.as_given.output, evidence.observed
        if expected.shape != observed.shape or (at := evidence.first_difference) is None:
            return f"Expected shape {expected.shape}, observed {observed.shape}."
        ours, theirs = real(expected[at]), real(observed[at])
        return f"First difference, at {list(at)}: expected {ours}, observed {theirs}."

    @cached_property
    def _listed(self) -> list[Match]:
        """The causes worth reading. Runtimes have a line of their own."""
        first, *rest = self.matches
        limit = cost(first._theory) + RIVAL_MARGIN
        rivals = [m for m in rest if cost(m._theory) < limit and not has_runtime(m._theory)]
        return [first, *rivals][:_MOST_LISTED]

    def _causes(self) -> list[str]:
        listed = self._listed
        if len(listed) == 1:
            return [f"{'Possible cause' if self._doubt else 'Cause'}: {listed[0].reason}."]
        lines = [f"{n}. {match.reason}" for n, match in enumerate(listed, 1)]
        heading = "Possible causes" if self._doubt else "Several causes fit this output"
        more = len(self.matches) - len(lines)
        return [
            f"{heading}, the most likely first:",
            *lines,
            *[f"({more} more in .matches)"] * bool(more),
        ]

    def _advice(self) -> list[str]:
        if not self.matches or len(self._listed) < 2 or not self.experiment:
            return []
        x = self.experiment.x
        shown = f"shape {x.shape}"
        if x.size <= _LONGEST_INPUT:
            shown = re.sub(r"\.0\b", "", f"x = {x.tolist()}")
        return [f"To tell them apart, run .experiment.x ({shown}) and diagnose again."]

    def explore(self) -> "Explorer":
        """Open the expected output beside the observed one, at the first difference."""
        return open_explorer(self._pictured())

    def _fingerprint(self) -> Fingerprint:
        expected, observed = self._evidence.as_given, self._evidence.observed
        if expected is None:
            return fingerprints.of_plans(self._case.x, [], [observed])
        return fingerprints.of_plans(self._case.x, [expected.plan], [expected.output, observed])

    def _pictured(self) -> State:
        evidence, case = self._evidence, self._case
        observed = evidence.observed
        is_drawable = observed.ndim == case.x.ndim and observed.size
        as_judged = Versus(
            "observed",
            observed=observed,
            holds_codes=case.quant is not None,
            precision=evidence.precision,
            tolerance=evidence.tolerance,
        )
        state = state_of(case, self._versus() or (as_judged if is_drawable else None))
        if evidence.first_difference:
            return state.at(evidence.first_difference)
        if state.versus and evidence.as_given and not self.nothing_wrong:
            # Only the shapes differ, so pin the first output that one side lacks.
            ours, theirs = evidence.as_given.plan.shape, observed.shape
            corner = [min(a, b) if a != b else 0 for a, b in zip(ours, theirs, strict=True)]
            return state.replace(pinned=case.layer.layout.split(corner)[2])
        return state

    def _versus(self) -> Versus | None:
        """Return the first cause as a second side, if that side can show its working."""
        if self.nothing_wrong or not self.matches or self._evidence.tolerance or self.precision:
            return None
        match, case = self.matches[0], self._case
        is_same_kind = type(match.pool) is type(case.pool) and match.dialect.bug == "none"
        if not is_same_kind or (match.quant, match.out_quant) != (case.quant, case.out_quant):
            return None
        given, dialect = vars(case.pool), match.dialect
        changes = {name: value for name, value in vars(match.pool).items() if value != given[name]}
        if dialect.evidence == "variation":
            dialect = dialect.replace(name="the observed side")
        return Versus("observed", dialect, changes)


def diagnose(
    x: ArrayLike,
    observed: ArrayLike,
    pool: AnyPool,
    quant: Quant | None = None,
    out_quant: Quant | None = None,
    *,
    dialect: str | Dialect = "ideal",
    layout: str | None = None,
    tolerance: float = 0,
) -> Diagnosis:
    """Explain why `observed` is not what `pool` gives for `x` under `dialect`.

    >>> import qpool_viz as qv
    >>> found = qv.diagnose([6, 12, 18, 24], [9, 12, 18, 21], qv.Pool(3, 1, 1))
    >>> found.matches[0].reason
    'count_include_pad is False, not True'

    Args:
        x: The input: real numbers, or if `quant` is given, codes or their real values.
        observed: The output that the kernel or the runtime gave, in either of those forms.
        pool: A `Pool`, a `MaxPool` or an `AdaptivePool`.
        quant: The scale and zero point of the codes in `x`.
        out_quant: The scale and zero point of the output. The default is `quant`.
        dialect: The runtime whose rules to follow: a name from `DIALECTS`, or a `Dialect`.
        layout: A letter for each axis of `x`, such as "NHWC".
        tolerance: How far an output may be off, and still count as explained: in codes, or for
            floats in real units. Printed digits and 16-bit floats are allowed for without it.
    """
    check_types(layout, quant, out_quant)
    if quant := quant_of(x, quant):
        out_quant = out_quant or quant_of(observed, name="observed") or quant
    given, seen = as_array(x), as_output(observed, out_quant, "observed")
    stated, gap = Precision.stated_by(x, observed), read_tolerance(tolerance, quant is not None)

    def explain(x: ArrayLike, seen: Array, reading: str = "") -> Diagnosis:
        case = Case.read(x, pool, quant, out_quant, dialect, layout)
        if expected := case.try_predict():
            seen = in_shape(seen, expected.plan.shape)
        case = case.replace(x=case.x.copy(order="K"))
        is_rounded = quant and any(stated.input) and given.dtype.kind == "f" and not is_whole(given)
        if error := tie_error(case, seen, given, stated.input) if is_rounded else 0:
            reading += " Some samples lie so near a tie that their digits allow either code."
        found = _at_its_precision(case, np.array(seen), max(gap, error), stated)
        found._reading = reading
        return found

    if not (quant and out_quant and given.size and seen.size):
        return explain(x, seen)
    found = [
        explain(x if codes.dtype == given.dtype else codes, output, reading)
        for codes, output, reading in code_readings(given, seen, quant, out_quant, stated)
    ]
    found = [each for each in found if each._evidence.as_given] or found or [explain(x, seen)]
    if len({each.matches[0].reason if each.matches else "" for each in found}) > 1:
        raise PoolError(
            "The codes may be uint8 or int8, and the answer depends on which. In place of x, pass "
            "codes of the model's own type, such as quant.quantize(x, 'int8')."
        )
    return found[0]


def _at_its_precision(
    case: Case, observed: Array, tolerance: float, stated: Precision
) -> Diagnosis:
    """Try each precision that the output may have, and keep the finest that explains it."""
    exact = Diagnosis(Evidence(case, observed, tolerance))
    coarse = [] if case.quant or exact.nothing_wrong else precisions(case.x, observed, stated)[1:]
    if not coarse:
        return exact
    tries = [exact, *(Diagnosis(Evidence(case, observed, tolerance, each)) for each in coarse)]
    if stated.is_stated and tries[1].nothing_wrong:
        return tries[1]
    expected = exact._evidence.is_large and exact._evidence.as_given
    if expected and coarse[-1] not in precisions(case.x, expected.output):
        # So many outputs are not coarse by chance, so one search is enough.
        best = [match._theory for match in tries[-1].matches[:1]]
        return next((found for found in tries if any(map(found._evidence.fits, best))), tries[-1])
    for found in tries:
        if found.nothing_wrong or (found.matches and not found._warning()):
            return found
    return min(tries, key=lambda d: d._evidence.misses(d.nearest._theory) if d.nearest else -1)
