"""The tuned kernel. It gives what `kernels.py` gives, a vector of outputs at a time.

It works on a *band* of output rows, small enough to stay in the processor's cache:

1. Add down. The input rows under each output row become one *line* of column sums.
2. Add across each line, which gives each window's total, and turn that into the output.
   Only this last step differs between dialects.

A row holds its pixels' channels side by side, so the same loops serve every layout. For a max
pool, to "add" is to keep the larger. This file decides what to add, and `loops.py` adds it.
"""

from typing import Any, NamedTuple

import numpy as np

from qpool_viz.quant import Array

from .compiler import call, inlined, kernel
from .loops import Ahead, Runs, Window
from .means import Adder, Kept, Mean, shortcut_at
from .tables import Record, Rows, Strip
from .vectors import LANES, store

# Some lines in a band that have one label. The record is kept at the index of the first.
STRETCH = np.dtype([("label", np.int64), ("stop", np.int64)])


class Steps(NamedTuple):
    """The arithmetic, and the address of each compiled loop. A loop that is not needed has 0."""

    down: Adder
    across: Adder
    mean: Mean
    shortcuts: Array  # for each label, a quicker way than `mean`, if there is one
    fetches: bool  # whether memory, and not arithmetic, is what the loops wait for
    add_down: int
    slide: int
    fold: int
    widen: int
    add_across: int
    add_across_by_shortcut: int


