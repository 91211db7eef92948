"""How a result appears in a notebook: its text and fingerprint for nbval, and HTML for people."""

import html
from typing import Any

from qpool_viz._dialects.case import Case
from qpool_viz._fingerprint import Fingerprint, as_metadata

from . import fingerprints
from .pictures.markup import scene_html
from .scene.build import build_scene
from .scene.state import State, read_state


class Result:
    """The one display protocol. A result has a `__repr__`, and may replace the hooks below."""

    def _html(self) -> str:
        headline, _, rest = repr(self).partition("\n")
        style = "white-space:pre-wrap;word-break:normal;margin:4px 0;line-height:1.5"
        body = f'<pre style="{style}">{html.escape(rest)}</pre>'
        return (
            '<div style="border-left:3px solid #56b4e9;padding:2px 12px">'
            f"<b>{html.escape(headline)}</b>{body if rest else ''}</div>"
        )

    def _illustration(self) -> State | None:
        """Return what to picture under the text."""
        return None

    def _fingerprint(self) -> Fingerprint:
        """Record whatever the text leaves out."""
        state = self._illustration()
        return fingerprints.of_state(state) if state else {}

    def _repr_html_(self) -> str:
        state = self._illustration()
        return self._html() + (scene_html(build_scene(state, only_pinned=True)) if state else "")

    def _repr_mimebundle_(self, **options: Any) -> tuple[dict[str, str], dict[str, Any]]:
        data = {"text/plain": repr(self), "text/html": self._repr_html_()}
        return data, as_metadata(self._fingerprint())


def state_of(case: Case, versus: object = None) -> State:
    """Set a case up for a picture or the explorer."""
    arguments = case.x, case.pool, case.quant, case.out_quant, case.dialect
    return read_state(*arguments, versus, case.layout)
