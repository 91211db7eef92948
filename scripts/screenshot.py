"""Take the README's screenshot of the explorer in real JupyterLab."""

import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).parent.parent
sys.path.insert(0, str(ROOT / "tests"))
from lab import chromium, jupyterlab  # noqa: E402


def main() -> None:
    with (
        tempfile.TemporaryDirectory() as home,
        chromium() as browser,
        jupyterlab(browser, home) as lab,
        lab.open(lab.write("import qpool_viz as qv\nqv.explore()"), 1290, 900, 1.5) as notebook,
    ):
        notebook.run_all()
        explorer = notebook.explorer()
        for theme in ("Light", "Dark"):
            notebook.set_theme(theme)
            explorer.screenshot(path=ROOT / "docs" / f"explorer-{theme.lower()}.png")


if __name__ == "__main__":
    main()
