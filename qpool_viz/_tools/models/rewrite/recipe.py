"""The steps around a pool that make one runtime give another's result."""

from dataclasses import dataclass

import numpy as np

from qpool_viz._dialects.case import Case
from qpool_viz._dialects.dialect import Dialect
from qpool_viz._engine.layer import Layer
from qpool_viz.pools import AnyPool, Clip, Pair
from qpool_viz.quant import Array, lowest

_FILLS = {
    "real_zero": "real zero (the zero point, if quantized)",
    "code_zero": "code 0",
    "lowest": "-inf (the lowest code, if quantized)",
}
_MOST_LISTED = 24


@dataclass(frozen=True, eq=False)
class Recipe:
    """Pad or gather the input, pool it, and then crop, multiply and clamp the output."""

    pool: AnyPool
    pads: tuple[Pair, ...]  # a negative pad cuts the input
    fill: str = "real_zero"
    picks: tuple[Array, ...] = ()  # for each axis, the positions to gather after padding
    crop: tuple[slice, ...] | None = None
    factor: Array | None = None
    clip: Clip | None = None

    def layer_for(self, layer: Layer) -> Layer:
        """Return the layer that the target runs."""
        padded = [n + sum(pad) for n, pad in zip(layer.layout.spatial, self.pads, strict=True)]
        sizes = [len(positions) for positions in self.picks] or padded
        return layer.replace(layout=layer.layout.resized(sizes), pool=self.pool)

    def apply(self, x: Array, layer: Layer, target: Dialect) -> Array:
        layout, quant = layer.layout, layer.quant
        zero_point = quant.zero_point if quant else 0
        cut = (slice(max(0, -before), min(0, after) or None) for before, after in self.pads)
        grow = np.maximum(0, [(0, 0), (0, 0), *self.pads])
        fill = {"real_zero": zero_point, "code_zero": 0, "lowest": lowest(x.dtype)}[self.fill]
        planes = np.pad(layout.to_planes(x)[:, :, *cut], grow, constant_values=fill)
        for axis, positions in enumerate(self.picks, 2):
            planes = planes.take(positions, axis)
        pooled = Case.of(layout.from_planes(planes), self.layer_for(layer), target).predict()
        planes = layout.to_planes(pooled.output)
        if self.crop:
            planes = planes[:, :, *self.crop]
        if self.factor is not None and quant:
            scaled = np.rint(np.nan_to_num((planes.astype(float) - zero_point) * self.factor))
            planes = np.clip(scaled + zero_point, np.iinfo(x.dtype).min, np.iinfo(x.dtype).max)
        elif self.factor is not None:
            planes = planes * self.factor
        if self.clip and layer.clip:
            planes = np.clip(planes, *layer.clip)
        return np.ascontiguousarray(layout.from_planes(planes), x.dtype)

    def effort(self, pool: AnyPool) -> tuple[bool, bool, bool, int]:
        changed = sum(value != vars(pool).get(name) for name, value in vars(self.pool).items())
        return self.factor is not None, any(map(any, self.pads)), bool(self.crop), changed

    @property
    def tolerance(self) -> int:
        """How many codes the result may be off by, through rounding."""
        if self.factor is None:
            return 1
        return 1 + int(np.ceil(np.abs(np.nan_to_num(self.factor)).max()))

    def steps(self, pool: AnyPool, target: str) -> list[str]:
        steps = []
        if any(map(any, self.pads)):
            cuts = "; a negative amount cuts" * (min(map(min, self.pads)) < 0)
            steps.append(f"Pad the input by {list(self.pads)} with {_FILLS[self.fill]}{cuts}.")
        if self.picks:
            listed = " and ".join(dict.fromkeys(map(_briefly, self.picks)))
            steps.append(
                f"Gather the positions {listed} along the spatial axes, so that the windows lie "
                "side by side." + " The padding fills up short windows." * any(map(any, self.pads))
            )
        steps.append(f"Run {'the same pool' if self.pool == pool else self.pool} on {target}.")
        if self.crop:
            kept = ", ".join(f"{part.start}:{part.stop}" for part in self.crop)
            steps.append(f"Keep [{kept}] of the output's spatial axes.")
        if self.factor is not None:
            values = [f"{value:.4g}" for value in np.unique(self.factor)]
            steps.append(
                "Multiply each output's real value by its entry in .factor "
                f"({', '.join(values[:6])}{', ...' * (len(values) > 6)})."
            )
        if self.clip:
            steps.append(f"Clamp the output's real values to {self.clip}.")
        return steps


def _briefly(positions: Array) -> str:
    shown = ", ".join(map(str, positions[:_MOST_LISTED]))
    return f"[{shown}{', ...' * (len(positions) > _MOST_LISTED)}]"
