"""The demo's whole path in Chromium: from an empty dashboard, through a tie and a study, to the weights.

python benchmarks/demo.py [--first-compile] [--picture docs/overview.png]

The clock starts at the click on "Start the demo", and stops once the report and the weights are downloaded.
The script clicks only what the pages offer as the next step. The goal is two minutes on two cores.

`--first-compile` starts with no compiled kernels, as after `pip install`. Without it, the kernels in
`NUMBA_CACHE_DIR` or the checkout are used, and the script says whether any had to be compiled.
"""

import argparse
import tempfile
import time
from pathlib import Path

import httpx
from playwright.sync_api import Page, expect, sync_playwright

import rlboard
from serving import find_chromium, rlboard_server

GOAL_SECONDS = 120
PATIENCE_MS = 600_000


def download(page: Page, title: str, path: Path) -> Path:
    with page.expect_download() as started:
        page.get_by_role("link", name=title, exact=True).click()
    started.value.save_as(path)
    return path


def walk(page: Page, url: str, folder: Path) -> float:
    """Take the path, print when each stage was reached, and return the seconds that it took."""
    page.goto(url)
    start = time.perf_counter()

    def reached(stage: str) -> None:
        print(f"{time.perf_counter() - start:6.1f} s  {stage}", flush=True)

    page.get_by_role("button", name="Start the demo").click()
    has_compiled = False
    while not page.locator(".panel .primary").count():
        has_compiled |= bool(page.get_by_text("compiling").count())
        page.wait_for_timeout(250)
    reached(f"{page.locator('.leader').inner_text()} (kernels compiled: {'yes' if has_compiled else 'no'})")
    expect(page.locator(".panel .status")).to_have_text("Too close to call")
    page.get_by_role("button", name="Settle it with a study").click()
    expect(page.get_by_role("dialog")).to_contain_text("It takes", timeout=PATIENCE_MS)
    page.get_by_role("button", name="Start the study").click()
    page.wait_for_url("**/studies/*")
    reached("the study has started")
    page.locator(".outcome:not(.continue)").wait_for()
    reached(page.locator(".sentence").inner_text())
    report = download(page, "Report", folder / "report.html")
    reached(f"the report, {report.stat().st_size:,} bytes")
    weights = download(page, "Download the winner's weights", folder / "best.safetensors")
    reached("the weights")
    seconds = time.perf_counter() - start
    assert "is the winner" in report.read_text()
    assert rlboard.load_policy(weights).env == "CartPole-v1"
    return seconds


def take_picture(page: Page, url: str, path: Path) -> None:
    """Save the overview, down to the end of its first panel."""
    page.goto(url)
    for chart in page.locator(".chart").all():
        chart.locator(".js-line").first.wait_for(state="attached")
    box = page.locator(".panel").first.bounding_box()
    assert box
    height = box["y"] + box["height"] + 14
    page.screenshot(path=path, full_page=True, clip={"x": 0, "y": 0, "width": 1440, "height": height})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first-compile", action="store_true")
    parser.add_argument("--picture", type=Path)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name, sync_playwright() as playwright:
        folder = Path(name)
        variables = {"NUMBA_CACHE_DIR": str(folder / "kernels")} if options.first_compile else {}
        with rlboard_server(folder / "data", **variables) as server:
            browser = playwright.chromium.launch(executable_path=find_chromium())
            page = browser.new_page(viewport={"width": 1440, "height": 900})
            page.set_default_timeout(PATIENCE_MS)
            seconds = walk(page, server.url, folder)
            runs = httpx.get(f"{server.url}/api/v1/runs", params={"limit": 0}).json()["total"]
            print(f"{runs} runs in {seconds:.0f} s; the goal is {GOAL_SECONDS} s")
            if options.picture:
                take_picture(page, server.url, options.picture)


if __name__ == "__main__":
    main()
