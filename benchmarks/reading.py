"""What does it cost to read other tools' files? Each figure is beside its target.

python benchmarks/reading.py [events] [csv] [arrival] [--scale 0.05]

events: the first reading of 1,000 folders with ten million events in all, beside TensorBoard's.
csv: the processor time of a CSV row, beside that of a JSONL row.
arrival: the slowest request while a file of 2 million rows arrives in a watched folder and is read.

Needs Linux, and about 2 GB of free space in the temporary folder.

Each server starts with no cache, three times in turns, and the median counts. A first reading lasts until
every run is served. Memory is the sum of each process's peak.
"""

import argparse
import os
import shutil
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import httpx

from corpus import (
    ENV,
    FORMATS,
    KEYS,
    ROWS,
    SEEDS,
    STEPS_PER_ROW,
    Row,
    as_jsonl,
    make_rows,
    run_name,
    tensorboard_serves_corpus,
    write_corpus,
)
from serving import Started, rlboard_server, tensorboard_server, wait_until

JSONL, EVENTS = FORMATS
CSV = "progress.csv"
ROUNDS = 3
ROWS_AT_A_TIME = 100_000
OTHER_REQUESTS = (
    "/healthz",
    "/",
    "/api/v1/runs",
    f"/api/v1/leaderboard?env={ENV}",
    f"/api/v1/curves?runs={run_name(0)}&key=loss",
)

http = httpx.Client(timeout=600)


def as_csv(rows: list[Row]) -> bytes:
    return "".join(",".join(map(str, row.values())) + "\n" for row in rows).encode()


def write_long_run(folder: Path, filename: str, rows: int) -> None:
    folder.mkdir(parents=True)
    encode = as_csv if filename == CSV else as_jsonl
    with (folder / filename).open("wb") as file:
        if filename == CSV:
            file.write(",".join(make_rows(0, 1, 1)[0]).encode() + b"\n")
        for done in range(0, rows, ROWS_AT_A_TIME):
            file.write(encode(make_rows(0, done + 1, min(ROWS_AT_A_TIME, rows - done))))


def has_whole_curve(server: Started, run: str, rows: int) -> bool:
    found = http.get(f"{server.url}/api/v1/curves", params={"runs": run, "key": "loss"}).raise_for_status()
    return bool(found.json()["curves"][0]["step"][-1] == rows * STEPS_PER_ROW)


def print_heading(*cells: str) -> None:
    print(f"\n| {' | '.join(cells)} |\n{'|---' * len(cells)}|")


def first_reading_by_rlboard(data: Path, runs: int) -> tuple[float, float]:
    """Seconds from the start of the process, and peak memory in MB."""
    shutil.rmtree(data / "cache", ignore_errors=True)
    with rlboard_server(data, "--workers=0") as server:
        assert http.get(f"{server.url}/api/v1/leaderboard?env={ENV}").json()["total"] == runs // SEEDS
        assert has_whole_curve(server, run_name(runs - 1), ROWS)
        return time.perf_counter() - server.at, server.peak_mb()


def first_reading_by_tensorboard(data: Path, runs: int) -> tuple[float, float]:
    with tensorboard_server(data / "runs") as server:
        server.wait_until(lambda: tensorboard_serves_corpus(http, server.url, runs))
        return time.perf_counter() - server.at, server.peak_mb()


def events(data: Path, scale: float) -> None:
    runs = SEEDS * max(1, round(1000 * scale / SEEDS))
    write_corpus(data / "runs", runs, EVENTS)
    os.sync()
    # In turns, because a machine's speed drifts.
    rounds = [
        (first_reading_by_rlboard(data, runs), first_reading_by_tensorboard(data, runs))
        for _ in range(ROUNDS)
    ]
    title = f"{runs * ROWS * len(KEYS):,} events in {runs:,} folders"
    print_heading(title, "rlboard", "TensorBoard", "rlboard / TensorBoard", "target")
    for place, (name, target) in enumerate(
        [("first reading, s", "at most 2"), ("peak memory, MB", "under 1")]
    ):
        ours, theirs = (statistics.median(each[place] for each in side) for side in zip(*rounds, strict=True))
        print(f"| {name} | {ours:,.1f} | {theirs:,.1f} | {ours / theirs:.2f} | {target} |", flush=True)


