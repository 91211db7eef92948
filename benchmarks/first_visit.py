"""Measure a first visit to a built site: `python -m benchmarks.first_visit FOLDER`."""

import json
import sys
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))
from website.visitor import offline_chromium, run_here, serve, wait_for_python


def main(site: Path) -> None:
    with serve(site) as server, offline_chromium() as browser:
        page = browser.new_page()
        page.set_default_timeout(600_000)

        def report(step: str, start: float) -> None:
            sent = sum(size for _, size in server.sent) / 1e6
            print(f"| {step} | {time.perf_counter() - start:.1f} | {sent:.2f} |", flush=True)

        print("| Step | Seconds | MB fetched so far |\n|---|---|---|")
        start = time.perf_counter()
        page.goto(server.address)
        page.frame_locator("iframe").locator(".qv-cell").first.wait_for()
        report("The front page's explorer", start)

        start = time.perf_counter()
        page.click(".start a")
        page.click("#qv-toolbar [name=run]")
        page.wait_for_selector(".qv-explorer .qv-cell")
        report("From the first lesson's link to its first live explorer", start)

        wait_for_python(page)
        for path in sorted(site.glob("jupyter/files/*.ipynb")):
            start = time.perf_counter()
            run_here(page, json.loads(path.read_bytes()))
            report(f"Run All in {path.name}", start)


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
