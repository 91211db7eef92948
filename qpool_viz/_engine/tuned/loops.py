"""The tuned kernel's inner loops. Each is compiled alone, when a layer first needs it."""

import math
from typing import Any, NamedTuple

import numpy as np

from qpool_viz.quant import Array

from .compiler import inlined, kernel
from .means import Adder, Combine, Mean, Sum, add, finish
from .tables import Record, Strip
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

_NUMBERS = np.arange(LANES, dtype=np.int16)


class Ahead(NamedTuple):
    """Memory that the next step needs. A loop asks for a little of it with each result."""

    address: int  # for the result at index 0
    rate: int  # bytes for each result, or 0 to ask for none


class Runs(NamedTuple):
    """Some evenly spaced runs of neighbouring results."""

    source: int  # the first tap of the first result
    target: int  # where that result goes
    length: int
    repeats: int
    source_hop: int  # from one run to the next
    target_hop: int
    label: int  # the rows' part of each label
    column: int  # where to find the columns' part
    is_mixed: int  # 1 if that part varies along a run
    ahead: Ahead


class Window(NamedTuple):
    rows: int
    row_step: int
    taps: int  # negative if the source holds running totals
    step: int
    spread: int  # 2 if only every second sum is a result


@kernel
def add_runs(
    x: Array, to: Array, how: Adder, mean: Mean, labels: Array, runs: Runs, window: Window
) -> bool:
    """Add a window for each result. Return false if a result may not be finite."""
    task = x, to, how, mean, labels, runs, window
    shape = window.rows, window.taps, window.spread
    reach = (window.rows - 1) * window.row_step + (abs(window.taps) - 1) * window.step
    last_source = runs.source + (runs.repeats - 1) * runs.source_hop + reach
    last_target = runs.target + (runs.repeats - 1) * runs.target_hop
    # Each call is compiled into a loop of its own, with no test left of the constants.
    if runs.length < LANES and (last_source + LANES > len(x) or last_target + LANES > len(to)):
        check = write_runs(task, shape, True)
    elif shape == (1, 2, 1):
        check = write_runs(task, (1, 2, 1), False)
    elif shape == (1, 3, 1):
        check = write_runs(task, (1, 3, 1), False)
    elif shape == (1, 2, 2):
        check = write_runs(task, (1, 2, 2), False)
    elif shape == (1, 3, 2):
        check = write_runs(task, (1, 3, 2), False)
    elif shape == (2, 2, 1):
        check = write_runs(task, (2, 2, 1), False)
    elif window.rows == window.spread == 1:
        check = write_runs(task, (1, window.taps, 1), False)
    else:
        check = write_runs(task, shape, False)
    return math.isfinite(fold(Sum(0), check))


@inlined
def write_runs(task: Any, shape: tuple[int, int, int], may_end: bool) -> Vector:
    (x, to, how, mean, labels, runs, given), (rows, taps, spread) = task, shape
    window = Window(rows, given.row_step, taps, given.step, spread)
    start, check = vector(how.blank, how.blank) - how.base * rows * taps, vector(0, to)
    fixed = x, how, mean, labels, runs, window, start, may_end
    at, target, repeats, last = runs.source, runs.target, runs.repeats, runs.length - LANES
    while repeats and (may_end or last < 0):  # what a short run spills must leave padding blank
        results = results_at(fixed, at, target, 0)
        results = if_less(load(_NUMBERS, 0), runs.length, results, vector(how.blank, results))
        if may_end:
            store_clipped(to, target, results)
        else:
            store(to, target, results)
        check, repeats = check + results, repeats - 1
        at, target = at + runs.source_hop, target + runs.target_hop
    while repeats:
        column = -LANES
        while column != last:
            column = min(column + LANES, last)  # the last vector ends with the run
            results = results_at(fixed, at, target, column)
            store(to, target + column, results)
            check = check + results
        at, target, repeats = at + runs.source_hop, target + runs.target_hop, repeats - 1
    return check


@inlined
def results_at(fixed: Any, at: int, target: int, column: int) -> Vector:
    x, how, mean, labels, runs, window, start, may_end = fixed
    at += column * window.spread
    total = add_window(how.combine, start, x, at, window, may_end)
    if window.spread == 2:
        total = pick(total, add_window(how.combine, start, x, at + LANES, window, may_end), 0, 2)
    if runs.ahead.rate:
        prefetch(runs.ahead.address + (target + column) * runs.ahead.rate)
    return finish(mean, total, runs.label, load(labels, runs.column + column * runs.is_mixed))


@inlined
def add_window(
    how: Combine, total: Vector, x: Array, at: int, window: Window, may_end: bool
) -> Vector:
    """Add in row-major order, as the core does."""
    if window.taps < 0:
        return total + load(x, at - window.taps * window.step) - load(x, at)
    if window.rows == window.taps == 2 and not may_end:
        total = add_taps(how, total, x, at, window.step, 2, False)
        return add_taps(how, total, x, at + window.row_step, window.step, 2, False)
    row = 0
    while row != window.rows:
        total = add_taps(how, total, x, at, window.step, window.taps, may_end)
        row, at = row + 1, at + window.row_step
    return total


