"""Kills and freezes workers, supervisors and the server at random, while clients are at work.

They submit runs, sweeps and studies, tag, extend and delete them, and download weights.

It signals only processes of the servers that it started. The seed settles which faults come, and how far into
the training; the clock settles the rest.

Each run that stays must have the metrics and weights of a reference run that was left alone, every download
must load, and nothing else may be left in the folder or the database. A study must end with each of its seeds
trained and judged once. The tests run a short soak, and the manual's figure is from:

python benchmarks/soak.py --faults=1000 --runs=24 --length=0.3 --retries=100
"""

import argparse
import itertools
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
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import httpx
import psutil

import rlboard
from rlboard.rundir.edits import read_edits
from rlboard.rundir.status import ACTIVE_STATES, status_or_none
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
POPULATION: dict[str, Any] = {
    "method": "pbt",
    "population": 3,
    "burn_in": 0,
    "selection": "truncation",
    "space": {"learning_rate": {"log_uniform": [1e-4, 1e-2]}},
}
GRID: dict[str, Any] = {"method": "grid", "space": {"gamma": [0.9, 0.95, 0.99]}}
STUDY: dict[str, Any] = {
    "variants": {"usual": {}, "nearby": {"params": {"gamma": 0.985}}},
    "seeds": {"batch": 2, "max": 4},
}
FATES = ("kept", "extended", "deleted")
CLIENTS = 4
RUNS_FOR_A_SWEEP = 25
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
        self.doomed: set[str] = set()
        """The runs that a client has set out to delete."""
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

    def ask(self, method: str, path: str, body: Any = None, if_done: int | None = None) -> Any:
        """Until it is acknowledged, as a careful client would.

        `if_done` is the status for a request that was carried out before, when its answer was lost.
        """
        headers, tries, answers = {"Idempotency-Key": uuid.uuid4().hex}, itertools.count(), []

        def acknowledged() -> bool:
            is_repeat = next(tries) > 0
            answers.append(answer := self.api.request(method, path, json=body, headers=headers))
            is_done = answer.is_success or (is_repeat and answer.status_code == if_done)
            assert is_done or answer.status_code == 503, f"{method} {path}: {answer.text}"
            return is_done

        wait_until(acknowledged, pause=0.2)
        return answers[-1].json() if answers[-1].content else None

    def submit(self, spec: dict[str, Any]) -> str:
        return self.ask("POST", "/runs", spec)["runs"][0]["id"]

    def wait(self, run: str) -> None:
        wait_until(lambda: self.ask("GET", f"/runs/{run}")["state"] not in ACTIVE_STATES, 3600, pause=0.3)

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
            elif response.status_code == 404 and run in service.doomed:
                counts["came too late"] += 1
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


def faults_of(folder: Path, alone: Path, jobs: list[str], spells: int) -> list[str]:
    """A run that was extended has had two `spells` in the queue."""
    status, faults = status_or_none(folder), []
    if not status or status.state != "finished" or jobs != ["finished"] * spells:
        return [f"its status is {status}, and its jobs are {jobs}"]
    if read_edits(folder) != {"notes": folder.name}:
        faults.append("its notes are lost")
    for path in folder.glob("**/metrics.jsonl"):
        steps = [json.loads(line)["step"] for line in path.read_text().split("\n")[:-1]]
        if steps != sorted(set(steps)):
            faults.append(f"the steps in {path} do not only rise")
    if (folder / "worker.log").read_text().count("Z finished\n") > spells:
        faults.append("it finished more often than it was queued")
    if outcome(folder) != outcome(alone):
        faults.append("its metrics or weights are not those of a run that was left alone")
    return faults


