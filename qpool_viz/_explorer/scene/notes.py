"""The words around a scene's grids: its legend, its notes, and what a max pool adds to them."""

from collections.abc import Iterator, Sequence

from qpool_viz._dialects.planning import plan_shapes
from qpool_viz._engine.plan import Plan
from qpool_viz._explorer.worksheet import Worksheet, real
from qpool_viz.errors import PoolError
from qpool_viz.geometry import Axes, Axis

from .schema import Line, Panel
from .side import Side
from .state import State
from .values import Values

_MOST_WINDOWS = 8
AXIS_NOUNS = {1: ("position",), 2: ("row", "column"), 3: ("slice", "row", "column")}


def legend(plans: list[Plan], kinds: set[str]) -> dict[str, str]:
    def share(flags: list[bool], every: str, none: str) -> str:
        return every if all(flags) else f"{every} on one side" if any(flags) else none

    if any(plan.layer.kind == "max" for plan in plans):
        padding = share([bool(plan.rules.max_padding) for plan in plans], "can win", "never wins")
        overhang = "never wins"
    else:
        padding = share([plan.counts_padding for plan in plans], "counted", "not counted")
        overhang = share([plan.counts_overhang for plan in plans], "counted", "not counted")
    words = {
        "sample": "sample",
        "shared": "sample where windows overlap",
        "padding": f"padding, {padding}",
        "overhang": f"overhang, {overhang}",
        "unread": "read by no window",
        "absent": "outside every window that is kept",
        "dropped": "window dropped by ceil mode",
        "differs": "the two differ",
    }
    return {kind: meaning for kind, meaning in words.items() if kind in kinds}


def caption(state: State, axes: Axes) -> str:
    words, quant = "", state.values.quant
    if hasattr(state.pool, "stride") and not state.changes.keys() & {"kernel_size", "stride"}:
        steps = " and ".join(dict.fromkeys(str(axis.stride) for axis in axes))
        size = "×".join(str(axis.kernel) for axis in axes)
        words = f"The framed window holds {size} cells and moves by {steps}. "
    if quant and not state.show_reals and not state.show_gradients:
        words += f"The input is {state.values.dtype} codes. The zero point, {quant.zero_point}, "
        words += f"stands for 0, and the scale, {real(quant.scale)}, is the gap between codes."
    return words.strip()


def block_words(block: Sequence[range]) -> str:
    """Name a block of cells, as in "rows 0 to 4 and column 2"."""
    parts = []
    for noun, run in zip(AXIS_NOUNS[len(block)], block, strict=True):
        if len(run) == 1:
            parts.append(f"{noun} {run[0]}")
        else:
            steps = f" in steps of {run.step}" if run.step > 1 else ""
            parts.append(f"{noun}s {run[0]} to {run[-1]}{steps}")
    return listed(parts)


def listed(parts: Sequence[str]) -> str:
    *first, last = parts
    return f"{', '.join(first)} and {last}" if first else last


def part_shown(state: State, sides: list[Side], panels: list[Panel]) -> str:
    """Say which outputs are in view, unless all are. The pytest plugin knows the opening."""
    layout, blocks = state.values.layout, {}
    for side, panel in zip(sides, panels, strict=True):
        if tuple(map(len, side.block)) != side.spatial:
            blocks[block_words(side.block)] = panel["label"]
    is_alike = len({tuple(side.block) for side in sides if side.block}) == 1
    parts = [words if is_alike else f"{words} ({label})" for words, label in blocks.items()]
    places = ["; ".join(parts)] if parts else []
    if layout.size("C") > 1:
        places.append(f"channel {state.channel}")
    if layout.size("N") > 1:
        places.append(f"batch entry {state.batch}")
    return f"Shown here: {' of '.join(places)}." if places else ""


def clamped(values: Values) -> str:
    lost = [f"{given:.7g} becomes {held:.7g}" for given, held in values.clamped_extremes()]
    if not lost:
        return ""
    return f"The input does not fit {_setting(values)}, so it is clamped: {' and '.join(lost)}."


def _setting(values: Values) -> str:
    return f"{values.dtype} with this scale and zero point" if values.quant else str(values.dtype)


def edit_notes(values: Values) -> Iterator[str]:
    for (batch, channel, *spatial), value, held in values.inexact_edits():
        cell = list(values.layout.join(batch, channel, spatial))
        yield f"Input {cell} was set to {value:.7g}. In {_setting(values)}, it is {held:.7g}."


def geometry_notes(plan: Plan) -> Iterator[str]:
    letters = plan.layer.layout.spatial_letters
    for number, (letter, axis) in enumerate(zip(letters, plan.axes, strict=True)):
        notes = _adaptive_notes(axis) if plan.layer.kind == "adaptive" else _notes(plan, number)
        yield from (f"Axis {letter}: {note}" for note in notes)


def _notes(plan: Plan, number: int) -> Iterator[str]:
    axis = plan.axes[number]
    if axis.dropped:
        yield (
            f"ceil mode drops the window that would start at {axis.taps(axis.outputs).start}, "
            f"past the last sample at {axis.size - 1}."
        )
    if axis.end < axis.size:
        remedy = " ceil_mode would allow one more." * _ceil_mode_adds(plan, number)
        yield f"no window reaches the samples from {axis.end} on.{remedy}"
    elif axis.stride > axis.span and axis.outputs > 1:
        yield f"stride {axis.stride} steps over samples between windows {axis.span} wide."


def _ceil_mode_adds(plan: Plan, number: int) -> bool:
    layer = plan.layer.replace(pool=plan.layer.pool.replace(ceil_mode=True))
    try:
        return plan_shapes(layer, plan.dialect).spatial[number] > plan.spatial[number]
    except PoolError:
        return False


def _adaptive_notes(axis: Axis) -> Iterator[str]:
    if axis.outputs == 1:
        yield "one window covers the whole axis."
    elif axis.size % axis.outputs == 0:
        yield f"{axis.outputs} divides {axis.size}, so this is kernel and stride {axis.kernel}."
    else:
        windows = [axis.taps(output) for output in range(min(axis.outputs, _MOST_WINDOWS))]
        more = ", ..." * (axis.outputs > _MOST_WINDOWS)
        spans = ", ".join(f"{taps[0]}..{taps[-1]}" for taps in windows)
        lengths = ", ".join(str(len(taps)) for taps in windows)
        yield f"the windows are {spans}{more}, of lengths {lengths}{more or '.'}"


def _padded_winner(sheet: Worksheet, position: int) -> float | None:
    """Return the maximum of a window that has padding, unless the runtime's padding competes."""
    if not (sheet.winners and sheet.tap_counts[position][1]) or sheet.plan.rules.max_padding:
        return None
    cell = sheet.winners[position]
    return sheet.plane.item(cell) if cell else None


def zero_padding_lines(sheet: Worksheet, position: int) -> list[Line]:
    best, quant = _padded_winner(sheet, position), sheet.plan.layer.quant
    if best is None:
        return []
    zero = f"real zero (code {sheet.zero_point})" if quant else "0"
    outcome = f"beat {real(best)}, which is wrong" if best < sheet.zero_point else "change nothing"
    return [("zero pad", [(f"padding filled with {zero}", "padding"), (f" would {outcome}", "")])]


def zero_padding_notes(sheet: Worksheet) -> Iterator[str]:
    winners = [_padded_winner(sheet, position) for position in range(len(sheet.winners))]
    wrong = sum(best is not None and best < sheet.zero_point for best in winners)
    if wrong:
        share = f"{wrong} of these {len(winners)} windows"
        yield f"Padding filled with 0 would win {share}, because their samples are all negative."
