"""How soon is something seen? Each wait is beside what a user would otherwise do, in the same run.

From a POST to the run's first point, beside starting `rlboard train` for the same spec.
From appending a line to seeing it in an open page in Chromium, beside reloading that page.

The server is warm. The first is the median of 10 runs, and the second of 40 lines, with every slot training.
"""

import json
import random
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from playwright.sync_api import sync_playwright

import rlboard
from serving import find_chromium, rlboard_server, wait_until

DRAWN = "n => document.querySelector('.chart')?.data?.at(-1)?.x.length >= n"


def first_point_after_post(client: rlboard.Client, algorithm: str, seed: int) -> float:
    started = time.perf_counter()
    [run] = client.submit(env="CartPole-v1", algorithm=algorithm, seed=seed)
    wait_until(lambda: client.metrics(run, "train_return")["train_return"]["step"])
    seconds = time.perf_counter() - started
    client.wait(client.cancel(run))
    return seconds


def first_point_in_new_process(folder: Path, algorithm: str) -> float:
    started = time.perf_counter()
    command = ["train", "--env=CartPole-v1", f"--algorithm={algorithm}", f"--data={folder}"]
    quiet = subprocess.DEVNULL
    with subprocess.Popen([sys.executable, "-m", "rlboard", *command], stdout=quiet, stderr=quiet) as process:
        wait_until(lambda: any(path.stat().st_size for path in folder.glob("runs/[a-z]*/metrics.jsonl")))
        seconds = time.perf_counter() - started
        process.terminate()
    return seconds


def page_delays(url: str, metrics: Path) -> tuple[list[float], list[float]]:
    live, reloads = [], []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=find_chromium())
        page = browser.new_page()
        page.goto(f"{url}/?env=Appended")
        page.wait_for_function(DRAWN, arg=1)
        for step in range(2, 42):
            time.sleep(random.uniform(0, 0.5))
            started = time.perf_counter()
            with metrics.open("a") as file:
                file.write(json.dumps({"step": step, "train_return": step}) + "\n")
            page.wait_for_function(DRAWN, arg=step)
            live.append(time.perf_counter() - started)
        for _ in range(5):
            started = time.perf_counter()
            page.reload()
            page.wait_for_function(DRAWN, arg=41)
            reloads.append(time.perf_counter() - started)
    return live, reloads


def report(what: str, ours: list[float], peer: str, theirs: list[float]) -> None:
    median, other = statistics.median(ours), statistics.median(theirs)
    print(f"| {what} | {median:.2f} s | {max(ours):.2f} s | {peer}: {other:.2f} s | {other / median:.1f} |")


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        appended = folder / "data" / "runs" / "appended"
        appended.mkdir(parents=True)
        (appended / "config.json").write_text('{"env": "Appended"}')
        (appended / "metrics.jsonl").write_text('{"step": 1, "train_return": 1}\n')
        print("| wait | median | longest | peer's median | times sooner |\n|---|---|---|---|---|")
        with rlboard_server(folder / "data") as server:
            client = rlboard.Client(server.url)
            first_point_after_post(client, "ppo", 0)
            for algorithm in ("ppo", "dqn"):
                ours = [first_point_after_post(client, algorithm, seed) for seed in range(10)]
                theirs = [first_point_in_new_process(folder / f"{algorithm}{n}", algorithm) for n in range(3)]
                report(f"POST to first point, {algorithm}", ours, "`rlboard train`", theirs)
            client.submit(env="CartPole-v1", algorithm="dqn", steps=1_000_000, seeds=list(range(64)))
            live, reloads = page_delays(server.url, appended / "metrics.jsonl")
            report("appended line to open page, every slot training", live, "reloading", reloads)


if __name__ == "__main__":
    main()
