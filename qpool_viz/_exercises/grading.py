"""Grade an answer on many inputs, and meet a wrong one with a picture and a hint."""

import copy
import inspect
from dataclasses import dataclass
from typing import Any

import numpy as np

from qpool_viz._analysis.result import Result
from qpool_viz._core.errors import PoolError, unknown
from qpool_viz._core.inputs import as_array
from qpool_viz._display.scene.state import State

from .course import EXERCISES
from .exercise import Exercise, Mistake, Question


@dataclass(frozen=True, repr=False)
class Grade(Result):
    """`status` is "right", "wrong" or "not attempted"."""

    status: str
    message: str
    _state: State | None = None

    @property
    def passed(self) -> bool:
        return self.status == "right"

    def __bool__(self) -> bool:
        return self.passed

    def _text(self) -> str:
        return self.message

    def _illustration(self) -> State | None:
        return self._state


def grade(name: str, answer: Any) -> Grade:
    """Grade the answer to one of the course's exercises. A wrong answer never raises.

    >>> grade("windows.size", lambda size, kernel, stride, padding, dilation: ...)
    Not attempted yet. Replace the ... with your answer, and run the cell again.
    """
    if name not in EXERCISES:
        raise unknown("exercise", name, EXERCISES)
    exercise = EXERCISES[name]
    questions = list(exercise.questions())
    if answer is not ... and (problem := _malformed(answer, questions[0])):
        return Grade("wrong", problem)
    replies = [_reply(answer, question) for question in questions]
    if answer is ... or all(r is ... or isinstance(r, NotImplementedError) for r in replies):
        words = "Not attempted yet. Replace the ... with your answer, and run the cell again."
        return Grade("not attempted", words)
    for question, reply in zip(questions, replies, strict=True):
        if not _same(reply, exercise.answer(question.state)):
            likely = (m for m in exercise.mistakes if _explains(m, exercise, questions, replies))
            return _wrong(exercise, question, reply, next(likely, None))
    return Grade(
        "right", f"Right, on all {len(questions)} inputs." if len(questions) > 1 else "Right."
    )


def _malformed(answer: Any, question: Question) -> str:
    if not question.arguments:
        return "This one asks for a number, not a function." if callable(answer) else ""
    try:
        inspect.signature(answer).bind(*question.arguments)
    except (TypeError, ValueError):
        return f"Pass the function itself, uncalled. It takes ({', '.join(question.arguments)})."
    return ""


def _reply(answer: Any, question: Question) -> Any:
    try:
        arguments = copy.deepcopy(list(question.arguments.values()))
        with np.errstate(all="ignore"):
            return answer(*arguments) if callable(answer) else answer
    except Exception as error:
        return error


def _same(reply: Any, right: Any) -> bool:
    try:
        given = as_array(reply)
    except PoolError:
        return False
    if isinstance(right, bool):
        given = given.astype(bool)
    has_shape = given.squeeze().shape == np.squeeze(right).shape
    return has_shape and np.allclose(given.squeeze(), np.squeeze(right), 0, 0.006, equal_nan=True)


def _explains(
    mistake: Mistake, exercise: Exercise, questions: list[Question], replies: list[Any]
) -> bool:
    for question, reply in zip(questions, replies, strict=True):
        try:
            if not _same(reply, exercise.answer(mistake.made_in(question.state))):
                return False
        except PoolError:  # under the mistake, this layer has no output
            continue
    return True


def _wrong(exercise: Exercise, question: Question, reply: Any, mistake: Mistake | None) -> Grade:
    right = exercise.answer(question.state)
    given = ", ".join(f"{name}={_shown(value)}" for name, value in question.arguments.items())
    verb = "raises" if isinstance(reply, Exception) else "is"
    where = f"For {given}, your" if given else "Your"
    facts = f"{where} answer {verb} {_shown(reply)}, and the right one is {_shown(right)}."
    hint = "Does the function end in a return?" if reply is None else (mistake or exercise).hint
    state = _pinned_at_difference(question.state, reply, right)
    if mistake and mistake.is_starter:
        return Grade("not attempted", f"Not mended yet.\n{facts}\nHint: {hint}", state)
    return Grade("wrong", f"Not quite.\n{facts}\nHint: {hint}", state)


def _pinned_at_difference(state: State, reply: Any, right: Any) -> State:
    if isinstance(right, np.ndarray) and isinstance(reply, list | tuple | np.ndarray):
        wrong = (i for i, pair in enumerate(zip(reply, right, strict=False)) if not _same(*pair))
        return state.but(pinned=(next(wrong, len(right) - 1),))
    return state


def _shown(value: Any) -> str:
    if isinstance(value, list | tuple):
        items = ", ".join(map(_shown, value))
        return f"[{items}]" if isinstance(value, list) else f"({items})"
    if isinstance(value, np.ndarray | np.generic):
        return _shown(value.tolist())
    return f"{value:.6g}" if isinstance(value, float) else f"{value!r:.200}"
