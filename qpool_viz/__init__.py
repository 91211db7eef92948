"""See which samples and which divisor each output of a quantized average pool uses."""

from ._api import avg_pool, divisors, output_shape
from ._core.dialect import Dialect
from ._core.errors import NotModelled, PoolError, Refused
from ._core.pool import Pool
from ._core.quant import Quant
from ._dialects.catalogue import DIALECTS

__all__ = [
    "DIALECTS",
    "Dialect",
    "NotModelled",
    "Pool",
    "PoolError",
    "Quant",
    "Refused",
    "avg_pool",
    "divisors",
    "output_shape",
]
