"""One question for a runtime, and the terms in which adapters ask it."""

import numpy as np

from qpool_viz._dialects.case import Case
from qpool_viz._dialects.catalogue import IDEAL
from qpool_viz._dialects.planning import plan_shapes
from qpool_viz.quant import Array


class Unsupported(Exception):
    """The runtime has no argument for this setting, and no equivalent one."""


class Skipped(Exception):
    """This machine cannot answer for the dialect."""


class Question(Case):
    @property
    def auto_pad(self) -> str | None:
        return self.layer.named_padding or None

    @property
    def is_dilated(self) -> bool:
        """Dilation means nothing on a kernel of 1."""
        return self.per_axis("span") != self.per_axis("kernel")

    @property
    def clip(self) -> tuple[float | None, float | None] | None:
        """The clip as it was given: real values, and None for an open end."""
        return getattr(self.pool, "clip", None)

    @property
    def bounds(self) -> list[float]:
        """Both ends of the clip in the input's own type, so as codes if it is quantized."""
        return [np.asarray(end).item() for end in self.layer.clip or ()]

    @property
    def pads(self) -> list[tuple[int, int]]:
        return list(zip(self.per_axis("before"), self.per_axis("after"), strict=True))

    def per_axis(self, field: str) -> list[int]:
        """List one field of the ideal axes, such as "stride" or "before"."""
        return [getattr(axis, field) for axis in self.layer.axes]

    def require_global(self) -> None:
        if max(self.per_axis("outputs")) > 1:
            raise Unsupported("an adaptive pool that is not global")

    def same_or_valid(self) -> str:
        """Choose the mode whose ideal windows and divisors are those that the case asks for."""
        if self.is_dilated:
            raise Unsupported("dilation")
        if min(self.per_axis("outputs")) < 1:
            if self.layer.ceil_mode or np.any(self.pads):
                raise Unsupported("no output, with padding or ceil mode")
            return "VALID"
        uncounted = {"count_include_pad": False} if self.layer.kind == "average" else {}
        for mode in ("same", "valid") if self.auto_pad == "same_upper" else ("valid", "same"):
            named = self.pool.replace(padding=mode, ceil_mode=False, **uncounted)
            if Question.of(self.x, self.layer.replace(pool=named), IDEAL).reads_like(self):
                return mode.upper()
        raise Unsupported("windows or divisors that neither SAME nor VALID gives")

    def reads_like(self, other: "Question") -> bool:
        """Say whether two pools ideally read the same samples and have the same divisors."""
        if self.per_axis("outputs") != other.per_axis("outputs"):
            return False
        ours, theirs = plan_shapes(self.layer, IDEAL), plan_shapes(other.layer, IDEAL)
        return np.array_equal(ours.divisors(), theirs.divisors()) and all(
            np.array_equal(a.counts.first_sample, b.counts.first_sample)
            and np.array_equal(a.counts.samples, b.counts.samples)
            for a, b in zip(ours.axes, theirs.axes, strict=True)
        )

    @property
    def channels_last(self) -> Array:
        return np.ascontiguousarray(np.moveaxis(self.planes, 1, -1))

    @property
    def images(self) -> Array:
        """The input as NHWC, for a runtime that has only 2-D pools."""
        if self.layer.rank == 3:
            raise Unsupported("three axes")
        return self.channels_last[:, None] if self.layer.rank == 1 else self.channels_last

    def to_planes(self, y: Array) -> Array:
        """Turn the output for `channels_last` or `images` into N, C, spatial."""
        y = np.asarray(y)
        return np.moveaxis(y[:, 0] if y.ndim > self.planes.ndim else y, -1, 1)
