"""What an explorer remembers: each example as the user left it, and the steps that led there."""

import dataclasses
from collections.abc import Callable, Mapping

from qpool_viz._explorer.scene.state import State
from qpool_viz.errors import unknown

from .examples import EXAMPLES

OWN_INPUT = "The input as given"
_MOST_STEPS = 200


class Session:
    def __init__(self, own: State | None) -> None:
        self.examples: dict[str, Callable[[], State]] = (
            {OWN_INPUT: lambda: own} if own else {}
        ) | EXAMPLES
        self.example = next(iter(self.examples))
        self._states: Mapping[str, State] = {self.example: self.examples[self.example]()}
        self._earlier: list[tuple[str, Mapping[str, State]]] = []
        self.dragged = ""  # the slider that took the last step, if one did

    @property
    def state(self) -> State:
        return self._states[self.example]

    @property
    def can_undo(self) -> bool:
        return bool(self._earlier)

    def state_of(self, example: str) -> State:
        if not isinstance(example, str) or example not in self.examples:
            raise unknown("example", example, self.examples)
        return self._states.get(example) or self.examples[example]()

    def step(self, states: Mapping[str, State], example: str, slider: str = "") -> None:
        """Take a step that can be undone. Moves of one slider in a row are one step."""
        if not slider or slider != self.dragged:
            # Copies hold none of the arrays that were derived for the screen.
            kept = {n: s.but(values=dataclasses.replace(s.values)) for n, s in self._states.items()}
            self._earlier = [*self._earlier[1 - _MOST_STEPS :], (self.example, kept)]
        self.example, self._states, self.dragged = example, {**self._states, **states}, slider

    def look(self, state: State) -> None:
        """Move the pin or the viewport, which is not a step."""
        self._states = {**self._states, self.example: state}

    def undo(self) -> None:
        if self._earlier:
            self.example, self._states = self._earlier.pop()
            self.dragged = ""
