"""The tuned kernel's inner loops. Each is compiled alone, when a layer first needs it.

They all take the same arguments: their constants, the memory to read and to write, where in it to
work, the window, and for windows that differ, where each one starts and stops.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from qpool_viz.quant import Array

from .compiler import Memory, inlined, kernel
from .means import Combine, Sum, add, finish
from .vectors import (
    LANES,
    Vector,
    if_less,
    lane,
    load,
    load_clipped,
    numbers,
    pick,
    prefetch,
    store,
    store_clipped,
    vector,
)

LOOPED, UNROLLED, CLIPPED = range(3)  # the last reads and writes nothing past an array's end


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
def add_runs(constants: Any, x: Memory, to: Memory, runs: Runs, window: Window, _: Array) -> bool:
    """Add a window for each result. Return false if a result may not be finite."""
    how, mean, labels, literal = constants[0]
    task = x, to, how, mean, labels, runs, window
    shape = window.rows, window.taps, window.spread
    usual: Any = np.intp(literal[0]), np.intp(literal[1] or window.taps), np.intp(literal[2])
    reach = (window.rows - 1) * window.row_step + (abs(window.taps) - 1) * window.step
    last_source = runs.source + (runs.repeats - 1) * runs.source_hop + reach
    last_target = runs.target + (runs.repeats - 1) * runs.target_hop
    # Each call is compiled into a loop of its own, with no test left of the constants.
    if runs.length < LANES and (last_source + LANES > x.size or last_target + LANES > to.size):
        check = write_runs(task, shape, np.intp(CLIPPED))
    elif usual[0] and shape == usual:
        check = write_runs(task, usual, np.intp(UNROLLED if literal[1] else LOOPED))
    else:
        check = write_runs(task, shape, np.intp(LOOPED))
    return math.isfinite(fold(Sum(0), check))


@inlined
def write_runs(task: Any, shape: tuple[int, int, int], way: Any) -> Vector:
    (x, to, how, mean, labels, runs, given), (rows, taps, spread) = task, shape
    window = Window(rows, given.row_step, taps, given.step, spread)
    start, check = vector(how.blank, how.blank) - how.base * rows * taps, vector(0, to)
    fixed = x, how, mean, labels, runs, window, start, way
    at, target, repeats, last = runs.source, runs.target, runs.repeats, runs.length - LANES
    while repeats and (way == CLIPPED or last < 0):  # what a short run spills must be blank
        results = results_at(fixed, at, target, 0)
        results = if_less(numbers(), runs.length, results, vector(how.blank, results))
        if way == CLIPPED:
            store_clipped(to, target, results)
        else:
            store(to, target, results)
        check, repeats = check + results, repeats - 1
        at, target = at + runs.source_hop, target + runs.target_hop
    while repeats:
        done = 0
        while done < runs.length:
            column, done = min(done, last), done + LANES  # the last vector ends with the run
            results = results_at(fixed, at, target, column)
            store(to, target + column, results)
            check = check + results
        at, target, repeats = at + runs.source_hop, target + runs.target_hop, repeats - 1
    return check


@inlined
def results_at(fixed: Any, at: int, target: int, column: int) -> Vector:
    x, how, mean, labels, runs, window, start, way = fixed
    at += column * window.spread
    total = add_window(how.combine, start, x, at, window, way)
    if window.spread == 2:
        total = pick(total, add_window(how.combine, start, x, at + LANES, window, way), 0, 2)
    if runs.ahead.rate:
        prefetch(runs.ahead.address + (target + column) * runs.ahead.rate)
    return finish(mean, total, runs.label, load(labels, runs.column + column * runs.is_mixed))


@inlined
def add_window(how: Combine, total: Vector, x: Memory, at: int, window: Window, way: Any) -> Vector:
    """Add in row-major order, as NumPy does."""
    if window.taps < 0:
        return total + load(x, at - window.taps * window.step) - load(x, at)
    if way == UNROLLED:  # the sides are constants, so no test is left in the machine code
        total = add_few(how, total, x, at, window)
        if window.rows > 1:
            total = add_few(how, total, x, at + window.row_step, window)
        if window.rows > 2:
            total = add_few(how, total, x, at + 2 * window.row_step, window)
        return total
    row = 0
    while row != window.rows:  # LLVM would unroll a `for`, which a few taps never repay
        tap, end = at, at + window.taps * window.step
        while tap != end:
            total = add(how, total, load_clipped(x, tap) if way == CLIPPED else load(x, tap))
            tap += window.step
        row, at = row + 1, at + window.row_step
    return total


@inlined
def add_few(how: Combine, total: Vector, x: Memory, at: int, window: Window) -> Vector:
    total = add(how, add(how, total, load(x, at)), load(x, at + window.step))
    return add(how, total, load(x, at + 2 * window.step)) if window.taps == 3 else total


@inlined
def add_taps(how: Combine, total: Vector, x: Memory, at: int, step: int, taps: int) -> Vector:
    return add_window(how, total, x, at, Window(1, 0, taps, step, 1), np.intp(LOOPED))


@kernel
def share(constants: Any, x: Memory, to: Memory, runs: Runs, window: Window, spans: Array) -> bool:
    """Add long windows that overlap, at the cost of about two taps each.

    Cut the axis at a point that several windows contain. Each is then a running total from the cut
    to the left, plus one from the cut to the right. Nothing is subtracted, so this suits maxima,
    and a NaN stays in its own windows.
    """
    (how, hop), step, begin = constants[0], window.step, 0
    while begin < len(spans):
        cut, end = spans[begin].stop, begin + 1
        while (
            end < len(spans) and spans[end - 1].first <= spans[end].first < cut <= spans[end].stop
        ):
            end += 1
        for run in range(runs.repeats):
            for column in range(0, runs.length, LANES):
                source = runs.source + run * runs.source_hop + column
                target, room = runs.target + run * runs.target_hop + column, runs.length - column
                total, at = vector(how.blank, to), cut
                for nth in range(end - 1, begin - 1, -1):
                    while at > spans[nth].first:
                        at -= step
                        total = add(how.combine, total - how.base, load_clipped(x, source + at))
                    store_first(to, target + nth * hop, total, room)
                total, at = vector(how.blank, to), cut
                for nth in range(begin + 1, end):
                    while at < spans[nth].stop:
                        total = add(how.combine, total - how.base, load_clipped(x, source + at))
                        at += step
                    both = add(how.combine, total, load(to, target + nth * hop))
                    store_first(to, target + nth * hop, both, room)
        begin = end
    return True


@kernel
def slide(constants: Any, x: Memory, to: Memory, runs: Runs, window: Window, spans: Array) -> bool:
    """For integers: take the line above, add the rows that enter and subtract those that leave."""
    (how, hop), step, zero = constants[0], window.step, vector(0, to)
    for nth in range(len(spans)):
        span, above, target = spans[nth], spans[max(0, nth - 1)], runs.target + nth * hop
        follows = nth > 0 and above.first <= span.first < above.stop <= span.stop
        enters, leaves = (above.stop, above.first) if follows else (span.first, span.first)
        gains, losses = (span.stop - enters) // step, (span.first - leaves) // step
        start, whole = zero - how.base * (gains - losses), 0
        if follows and gains == losses == 1:
            whole = runs.length - runs.length % LANES
            for at in range(0, whole, LANES):
                total = load(to, target - hop + at) + load(x, enters + at) - load(x, leaves + at)
                store(to, target + at, total)
        entering, leaving = Window(1, 0, gains, step, 1), Window(1, 0, losses, step, 1)
        for at in range(whole, runs.length, LANES):
            total = start + load(to, target - hop + at) if follows else start
            total = add_window(how.combine, total, x, enters + at, entering, np.intp(CLIPPED))
            total = total - add_window(how.combine, zero, x, leaves + at, leaving, np.intp(CLIPPED))
            store_first(to, target + at, total, runs.length - at)
    return True


@inlined
def store_first(to: Memory, at: int, v: Vector, count: int) -> None:
    store(to, at, v if count >= LANES else if_less(numbers(), count, v, load(to, at)))


@kernel
def fold_planes(constants: Any, x: Memory, to: Memory, runs: Runs, _: Window, __: Array) -> bool:
    """Add up whole planes of one channel. The lanes share each plane's samples."""
    how, size = constants[0]
    (whole, rest), blank = divmod(size - 1, LANES), vector(how.blank, how.blank)
    for plane in range(runs.repeats):
        at = runs.source + plane * size
        total = add_taps(how.combine, blank, x, at, LANES, whole)
        more = add(how.combine, total, load_clipped(x, at + whole * LANES))
        total = if_less(numbers(), rest + 1, more, total)
        to.data[runs.target + plane] = fold(how.combine, total) - how.base * size
    return True


