"""The dashboard in Chromium: how soon it draws beside TensorBoard, and its memory when it is left open.

python benchmarks/dashboard.py [first-chart] [table] [memory]

Needs Linux, Chromium, and 2 GB of free space in the temporary folder.

The first chart is the median of three openings with an empty browser cache, once the server has read
scale.py's 1,000 runs. rlboard draws the top eight configurations. TensorBoard draws nothing until a run is
selected, so the script selects one.

For memory, the overview stays open while four runs log, with no pause between redraws, and is measured after
collecting garbage. The table of runs is timed on runs of 50 rows, as the median of 21 answers.
"""

import itertools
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
from playwright.sync_api import Browser, Page, Route, sync_playwright

import rlboard
from corpus import KEYS, run_name, write_corpus
from serving import Started, find_chromium, process_on_free_port, rlboard_server, wait_until

RUNS = 1000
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
    "from rlboard.app.web.live import page_updates; page_updates.PAUSE_SECONDS = 0; "
    "from rlboard.cli.main import main; main()",
]


def our_chart(page: Page) -> None:
    page.locator(".chart .scatterlayer .js-line").first.wait_for(state="attached")


def their_chart(page: Page) -> None:
    """With this many runs it draws none until some are selected, so one is, which is the least work."""
    page.locator("runs-data-table tb-data-table-content-row mat-checkbox").first.click()
    wait_until(lambda: page.evaluate(THEIR_LINES), seconds=120, pause=0.1)


# Its lines are on a canvas, and its axis runs from 0 to 1 until there are any.
THEIR_LINES = """[...document.querySelectorAll('scalar-card')].some(card =>
    !card.querySelector('mat-spinner') && card.querySelectorAll('.y-axis text').length > 1
    && /[1-9]\\d/.test([...card.querySelectorAll('.x-axis text')].map(each => each.textContent).join(' ')))"""


def seconds_to_draw(browser: Browser, url: str, drawn: Callable[[Page], None]) -> float:
    """In a new profile, so nothing is cached."""
    with browser.new_page(viewport=SCREEN) as page:
        page.set_default_timeout(120_000)
        started = time.perf_counter()
        page.goto(url, wait_until="commit")
        drawn(page)
        return time.perf_counter() - started


def time_server(
    browser: Browser, command: list[str], is_loaded: Callable[[str], object], drawn: Callable[[Page], None]
) -> tuple[float, float]:
    """Seconds to the first chart: from opening the page, and from the command that starts the server."""
    with process_on_free_port(command) as server:
        wait_until(lambda: is_loaded(server.url), pause=0.1)
        loaded = time.perf_counter() - server.at
        visit = statistics.median(seconds_to_draw(browser, server.url, drawn) for _ in range(VISITS))
    return visit, loaded + visit


def first_chart(browser: Browser, folder: Path) -> None:
    def we_have_loaded(url: str) -> bool:
        return httpx.get(f"{url}/healthz").is_success

    def they_have_loaded(url: str) -> bool:
        asked = {"tag": KEYS[0], "runs": [run_name(RUNS - 1)]}
        last = httpx.post(f"{url}/data/plugin/scalars/scalars_multirun", data=asked)
        return last.is_success and bool(last.json())

    events, lines = folder / "events", folder / "lines"
    write_corpus(events, RUNS, "events.out.tfevents.1700000000.bench")
    write_corpus(lines, RUNS, "metrics.jsonl")
    command = [sys.executable, "-m", "tensorboard.main", f"--logdir={events}"]
    theirs = time_server(browser, command, they_have_loaded, their_chart)
    print("| first chart, s | from the page | ratio | from the command | ratio |\n|---|---|---|---|---|")
    print(f"| TensorBoard | {theirs[0]:.1f} | | {theirs[1]:.1f} | |", flush=True)
    for name, runs in (("the same event files", events), ("those, with its cache", events), ("JSONL", lines)):
        command = [*RLBOARD, "serve", "--workers=0", f"--data={runs}-data", f"--watch={runs}"]
        ours = time_server(browser, command, we_have_loaded, our_chart)
        cells = (f"{each:.1f} | {each / other:.2f}" for each, other in zip(ours, theirs, strict=True))
        print(f"| rlboard, {name} | {' | '.join(cells)} |", flush=True)


