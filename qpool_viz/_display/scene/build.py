"""A state as plain data, ready to draw. The browser and matplotlib both draw exactly this."""

import itertools
import math
from typing import TypedDict

import numpy as np

from qpool_viz._analysis.worksheet import Line, real
from qpool_viz._core.plan import Plan
from qpool_viz._core.windows import Axis

from . import grids, viewport
from .grids import Grid, Overview
from .sides import Side, mark_differences, sides_of
from .state import State

_DROPPED = "This window would start past the end of the input, so ceil mode drops it."


class Window(TypedDict):
    title: str
    lines: list[Line]
    note: str  # why the other side differs


class Panel(TypedDict):
    """One runtime's half of the picture."""

    label: str
    error: str
    input: Grid | None
    output: Grid | None
    divisors: Grid | None
    windows: list[Window]  # one for each cell of `output`
    taps: list[list[list[int]]]  # by axis and output: the input coordinates in view
    spatial: list[int]


class Scene(TypedDict):
    panels: list[Panel]
    legend: dict[str, str]
    notes: list[str]
    pinned: list[int]
    extent: list[list[int]]  # by axis: first position, last position, first in view, last in view
    overview: Overview | None
    input_name: str  # with {} for the spatial index


def build_scene(state: State) -> Scene:
    return _Builder(state).scene()


