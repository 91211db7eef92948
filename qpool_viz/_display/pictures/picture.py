"""What traces, explorers and counterexamples share: they can be drawn and saved."""

import base64
import io
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

from qpool_viz._core.errors import PoolError, unknown
from qpool_viz._display.scene.build import build_scene
from qpool_viz._display.scene.state import State

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_FORMATS = (".png", ".svg", ".pdf", ".gif", ".html")


class Picture:
    def _pictured(self) -> State:
        raise NotImplementedError

    def figure(self, title: str = "") -> "Figure":
        """Draw this with matplotlib."""
        return draw_state(self._pictured(), title)

    def save(
        self, path: str | os.PathLike[str], title: str = "", *, overwrite: bool = False
    ) -> Path:
        """Write a .png, .svg or .pdf figure, a .gif of the sweep, or an offline .html explorer."""
        from .export import render

        if not isinstance(path, str | os.PathLike):
            raise PoolError(f"path must name a file, such as 'pool.png'; got {path!r:.80}.")
        target = Path(path).expanduser()
        if target.suffix.lower() not in _FORMATS:
            raise unknown("file type", target.suffix, _FORMATS)
        if not target.parent.is_dir():
            raise PoolError(f"There is no folder {str(target.parent)!r} to save in.")
        if target.exists() and not overwrite:
            raise PoolError(f"{str(target)!r} exists. Choose another name, or pass overwrite=True.")
        content = render(self._pictured(), target.suffix.lower()[1:], str(title))
        with target.open("wb" if overwrite else "xb") as file:
            file.write(content)
        return target

    def _picture_bundle(self) -> tuple[dict[str, Any], dict[str, Any]]:
        return png_bundle(self.figure(), repr(self))


def draw_state(state: State, title: str = "") -> "Figure":
    from .figure import draw

    return draw(build_scene(state), title)


def png_bundle(figure: "Figure", text: str) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return a notebook output with a picture for the reader and text for nbval."""
    png = io.BytesIO()
    figure.savefig(png, format="png", dpi=1.5 * figure.dpi, metadata={"Software": None})
    data = {"text/plain": text, "image/png": base64.b64encode(png.getvalue()).decode()}
    return data, {"image/png": {"width": round(figure.get_figwidth() * figure.dpi)}}
