"""The exercises of each lesson."""

import itertools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from qpool_viz._core.inputs import Array
from qpool_viz._core.pool import Pool
from qpool_viz._core.pooling import run
from qpool_viz._core.quant import Quant
from qpool_viz._core.windows import Axis
from qpool_viz._display.scene.state import State, read_state

from .exercise import Exercise, Mistake, Question

Questions = Iterator[Question]
_LAST = (10**6,)  # a pin past the end lands on the last output


def _samples(size: int) -> Array:
    return np.array([4.0, 9, 2, 12, 7, 20, 1, 6][:size])


def _output(state: State) -> Array:
    return run(state.values.x, state.plan())


def _axis(state: State) -> Axis:
    return state.plan().axes[0]


def _value(state: State) -> Any:
    return _output(state)[state.pinned or 0]


def _divisor(state: State) -> int:
    return int(state.plan().divisors()[state.pinned or 0])


def _predict(
    x: Any, pool: Pool, *quant: Any, at: tuple[int, ...], **how: Any
) -> Callable[[], Questions]:
    return lambda: iter([Question({}, read_state(x, pool, *quant, **how).at(at))])


def _layers(paddings: tuple[int, ...] = (0, 1, 2)) -> Iterator[dict[str, int]]:
    """Yield 1-D layers that PyTorch would accept, smallest first."""
    for size, kernel, stride, padding in itertools.product(
        range(3, 9), (2, 3, 4, 5), (1, 2, 3), paddings
    ):
        if kernel <= size + 2 * padding and 2 * padding <= kernel:
            yield {"size": size, "kernel": kernel, "stride": stride, "padding": padding}


def _state(layer: dict[str, int], how: dict[str, Any] | None = None, **settings: Any) -> State:
    pool = Pool(layer["kernel"], layer["stride"], layer["padding"]).replace(**settings)
    return read_state(_samples(layer["size"]), pool, **(how or {})).but(pinned=_LAST)


def _plain_pools() -> Questions:
    for layer in _layers(paddings=(0,)):
        state = _state(layer)
        yield Question(
            {"x": state.plane, "kernel": layer["kernel"], "stride": layer["stride"]}, state
        )


def _dilated_sizes() -> Questions:
    for layer, dilation in itertools.product(_layers(), (1, 2)):
        if dilation * (layer["kernel"] - 1) < layer["size"]:
            yield Question(layer | {"dilation": dilation}, _state(layer, dilation=dilation))


def _same_pads() -> Questions:
    for layer in _layers(paddings=(0,)):
        yield Question(
            {k: v for k, v in layer.items() if k != "padding"}, _state(layer, padding="same")
        )


def _each_window(layer: dict[str, int], state: State, *names: str, **more: Any) -> Questions:
    for output, start in enumerate(_axis(state).starts.tolist()):
        arguments = {"start": start, **{name: layer[name] for name in names}, **more}
        yield Question(arguments, state.at((output,)))


def _floor_windows() -> Questions:
    for layer, counts in itertools.product(_layers(paddings=(1, 2)), (True, False)):
        state = _state(layer, count_include_pad=counts)
        yield from _each_window(layer, state, "kernel", "size", count_include_pad=counts)


def _ceil_sizes() -> Questions:
    return (Question(layer, _state(layer, ceil_mode=True)) for layer in _layers())


def _ceil_windows() -> Questions:
    for layer in _layers():
        yield from _each_window(layer, _state(layer, ceil_mode=True), "kernel", "size", "padding")


