"""The tuned kernel. It gives what `kernels.py` gives, a vector of outputs at a time.

It works on a *band* of output rows, small enough to stay in the processor's cache:

1. Add down. The input rows under each output row become one *line* of column sums.
2. Add across each line, which gives each window's total, and turn that into the output.
   Only this last step differs between dialects.

A row holds its pixels' channels side by side, so the same loops serve every layout. For a max
pool, to "add" is to keep the larger. This file decides what to add, and `loops.py` adds it. Only
the loops know the types, so this file is compiled once for every pool.
"""

from typing import Any, NamedTuple

import numpy as np

from qpool_viz.quant import Array

from .compiler import Loop, Memory, call, inlined, kernel
from .loops import Ahead, Runs, Window
from .strips import Record, Rows, Strip


class Steps(NamedTuple):
    """The compiled loops, and the little that must be known of their types."""

    down: Loop
    widen: Loop  # comes between the other two if windows are wide
    across: Loop
    shortcut: int  # the code of a quicker loop than `across`
    shortcuts: Array  # its constants for each label, or 0 if that label has no shortcut
    blanks: tuple[int, int]  # eight bytes of what padding adds to a line, and to a widened line
    words: int  # the size of the lines, in units of eight bytes
    in_bytes: int  # of one number
    out_bytes: int
    fetches: bool  # whether memory, and not arithmetic, is what the loops wait for


