"""Real servers, commands and run folders for the tests."""

import json
import os
import re
import signal
import socket
import sqlite3
import subprocess
import sys
import time
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from unittest import mock

import httpx
import psutil

import rlboard
from in_process import run_command, serving
from rlboard.env_factory.inspection import inspect_here
from rlboard.rundir.layout import DataFolder, new_run_id
from rlboard.spec.models import MODELS
from rlboard.spec.resolve import resolve
from rlboard.spec.run import RunConfig, RunSpec

MEMORY_MODELS = [name for name, entry in MODELS.items() if entry.inputs == "sequences"]

ROOT = Path(__file__).parents[2]
TOY_ENVS = str(Path(__file__).with_name("toy_envs.py"))
RLBOARD = [sys.executable, "-P", "-m", "rlboard"]
ENVIRONMENT = {name: value for name, value in os.environ.items() if not name.startswith("RLBOARD_")}

QUICK = {
    "env": "Toy-v0",
    "algorithm": "ppo",
    "steps": 600,
    "params": {"n_steps": 100, "n_epochs": 2},
    "evaluation": {"every": 200, "episodes": 2, "validation_episodes": 2, "test_episodes": 2},
}
ENDLESS = QUICK | {"steps": 10**9, "log_every": 20, "env_kwargs": {"delay": 0.002}}


def wait_until(condition, seconds=90):
    """Asks less often as the wait grows, since each question takes time from what is waited for."""
    started = time.monotonic()
    while not (result := condition()):
        waited = time.monotonic() - started
        assert waited < seconds, "gave up waiting"
        time.sleep(min(0.15, 0.02 + waited / 10))
    return result


def http_client(**options):
    """For plain HTTP on loopback. Loading the certificates would take longer than most tests' requests."""
    return httpx.Client(timeout=90, trust_env=False, verify=False, **options)


