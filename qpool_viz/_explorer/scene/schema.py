"""A scene: plain data that the browser, the notebook's saved HTML and matplotlib all draw."""

from typing import Literal, TypedDict

from qpool_viz._explorer.worksheet import Index as Index
from qpool_viz._explorer.worksheet import Line as Line
from qpool_viz._explorer.worksheet import Term as Term


class Grid(TypedDict):
    """Cells are listed in row-major order over `axes`, which holds each axis's coordinates."""

    title: str
    runtime: str
    axes: list[list[int]]
    text: list[str]
    kind: list[str]
    fill: list[float]  # how strongly each cell is coloured, from 0 to 1
    exact: list[str]  # for the input: each sample with all its digits, and "" for other cells
    small: list[str]  # what stands under a cell's number: a divisor, "÷9", or a winner, "★0,1"


class Window(TypedDict):
    title: str
    answer: list[Term]  # which samples and which divisor
    reason: list[Term]
    lines: list[Line]
    note: str  # why the other side differs
    clipped: str  # says so if some taps are out of view
    winner: Index | None  # the cell that a maximum came from


class Panel(TypedDict):
    """One side's half of the picture."""

    label: str
    error: str
    advice: str  # after an error: another dialect of the same runtime that gives an output
    input: Grid | None
    output: Grid | None
    shares: list[str]  # if gradients are shown: the working of each cell of `input`
    windows: list[Window]  # one for each cell of `output`
    taps: list[list[list[int]]]  # by axis and output: the input coordinates in view
    shape: list[int]  # of the output's plane


class Pin(TypedDict):
    side: int
    role: Literal["input", "output"]
    index: list[int]


class Overview(TypedDict):
    pixels: str  # in base64, a byte for each: a grey from 0 to 15, plus 16 at a difference
    shape: list[int]


class Scene(TypedDict):
    panels: list[Panel]
    has_two_pools: bool  # the panels differ in their settings, and not in their runtimes
    legend: dict[str, str]  # by kind of cell
    caption: str  # what the numbers in the cells are
    clamped: str  # says so if the type cannot hold the input as it was given
    part: str  # which outputs are in view, unless all of them are
    verdict: str  # on the whole outputs of two sides
    differences: int
    notes: list[str]
    pin: Pin
    at: list[int]  # the pinned output, or the last one to be pinned
    anchor: list[int]  # the output around which those in view were chosen
    plane: list[int | None]  # a full index, with None for each spatial axis
    extent: list[list[int]]  # by axis: first position, last position, first in view, last in view
    window_fits: bool  # in the viewport
    overview: Overview | None
