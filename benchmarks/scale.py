"""The index at scale, beside TensorBoard and beside a DuckDB query that scans the files each time.

python benchmarks/scale.py [thousand] [dashboards] [ten-thousand] [long]

Needs Linux, and about 8 GB of free space in the temporary folder.

The runs are in groups of 5 seeds, and 20 of them get 5 rows a second throughout. The server has no training
slots. TensorBoard gets the same numbers as event files, and its 20 curves in one request.

A request's time is the median of 60, and the scan's of 10. A start lasts until every run is served, and is
the median of 5, taken in turns with TensorBoard's. Memory is the sum of each process's peak, helpers
included.
"""

import html
import json
import os
import random
import re
import selectors
import shutil
import socket
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from urllib.parse import urlencode, urlsplit

import duckdb
import httpx

from corpus import (
    ENV,
    FORMATS,
    KEYS,
    LIVE_RUNS,
    ROWS,
    STEPS_PER_ROW,
    appending,
    as_jsonl,
    make_rows,
    run_name,
    tensorboard_curves,
    tensorboard_serves_corpus,
    write_corpus,
)
from serving import Started, rlboard_server, tensorboard_server

JSONL, EVENTS = FORMATS
STARTS = 5
LIVE = [run_name(number) for number in range(LIVE_RUNS)]
SCAN = """
    WITH points AS (
        SELECT filename, step, eval_return FROM read_json(
            ?, format = 'newline_delimited', filename = true, hive_partitioning = false,
            columns = {step: 'BIGINT', eval_return: 'DOUBLE'}
        ) WHERE isfinite(eval_return)
    ), ends AS (SELECT filename, max(step) AS last FROM points GROUP BY filename)
    SELECT filename, avg(eval_return) AS score FROM points JOIN ends USING (filename)
    WHERE step > 0.9 * last GROUP BY filename ORDER BY score DESC LIMIT 100
"""

Figures = dict[str, float]
http = httpx.Client(timeout=600)


def median_ms(request: Callable[[], object], repeats: int = 60) -> float:
    """Spaced out, so that rows are appended between requests and no answer is merely remembered."""
    times = []
    for _ in range(repeats):
        time.sleep(0.11)
        started = time.perf_counter()
        request()
        times.append(time.perf_counter() - started)
    return 1000 * statistics.median(times)


def percent_of_core(server: Started, wait: Callable[[float], object], seconds: float = 20) -> float:
    def used() -> float:
        return sum(sum(process.cpu_times()[:2]) for process in server.family())

    before, started = used(), time.perf_counter()
    wait(seconds)
    return 100 * (used() - before) / (time.perf_counter() - started)


def curve_requests(request: Callable[[list[str], str], object], runs: int) -> Figures:
    def any_twenty() -> object:
        return request([run_name(number) for number in random.sample(range(runs), 20)], random.choice(KEYS))

    return {
        "20 live curves, ms": median_ms(lambda: request(LIVE, "eval_return")),
        "20 curves at random, ms": median_ms(any_twenty),
    }


def measure_rlboard(data: Path, runs: int, in_depth: bool) -> Figures:
    def get(path: str, **query: object) -> httpx.Response:
        return http.get(f"{server.url}/api/v1{path}", params=query).raise_for_status()

    def curves(names: list[str], key: str) -> httpx.Response:
        return get("/curves", runs=",".join(names), key=key)

    def seconds_until_served() -> float:
        assert get("/leaderboard", env=ENV).json()["total"] == runs // 5
        assert curves([run_name(runs - 1)], "loss").json()["curves"][0]["step"][-1] == ROWS * STEPS_PER_ROW
        return time.perf_counter() - server.at

    shutil.rmtree(data / "cache", ignore_errors=True)
    with appending(data / "runs", JSONL):
        with rlboard_server(data, "--workers=0") as server:
            figures = {"start with no cache, s": seconds_until_served()}
            if in_depth:
                figures |= curve_requests(curves, runs)
                figures["leaderboard, ms"] = median_ms(lambda: get("/leaderboard", env=ENV))
                figures["peak memory, MB"] = server.peak_mb()
        with rlboard_server(data, "--workers=0") as server:
            figures["start with the cache, s"] = seconds_until_served()
    if in_depth:
        with rlboard_server(data, "--workers=0") as server:
            time.sleep(5)
            figures["idle, % of a core"] = percent_of_core(server, time.sleep)
    return figures


def measure_tensorboard(folder: Path, runs: int, in_depth: bool) -> Figures:
    def curves(names: list[str], key: str) -> httpx.Response:
        return tensorboard_curves(http, server.url, names, key)

    with appending(folder, EVENTS), tensorboard_server(folder) as server:
        server.wait_until(lambda: tensorboard_serves_corpus(http, server.url, runs))
        figures = dict.fromkeys(
            ("start with no cache, s", "start with the cache, s"), time.perf_counter() - server.at
        )
        if in_depth:
            assert len(curves(LIVE, "loss").json()) == LIVE_RUNS
            figures |= curve_requests(curves, runs) | {"peak memory, MB": server.peak_mb()}
    return figures