@kernel
def pool_strip(
    arrays: tuple[Array, Array, Array, Array], steps: Steps, rows: Rows, strip: Strip, span: Any
) -> bool:
    """Pool a span of one strip's output rows. Return false if an output may not be finite."""
    (in_bytes, out_bytes, scratch, notes), (first, stop), finite, slot = arrays, span, True, 0
    x = Memory(address(in_bytes), len(in_bytes) // steps.in_bytes)
    out = Memory(address(out_bytes), stop * rows.out_length)
    scratch = scratch[-address(scratch) % 64 // 8 :]  # start on a cache line
    lines = blank(scratch[: steps.words], steps.blanks[0], strip.stack * strip.band_size)
    wide = blank(scratch[steps.words :], steps.blanks[1], strip.wide_size)
    read_rate = min(4, 1 + rows.hop * steps.in_bytes // rows.out_length) * steps.fetches
    for plane in range(first // rows.per_plane, (stop - 1) // rows.per_plane + 1):
        for group in rows.table:
            top = plane * rows.per_plane + group.output
            number, end = max(top, first), min(top + group.repeats, stop)
            while number < end:
                at = plane * rows.plane_size + group.first + (number - top) * rows.hop + strip.start
                below = at + min(1, group.layers) * group.count * rows.step
                target = number * rows.out_length
                if not strip.stack:  # no two windows share a column, so lines would save nothing
                    inputs = ahead(x.data + below * steps.in_bytes, target, read_rate)
                    band = number, end - number, group.label, inputs
                    source = at, rows.hop, group.layers * group.count, rows.step
                    finite &= add_across(x, source, steps, rows, strip, band, out)
                    break
                alike, note = (
                    1 if rows.shared else min(end - number, strip.band - slot),
                    notes[slot],
                )
                note.label, note.count, note.first, note.stop = group.label, alike, at, below
                if not rows.shared:
                    rate = steps.out_bytes * steps.fetches
                    outputs = ahead(out.data + target * steps.out_bytes, slot * strip.pitch, rate)
                    add_down(x, at, steps, rows, group, strip, (slot, alike, outputs), lines)
                slot, number = slot + alike, number + alike
                if slot < strip.band and number < stop:
                    continue
                if rows.shared:
                    runs = Runs(0, strip.margin, strip.length, 1, 0, 0, 0, 0, 0, Ahead(0, 0))
                    window = Window(0, 0, 0, rows.step, 1)
                    call(steps.down, (x, lines, runs, window, notes[:slot]))
                below, number_at_top = below + (alike - 1) * rows.hop, number - slot
                inputs = ahead(
                    x.data + below * steps.in_bytes, number_at_top * rows.out_length, read_rate
                )
                band_of_lines, rest = (lines, wide, notes[:slot]), (number_at_top, inputs)
                finite &= finish_band(band_of_lines, steps, rows, strip, rest, out)
                slot = 0
    return finite


@inlined
def address(array: Array) -> int:
    return int(np.intp(array.ctypes.data))


@inlined
def ahead(start: int, target: int, rate: int) -> Ahead:
    """Fetch memory from `start` on, while the results from `target` on are written."""
    return Ahead(start - target * rate, rate)


@inlined
def blank(words: Array, pattern: int, size: int) -> Memory:
    for at in range(len(words)):
        words[at] = pattern
    return Memory(address(words), size)


@inlined
def add_down(
    x: Memory, at: int, steps: Steps, rows: Rows, group: Record, strip: Strip, slots: Any, to: Any
) -> None:
    slot, alike, outputs = slots
    for nth in range(strip.stack):
        start, layers, count = at, group.layers, group.count
        if strip.stack > 1:  # each row of the window gets a line, to be added in order
            layer, row = divmod(nth, max(1, count))
            start += layer * rows.layer_step + row * rows.step
            layers, count = 1, np.intp(layer < layers and count > 0)
        line = nth * strip.band_size + slot * strip.pitch + strip.margin
        runs = Runs(start, line, strip.length, alike, rows.hop, strip.pitch, 0, 0, 0, outputs)
        window = Window(layers, rows.layer_step, count, rows.step, 1)
        call(steps.down, (x, to, runs, window, strip.spans))


@inlined
def finish_band(band: Any, steps: Steps, rows: Rows, strip: Strip, rest: Any, out: Memory) -> Any:
    """Finish the lines that divide alike together, but no more than stay in the cache."""
    (lines, wide, notes), (number, inputs), finite, first = band, rest, True, 0
    while first < len(notes):
        label, count = notes[first].label, notes[first].count
        while count < min(strip.batch, len(notes) - first) and notes[first + count].label == label:
            count += notes[first + count].count
        sums, source = lines, (first * strip.pitch, strip.pitch, strip.stack, strip.band_size)
        if steps.widen.code:
            at, pitch = source[:2]
            runs = Runs(at, 0, strip.step, count, pitch, strip.wide_pitch, 0, 0, 0, inputs)
            window = Window(strip.stack, strip.band_size, 0, strip.step, strip.thinning)
            call(steps.widen, (lines, wide, runs, window, strip.spans))
            sums, source = wide, (0, strip.wide_pitch, 1, 0)
        outputs = number + first, count, label, inputs
        finite &= add_across(sums, source, steps, rows, strip, outputs, out)
        first += count
    return finite


@inlined
def add_across(
    sums: Memory, source: Any, steps: Steps, rows: Rows, strip: Strip, band: Any, out: Memory
) -> bool:
    """Write some rows in order, since a short vector spills onto the outputs that follow it."""
    (at, pitch, height, row_step), (number, count, label, inputs) = source, band
    is_whole, finite = strip.out_length == rows.out_length, True
    is_one_run = is_whole and len(strip.runs) == 1 and strip.runs[0].repeats == 1
    for row in range(1 if is_one_run else count):
        target = (number + row) * rows.out_length + strip.out_start
        to = out if is_whole else Memory(out.data, target + strip.out_length)
        for run in strip.runs:
            length, repeats, hop, out_hop = run.length, run.repeats, strip.hop, run.length
            if is_one_run and pitch == length * strip.spread and not run.is_mixed:
                length *= count  # the rows have no gaps, so they are one long row
            elif is_one_run:
                repeats, hop, out_hop = count, pitch, rows.out_length
            start, rest = at + row * pitch + run.source, (label, run.column, run.is_mixed, inputs)
            runs = Runs(start, target + run.target, length, repeats, hop, out_hop, *rest)
            window = Window(height, row_step, run.taps, strip.step, strip.spread)
            quick = steps.shortcuts[label + run.label] if steps.shortcut and not run.is_mixed else 0
            loop = Loop(steps.shortcut, quick) if quick else steps.across
            finite &= call(loop, (sums, to, runs, window, strip.spans))
    return finite
