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
from ._fingerprint import Fingerprint, as_metadata, fingerprint
from .errors import PoolError
from .quant import Array, as_array

if TYPE_CHECKING:
    from ._course.network.view import Network

__all__ = ["line_plot", "network", "photograph", "side_by_side"]

# A colour and a dash pattern for each line, so that lines that coincide can be told apart.
_STYLES = (("#0072b2", "none"), ("#d55e00", "8 6"), ("#009e73", "2 5"), ("#a8508a", "12 4 2 4"))
_LEFT, _RIGHT, _TOP, _BOTTOM = 64, 480, 14, 214


@dataclass(frozen=True, repr=False)
class _Output:
    text: str
    html: str
    fingerprint: Fingerprint

    def __repr__(self) -> str:
        return self.text

    def _repr_mimebundle_(self, **options: Any) -> tuple[dict[str, str], dict[str, Any]]:
        return {"text/plain": self.text, "text/html": self.html}, as_metadata(self.fingerprint)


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
    Shown here: only the captions.

    Args:
        images: Maps a caption to an image with values from 0 to 255: greyscale in the layout
            "HW", or greyscale, RGB or RGBA in "HWC".
    """
    pixels = {str(caption): _as_rgba(caption, image) for caption, image in images.items()}
    figures = []
    for caption, rgba in pixels.items():
        source = f"data:image/png;base64,{png(rgba)}"
        picture = f'<img alt="" src="{source}" style="display:block;margin:0">'
        figures.append(f'<div style="font-size:13px">{picture}{html.escape(caption)}</div>')
    row = f'<div style="display:flex;flex-wrap:wrap;gap:8px 16px">{"".join(figures)}</div>'
    text = f"From left to right: {'; '.join(pixels)}.\nShown here: only the captions."
    return _Output(text, row, fingerprint(pixels=pixels.values()))


def _as_rgba(caption: str, image: Array) -> Array:
    array = as_array(image, f"The image {caption!r}")
    channels = array.shape[2] if array.ndim == 3 else 1
    if array.ndim not in (2, 3) or channels not in (1, 3, 4) or array.size == 0:
        raise PoolError(
            f"The image {caption!r} has shape {array.shape}. Give it the layout 'HW', or 'HWC' "
            "with 1, 3 or 4 channels."
        )
    # A pool with no Quant gives real means, which are rounded. Floats up to 1 may mean 0 to 255.
    is_unclear = array.dtype.kind == "f" and 0 < array.max() <= 1
    if is_unclear or not (array.min() >= 0 and array.max() <= 255):
        raise PoolError(
            f"The image {caption!r} has values from {array.min()} to {array.max()}. Scale them "
            "to the range 0 to 255, and pass them as uint8."
        )
    rgba = np.full((*array.shape[:2], 4), 255, np.uint8)
    rgba[..., : max(channels, 3)] = np.rint(np.atleast_3d(array))
    return rgba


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
    numbers = [np.array(values, np.float64) for values in (x, *lines.values())]
    if not all(np.allclose(values.round(2), values, 1e-9, 0) for values in numbers[1:]):
        text += "\nShown here: two decimal places."
    # An untrusted notebook shows SVG only inside an <img>.
    source = f"data:image/svg+xml;base64,{base64.b64encode(svg.encode()).decode()}"
    picture = f'<img alt="{html.escape(text)}" src="{source}">'
    return _Output(text, picture, fingerprint(values=numbers))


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
