"""What it costs to refuse input that is just past each limit, and to send the largest exports.

    python benchmarks/limits.py [--only WORD] [--by-processor]

Exits with 1 if a refusal is missing, does not name its limit or takes over a second, if anything takes over
1 GB, or if /aggregate grows faster than the number of environments. Processor time and memory are those of
the server with its children, or for a spec's file those of `rlboard submit`, start-up included.

A watched file waits to be noticed, so it is judged by processor time. One that is not refused, but read up to
its limit, may take as long as that reading does.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import httpx
import numpy as np
import psutil

from serving import Started, rlboard_server, wait_until

MOST_SECONDS, MOST_MB = 1.0, 1000
API = "/api/v1"
RUN = {"env": "CartPole-v1", "algorithm": "ppo"}
LONG_RUN_ROWS = 2_000_000
READ_UP_TO_THE_LIMIT = ("watched: keys", "watched: settings", "watched: runs in a table")


class Case(NamedTuple):
    name: str
    limit: str
    """As the refusal has to name it, with no commas."""
    path: str
    body: Any = None
    status: int = 422
    method: str = ""
    headers: dict[str, str] | None = None


class Cost(NamedTuple):
    wall: float
    processor: float
    megabytes: float


def names(count: int) -> list[str]:
    return [f"n{number}" for number in range(count)]


def submission(name: str, limit: object, /, **fields: Any) -> Case:
    return Case(name, str(limit), f"{API}/runs", RUN | fields)


def sweep(name: str, limit: int, method: str, **fields: Any) -> Case:
    body = {"method": method, "base": RUN, "space": {"gamma": {"uniform": [0.9, 1]}}} | fields
    return Case(name, str(limit), f"{API}/sweeps", body)


def requests_past_limits(run_id: str) -> Iterator[Case]:
    yield Case("body", "1 MB", f"{API}/runs", RUN | {"name": "x" * (1 << 20)}, 413)
    yield submission("weights", 50_000_000, params={"net_arch": [4096, 4096, 4096, 4096]})
    yield submission("buffer", "8000 MB", steps=10**6, params={"n_steps": 558_100, "n_envs": 256})
    yield submission("seeds", 1000, seeds=list(range(1001)))
    yield submission("seed", 2**32 - 1, seed=2**32)
    yield submission("steps", 10**12, steps=10**12 + 1)
    yield submission("stages", 1000, schedule=[{"step": 1 + n, "params": {"gamma": 1}} for n in range(1001)])
    yield submission("episodes", 10_000, evaluation={"episodes": 10_001})
    yield submission("layers", 8, params={"net_arch": [8] * 9})
    yield submission("width", 4096, params={"net_arch": [4097]})
    yield submission("name", 200, name="x" * 201)
    yield submission("tags", 50, tags=names(51))
    yield submission("a tag", 100, tags=["x" * 101])
    yield submission("env_kwargs: depth", "6 deep", env_kwargs={"a": [[[[[[0]]]]]]})
    yield submission("env_kwargs: text", 1000, env_kwargs={"a": "x" * 1001})
    yield submission("env_kwargs: key", 100, env_kwargs={"x" * 101: 0})
    yield submission("cpus", 256, resources={"cpus": 257})
    yield submission("env_seconds", 86_400, resources={"env_seconds": 86_401})
    yield Case("Idempotency-Key", "255", f"{API}/runs", RUN, headers={"Idempotency-Key": "x" * 256})
    yield Case("notes", "20000", f"{API}/runs/{run_id}", {"notes": "x" * 20_001}, method="PATCH")
    grid = {"n_epochs": {"int_uniform": [1, 77]}, "n_envs": {"int_uniform": [1, 13]}}
    yield sweep("runs in a grid", 1000, "grid", space=grid)
    yield sweep("trials by seeds", 1000, "random", trials=143, base=RUN | {"seeds": list(range(7))})
    yield sweep("trials", 1000, "random", trials=1001)
    yield sweep("choices", 1000, "random", space={"n_steps": list(range(1, 1002))})
    yield sweep("parameters of a sweep", 20, "random", space={name: [0, 1] for name in names(21)})
    yield sweep("population", 64, "pbt", population=65)
    yield Case("confirm: top", "20", f"{API}/confirm", {"env": "Curves-v0", "top": 21})
    yield Case("confirm: seeds", "50", f"{API}/confirm", {"env": "Curves-v0", "seeds": 51})
    yield Case("bulk", "1000", f"{API}/runs/bulk", {"action": "cancel", "runs": names(1001)})
    yield Case("code versions", "1000", f"{API}/code/merge", {"env": "Curves-v0", "versions": names(1001)})
    yield Case("SQL: length", "50000", f"{API}/sql", {"query": "SELECT 1".ljust(50_001)})
    yield Case("curves: ids", "200", f"{API}/curves?runs={','.join(names(201))}")
    yield Case("curves: points", "10000", f"{API}/curves?points=10001")
    yield Case("columns", "100", f"{API}/runs?format=csv&columns={','.join(names(101))}")
    yield Case("conditions", "50", f"{API}/runs?" + "where=seed>0&" * 51)
    yield Case("a condition", "2000", f"{API}/runs?where=seed>{'0' * 1996}")
    yield Case("runs in a page", "1000", f"{API}/runs?limit=1001")
    yield Case("sweeps in a page", "1000", f"{API}/sweeps?limit=1001")
    yield Case("offset", str(10**9), f"{API}/runs?offset={10**9 + 1}")
    yield Case("leaderboard's rows", "100000", f"{API}/leaderboard?limit=100001")
    yield Case("window", "1000000", f"{API}/leaderboard?score=window&window=1000001")
    yield Case("budget", str(2**53), f"{API}/leaderboard?budget={2**53 + 1}")
    yield Case("log's tail", str(8 << 20), f"{API}/runs/{run_id}/logs?tail={(8 << 20) + 1}")
    yield Case("runs compared", "50", f"/compare?runs={','.join(names(51))}")
    yield Case("overview's picks", "190", "/?" + "&".join(f"draw={name}" for name in names(191)))
    yield Case("URLs of a live page", "64", "/live?" + "url=/&" * 65)


def files_past_limits() -> Iterator[tuple[str, str, str]]:
    """Each one's name, limit and text."""
    yield "bytes.json", "1024 kB", "{}".ljust((1 << 20) + 1)
    yield "bytes.yaml", "256 kB", "a: 0".ljust((256 << 10) + 1)
    zeros = f"[{','.join('0' * 99_999)}]"
    yield "values.json", "100000 values", f'{{"a": {zeros}}}'
    yield "values.toml", "100000 values", f"a = {zeros}"
    yield "values.yaml", "100000 values", f"a: {zeros}"
    levels = (f"a{n + 1}: &a{n + 1} [{', '.join([f'*a{n}'] * 9)}]" for n in range(9))
    yield "aliases.yaml", "100000 values", "\n".join(["a0: &a0 0", *levels])
    yield "characters.json", "5000000 characters", json.dumps({"x" * 20_000: dict.fromkeys(names(250), 0)})


