"""Kills and freezes workers, supervisors and the server at random, while runs train and clients download.

It signals only processes of the servers that it started. The seed settles which faults come, and how far into
the training; the clock settles the rest.
"""

import argparse
import json
import os
import random
import signal
import socket
import sqlite3
import statistics
import subprocess
import sys
import tempfile
import threading
import time
import uuid
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

import httpx
import psutil

import rlboard
from rlboard.rundir.status import status_or_none
from serving import wait_until

REPLAY = {"net_arch": [32, 32], "batch_size": 64, "buffer_size": 5000}
SPECS: list[dict[str, Any]] = [
    {"env": "CartPole-v1", "algorithm": "ppo", "steps": 200_000},
    {"env": "Pendulum-v1", "algorithm": "sac", "steps": 25_000, "params": REPLAY},
    {"env": "Acrobot-v1", "algorithm": "dqn", "steps": 40_000, "params": REPLAY},
    {"env": "rlboard/GoNogo-v0", "algorithm": "a2c", "model": "gru", "steps": 100_000},
    {"env": "rlboard/Tennis-v0", "algorithm": "td3", "steps": 25_000, "params": REPLAY},
    {"env": "MountainCarContinuous-v0", "algorithm": "ddpg", "steps": 30_000, "params": REPLAY},
]
EVALUATION = {"episodes": 1, "validation_episodes": 1, "test_episodes": 1}
VICTIMS = {"worker": 6, "supervisor": 2, "server": 2}


class Service:
    """A server on one port, which can be started again."""

    def __init__(self, data: Path, retries: int) -> None:
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        self.data, self.url, self._mark = data, f"http://127.0.0.1:{port}", uuid.uuid4().hex
        self._command = [sys.executable, "-m", "rlboard", "serve", f"--data={data}", f"--port={port}"]
        self._command += ["--workers=2", f"--retries={retries}"]
        self.api = httpx.Client(base_url=f"{self.url}/api/v1", timeout=60, trust_env=False)
        self.start()

    def start(self) -> None:
        environment = {name: value for name, value in os.environ.items() if not name.startswith("RLBOARD_")}
        with (self.data / "log").open("a") as log:
            self.server = subprocess.Popen(self._command, stderr=log, env=environment | {"SOAK": self._mark})

    def processes(self) -> list[psutil.Process]:
        """By a mark in their environment, which also finds those whose parents are gone."""
        found = psutil.process_iter(["environ", "status"])
        ours = (each for each in found if (each.info["environ"] or {}).get("SOAK") == self._mark)
        return [each for each in ours if each.info["status"] != psutil.STATUS_ZOMBIE]

    def folders(self) -> list[Path]:
        return sorted(self.data.glob("runs/[!.]*"))

    def find(self, victim: str) -> list[psutil.Process]:
        if victim == "server":
            return [psutil.Process(self.server.pid)]
        if victim == "supervisor":
            return [each for each in psutil.Process(self.server.pid).children() if "worker" in each.cmdline()]
        named = {
            status.worker.pid for each in self.folders() if (status := status_or_none(each)) and status.worker
        }
        return [each for each in self.processes() if each.pid in named] if named else []

    def steps_done(self) -> dict[Path, int]:
        done = {}
        for folder in self.folders():
            with suppress(OSError, ValueError, IndexError), (folder / "metrics.jsonl").open("rb") as file:
                file.seek(max(0, file.seek(0, os.SEEK_END) - 2000))
                done[folder] = json.loads(file.read().split(b"\n")[-2])["step"]
        return done

    def submit(self, spec: dict[str, Any]) -> str:
        """Until it is acknowledged, as a careful client would."""
        headers, answers = {"Idempotency-Key": uuid.uuid4().hex}, []

        def acknowledged() -> bool:
            answers.append(self.api.post("/runs", json=spec, headers=headers))
            assert answers[-1].status_code in (201, 503), answers[-1].text
            return answers[-1].is_success

        wait_until(acknowledged, pause=0.2)
        return answers[-1].json()["runs"][0]["id"]

    def stop(self) -> list[str]:
        """Returns the processes that were left."""
        self.server.send_signal(signal.SIGCONT)
        self.server.terminate()
        self.server.wait()
        with suppress(TimeoutError):
            wait_until(lambda: not self.processes(), seconds=15, pause=0.2)
        left = []
        for process in self.processes():
            with suppress(psutil.NoSuchProcess):
                left.append(" ".join(process.cmdline()))
                process.kill()
        return left


