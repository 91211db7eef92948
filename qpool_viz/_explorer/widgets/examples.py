"""The explorer's menu of edge cases."""

from collections.abc import Callable

import numpy as np

from qpool_viz._explorer.scene.state import State, read_state
from qpool_viz.pools import AdaptivePool, MaxPool, Pool
from qpool_viz.quant import Array, Quant

QUANT = Quant(0.25, 128)
DEFAULT_POOL = Pool(3, 2, 1, ceil_mode=True)


def sample_codes(*shape: int) -> Array:
    """Return varied codes near 128. They come from a formula, so no NumPy release alters them."""
    cell = np.arange(np.prod(shape)).reshape(shape)
    return np.asarray(116 + (7 * cell * cell + 11 * cell + 23) % 41, np.uint8)


def _codes(shape: tuple[int, ...], pool: Pool, versus: str | None = None) -> State:
    return read_state(sample_codes(*shape), pool, QUANT, versus=versus)


EXAMPLES: dict[str, Callable[[], State]] = {
    "A ceil window hangs past the padding": lambda: _codes((4, 4), DEFAULT_POOL).at((1, 2)),
    "Counted padding dilutes the border": lambda: read_state(
        np.full((4, 4), 164, np.uint8), Pool(3, 1, 1), QUANT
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
