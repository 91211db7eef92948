"""The tuned kernel. It gives what `plain.py` gives, by adding one axis at a time.

For a band of output rows, small enough to stay in the processor's cache:

1. Add down. The input rows under each output row become one *line* of column sums. A line has
   the zero point taken off and zeros at both ends, so padding needs no test in the next step.
2. Add across each line, and take the mean.

A row holds its pixels' channels side by side, so one loop serves every layout. Each step works on
whole vectors and may run past the end of a row; what it spills there is overwritten later.
Windows of 2×2 samples skip the lines.
"""

import numpy as np

from qpool_viz._core.inputs import Array

from .compiler import inlined, kernel, part
from .means import Mean, take_mean
from .tables import Record, Rows, Strip
from .vectors import LANES, Vector, evens, is_finite, load, store, store_clipped, vector

Four = tuple[int, int, int, int]


@kernel
def pool_strip(
    x: Array,
    rows: Rows,
    strip: Strip,
    mean: Mean,
    first: int,
    stop: int,
    lines: Array,
    wide: Array,
    row_divisors: Array,
    out: Array,
) -> bool:
    """Pool the output rows `first` to `stop` of one strip. Return whether all sums were finite.

    `x` and `out` are flat. `lines`, `wide` and `row_divisors` are scratch, and `lines` starts as 0.
    """
    if strip.is_direct:
        return add_directly(x, rows, strip, mean, first, stop, lines, out)
    skip = -np.intp(lines.ctypes.data) % 64 // lines.itemsize  # to start on a cache line
    lines = lines[skip : skip + len(lines) - LANES]  # as long wherever it was allocated
    widens, finite = len(strip.widths) > 0, True
    for top in range(first, stop, strip.band):
        band = min(strip.band, stop - top)
        add_down(x, rows, strip, top, top > first, lines, row_divisors[:band])
        if widens:
            widen(lines, wide, band * strip.pitch, strip)
        source, taps = (wide, 1) if widens else (lines, strip.taps)
        at = top * rows.out_length + strip.out_start
        target = out[at : at + band * strip.out_length]
        finite &= add_across(source, taps, strip, mean, row_divisors, target)
    return finite


@inlined
def add_taps(total: Vector, source: Array, at: int, step: int, taps: int) -> Vector:
    # Loops over taps are `while` loops: LLVM would unroll a `for`, which a few taps never repay.
    end = at + taps * step
    while at != end:
        total = total + load(source, at)
        at += step
    return total


@inlined
def add_few_taps(total: Vector, source: Array, at: int, step: int, taps: int) -> Vector:
    """The same, without a loop for the two commonest windows."""
    if taps == 2:
        return total + load(source, at) + load(source, at + step)
    if taps == 3:
        return total + load(source, at) + load(source, at + step) + load(source, at + 2 * step)
    return add_taps(total, source, at, step, taps)


