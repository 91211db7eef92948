"""The tuned kernels. They give what `plain.py` gives, a vector of outputs at a time.

A row holds its pixels' channels side by side, so the same loops serve every layout. "Add" stands
for the arithmetic's way to combine samples, which for a max pool keeps the larger.

`pool_windows`  adds each window straight from the input. It needs a vector's worth of channels.
`pool_lines`    adds one axis at a time. The input rows under an output row become one *line* of
                column sums, and each window is then added across that line.
`pool_planes`   adds whole planes that have one channel.

Each pools the output rows `first` to `stop` of one strip, between the flat arrays `x` and `out`,
and returns false if an output may not be finite.
"""

import math
from typing import Any

import numpy as np

from qpool_viz._core.inputs import Array

from .compiler import inlined, kernel, part
from .means import Arithmetic, Combine, add, finish
from .tables import Lines, Record, Rows, Strip
from .vectors import (
    LANES,
    Vector,
    if_less,
    lane,
    load,
    load_clipped,
    pick,
    store,
    store_clipped,
    vector,
)

Three = tuple[int, int, int]
Window = tuple[Three, Three]  # how many layers, rows and taps it has, and the step of each
_LANE_NUMBERS = np.arange(LANES, dtype=np.int16)


@kernel
def pool_windows(
    x: Array, how: Arithmetic, rows: Rows, strip: Strip, first: int, stop: int, out: Array
) -> bool:
    finite, steps = True, (rows.layer_step, rows.step, strip.step)
    for plane in range(first // rows.per_plane, (stop - 1) // rows.per_plane + 1):
        for group in rows.table:
            top = plane * rows.per_plane + group.output
            for number in range(max(top, first), min(top + group.repeats, stop)):
                at = plane * rows.plane_size + group.first + (number - top) * rows.hop + strip.start
                row = at, group.label, number * rows.out_length + strip.out_start
                for run in strip.runs:
                    # Each call is compiled into a loop of its own, with no test of the constants.
                    size = group.layers, group.count, run.taps
                    start = blank(how) - how.base * size[0] * size[1] * size[2]
                    task = how, how.take, start, x, strip, run, run.length, row, out
                    if size == (1, 2, 2):
                        check = write_run(task, ((1, 2, 2), steps), 1)
                    elif size == (1, 3, 3):
                        check = write_run(task, ((1, 3, 3), steps), 1)
                    else:
                        check = write_run(task, (size, steps), 1)
                    finite &= is_finite(how, check)
    return finite


@kernel
def pool_lines(
    x: Array,
    how: Arithmetic,
    rows: Rows,
    strip: Strip,
    lines: Lines,
    first: int,
    stop: int,
    scratch: Array,
    labels: Array,
    out: Array,
) -> bool:
    """`scratch` has room for the lines and a widened copy, and `labels` for a band's labels."""
    skip = -np.intp(scratch.ctypes.data) % 64 // scratch.itemsize  # to start on a cache line
    middle = skip + lines.stack * lines.band_size
    sums, wide = scratch[skip:middle], scratch[middle:]
    for at in range(skip, len(scratch) - LANES, LANES):
        store(scratch, at, blank(how))
    finite, slot = True, 0
    for plane in range(first // rows.per_plane, (stop - 1) // rows.per_plane + 1):
        for group in rows.table:
            top = plane * rows.per_plane + group.output
            number, end = max(top, first), min(top + group.repeats, stop)
            while number < end:  # fill a band, which stays in the cache, and then pool it
                at = plane * rows.plane_size + group.first + (number - top) * rows.hop + strip.start
                alike = (
                    min(end - number, lines.band - slot)
                    if number > first or not group.slides
                    else 1
                )
                add_down(x, how, rows, group, lines, (at, slot, alike), number > first, sums)
                for _ in range(alike):
                    labels[slot], slot, number = group.label, slot + 1, number + 1
                if slot == lines.band or number == stop:
                    at = (number - slot) * rows.out_length + strip.out_start
                    band = out[at : at + slot * lines.out_length]
                    finite &= add_across(sums, wide, how, strip, lines, labels[:slot], band)
                    slot = 0
    return finite


@kernel
def pool_planes(
    x: Array, how: Arithmetic, rows: Rows, strip: Strip, first: int, stop: int, out: Array
) -> bool:
    size, check, totals = rows.plane_size, vector(0, out), blank(how)
    whole, label, labels = (size - 1) // LANES, rows.table[0].label, load(strip.labels, 0)
    for top in range(first, stop, LANES):
        for plane in range(top, top + LANES):
            at = min(plane, stop - 1) * size
            total = add_taps(how.take, blank(how), x, at, LANES, whole)
            more = add(how.take, total, load_clipped(x, at + whole * LANES))
            total = if_less(load(_LANE_NUMBERS, 0), size - whole * LANES, more, total)
            totals = pick(totals, vector(fold(how.join, total), total), 1, 1)
        outputs = vector(finish(how.mean, totals - how.base * size, label, labels, True), out)
        store_clipped(out[:stop], top, outputs)
        check = check + outputs
    return is_finite(how, check)


@part
def add_down(
    x: Array,
    how: Arithmetic,
    rows: Rows,
    group: Record,
    lines: Lines,
    place: Three,
    follows: bool,
    sums: Array,
) -> None:
    """Fill the lines of several alike rows. If they follow another row, `sums` holds its line."""
    at, slot, alike = place
    for nth in range(lines.stack):
        layers, count, source = group.layers, group.count, at
        if lines.stack > 1:  # each row of the window gets a line, to be added in order
            layer, row = divmod(nth, max(1, count))
            source += layer * rows.layer_step + row * rows.step
            layers, count = 1, np.intp(layer < layers and count > 0)
        line = nth * lines.band_size + slot * lines.pitch + lines.margin
        reach = source + (alike - 1) * rows.hop + (count - 1) * rows.step + lines.length + LANES
        if group.slides and follows:
            above = (slot - 1) % lines.band * lines.pitch + lines.margin
            change = layers, count, group.enter, group.leave
            add_rows(x, how, rows, lines, sums, (source, line, alike), change, above, True)
        elif layers != 1 or reach > len(x):
            add_rows(
                x,
                how,
                rows,
                lines,
                sums,
                (source, line, alike),
                (layers, count, count, 0),
                -1,
                True,
            )
        else:  # constants leave the bare loop that short rows need
            add_rows(
                x, how, rows, lines, sums, (source, line, alike), (1, count, count, 0), -1, False
            )


@inlined
def add_rows(
    x: Array,
    how: Arithmetic,
    rows: Rows,
    lines: Lines,
    sums: Array,
    place: Three,
    change: tuple[int, int, int, int],
    above: int,
    may_end: bool,
) -> None:
    """A running sum starts from the line at `above`, adds the rows that enter the window and
    subtracts those that leave. With `above` at -1, it starts from nothing and all rows enter.
    """
    (at, line, alike), (layers, count, enter, leave) = place, change
    start, slides = blank(how) - how.base * layers * (enter - leave), above >= 0
    for _ in range(alike):
        for column in range(0, lines.length, LANES):
            total = start + load(sums, above + column) if slides else start
            for layer in range(layers):
                top = at + column + layer * rows.layer_step
                total = add_taps(
                    how.take, total, x, top + (count - enter) * rows.step, rows.step, enter, may_end
                )
                if slides:
                    total = total - add_taps(
                        how.take, blank(how), x, top - leave * rows.step, rows.step, leave, may_end
                    )
            store(sums, line + column, total)
        if lines.length < lines.pitch:  # the last vector may have spilt into the padding
            store(sums, line + lines.length, blank(how))
        at, above, line = at + rows.hop, line, line + lines.pitch


@part
def add_across(
    sums: Array, wide: Array, how: Arithmetic, strip: Strip, lines: Lines, labels: Array, out: Array
) -> bool:
    source, stack, pitch, slots = sums, lines.stack, lines.pitch, len(labels)
    if lines.accumulates or len(lines.widths):
        widen(sums, wide, how, strip.step, lines, slots * pitch)
        source, stack, pitch = wide, 1, pitch // lines.thinning if lines.thinning > 2 else pitch
    check, steps = vector(0, out), (0, lines.band_size, strip.step)
    together = slots if lines.is_seamless else 1
    for run in strip.runs:
        taps = -run.taps if lines.accumulates else run.taps
        for slot in range(0, slots, together):
            row = slot * pitch, labels[slot], slot * lines.out_length
            task = how, how.join, blank(how), source, strip, run, run.length * together, row, out
            if stack == 1 and lines.thinning != 2 and taps == 3:
                check = check + write_run(task, ((1, 1, 3), steps), 1)
            elif stack == 1 and lines.thinning == 2 and taps == 2:
                check = check + write_run(task, ((1, 1, 2), steps), 2)
            elif stack == 1 and lines.thinning == 2 and taps == 3:
                check = check + write_run(task, ((1, 1, 3), steps), 2)
            else:
                check = check + write_run(task, ((1, stack, taps), steps), lines.thinning)
    return is_finite(how, check)


@part
def widen(sums: Array, wide: Array, how: Arithmetic, step: int, lines: Lines, size: int) -> None:
    """Make the sum of a wide window cheap, in one of two ways.

    Integers accumulate along the line, so that any window is the difference of two totals.
    Otherwise wide sums are built from narrower ones, 15 taps as 5 sums of 3. That costs the
    logarithm of the width, but subtracts nothing, so a NaN stays in its own windows.
    """
    zero, carry = blank(how), blank(how)
    for at in range(0, size * lines.accumulates, LANES):
        if step == 1:
            total = accumulate(how.join, zero, load(sums, at))
            store(wide, at + 1, carry + total)
            carry, wide[0] = carry + lane(total, LANES - 1), 0
        else:
            store(wide, at + step, load(wide, at) + load(sums, at))
    source, known = sums, 1
    for width in lines.widths:
        groups, singles = divmod(width, known)
        window = (1, lines.stack, groups), (0, lines.band_size, known * step)
        for at in range(0, size - (width - 1) * step, LANES):
            total = add_window(how.join, zero, source, at, window)
            store(
                wide, at, add_taps(how.join, total, sums, at + groups * known * step, step, singles)
            )
        source, known = wide, width
    for kept in range(size // lines.thinning if lines.thinning > 2 else 0):
        wide[kept] = wide[np.uintp(kept * lines.thinning)]  # the windows that the stride lands on


@inlined
def write_run(task: Any, window: Window, thinning: int) -> Vector:
    """Write the outputs of one run in one row. Return their total, to be tested for NaN."""
    how, combine, start, source, strip, run, length, (at, label, row), out = task
    at, column, check = at + run.source, run.target, vector(0, out)
    spread, is_inner = 2 if thinning == 2 else 1, run.is_inner and label == 0
    for _ in range(run.repeats):
        ahead = 0
        while ahead < length:
            nth = min(ahead, max(0, length - LANES))  # the last vector ends with the run
            total = add_window(combine, start, source, at + nth * spread, window)
            if spread == 2:  # only every second sum is an output
                more = add_window(combine, start, source, at + nth * 2 + LANES, window)
                total = pick(total, more, 0, 2)
            labels = load(strip.labels, min(column + nth, len(strip.labels) - LANES))
            outputs = vector(finish(how.mean, total, label, labels, is_inner), out)
            store_clipped(out, row + column + nth, outputs)
            check, ahead = check + outputs, ahead + LANES
        at, column = at + strip.hop, column + length
    return check


@inlined
def add_window(how: Combine, total: Vector, source: Array, at: int, window: Window) -> Vector:
    """Add in row-major order, as the core does. Negative taps mean that `source` accumulates."""
    (layers, rows, taps), (layer_step, row_step, step) = window
    if taps < 0:
        return total + load(source, at - taps * step) - load(source, at)
    for layer in range(layers):
        for row in range(rows):
            total = add_taps(
                how, total, source, at + layer * layer_step + row * row_step, step, taps
            )
    return total


@inlined
def add_taps(
    how: Combine, total: Vector, source: Array, at: int, step: int, taps: int, may_end: bool = False
) -> Vector:
    if (taps == 2 or taps == 3) and not may_end:  # the commonest windows need no loop
        total = add(how, add(how, total, load(source, at)), load(source, at + step))
        return add(how, total, load(source, at + 2 * step)) if taps == 3 else total
    end = at + taps * step
    while at != end:  # LLVM would unroll a `for`, which a few taps never repay
        total = add(how, total, load_clipped(source, at) if may_end else load(source, at))
        at += step
    return total


@inlined
def accumulate(how: Combine, nothing: Vector, v: Vector) -> Vector:
    """Give each lane the total of the lanes up to it."""
    v = add(how, v, pick(nothing, v, 31, 1))
    v = add(how, v, pick(nothing, v, 30, 1))
    v = add(how, v, pick(nothing, v, 28, 1))
    v = add(how, v, pick(nothing, v, 24, 1))
    return add(how, v, pick(nothing, v, 16, 1))


@inlined
def fold(how: Combine, v: Vector) -> Any:
    """Return the total of all lanes."""
    v = add(how, v, pick(v, v, 16, 1))
    v = add(how, v, pick(v, v, 8, 1))
    v = add(how, v, pick(v, v, 4, 1))
    v = add(how, v, pick(v, v, 2, 1))
    return lane(add(how, v, pick(v, v, 1, 1)), 0)


@inlined
def blank(how: Arithmetic) -> Vector:
    return vector(how.blank, how.blank)


@inlined
def is_finite(how: Arithmetic, v: Vector) -> bool:
    return math.isfinite(fold(how.join, v - v))
