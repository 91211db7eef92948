"""What an exercise is made of. Right and wrong answers alike come from the library's rules."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from qpool_viz._display.scene.state import State


@dataclass(frozen=True)
class Question:
    """The arguments for the learner's function, and the layer that they describe."""

    arguments: Mapping[str, Any]
    state: State


@dataclass(frozen=True)
class Mistake:
    """A typical wrong answer: the right one under other `rules` or `settings`."""

    hint: str
    rules: Mapping[str, Any] = field(default_factory=dict)
    settings: Mapping[str, Any] = field(default_factory=dict)
    is_starter: bool = False  # the fault of the code that the learner is given to mend

    def made_in(self, state: State) -> State:
        dialect = state.dialect.replace(**self.rules)
        return state.but(pool=state.pool.replace(**self.settings), dialect=dialect)


@dataclass(frozen=True)
class Exercise:
    """A question without arguments asks for a number; the others for a function."""

    questions: Callable[[], Iterable[Question]]
    answer: Callable[[State], Any]
    hint: str
    mistakes: tuple[Mistake, ...]