def watched_past_limits() -> Iterator[tuple[str, str, str, str]]:
    """Each one's name, limit, file and text."""
    row = {"step": 1, "eval_return": 1}
    yield "line", "16 MB", "metrics.jsonl", json.dumps(row | {"a": "x" * (16 << 20)}) + "\n"
    deep = '{"a":' * 33 + "1" + "}" * 33
    yield "nesting", "32 deep", "metrics.jsonl", f'{{"step": 1, "eval_return": 1, "a": {deep}}}\n'
    yield "keys", "20000", "metrics.jsonl", json.dumps(row | dict.fromkeys(names(20_000), 1)) + "\n"
    yield "JSON configuration", "4096 kB", "config.json", "{}".ljust((4 << 20) + 1)
    yield "YAML configuration", "256 kB", "config.yaml", "a: 0".ljust((256 << 10) + 1)
    yield "settings", "100000 values", "config.json", json.dumps({name: [0] for name in names(50_001)})
    rows = (f"{seed},{step},1\n" for seed in range(5001) for step in (1, 2))
    yield "runs in a table", "5000", "results.csv", "".join(["seed,step,eval_return\n", *rows])


def write_run(folder: Path, env: str, algorithm: str, seed: int, rows: int) -> None:
    folder.mkdir(parents=True)
    (folder / "config.json").write_text(json.dumps({"env": env, "algorithm": algorithm, "seed": seed}))
    returns = np.random.default_rng(list(folder.name.encode())).normal(100, 20, rows).tolist()
    with (folder / "metrics.jsonl").open("w") as file:
        file.writelines(f'{{"step":{step},"eval_return":{each}}}\n' for step, each in enumerate(returns, 1))