class _Builder:
    def __init__(self, state: State) -> None:
        self.state, self.sides = state, sides_of(state)
        self.layout, self.quant = state.values.layout, state.values.quant
        self.as_reals = self.quant if state.show_reals else None
        bare = tuple(Axis(n, 1, 1, 1, 0, 0, outputs=n) for n in self.layout.spatial)
        geometries = [side.plan.axes for side in self.sides if side.plan] or [bare]
        shapes = [side.spatial for side in self.sides if side.spatial] or [self.layout.spatial]
        largest = np.max(shapes, axis=0)
        self.pinned: list[int] = np.clip(state.pinned or 0, 0, largest - 1).tolist()
        self.extents = [viewport.extent(axes) for axes in zip(*geometries, strict=True)]
        taps = [axis.taps(i) for axis, i in zip(geometries[0], self.pinned, strict=True)]
        self.cells = viewport.cells_in_view(self.extents, state.corner, taps, len(self.sides))
        self.samples = grids.samples_in_view(state.plane, self.cells)
        self.shading = grids.Shading(self.samples, self.quant)
        for side in self.sides:
            side.work_out(state, self._block(side, geometries[0]))
        if len(self.sides) == 2 and all(side.block for side in self.sides):
            mark_differences(state, self.sides[0], self.sides[1])

    def scene(self) -> Scene:
        panels = [self._panel(side) for side in self.sides]
        if not any(panel["input"] for panel in panels):
            panels[0]["input"] = self._input(None, "")
        drawn = [grid for panel in panels for grid in (panel["input"], panel["output"]) if grid]
        is_cropped = self.cells[-2:] != self.extents[-2:]
        middle = self.cells[0][len(self.cells[0]) // 2]
        return Scene(
            panels=panels,
            legend=self._legend({kind for grid in drawn for kind in grid["kind"]}),
            notes=self._notes(),
            pinned=self._pin(),
            extent=[
                [e[0], e[-1], c[0], c[-1]] for e, c in zip(self.extents, self.cells, strict=True)
            ],
            overview=grids.overview(self.state.plane, middle) if is_cropped else None,
            input_name=self._name("input"),
        )

    def _block(self, side: Side, fallback: tuple[Axis, ...]) -> list[range]:
        axes = side.plan.axes if side.plan else fallback
        block = list(map(viewport.outputs_in_view, axes, self.cells, self.pinned))
        if side.observed is None:
            return block
        # An observed output may be longer than the expected one.
        return [
            range(b.start, b.stop + 4 * (b.stop == axis.outputs))
            for b, axis in zip(block, axes, strict=True)
        ]

    def _pin(self) -> list[int]:
        """Keep the pin in view. Unless one was chosen, pin the first output that differs."""
        differing = [index for side in self.sides for index in side.notes]
        if self.state.pinned is None and differing:
            return list(differing[0])
        blocks = [side.block for side in self.sides if side.block]
        if not blocks or any(all(map(range.__contains__, b, self.pinned)) for b in blocks):
            return self.pinned
        return [min(max(i, b[0]), b[-1]) for i, b in zip(self.pinned, blocks[0], strict=True)]

    def _name(self, what: str) -> str:
        """Spell a full index, with {} for each spatial entry."""
        fixed = {"N": str(self.state.batch), "C": str(self.state.channel)}
        return f"{what}[{', '.join(fixed.get(letter, '{}') for letter in self.layout.letters)}]"

    def _suffix(self, label: str) -> str:
        return f" · {label}" if len(self.sides) > 1 or label != "ideal" else ""

    def _input(self, plan: Plan | None, label: str) -> Grid:
        title = f"Input {grids.sizes(self.layout.spatial)}{self._suffix(label) if plan else ''}"
        text = grids.labels(self.samples, self.as_reals)
        shade = self.shading(self.samples, self.quant).ravel().tolist()
        return grids.input_grid(title, plan, self.cells, text, shade, self.as_reals)

    def _panel(self, side: Side) -> Panel:
        panel = Panel(
            label=side.label,
            error=side.error,
            input=self._input(side.plan, side.label) if side.plan else None,
            output=None,
            divisors=None,
            windows=[],
            taps=[],
            spatial=list(side.spatial),
        )
        if not side.block:
            return panel
        shown = side.block
        suffix = self._suffix(side.label)
        if side.plan and side.sheet:
            axes = side.plan.axes
            shown = [
                range(block.start, block.stop + (axis.dropped and block.stop == axis.outputs))
                for axis, block in zip(axes, side.block, strict=True)
            ]
            panel["taps"] = [
                [viewport.taps_in_view(axis, output, cells) for output in outputs]
                for axis, outputs, cells in zip(axes, shown, self.cells, strict=True)
            ]
            divisors = side.sheet.divisors
            largest = max(map(abs, divisors)) or 1
            panel["divisors"] = grids.grid(
                "Divisors" + suffix,
                side.block,
                [str(divisor) for divisor in divisors],
                ["divisor"] * len(divisors),
                [round((divisor / largest) ** 2, 2) for divisor in divisors],
            )
        title = f"Output {grids.sizes(side.spatial)}{suffix}"
        panel["output"], panel["windows"] = self._outputs(side, shown, title)
        return panel

    def _outputs(self, side: Side, shown: list[range], title: str) -> tuple[Grid, list[Window]]:
        quant = self.quant and (self.state.out_quant or self.quant)
        text = grids.labels(side.values, quant if self.state.show_reals else None)
        shade = self.shading(side.values, quant).tolist()
        positions = {index: i for i, index in enumerate(itertools.product(*side.block))}
        values, name = side.values.tolist(), self._name("output")
        cells, windows = [], []
        for index in itertools.product(*shown):
            i, note = positions.get(index), side.notes.get(index, "")
            if i is None:
                cells.append(("×", "dropped", 0.0))
                windows.append(
                    Window(title="No output here", lines=[("dropped", [(_DROPPED, "")])], note="")
                )
                continue
            cells.append((text[i], "differs" if note else "output", shade[i]))
            lines = side.sheet.lines(i) if side.sheet else []
            heading = f"{name.format(*index)} = {real(values[i])}"
            windows.append(Window(title=heading, lines=lines, note=note))
        labels, kinds, shades = map(list, zip(*cells, strict=True))
        return grids.grid(title, shown, labels, kinds, shades), windows

    def _legend(self, kinds: set[str]) -> dict[str, str]:
        plans = [side.plan for side in self.sides if side.plan]
        legend = {
            "sample": "sample",
            "padding": f"padding, {_counted([plan.counts_padding for plan in plans])}",
            "overhang": f"overhang, {_counted([plan.counts_overhang for plan in plans])}",
            "unread": "read by no window",
            "absent": "outside every window that is kept",
            "dropped": "window dropped by ceil mode",
            "differs": "the two differ",
        }
        return {kind: words for kind, words in legend.items() if kind in kinds}

    def _notes(self) -> list[str]:
        notes = []
        if plan := self.sides[0].plan:
            for letter, axis in zip(self.layout.spatial_letters, plan.axes, strict=True):
                notes += [f"Axis {letter}: {note}" for note in _axis_notes(axis, plan)]
        if len(self.sides) == 2 and all(side.block for side in self.sides):
            first, second = self.sides
            differing = len(first.notes.keys() | second.notes.keys())
            total = max(math.prod(map(len, side.block)) for side in self.sides)
            where = "" if self.cells == self.extents else " in view"
            notes.append(f"Outputs{where} that differ: {differing or 'none'} of {total}.")
        return notes


def _counted(counts: list[bool]) -> str:
    return "counted" if all(counts) else "counted by one side" if any(counts) else "not counted"


def _axis_notes(axis: Axis, plan: Plan) -> list[str]:
    notes = []
    if axis.dropped:
        start = axis.taps(axis.outputs).start
        notes.append(
            f"ceil mode drops the window that would start at {start}, "
            f"past the last sample at {axis.size - 1}."
        )
    if axis.end < axis.size:
        remedy = "" if plan.layer.ceil_mode else " ceil_mode would allow one more."
        notes.append(f"no whole window fits over the samples from {axis.end} on.{remedy}")
    elif axis.stride > axis.span and axis.outputs > 1:
        notes.append(f"stride {axis.stride} steps over samples between windows {axis.span} wide.")
    return notes