@part
def add_down(
    x: Array, rows: Rows, strip: Strip, top: int, follows: bool, lines: Array, divisors: Array
) -> None:
    """Fill a line for each of `divisors`. If this band `follows` another, `lines` holds that."""
    slot = 0
    while slot < len(divisors):
        plane, index = divmod(top + slot, len(rows.table))
        row = rows.table[index]
        at = plane * rows.plane_size + row.first + strip.start
        line = slot * strip.pitch + strip.margin
        room = len(x) - LANES - at - row.reach  # columns before a vector would run off the input
        alike = max(1, min(row.alike, len(divisors) - slot, (room - strip.length) // rows.hop))
        place = at, line, alike, min(room, strip.length)
        slides = row.slides and (slot > 0 or follows)
        if row.layers == 1 and not slides:  # constants leave the bare loop that short rows need
            add_rows(x, rows, strip, lines, place, (1, row.count, row.count, 0), -1)
        else:
            enter, leave = (row.enter, row.leave) if slides else (row.count, 0)
            above = (slot - 1) % strip.band * strip.pitch + strip.margin if slides else -1
            add_rows(x, rows, strip, lines, place, (row.layers, row.count, enter, leave), above)
        for column in range(max(0, room), strip.length):
            lines[line + column] = add_one_column(x, at + column, rows, row)
        for _ in range(alike):
            divisors[slot] = row.divisor
            slot += 1


@inlined
def add_rows(
    x: Array, rows: Rows, strip: Strip, lines: Array, place: Four, window: Four, above: int
) -> None:
    """Fill several lines whose windows are alike: `count` rows in each of `layers` layers.

    A running sum starts from the line at `above`, adds the rows that enter the window and
    subtracts those that leave. With `above` at -1, it starts from nothing and all rows enter.
    """
    at, line, alike, length = place
    layers, count, enter, leave = window
    zero, slides = vector(0, lines.dtype), above >= 0
    base = zero - rows.zero_point * layers * (enter - leave)
    for _ in range(alike):
        for column in range(0, length, LANES):
            gain, loss = base + load(lines, above + column) if slides else base, zero
            layer = at + column
            while layer != at + column + layers * rows.layer_step:
                gain = add_few_taps(gain, x, layer + (count - enter) * rows.step, rows.step, enter)
                loss = add_taps(loss, x, layer - leave * rows.step, rows.step, leave)
                layer += rows.layer_step
            store(lines, line + column, gain - loss)
        if strip.length < strip.pitch:  # the last vector may have spilt into the padding
            store(lines, line + strip.length, zero)
        at, above, line = at + rows.hop, line, line + strip.pitch


@inlined
def add_one_column(x: Array, at: int, rows: Rows, row: Record) -> float:
    """Add without vectors, for the last few columns of the input."""
    total: float = -rows.zero_point * row.layers * row.count
    layer = at
    while layer != at + row.layers * rows.layer_step:
        tap = layer
        while tap != layer + row.count * rows.step:
            total += x[tap]
            tap += rows.step
        layer += rows.layer_step
    return total


@part
def widen(lines: Array, wide: Array, size: int, strip: Strip) -> None:
    """Put the sum of the window that starts at each column into `wide`.

    Wide sums are built from narrower ones, 15 taps as 5 sums of 3, so the cost grows only with
    the logarithm of the width. Nothing is subtracted, so a NaN stays in its own windows.
    """
    zero, step = vector(0, lines.dtype), strip.step
    source, known = lines, 1
    for width in strip.widths:
        groups, singles = divmod(width, known)
        for at in range(0, size - (width - 1) * step, LANES):
            total = add_taps(zero, source, at, known * step, groups)
            store(wide, at, add_taps(total, lines, at + groups * known * step, step, singles))
        source, known = wide, width
    if strip.thinning > 2:  # keep only the windows that the stride lands on
        for kept in range(size // strip.thinning):
            wide[kept] = wide[np.uintp(kept * strip.thinning)]


@part
def add_across(
    source: Array, taps: int, strip: Strip, mean: Mean, row_divisors: Array, out: Array
) -> bool:
    """Write a band's outputs. Return whether all sums were finite."""
    # Each call is compiled into a loop of its own, with no test left of the constants.
    if strip.thinning == 2:
        if taps == 2:
            return write_runs(source, 2, 2, strip, mean, row_divisors, out)
        if taps == 3:
            return write_runs(source, 3, 2, strip, mean, row_divisors, out)
        return write_runs(source, taps, 2, strip, mean, row_divisors, out)
    if taps == 2:
        return write_runs(source, 2, 1, strip, mean, row_divisors, out)
    if taps == 3:
        return write_runs(source, 3, 1, strip, mean, row_divisors, out)
    return write_runs(source, taps, 1, strip, mean, row_divisors, out)


@inlined
def write_runs(
    source: Array, taps: int, spread: int, strip: Strip, mean: Mean, row_divisors: Array, out: Array
) -> bool:
    """With a `spread` of 2, only every second sum is an output."""
    zero, finite = vector(0, source.dtype), True
    for run in strip.runs:
        lane, length = 0, min(strip.run_length, len(out) - run.target)  # the last band is shorter
        at, target, column = run.source, run.target, run.column
        row_divisor = row_divisors[run.slot]
        while lane < length:
            total = add_few_taps(zero, source, at, strip.step, taps)
            if spread == 2:
                total = evens(total, add_few_taps(zero, source, at + LANES, strip.step, taps))
            divisor = load(strip.divisors, min(column + lane, len(strip.divisors) - LANES))
            store_clipped(out, target + lane, take_mean(mean, total, divisor * row_divisor))
            finite &= is_finite(total)
            lane, at = lane + LANES, at + spread * LANES
    return finite


@part
def add_directly(
    x: Array, rows: Rows, strip: Strip, mean: Mean, first: int, stop: int, lines: Array, out: Array
) -> bool:
    """Pool windows of 2×2 samples, which are quicker to add than a line is to write."""
    base, finite = vector(-4 * rows.zero_point, lines.dtype), True
    for number in range(first, stop):
        plane, index = divmod(number, len(rows.table))
        row = rows.table[index]
        start = plane * rows.plane_size + row.first + strip.start
        out_start = number * rows.out_length + strip.out_start
        divisor = load(strip.divisors, 0) * row.divisor
        for run in strip.runs:
            at, target = start + run.source, out_start + run.target
            for ahead in range(0, strip.run_length, LANES):
                lane = min(ahead, strip.run_length - LANES)  # the last vector ends with the run
                left = add_few_taps(base, x, at + lane, rows.step, 2)
                total = add_few_taps(left, x, at + lane + strip.step, rows.step, 2)
                store_clipped(out, target + lane, take_mean(mean, total, divisor))
                finite &= is_finite(total)
    return finite
