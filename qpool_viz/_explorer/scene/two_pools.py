"""Why two pools under one runtime give different answers for an output."""

from qpool_viz._engine.plan import Plan
from qpool_viz._explorer.worksheet import Worksheet, count

from .notes import AXIS_NOUNS, block_words
from .schema import Index

ORDINALS = ("the first", "the second")
Working = tuple[Worksheet, int]  # a sheet, and the output's position on it


def why_only(having: Plan, lacking: Plan, index: Index) -> str:
    """Say why one pool has an output that the other lacks."""
    number = next(n for n, at in enumerate(index) if at >= lacking.spatial[n])
    axis = having.axes[number]
    taps = axis.taps(index[number])
    hangs_over = axis.kind(taps[-1]) == "overhang"
    if hangs_over and having.layer.ceil_mode and not lacking.layer.ceil_mode:
        place = "starts past the input" if taps[0] >= axis.size else "only partly fits"
        return f"ceil mode keeps a last window that {place}"
    length = count(axis.outputs, AXIS_NOUNS[len(index)][number])
    return f"its output has {length}, and the other's has {lacking.spatial[number]:,}"


def why_apart(first: Working, second: Working) -> list[str]:
    """List what the settings do differently to an output that both pools have."""
    causes = [_samples(first, second) or _divisors(first, second)]
    if first[0].plan.layer.clip != second[0].plan.layer.clip:
        for ordinal, (sheet, position) in zip(ORDINALS, (first, second), strict=True):
            clipping = dict(sheet.lines(position)).get("clip")
            if clipping and clipping[-1][1] != "same":
                causes.append(f"{ordinal} is clipped")
    return list(filter(None, causes))


def _samples(*workings: Working) -> str:
    runs = [sheet.sample_runs(position) for sheet, position in workings]
    first, second = (block_words(block) if all(block) else "no sample" for block in runs)
    return "" if first == second else f"the first reads {first}, and the second reads {second}"


def _divisors(*workings: Working) -> str:
    divisors = [sheet.divisors[position] for sheet, position in workings if sheet.divisors]
    if len(set(divisors)) < 2:
        return ""
    plans = [sheet.plan for sheet, _ in workings]
    overridden = [plan.layer.divisor_override is not None for plan in plans]
    counting = [plan.counts_padding for plan in plans]
    both_hold_padding = all(sheet.tap_counts[position][1] for sheet, position in workings)
    if all(overridden):
        why = "divisor_override sets both divisors"
    elif any(overridden):
        why = f"divisor_override sets {ORDINALS[overridden.index(True)]} divisor"
    elif both_hold_padding and counting[0] != counting[1]:
        why = f"only {ORDINALS[counting.index(True)]} counts the padding"
    else:
        first, second = map(_counted_beyond_samples, workings)
        why = f"the first counts {first}, and the second counts {second}"
    return f"they divide the same samples by {divisors[0]} and by {divisors[1]}: {why}"


def _counted_beyond_samples(working: Working) -> str:
    sheet, position = working
    _, padding, overhang = sheet.tap_counts[position]
    cells = []
    if padding and sheet.plan.counts_padding:
        cells.append(count(padding, "padding cell"))
    if overhang and sheet.plan.counts_overhang:
        cells.append(count(overhang, "overhang cell"))
    return " and ".join(cells) or "only samples"