@kernel
def pool_strip(
    x: Array, steps: Steps, rows: Rows, strip: Strip, span: tuple[int, int], arrays: Any
) -> bool:
    """Pool a span of one strip's output rows. Return false if an output may not be finite."""
    (first, stop), (lines, wide, stretches, out), finite, slot = span, arrays, True, 0
    lines, wide = lines[blank(lines, steps.down) :], wide[blank(wide, steps.across) :]
    read_rate = min(4, 1 + rows.hop * x.itemsize // rows.out_length) * steps.fetches
    for plane in range(first // rows.per_plane, (stop - 1) // rows.per_plane + 1):
        for group in rows.table:
            top = plane * rows.per_plane + group.output
            number, end = max(top, first), min(top + group.repeats, stop)
            while number < end:
                at = plane * rows.plane_size + group.first + (number - top) * rows.hop + strip.start
                below, target = at + group.count * rows.step, number * rows.out_length
                if not strip.stack:  # no two windows share a column, so lines would save nothing
                    inputs = ahead(x, below, target, read_rate)
                    band = number, end - number, stop, group.label, inputs
                    source = at, rows.hop, group.layers * group.count, rows.step
                    finite &= add_across(x, source, steps, rows, strip, band, out)
                    break
                alike = 1 if group.slides else min(end - number, strip.band - slot)
                if not (number > first and slide(x, at, steps, rows, group, strip, slot, lines)):
                    outputs = ahead(out, target, slot * strip.pitch, out.itemsize * steps.fetches)
                    add_down(x, at, steps, rows, group, strip, (slot, alike, outputs), lines)
                stretches[slot].label, stretches[slot].stop = group.label, slot + alike
                slot, number = slot + alike, number + alike
                if slot == strip.band or number == stop:
                    below, number_at_top = below + (alike - 1) * rows.hop, number - slot
                    inputs = ahead(x, below, number_at_top * rows.out_length, read_rate)
                    scratch, rest = (lines, wide, stretches[:slot]), (number_at_top, stop, inputs)
                    finite &= finish_band(scratch, steps, rows, strip, rest, out)
                    slot = 0
    return finite


@inlined
def address(array: Array) -> int:
    return int(np.intp(array.ctypes.data))


@inlined
def ahead(array: Array, at: int, target: int, rate: int) -> Ahead:
    """Fetch an array from `at` on, while the results from `target` on are written."""
    return Ahead(address(array) + at * array.itemsize - target * rate, rate)


@inlined
def blank(scratch: Array, how: Adder) -> int:
    """Fill with what padding adds. Return the first index that starts a cache line."""
    start = -address(scratch) % 64 // scratch.itemsize
    for at in range(start, len(scratch) - LANES, LANES):
        store(scratch, at, how.blank)
    return start


@inlined
def add_down(
    x: Array, at: int, steps: Steps, rows: Rows, group: Record, strip: Strip, slots: Any, to: Array
) -> None:
    (slot, alike, outputs), how = slots, steps.down
    if steps.fold:
        call(steps.fold, (x[at:], to[slot : slot + alike], how, rows.plane_size))
        return
    for nth in range(strip.stack):
        start, layers, count = at, group.layers, group.count
        if strip.stack > 1:  # each row of the window gets a line, to be added in order
            layer, row = divmod(nth, max(1, count))
            start += layer * rows.layer_step + row * rows.step
            layers, count = 1, np.intp(layer < layers and count > 0)
        line = nth * strip.band_size + slot * strip.pitch + strip.margin
        runs = Runs(start, line, strip.length, alike, rows.hop, strip.pitch, 0, 0, 0, outputs)
        window = Window(layers, rows.layer_step, count, rows.step, 1)
        call(steps.add_down, (x, to, how, Kept(0), strip.labels, runs, window))


@inlined
def slide(
    x: Array, at: int, steps: Steps, rows: Rows, group: Record, strip: Strip, slot: int, to: Array
) -> bool:
    """Make a line from the one above it, if that pays and no vector would run off the input."""
    reach = at + (group.layers - 1) * rows.layer_step + (group.count - 1) * rows.step
    reach += strip.length + -strip.length % LANES
    if not group.slides or (group.enter and reach > len(x)):
        return False
    line = slot * strip.pitch + strip.margin
    above = (slot or strip.band) * strip.pitch - strip.pitch + strip.margin
    place = at, above, line, strip.length, rows.layer_step, rows.step
    return bool(call(steps.slide, (x, to, steps.down, group, place)))


@inlined
def finish_band(scratch: Any, steps: Steps, rows: Rows, strip: Strip, span: Any, out: Array) -> Any:
    (lines, wide, stretches), (number, stop, inputs) = scratch, span
    finite, first, slot = True, 0, 0
    if steps.widen:
        call(steps.widen, (lines, wide, steps.across, strip, len(stretches) * strip.pitch))
    while slot < len(stretches):
        slot, label = stretches[slot].stop, stretches[first].label
        if slot == len(stretches) or stretches[slot].label != label:  # rows that divide alike end
            band = number + first, slot - first, stop, label, inputs
            if steps.widen:
                pitch = strip.pitch // strip.thinning * strip.spread
                source = first * pitch, pitch, 1, 0
                finite &= add_across(wide, source, steps, rows, strip, band, out)
            else:
                source = first * strip.pitch, strip.pitch, strip.stack, strip.band_size
                finite &= add_across(lines, source, steps, rows, strip, band, out)
            first = slot
    return finite


@inlined
def add_across(
    sums: Array, source: Any, steps: Steps, rows: Rows, strip: Strip, band: Any, out: Array
) -> bool:
    """Write some rows in order, since a short vector spills onto the outputs that follow it."""
    (at, pitch, height, row_step), (number, count, stop, label, inputs) = source, band
    is_whole, finite = strip.out_length == rows.out_length, True
    is_one_run = is_whole and len(strip.runs) == 1 and strip.runs[0].repeats == 1
    for row in range(1 if is_one_run else count):
        target = (number + row) * rows.out_length + strip.out_start
        to = out[: stop * rows.out_length if is_whole else target + strip.out_length]
        for run in strip.runs:
            length, repeats, hop, out_hop = run.length, run.repeats, strip.hop, run.length
            if is_one_run and pitch == length * strip.spread and not run.is_mixed:
                length *= count  # the rows have no gaps, so they are one long row
            elif is_one_run:
                repeats, hop, out_hop = count, pitch, rows.out_length
            start = at + row * pitch + run.source
            rest = label, run.column, run.is_mixed, inputs
            runs = Runs(start, target + run.target, length, repeats, hop, out_hop, *rest)
            window = Window(height, row_step, run.taps, strip.step, strip.spread)
            has_shortcut = steps.add_across_by_shortcut and not run.is_mixed
            way = steps.shortcuts[label + run.label if has_shortcut else 0]
            if has_shortcut and way[LANES]:
                quick = sums, to, steps.across, shortcut_at(way), strip.labels, runs, window
                call(steps.add_across_by_shortcut, quick)
            else:
                usual = sums, to, steps.across, steps.mean, strip.labels, runs, window
                finite &= call(steps.add_across, usual)
    return finite
