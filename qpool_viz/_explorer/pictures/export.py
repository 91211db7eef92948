"""Files drawn with matplotlib: figures, and a GIF of the sweeping window."""

import io
from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure
from PIL import Image, ImageChops, ImageOps

from qpool_viz._explorer.scene.build import build_scene
from qpool_viz._explorer.scene.highlight import cells_of
from qpool_viz._explorer.scene.schema import Pin, Scene
from qpool_viz._explorer.scene.state import State

from .figure import draw

_MOST_FRAMES = 48
_FRAME_MILLISECONDS = 700


def render(state: State, file_type: str, title: str) -> bytes:
    if file_type == "gif":
        return _sweep(build_scene(state), title)
    content = io.BytesIO()
    draw(build_scene(state), title).savefig(content, format=file_type, dpi=192)
    return content.getvalue()


def _pixels(figure: Figure) -> Image.Image:
    content = io.BytesIO()
    figure.savefig(content, format="tiff", dpi=120)
    return Image.open(content).convert("RGB")


def _on_paper(image: Image.Image, size: tuple[int, ...]) -> Image.Image:
    return ImageOps.expand(image, (0, 0, size[0] - image.width, size[1] - image.height), "white")


def _sweep(scene: Scene, title: str) -> bytes:
    # Each output is shown on the pinned side, or on the only side that has it.
    sides = sorted(enumerate(scene["panels"]), key=lambda pair: pair[0] == scene["pin"]["side"])
    side_of = {
        cell.at: side
        for side, panel in sides
        if panel["output"]
        for cell in cells_of(panel["output"])
        if cell.kind != "dropped"
    } or {tuple(scene["pin"]["index"]): scene["pin"]["side"]}

    def layer(side: int, index: Sequence[int], only_lit: bool) -> Image.Image:
        pin = Pin(side=side, role="output", index=list(index))
        return _pixels(draw({**scene, "pin": pin}, title, only_lit))

    # The cells take long to draw and never change, so each frame is laid over one drawing of them.
    walk = sorted(side_of.items())[:_MOST_FRAMES]
    cells = {side: layer(side, (), False) for side in {side for _, side in walk}}
    pairs = [(cells[side], layer(side, index, True)) for index, side in walk]
    # A long sum takes more lines, so frames differ in height.
    size = tuple(np.max([image.size for pair in pairs for image in pair], axis=0).tolist())
    first, *rest = (
        ImageChops.darker(*(_on_paper(image, size) for image in pair)) for pair in pairs
    )
    content = io.BytesIO()
    first.save(
        content, "GIF", save_all=True, append_images=rest, duration=_FRAME_MILLISECONDS, loop=0
    )
    return content.getvalue()
