"""Grade an answer on every input, and explain the first one on which it is wrong."""

import copy
import inspect
from dataclasses import dataclass
from typing import Any

from qpool_viz._explorer.results import Result
from qpool_viz._fingerprint import Fingerprint
from qpool_viz.errors import PoolError, unknown

from .answers import (
    Arguments,
    Endless,
    Reply,
    ask,
    failing_line,
    first_difference,
    has_fraction,
    has_other_number,
    is_true_or_false,
    matches,
    shown,
    shown_arguments,
)
from .compiled import compilers_refusal, uncompiled
from .exercise import Exercise
from .exercises import EXERCISES


@dataclass(frozen=True, repr=False)
class Grade(Result):
    """`status` is "right", "wrong" or "not attempted", and `message` is the feedback."""

    status: str
    message: str
    _picture: Result | None = None

    @property
    def passed(self) -> bool:
        return self.status == "right"

    def __bool__(self) -> bool:
        return self.passed

    def __repr__(self) -> str:
        return self.message

    def _fingerprint(self) -> Fingerprint:
        return self._picture._fingerprint() if self._picture is not None else {}

    def _repr_html_(self) -> str:
        return self._html() + (self._picture._repr_html_() if self._picture is not None else "")


_NOT_ATTEMPTED = Grade(
    "not attempted", "Not attempted yet. Replace the ... with your answer, and run the cell again."
)


def grade(name: str | Exercise, answer: Any) -> Grade:
    """Grade an answer. A wrong answer gets feedback, and never raises an exception.

    >>> grade("tour.last", 6)
    Right.
    >>> grade(Exercise(lambda n: n // 2, [4, 5], hint="Round down."), lambda n: n / 2)
    Not quite.
    For n=5, your answer is 2.5, and the right one is 2.
    Hint: Round down.

    Args:
        name: The name of one of the course's exercises, or an `Exercise` of your own.
        answer: A function if the exercise has several inputs, and otherwise the value that it asks
            for.
    """
    if not isinstance(name, Exercise) and str(name) not in EXERCISES:
        raise unknown("exercise", name, EXERCISES)
    exercise = name if isinstance(name, Exercise) else EXERCISES[name]
    if answer is ...:
        return _NOT_ATTEMPTED
    if problem := _wrong_form(answer, exercise._arguments):
        return Grade("wrong", problem)
    # Compiled code checks no index and cannot be stopped, so it runs only once it is right.
    plain = uncompiled(answer)
    found = _graded(exercise, plain)
    if plain is answer or not found.passed:
        return found
    for arguments in exercise._arguments:  # each new type of argument is compiled anew
        if refusal := compilers_refusal(ask(answer, arguments).value):
            return Grade("wrong", f"Your function is right in plain Python, but {refusal}")
    return _graded(exercise, answer)


def _graded(exercise: Exercise, answer: Any) -> Grade:
    replies = []
    for arguments in exercise._arguments:
        replies.append(ask(answer, arguments, exercise.time_limit))
        if isinstance(replies[-1].value, Endless):
            return _stopped(answer, arguments, replies[-1])
    if all(r.value is ... or isinstance(r.value, NotImplementedError) for r in replies):
        return _NOT_ATTEMPTED
    for index, right in enumerate(exercise._right_answers()):
        if not matches(replies[index].value, right, exercise.tolerance):
            return _feedback(exercise, answer, replies, index, right)
    return Grade("right", f"Right, on all {len(replies)} inputs." if replies[1:] else "Right.")


def _wrong_form(answer: Any, inputs: list[Arguments]) -> str:
    if len(inputs) == 1:
        return "This one asks for a number or a value, not a function." if callable(answer) else ""
    try:
        inspect.signature(answer).bind(*inputs[0])
    except (TypeError, ValueError):
        return f"Pass your function without calling it. It takes ({', '.join(inputs[0])})."
    return ""


def _stopped(answer: Any, arguments: Arguments, reply: Reply) -> Grade:
    your = f"For {shown_arguments(arguments)}, your function" if callable(answer) else "Your answer"
    facts = f"{your} was stopped, because {reply.value}."
    line = failing_line(reply.value, answer)
    hint = "Hint: Look for a loop that never ends. Does each pass bring its end nearer?"
    return Grade("wrong", _lines("Not quite.", facts, line, _printed(reply), hint))


def _printed(reply: Reply) -> str:
    lines = reply.printed[:2000].rstrip().splitlines()
    return "\n".join(["It printed:", *lines[:40], *["..."] * (len(lines) > 40)]) if lines else ""


def _feedback(
    exercise: Exercise, answer: Any, replies: list[Reply], index: int, right: Any
) -> Grade:
    arguments = exercise._arguments[index]
    value = replies[index].value
    your = f"For {shown_arguments(arguments)}, your" if replies[1:] else "Your"
    printed = _printed(replies[index])
    if isinstance(value, Exception):
        error = f"{your} function raises {type(value).__name__}: {value}"
        return Grade("wrong", _lines("Not quite.", error, failing_line(value, answer), printed))
    truth = f"and the right one is {shown(right)}" if exercise.reveal else "which is wrong"
    precision = _precision(exercise.tolerance) if has_fraction(right) and not replies[1:] else ""
    facts = _lines(f"{your} answer is {shown(value)}, {truth}.", precision, printed)
    if value is None:
        return Grade("wrong", _lines("Not quite.", facts, "Hint: Does it end in a return?"))
    if is_true_or_false(right) and has_other_number(value):
        hint = "Hint: Answer True or False. A comparison, such as n != 0, gives one of those."
        return Grade("wrong", _lines("Not quite.", facts, hint))
    hints = (h for h, mistake in exercise.mistakes.items() if _agrees(mistake, exercise, replies))
    hint = next(hints, exercise.hint)
    details = _lines(facts, hint and f"Hint: {hint}")
    picture = _picture(exercise, arguments, first_difference(value, right, exercise.tolerance))
    if exercise.starter and _agrees(exercise.starter, exercise, replies):
        return Grade("not attempted", _lines("Not fixed yet.", details), picture)
    return Grade("wrong", _lines("Not quite.", details), picture)


def _precision(tolerance: float | None) -> str:
    if tolerance is None:
        return "Give at least four decimal places and four significant digits."
    return f"An answer may be off by at most {tolerance:g}."


def _agrees(mistake: Any, exercise: Exercise, replies: list[Reply]) -> bool:
    """Say whether the student's replies are the mistake's, wherever the mistake has an answer."""
    compared = False
    for arguments, reply in zip(exercise._arguments, replies, strict=True):
        value = ask(mistake, arguments).value
        if not isinstance(value, Exception):
            if not matches(reply.value, value, exercise.tolerance):
                return False
            compared = True
    return compared


def _picture(exercise: Exercise, arguments: Arguments, at: int) -> Result | None:
    if exercise.picture is None or not exercise.reveal:
        return None
    wants_index = "at" in inspect.signature(exercise.picture).parameters.keys() - arguments.keys()
    given = copy.deepcopy(list(arguments.values()))
    picture = exercise.picture(*given, **({"at": at} if wants_index else {}))
    if not isinstance(picture, Result):
        raise PoolError(
            f"picture must return a qv.trace or a qv.compare, got a {type(picture).__name__}."
        )
    return picture


def _lines(*lines: str) -> str:
    return "\n".join(filter(None, lines))
