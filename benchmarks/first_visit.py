"""Measure a first visit to a built site: `python -m benchmarks.first_visit FOLDER`."""

import json
import sys
import time
from pathlib import Path

from playwright.sync_api import sync_playwright

import qpool_viz as qv

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))
from website.visitor import offline_chromium, run_here, serve, wait_for_python


def main(site: Path) -> None:
    with serve(site) as server, sync_playwright() as playwright:
        browser = offline_chromium(playwright)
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
        page.wait_for_selector(".qv-cell")
        report("The first lesson's reading page, to its first explorer", start)

        start = time.perf_counter()
        page.click("text=Open live")
        page.wait_for_selector(".qv-controls [role=slider]")
        report("From Open live to the first live control", start)

        wait_for_python(page)
        for path in sorted(site.glob("jupyter/files/[0-9]*.ipynb")):
            start = time.perf_counter()
            run_here(page, json.loads(path.read_bytes()))
            report(f"Run All in {path.name}", start)

        page.close()
        server.sent.clear()
        page, start = browser.new_page(), time.perf_counter()  # with an empty cache
        page.goto(f"{server.address}view.html#{qv.explore().link}")
        page.wait_for_selector("#preview .qv-cell")
        report("A link, on a first visit, to its picture", start)
        page.wait_for_selector("iframe.is-live", timeout=600_000)
        report("The same, to its controls", start)


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