def is_alive(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def is_training(run):
    return run["pid"] or (run["state"] == "running" and run["node"] != socket.gethostname())


def _are_rlboards_own(variables):
    return all(name.startswith("RLBOARD_") for name in variables)


def cli(*arguments, cwd=None, process=False, **environment):
    """Runs a command in this process.

    It gets a new one if `process` is set, or with variables that are for Python or a library to read.
    """
    arguments = list(map(str, arguments))
    if not process and _are_rlboards_own(environment):
        return run_command(arguments, cwd, environment)
    command = [*RLBOARD, *arguments]
    return subprocess.run(command, capture_output=True, text=True, cwd=cwd, env=ENVIRONMENT | environment)


def cli_json(*arguments, **options):
    result = cli(*arguments, "--format=json", **options)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def append_rows(folder, rows):
    with (folder / "metrics.jsonl").open("a") as file:
        file.writelines(json.dumps(row) + "\n" for row in rows)


def write_run(folder, returns=(), key="eval_return", every=100, **config):
    """A run as somebody's own script might write it."""
    folder.mkdir(parents=True)
    if config:
        (folder / "config.json").write_text(json.dumps(config))
    append_rows(folder, ({"step": every * n, key: value} for n, value in enumerate(returns, 1)))
    return folder


def read_rows(folder):
    return [json.loads(line) for line in Path(folder, "metrics.jsonl").read_text().splitlines()]


def new_folder(data, spec):
    import toy_envs  # noqa: F401

    [config] = resolve(RunSpec.parse(spec), inspect_here)
    run_id = new_run_id(config.algorithm, config.env, config.seed)
    DataFolder(data).stage_run(run_id, config.model_dump())
    return DataFolder(data).reveal_run(run_id)


def train_in(folder, longest_call=0, **options):
    """Trains in this process, from the folder's checkpoint if it has one.

    With a `should_stop`, fused loops return after `longest_call` seconds. So it is asked at every step.
    """
    from rlboard.trainer.compiled import native
    from rlboard.trainer.run.loop import train

    seconds = longest_call if "should_stop" in options else native.LONGEST_CALL_SECONDS
    with mock.patch.object(native, "LONGEST_CALL_SECONDS", seconds):
        train(folder, RunConfig.model_validate_json((folder / "config.json").read_bytes()), **options)
    return folder


def train_here(data, spec, **options):
    return train_in(new_folder(data, spec), **options)


def rows_without_times(folder):
    timeless = lambda key: key not in ("time", "steps_per_second") and not key.startswith("seconds/")  # noqa: E731
    return [{key: row[key] for key in filter(timeless, row)} for row in read_rows(folder)]


def weights_of(folder, which="latest"):
    return Path(folder, "checkpoints", f"{which}.safetensors").read_bytes()


class Server:
    """`rlboard serve` on a real socket, in a thread of this process. Its children are real processes.

    Variables are set only while it starts. To signal it, or to replace its supervisor, use `ServerProcess`.
    """

    def __init__(self, data, *options, port=0, output=None, **environment):
        self.data = Path(data)
        self.data.mkdir(parents=True, exist_ok=True)
        self._output = output or self.data / "server-output.txt"
        with ExitStack() as self._stack:
            self._start([f"--port={port}", f"--data={data}", *map(str, options)], environment)
            self._connect(environment)
            self._stack = self._stack.pop_all()

    def _start(self, options, environment):
        assert _are_rlboards_own(environment), "other variables need a ServerProcess"
        self._stack.enter_context(serving(options, environment, self._output))

    def _connect(self, environment):
        self.url = re.search(r"rlboard is at (\S+),", self.output)[1]
        printed = re.search(r"the token is (\S+)", self.output)
        self.token = printed[1] if printed else environment.get("RLBOARD_TOKEN", "")
        headers = {"Authorization": f"Bearer {self.token}"} if self.token else {}
        self.api = http_client(base_url=f"{self.url}/api/v1", headers=headers)
        self.client = rlboard.Client(self.url, token=self.token)
        self._stack.callback(self.api.close)
        self._stack.callback(self.client.close)
        wait_until(lambda: self.api.get(f"{self.url}/healthz").is_success)

    @property
    def output(self):
        return self._output.read_text()

    def get(self, path, **query):
        response = self.api.get(path, params=query)
        assert response.status_code == 200, response.text
        return response.json()

    def until(self, run, **fields):
        """The run, once it has these values."""
        return wait_until(lambda: (now := self.client.run(run)) == now | fields and now)

    def training(self, spec):
        """A new run, once it has taken some steps."""
        [run] = self.client.submit(spec)
        return self.further(run)

    def further(self, run, beyond=0):
        return wait_until(lambda: (now := self.client.run(run))["step"] > beyond and is_training(now) and now)

    @contextmanager
    def database_locked(self):
        with closing(
            sqlite3.connect(self.data / "rlboard.db", timeout=60, isolation_level=None)
        ) as connection:
            connection.execute("BEGIN IMMEDIATE")
            yield connection

    def __enter__(self):
        return self

    def __exit__(self, *failure):
        self._stack.close()
        assert not re.search("Traceback|Warning", self.output), self.output


class ServerProcess(Server):
    """`rlboard serve` as a real process, in a process group of its own as a shell would start it."""

    def __init__(self, data, *options, command=RLBOARD, cwd=None, **more):
        self._command, self._cwd = command, cwd
        super().__init__(data, *options, **more)

    def _start(self, options, environment):
        with self._output.open("w") as file:
            self.process = subprocess.Popen(
                [*self._command, "serve", *options],
                stdout=file,
                stderr=file,
                cwd=self._cwd,
                env=ENVIRONMENT | environment,
                start_new_session=True,
            )
        self._stack.callback(self._stop)
        wait_until(lambda: "rlboard is at" in self.output or self.process.poll() is not None)
        assert self.process.poll() is None, self.output

    def family(self):
        server = psutil.Process(self.process.pid)
        return [server, *server.children(recursive=True)]

    def press_ctrl_c(self):
        os.killpg(self.process.pid, signal.SIGINT)
        return self.process.wait(60)

    def _stop(self):
        if self.process.poll() is None:
            family = self.family()
            try:
                self.press_ctrl_c()
            finally:
                for process in filter(is_alive, family):
                    with suppress(psutil.NoSuchProcess):
                        process.kill()


def write_mpn_run(folder, rewards, model="mpn", created_at="2025-03-01T23:30:00", **config):
    """As MPN-RL writes an experiment."""
    name = folder.name
    config = {"learning_rate": 0.001, "hidden_dim": 64, "num_layers": 1} | config
    write_run(
        folder, experiment_name=name, env_name="GoNogo-v0", model_type=model, created_at=created_at, **config
    )
    more = {"length": 15.0, "loss": None, "oracle_reward": 20.0}
    rows = (
        {"experiment_name": name, "frame": 1000 * n, "reward": reward, "pct_oracle": 5 * reward, **more}
        for n, reward in enumerate(rewards, 1)
    )
    append_rows(folder, rows)
    return folder
