"""What an exercise is made of: a reference answer, inputs, and typical mistakes."""

import copy
import dataclasses
import inspect
import random
from collections.abc import Callable, Iterable, Mapping
from dataclasses import KW_ONLY, dataclass, field
from functools import cached_property
from typing import Any

from qpool_viz.errors import PoolError

from .answers import Arguments, ask, collected, matches, shown, shown_arguments

_MOST_DRAWS = 30
_TRIAL_DRAWS = 300


@dataclass(frozen=True, eq=False, repr=False)
class Exercise:
    """A question that `grade` can check, with a hint for each typical mistake.

    >>> halves = Exercise(
    ...     lambda size: (size + 1) // 2,
    ...     inputs=[4, 5, 6, 7],
    ...     mistakes={"Ceil mode keeps the partial window.": lambda size: size // 2},
    ...     question="How many outputs does a ceil-mode pool of 2 give?",
    ... )
    >>> halves
    How many outputs does a ceil-mode pool of 2 give?

    Args:
        reference: A function that returns the right answer, or the right answer itself. With None,
            and inputs that are dicts, the exercise can be shown but not graded.
        inputs: A list with the arguments for each call of `reference`: a tuple, a dict, or the
            value of its only parameter. With several inputs the student writes a function, and with
            one input the student gives the value. `inputs` may also be a function that takes a
            `random.Random` and returns such a list; see `for_student`.
        mistakes: Maps each hint to a wrong answer, written like `reference`. A student who agrees
            with it on every input gets that hint. Each mistake must be wrong on at least one input,
            whichever inputs are drawn.
        hint: The hint for any other wrong answer.
        question: The text that the exercise displays. With one input, `{name}` stands for that
            argument.
        starter: The buggy function that students are given to fix. It is graded as "not attempted".
        picture: A function of the same arguments that returns a `trace` or a `compare` to show
            under a wrong answer. If it has one more parameter, `at`, that receives the index of the
            first wrong entry of a list.
        tolerance: The largest absolute error that a number may have. By default, a number must be
            right to four decimal places and to four significant digits.
        reveal: If False, feedback shows neither the right answer nor the picture.
        seed: The seed of the `random.Random` that a function `inputs` receives.
        time_limit: The seconds that an answer may take on one input, or None for no limit.
    """

    reference: Any
    inputs: Iterable[Any] | Callable[[random.Random], Iterable[Any]] = ((),)
    mistakes: Mapping[str, Any] = field(default_factory=dict)
    _: KW_ONLY
    hint: str = ""
    question: str = ""
    starter: Callable[..., Any] | None = None
    picture: Callable[..., Any] | None = None
    tolerance: float | None = None
    reveal: bool = True
    seed: int | str = 0
    time_limit: float | None = 3

    def __post_init__(self) -> None:
        if not isinstance(self.mistakes, Mapping) or not all(
            isinstance(hint, str) for hint in self.mistakes
        ):
            raise PoolError(
                'mistakes must map each hint to a wrong answer, as in {"You rounded down.": f}; '
                f"got {shown(self.mistakes)}."
            )
        # A generator can be read only once.
        object.__setattr__(self, "reference", collected(self.reference))
        mistakes = {hint: collected(mistake) for hint, mistake in self.mistakes.items()}
        object.__setattr__(self, "mistakes", mistakes)
        if not callable(self.inputs):
            object.__setattr__(self, "inputs", _as_list(self.inputs))

    def for_student(self, name: int | str) -> "Exercise":
        """Return this exercise with one student's own numbers, which are the same on every run.

        >>> double = Exercise(
        ...     lambda n: 2 * n, lambda rng: [rng.randint(10, 99)], question="What is 2 * {n}?"
        ... )
        >>> repr(double.for_student("ada")) == repr(double.for_student(" Ada "))
        True

        Args:
            name: The student's name or number. Case and surrounding spaces are ignored.
        """
        if not callable(self.inputs):
            raise PoolError(
                "This exercise has a fixed list of inputs, so every student would get the same. "
                "Make inputs a function, as in inputs=lambda rng: [rng.randint(3, 9)]."
            )
        return dataclasses.replace(self, seed=name)

    def __repr__(self) -> str:
        first, *others = self._arguments
        if others:
            return self.question or f"Write a function of ({', '.join(first)})."
        text = self.question or f"What is the answer for {shown_arguments(first) or 'this'}?"
        for name, value in first.items():
            text = text.replace(f"{{{name}}}", shown(value))
        return text

    @cached_property
    def _arguments(self) -> list[Arguments]:
        """The inputs are drawn once, so that the question that was shown is the one graded."""
        if not callable(self.inputs):
            return self._named(self.inputs)
        rng = random.Random(str(self.seed).strip().casefold())
        arguments = self._named(_as_list(self.inputs(rng)))
        # A function must meet an input for every mistake. A single input is shown in the question,
        # so it depends on the seed alone.
        for _ in range(_MOST_DRAWS):
            if len(arguments) == 1 or self._undetected_mistake(arguments) is None:
                break
            arguments += self._named(_as_list(self.inputs(rng)))
        return arguments

    def _right_answers(self) -> list[Any]:
        """Work these out for each grade, since a reference may read names that have changed."""
        if self.reference is None:
            raise PoolError("This exercise has no reference, so it can be shown but not graded.")
        if callable(self.inputs) and len(self._arguments) == 1:
            self._check_draws(self.inputs)
        elif (hint := self._undetected_mistake(self._arguments)) is not None:
            raise PoolError(
                f"The mistake with the hint {hint!r} gives a wrong answer on none of the inputs, "
                "so a student who made it would pass. Add an input that shows it, and check that "
                "it takes the same arguments as the reference."
            )
        return [self._right_answer(arguments) for arguments in self._arguments]

    def _check_draws(self, draw: Callable[[random.Random], Iterable[Any]]) -> None:
        """Try the same draws for every student, so that the teacher is the first to see a fault.

        Drawing again would not do: the student's copy knows no mistakes, and would not follow.
        """
        rng = random.Random(0)
        for _ in range(_TRIAL_DRAWS if self.mistakes else 0):
            arguments, *others = self._named(_as_list(draw(rng)))
            right = self._right_answer(arguments)
            for hint, mistake in self.mistakes.items():
                if not others and matches(ask(mistake, arguments).value, right, self.tolerance):
                    raise PoolError(
                        f"inputs can draw {shown_arguments(arguments)}, where the mistake with the "
                        f"hint {hint!r} gives the right answer, so a student who made it would "
                        "pass. Change inputs so that it never draws such numbers."
                    )

    def _right_answer(self, arguments: Arguments) -> Any:
        if not callable(self.reference):
            return self.reference
        right = collected(self.reference(*copy.deepcopy(list(arguments.values()))))
        if right is None:
            raise PoolError(
                f"The reference returned None for {shown_arguments(arguments)}. "
                "Does it end in a return?"
            )
        return right

    def _undetected_mistake(self, inputs: list[Arguments]) -> str | None:
        def is_wrong(mistake: Any, arguments: Arguments) -> bool:
            value = ask(mistake, arguments).value
            return not isinstance(value, Exception) and not matches(
                value, self._right_answer(arguments), self.tolerance
            )

        for hint, mistake in self.mistakes.items():
            if not any(is_wrong(mistake, arguments) for arguments in inputs):
                return hint
        return None

    def _named(self, inputs: Iterable[Any]) -> list[Arguments]:
        """Give each input's values the names and the order of the reference's parameters."""
        if self.reference is None and all(isinstance(entry, Mapping) for entry in inputs):
            return list(inputs)
        signature = inspect.signature(self.reference if callable(self.reference) else lambda: None)
        calls = []
        for entry in inputs:
            try:
                if isinstance(entry, Mapping):
                    bound = signature.bind(**entry)
                else:
                    bound = signature.bind(*(entry if isinstance(entry, tuple) else (entry,)))
            except TypeError as error:
                raise PoolError(
                    f"The input {shown(entry)} does not fit the reference, which takes "
                    f"({', '.join(signature.parameters)}): {error}. Write each input as a tuple "
                    "or a dict of arguments."
                ) from None
            calls.append(bound)
        # Students receive the parameters up to the last one that any input sets.
        names = list(signature.parameters)
        count = max((names.index(name) + 1 for call in calls for name in call.arguments), default=0)
        for call in calls:
            call.apply_defaults()
        return [{name: call.arguments[name] for name in names[:count]} for call in calls]


def _as_list(inputs: Any) -> list[Any]:
    entries = list(inputs) if isinstance(inputs, Iterable) else []
    if not entries or isinstance(inputs, str | Mapping):
        raise PoolError(
            "inputs must be a list with the arguments of each call, such as [(4, 2), (5, 3)]; "
            f"got {shown(inputs)}."
        )
    return entries
