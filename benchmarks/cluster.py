"""What gives out first as a cluster grows: the cost of scheduling a job, and following many live runs.

The part on Ray needs the right to make a network namespace, which keeps Ray from contacting the outside.

It queues 100 runs of one step for one slot, beside training them in a loop. Four supervisors then train 1,000
such runs while PostgreSQL is crashed twice. Last, simulated writers each append a row a second for 20 s, with
one overview open, and the delay is from the write until the point comes down `/events`.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from unittest import mock

import httpx
import psutil

import rlboard
from corpus import as_jsonl, make_rows
from rlboard.app.db import jobs
from rlboard.app.db.location import VARIABLE, open_for
from rlboard.processes.identity import ProcessId
from rlboard.rundir.layout import DataFolder
from rlboard.rundir.metrics import MetricsWriter
from rlboard.rundir.status import Status, read_status, write_status
from serving import rlboard_server, wait_until

sys.path.append(str(Path(__file__).parents[1] / "tests" / "support"))
from clusters import loopback_only
from harness import train_here
from postgres import Postgres

# As little as a run can do.
EMPTY = {"env": "CartPole-v1", "algorithm": "ppo", "steps": 1, "preset": False}
EMPTY |= {"params": {"net_arch": [1]}, "evaluation": {"every": 0, "test_episodes": 0}}
GOAL_SECONDS = 2.0


def cpu_seconds(process: psutil.Process) -> float:
    return sum(process.cpu_times()[:2])


def has_ended(data: Path, runs: list[dict]) -> bool:
    """Read from the files, and the last first, so that asking costs the service nothing."""
    statuses = (read_status(data / "runs" / run["id"]) for run in reversed(runs))
    return all(status and status.state == "finished" for status in statuses)


def without_scheduler(count: int) -> float:
    with tempfile.TemporaryDirectory() as scratch:
        train_here(Path(scratch), EMPTY)
        started = time.perf_counter()
        for _ in range(count):
            train_here(Path(scratch), EMPTY)
        return (time.perf_counter() - started) / count


def through(executor: str, count: int) -> tuple[float, float]:
    """For each job on one slot: seconds by the clock, and of the supervisor's processor."""
    options = ("--workers=1", f"--executor={executor}")
    with tempfile.TemporaryDirectory() as scratch, rlboard_server(Path(scratch), *options) as server:
        client, data = rlboard.Client(server.url), Path(scratch)
        client.wait(client.submit(EMPTY, seeds=[0, 1, 2]))
        [supervisor] = [each for each in server.family() if "--until-stdin-closes" in each.cmdline()]
        runs = client.submit(EMPTY, seeds=list(range(count + 1)))
        wait_until(lambda: has_ended(data, runs[:1]))
        started, used = time.perf_counter(), cpu_seconds(supervisor)
        wait_until(lambda: has_ended(data, runs))
        return (time.perf_counter() - started) / count, (cpu_seconds(supervisor) - used) / count


@contextmanager
def on_postgres() -> Iterator[Postgres]:
    with Postgres() as postgres, mock.patch.dict(os.environ, {VARIABLE: postgres.new_database()}):
        yield postgres


def scheduling(count: int) -> None:
    alone = without_scheduler(count)
    print("| executor | database | ms a job | more than alone | times alone | the supervisor's CPU, ms |")
    print("|---" * 6 + f"|\n| none: in one process | | {alone * 1000:.0f} | | | |")
    for executor in ("local", "ray"):
        for database in ("SQLite", "PostgreSQL"):
            with ExitStack() as stack:
                if executor == "ray":
                    stack.enter_context(mock.patch.dict(os.environ, stack.enter_context(loopback_only())))
                if database == "PostgreSQL":
                    stack.enter_context(on_postgres())
                seconds, cpu = through(executor, count)
            times = f"{seconds * 1000:.0f} | {(seconds - alone) * 1000:.0f} | {seconds / alone:.1f}"
            print(f"| {executor} | {database} | {times} | {cpu * 1000:.1f} |", flush=True)


