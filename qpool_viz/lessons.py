"""The photograph, the plots and the network of the lessons. They also work in a browser."""

import base64
import html
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ._course.png import png
from .quant import Array

if TYPE_CHECKING:
    from ._course.network.view import Network

__all__ = ["line_plot", "network", "photograph", "side_by_side"]

# A colour and a dash pattern for each line, so that lines that coincide can be told apart.
_STYLES = (("#0072b2", "none"), ("#d55e00", "8 6"), ("#009e73", "2 5"), ("#a8508a", "12 4 2 4"))
_LEFT, _RIGHT, _TOP, _BOTTOM = 64, 480, 14, 214


@dataclass(frozen=True, repr=False)
class _Output:
    text: str
    pictures: Mapping[str, str]

    def __repr__(self) -> str:
        return self.text

    def _repr_mimebundle_(self, **options: Any) -> tuple[dict[str, str], dict[str, Any]]:
        return {"text/plain": self.text, **self.pictures}, {"qpool_viz": {}}


def photograph() -> Array:
    """Return a small portrait of Grace Hopper, as `uint8` in the layout "HWC".

    >>> photograph().shape
    (200, 170, 3)

    It is the US Navy's public-domain photograph from matplotlib's sample data, averaged over
    blocks of 3×3 pixels.
    """
    if sys.platform == "emscripten":  # which has no matplotlib, so the site's build saves a copy
        return np.asarray(np.load(Path(__file__).with_name("photograph.npy")))
    from matplotlib import cbook, image

    pixels = image.imread(cbook.get_sample_data("grace_hopper.jpg", asfileobj=False))
    return np.asarray(np.rint(pixels[:, :510].reshape(200, 3, 170, 3, 3).mean((1, 3))), np.uint8)


def side_by_side(images: Mapping[str, Array]) -> _Output:
    """Show images in a row, each above its caption.

    >>> side_by_side({"original": photograph(), "negative": 255 - photograph()})
    From left to right: original; negative.

    Args:
        images: Maps a caption to an RGB image of `uint8` in the layout "HWC".
    """
    figures = []
    for caption, image in images.items():
        opaque = np.pad(image, [(0, 0), (0, 0), (0, 1)], constant_values=255)
        source = f"data:image/png;base64,{png(opaque)}"
        picture = f'<img alt="" src="{source}" style="display:block;margin:0">'
        figures.append(f'<div style="font-size:13px">{picture}{html.escape(caption)}</div>')
    row = f'<div style="display:flex;flex-wrap:wrap;gap:8px 16px">{"".join(figures)}</div>'
    return _Output(f"From left to right: {'; '.join(images)}.", {"text/html": row})


def network(*, controls: Sequence[str] | None = None, **settings: Any) -> "Network":
    """Return a widget that runs a trained int8 classifier on 500 digits, with pools of your choice.

    >>> network().accuracy, network(padding_fill="code_zero").accuracy
    (0.992, 0.1)

    Args:
        controls: The names of the settings that get a control. The default is all of them.
        **settings: Where the controls start: `count_include_pad`, `ceil_mode`, `runtime`,
            `padding_fill` and `rounding`. The default is the network as it was trained.
    """
    from ._course.network.view import Network

    return Network(controls, **settings)


def line_plot(
    x: Sequence[float], lines: Mapping[str, Sequence[float]], *, xlabel: str, ylabel: str
) -> _Output:
    """Plot a few lines. The text form lists their values.

    >>> line_plot([1, 2, 3], {"half": [0.5, 1, 1.5]}, xlabel="n", ylabel="share")
    share, for n = 1, 2, 3
    half: 0.50 1.00 1.50

    Args:
        x: Two or more positions in increasing order. Each gets a tick.
        lines: Maps the name of a line to its value at each position.
        xlabel, ylabel: The names of the axes.
    """
    ticks = _ticks(np.array([*lines.values()]))
    across = np.interp(x, (x[0], x[-1]), (_LEFT + 10, _RIGHT - 10))

    def up(value: float) -> float:
        return round(float(np.interp(value, (ticks[0], ticks[-1]), (_BOTTOM, _TOP))), 1)

    parts = [_label(xlabel, (_LEFT + _RIGHT) / 2, _BOTTOM + 40)]
    parts.append(f'<g transform="rotate(-90)">{_label(ylabel, -(_TOP + _BOTTOM) / 2, 16)}</g>')
    parts += [_label(f"{at:g}", left, _BOTTOM + 18) for at, left in zip(x, across, strict=True)]
    for tick in ticks:
        grey = "#ddd" if tick else "#888"
        parts.append(f'<path d="M{_LEFT} {up(tick)}H{_RIGHT}" stroke="{grey}"/>')
        parts.append(_label(f"{tick:g}", _LEFT - 6, up(tick) + 4, "end"))
    for row, (name, values) in enumerate(lines.items()):
        colour, dashes = _STYLES[row % len(_STYLES)]
        points = " ".join(f"{left:.1f} {up(v)}" for left, v in zip(across, values, strict=True))
        key = _TOP + 12 + 22 * row
        parts.append(
            f'<path d="M{points}M{_RIGHT + 14} {key}h30" fill="none" stroke="{colour}" '
            f'stroke-width="2.5" stroke-dasharray="{dashes}"/>'
        )
        parts.append(_label(name, _RIGHT + 50, key + 4, "start"))
    svg = (
        '<svg xmlns="http://www.w3.org/2000/svg" width="630" height="264" font-size="13" '
        f'font-family="sans-serif"><path d="M0 0h630v264H0" fill="#fff"/>{"".join(parts)}</svg>'
    )
    rows = [f"{name}: " + " ".join(f"{v:z.2f}" for v in values) for name, values in lines.items()]
    text = "\n".join([f"{ylabel}, for {xlabel} = {', '.join(f'{at:g}' for at in x)}", *rows])
    # An untrusted notebook shows SVG only inside an <img>.
    source = f"data:image/svg+xml;base64,{base64.b64encode(svg.encode()).decode()}"
    return _Output(text, {"text/html": f'<img alt="{html.escape(text)}" src="{source}">'})


def _ticks(values: Array) -> list[float]:
    """Choose round numbers that span `values` and zero."""
    low, high = min(values.min(), 0), max(values.max(), 0)
    rough = (high - low or 1) / 6
    power = 10.0 ** np.floor(np.log10(rough))
    step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= rough)
    first = int(np.floor(low / step))
    return [n * step for n in range(first, max(int(np.ceil(high / step)), first + 1) + 1)]


def _label(text: str, x: float, y: float, anchor: str = "middle") -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}">{html.escape(text)}</text>'
