"""The explorer's menu of examples, each as the user left it, and the steps that led there."""

import dataclasses
from collections.abc import Callable, Mapping

import numpy as np

from qpool_viz._explorer.scene.state import State, read_state
from qpool_viz.errors import unknown
from qpool_viz.pools import AdaptivePool, MaxPool, Pool
from qpool_viz.quant import Array, Quant

OWN_INPUT = "The input as given"
_MOST_STEPS = 200
QUANT = Quant(0.25, 128)
DEFAULT_POOL = Pool(3, 2, 1, ceil_mode=True)


def sample_codes(*shape: int) -> Array:
    """Return varied codes near 128. They come from a formula, so no NumPy release alters them."""
    cell = np.arange(np.prod(shape)).reshape(shape)
    return np.asarray(116 + (7 * cell * cell + 11 * cell + 23) % 41, np.uint8)


def _codes(shape: tuple[int, ...], pool: Pool, versus: Pool | None = None) -> State:
    return read_state(sample_codes(*shape), pool, QUANT, versus=versus)


EXAMPLES: dict[str, Callable[[], State]] = {
    "A ceil window hangs past the padding": lambda: _codes((4, 4), DEFAULT_POOL).at((1, 2)),
    "Counted padding dilutes the border": lambda: read_state(
        np.full((4, 4), 164, np.uint8), Pool(3, 1, 1), QUANT
    ),
    "Padding counted, and not counted": lambda: _codes(
        (4, 4), Pool(3, 1, 1), Pool(3, 1, 1, count_include_pad=False)
    ),
    "Floor mode leaves samples unread": lambda: _codes((5, 5), Pool(2)).at((1, 1)),
    "Ceil mode drops a window": lambda: _codes((3, 3), Pool(2, 2, 1, ceil_mode=True)).at((1, 1)),
    "SAME pads one end more": lambda: _codes(
        (6, 6), Pool(3, 2, "same", count_include_pad=False)
    ).at((2, 2)),
    "Dilation spreads the taps": lambda: _codes((6, 6), Pool(3, 1, 1, dilation=2)),
    "A window with nothing to count": lambda: read_state(
        [4.0, 8.0], Pool(2, 1, 2, count_include_pad=False)
    ),
    "Padding filled with code 0": lambda: read_state(
        np.full((2, 2), 128, np.uint8), Pool(2, 1, 1), QUANT, versus="acl-before-1319"
    ),
    "PyTorch and OpenVINO disagree": lambda: read_state(
        [6, 12, 18, 24], Pool(3, 2, 1, ceil_mode=True), dialect="pytorch", versus="openvino"
    ),
    "Every mean is a tie": lambda: read_state(
        [0, 1, 1, 2, 2, 3, 3, 4], Pool(2), Quant(1.0, 0), dialect="pytorch", versus="litert"
    ),
    "A finer output scale saturates": lambda: read_state(
        sample_codes(4, 4), Pool(2), QUANT, Quant(1 / 64, 128)
    ),
    "A volume, in depth slices": lambda: read_state(
        sample_codes(3, 3, 3), Pool(2, 2, ceil_mode=True), QUANT, layout="DHW"
    ).at((0, 0, 1)),
    "A tensor from Inception v3": lambda: _codes((1, 288, 35, 35), Pool(3, 1, 1)),
    "Max: padding must not win": lambda: read_state(sample_codes(4, 4) - 157.0, MaxPool(3, 2, 1)),
    "Adaptive: windows of unequal length": lambda: read_state(
        sample_codes(5, 7), AdaptivePool((3, 3)), QUANT
    ).at((1, 1)),
}


class Session:
    def __init__(self, own: State | None) -> None:
        self.examples: dict[str, Callable[[], State]] = (
            {OWN_INPUT: lambda: own} if own else {}
        ) | EXAMPLES
        self.example = next(iter(self.examples))
        self._states: Mapping[str, State] = {self.example: self.examples[self.example]()}
        self._earlier: list[tuple[str, Mapping[str, State]]] = []
        self._dragged = ""  # the slider that took the last step, if one did
        self._before_display: object = None  # the last step that the reader did not see
        self.revision = 0  # counts the steps, forwards and back. A drag is one step.

    @property
    def state(self) -> State:
        return self._states[self.example]

    @property
    def can_undo(self) -> bool:
        """Whether there is a step that the reader has seen. Python can undo earlier ones too."""
        return bool(self._earlier) and self._earlier[-1] is not self._before_display

    def note_display(self) -> None:
        """From the first display on, Reset and Undo return to what the reader first saw."""
        if self._before_display is None:
            state, self._dragged = self.state, ""
            self.examples[self.example] = lambda: state
            self._before_display = self._earlier[-1] if self._earlier else ()

    def state_of(self, example: str) -> State:
        if not isinstance(example, str) or example not in self.examples:
            raise unknown("example", example, self.examples)
        return self._states.get(example) or self.examples[example]()

    def step(self, states: Mapping[str, State], example: str, slider: str = "") -> None:
        """Take a step that can be undone. The moves of one drag are one step."""
        if not slider or slider != self._dragged:
            # Copies hold none of the arrays that were derived for the screen.
            kept = {
                n: s.replace(values=dataclasses.replace(s.values)) for n, s in self._states.items()
            }
            self._earlier = [*self._earlier[1 - _MOST_STEPS :], (self.example, kept)]
            self.revision += 1
        self.example, self._states, self._dragged = example, {**self._states, **states}, slider

    def start_drag(self) -> None:
        self._dragged = ""

    def look(self, state: State) -> None:
        """Move the pin or the viewport, which is not a step."""
        self._states = {**self._states, self.example: state}

    def undo(self) -> None:
        if self._earlier:
            self.example, self._states = self._earlier.pop()
            self._dragged = ""
            self.revision += 1
