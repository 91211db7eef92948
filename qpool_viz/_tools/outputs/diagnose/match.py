"""Put a theory into words, with a fix that the user can make."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from qpool_viz._dialects.causes import Causes, in_words
from qpool_viz._dialects.dialect import Dialect, choices_for
from qpool_viz._dialects.rules import CHOICES, describe
from qpool_viz._engine.layer import Layer
from qpool_viz._tools.models.rewrite.search import MAX_PLANE, find_recipe
from qpool_viz.errors import PoolError

from .evidence import Evidence
from .theory import Suspect, Theory, predict, settings_of_layer, under


class Match:
    """An explanation: `pool`, `quant` and `out_quant` under `dialect`, with `reason` and `fix`."""

    def __init__(
        self,
        evidence: Evidence,
        theory: Theory,
        same: Sequence[Theory] = (),  # other ways to say it, for this pool
        runtime: Dialect | None = None,  # one that is known to give this output
        who: str = "the runtime",
    ) -> None:
        self._evidence, self._theory, self._same, self._who = evidence, theory, same, who
        self._layer, self.dialect = under(evidence.case, theory)
        self.pool, self.quant = self._layer.pool, self._layer.quant
        self.out_quant = self._layer.out_quant
        self._is_runtime = len(theory) == 1 and theory[0].runtime is not None
        self._runtime = self.dialect if self._is_runtime else runtime

    def __repr__(self) -> str:
        return f"Match(pool={self.pool}, reason={self.reason!r}, fix={self.fix!r})"

    @cached_property
    def reason(self) -> str:
        if not self._theory:
            return "nothing is wrong" if self._evidence.fits(()) else "the pool as given"
        if self._is_runtime and self._runtime_rules[1]:
            return self._runtime_rules[1]
        reasons = [self._fill(s.reason, self._theory) for s in sorted(self._theory, key=_order)]
        reason = ", and ".join(reasons)
        for subject in (self._who, "the kernel"):
            if reason.startswith(f"{subject} ") or not reason.startswith(("the kernel", self._who)):
                reason = reason.replace(f", and {subject} ", ", and it ")
        # One output cannot tell these apart, so naming only one would mislead.
        others = [
            self._fill(suspect.brief, theory)
            for theory in self._same
            for suspect in theory
            if suspect.brief and len(theory) == len(self._theory) and suspect not in self._theory
        ]
        own = {self._fill(suspect.brief, self._theory) for suspect in self._theory} - {""}
        others = [other for other in dict.fromkeys(others) if other not in own][:3]
        if own and others:
            reason += f" (this pool gives the same with: {'; '.join(others)})"
        return reason

    @cached_property
    def fix(self) -> str:
        fixes = [self._fill(s.fix, self._theory) for s in sorted(self._theory, key=_order) if s.fix]
        changes_rules = self._is_runtime or any(suspect.rules for suspect in self._theory)
        if not (self._runtime and changes_rules) or self._evidence.fits(()):
            return " ".join(fixes)
        # Nobody can change a runtime's kernel, so the model has to change.
        in_model = f"On {self._runtime.label}: {self._model_change}" * bool(self._model_change)
        own_kernel = f"If the kernel is your own: {' '.join(fixes)}" * bool(fixes)
        return "\n".join(filter(None, (in_model, own_kernel))) if in_model else " ".join(fixes)

    @cached_property
    def _runtime_rules(self) -> tuple[list[str], str]:
        """The runtime's rules that matter here, and those rules in words."""
        evidence = self._evidence
        found = predict(evidence.case, (Suspect(0, "", runtime=self._runtime),))
        if evidence.as_given is None or found is None:
            return [], ""
        wanted, theirs = evidence.as_given.plan, found.plan
        rules = Causes(evidence.case.layer, wanted, theirs, evidence.gives_observed).needed(bool)
        return rules, in_words(rules, wanted, theirs)

    @cached_property
    def _model_change(self) -> str:
        layer, wanted = self._evidence.case.layer, self._evidence.as_given
        if wanted is None or self._runtime is None:
            return ""
        rules = set(self._runtime_rules[0])
        if rules == {"rounding"}:
            return (
                "no setting of the model changes how it rounds. Expect its codes with "
                f'dialect="{self._runtime.name}", or allow for them with tolerance=.'
            )
        steps = []
        if rules - {"rounding", "ignores"} and math.prod(layer.layout.spatial) <= MAX_PLANE:
            try:
                recipe = find_recipe(layer, wanted.plan, self._runtime)
            except PoolError:
                recipe = None
            if recipe and any(recipe.effort(layer.pool)):
                steps = recipe.steps(layer.pool, "it")
        if "ignores" in rules and layer.requantizes:
            steps.append(
                "Give the pool's output the input's quantization, and requantize after it."
            )
        if steps and "rounding" in rules:
            steps.append("Its rounding will still differ.")
        return " ".join(steps)

    def _fill(self, words: str, theory: Theory) -> str:
        given = self._evidence.case
        rules = choices_for(given.dialect, given.layer)
        return words.format(
            was=_written(given.layer),
            now=_written(under(given, theory)[0]),
            who=self._who,
            where="the kernel" if self._who == "the kernel" else "the layer that gave this output",
            rule={rule: describe(rule, rules[rule]) for rule in CHOICES if rule in words},
        )


def _order(suspect: Suspect) -> tuple[bool, bool, float]:
    return bool(suspect.runtime), bool(suspect.rules), suspect.cost


def _written(layer: Layer) -> dict[str, str]:
    """Write each setting as briefly as a user would type it."""

    def brief(name: str, value: Any) -> str:
        if isinstance(value, float):
            return str(np.float32(value)).removesuffix(".0")
        if isinstance(value, tuple) and name != "clip" and None not in value:
            entries = [e[0] if isinstance(e, tuple) and e[0] == e[1] else e for e in value]
            if len(set(entries)) == 1 and isinstance(entries[0], int):
                return str(entries[0])
        return repr(value)

    return {name: brief(name, value) for name, value in settings_of_layer(layer).items()}
