"""Turn an adaptive pool into one with a fixed kernel, or say why there is none."""

from collections.abc import Iterator

import numpy as np

from qpool_viz._engine.layer import Layer
from qpool_viz.geometry import Axes, Axis, per_window
from qpool_viz.pools import Pool
from qpool_viz.quant import Array

from .recipe import Recipe


def fixed_pool(axes: Axes) -> Pool | None:
    """Return a pool with exactly these windows, if there is one. Padding may shorten the ends."""
    found = [axis for axis in map(_fixed_axis, axes) if axis]
    if len(found) < len(axes):
        return None
    pads = [(axis.before, axis.after) for axis in found]
    kernel, stride = [axis.kernel for axis in found], [axis.stride for axis in found]
    return (
        Pool(kernel, stride, pads, count_include_pad=False)
        if np.any(pads)
        else Pool(kernel, stride)
    )


def gathering_recipes(axes: Axes) -> Iterator[Recipe]:
    """Copy the windows side by side, each filled up to the longest with a cell of real zero."""
    picks = []
    for axis in axes:
        nth, counts = np.arange(axis.kernel), axis.counts
        exists = nth < counts.samples[:, None]
        picks.append(np.where(exists, counts.starts[:, None] + nth, axis.size).ravel())
    kernel = [axis.kernel for axis in axes]
    factor = per_window(axis.kernel / axis.counts.samples for axis in axes)
    pads = tuple((0, int((axis.counts.samples < axis.kernel).any())) for axis in axes)
    for pool in Pool(kernel), Pool(kernel, padding="valid", count_include_pad=False):
        yield Recipe(pool, pads, picks=tuple(picks), factor=None if (factor == 1).all() else factor)


def caveats(layer: Layer) -> Iterator[str]:
    """Say why no fixed kernel is exact, if none is, and how far off the popular formula is."""
    axes = layer.axes
    for letter, axis in zip(layer.layout.spatial_letters, axes, strict=True):
        if not _fixed_axis(axis):
            starts, lengths = axis.counts.starts, axis.counts.samples
            yield (
                f"No fixed kernel is exact. On axis {letter}, the {axis.outputs} windows over "
                f"{axis.size} samples are {_either(lengths)} long and start "
                f"{_either(np.diff(starts))} apart, but a pool has one length and one stride."
            )
            break
    formula = "The popular substitute, stride = n // m and kernel = n - (m-1)*(n//m),"
    if any(axis.outputs > axis.size for axis in axes):
        yield f"{formula} does not apply, since there are more outputs than samples."
        return
    strides = [axis.size // axis.outputs for axis in axes]
    kernel = [a.size - (a.outputs - 1) * stride for a, stride in zip(axes, strides, strict=True)]
    substitute = Pool(kernel, strides)
    theirs = layer.replace(pool=substitute).axes
    # Two means differ by at most the weight that they do not share, times the samples' range.
    shared = per_window(map(_shared_samples, axes, theirs))
    larger = np.maximum(per_window(a.counts.samples for a in axes), np.prod(kernel))
    if (error := 1 - shared / larger).any():
        yield (
            f"{formula} is {substitute}. It reads other samples for {np.count_nonzero(error):,} of "
            f"{error.size:,} outputs, and can be off by {error.max():.0%} of the input's range."
        )


def _fixed_axis(axis: Axis) -> Axis | None:
    starts, last = axis.counts.starts, axis.outputs - 1
    stops = starts + axis.counts.samples
    strides = {*np.diff(starts).tolist(), *np.diff(stops).tolist()} - {0} or {axis.size}
    for stride in sorted(strides, reverse=True):
        # Padding can cut only the first window's start and the last one's end, so go by the others.
        before = last * stride - int(starts[-1])
        after = last * stride + int(stops[0]) - axis.size
        if min(before, after) < 0:
            continue
        fixed = Axis(axis.size, before + int(stops[0]), stride, 1, before, after, axis.outputs)
        counts = fixed.counts
        if (counts.first_sample == starts).all() and (counts.samples == stops - starts).all():
            return fixed
    return None


def _shared_samples(a: Axis, b: Axis) -> Array:
    stops = np.minimum(a.counts.starts + a.counts.samples, b.counts.starts + b.counts.samples)
    return np.asarray(np.maximum(0, stops - np.maximum(a.counts.starts, b.counts.starts)))


def _either(values: Array) -> str:
    return " or ".join(map(str, np.unique(values)))