def write_runs(folder: Path) -> None:
    write_run(folder / "long", "Long-v0", "ppo", 0, LONG_RUN_ROWS)
    for seed in range(200):
        write_run(folder / f"curve-{seed}", "Curves-v0", "ppo", seed, 10_000)
    for number, algorithm, seed in np.ndindex(100, 3, 5):
        run = folder / f"suite-{number}-{algorithm}-{seed}"
        write_run(run, f"Suite{number}-v0", ("ppo", "dqn", "a2c")[algorithm], seed, 20)


@dataclass
class Bench:
    server: Started
    http: httpx.Client
    only: str
    by_processor: bool
    failed: list[str] = field(default_factory=list)

    def processor_seconds(self) -> float:
        seconds = 0.0
        for process in self.server.family():
            with suppress(psutil.Error):
                seconds += sum(process.cpu_times()[:4])
        return seconds

    def measure(self, act: Callable[[], Any]) -> tuple[Any, Cost]:
        for process in self.server.family():
            with suppress(OSError):
                # This starts its highest resident memory anew.
                Path(f"/proc/{process.pid}/clear_refs").write_text("5")
        used, started = self.processor_seconds(), time.perf_counter()
        result = act()
        wall, processor = time.perf_counter() - started, self.processor_seconds() - used
        return result, Cost(wall, processor, Started(self.server.url, self.server.pid, started).peak_mb())

    def seconds(self, cost: Cost) -> float:
        return cost.processor if self.by_processor else cost.wall

    def report(self, name: str, cost: Cost, fault: str = "") -> None:
        fault = fault or ("over 1 GB" if cost.megabytes > MOST_MB else "")
        if fault:
            self.failed.append(name)
        figures = f"{cost.wall:8.3f}{cost.processor:13.2f}{cost.megabytes:9.0f}"
        print(f"{name:<44}{figures}  {fault and 'FAILED: ' + fault}", flush=True)

    def judge(self, name: str, limit: str, is_refused: bool, message: str, cost: Cost) -> None:
        fault = "over 1 s" if self.seconds(cost) > MOST_SECONDS and name not in READ_UP_TO_THE_LIMIT else ""
        if not is_refused or limit not in message.replace(",", "").partition(" got ")[0]:
            fault = f"no refusal that names the limit: {message[:200]}"
        self.report(f"{name} ({limit})", cost, fault)

    def refuse(self, case: Case) -> None:
        if self.only in case.name:
            method = case.method or ("GET" if case.body is None else "POST")
            send = partial(self.http.request, method, case.path, json=case.body, headers=case.headers)
            answer, cost = self.measure(send)
            self.judge(case.name, case.limit, answer.status_code == case.status, answer.text, cost)

    def refuse_file(self, path: Path, limit: str) -> None:
        command = [sys.executable, "-m", "rlboard", "submit", str(path), f"--url={self.server.url}"]
        started = time.perf_counter()
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
            assert process.stderr
            message = " ".join(process.stderr.read().split())
            _, status, usage = os.wait4(process.pid, 0)
        # Linux starts a child's highest memory at its parent's, so this errs on the high side.
        cost = Cost(time.perf_counter() - started, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 976.6)
        self.judge(f"file: {path.name}", limit, os.waitstatus_to_exitcode(status) == 2, message, cost)

    def download(self, name: str, path: str, least_rows: int = 0) -> Cost:
        def count_rows() -> int:
            with self.http.stream("GET", API + path) as answer:
                mark = b"\n" if "format=csv" in path else b","
                return sum(chunk.count(mark) for chunk in answer.raise_for_status().iter_bytes())

        rows, cost = self.measure(count_rows)
        self.report(name, cost, f"only {rows:,} rows" if rows < least_rows else "")
        return cost


def fill_streams(bench: Bench) -> None:
    with ExitStack() as streams:
        for _ in range(500):
            streams.enter_context(bench.http.stream("GET", f"{API}/events")).raise_for_status()
        bench.refuse(Case("streams", "500", f"{API}/events", status=429))


def fill_queue(bench: Bench) -> None:
    for first in range(0, 10_000, 1000):
        bench.http.post(f"{API}/runs", json=RUN | {"seeds": [*range(first, first + 1000)]}).raise_for_status()
    bench.refuse(Case("queue", "10000", f"{API}/runs", RUN, 429))