@inlined
def add_taps(
    how: Combine, total: Vector, x: Array, at: int, step: int, taps: int, may_end: bool
) -> Vector:
    if 2 <= taps <= 3 and not may_end:  # the commonest windows, written out
        total = add(how, add(how, total, load(x, at)), load(x, at + step))
        return add(how, total, load(x, at + 2 * step)) if taps == 3 else total
    end = at + taps * step
    while at != end:  # LLVM would unroll a `for`, which a few taps never repay
        total, at = add(how, total, load_clipped(x, at) if may_end else load(x, at)), at + step
    return total


@kernel
def slide_line(x: Array, lines: Array, how: Adder, group: Record, place: Any) -> bool:
    """Take the line above, add the rows that enter the window and subtract those that leave."""
    at, above, line, length, layer_step, step = place
    layers, gains, losses, zero = group.layers, group.enter, group.leave, vector(0, lines)
    enters, leaves = at + (group.count - gains) * step, at - losses * step
    start = zero - how.base * layers * (gains - losses)
    task = x, lines, how.combine, start, (enters, leaves, above, line, length, layer_step, step)
    if layers == gains == losses == 1:
        slide_columns(task, 1, 1, 1)
    elif layers == gains + losses == 1:
        slide_columns(task, 1, gains & 1, ~gains & 1)
    else:
        slide_columns(task, layers, gains, losses)
    store(lines, line + length, zero)  # the last vector may have spilt into the padding
    return True


@inlined
def slide_columns(task: Any, layers: int, gains: int, losses: int) -> None:
    x, lines, how, start, (enters, leaves, above, line, length, layer_step, step) = task
    entering = Window(layers, layer_step, gains, step, 1)
    leaving = Window(layers, layer_step, losses, step, 1)
    for column in range(0, length, LANES):
        gain = add_window(how, start, x, enters + column, entering, False)
        loss = add_window(how, vector(0, lines), x, leaves + column, leaving, False)
        store(lines, line + column, load(lines, above + column) + gain - loss)


@kernel
def fold_planes(x: Array, totals: Array, how: Adder, size: int) -> bool:
    """Add up whole planes of one channel. The lanes share each plane's samples."""
    (whole, rest), blank = divmod(size - 1, LANES), vector(how.blank, how.blank)
    for plane in range(len(totals)):
        total = add_taps(how.combine, blank, x, plane * size, LANES, whole, False)
        more = add(how.combine, total, load_clipped(x, plane * size + whole * LANES))
        total = if_less(load(_NUMBERS, 0), rest + 1, more, total)
        totals[plane] = fold(how.combine, total) - how.base * size
    return True


@kernel
def accumulate(lines: Array, wide: Array, how: Adder, strip: Strip, size: int) -> bool:
    """Keep a running total along the lines, so that any window is the difference of two."""
    carry = zero = vector(0, wide)
    if strip.step > 1:
        for at in range(0, size + 1, LANES):
            store(wide, at + strip.step, load(wide, at) + load(lines, at))
        return True
    for at in range(0, size + 1, LANES):
        v = zero + load(lines, at)
        total = v + pick(zero, v, 31, 1)
        total = total + pick(zero, total, 30, 1)
        total = total + pick(zero, total, 28, 1)
        total = total + pick(zero, total, 24, 1)
        total = total + pick(zero, total, 16, 1)
        store(wide, at, carry + total - v)
        carry = carry + pick(total, total, 31, 0)
    return True


@kernel
def widen(lines: Array, wide: Array, how: Adder, strip: Strip, size: int) -> bool:
    """Build wide sums from narrower ones, 15 taps as 5 sums of 3.

    That costs the logarithm of the width, but subtracts nothing, so a NaN stays in its windows.
    """
    blank, step, known = vector(how.blank, how.blank), strip.step, strip.widths[0]
    window = Window(strip.stack, strip.band_size, known, step, 1)
    for at in range(0, size - (known - 1) * step, LANES):
        store(wide, at, add_window(how.combine, blank, lines, at, window, False))
    for width in strip.widths[1:]:
        groups, singles = divmod(width, known)
        for at in range(0, size - (width - 1) * step, LANES):
            rest = at + groups * known * step
            total = add_taps(how.combine, blank, lines, rest, step, singles, False)
            store(wide, at, add_taps(how.combine, total, wide, at, known * step, groups, False))
        known = width
    for kept in range(size // strip.thinning if strip.thinning > 2 else 0):
        wide[kept] = wide[np.uintp(kept * strip.thinning)]  # the windows that the stride lands on
    return True


@inlined
def fold(how: Combine, v: Vector) -> Any:
    """Return the total of all lanes."""
    v = add(how, v, pick(v, v, 16, 1))
    v = add(how, v, pick(v, v, 8, 1))
    v = add(how, v, pick(v, v, 4, 1))
    v = add(how, v, pick(v, v, 2, 1))
    return lane(add(how, v, pick(v, v, 1, 1)), 0)
