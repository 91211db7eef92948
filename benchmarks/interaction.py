"""Time the explorer in real JupyterLab, beside `interact` with matplotlib."""

import statistics
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path
from typing import Any

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))
from lab import chromium, jupyterlab

EVENTS, ROUNDS, PAUSE_MILLISECONDS = 10, 3, 400
CONTROLS = ("zero point", "padding")
PREAMBLE = """import numpy as np, qpool_viz as qv
rng, pool, quant = np.random.default_rng(0), qv.Pool(3, 1, 1), qv.Quant(0.25, 128)
small, large = (rng.integers(96, 160, s, dtype="uint8") for s in [(12, 12), (1, 64, 224, 224)])
"""
BASELINE = """import ipywidgets, matplotlib.pyplot as plt

@ipywidgets.interact(
    padding=ipywidgets.IntSlider(1, max=4),
    zero_point=ipywidgets.IntSlider(128, max=255, description="zero point"),
)
def draw(padding, zero_point):
    moved = qv.Quant(0.25, zero_point)
    x = moved.quantize(quant.dequantize(small), "uint8")
    _, panels = plt.subplots(1, 2, figsize=(10, 5))
    for panel, grid in zip(panels, (x, qv.avg_pool(x, pool.replace(padding=padding), moved))):
        panel.imshow(grid)
        for (row, column), code in np.ndenumerate(grid):
            panel.text(column, row, code, ha="center", va="center", size=8)
    plt.show()
"""
# What any widget pays for the trip to the kernel and back.
FLOOR = """import ipywidgets as w

label = w.HTML("<i>0</i>")
sliders = [w.IntSlider(at, description=name) for at, name in ((1, "padding"), (9, "zero point"))]
for slider in sliders:
    slider.observe(lambda change: setattr(label, "value", f"<i>{change.new}</i>"), "value")
w.VBox([*sliders, label])
"""
# Name: the cell, and the element that a repaint replaces.
SUBJECTS = {
    "`interact` + matplotlib, 12x12": (BASELINE, ".jp-RenderedImage img"),
    "Explorer, 12x12": ("qv.explore(small, pool, quant)", ".qv-card"),
    "Explorer, 1x64x224x224": ("qv.explore(large, pool, quant)", ".qv-card"),
    "A slider that only sets a label": (FLOOR, ".widget-html-content i"),
}

# From the browser's input event to the end of the frame that shows the change.
STOPWATCH = """([event, selector]) => {
    window.stopwatch = new Promise((done) => {
        let start;
        addEventListener(event, (e) => (start ??= e.timeStamp), { capture: true, once: true });
        const old = document.querySelector(selector);
        const watcher = new MutationObserver(() => {
            const now = document.querySelector(selector);
            if (!now || now === old) return;
            watcher.disconnect();
            const finish = () => setTimeout(() => done(performance.now() - start));
            // Pointer moves are delivered inside a frame, so that frame shows the change.
            event === "pointermove" ? finish() : requestAnimationFrame(finish);
        });
        watcher.observe(document.body, { childList: true, subtree: true });
    });
}"""


def _timed(page: Any, event: str, selector: str, act: Any, *arguments: object) -> float:
    page.wait_for_timeout(PAUSE_MILLISECONDS)
    page.evaluate(STOPWATCH, [event, selector])
    act(*arguments)
    return float(page.evaluate("window.stopwatch"))


def _slider(page: Any, label: str = "zero point") -> Any:
    return page.locator(".widget-slider", has_text=label).get_by_role("slider")


def _control_times(page: Any, selector: str, label: str) -> list[float]:
    _slider(page, label).focus()
    keys = ["ArrowLeft", "ArrowRight"] * (EVENTS // 2)
    return [_timed(page, "keydown", selector, page.keyboard.press, key) for key in keys]


def _hover_times(page: Any) -> list[float]:
    cells = (
        page.locator(f'[data-role="output"] [data-at="{i % 6},{i % 5 + 1}"]') for i in range(EVENTS)
    )
    centres = [(box["x"] + 9, box["y"] + 9) for box in (cell.bounding_box() for cell in cells)]
    times = [_timed(page, "pointermove", ".qv-card", page.mouse.move, *at) for at in centres * 2]
    page.mouse.move(0, 0)
    return times


def _drag_lag(page: Any) -> float:
    """Drag through 100 positions, and time the wait for the last one after letting go."""
    box = _slider(page).bounding_box()
    page.mouse.move(box["x"] + 8, box["y"] + 8)
    page.mouse.down()
    page.mouse.move(box["x"] - 150, box["y"] + 8, steps=100)
    page.mouse.move(box["x"] + 400, box["y"] + 8)
    start = time.perf_counter()
    page.mouse.up()
    page.wait_for_function("document.querySelector('.qv-card').textContent.includes(' + 255 = ')")
    return 1000 * (time.perf_counter() - start)


def _network_times(lab: Any) -> list[float]:
    """Click the two flags of the lesson's classifier in turn, with a pool open in the explorer."""
    source = "from qpool_viz import lessons\nlessons.network()"
    with lab.open(lab.write(source), height=1400) as notebook:
        notebook.run_all()
        page, picture = notebook.page, ".widget-html-content img"
        page.get_by_role("button", name="pool 1").click()
        flags = [page.get_by_label(flag).first for flag in ("count_include_pad", "ceil_mode")]
        return [_timed(page, "click", picture, flag.click) for flag in flags * EVENTS]


def _summary(times: list[float]) -> str:
    p95 = statistics.quantiles(times, n=20, method="inclusive")[-1]
    return f"{statistics.median(times):.0f} / {p95:.0f}"


def _row(name: str, times: dict[tuple[str, str], list[float]]) -> str:
    baseline, cells = next(iter(SUBJECTS)), [name]
    for label in CONTROLS:
        sooner = statistics.median(times[baseline, label]) / statistics.median(times[name, label])
        cells += [_summary(times[name, label]), f"{sooner:.1f}x"]
    cells += [_summary(times[name, act]) if times[name, act] else "-" for act in ("hover", "drag")]
    cells.append(f"{statistics.median(times[name, 'first']):.0f}")
    return f"| {' | '.join(cells)} |"


def main() -> None:
    times: dict[tuple[str, str], list[float]] = defaultdict(list)
    with (
        tempfile.TemporaryDirectory() as home,
        chromium() as browser,
        jupyterlab(browser, home, NUMBA_CACHE_DIR=f"{home}/numba") as lab,
    ):
        for name, (source, selector) in [*SUBJECTS.items()] * ROUNDS:
            with lab.open(lab.write(PREAMBLE + source), height=1200) as notebook:
                page, start = notebook.page, time.perf_counter()
                notebook.run_all()
                page.wait_for_selector(selector)
                times[name, "first"].append(1000 * (time.perf_counter() - start))
                for label in CONTROLS:
                    times[name, label] += _control_times(page, selector, label)
                if selector == ".qv-card":
                    times[name, "hover"] += _hover_times(page)
                    times[name, "drag"].append(_drag_lag(page))
        network = _network_times(lab)
        compiled = len(list(Path(home).glob("numba/*/*.nbc")))

    columns = [f"{name} | Sooner" for name in ("Zero point", "Padding")]
    print(f"| Median / p95, in ms | {' | '.join(columns)} | Hover | After a drag | First picture |")
    print("|---" * 8 + "|")
    print("\n".join(_row(name, times) for name in SUBJECTS))
    print(f"\nThe network, from a click to its repaint: {_summary(network)} ms.")
    print(f"\nEach first picture is in a new kernel. Functions that Numba compiled: {compiled}.")


if __name__ == "__main__":
    main()