def claims(count: int) -> None:
    """With real workers, as the tests do with ones that train nothing."""
    with ExitStack() as stack:
        data, postgres = (
            Path(stack.enter_context(tempfile.TemporaryDirectory())),
            stack.enter_context(on_postgres()),
        )
        server = stack.enter_context(rlboard_server(data, "--workers=0"))
        command = [
            sys.executable,
            "-m",
            "rlboard",
            "worker",
            "--workers=1",
            f"--data={data}",
            "--log-level=warning",
        ]
        for _ in range(4):
            stack.callback(stack.enter_context(subprocess.Popen(command)).terminate)
        runs = rlboard.Client(server.url, timeout=300).submit(EMPTY, seeds=list(range(count)))
        for share in (0.3, 0.6):
            wait_until(lambda share=share: has_ended(data, [runs[int(share * count)]]))
            postgres.crash()
            time.sleep(3)
            postgres.start()
        wait_until(lambda: has_ended(data, runs), pause=0.5)
        with open_for(DataFolder(data)).connect() as connection:
            wait_until(lambda: not jobs.running(connection))
        logs = [(data / "runs" / run["id"] / "worker.log").read_text() for run in runs]
    starts = Counter(log.count("training ppo") for log in logs)
    print(
        f"Of {count:,} jobs on four supervisors, through two crashes of PostgreSQL, {starts[1]:,} ran once."
    )
    if starts[1] != count:
        raise SystemExit(f"by the times that they were started: {dict(starts)}")


def write_live(folders: list[Path], seconds: float, sent: dict[tuple[str, int], float]) -> None:
    """One row a second to each, spread evenly."""
    with ExitStack() as stack:
        writers = [stack.enter_context(closing(MetricsWriter(folder))) for folder in folders]
        started = time.perf_counter()
        for second in range(int(seconds)):
            row = make_rows(0, 1000 + second, 1)[0]
            step = row.pop("step")
            for place, (folder, writer) in enumerate(zip(folders, writers, strict=True)):
                time.sleep(max(0, started + second + place / len(folders) - time.perf_counter()))
                sent[folder.name, step] = time.perf_counter()
                writer.write(step, row)


def listen(url: str, seen: dict[tuple[str, int], float]) -> None:
    with httpx.stream("GET", url, timeout=None) as stream:
        for line in stream.iter_lines():
            if line.startswith("data:") and '"series"' in line:
                event = json.loads(line[5:])
                for step in event["series"].get("eval_return", {"step": ()})["step"]:
                    seen.setdefault((event["run"], step), time.perf_counter())


def follow(writers: int, seconds: float) -> tuple[list[float], float]:
    """Each row's delay until it comes down `/events`, and the server's share of a core."""
    with tempfile.TemporaryDirectory() as scratch:
        folders, history = (
            [Path(scratch, "runs", f"run-{n}") for n in range(writers)],
            as_jsonl(make_rows(0, 1, 999)),
        )
        for number, folder in enumerate(folders):
            folder.mkdir(parents=True)
            config = {"format_version": 1, "versions": {}, "env": "Live-v0", "seed": number % 5}
            (folder / "config.json").write_text(json.dumps(config | {"params": {"variant": number // 5}}))
            (folder / "metrics.jsonl").write_bytes(history)
            write_status(folder, Status("running", worker=ProcessId("another-node", 1, 0)))
        sent: dict[tuple[str, int], float] = {}
        seen: dict[tuple[str, int], float] = {}
        with rlboard_server(Path(scratch), "--workers=0") as server:
            for path, into in (("/api/v1/events", seen), ("/live?url=/", {})):
                threading.Thread(target=listen, args=(server.url + path, into), daemon=True).start()
            time.sleep(2)
            used = cpu_seconds(process := psutil.Process(server.pid))
            write_live(folders, seconds, sent)
            share = (cpu_seconds(process) - used) / seconds
            deadline = time.monotonic() + 30
            wait_until(lambda: len(seen) >= len(sent) or time.monotonic() > deadline)
    return sorted(seen.get(key, float("inf")) - at for key, at in sent.items()), share


def following(sizes: list[int], seconds: float) -> None:
    print(
        "| live writers | median, s | 99% | longest | times the first row's median | server's CPU |\n"
        + "|---" * 6
        + "|"
    )
    medians, missed = [], False
    for writers in sizes:
        delays, share = follow(writers, seconds)
        medians.append(statistics.median(delays))
        cells = f"{medians[-1]:.2f} | {delays[len(delays) * 99 // 100]:.2f} | {delays[-1]:.2f}"
        print(f"| {writers:,} | {cells} | {medians[-1] / medians[0]:.1f} | {share:.0%} |", flush=True)
        missed |= writers <= 500 and delays[-1] > GOAL_SECONDS
    if missed:
        raise SystemExit(f"with 500 writers or fewer, a point took over {GOAL_SECONDS:g} s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=("scheduling", "claims", "following"))
    parser.add_argument("--writers", type=int, nargs="+", default=[20, 500, 1000])
    options = parser.parse_args()
    if options.only in (None, "scheduling"):
        scheduling(100)
    if options.only in (None, "claims"):
        claims(1000)
    if options.only in (None, "following"):
        following(options.writers, 20)


if __name__ == "__main__":
    main()
