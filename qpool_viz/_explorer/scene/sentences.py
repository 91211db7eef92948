"""An output in two sentences: which samples and which divisor it uses, and why."""

from qpool_viz._engine.plan import Plan
from qpool_viz._explorer.worksheet import Term, Worksheet, count, joined


def sentences(sheet: Worksheet, position: int, subject: str) -> tuple[list[Term], list[Term]]:
    """Return the answer and its reason, for a subject such as "Output [1, 2]"."""
    plan, describe = sheet.plan, _average if sheet.divisors else _maximum
    answer, reason = describe(sheet, position)
    if plan.rules.bug:
        reason.append((f"But {plan.label} {plan.rules.bug.words}.", ""))
    return [(f"{subject} ", ""), *answer, (".", "")], reason


def _average(sheet: Worksheet, position: int) -> tuple[list[Term], list[Term]]:
    plan, divisor = sheet.plan, sheet.divisors[position]
    samples, padding, overhang = sheet.tap_counts[position]
    taps = samples, padding if plan.counts_padding else 0, overhang if plan.counts_overhang else 0
    verb, link, reason = "averages ", ", so", _what_counts(plan, padding, overhang)
    if plan.layer.divisor_override is not None:
        verb, link, reason = "adds ", ", and", [("divisor_override sets every divisor. ", "")]
    elif sum(taps) != divisor:
        verb, link = "covers ", ", but"
        reason.append((f"{plan.label} leaves out {count(sum(taps) - divisor, 'NaN')}. ", ""))
    return [
        (verb, ""),
        *_cells(*taps),
        (f"{link} it divides by ", ""),
        (str(divisor), "divisor"),
    ], reason


def _what_counts(plan: Plan, padding: int, overhang: int) -> list[Term]:
    reason, flag = [], plan.layer.count_include_pad
    if padding:
        fact = "counts" if plan.counts_padding else "does not count"
        why = "because" if plan.counts_padding == flag else f"on {plan.label}, though"
        setting = f"count_include_pad is {'on' if flag else 'off'}"
        reason += [("Padding", "padding"), (f" {fact} {why} {setting}. ", "")]
    if overhang:
        cause = "ceil_mode lets the window hang" if plan.layer.ceil_mode else "The window hangs"
        fact = f"and {plan.label} counts" if plan.counts_overhang else "but the divisor leaves out"
        reason += [(f"{cause} over the edge, {fact} its ", ""), *_cells(0, 0, overhang), (". ", "")]
    return reason or [("Its window lies inside the input, so it covers only samples. ", "")]


def _maximum(sheet: Worksheet, position: int) -> tuple[list[Term], list[Term]]:
    samples, padding, _ = sheet.tap_counts[position]
    can_win, reason = sheet.plan.rules.max_padding, [("A max pool has no divisor. ", "")]
    if padding:
        fact = f"can win on {sheet.plan.label}" if can_win else "never wins"
        reason += [("Padding", "padding"), (f" {fact}. ", "")]
    return [("takes the largest of ", ""), *_cells(samples, padding if can_win else 0, 0)], reason


def _cells(samples: int, padding: int, overhang: int) -> list[Term]:
    nouns = ("sample", samples), ("padding cell", padding), ("overhang cell", overhang)
    terms = joined([(count(n, noun), noun.removesuffix(" cell")) for noun, n in nouns if n], ", ")
    if len(terms) > 1:
        terms[-2] = " and ", ""
    return terms or [("nothing", "")]
