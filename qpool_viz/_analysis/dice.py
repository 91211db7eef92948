"""Random choices that stay the same in every release."""

import math
import random
from collections.abc import Sequence
from typing import Any, TypeVar

import numpy as np

from qpool_viz._core.inputs import Array

Item = TypeVar("Item")


class Dice:
    """Draws only on `random.random`, whose sequence Python promises to keep."""

    def __init__(self, seed: int) -> None:
        self._draw = random.Random(seed).random

    def below(self, limit: int) -> int:
        return int(self._draw() * limit)

    def pick(self, items: Sequence[Item]) -> Item:
        return items[self.below(len(items))]

    def values(self, shape: Sequence[int], dtype: np.dtype[Any]) -> Array:
        low, high = (-999, 999) if dtype.kind == "f" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
        drawn = np.reshape(
            [low + self.below(high - low + 1) for _ in range(math.prod(shape))], shape
        )
        # These fractions fill a float's digits, so that lost precision shows.
        return (drawn / 37 if dtype.kind == "f" else drawn).astype(dtype)
