"""One question for a runtime, and the terms in which adapters ask it."""

from dataclasses import dataclass

from qpool_viz._core.dialect import Dialect
from qpool_viz._core.inputs import Array
from qpool_viz._core.layer import Layer
from qpool_viz._core.windows import lay_out


class CannotSpell(Exception):
    """The runtime has no argument for this setting, and no equivalent one."""


class Skipped(Exception):
    """This machine cannot answer for the dialect."""


@dataclass(frozen=True)
class Case:
    x: Array
    layer: Layer
    dialect: Dialect

    @property
    def planes(self) -> Array:
        """The input viewed as N, C, spatial, with its memory order unchanged."""
        return self.layer.layout.to_planes(self.x)

    @property
    def auto_pad(self) -> str | None:
        padding = self.layer.pool.padding
        return padding if isinstance(padding, str) else None

    @property
    def is_dilated(self) -> bool:
        """Dilation means nothing on a kernel of 1."""
        return self.per_axis("span") != self.per_axis("kernel")

    def per_axis(self, field: str) -> list[int]:
        """List one field of the ideal axes, such as "stride" or "before"."""
        return [getattr(axis, field) for axis in lay_out(self.layer)]