def fill_sql_queue(bench: Bench) -> None:
    """Of eleven queries that take two seconds each, the first to be answered is the one too many."""
    send = partial(bench.http.post, f"{API}/sql?env=Long-v0", json={"query": "SELECT sleep_ms(2000)"})
    with ThreadPoolExecutor(11) as pool:
        answer, cost = bench.measure(
            lambda: next(as_completed([pool.submit(send) for _ in range(11)])).result()
        )
    bench.judge("SQL: waiting", "limit is 8", answer.status_code == 429, answer.text, cost)


def watch_files(bench: Bench, watched: Path) -> None:
    def said() -> str:
        runs = bench.http.get(f"{API}/runs?no_env=true&limit=1").json()["runs"]
        skipped = bench.http.get(f"{API}/folders?format=csv").text
        return str([run["warnings"] for run in runs]) + skipped

    def arrive(made: Path, limit: str) -> str:
        made.rename(watched / made.name)
        with suppress(TimeoutError):
            wait_until(lambda: limit in said().replace(",", ""), seconds=60, pause=0.5)
        return said()

    for name, limit, filename, text in watched_past_limits():
        made = watched.with_name(name)
        made.mkdir()
        if filename.startswith("config"):
            (made / "metrics.jsonl").write_text('{"step": 1, "eval_return": 1}\n')
        (made / filename).write_text(text)
        message, cost = bench.measure(partial(arrive, made, limit))
        replace(bench, by_processor=True).judge(f"watched: {name}", limit, True, message, cost)
        shutil.rmtree(watched / name)
        wait_until(lambda: not bench.http.get(f"{API}/runs?no_env=true&limit=0").json()["total"], pause=0.5)


def time_exports(bench: Bench, run_id: str) -> None:
    for kind in ("json", "csv"):
        bench.download(f"2 million rows as {kind}", f"/runs/{run_id}/metrics?format={kind}", LONG_RUN_ROWS)
    curves = "/curves?env=Curves-v0&points=10000&format=csv"
    bench.download("200 curves of 10,000 points as csv", curves, 200 * 10_000)
    seconds = []
    for count in (10, 100):
        envs = "&".join(f"env=Suite{number}-v0" for number in range(count))
        seconds.append(
            bench.seconds(bench.download(f"/aggregate, {count} environments", f"/aggregate?{envs}"))
        )
    ratio = seconds[1] / max(seconds[0], 0.01)
    if ratio > 10:
        bench.failed.append("/aggregate")
    print(f"ten times the environments take {ratio:.1f} times as long{'  FAILED' * (ratio > 10)}")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument(
        "--only", default="", help="the cases with this in their name, such as file or export"
    )
    parser.add_argument("--by-processor", action="store_true", help="judge processor time, on a busy machine")
    options = parser.parse_args()
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        watched = folder / "watched"
        if options.only in "exports":
            write_runs(watched)
        else:
            write_run(watched / "long", "Long-v0", "ppo", 0, 10)
        server = stack.enter_context(rlboard_server(folder / "data", "--workers=0", f"--watch={watched}"))
        http = httpx.Client(base_url=server.url, timeout=600, limits=httpx.Limits(max_connections=None))
        bench = Bench(server, stack.enter_context(http), options.only, options.by_processor)
        run_id = http.get(f"{API}/runs?env=Long-v0").json()["runs"][0]["id"]
        # A server's first look at an environment starts a process, whatever the size of the run.
        http.get(f"{API}/envs").raise_for_status()

        print(f"{'input (limit)':<44}{'wall s':>8}{'processor s':>13}{'peak MB':>9}")
        for case in requests_past_limits(run_id):
            bench.refuse(case)
        for name, limit, text in files_past_limits():
            if options.only in f"file: {name}":
                (folder / name).write_text(text)
                bench.refuse_file(folder / name, limit)
        if options.only in "exports":
            time_exports(bench, run_id)
        if options.only in "watched":
            # On a server of its own, since among thousands of runs a new folder waits long to be noticed.
            (few := folder / "few").mkdir()
            with (
                rlboard_server(folder / "other-data", "--workers=0", f"--watch={few}") as other,
                httpx.Client(base_url=other.url, timeout=600) as other_http,
            ):
                watch_files(replace(bench, server=other, http=other_http), few)
        for name, fill in {
            "streams": fill_streams,
            "SQL: waiting": fill_sql_queue,
            "queue": fill_queue,
        }.items():
            if options.only in name:
                fill(bench)
    return 1 if bench.failed else 0


if __name__ == "__main__":
    sys.exit(main())