def time_recovery(service: Service, kills: int) -> None:
    client, noticed, resumed = rlboard.Client(service.url, token=""), [], []
    run = service.submit(SPECS[0] | {"steps": 10**9})
    for _ in range(kills):
        wait_until(lambda: client.run(run)["pid"])
        time.sleep(1.5)
        before, started = client.run(run), time.perf_counter()
        os.kill(before["pid"], signal.SIGKILL)
        wait_until(lambda: client.run(run)["pid"] != before["pid"], pause=0.002)  # noqa: B023
        noticed.append(time.perf_counter() - started)
        wait_until(lambda: len(client.run(run)["events"]) > len(before["events"]), pause=0.01)  # noqa: B023
        resumed.append(time.perf_counter() - started)
    client.delete(client.wait(client.cancel(run)))
    for what, seconds in (("shows", noticed), ("is made good", resumed)):
        print(f"a SIGKILL {what} in {statistics.median(seconds):.3f} s, and at most {max(seconds):.3f} s")


def download(service: Service, stopping: threading.Event, seed: int) -> Counter[str]:
    chance, counts = random.Random(seed), Counter[str]()
    with tempfile.NamedTemporaryFile() as file:
        while not stopping.wait(0.1):
            folders = service.folders()
            training = [
                each for each in folders if (status := status_or_none(each)) and status.state == "running"
            ]
            if not folders:
                continue
            run, which = chance.choice(training or folders).name, chance.choice(["best", "latest"])
            try:
                response = service.api.get(f"/runs/{run}/checkpoints/{which}")
            except httpx.TransportError:
                counts["met no server"] += 1
                continue
            if response.status_code == 200:
                Path(file.name).write_bytes(response.content)
                assert rlboard.load_policy(file.name).step == int(response.headers["x-step"])
                counts["loaded"] += 1
            else:
                assert response.status_code == 503 or "has no checkpoints" in response.text, response.text
                counts["came too early"] += 1
    return counts


def strike(
    service: Service, victim: str, number: signal.Signals, chance: random.Random
) -> threading.Timer | None:
    """A frozen server is always woken, since nothing watches it. Half of the others never are."""
    pause, is_woken, draw = chance.uniform(0.2, 6), chance.random() < 0.5, chance.random()
    struck: list[psutil.Process] = []

    def hit() -> bool:
        with suppress(psutil.NoSuchProcess):
            if found := service.find(victim):
                (process := found[int(draw * len(found))]).send_signal(number)
                struck.append(process)
        return bool(struck)

    wait_until(hit, seconds=120, pause=0.05)
    if number == signal.SIGKILL:
        if victim == "server":
            service.server.wait()
            service.start()
        return None

    def wake() -> None:
        with suppress(psutil.NoSuchProcess):
            struck[0].resume()

    timer = threading.Timer(pause, wake if is_woken or victim == "server" else lambda: None)
    timer.start()
    return timer


def torment(service: Service, faults: int, progress: Callable[[], float], seed: int) -> Counter[str]:
    chance, counts, timers = random.Random(seed), Counter[str](), []
    for share in sorted(chance.uniform(0, 0.85) for _ in range(faults)):
        wait_until(lambda: progress() >= share, pause=0.05)  # noqa: B023
        time.sleep(chance.uniform(0, 0.3))
        [victim] = chance.choices(list(VICTIMS), list(VICTIMS.values()))
        number = chance.choice([signal.SIGKILL, signal.SIGSTOP])
        timers.append(strike(service, victim, number, chance))
        counts[f"{victim} {number.name}"] += 1
    for timer in filter(None, timers):
        timer.join()
    return counts


def outcome(folder: Path) -> tuple[Any, ...]:
    rows = [json.loads(line) for line in (folder / "metrics.jsonl").read_text().splitlines()]
    timeless = [
        {key: value for key, value in row.items() if "second" not in key and key != "time"} for row in rows
    ]
    return timeless, *(
        (folder / f"checkpoints/{each}.safetensors").read_bytes() for each in ("best", "latest")
    )


