"""Files to take away: figures, a GIF of the sweeping window, and an offline page."""

import base64
import gzip
import html
import io
import itertools
import json
from string import Template
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from PIL import Image, ImageChops, ImageOps

from qpool_viz._display import assets
from qpool_viz._display.scene.build import Scene, build_scene
from qpool_viz._display.scene.settings import change
from qpool_viz._display.scene.state import State

from .figure import draw

_MOST_FRAMES = 48
_FRAME_MILLISECONDS = 700


def render(state: State, file_type: str, title: str) -> bytes:
    if file_type == "html":
        return _page(state, title).encode()
    if file_type == "gif":
        return _sweep(build_scene(state), title)
    content = io.BytesIO()
    draw(build_scene(state), title).savefig(content, format=file_type, dpi=192)
    return content.getvalue()


def _pixels(figure: Figure) -> Image.Image:
    content = io.BytesIO()
    figure.savefig(content, format="tiff", dpi=120)
    return Image.open(content).convert("RGB")


def _sweep(scene: Scene, title: str) -> bytes:
    grid = next((panel["divisors"] for panel in scene["panels"] if panel["divisors"]), None)
    walk = itertools.product(*grid["axes"]) if grid else [tuple(scene["pinned"])]
    # The cells take long to draw and never change, so each frame is laid over one drawing of them.
    nowhere = [-1] * len(scene["pinned"])
    layers = [_pixels(draw({**scene, "pinned": nowhere, "notes": []}, title))]
    for index in itertools.islice(walk, _MOST_FRAMES):
        layers.append(_pixels(draw({**scene, "pinned": list(index)}, title, only_lit=True)))
    # A long sum takes more lines, so frames differ in height.
    height = max(layer.height for layer in layers)
    cells, *overlays = (ImageOps.expand(f, (0, 0, 0, height - f.height), "white") for f in layers)
    first, *rest = (ImageChops.darker(cells, overlay) for overlay in overlays)
    content = io.BytesIO()
    first.save(
        content, "GIF", save_all=True, append_images=rest, duration=_FRAME_MILLISECONDS, loop=0
    )
    return content.getvalue()


def _page(state: State, title: str) -> str:
    """Work out every position of the main controls, so that the page needs no arithmetic."""
    controls = _controls(state)
    scenes = []
    for settings in itertools.product(*(choices for choices, _ in controls.values())):
        varied = state
        for name, value in zip(controls, settings, strict=True):
            varied = change(varied, name, value)
        scenes.append(build_scene(varied))
    described = [
        {"name": name, "choices": [str(c) for c in choices], "chosen": choices.index(chosen)}
        for name, (choices, chosen) in controls.items()
    ]
    data = json.dumps({"controls": described, "scenes": scenes}).encode()
    fixed = state.pool.kernel_size, state.pool.stride, state.values.dtype
    about = "Kernel {}, stride {}, {}".format(*fixed)
    if quant := state.values.quant:
        held = "codes" if state.keep_codes else "real values"
        about += f", scale {quant.scale:g}. Moving the zero point keeps the {held}"
    return Template(assets.read("page.html")).substitute(
        title=html.escape(title or "Average pooling"),
        about=html.escape(about + "."),
        style=assets.stylesheet(),
        data=base64.b64encode(gzip.compress(data, 6, mtime=0)).decode(),
        script=assets.script("page.js"),
    )


def _controls(state: State) -> dict[str, tuple[list[Any], Any]]:
    """Return each control's choices, and the one in force."""
    pool, quant = state.pool, state.values.quant
    paddings: list[Any] = [0, 1, 2, 3]
    controls: dict[str, tuple[list[Any], Any]] = {
        "padding": (paddings + [pool.padding] * (pool.padding not in paddings), pool.padding),
        "ceil_mode": ([False, True], pool.ceil_mode),
        "count_include_pad": ([False, True], pool.count_include_pad),
    }
    if quant:
        limits = np.iinfo(state.values.dtype)
        spread = range(limits.min, limits.max, (limits.max + 1 - limits.min) // 4)
        controls["zero_point"] = sorted({*spread, limits.max, quant.zero_point}), quant.zero_point
    return controls