@dataclass(frozen=True)
class Errand:
    """What one client does from a submission to its end. Equal ones must give equal weights."""

    kind: int
    """A place in `SPECS`."""
    fate: str
    """One of `FATES`, `population` or `study`."""

    @classmethod
    def numbered(cls, number: int) -> "Errand":
        if number % RUNS_FOR_A_SWEEP == 3:
            return cls(0, "population")
        if number % RUNS_FOR_A_SWEEP == 5:
            return cls(0, "study")
        return cls(number % len(SPECS), FATES[(number + number // len(SPECS)) % len(FATES)])

    def spec(self, length: float) -> dict[str, Any]:
        return SPECS[self.kind] | {"steps": int(SPECS[self.kind]["steps"] * length), "evaluation": EVALUATION}

    def steps(self, length: float) -> float:
        times = {"extended": 1.5, "population": POPULATION["population"], "study": 1}.get(self.fate, 1)
        return times * self.spec(length)["steps"]

    def carry_out(self, service: Service, length: float) -> list[str]:
        """Returns the runs that are to stay, once they have ended."""
        spec = self.spec(length)
        if self.fate == "population":
            sweep = POPULATION | {"base": spec, "interval": spec["steps"] // 4}
            runs = service.ask("POST", "/sweeps", sweep)["runs"]
        elif self.fate == "study":
            runs = see_study_through(service, spec | {"steps": spec["steps"] // 4})
        else:
            runs = [service.submit(spec)]
        for run in runs:
            service.ask("PATCH", f"/runs/{run}", {"notes": run})
            service.wait(run)
        if self.fate == "extended":
            service.ask("POST", f"/runs/{runs[0]}/extend", {"steps": spec["steps"] // 2})
            service.wait(runs[0])
        if self.fate == "deleted":
            service.doomed.update(runs)
            service.ask("DELETE", f"/runs/{runs[0]}", if_done=404)
            abandon_sweep(service, spec)
            return []
        return runs


def see_study_through(service: Service, spec: dict[str, Any]) -> list[str]:
    path = f"/studies/{service.ask('POST', '/studies', STUDY | {'base': spec})['id']}"
    wait_until(lambda: service.ask("GET", path)["state"] not in ACTIVE_STATES, 3600, pause=0.3)
    study = service.ask("GET", path)
    assert study["state"] == "finished", study
    return list(study["runs"])


def train_references(service: Service, runs: list[str]) -> list[str]:
    """Train each of a study's runs again, undisturbed. No two studies share their seeds."""
    fields = ("env", "algorithm", "steps", "seed", "params", "evaluation", "log_every", "name")
    configs = (json.loads((service.data / "runs" / run / "config.json").read_text()) for run in runs)
    references = [service.submit({field: config[field] for field in fields}) for config in configs]
    for reference in references:
        service.ask("PATCH", f"/runs/{reference}", {"notes": reference})
        service.wait(reference)
    return references


def abandon_sweep(service: Service, spec: dict[str, Any]) -> None:
    sweep = service.ask("POST", "/sweeps", GRID | {"base": spec | {"steps": 10**8}})
    service.doomed.update(sweep["runs"])
    service.ask("POST", f"/sweeps/{sweep['id']}/cancel", if_done=409)
    for run in sweep["runs"]:
        service.wait(run)
    service.ask("DELETE", f"/sweeps/{sweep['id']}", if_done=404)


@dataclass
class Ledger:
    """The runs that were acknowledged and are to stay."""

    alone: dict[Errand, list[str]]
    """Those that were trained before the faults began."""
    tormented: list[tuple[Errand, list[str]]] = field(default_factory=list)
    references: dict[str, str] = field(default_factory=dict)
    """For each run of a study, the same run as it was trained after the faults had ended."""


def soak(service: Service, options: argparse.Namespace) -> Ledger:
    errands = [Errand.numbered(number) for number in range(options.runs)]
    to_stay = [each for each in dict.fromkeys(errands) if each.fate not in ("deleted", "study")]
    with ThreadPoolExecutor(CLIENTS) as clients:
        references = clients.map(lambda each: each.carry_out(service, options.length), to_stay)
        ledger = Ledger(dict(zip(to_stay, references, strict=True)))
    if options.timed_kills:
        time_recovery(service, options.timed_kills)
    done = service.steps_done()
    before = sum(done.values())
    total = sum(each.steps(options.length) for each in errands)
    numbers, faults_over, stopping = itertools.count(), threading.Event(), threading.Event()

    def work() -> None:
        """Goes on past `--runs` while there are faults to come, so that each has something to hit."""
        while not stopping.is_set() and (
            (number := next(numbers)) < options.runs or not faults_over.is_set()
        ):
            errand = errands[number % len(errands)]
            ledger.tormented.append((errand, errand.carry_out(service, options.length)))

    def progress() -> float:
        for ended in (each for each in (*working, *downloads) if each.done()):
            ended.result()
        done.update(service.steps_done())
        return (sum(done.values()) - before) / total

    with ThreadPoolExecutor(2 + CLIENTS) as clients:
        downloads = [clients.submit(download, service, stopping, seed) for seed in (1, 2)]
        working = [clients.submit(work) for _ in range(CLIENTS)]
        try:
            print("faults:", dict(sorted(torment(service, options.faults, progress, options.seed).items())))
            faults_over.set()
            for each in working:
                each.result()
        finally:
            stopping.set()
    of_studies = [run for errand, runs in ledger.tormented if errand.fate == "study" for run in runs]
    ledger.references = dict(zip(of_studies, train_references(service, of_studies), strict=True))
    print("downloads:", dict(sum((each.result() for each in downloads), Counter())))
    print("errands:", dict(Counter(errand.fate for errand, _ in ledger.tormented)))
    ended = [service.ask("GET", f"/runs/{run}") for _, runs in ledger.tormented for run in runs]
    recoveries = [sum(event["kind"] == "recover" for event in run["events"]) for run in ended]
    print(f"{len(ended)} runs were resumed {sum(recoveries)} times, and one of them {max(recoveries)} times")
    return ledger


def faults_in_studies(data: Path, expected: int) -> list[str]:
    """Each study must be there once, and have trained each seed that it judged once."""
    faults = []
    for name in ("studies", "templates"):
        if len(found := [path.name for path in data.glob(f"{name}/*")]) != expected:
            faults.append(f"{name}/ has too many or too few entries: {found}")
    for path in data.glob("studies/[!.]*.json"):
        record = json.loads(path.read_text())
        judged = sum(len(variant["scores"]) for variant in record["contests"][0]["variants"])
        if judged != len(record["runs"]):
            faults.append(f"{path} has judged {judged} seeds, and has {len(record['runs'])} runs")
    return faults


def faults_in(data: Path, ledger: Ledger) -> list[str]:
    jobs: dict[str, list[str]] = {}
    with closing(sqlite3.connect(data / "rlboard.db")) as database:
        for run, state in database.execute("SELECT run_id, state FROM jobs"):
            jobs.setdefault(run, []).append(state)
        annotated = {run for (run,) in database.execute("SELECT run_id FROM annotations")}
    faults = []
    for errand, runs in ledger.tormented:
        references = (
            [ledger.references[run] for run in runs]
            if errand.fate == "study"
            else ledger.alone.get(errand, [])
        )
        for run, reference in zip(runs, references, strict=True):
            spells = 2 if errand.fate == "extended" else 1
            found = faults_of(data / "runs" / run, data / "runs" / reference, jobs.get(run, []), spells)
            faults += [f"{run}: {each}" for each in found]
    everything = [*ledger.alone.items(), *ledger.tormented]
    expected = {run for _, runs in everything for run in runs} | set(ledger.references.values())
    for place, found in (("runs/", os.listdir(data / "runs")), ("jobs", jobs), ("annotations", annotated)):
        faults += [f"{each} is left over or missing in {place}" for each in expected ^ set(found)]
    sweeps = [path.name for path in data.glob("sweeps/*")]
    if len(sweeps) != sum(errand.fate == "population" for errand, _ in everything):
        faults.append(f"sweeps/ has too many or too few files: {sweeps}")
    faults += faults_in_studies(data, sum(errand.fate == "study" for errand, _ in everything))
    return faults + [f"{path} is left over" for path in data.glob("journal/*")]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=50, help="submissions, of a run, a population or a study")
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
            ledger = soak(service, options)
        finally:
            faults = [f"a process was left: {each}" for each in service.stop()]
        faults += faults_in(data, ledger)
        if "Traceback" in (log := (data / "log").read_text()):
            faults.append(log[log.index("Traceback") :][:3000])
    print("\n".join(faults) or f"all is well, after {time.monotonic() - started:.0f} s")
    return int(bool(faults))


if __name__ == "__main__":
    sys.exit(main())