def medians(rounds: Sequence[Figures]) -> Figures:
    return {name: statistics.median(each[name] for each in rounds if name in each) for name in rounds[0]}


def measure_scan(folder: Path) -> Figures:
    with duckdb.connect() as connection:
        return {
            "leaderboard, ms": median_ms(
                lambda: connection.execute(SCAN, [f"{folder}/*/{JSONL}"]).fetchall(), 10
            )
        }


def watched_by_overview(url: str) -> list[str]:
    """What the page's script subscribes to."""
    charts = [
        json.loads(html.unescape(each)) for each in re.findall(r"data-chart='(.*?)'", http.get(url).text)
    ]
    return [
        "/",
        *(
            f"/api/v1/curves?{urlencode(chart['query'] | {'by': by})}"
            for chart in charts
            for by in chart["layers"]
        ),
    ]


def load_with_dashboards(server: Started, count: int) -> float:
    address = urlsplit(server.url)
    query = urlencode({"url": watched_by_overview(server.url)}, doseq=True)
    received = {socket.create_connection((address.hostname, address.port)): 0 for _ in range(count)}
    with selectors.DefaultSelector() as selector:
        for connection in received:
            connection.sendall(f"GET /live?{query} HTTP/1.1\r\nHost: {address.netloc}\r\n\r\n".encode())
            selector.register(connection, selectors.EVENT_READ)

        def read_for(seconds: float) -> None:
            deadline = time.monotonic() + seconds
            while time.monotonic() < deadline:
                for key, _ in selector.select(0.1):
                    received[key.fileobj] += key.fileobj.recv(1 << 20).count(b'data: {"url"')

        read_for(3)
        load = percent_of_core(server, read_for)
    assert all(updates > 40 for updates in received.values())
    for connection in received:
        connection.close()
    return load


def report(title: str, ours: Figures, peers: dict[str, Figures]) -> None:
    print(f"\n| {title} | rlboard | peer | peer / rlboard |\n|---|---|---|---|")
    for name, value in ours.items():
        peer = next(
            (
                f"{who}: {other[name]:,.1f} | {other[name] / value:.2f}"
                for who, other in peers.items()
                if name in other
            ),
            "|",
        )
        print(f"| {name} | {value:,.1f} | {peer} |", flush=True)


def long_run(data: Path) -> Figures:
    folder = data / "runs" / "long"
    folder.mkdir(parents=True)
    with (folder / JSONL).open("wb") as file:
        for first in range(1, 5_000_001, 100_000):
            file.write(as_jsonl(make_rows(0, first, 100_000)))
    with rlboard_server(data, "--workers=0") as server:
        figures = {"start with no cache, s": time.perf_counter() - server.at}

        def curve(key: str) -> None:
            [found] = http.get(f"{server.url}/api/v1/curves?runs=long&key={key}").json()["curves"]
            assert found["step"][-1] == 5_000_000 * STEPS_PER_ROW

        figures["one curve again, ms"] = median_ms(lambda: curve("loss"), 9)
        figures["all five curves, ms"] = median_ms(lambda: [curve(key) for key in KEYS], 3)
        return figures | {"peak memory, MB": server.peak_mb()}


def main(parts: list[str]) -> None:
    random.seed(0)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        data = folder / "data"
        write_corpus(data / "runs", 1000, JSONL)
        thousand: Figures = {}
        if "thousand" in parts:
            write_corpus(folder / "events", 1000, EVENTS)
            os.sync()
            # In turns, because a machine's speed drifts.
            rounds = [
                (
                    measure_rlboard(data, 1000, start == 0),
                    measure_tensorboard(folder / "events", 1000, start == 0),
                )
                for start in range(STARTS)
            ]
            thousand, tensorboard = map(medians, zip(*rounds, strict=True))
            report("1,000 runs", thousand, {"TensorBoard": tensorboard, "scan": measure_scan(data / "runs")})
        if "dashboards" in parts:
            with appending(data / "runs", JSONL), rlboard_server(data, "--workers=0") as server:
                loads = {f"{n} open, % of a core": load_with_dashboards(server, n) for n in (0, 1, 50)}
            report("dashboards", loads, {})
        if "ten-thousand" in parts:
            write_corpus(data / "runs", 10_000, JSONL)
            os.sync()
            report("10,000 runs", measure_rlboard(data, 10_000, in_depth=True), {"at 1,000": thousand})
        if "long" in parts:
            report("one run of 5 million rows", long_run(folder / "long"), {})


if __name__ == "__main__":
    main(sys.argv[1:] or ["thousand", "dashboards", "ten-thousand", "long"])