def table(browser: Browser, folder: Path) -> None:
    """How long the server takes over the table of runs, as the runs grow tenfold."""
    views = {
        "the newest": "",
        "a search": "?q=run-009",
        "filtered and sorted": "?where=learning_rate>=0.0001&where=final>5&sort=-learning_rate",
    }
    times: dict[str, list[float]] = defaultdict(list)
    for runs in (RUNS, 10 * RUNS):
        write_corpus(folder / str(runs) / "runs", runs, "metrics.jsonl", rows=50)
        with rlboard_server(folder / str(runs), "--workers=0") as server, httpx.Client() as http:
            for name, query in views.items():
                answers = [http.get(f"{server.url}/runs{query}").raise_for_status() for _ in range(21)]
                times[name].append(statistics.median(each.elapsed.total_seconds() for each in answers))
            visits = [
                seconds_to_draw(browser, f"{server.url}/runs", lambda page: page.wait_for_load_state())
                for _ in range(VISITS)
            ]
            times["the newest, loaded in a new browser"].append(statistics.median(visits))
    print("| the table of runs | 1,000 runs, ms | 10,000 runs, ms | ratio |\n|---|---|---|---|")
    for name, (few, many) in times.items():
        print(f"| {name} | {1000 * few:.0f} | {1000 * many:.0f} | {many / few:.1f} |", flush=True)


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


def updates(server: Started, data: Path, endings: ExitStack) -> Iterator[None]:
    """Each turn, four runs of two configurations log a row. Now and then a new run replaces the oldest."""
    random, seeds = np.random.default_rng(0), itertools.count()
    runs: deque[tuple[ExitStack, rlboard.RunLogger, int]] = deque()
    for turn in itertools.count():
        if turn and turn % UPDATES_PER_NEW_RUN == 0:
            ending, run, _ = runs.popleft()
            ending.close()
            wait_until(lambda: httpx.delete(f"{server.url}/api/v1/runs/{run.id}").is_success)  # noqa: B023
        while len(runs) < 4:
            seed, ending = next(seeds), endings.enter_context(ExitStack())
            run = rlboard.start_run("Synthetic-v0", "ppo", seed, {"gamma": seed % 2}, steps=10**6, data=data)
            runs.append((ending, ending.enter_context(run), turn))
        for _, run, born in runs:
            age = turn - born + 1
            run.log(100 * age, {key: np.log(age) + random.normal(0, 0.3) for key in KEYS})
        yield


def unrested(route: Route) -> None:
    """Charts rest between updates, which would take as long again."""
    script = route.fetch()
    assert "IDLE_PER_DRAW = 3" in script.text()
    route.fulfill(response=script, body=script.text().replace("IDLE_PER_DRAW = 3", "IDLE_PER_DRAW = 0"))


def memory(browser: Browser, folder: Path) -> None:
    """An update is counted once the page's text has been patched and a chart has been drawn again."""
    command = [*HURRIED, "serve", "--workers=0", f"--data={folder}"]
    with (
        process_on_free_port(command) as server,
        browser.new_page(viewport=SCREEN) as page,
        ExitStack() as endings,
    ):
        wait_until(lambda: httpx.get(f"{server.url}/healthz").is_success)
        turns = updates(server, folder, endings)
        next(turns)
        page.route("**/charts.js", unrested)
        page.goto(f"{server.url}/?metric=eval_return")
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
        yield playwright.chromium.launch(executable_path=find_chromium(), args=[only_loopback])


if __name__ == "__main__":
    parts = {"first-chart": first_chart, "table": table, "memory": memory}
    for part in sys.argv[1:] or parts:
        with tempfile.TemporaryDirectory() as temporary, chromium() as launched:
            parts[part](launched, Path(temporary))
