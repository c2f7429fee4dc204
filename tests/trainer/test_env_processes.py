"""`env_processes`: the same results as in one process, and no process left when something fails."""

import itertools
import json
import multiprocessing
import os
import traceback
from contextlib import ExitStack, suppress

import numpy as np
import psutil
import pytest

import info_envs  # noqa: F401
import masked_envs
import process_envs
import toy_envs
from harness import (
    ServerProcess,
    cli,
    is_alive,
    new_folder,
    rows_without_times,
    train_in,
    wait_until,
    weights_of,
)
from rlboard import make_env
from rlboard.errors import InvalidInput, RlboardError
from rlboard.rundir.commands import read_events
from rlboard.rundir.status import read_status
from rlboard.trainer.envs.subprocess_envs import split_copies
from rlboard.trainer.run.loop import Stopped
from stepping import new_batch, step_envs

PARAMS = {
    "ppo": {"n_steps": 8, "n_epochs": 1, "batch_size": 16},
    "sac": {"learning_starts": 16, "batch_size": 8, "hidden_dim": 8},
    "dqn": {"learning_starts": 16, "batch_size": 8, "train_freq": 2},
}
EVALUATION = {"every": 0, "episodes": 1, "validation_episodes": 1, "test_episodes": 0}
TICTACTOE = "classic/tictactoe-v3"
STACKED = [{"name": "FrameStackObservation", "kwargs": {"stack_size": 2}}, {"name": "NormalizeReward"}]


def spec_of(env, algorithm="ppo", **fields):
    params = PARAMS[algorithm] | {"n_envs": 4}
    spec = {"env": env, "algorithm": algorithm, "steps": 160, "log_every": 40, "backend": "torch"}
    return spec | {"params": params, "evaluation": EVALUATION} | fields


def train_with(folder, processes, stop_at=None):
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config | {"env_processes": processes}))
    calls = itertools.count()
    with suppress(Stopped):
        train_in(folder, should_stop=lambda: next(calls) == stop_at)
    return folder


@pytest.fixture
def resources():
    with ExitStack() as stack:
        yield stack


def test_copies_are_shared_out_evenly():
    assert split_copies(8, 3) == [range(2), range(2, 5), range(5, 8)]


@pytest.mark.parametrize(
    "spec",
    [
        spec_of("CartPole-v1", wrappers=STACKED, backend="numba"),
        pytest.param(spec_of("Doors-v0", "dqn"), marks=pytest.mark.slow),
        pytest.param(spec_of(TICTACTOE, backend="numba"), marks=pytest.mark.slow),
        pytest.param(spec_of(TICTACTOE, "dqn"), marks=pytest.mark.slow),
        pytest.param(spec_of("Shop-v0", info={"cost": "sum"}), marks=pytest.mark.slow),
        pytest.param(spec_of("Pendulum-v1", "sac", backend="numba"), marks=pytest.mark.slow),
        pytest.param(spec_of("Relay-v0"), marks=pytest.mark.slow),
        pytest.param(spec_of("Doors-v0", model="impala", env_kwargs={"image": True}), marks=pytest.mark.slow),
    ],
    ids=lambda spec: f"{spec['env']}-{spec['algorithm']}-{spec['backend']}",
)
def test_any_number_of_processes_trains_and_resumes_as_one_does(tmp_path, spec):
    alone, shared = train_in(new_folder(tmp_path, spec)), new_folder(tmp_path, spec)
    for processes, stop_at in [(3, 13), (1, 5), (2, None)]:
        train_with(shared, processes, stop_at)
    assert weights_of(shared) == weights_of(alone)
    assert rows_without_times(shared) == rows_without_times(alone)
    assert not any(event.warnings for event in read_events(shared))
    assert not multiprocessing.active_children()


def test_players_masks_and_infos_come_in_the_order_of_the_copies(resources):
    alone, shared = (
        new_batch(masked_envs.MaskedRelay, 3, masked=True, processes=count, resources=resources)
        for count in (1, 2)
    )
    for _ in range(8):
        expected, outcome = (step_envs(envs, envs.action_masks().argmax(1)) for envs in (alone, shared))
        np.testing.assert_equal(tuple(outcome), tuple(expected))
        np.testing.assert_equal(shared.next_action_masks(), alone.next_action_masks())
        np.testing.assert_equal(shared.infos(), alone.infos())
    assert shared.episodes.metrics() == alone.episodes.metrics() != {}


@pytest.mark.slow
def test_all_copies_begin_anew_if_one_cannot_be_restored(resources):
    alone, shared = (
        new_batch(lambda: make_env("CartPole-v1"), 4, processes=count, resources=resources)
        for count in (1, 2)
    )
    step_envs(alone, np.zeros(4, np.int64))
    state = alone.state() | {"observations": alone.observations.copy()}
    state["envs"][3]["position"][0] += 1
    assert not shared.restore(state, 50)
    alone.reset(50)
    np.testing.assert_equal(shared.observations, alone.observations)


@pytest.mark.slow
def test_processes_do_not_repeat_each_others_global_draws(resources):
    first, second = (new_batch(toy_envs.GlobalRandom, 2, processes=2, resources=resources) for _ in range(2))
    assert first.observations[0] != first.observations[1]
    np.testing.assert_equal(first.observations, second.observations)


