"""Find a small input on which several explanations part ways."""

import dataclasses
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from qpool_viz._analysis.cases.case import Case
from qpool_viz._analysis.cases.generator import Generator
from qpool_viz._core.dialect import Dialect
from qpool_viz._core.inputs import Array
from qpool_viz._core.layer import Layer
from qpool_viz._core.layout import Layout
from qpool_viz._core.windows import place_windows, window_taps

_TRIES, _MOST_WORK = 48, 2**24


@dataclass(frozen=True, eq=False)
class Experiment:
    """Run `x` through the same layer. `outputs` holds what each match predicts, or None."""

    x: Array
    outputs: list[Array | None]


def tell_apart(
    expected: tuple[Layer, Dialect], rivals: Sequence[tuple[Layer, Dialect]]
) -> Experiment | None:
    """Return the smallest input found among those that best separate the simplest rivals."""
    layer, best, best_score = expected[0], None, [0]
    for x in sorted(_inputs(layer), key=np.size):
        layout = Layout(layer.layout.letters, x.shape)
        right, *outputs = (
            _predict(x, dataclasses.replace(own, layout=layout), dialect)
            for own, dialect in (expected, *rivals)
        )
        # The expected output is a rival too: an input on which nothing is wrong tells little.
        score = [_distinct([right, *outputs[:count]]) for count in (4, len(outputs))]
        if score > best_score and _distinct(outputs) > 1:
            best, best_score = Experiment(x, outputs), score
    return best


def _distinct(outputs: list[Array | None]) -> int:
    given = (output.astype(float).round(3) + 0 for output in outputs if output is not None)
    return len({str(output.tolist()) for output in given})


def _predict(x: Array, layer: Layer, dialect: Dialect) -> Array | None:
    predicted = Case.of(x, layer, dialect).try_predict()
    return predicted.output if predicted else None


def _inputs(layer: Layer) -> Iterator[Array]:
    axes, draw, work = place_windows(layer), Generator(0), 0
    for attempt in range(_TRIES):
        # The last axis grows to give more ties. Some runtimes change their way at 16 channels.
        sizes = [min(axis.span, axis.size) + draw.between(0, min(axis.stride, 4)) for axis in axes]
        sizes[-1] += min(axes[-1].stride, 4) * (attempt % 4) ** 2
        channels = 17 if attempt % 8 == 7 and layer.layout.size("C") > 1 else 1
        work += channels * int(np.prod(sizes)) * window_taps(axes)
        if work > _MOST_WORK and attempt > 1:
            return
        x = draw.values(layer.layout.join(1, channels, sizes), layer.dtype)
        if layer.quant and attempt % 3 == 0:  # ties on both sides of the zero point
            limits = np.iinfo(x.dtype)
            near = x.astype(int) % 9 - 4 + layer.quant.zero_point
            x = near.clip(limits.min, limits.max).astype(x.dtype)
        elif layer.quant and attempt % 8 == 5:  # large codes, for a narrow accumulator
            x |= 0x60
        yield x
