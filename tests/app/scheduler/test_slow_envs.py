"""Environments that are slow to make or to step, and the processes that inspect them."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

import awkward_envs
from harness import QUICK, TOY_ENVS, Server, wait_until
from rlboard import InvalidInput, load_policy
from rlboard.app.services.children.probe import EnvProbe
from rlboard.spec.env_spec import EnvSpec

pytestmark = pytest.mark.slow

BROKEN = """
import gymnasium
from gymnasium.envs.classic_control import CartPoleEnv

class Mine(CartPoleEnv):
    def __init__(self):
        super().__init__()
        raise ValueError("a slip")

gymnasium.register("Mine-v0", Mine)
"""


def test_an_edit_of_a_constructor_that_failed_counts(tmp_path):
    (module := tmp_path / "mine.py").write_text(BROKEN)
    with closing(EnvProbe([str(module)])) as probe:
        with pytest.raises(InvalidInput, match="a slip"):
            probe.inspect(EnvSpec("Mine-v0"))
        module.write_text(BROKEN.replace('raise ValueError("a slip")', "pass"))
        assert probe.inspect(EnvSpec("Mine-v0")).action_space["n"] == 2


def test_nobody_waits_for_an_environment_that_has_been_given_more_time(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (gate := tmp_path / "closed").touch()
    with ThreadPoolExecutor() as pool, closing(EnvProbe([awkward_envs.__file__], timeout=0.001)) as probe:
        slow = [pool.submit(probe.inspect, EnvSpec("Gated-v0"), 100) for _ in range(2)]
        wait_until((tmp_path / "made").exists)
        assert probe.inspect(EnvSpec("Toy-v0"), 100).max_episode_steps == 10
        gate.unlink()
        assert slow[0].result() == slow[1].result()
        assert (tmp_path / "made").read_text() == "0\n"
        with pytest.raises(InvalidInput, match=r"set resources\.env_seconds"):
            probe.inspect(EnvSpec("Gated-v0", {"seconds": 600}))


def test_a_sweep_makes_each_environment_once(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    space = {"env_kwargs.variant": list(range(300))}
    with Server(tmp_path / "data", "--workers=0", "--import", awkward_envs.__file__) as server:
        server.client.submit_sweep(method="grid", base=QUICK | {"env": "Gated-v0"}, space=space)
    assert (tmp_path / "made").read_text().split() == list(map(str, range(300)))


def test_a_slow_constructor_trains_and_a_cancel_during_a_slow_step_keeps_the_weights(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    options = ["--workers=1", "--hang-seconds=1", "--retries=0", "--import", TOY_ENVS]
    patient = QUICK | {"resources": {"env_seconds": 100}, "evaluation": {"every": 0, "test_episodes": 0}}
    with Server(tmp_path / "data", *options, "--import", awkward_envs.__file__) as server:
        client = server.client
        [run] = client.wait(client.submit(patient, env="Gated-v0", env_kwargs={"seconds": 2}))
        assert run["state"] == "finished"

        [run] = client.submit(patient, env="Stalling-v0")
        wait_until(lambda: "stalling" in client.logs(run))
        client.cancel(run)
        assert client.wait(run)["state"] == "cancelled"
        assert load_policy(client.download(run, tmp_path)).step == 29
