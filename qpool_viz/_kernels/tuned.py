"""The tuned kernel. It gives what `plain.py` gives, a vector of outputs at a time.

It works on a *band* of output rows, small enough to stay in the processor's cache:

1. Add down. The input rows under each output row become one *line* of column sums.
2. Add across each line, which gives each window's total.
3. Finish: turn the totals into outputs. Only this step differs between dialects.

For a small window, steps 1 and 2 are one, straight from the input. A row holds its
pixels' channels side by side, so the same loops serve every layout. For a max pool, to "add" is
to keep the larger. A vector may spill past the end of a short row, and is overwritten there later.

`fetch` is an address to prefetch from, and the bytes to advance for each sum or output.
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
    prefetch,
    store,
    store_clipped,
    vector,
)

Ints = tuple[int, ...]
_NUMBERS = np.arange(LANES, dtype=np.int16)


@kernel
def pool_strip(
    x: Array, how: Adder, mean: Mean, rows: Rows, strip: Strip, span: Ints, arrays: Any
) -> bool:
    """Pool a span of one strip's output rows. Return false if an output may not be finite."""
    (first, stop), (scratch, labels, out), finite, slot = span, arrays, True, 0
    scratch = scratch[-np.intp(scratch.ctypes.data) % 64 // scratch.itemsize :]  # align it
    totals, lines = scratch[: strip.totals_size], scratch[strip.totals_size :]
    for at in range(len(totals) if strip.final_divisor else 0, len(scratch) - LANES, LANES):
        store(scratch, at, how.blank)
    rate = min(4, rows.hop * x.itemsize // rows.out_length)  # bytes to fetch for each output
    for plane in range(first // rows.per_plane, (stop - 1) // rows.per_plane + 1):
        for group in rows.table:
            top = plane * rows.per_plane + group.output
            number, end = max(top, first), min(top + group.repeats, stop)
            while number < end:
                at = plane * rows.plane_size + group.first + (number - top) * rows.hop + strip.start
                alike = 1 if group.slides else min(end - number, strip.band - slot)
                band = out[(number - slot) * rows.out_length + strip.out_start :]
                if strip.final_divisor:  # there is nothing to finish
                    totals = band.view(scratch.dtype)
                # Each step fetches what another will need, so that memory is never idle.
                coming = at + (alike - 1) * rows.hop + group.count * rows.step
                reads = np.intp(x.ctypes.data) + coming * x.itemsize, rate
                writes = np.intp(band.ctypes.data), out.itemsize
                if not strip.stack:
                    fetch = reads if strip.final_divisor else writes
                    finite &= add_directly(
                        x, how, rows, group, strip, (at, slot, alike), fetch, totals
                    )
                elif not (number > first and slide(x, how, rows, group, strip, (at, slot), lines)):
                    add_down(x, how, rows, group, strip, (at, slot, alike), writes, lines)
                for _ in range(alike):
                    labels[slot], slot, number = group.label, slot + 1, number + 1
                if slot == strip.band or number == stop:
                    if strip.stack:
                        finite &= add_across(lines, how, strip, slot, reads, totals)
                    if not strip.final_divisor:
                        band = band[: slot * strip.out_length]
                        finite &= finish_band(totals, mean, strip, labels[:slot], reads, band)
                    slot = 0
    return finite


@inlined
def add_directly(
    x: Array,
    how: Adder,
    rows: Rows,
    group: Record,
    strip: Strip,
    place: Ints,
    fetch: Any,
    totals: Array,
) -> bool:
    (at, first, alike), finite, zero = place, True, vector(how.blank, how.blank)
    for slot in range(first, first + alike):
        if not len(strip.runs):  # one window of one channel covers the plane, so the lanes share it
            whole, rest = divmod(rows.plane_size - 1, LANES)
            total = add_taps(how.take, zero, x, at, LANES, whole, False)
            more = add(how.take, total, load_clipped(x, at + whole * LANES))
            total = if_less(load(_NUMBERS, 0), rest + 1, more, total)
            totals[slot] = fold(how.join, total) - how.base * rows.plane_size
        for run in strip.runs:
            window = group.layers, group.count, run.taps, rows.layer_step, rows.step, strip.step
            source, target = at + run.source, slot * strip.out_length + run.target
            runs = source, target, run.length, run.repeats, strip.hop, run.length
            numbers = how.base, 1, strip.final_divisor, fetch[0], fetch[1]
            finite &= call(how.loops[0], (x, totals, how.take, how.blank, runs, window, numbers))
        at += rows.hop
    return finite


@inlined
def add_down(
    x: Array,
    how: Adder,
    rows: Rows,
    group: Record,
    strip: Strip,
    place: Ints,
    fetch: Any,
    lines: Array,
) -> None:
    for nth in range(strip.stack):
        (at, slot, alike), layers, count = place, group.layers, group.count
        if strip.stack > 1:  # each row of the window gets a line, to be added in order
            layer, row = divmod(nth, max(1, count))
            at += layer * rows.layer_step + row * rows.step
            layers, count = 1, np.intp(layer < layers and count > 0)
        line = nth * strip.band_size + slot * strip.pitch + strip.margin
        runs = at, line, strip.length, alike, rows.hop, strip.pitch
        window = 1, layers, count, 0, rows.layer_step, rows.step
        numbers = how.base, 1, 0, fetch[0], fetch[1]
        call(how.loops[0], (x, lines, how.take, how.blank, runs, window, numbers))


@inlined
def slide(
    x: Array, how: Adder, rows: Rows, group: Record, strip: Strip, place: Ints, lines: Array
) -> bool:
    """If it can, take the line above, add the rows that enter and subtract those that leave."""
    (at, slot), step, zero, end = place, rows.step, vector(0, lines), group.layers * rows.layer_step
    enters, leaves = at + (group.count - group.enter) * step, at - group.leave * step
    reach = at + end - rows.layer_step + group.count * step + LANES
    if not group.slides or (group.enter and reach > len(x)):
        return False
    line, above = lines[slot * strip.pitch :], lines[(slot - 1) % strip.band * strip.pitch :]
    gains, losses = group.enter, group.leave
    start = zero - how.base * group.layers * (gains - losses)
    for column in range(0, strip.length, LANES):
        total, ahead = start + load(above, strip.margin + column), column
        while ahead != column + end:  # each layer
            total = add_taps(how.take, total, x, enters + ahead, step, gains, False)
            total = total - add_taps(how.take, zero, x, leaves + ahead, step, losses, False)
            ahead += rows.layer_step
        store(line, strip.margin + column, total)
    store(line, strip.margin + strip.length, zero)  # the last vector may have spilt into padding
    return True


@inlined
def add_across(
    lines: Array, how: Adder, strip: Strip, slots: int, fetch: Any, totals: Array
) -> bool:
    stack, pitch, spread, finite = strip.stack, strip.pitch, 1 + (strip.thinning == 2), True
    if strip.accumulates or len(strip.widths):
        wide = lines[stack * strip.band_size :]
        widen(lines, wide, how, strip, slots * pitch)
        lines, stack, pitch = wide, 1, pitch // strip.thinning * spread
    for run in strip.runs:
        taps = -run.taps if strip.accumulates else run.taps
        window = 1, stack, taps, 0, strip.band_size, strip.step
        numbers = 0, spread, strip.final_divisor, fetch[0], fetch[1]
        for slot in range(slots if run.repeats > 1 else 1):
            source, target = slot * pitch + run.source, slot * strip.out_length + run.target
            if run.repeats > 1:
                runs = source, target, run.length, run.repeats, strip.hop, run.length
            elif pitch == strip.out_length * spread == run.length * spread:  # there are no gaps
                runs = source, target, run.length * slots, 1, 0, 0
            else:
                runs = source, target, run.length, slots, pitch, strip.out_length
            finite &= call(
                how.loops[1], (lines, totals, how.join, how.blank, runs, window, numbers)
            )
    return finite


@inlined
def widen(lines: Array, wide: Array, how: Adder, strip: Strip, size: int) -> None:
    """Make the sum of a wide window cheap, in one of two ways.

    Integers accumulate along the line, so that any window is the difference of two totals.
    Otherwise wide sums are built from narrower ones, 15 taps as 5 sums of 3. That costs the
    logarithm of the width, but subtracts nothing, so a NaN stays in its own windows.
    """
    zero, step = vector(how.blank, how.blank), strip.step
    carry, source, known = zero, lines, 1
    for at in range(0, (size + 1) * strip.accumulates, LANES):
        v = load(lines, at)
        if step > 1:
            store(wide, at + step, load(wide, at) + v)
            continue
        total = v + pick(zero, v, 31, 1)
        total = total + pick(zero, total, 30, 1)
        total = total + pick(zero, total, 28, 1)
        total = total + pick(zero, total, 24, 1)
        total = total + pick(zero, total, 16, 1)
        store(wide, at, carry + total - v)
        carry = carry + pick(total, total, 31, 0)
    for width in strip.widths:
        groups, singles = divmod(width, known)
        for at in range(0, size - (width - 1) * step, LANES):
            total = add_taps(
                how.join, zero, lines, at + groups * known * step, step, singles, False
            )
            for nth in range(strip.stack):
                row = at + nth * strip.band_size
                total = add_taps(how.join, total, source, row, known * step, groups, False)
            store(wide, at, total)
        source, known = wide, width
    for kept in range(size // strip.thinning if strip.thinning > 2 else 0):
        wide[kept] = wide[np.uintp(kept * strip.thinning)]  # the windows that the stride lands on


@part
def finish_band(
    totals: Array, mean: Mean, strip: Strip, labels: Array, fetch: Any, out: Array
) -> bool:
    check, (start, stop), length = vector(0, out), strip.inner, strip.out_length
    inner, last = vector(strip.labels[start], strip.labels), len(strip.labels) - LANES
    if strip.is_uniform:  # the band is one long row
        labels, stop, length = labels[:1], len(out), len(out)
    for slot in range(len(labels)):
        column, row, label = 0, slot * length, labels[slot]
        while column < length:
            while start <= column <= stop - LANES:  # these windows are alike
                outputs = finish(mean, load(totals, row + column), label, inner, True)
                store(out, row + column, outputs)
                prefetch(fetch[0] + (row + column) * fetch[1])
                check, column = check + outputs, column + LANES
            if column < length:
                columns = load(strip.labels, min(column, last))
                outputs = finish(mean, load(totals, row + column), label, columns, strip.is_uniform)
                store_clipped(out, row + column, outputs)
                check, column = check + outputs, column + LANES
    return math.isfinite(fold(Sum(0), check))


@kernel
def add_runs(
    x: Array, to: Array, how: Combine, blank: Any, runs: Ints, window: Ints, numbers: Ints
) -> bool:
    """Add a window at each place of some runs. Return false if a sum may not be finite.

    `runs` is the first place in `x` and in `to`, the length, the count, and the hop in each array.
    `window` is the number of layers, rows and taps, and then the step between each.
    `numbers` is the base, the step between the sums to keep, their divisor, and what to prefetch.
    """
    (layers, rows, taps), steps, (base, spread, divisor) = window[:3], window[3:], numbers[:3]
    zero, shape = vector(blank, blank), (layers, rows, taps, spread)
    task = how, zero - base * layers * rows * taps, zero, x, to, runs, steps, divisor, numbers[3:]
    reach = runs[0] + (runs[3] - 1) * runs[4] + (layers - 1) * steps[0] + (rows - 1) * steps[1]
    # Each call is compiled into a loop of its own, with no test left of the constants.
    if runs[2] < LANES and reach + (taps - 1) * steps[2] + LANES > len(x):
        check = write_runs(task, (layers, rows, taps, 1), False, True)
    elif shape == (1, 1, 2, 1):
        check = write_runs(task, (1, 1, 2, 1), True, False)
    elif shape == (1, 1, 3, 1):
        check = write_runs(task, (1, 1, 3, 1), True, False)
    elif shape == (1, 1, 2, 2):
        check = write_runs(task, (1, 1, 2, 2), True, False)
    elif shape == (1, 1, 3, 2):
        check = write_runs(task, (1, 1, 3, 2), True, False)
    elif shape == (1, 2, 2, 1):
        check = write_runs(task, (1, 2, 2, 1), True, False)
    elif shape == (1, 3, 3, 1):
        check = write_runs(task, (1, 3, 3, 1), True, False)
    elif layers == rows == 1:
        check = write_runs(task, (1, 1, taps, spread), False, False)
    else:
        check = write_runs(task, shape, False, False)
    return math.isfinite(fold(Sum(0), check))


@inlined
def write_runs(task: Any, shape: Ints, is_small: bool, may_end: bool) -> Vector:
    how, start, zero, x, to, (at, target, length, repeats, hop, pitch), steps, divisor, fetch = task
    window, spread, check = (shape[:3], steps, is_small, may_end), shape[3], vector(0, zero)
    last = max(0, length - LANES)  # the last vector ends with the run, if that is long enough
    for _ in range(repeats):
        ahead = 0
        while ahead < length:
            column, ahead = min(ahead, last), ahead + LANES
            total = add_window(how, start, x, at + column * spread, window)
            if spread == 2:  # only every second sum is an output
                total = pick(
                    total, add_window(how, start, x, at + column * 2 + LANES, window), 0, 2
                )
            if not last:
                total = if_less(load(_NUMBERS, 0), length, total, zero)
            store(to, target + column, total / divisor if divisor > 1 else total)
            prefetch(fetch[0] + (target + column) * fetch[1])
            check = check + total
        at, target = at + hop, target + pitch
    return check


@inlined
def add_window(how: Combine, total: Vector, x: Array, at: int, window: Any) -> Vector:
    """Add in row-major order, as the core does. Negative taps mean that `x` accumulates."""
    (layers, rows, taps), (layer_step, row_step, step), is_small, may_end = window
    if is_small:  # at most 3×3, written out
        total = add_few(how, total, x, at, step, taps)
        total = add_few(how, total, x, at + row_step, step, taps) if rows > 1 else total
        return add_few(how, total, x, at + 2 * row_step, step, taps) if rows > 2 else total
    if taps < 0:
        return total + load(x, at - taps * step) - load(x, at)
    for layer in range(layers):
        for row in range(rows):
            first = at + layer * layer_step + row * row_step
            total = add_taps(how, total, x, first, step, taps, may_end)
    return total


@inlined
def add_few(how: Combine, total: Vector, x: Array, at: int, step: int, taps: int) -> Vector:
    total = add(how, add(how, total, load(x, at)), load(x, at + step))
    return add(how, total, load(x, at + 2 * step)) if taps == 3 else total


@inlined
def add_taps(
    how: Combine, total: Vector, x: Array, at: int, step: int, taps: int, may_end: bool
) -> Vector:
    end = at + taps * step
    while at != end:  # LLVM would unroll a `for`, which a few taps never repay
        total, at = add(how, total, load_clipped(x, at) if may_end else load(x, at)), at + step
    return total


@inlined
def fold(how: Combine, v: Vector) -> Any:
    """Return the total of all lanes."""
    v = add(how, v, pick(v, v, 16, 1))
    v = add(how, v, pick(v, v, 8, 1))
    v = add(how, v, pick(v, v, 4, 1))
    v = add(how, v, pick(v, v, 2, 1))
    return lane(add(how, v, pick(v, v, 1, 1)), 0)
