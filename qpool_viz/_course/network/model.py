"""A small int8 classifier of digits, run in NumPy. scripts/train_network.py makes its file."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache, cached_property
from importlib.resources import files
from types import MappingProxyType

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from qpool_viz._api import avg_pool
from qpool_viz._dialects.catalogue import IDEAL
from qpool_viz._dialects.dialect import Dialect
from qpool_viz.pools import AdaptivePool, Pool
from qpool_viz.quant import Array, Quant

# In order, as they were trained. None stands for a convolution.
LAYERS: dict[str, Pool | AdaptivePool | None] = {
    "conv 1": None,
    "pool 1": Pool(3, stride=2, padding=1, ceil_mode=True),
    "conv 2": None,
    "pool 2": Pool(3, stride=2, padding=1, ceil_mode=True),
    "conv 3": None,
    "pool 3": Pool(3, stride=1, padding=1),
    "conv 4": None,
    "global pool": AdaptivePool(1),
    "scores": None,
}
POOLS = {name: pool for name, pool in LAYERS.items() if pool}
BEFORE = dict(zip(LAYERS, ["input", *LAYERS], strict=False))
_BATCH = 50  # pictures at a time, since a convolution copies each sample nine times


@cache
def stored() -> Mapping[str, Array]:
    """Return the weights, the test pictures and their digits."""
    with files(__package__).joinpath("digits.npz").open("rb") as file:
        return _read_only(dict(np.load(file)))


def _read_only(arrays: dict[str, Array]) -> Mapping[str, Array]:
    """Every caller of a cached function gets the same arrays, so none may change them."""
    for array in arrays.values():
        array.flags.writeable = False
    return MappingProxyType(arrays)


def quant_after(layer: str) -> Quant:
    """A pool keeps the quantization of its input."""
    if layer == "input":
        return Quant(1 / 255, -128)
    if layer in POOLS:
        return quant_after(BEFORE[layer])
    return Quant(float(stored()[f"{layer}.scale"]), int(stored()[f"{layer}.zero_point"]))


@dataclass(frozen=True, eq=False)
class Run:
    """Every layer's codes for all the test pictures, as NCHW."""

    codes: Mapping[str, Array]

    @classmethod
    def of(cls, dialect: Dialect, **changes: bool) -> "Run":
        """Run the network with every pool on `dialect`, and these changes to the sliding ones."""
        codes = dict(_before_any_pool())
        for layer, pool in [*LAYERS.items()][1:]:
            x, quant = codes[BEFORE[layer]], quant_after(layer)
            pool = pool.replace(**changes) if isinstance(pool, Pool) else pool
            codes[layer] = np.concatenate(
                [
                    avg_pool(part, pool, quant, dialect=dialect) if pool else _convolve(part, layer)
                    for part in np.split(x, range(_BATCH, len(x), _BATCH))
                ]
            )
        return cls(_read_only(codes))

    @property
    def labels(self) -> Array:
        return np.asarray(self.codes["scores"][..., 0, 0].argmax(1))

    @cached_property
    def errors(self) -> Mapping[str, Array]:
        """Each layer's mean distance from the trained codes, at the positions that both have."""
        errors = {}
        for layer in LAYERS:
            ours, trained = self.codes[layer], as_trained().codes[layer]
            shared = trained[tuple(map(slice, ours.shape))]
            errors[layer] = abs(ours.astype(np.int16) - shared).mean((0, 1), np.float32)
        return _read_only(errors)


@cache
def as_trained() -> Run:
    return Run.of(IDEAL)


@cache
def _before_any_pool() -> Mapping[str, Array]:
    x = (stored()["pixels"].astype(np.int16) - 128).astype(np.int8)
    return _read_only({"input": x, "conv 1": _convolve(x, "conv 1")})


def _convolve(x: Array, layer: str) -> Array:
    """Convolve with SAME padding, and requantize. Clamping at a zero point of -128 is the ReLU."""
    weights, scales, bias = (stored()[f"{layer}.{n}"] for n in ("weights", "weight_scales", "bias"))
    quant, out_quant = quant_after(BEFORE[layer]), quant_after(layer)
    count, _, height, width = x.shape
    kernel = weights.shape[-1]
    # These sums stay under 2**24, so float32 adds them exactly, and far sooner than int32.
    centred = x.astype(np.float32) - quant.zero_point
    padded = np.pad(centred, [(0, 0)] * 2 + [(kernel // 2, kernel // 2)] * 2)
    taps = sliding_window_view(padded, (height, width), (2, 3)).reshape(count, -1, height * width)
    sums = weights.reshape(len(weights), -1).astype(np.float32) @ taps
    sums += bias[:, None]
    sums *= (np.float32(quant.scale) * scales / np.float32(out_quant.scale))[:, None]
    codes = np.clip(np.rint(sums) + out_quant.zero_point, -128, 127).astype(np.int8)
    return np.asarray(codes).reshape(count, -1, height, width)
