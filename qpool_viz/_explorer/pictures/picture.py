"""What traces, explorers and counterexamples share: they can be drawn and saved."""

import os
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from qpool_viz._explorer.scene.build import build_scene
from qpool_viz._explorer.scene.settings import USUAL_CONTROLS
from qpool_viz._explorer.scene.state import State
from qpool_viz.errors import PoolError, flag, unknown

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_FORMATS = (".png", ".svg", ".pdf", ".gif", ".html")


class Picture:
    _shown: tuple[str, ...] = USUAL_CONTROLS

    def _pictured(self) -> State:
        raise NotImplementedError

    def figure(self, title: str = "") -> "Figure":
        """Draw this as a matplotlib figure.

        Args:
            title: A heading above the picture.
        """
        _require_matplotlib()
        from .figure import draw  # matplotlib loads only when it is needed

        return draw(build_scene(self._pictured(), only_pinned=True), str(title))

    def save(
        self, path: str | os.PathLike[str], title: str = "", *, overwrite: bool = False
    ) -> Path:
        """Write a .png, .svg or .pdf figure, a .gif of the sweep, or an offline .html explorer.

        Args:
            path: The file to write. Its suffix chooses the format.
            title: A heading above the picture.
            overwrite: Whether to replace a file that exists.
        """
        from qpool_viz._files import check_target, write_file

        if not isinstance(path, str | os.PathLike):
            raise PoolError(f"path must name a file, such as 'pool.png'; got {path!r:.80}.")
        target, overwrite = Path(path).expanduser(), flag("overwrite", overwrite)
        if target.suffix.lower() not in _FORMATS:
            raise unknown("file type", target.suffix, _FORMATS)
        check_target(target, overwrite)
        if target.suffix.lower() == ".html":
            from .page import offline_page

            content = offline_page(self._pictured(), str(title), self._shown).encode()
        else:
            _require_matplotlib()
            from .figure import render

            content = render(self._pictured(), target.suffix.lower()[1:], str(title))
        write_file(target, content, overwrite)
        return target


def _require_matplotlib() -> None:
    if not find_spec("matplotlib"):  # as on the site
        raise PoolError("Images need matplotlib, which is not installed here. Save an .html page.")