def _padded_codes() -> Questions:
    # An odd kernel has no ties, so any way to round is right.
    for zero_point, size, kernel in itertools.product((128, 0, 7, 200), (3, 4, 6), (3, 5)):
        codes = np.array([128, 134, 146, 250, 0, 255][:size])
        state = read_state(codes, Pool(kernel, 1, kernel // 2), Quant(0.25, zero_point))
        yield Question({"codes": codes, "kernel": kernel, "zero_point": zero_point}, state)


def _one_window(codes: list[int], *quants: Any, **how: Any) -> State:
    return read_state(codes, Pool(len(codes)), *quants, **how)


def _ties() -> Questions:
    for zero_point, low, rest in itertools.product(
        (4, 5), range(1, 8), ([1], [0], [0, 0, 3], [2, 2])
    ):
        codes = [low, *(low + step for step in rest)]
        state = _one_window(codes, Quant(1.0, zero_point))
        yield Question({"codes": np.array(codes), "zero_point": zero_point}, state)


def _requantized() -> Questions:
    for ratio, out_zero_point, low in itertools.product(
        (4.0, 0.5), (128, 11), (130, 132, 200, 90, 3)
    ):
        codes = [low, low + 2, low + 7]
        state = _one_window(codes, Quant(1.0, 128), Quant(1 / ratio, out_zero_point))
        arguments = {"zero_point": 128, "ratio": ratio, "out_zero_point": out_zero_point}
        yield Question({"codes": np.array(codes), **arguments}, state)


def _signed_windows() -> Questions:
    for low, rest in itertools.product((0, 1, 2, -1, -2, -3, -9), ([1], [0], [0, 1], [0, 1, 1])):
        codes = [low, *(low + step for step in rest)]
        state = _one_window(codes, Quant(1.0, -1), dialect="litert")
        yield Question({"codes": np.array(codes)}, state)


def _rival_layers() -> Questions:
    how = {"dialect": "openvino", "versus": "pytorch"}
    return (Question(layer, _state(layer, how, ceil_mode=True)) for layer in _layers())


def _pytorch(state: State) -> State:
    return state.but(dialect=state.rival.dialect) if state.rival else state


def _same_size_layers() -> Questions:
    return (question for question in _rival_layers() if not _sizes_differ(question.state))


def _sizes_differ(state: State) -> bool:
    return _axis(state).outputs != _axis(_pytorch(state)).outputs


def _divisors_differ(state: State) -> bool:
    return not np.array_equal(state.plan().divisors(), _pytorch(state).plan().divisors())


_UNCOUNTED, _CEIL = {"count_include_pad": False}, {"ceil_mode": True}
_FULL_KERNEL, _CODE_ZERO = {"overhang_counts": "with_padding"}, {"padding_fill": "code_zero"}

EXERCISES = {
    "tour.last": Exercise(
        _predict([3, 6, 9, 12], Pool(3, 2, 1, ceil_mode=True), at=(2,)),
        _value,
        "The last window starts on the 12. Sort its three taps into sample, padding and overhang.",
        (
            Mistake(
                "You divided by 3, but the third tap is overhang, which never counts.", _FULL_KERNEL
            ),
            Mistake("You divided by 1, but padding counts by default.", settings=_UNCOUNTED),
        ),
    ),
    "tour.pool": Exercise(
        _plain_pools,
        _output,
        "Windows start at 0, stride, 2 * stride and so on, while a whole one still fits.",
        (
            Mistake("Your last window runs off the end. Keep only whole windows.", settings=_CEIL),
            Mistake(
                "Your windows move by 1. They should move by the stride.", settings={"stride": 1}
            ),
            Mistake("These are sums. Divide each by the kernel.", settings={"divisor_override": 1}),
        ),
    ),
    "windows.size": Exercise(
        _dilated_sizes,
        lambda state: _axis(state).outputs,
        "Count the whole steps that a window can slide, then add 1 for where it starts.",
        (
            Mistake(
                "A dilated window spans dilation * (kernel - 1) + 1 cells.",
                settings={"dilation": 1},
            ),
            Mistake(
                "You left out the padding, which is added at both ends.", settings={"padding": 0}
            ),
            Mistake(
                "You rounded up. A partial step gives no window.",
                {"ceil_last_window": "keep"},
                _CEIL,
            ),
        ),
    ),
    "windows.same": Exercise(
        _same_pads,
        lambda state: (_axis(state).before, _axis(state).after),
        "Find where the last of ceil(size / stride) windows ends. What sticks out is the total.",
        (
            Mistake(
                "The odd cell goes after the input, not before.", settings={"padding": "same_lower"}
            ),
            Mistake(
                "The total can come out negative. Raise it to 0.", {"same_padding": "undilated"}
            ),
        ),
    ),
    "padding.corner": Exercise(
        _predict(np.full((4, 4), 50.0), Pool(5, 1, 2), at=(0, 0)),
        _value,
        "Count the samples under the corner window. The sum is 50 for each, and all 25 taps count.",
        (
            Mistake(
                "That is the answer when padding is left out. Here it counts.", settings=_UNCOUNTED
            ),
        ),
    ),
    "padding.divisor": Exercise(
        _floor_windows,
        _divisor,
        "Samples lie from 0 up to size. A window can be cut off at either end, or at both.",
        (
            Mistake("With the flag off, only the samples count.", {"padding_counts": "always"}),
            Mistake("With the flag on, the padding counts too.", {"padding_counts": "never"}),
        ),
    ),
    "ceil.size": Exercise(
        _ceil_sizes,
        lambda state: _axis(state).outputs,
        "Round the number of steps up. Then ask where the last window starts.",
        (
            Mistake(
                "Drop the last window if it starts past the last sample.",
                {"ceil_last_window": "keep"},
            ),
            Mistake(
                "That is floor mode. A partial step counts here.", settings={"ceil_mode": False}
            ),
            Mistake(
                "A window can start past the input without padding, too.",
                {"ceil_last_window": "drop_if_padded"},
            ),
        ),
    ),
    "ceil.divisor": Exercise(
        _ceil_windows,
        _divisor,
        "The taps that count end at size + padding, and the padding before the input counts too.",
        (
            Mistake(
                "Taps from size + padding on are overhang, which never counts.",
                _FULL_KERNEL,
                is_starter=True,
            ),
            Mistake(
                "You cut the padding off as well. Only overhang is left out.", settings=_UNCOUNTED
            ),
        ),
    ),
    "zero_point.corner": Exercise(
        _predict(np.full((2, 2), 140), Pool(2, 1, 1), Quant(0.25, 100), at=(0, 0)),
        _value,
        "Take the zero point off the one sample, divide by 4, and put the zero point back.",
        (
            Mistake("You filled the padding with code 0. Real zero is code 100.", _CODE_ZERO),
            Mistake("The three padding taps count in the divisor.", settings=_UNCOUNTED),
        ),
    ),
    "zero_point.kernel": Exercise(
        _padded_codes,
        _output,
        "Only the padding's value needs to change. Which code stands for real zero?",
        (
            Mistake(
                "np.pad fills with 0. Which code stands for real zero?", _CODE_ZERO, is_starter=True
            ),
            Mistake(
                "You stopped counting the padding. Count it, as real zero.", settings=_UNCOUNTED
            ),
        ),
    ),
    "rounding.code": Exercise(
        _ties,
        _value,
        "Average code - zero_point, round with ties to even, then add the zero point.",
        (
            Mistake(
                "Round before you add the zero point. An odd one turns ties around.",
                {"rounding": "half_even_zero_point_first"},
            ),
            Mistake(
                "Adding 0.5 sends every tie upward. Send it to the even side.",
                {"rounding": "half_up"},
            ),
            Mistake("// rounds down. Round to the nearest.", {"rounding": "down"}),
            Mistake("int() cuts toward zero. Round to the nearest.", {"rounding": "toward_zero"}),
        ),
    ),
    "rounding.requantize": Exercise(
        _requantized,
        _value,
        "A result can fall outside 0 to 255 at either end.",
        (
            Mistake(
                "Round before you add the zero point.", {"rounding": "half_even_zero_point_first"}
            ),
            Mistake(
                "The cast to uint8 wraps around. Clamp first.",
                {"overflow": "wrap"},
                is_starter=True,
            ),
        ),
    ),
    "runtimes.openvino": Exercise(
        _predict([10, 20, 30, 60], Pool(3, 2, 1, ceil_mode=True), at=(2,), dialect="openvino"),
        _value,
        "The last window holds the 60, one padding tap and one overhang tap.",
        (
            Mistake(
                "That is PyTorch's answer. OpenVINO counts the overhang.",
                {"overhang_counts": "never"},
            ),
            Mistake(
                "Padding counts here, and on OpenVINO the overhang does too.", settings=_UNCOUNTED
            ),
        ),
    ),
    "runtimes.litert": Exercise(
        _signed_windows,
        _value,
        "Round the size of the mean with ties upward, then give it back its sign.",
        (
            Mistake(
                "round() sends ties to the even side.", {"rounding": "half_even_zero_point_first"}
            ),
            Mistake("A negative tie goes down, away from zero.", {"rounding": "half_up"}),
            Mistake("That cuts toward zero, as TVM does.", {"rounding": "codes_toward_zero"}),
        ),
    ),
    "atlas.shape": Exercise(
        _rival_layers,
        _sizes_differ,
        "Ceil mode's last window starts at steps * stride - padding. When does PyTorch drop it?",
        (
            Mistake(
                "Sometimes they do differ: OpenVINO never drops a window.",
                {"ceil_last_window": "drop"},
            ),
        ),
    ),
    "atlas.divisor": Exercise(
        _same_size_layers,
        _divisors_differ,
        "It takes overhang, which a partial last step makes, and one more thing.",
        (
            Mistake("Without padding, OpenVINO counts only the samples.", _FULL_KERNEL),
            Mistake(
                "Sometimes they do differ: OpenVINO counts overhang.", {"overhang_counts": "never"}
            ),
        ),
    ),
}