def faults_of(folder: Path, alone: Path, jobs: list[str]) -> list[str]:
    status, faults = status_or_none(folder), []
    if not status or status.state != "finished" or jobs != ["finished"]:
        return [f"its status is {status}, and its jobs are {jobs}"]
    for path in folder.glob("**/metrics.jsonl"):
        steps = [json.loads(line)["step"] for line in path.read_text().split("\n")[:-1]]
        if steps != sorted(set(steps)):
            faults.append(f"the steps in {path} do not only rise")
    if (folder / "worker.log").read_text().count("Z finished\n") > 1:
        faults.append("it finished more than once")
    if outcome(folder) != outcome(alone):
        faults.append("its metrics or weights are not those of a run that was left alone")
    return faults


def soak(service: Service, options: argparse.Namespace) -> dict[str, str]:
    """Returns each acknowledged run, with its twin that was left alone."""
    client = rlboard.Client(service.url, token="")
    specs = [
        each | {"steps": int(each["steps"] * options.length), "evaluation": EVALUATION} for each in SPECS
    ]
    alone = [service.submit(spec) for spec in specs[: options.runs]]
    client.wait(alone)
    if options.timed_kills:
        time_recovery(service, options.timed_kills)
    kinds = [number % len(specs) for number in range(options.runs)]
    before, total = sum(service.steps_done().values()), sum(specs[kind]["steps"] for kind in kinds)

    def submit_slowly(kind: int) -> str:
        time.sleep(0.5)
        return service.submit(specs[kind])

    def progress() -> float:
        return (sum(service.steps_done().values()) - before) / total

    stopping = threading.Event()
    with ThreadPoolExecutor(2) as readers, ThreadPoolExecutor(1) as submitters:
        downloads = [readers.submit(download, service, stopping, seed) for seed in (1, 2)]
        try:
            submitted = submitters.map(submit_slowly, kinds)
            print("faults:", dict(sorted(torment(service, options.faults, progress, options.seed).items())))
            runs = list(submitted)
            wait_until(lambda: service.api.get("/runs").is_success)
            ended = client.wait(runs, timeout=600)
        finally:
            stopping.set()
    print("downloads:", dict(sum((each.result() for each in downloads), Counter())))
    recoveries = [len(run["events"]) for run in ended]
    print(f"{len(runs)} runs were resumed {sum(recoveries)} times, and one of them {max(recoveries)} times")
    others = [run for run in client.runs() if run["id"] not in alone + runs]
    # A server that is killed in the middle of a submission may leave its folder, which is never trained.
    assert all((run["state"], run["step"]) == ("paused", 0) for run in others), others
    return {run: alone[kind] for run, kind in zip(runs, kinds, strict=True)}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=50)
    parser.add_argument("--faults", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--length", type=float, default=1, help="scales each run's steps")
    parser.add_argument("--retries", type=int, default=25, help="the server's; it is meant to give up sooner")
    parser.add_argument("--timed-kills", type=int, default=10)
    parser.add_argument("--data", type=Path, help="an empty folder to use and keep")
    options, started = parser.parse_args(), time.monotonic()
    with tempfile.TemporaryDirectory() as temporary:
        (data := options.data or Path(temporary)).mkdir(exist_ok=True)
        service = Service(data, options.retries)
        try:
            twins = soak(service, options)
        finally:
            faults = [f"a process was left: {each}" for each in service.stop()]
        with closing(sqlite3.connect(data / "rlboard.db")) as database:
            for run, twin in twins.items():
                jobs = [
                    state for (state,) in database.execute("SELECT state FROM jobs WHERE run_id = ?", [run])
                ]
                faults += [
                    f"{run}: {each}" for each in faults_of(data / "runs" / run, data / "runs" / twin, jobs)
                ]
        if "Traceback" in (log := (data / "log").read_text()):
            faults.append(log[log.index("Traceback") :][:3000])
    print("\n".join(faults) or f"all is well, after {time.monotonic() - started:.0f} s")
    return int(bool(faults))


if __name__ == "__main__":
    sys.exit(main())