@pytest.mark.slow
def test_a_run_says_that_global_draws_tie_it_to_the_number_of_processes(tmp_path):
    spec = spec_of("GlobalRandom-v0", env_processes=2)
    first, second = (train_with(train_with(new_folder(tmp_path, spec), 2, 13), 2) for _ in range(2))
    assert weights_of(first) == weights_of(second)
    [warning] = read_status(first).warnings
    assert warning.startswith("env_processes: the environment uses the global generator")


@pytest.mark.parametrize(
    ("processes", "cause"),
    [(5, "is 5, but params.n_envs is 4.*use at most 4, or raise"), (65, "64"), (0, "1"), (True, "")],
)
def test_a_wrong_number_is_refused(tmp_path, processes, cause):
    with pytest.raises(InvalidInput, match=f"^env_processes: .*{cause}"):
        new_folder(tmp_path, spec_of("Toy-v0", env_processes=processes))


def reported(path):
    """The processes that `Simulator` has named in that file, and that still exist."""
    found = []
    for pid in path.read_text().split() if path.exists() else ():
        with suppress(psutil.NoSuchProcess):
            found.append(psutil.Process(int(pid)))
    return [process for process in found if is_alive(process)]


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("raise", "ValueError: the solver did not converge"),
        ("sys.exit", "SystemExit: no licence"),
        ("exit", "the environment's process for copies 2 to 3 exited with status 7"),
        ("exit_beside_a_fork", "the environment's process for copies 2 to 3 exited with status 7"),
        ("segfault", "the environment's process for copies 2 to 3 was killed by SIGSEGV"),
        ("kill", "the environment's process for copies 2 to 3 was killed by SIGKILL, perhaps for lack of"),
    ],
)
def test_a_crash_gives_its_cause_and_leaves_no_process(tmp_path, fault, cause):
    report = tmp_path / "pids"

    def step_until_it_fails():
        with ExitStack() as stack:
            envs = new_batch(
                lambda: process_envs.Simulator(fault, 3, report), 4, processes=2, resources=stack
            )
            for _ in range(20):
                step_envs(envs, np.zeros(4, np.int64))

    with pytest.raises(RlboardError, match=f"^{cause}") as caught:
        step_until_it_fails()
    assert ("in break_down" in "".join(traceback.format_exception(caught.value))) == (":" in cause)
    assert len(report.read_text().split()) == 8
    wait_until(lambda: not reported(report), 10)


@pytest.mark.slow
def test_killing_the_worker_kills_a_busy_environment_and_its_programs(tmp_path):
    report = tmp_path / "pids"

    def work():
        envs = new_batch(lambda: process_envs.Simulator("hang", 1, report), 2, processes=2)
        while True:
            step_envs(envs, np.zeros(2, np.int64))

    worker = multiprocessing.get_context("fork").Process(target=work)
    worker.start()
    wait_until(lambda: len(reported(report)) == 4, 30)
    worker.kill()
    worker.join()
    wait_until(lambda: not reported(report), 10)


@pytest.mark.slow
def test_the_command_line_trains_a_class_of_ones_own(tmp_path):
    (tmp_path / "own.py").write_text(open(process_envs.__file__).read())  # noqa: SIM115
    spec = spec_of("own:Simulator", env_kwargs={"fault": "raise"}, env_processes=2)
    (tmp_path / "spec.json").write_text(json.dumps(spec))
    cli("train", "spec.json", "--data", tmp_path / "data", cwd=tmp_path, process=True)
    [folder] = (tmp_path / "data" / "runs").iterdir()
    status = read_status(folder)
    assert (status.state, status.error) == ("failed", "ValueError: the solver did not converge")
    assert 'own.py", line' in status.traceback


@pytest.mark.slow
def test_a_server_pauses_groups_and_cancels_runs_with_processes(tmp_path):
    options = f"--import={process_envs.__file__}", "--workers=2"
    variables = {"SIMULATOR_REPORTS": os.fspath(tmp_path), "RLBOARD_GRACE_SECONDS": "2"}
    with ServerProcess(tmp_path / "data", *options, **variables) as server:
        client, secret = server.client, "sk-0123456789abcdefghij"
        spec = spec_of("Simulator-v0", env_kwargs={"api_key": secret}, steps=10**7)
        [alone], shared = (
            client.submit(spec | {"env_processes": 1}),
            server.training(spec | {"env_processes": 2}),
        )
        assert alone["group"] == shared["group"]
        client.cancel(alone["id"])
        server.further(shared, 200)
        client.pause(shared["id"])
        paused = server.until(shared, state="paused")
        client.resume(shared["id"])
        server.further(paused, paused["step"])
        client.cancel(shared["id"])
        assert not server.until(shared, state="cancelled")["warnings"]
        log = (server.data / "runs" / shared["id"] / "worker.log").read_text()
        assert "connecting with" in log
        assert secret not in log

        hanging = {"fault": "hang", "report": "pids"}
        [hung] = client.submit(spec | {"env_kwargs": hanging, "env_processes": 4})
        wait_until(lambda: len(reported(tmp_path / "pids")) == 8)
        client.cancel(hung["id"])
        server.until(hung, state="cancelled")
        wait_until(lambda: not reported(tmp_path / "pids"), 10)