def processor_seconds_to_start(data: Path, rows: int) -> float:
    """With no cache, and with the time of helpers that have ended."""
    shutil.rmtree(data / "cache", ignore_errors=True)
    with rlboard_server(data, "--workers=0") as server:
        used = sum(sum(process.cpu_times()[:4]) for process in server.family())
        assert has_whole_curve(server, "long", rows)
    return float(used)


def csv(folder: Path, scale: float) -> None:
    """A row's cost is what a long file adds to the start of a server with a short one."""
    few, many = 100, 100 + round(2_000_000 * scale)
    cases = {(name, rows): folder / f"{name}-{rows}" for name in (CSV, JSONL) for rows in (few, many)}
    for (name, rows), data in cases.items():
        write_long_run(data / "runs" / "long", name, rows)
    os.sync()
    rounds = [
        {case: processor_seconds_to_start(data, case[1]) for case, data in cases.items()}
        for _ in range(ROUNDS)
    ]
    csv_row, jsonl_row = (
        1e6 * statistics.median(each[name, many] - each[name, few] for each in rounds) / (many - few)
        for name in (CSV, JSONL)
    )
    print_heading(f"{many - few:,} rows of {len(KEYS)} metrics", "CSV", "JSONL", "CSV / JSONL", "target")
    ratio = csv_row / jsonl_row
    print(f"| processor time of a row, µs | {csv_row:.2f} | {jsonl_row:.2f} | {ratio:.2f} | at most 3 |")


def waits_during_arrival(server: Started, arriving: Path, runs: Path, rows: int) -> list[float]:
    """Some request is nearly always open, so no pause of the server goes unseen."""
    waits = []

    def timed_get(path: str) -> httpx.Response:
        started = time.perf_counter()
        response = http.get(server.url + path)
        waits.append(time.perf_counter() - started)
        return response

    def is_read() -> bool:
        for path in OTHER_REQUESTS:
            timed_get(path).raise_for_status()
        # A request for the new run itself waits for it, since it could otherwise only say that there is none.
        listed = timed_get("/api/v1/runs").json()["runs"]
        return any(run["step"] == rows * STEPS_PER_ROW for run in listed if run["id"] == arriving.name)

    # The first answers load templates and modules.
    is_read()
    waits.clear()
    arriving.rename(runs / arriving.name)
    wait_until(is_read, pause=0.005)
    # What follows the reading, such as saving the cache, counts too.
    end = time.monotonic() + 2
    wait_until(lambda: is_read() and time.monotonic() > end, pause=0.005)
    assert has_whole_curve(server, arriving.name, rows)
    return waits


def arrival(folder: Path, scale: float) -> None:
    rows = max(1, round(2_000_000 * scale))
    print_heading(f"{rows:,} rows arrive", "requests", "median, s", "slowest, s", "target")
    for name in (JSONL, CSV):
        data = folder / name
        write_corpus(data / "runs", 20, JSONL)
        write_long_run(data / "long", name, rows)
        os.sync()
        with rlboard_server(data, "--workers=0") as server:
            waits = waits_during_arrival(server, data / "long", data / "runs", rows)
        print(
            f"| {name} | {len(waits):,} | {statistics.median(waits):.3f} | {max(waits):.3f} | under 0.2 |",
            flush=True,
        )


PARTS: dict[str, Callable[[Path, float], None]] = {"events": events, "csv": csv, "arrival": arrival}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("parts", nargs="*", help="all of them, if none is named")
    parser.add_argument("--scale", type=float, default=1, help="the share of the full sizes, for a quick try")
    options = parser.parse_args()
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"there is no part named {min(unknown)}")
    for part in options.parts or PARTS:
        with tempfile.TemporaryDirectory() as folder:
            PARTS[part](Path(folder), options.scale)


if __name__ == "__main__":
    main()
