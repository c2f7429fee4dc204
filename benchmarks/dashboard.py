"""The dashboard in Chromium: how soon it draws beside TensorBoard, and its memory when it is left open.

python benchmarks/dashboard.py [first-chart] [memory]

Needs Linux, `chromium` on PATH, and 1 GB of free space in the temporary folder.
"""

import itertools
import shutil
import statistics
import sys
import tempfile
import time
from collections import defaultdict, deque
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import httpx
import numpy as np
import psutil
from playwright.sync_api import Browser, Page, sync_playwright

import rlboard
from corpus import KEYS, run_name, write_corpus
from serving import Started, process_on_free_port, wait_until

RUNS = 1000
STARTS = 3
VISITS = 3
UPDATES = 10_000
UPDATES_PER_SAMPLE = 1000
UPDATES_PER_NEW_RUN = 250
SCREEN = {"width": 1440, "height": 900}
RLBOARD = [sys.executable, "-m", "rlboard"]
# The server sends at most one update in 0.4 s, at which rate 10,000 would take over an hour.
HURRIED = [
    sys.executable,
    "-c",
    "from rlboard.app.web import feeds; feeds.PAUSE_SECONDS = 0; from rlboard.cli.main import main; main()",
]


def our_chart(page: Page) -> None:
    page.locator(".chart .scatterlayer .js-line").first.wait_for(state="attached")


def their_chart(page: Page) -> None:
    """Until a card with data has its axes. With this many runs, none is drawn until they are selected."""
    everything = page.locator("runs-data-table tb-data-table-header-cell input[type=checkbox]").first
    everything.wait_for(state="attached")
    if not everything.is_checked():
        everything.dispatch_event("click")
    page.locator("scalar-card line-chart").first.wait_for(state="attached")
    wait_until(lambda: page.evaluate(THEIR_LINES))


THEIR_LINES = """[...document.querySelectorAll('scalar-card')].some(card =>
    !card.querySelector('mat-spinner') && card.querySelectorAll('.y-axis text').length > 1
    && /[1-9]\\d/.test([...card.querySelectorAll('.x-axis text')].map(each => each.textContent).join(' ')))"""


def seconds_to_draw(browser: Browser, url: str, drawn: Callable[[Page], None]) -> float:
    """In a new profile, so nothing is cached."""
    with browser.new_page(viewport=SCREEN) as page:
        page.set_default_timeout(600_000)
        started = time.perf_counter()
        page.goto(url, wait_until="commit")
        drawn(page)
        return time.perf_counter() - started


def time_server(
    browser: Browser, command: list[str], is_loaded: Callable[[str], object], drawn: Callable[[Page], None]
) -> dict[str, float]:
    with process_on_free_port(command) as server:
        wait_until(lambda: is_loaded(server.url), pause=0.1)
        loaded = time.perf_counter() - server.at
        visits = [seconds_to_draw(browser, server.url, drawn) for _ in range(VISITS)]
    return {"from the command": loaded + visits[0], "from opening the page": statistics.median(visits)}


def first_chart(browser: Browser, folder: Path) -> None:
    def we_have_loaded(url: str) -> bool:
        return httpx.get(f"{url}/healthz").is_success

    def they_have_loaded(url: str) -> bool:
        asked = {"tag": KEYS[0], "runs": [run_name(RUNS - 1)]}
        last = httpx.post(f"{url}/data/plugin/scalars/scalars_multirun", data=asked)
        return last.is_success and bool(last.json())

    events = folder / "events"
    write_corpus(events, RUNS, "events.out.tfevents.1700000000.bench")
    seconds: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for start in range(STARTS):
        ours = [*RLBOARD, "serve", "--workers=0", f"--data={folder / str(start)}", f"--watch={events}"]
        theirs = [sys.executable, "-m", "tensorboard.main", f"--logdir={events}"]
        for name, *how in (
            ("ours", ours, we_have_loaded, our_chart),
            ("theirs", theirs, they_have_loaded, their_chart),
        ):
            for measure, value in time_server(browser, *how).items():
                seconds[measure][name].append(value)
    print("| seconds to the first chart | rlboard | TensorBoard | ratio |\n|---|---|---|---|")
    for measure, each in seconds.items():
        ours, theirs = statistics.median(each["ours"]), statistics.median(each["theirs"])
        print(f"| {measure} | {ours:.1f} | {theirs:.1f} | {ours / theirs:.2f} |", flush=True)