@kernel
def accumulate(_: Any, x: Memory, to: Memory, runs: Runs, window: Window, __: Array) -> bool:
    """Keep a running total along the lines, so that any window is the difference of two."""
    carry = zero = vector(0, to)
    for at in range(0, runs.repeats * runs.source_hop + 1, LANES):
        if window.step > 1:
            store(to, at + window.step, load(to, at) + load(x, runs.source + at))
            continue
        v = zero + load(x, runs.source + at)
        total = v + pick(zero, v, 31, 1)
        total = total + pick(zero, total, 30, 1)
        total = total + pick(zero, total, 28, 1)
        total = total + pick(zero, total, 24, 1)
        total = total + pick(zero, total, 16, 1)
        store(to, at, carry + total - v)
        carry = carry + pick(total, total, 31, 0)
    return True


@kernel
def widen(constants: Any, x: Memory, to: Memory, runs: Runs, window: Window, _: Array) -> bool:
    """Build wide sums from narrower ones, 15 taps as 5 sums of 3, for too few channels to `share`.

    That costs the logarithm of the width, and subtracts nothing either.
    """
    (how, widths), size, step = constants[0], runs.repeats * runs.source_hop, window.step
    blank, known = vector(how.blank, how.blank), widths.data[0]
    first = Window(window.rows, window.row_step, known, step, 1)
    for at in range(0, size - (known - 1) * step, LANES):
        store(to, at, add_window(how.combine, blank, x, runs.source + at, first, np.intp(LOOPED)))
    for stage in range(1, widths.size):
        width = widths.data[stage]
        groups, singles = width // known, width % known
        for at in range(0, size - (width - 1) * step, LANES):
            rest = runs.source + at + groups * known * step
            total = add_taps(how.combine, blank, x, rest, step, singles)
            store(to, at, add_taps(how.combine, total, to, at, known * step, groups))
        known = width
    for kept in range(size // window.spread if window.spread > 2 else 0):
        to.data[kept] = to.data[kept * window.spread]  # the windows that the stride lands on
    return True


@inlined
def fold(how: Combine, v: Vector) -> Any:
    """Return the total of all lanes."""
    v = add(how, v, pick(v, v, 16, 1))
    v = add(how, v, pick(v, v, 8, 1))
    v = add(how, v, pick(v, v, 4, 1))
    v = add(how, v, pick(v, v, 2, 1))
    return lane(add(how, v, pick(v, v, 1, 1)), 0)
