"""One question for a runtime, and the terms in which adapters ask it."""

from qpool_viz._analysis.cases.case import Case
from qpool_viz._core.windows import place_windows


class CannotSpell(Exception):
    """The runtime has no argument for this setting, and no equivalent one."""


class Skipped(Exception):
    """This machine cannot answer for the dialect."""


class Question(Case):
    @property
    def auto_pad(self) -> str | None:
        padding = getattr(self.pool, "padding", None)
        return padding if isinstance(padding, str) else None

    @property
    def is_dilated(self) -> bool:
        """Dilation means nothing on a kernel of 1."""
        return self.per_axis("span") != self.per_axis("kernel")

    def per_axis(self, field: str) -> list[int]:
        """List one field of the ideal axes, such as "stride" or "before"."""
        return [getattr(axis, field) for axis in place_windows(self.layer)]
