"""Turn a state into a scene."""

import itertools
import math

import numpy as np

from qpool_viz._engine.plan import Plan
from qpool_viz._explorer.worksheet import real
from qpool_viz.errors import NotModelled
from qpool_viz.geometry import Axes, Axis

from . import differences, grids, notes, viewport
from .gradients import NOTE, with_gradients
from .highlight import position_in
from .reasons import Reasons
from .schema import Grid, Index, Panel, Pin, Scene, Window
from .sentences import sentences
from .side import Side, both_sides
from .state import State

_DROPPED = "This window would start past the end of the input, so ceil mode drops it."
_NO_WINDOW = Window(
    title="No output here", answer=[], reason=[], lines=[], note="", clipped="", winner=None
)


def build_scene(state: State, *, only_pinned: bool = False) -> Scene:
    """With `only_pinned`, the other windows have no written-out sum, which is far quicker."""
    return _Builder(state, only_pinned).scene()


class _Builder:
    def __init__(self, state: State, only_pinned: bool) -> None:
        self.state, self.only_pinned, self.sides = state, only_pinned, both_sides(state)
        self.layout, self.quant = state.values.layout, state.values.quant
        self.as_reals = self.quant if state.show_reals else None
        self.verdict = differences.verdict_of(state, self.sides) if state.versus else None
        self.marks = self.verdict.marks[state.batch, state.channel] if self.verdict else None
        self.plans = [side.plan for side in self.sides if side.plan]
        bare = tuple(Axis(size, 1, outputs=size) for size in self.layout.spatial)
        self.axes: Axes = self.plans[0].axes if self.plans else bare
        geometries = [plan.axes for plan in self.plans] or [bare]
        self.extents = [viewport.extent(axes) for axes in zip(*geometries, strict=True)]
        wanted = self._wanted_output()
        self.first_shown = len(self.sides) - 1  # a second runtime's padding is the one to see
        if state.has_two_pools:  # their windows may lie far apart, so the view follows one
            self.first_shown = self._side_with(wanted)
            plan = self.sides[self.first_shown].plan
            self.axes = plan.axes if plan else self.axes
        self.anchor = state.anchor or wanted
        self.cells = viewport.cells_in_view(
            self.extents, state.corner, self._pinned_cells(wanted), len(self.sides)
        )
        for side in self.sides:
            side.work_out(state, self._block(side))
        self.at = self._nearest_in_view(wanted)
        self.reasons = Reasons(state, *self.sides) if self.verdict else None
        self.samples = grids.samples_in_view(state.plane, self.cells)
        self.reals = grids.reals(self.samples, self.quant)
        self.notes = self._geometry_notes()
        self.notes += [note for plan in self.plans for note in plan.notes]
        self.notes += notes.edit_notes(state.values)

    def scene(self) -> Scene:
        state, bare = self.state, self._input()
        panels = [self._panel(side, bare) for side in self.sides]
        if not self.plans:
            panels[0]["input"] = bare
        drawn = [grid for panel in panels for grid in (panel["input"], panel["output"]) if grid]
        legend = notes.legend(self.plans, {kind for grid in drawn for kind in grid["kind"]})
        verdict = "Not compared, since a side has no output." if state.versus else ""
        if self.verdict and self.marks is not None:
            verdict = self.verdict.words(self.marks, panels)
        overview = None
        if self.cells[-2:] != self.extents[-2:]:
            overview = grids.overview(state.plane, self.cells, self.axes, self.marks)
        fixed = {"N": state.batch, "C": state.channel}
        return Scene(
            panels=panels,
            has_two_pools=state.has_two_pools,
            legend=legend,
            caption=notes.caption(state, self.axes) if self.plans else "",
            clamped=notes.clamped(state.values),
            part=notes.part_shown(state, self.sides, panels),
            verdict=verdict,
            differences=int(np.count_nonzero(self.verdict.marks)) if self.verdict else 0,
            notes=list(dict.fromkeys(self.notes)),
            pin=self._pin(panels),
            at=list(self.at),
            anchor=list(self.anchor),
            plane=[fixed.get(letter) for letter in self.layout.letters],
            extent=[
                [e[0], e[-1], c[0], c[-1]] for e, c in zip(self.extents, self.cells, strict=True)
            ],
            window_fits=all(a.span <= len(c) for a, c in zip(self.axes, self.cells, strict=True)),
            overview=overview,
        )

    def _wanted_output(self) -> Index:
        """Return the pinned output, or if none was chosen, the first one that differs."""
        pinned = self.state.pinned
        if pinned is None and self.marks is not None:
            return tuple(map(int, np.unravel_index(self.marks.argmax(), self.marks.shape)))
        shapes = [side.spatial for side in self.sides if side.spatial] or [self.layout.spatial]
        return tuple(np.clip(pinned or 0, 0, np.max(shapes, axis=0) - 1).tolist())

    def _side_with(self, output: Index) -> int:
        """Return the side that was chosen by hand, or the first, unless only the other has it."""
        pin = self.state.pin
        chosen = pin["side"] if pin else 0
        if pin and pin["role"] == "input":
            return chosen
        return next((n for n in (chosen, 1 - chosen) if self.sides[n].has(output)), chosen)

    def _geometry_notes(self) -> list[str]:
        if not self.state.has_two_pools:
            return list(notes.geometry_notes(self.plans[0])) if self.plans else []
        each = [list(notes.geometry_notes(side.plan)) if side.plan else [] for side in self.sides]
        return [
            note if note in each[0] and note in each[1] else f"{self._opening(side)}: {note}"
            for side, own in zip(self.sides, each, strict=True)
            for note in own
        ]

    def _opening(self, side: Side) -> str:
        """Name a side at the start of a sentence."""
        if self.state.has_two_pools and self.state.dialect.label == "ideal":
            return f"With {side.label}"
        return "By textbook rules" if side.label == "ideal" else f"On {side.label}"

    def _pinned_cells(self, output: Index) -> list[range]:
        pin = self.state.pin
        if pin and pin["role"] == "input":
            return [range(at, at + 1) for at in pin["index"]]
        return [axis.taps(at) for axis, at in zip(self.axes, output, strict=True)]

    def _block(self, side: Side) -> list[range]:
        axes = side.plan.axes if side.plan else self.axes
        block = list(map(viewport.outputs_in_view, axes, self.cells, self.anchor))
        if side.observed is None:
            return block
        # An observed output may be longer than the expected one.
        for number, (outputs, axis, at) in enumerate(zip(block, axes, self.anchor, strict=True)):
            if outputs.stop == axis.outputs:
                stop = max(outputs.stop + 4, at + 1)
                block[number] = range(stop - len(outputs) - 4, stop)
        return block

    def _nearest_in_view(self, output: Index) -> Index:
        blocks = [side.block for side in self.sides if side.block]
        if not blocks or any(all(map(range.__contains__, b, output)) for b in blocks):
            return output
        return tuple(min(max(i, b[0]), b[-1]) for i, b in zip(output, blocks[0], strict=True))

    def _pin(self, panels: list[Panel]) -> Pin:
        """Keep the cell that was chosen by hand, while it is in view."""
        pin, last = self.state.pin, len(panels) - 1
        side = min(pin["side"], last) if pin else self.first_shown
        if pin and position_in(panels[side][pin["role"]], tuple(pin["index"])) is not None:
            return Pin(side=side, role=pin["role"], index=pin["index"])
        having = [n for n, p in enumerate(panels) if position_in(p["output"], self.at) is not None]
        having = [n for n in having if all(map(int.__lt__, self.at, panels[n]["shape"]))] or [0]
        having = [n for n in having if panels[n]["input"] or (pin and n == side)] or having
        return Pin(side=side if side in having else having[0], role="output", index=list(self.at))

    def _input(self) -> Grid:
        text = grids.labels(self.samples, self.as_reals)
        grid = grids.grid("Input", self.layout.spatial, self.cells, text)
        grid["fill"] = grids.fill_of(grids.shades(self.reals, self.reals))
        shown = self.as_reals.dequantize(self.samples) if self.as_reals else self.samples
        is_float = shown.dtype.kind == "f"
        grid["exact"] = [str(v).removesuffix(".0") for v in shown.ravel()] if is_float else text
        return grid

    def _panel(self, side: Side, bare: Grid) -> Panel:
        plan = side.plan
        runtime = side.label if len(self.sides) > 1 or side.label != "ideal" else ""
        panel = Panel(
            label=runtime,
            error=side.error,
            advice=side.advice,
            input=grids.framed(bare, runtime, plan, self.as_reals) if plan else None,
            output=None,
            shares=[],
            windows=[],
            taps=[],
            shape=list(side.spatial),
        )
        if self.state.show_gradients and plan:
            self._add_gradients(panel, plan)
        shown = side.block
        if plan:
            shown = [
                range(block.start, block.stop + (axis.dropped and block.stop == axis.outputs))
                for axis, block in zip(plan.axes, side.block, strict=True)
            ]
            panel["taps"] = [
                [[cell for cell in cells if cell in taps] for taps in map(axis.taps, outputs)]
                for axis, outputs, cells in zip(plan.axes, shown, self.cells, strict=True)
            ]
        if shown:
            self._add_outputs(panel, side, shown)
        return panel

    def _add_gradients(self, panel: Panel, plan: Plan) -> None:
        assert panel["input"]
        try:
            plan = plan.plane(self.state.channel)
            panel["input"], panel["shares"] = with_gradients(panel["input"], self.state.plane, plan)
            self.notes.append(NOTE)
        except NotModelled as error:
            self.notes.append(str(error))

    def _add_outputs(self, panel: Panel, side: Side, shown: list[range]) -> None:
        text = grids.labels(side.values, side.quant if self.state.show_reals else None)
        fill = grids.fill_of(grids.shades(grids.reals(side.values, side.quant), self.reals))
        positions = {index: i for i, index in enumerate(itertools.product(*side.block))}
        pin, values = self.state.pin, side.values.tolist()
        pinned = {self.at, tuple(pin["index"]) if pin else ()}
        fixed = {"N": str(self.state.batch), "C": str(self.state.channel)}
        name = f"[{', '.join(fixed.get(letter, '{}') for letter in self.layout.letters)}]"
        subject = f"{self._opening(side)}, output" if len(self.sides) > 1 else "Output"
        sheet, cells = side.sheet, []
        opening = f"{self._opening(side)}: " if self.state.has_two_pools else ""
        self.notes += [opening + note for note in notes.zero_padding_notes(sheet)] if sheet else []
        for index in itertools.product(*shown):
            window = _NO_WINDOW.copy()
            panel["windows"].append(window)
            if (i := positions.get(index)) is None:
                window["answer"] = [(f"{subject} {name.format(*index)} does not exist.", "")]
                window["lines"] = [("dropped", [(_DROPPED, "")])]
                cells.append(("", "dropped", 0.0, ""))
                continue
            differs = self.marks is not None and self.marks[index]
            small = sheet.small_print(i) if sheet else ""
            cells.append((text[i], "differs" if differs else "output", fill[i], small))
            window["title"] = f"output{name.format(*index)} = {real(values[i])}"
            window["winner"] = sheet.winners[i] if sheet and sheet.winners else None
            if self.only_pinned and index not in pinned:
                continue
            if side.plan and sheet:
                words = sentences(sheet, i, f"{subject} {name.format(*index)}")
                window["answer"], window["reason"] = words
                window["lines"] = [
                    (stage, [(words.replace("->", "→"), kind) for words, kind in terms])
                    for stage, terms in sheet.lines(i) + notes.zero_padding_lines(sheet, i)
                ]
                window["clipped"] = _clipped(side.plan.axes, index, shown, panel["taps"])
            if differs and self.reasons:
                window["note"] = self.reasons.at(index)
        labels, kinds, fills, smalls = map(list, zip(*cells, strict=True))
        grid = grids.grid("Output", side.spatial, shown, labels)
        panel["output"] = {
            **grid,
            "runtime": panel["label"],
            "kind": kinds,
            "fill": fills,
            "small": smalls,
        }


def _clipped(axes: Axes, index: Index, shown: list[range], taps: list[list[list[int]]]) -> str:
    seen = math.prod(len(t[i - s.start]) for t, i, s in zip(taps, index, shown, strict=True))
    total = math.prod(axis.window(i)[1] for axis, i in zip(axes, index, strict=True))
    return f"Only {seen:,} of this window's {total:,} cells are in view." * (seen < total)
