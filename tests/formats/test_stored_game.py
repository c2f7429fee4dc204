"""A stored run of a turn-based game, which was stopped in the middle of a rollout."""

import shutil
from pathlib import Path

from safetensors.torch import load
from torch.testing import assert_close

from harness import read_rows, train_in, weights_of
from rlboard import load_policy, make_env
from rlboard.rundir.commands import read_events


def test_it_plays_and_ends_like_a_run_that_was_never_stopped(tmp_path):
    [stored] = Path(__file__).with_name("game1").glob("runs/*")
    policy = load_policy(stored / "checkpoints/latest.safetensors")
    env = make_env(policy.env, policy.env_kwargs)
    env.reset(seed=0)
    for _ in range(5):
        observation = env.last()[0]
        move = policy.act(observation, env.agent_selection)
        assert observation["action_mask"][move]
        env.step(move)

    folder, twin = train_in(shutil.copytree(stored, tmp_path / stored.name)), tmp_path / "twin"
    assert read_rows(folder)[0] == read_rows(stored)[0]
    assert read_rows(folder)[-1]["step"] == 48
    assert [warning for event in read_events(folder) for warning in event.warnings] == []
    twin.mkdir()
    shutil.copy(folder / "config.json", twin)
    assert_close(load(weights_of(folder)), load(weights_of(train_in(twin))), rtol=0, atol=1e-5)