def memory_of(browser: Browser, page: Page) -> list[float]:
    session = page.context.new_cdp_session(page)
    session.send("Performance.enable")
    for _ in range(2):
        session.send("HeapProfiler.collectGarbage")
    metrics = {each["name"]: each["value"] for each in session.send("Performance.getMetrics")["metrics"]}
    session.detach()
    processes = browser.new_browser_cdp_session().send("SystemInfo.getProcessInfo")["processInfo"]
    resident = max(
        psutil.Process(each["id"]).memory_info().rss for each in processes if each["type"] == "renderer"
    )
    return [metrics["JSHeapUsedSize"] / 1e6, metrics["Nodes"], metrics["JSEventListeners"], resident / 1e6]


def updates(server: Started, data: Path) -> Iterator[None]:
    """Each turn, four runs of two configurations log a row. Now and then a new run replaces the oldest."""
    random, seeds = np.random.default_rng(0), itertools.count()
    runs: deque[tuple[ExitStack, rlboard.RunLogger, int]] = deque()
    for turn in itertools.count():
        if turn and turn % UPDATES_PER_NEW_RUN == 0:
            ending, run, _ = runs.popleft()
            ending.close()
            wait_until(lambda: httpx.delete(f"{server.url}/api/v1/runs/{run.id}").is_success)  # noqa: B023
        while len(runs) < 4:
            seed, ending = next(seeds), ExitStack()
            run = rlboard.start_run("Synthetic-v0", "ppo", seed, {"gamma": seed % 2}, steps=10**6, data=data)
            runs.append((ending, ending.enter_context(run), turn))
        for _, run, born in runs:
            age = turn - born + 1
            run.log(100 * age, {key: np.log(age) + random.normal(0, 0.3) for key in KEYS})
        yield


def memory(browser: Browser, folder: Path) -> None:
    """An update is counted once the page's text has been patched and a chart has been drawn again."""
    command = [*HURRIED, "serve", "--workers=0", f"--data={folder}"]
    with process_on_free_port(command) as server, browser.new_page(viewport=SCREEN) as page:
        wait_until(lambda: httpx.get(f"{server.url}/healthz").is_success)
        turns = updates(server, folder)
        next(turns)
        page.goto(server.url)
        our_chart(page)
        page.evaluate("""() => {
            const chart = document.querySelector('.chart'), main = document.querySelector('main');
            const next = (listen) => new Promise(listen);
            window.awaitUpdate = () => void (window.updated = Promise.all([
                next(done => main.addEventListener('patched', () => done(), {once: true})),
                next(done => chart.once('plotly_afterplot', () => done())),
            ]));
        }""")
        print(
            "| updates | script heap, MB | nodes | listeners | the tab's process, MB |\n|---|---|---|---|---|"
        )
        for count in range(1, UPDATES + 1):
            page.evaluate("awaitUpdate()")
            next(turns)
            page.evaluate("updated")
            if count % UPDATES_PER_SAMPLE == 0:
                heap, nodes, listeners, resident = memory_of(browser, page)
                print(
                    f"| {count:,} | {heap:.1f} | {nodes:,.0f} | {listeners:,.0f} | {resident:.0f} |",
                    flush=True,
                )


@contextmanager
def chromium() -> Iterator[Browser]:
    only_loopback = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=[only_loopback])


if __name__ == "__main__":
    parts = {"first-chart": first_chart, "memory": memory}
    for part in sys.argv[1:] or parts:
        with tempfile.TemporaryDirectory() as temporary, chromium() as launched:
            parts[part](launched, Path(temporary))
