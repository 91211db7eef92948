"""The tuned kernel. It gives what `plain.py` gives, a vector of outputs at a time.

It works on a *band* of output rows, small enough to stay in the processor's cache:

1. Add down. The input rows under each output row become one *line* of column sums.
2. Add across each line, which gives each window's total.
3. Finish: turn the totals into outputs. Only this step differs between dialects.

Where windows overlap little, steps 1 and 2 are one, straight from the input. A row holds its
pixels' channels side by side, so the same loops serve every layout. For a max pool, to "add" is
to keep the larger. A vector may spill past the end of a short row, and is overwritten there later.
"""

import math
from typing import Any

import numpy as np

from qpool_viz._core.inputs import Array

from .compiler import call, inlined, kernel, part
from .means import Adder, Combine, Mean, Sum, add, finish
from .tables import Record, Rows, Strip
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

Ints = tuple[int, ...]
_NUMBERS = np.arange(LANES, dtype=np.int16)


@kernel
def pool_strip(
    x: Array, how: Adder, mean: Mean, rows: Rows, strip: Strip, span: Ints, scratch: Any, out: Array
) -> bool:
    """Pool a span of one strip's output rows. Return false if an output may not be finite."""
    (first, stop), (sums, labels), finite, slot = span, scratch, True, 0
    sums = sums[-np.intp(sums.ctypes.data) % 64 // sums.itemsize :]  # to start on a cache line
    totals, lines = sums[: strip.totals_size], sums[strip.totals_size :]
    for at in range(0, len(sums) - LANES, LANES):
        store(sums, at, blank(how))
    for plane in range(first // rows.per_plane, (stop - 1) // rows.per_plane + 1):
        for group in rows.table:
            top = plane * rows.per_plane + group.output
            number, end = max(top, first), min(top + group.repeats, stop)
            while number < end:
                at = plane * rows.plane_size + group.first + (number - top) * rows.hop + strip.start
                alike = 1 if group.slides else min(end - number, strip.band - slot)
                if strip.stack:
                    add_down(x, how, rows, group, strip, (at, slot, alike, number - first), lines)
                else:
                    add_directly(x, how, rows, group, strip, (at, slot, alike), totals)
                for _ in range(alike):
                    labels[slot], slot, number = group.label, slot + 1, number + 1
                if slot == strip.band or number == stop:
                    if strip.stack:
                        add_across(lines, how, strip, slot, totals)
                    at = (number - slot) * rows.out_length + strip.out_start
                    band = out[at : at + slot * strip.out_length]
                    finite, slot = finish_band(totals, mean, strip, labels[:slot], band) & finite, 0
    return finite


@inlined
def add_directly(
    x: Array, how: Adder, rows: Rows, group: Record, strip: Strip, place: Ints, totals: Array
) -> None:
    at, first, alike = place
    for slot in range(first, first + alike):
        if strip.is_whole:  # one window of one channel covers the plane, so the lanes share it
            whole, rest = divmod(rows.plane_size - 1, LANES)
            total = add_taps(how.take, blank(how), x, at, LANES, whole)
            more = add(how.take, total, load_clipped(x, at + whole * LANES))
            total = if_less(load(_NUMBERS, 0), rest + 1, more, total)
            totals[slot] = fold(how.join, total) - how.base * rows.plane_size
        for run in strip.runs:
            window = group.layers, group.count, run.taps, rows.layer_step, rows.step, strip.step
            source, target = at + run.source, slot * strip.out_length + run.target
            runs = source, target, run.length, run.repeats, strip.hop, run.length
            call(how.loops[0], (x, totals, how.take, how.blank, how.base, runs, window, 1))
        at += rows.hop


@inlined
def add_down(
    x: Array, how: Adder, rows: Rows, group: Record, strip: Strip, place: Ints, lines: Array
) -> None:
    at, slot, alike, done = place
    line, bottom = slot * strip.pitch + strip.margin, at + group.count * rows.step
    reach = bottom + (group.layers - 1) * rows.layer_step + strip.length + LANES - rows.step
    if group.slides and done and (reach <= len(x) or not group.enter):
        # A running sum takes the line above, adds the rows that enter and subtracts those that go.
        above, zero = (slot - 1) % strip.band * strip.pitch + strip.margin, blank(how)
        start = zero - how.base * group.layers * (group.enter - group.leave)
        for column in range(0, strip.length, LANES):
            gain, loss = start + load(lines, above + column), zero
            for layer in range(group.layers):
                ahead = column + layer * rows.layer_step
                enters, leaves = bottom - group.enter * rows.step, at - group.leave * rows.step
                gain = add_taps(how.take, gain, x, enters + ahead, rows.step, group.enter)
                loss = add_taps(how.take, loss, x, leaves + ahead, rows.step, group.leave)
            store(lines, line + column, gain - loss)
        store(lines, line + strip.length, zero)  # the last vector may have spilt into the padding
        return
    for nth in range(strip.stack):
        layers, count, source = group.layers, group.count, at
        if strip.stack > 1:  # each row of the window gets a line, to be added in order
            layer, row = divmod(nth, max(1, count))
            source += layer * rows.layer_step + row * rows.step
            layers, count = 1, np.intp(layer < layers and count > 0)
        runs = source, line + nth * strip.band_size, strip.length, alike, rows.hop, strip.pitch
        window = 1, layers, count, 0, rows.layer_step, rows.step
        call(how.loops[0], (x, lines, how.take, how.blank, how.base, runs, window, 1))


@inlined
def add_across(lines: Array, how: Adder, strip: Strip, slots: int, totals: Array) -> None:
    stack, pitch, spread = strip.stack, strip.pitch, 2 if strip.thinning == 2 else 1
    if strip.accumulates or len(strip.widths):
        wide = lines[stack * strip.band_size :]
        widen(lines, wide, how.join, how.blank, strip, slots * pitch)
        lines, stack, pitch = wide, 1, pitch // strip.thinning * spread
    for run in strip.runs:
        window = (
            1,
            stack,
            -run.taps if strip.accumulates else run.taps,
            0,
            strip.band_size,
            strip.step,
        )
        for slot in range(slots if run.repeats > 1 else 1):
            source, target = slot * pitch + run.source, slot * strip.out_length + run.target
            if run.repeats > 1:
                runs = source, target, run.length, run.repeats, strip.hop, run.length
            elif pitch == strip.out_length * spread == run.length * spread:  # there are no gaps
                runs = source, target, run.length * slots, 1, 0, 0
            else:
                runs = source, target, run.length, slots, pitch, strip.out_length
            call(how.loops[1], (lines, totals, how.join, how.blank, 0, runs, window, spread))


@part
def widen(lines: Array, wide: Array, how: Combine, nothing: Any, strip: Strip, size: int) -> None:
    """Make the sum of a wide window cheap, in one of two ways.

    Integers accumulate along the line, so that any window is the difference of two totals.
    Otherwise wide sums are built from narrower ones, 15 taps as 5 sums of 3. That costs the
    logarithm of the width, but subtracts nothing, so a NaN stays in its own windows.
    """
    zero, step = vector(nothing, nothing), strip.step
    carry, source, known = zero, lines, 1
    for at in range(0, (size + 1) * strip.accumulates, LANES):
        v = load(lines, at)
        if step == 1:
            v = v + pick(zero, v, 31, 1)
            v = v + pick(zero, v, 30, 1)
            v = v + pick(zero, v, 28, 1)
            v = v + pick(zero, v, 24, 1)
            v = v + pick(zero, v, 16, 1)
            store(wide, at, carry + v - load(lines, at))
            carry = carry + pick(v, v, 31, 0)
        else:
            store(wide, at + step, load(wide, at) + v)
    for width in strip.widths:
        groups, singles = divmod(width, known)
        for at in range(0, size - (width - 1) * step, LANES):
            total = add_taps(how, zero, lines, at + groups * known * step, step, singles)
            for row in range(at, at + strip.stack * strip.band_size, strip.band_size):
                total = add_taps(how, total, source, row, known * step, groups)
            store(wide, at, total)
        source, known = wide, width
    for kept in range(size // strip.thinning if strip.thinning > 2 else 0):
        wide[kept] = wide[np.uintp(kept * strip.thinning)]  # the windows that the stride lands on


@kernel
def add_runs(
    x: Array,
    to: Array,
    how: Combine,
    nothing: Any,
    base: int,
    runs: Ints,
    window: Ints,
    spread: int,
) -> None:
    """Add a window at each place of some runs. With a `spread` of 2, keep every second sum.

    `runs` is the first place in `x` and in `to`, the length, the count, and the hop in each array.
    `window` is the number of layers, rows and taps, and then the step between each.
    """
    (layers, rows, taps), steps = window[:3], window[3:]
    zero = vector(nothing, nothing)
    task = how, zero - base * layers * rows * taps, zero, x, to, runs, steps
    reach = runs[0] + (runs[3] - 1) * runs[4] + (layers - 1) * steps[0] + (rows - 1) * steps[1]
    # Each call is compiled into a loop of its own, with no test left of the constants.
    if runs[2] < LANES and reach + (taps - 1) * steps[2] + LANES > len(x):
        write_runs(task, (layers, rows, taps), 1, False, True)
    elif (layers, rows, taps, spread) == (1, 1, 2, 1):
        write_runs(task, (1, 1, 2), 1, True, False)
    elif (layers, rows, taps, spread) == (1, 1, 3, 1):
        write_runs(task, (1, 1, 3), 1, True, False)
    elif (layers, rows, taps, spread) == (1, 1, 2, 2):
        write_runs(task, (1, 1, 2), 2, True, False)
    elif (layers, rows, taps, spread) == (1, 1, 3, 2):
        write_runs(task, (1, 1, 3), 2, True, False)
    elif (layers, rows, taps, spread) == (1, 2, 2, 1):
        write_runs(task, (1, 2, 2), 1, True, False)
    elif (layers, rows, taps, spread) == (1, 3, 3, 1):
        write_runs(task, (1, 3, 3), 1, True, False)
    elif layers == rows == 1:
        write_runs(task, (1, 1, taps), spread, False, False)
    else:
        write_runs(task, (layers, rows, taps), spread, False, False)


@inlined
def write_runs(task: Any, size: Ints, spread: int, is_small: bool, may_end: bool) -> None:
    how, start, zero, x, to, (at, target, length, repeats, hop, pitch), steps = task
    last = max(0, length - LANES)  # the last vector ends with the run, if that is long enough
    for _ in range(repeats):
        ahead = 0
        while ahead < length:
            column = min(ahead, last)
            total = add_window(how, start, x, at + column * spread, size, steps, is_small, may_end)
            if spread == 2:
                more = add_window(
                    how, start, x, at + column * 2 + LANES, size, steps, is_small, False
                )
                total = pick(total, more, 0, 2)
            store(
                to,
                target + column,
                total if last else if_less(load(_NUMBERS, 0), length, total, zero),
            )
            ahead += LANES
        at, target = at + hop, target + pitch


@inlined
def add_window(
    how: Combine,
    total: Vector,
    x: Array,
    at: int,
    size: Ints,
    steps: Ints,
    is_small: bool,
    may_end: bool,
) -> Vector:
    """Add in row-major order, as the core does. Negative taps mean that `x` accumulates."""
    (layers, rows, taps), (layer_step, row_step, step) = size, steps
    if is_small:  # at most 3×3, written out
        total = add_few(how, total, x, at, step, taps)
        total = add_few(how, total, x, at + row_step, step, taps) if rows > 1 else total
        return add_few(how, total, x, at + 2 * row_step, step, taps) if rows > 2 else total
    if taps < 0:
        return total + load(x, at - taps * step) - load(x, at)
    for layer in range(layers):
        for row in range(rows):
            total = add_taps(
                how, total, x, at + layer * layer_step + row * row_step, step, taps, may_end
            )
    return total


@inlined
def add_few(how: Combine, total: Vector, x: Array, at: int, step: int, taps: int) -> Vector:
    total = add(how, add(how, total, load(x, at)), load(x, at + step))
    return add(how, total, load(x, at + 2 * step)) if taps == 3 else total


@inlined
def add_taps(
    how: Combine, total: Vector, x: Array, at: int, step: int, taps: int, may_end: bool = False
) -> Vector:
    end = at + taps * step
    while at != end:  # LLVM would unroll a `for`, which a few taps never repay
        total, at = add(how, total, load_clipped(x, at) if may_end else load(x, at)), at + step
    return total


@part
def finish_band(totals: Array, mean: Mean, strip: Strip, labels: Array, out: Array) -> bool:
    check, (start, stop), length = vector(0, out), strip.inner, strip.out_length
    inner = vector(strip.labels[start], strip.labels)
    if strip.is_uniform:  # the band is one long row
        labels, stop, length = labels[:1], len(out), len(out)
    for slot, label in enumerate(labels):
        column, row = 0, slot * length
        while column < length:
            while start <= column <= stop - LANES:  # these windows are alike
                outputs = vector(finish(mean, load(totals, row + column), label, inner, True), out)
                store(out, row + column, outputs)
                check, column = check + outputs, column + LANES
            if column < length:
                columns = load(strip.labels, min(column, len(strip.labels) - LANES))
                outputs = finish(mean, load(totals, row + column), label, columns, strip.is_uniform)
                store_clipped(out, row + column, outputs)
                check, column = check + outputs, column + LANES
    return math.isfinite(fold(Sum(0), check - check))


@inlined
def fold(how: Combine, v: Vector) -> Any:
    """Return the total of all lanes."""
    v = add(how, v, pick(v, v, 16, 1))
    v = add(how, v, pick(v, v, 8, 1))
    v = add(how, v, pick(v, v, 4, 1))
    v = add(how, v, pick(v, v, 2, 1))
    return lane(add(how, v, pick(v, v, 1, 1)), 0)


@inlined
def blank(how: Adder) -> Vector:
    return vector(how.blank, how.blank)
