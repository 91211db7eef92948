"""A model file holds no input, so differences are sized on seeded inputs, called probes."""

import contextlib
import dataclasses
import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from qpool_viz._dialects.catalogue import IDEAL
from qpool_viz._dialects.dialect import Dialect, choices_for
from qpool_viz._dialects.planning import plan_shapes
from qpool_viz._engine.difference import Difference, Prediction
from qpool_viz._engine.layer import Layer, Layout
from qpool_viz._engine.plan import Plan
from qpool_viz._tools.models.importers.routes import Runtime
from qpool_viz._tools.models.node import PoolNode
from qpool_viz.errors import NotModelled
from qpool_viz.quant import Array, Quant

ROUNDING = 1  # runtimes may round this many codes apart
PROBES = 6
MAX_ELEMENTS = 2**25


class Size(NamedTuple):
    """How far an output is from the intended one. None stands for a value that is not a number."""

    share: float | None = None
    worst_codes: int | None = None
    worst_real: float | None = None


@dataclass(frozen=True, eq=False)
class _Known(Prediction):
    values: Array = field(kw_only=True)

    @property
    def output(self) -> Array:
        return self.values


def typed_layer(node: PoolNode) -> Layer:
    """Give a pool its codes, in a type that the dialects know. Real values stay the same."""
    if node.quant is None or node.dtype is None:
        return node.layer
    dtype = np.dtype("int16" if node.dtype == "uint16" else node.dtype)

    def moved(quant: Quant | None, source: str) -> Quant | None:
        if quant is None or np.dtype(source).itemsize != dtype.itemsize:
            return None
        return Quant(quant.scale, quant.zero_point - np.iinfo(source).min + np.iinfo(dtype).min)

    quant = moved(node.quant, node.dtype)
    out_quant = moved(node.out_quant, node.context.out_dtype or node.dtype) or quant
    return node.layer.replace(dtype=dtype, quant=quant, out_quant=out_quant)


def plan_for(layer: Layer, dialect: Dialect, runtime: Runtime) -> Plan:
    """Plan with the model's codes if the dialect takes them, or else with a type that it takes."""
    reals = layer.replace(dtype=np.dtype("float32"), quant=None, out_quant=None)
    types = choices_for(dialect, layer)["types"]
    if runtime.engine and not runtime.dequantizes and layer.type_name not in types:
        with contextlib.suppress(NotModelled):
            plan_shapes(layer, dialect)  # the runtime may refuse this type
    if runtime.dequantizes or (layer.type_name not in types and "float" in types):
        layer = reals
    elif types and layer.type_name not in types:
        layer = layer.replace(dtype=np.dtype(types[0]), quant=Quant(1, 0), out_quant=Quant(1, 0))
    return plan_shapes(layer, dialect)


class Probes:
    """Two random inputs and four constant ones for a pool, one after another in the batch.

    Outputs are float64 arrays: codes if the pool is quantized, and real values otherwise.
    """

    def __init__(self, node: PoolNode, channels: int | None = None) -> None:
        self.node, layer = node, typed_layer(node)
        self._batch = PROBES * (1 if channels else layer.layout.size("N"))
        self._channels = channels or layer.layout.size("C")
        self.layer = self.layer_of(node)

    def layer_of(self, node: PoolNode) -> Layer:
        """Return the layer of this pool, or of what an importer makes of it, for these inputs."""
        layer = typed_layer(node)
        shape = layer.layout.join(self._batch, self._channels, layer.layout.spatial)
        return layer.replace(layout=Layout(node.layout, shape))

    @property
    def fit(self) -> bool:
        return math.prod(self.layer.layout.shape) <= MAX_ELEMENTS

    @cached_property
    def x(self) -> Array:
        layer, rng = self.layer, np.random.default_rng(0)
        # Sixty-fourths are exact in every floating-point type.
        low, high, inner = -64, 64, [-24.0, 40.0]
        if layer.quant and layer.out_quant:
            low, high = np.iinfo(layer.dtype).min, np.iinfo(layer.dtype).max
            # Two levels lie inside the output's range, where saturation hides nothing.
            reals = layer.out_quant.dequantize(np.linspace(low, high, 4)[1:3].astype(int))
            inner = list(reals / layer.quant.scale + layer.quant.zero_point)
        x = rng.integers(low, high + 1, layer.layout.shape, np.int32)
        parts = np.split(x, PROBES)
        for part, level in zip(parts[2:], (low, *inner, high), strict=True):
            part[...] = np.clip(level, low, high)
        return x.astype(layer.dtype) if layer.quant else x.astype(np.float32) / 64

    @cached_property
    def reals(self) -> Array:
        return self.layer.quant.dequantize(self.x) if self.layer.quant else self.x

    @cached_property
    def ideal(self) -> Plan:
        return plan_shapes(self.layer, IDEAL)

    @cached_property
    def intended(self) -> Array:
        output = self.output(self.ideal)
        assert output is not None
        return output

    def output(self, plan: Plan) -> Array | None:
        """Pool the inputs, unless the plan stands in with a type that is not the model's."""
        if plan.layer.quant and (plan.layer.quant, plan.layer.dtype) != (
            self.layer.quant,
            self.layer.dtype,
        ):
            return None
        if plan.layer.layout != self.layer.layout:
            return None
        x = self.x if plan.layer.quant else self.reals
        plan.check_values(x)
        y = Prediction(x, plan).output
        return self._activated(y.astype(float)) if plan.layer.quant else self.from_reals(y)

    def from_reals(self, y: Array) -> Array:
        y = y.astype(float)
        if quant := self.layer.out_quant:
            limits = np.iinfo(self.layer.dtype)
            y = np.clip(np.rint(y / quant.scale) + quant.zero_point, limits.min, limits.max)
        return self._activated(y)

    def _activated(self, y: Array) -> Array:
        if not self.node.context.activation:
            return y
        bounds = np.array(self.node.context.activation)
        if quant := self.layer.out_quant:
            bounds = np.rint(bounds / quant.scale) + quant.zero_point
        return np.asarray(np.clip(y, *bounds))

    def difference(self, first: Array, second: Array, plan: Plan | None = None) -> Difference:
        """Judge two outputs, allowing for rounding. `plan` has their windows, if not the ideal."""
        plan = dataclasses.replace(plan, layer=self.layer) if plan else self.ideal
        known = _Known(self.x, plan, values=first)
        return known.difference(second, ROUNDING)

    def size(self, output: Array, weights: Array | int = 1) -> Size:
        """Size a difference. An output's position counts if any probe or channel differs there."""
        layout, quant = self.layer.layout, self.layer.out_quant
        mask = self.difference(self.intended, output).mask
        positions = layout.to_planes(mask).any(axis=(0, 1))
        share = float(np.average(positions, weights=np.broadcast_to(weights, positions.shape)))
        with np.errstate(invalid="ignore"):
            worst = float(np.abs(output[mask] - self.intended[mask]).max(initial=0))
        if not math.isfinite(worst):
            return Size(share)
        return Size(share, int(worst), worst * quant.scale) if quant else Size(share, None, worst)
