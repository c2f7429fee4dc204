import itertools

import gymnasium
import numpy as np
import pytest
import torch

from harness import QUICK, read_rows, train_here
from rlboard import RlboardError, load_policy
from rlboard.rundir.checkpoints import checkpoint_path, read_index
from rlboard.rundir.status import read_status
from rlboard.trainer.backends import choose_device
from rlboard.trainer.evaluation import play
from rlboard.trainer.run.loop import Stopped
from rlboard.trainer.seeding import Stream, stream_seed
from stepping import new_batch, step_envs


def test_the_best_is_chosen_on_validation_and_then_tested_once(tmp_path):
    evaluation = {"every": 200, "episodes": 1, "validation_episodes": 4, "test_episodes": 3}
    spec = {"env": "CartPole-v1", "algorithm": "ppo", "steps": 2000, "seed": 1, "evaluation": evaluation}
    folder = train_here(tmp_path, spec)
    index, rows = read_index(folder), read_rows(folder)

    def replay(step, stream, episodes):
        policy, env = load_policy(checkpoint_path(folder, step)), gymnasium.make("CartPole-v1")
        return np.mean([episode.score for episode in play(policy, env, episodes, stream_seed(0, stream))])

    evaluated = sorted(
        ((row["eval_return"], row["step"]) for row in rows if "eval_return" in row), reverse=True
    )
    validated = {each.step: each.validation_return for each in index.checkpoints if each.validation_return}
    assert validated == {step: replay(step, Stream.VALIDATION, 4) for _, step in evaluated[:3]}
    assert validated[index.best] == max(validated.values())
    assert [each.step for each in index.checkpoints if each.test_return] == [index.best]
    assert rows[-1]["test_return"] == pytest.approx(replay(index.best, Stream.TEST, 3))
    assert load_policy(folder / "checkpoints" / "best.safetensors").step == index.best


def test_no_two_uses_share_an_episode_seed():
    for seed in (0, 1, 2**32 - 1):
        firsts = [0, *(stream_seed(seed, stream) for stream in Stream), 2**31]
        assert min(b - a for a, b in itertools.pairwise(firsts)) > 1_000_000


def test_a_transition_holds_the_true_last_observation():
    envs = new_batch(lambda: gymnasium.make("CartPole-v1", max_episode_steps=2), seed=3)
    twin = gymnasium.make("CartPole-v1")
    twin.reset(seed=3)
    for _ in range(2):
        transitions, last = step_envs(envs, np.array([1])), twin.step(1)[0]
    assert (transitions.truncated[0], transitions.terminated[0]) == (True, False)
    assert np.array_equal(transitions.next_observation[0], last)
    assert np.array_equal(envs.observations[0], twin.reset()[0])
    assert envs.episodes.metrics() == {"train_return": 2, "episode_length": 2, "episodes": 1}


def test_continuous_ppo_learns_with_normalisation_that_travels_in_the_file(tmp_path):
    params = {"n_envs": 4, "n_steps": 64, "learning_rate": 0.003, "gamma": 0.1}
    params |= {"normalize_observations": True, "normalize_rewards": True}
    folder = train_here(tmp_path, {"env": "Aim-v0", "algorithm": "ppo", "steps": 6000, "params": params})
    policy = load_policy(folder / "checkpoints" / "best.safetensors")
    actions = [policy.act(np.float32([1000 + offset]))[0] for offset in (-0.6, 0, 0.6)]
    assert actions == pytest.approx([-0.6, 0, 0.6], abs=0.15)
    assert policy.action_space.contains(policy.act(np.float32([5000])))
    assert read_rows(folder)[0]["step"] < 40
    assert read_rows(folder)[2]["train_return"] < -100, "returns are reported raw"


def test_a_run_shorter_than_one_rollout_still_learns(tmp_path):
    assert "loss" in read_rows(train_here(tmp_path, QUICK | {"params": {}}))[-1]


def test_stopping_saves_the_latest_weights(tmp_path):
    reported = [0]
    with pytest.raises(Stopped):
        train_here(
            tmp_path,
            QUICK,
            should_stop=lambda: reported[-1] >= 300,
            report=lambda step, row: reported.append(step),
        )
    index = read_index(next((tmp_path / "runs").iterdir()))
    assert (index.best, index.latest) == (200, 300)


def test_an_episode_that_never_ends_gives_no_score_and_the_run_says_so(tmp_path):
    evaluation = {"every": 600, "episodes": 1, "validation_episodes": 1, "test_episodes": 1}
    folder = train_here(tmp_path, QUICK | {"env": "Endless-v0", "evaluation": evaluation})
    last, best = read_rows(folder)[-1], read_index(folder).find("best")
    assert last.keys().isdisjoint({"eval_return", "test_return"})
    assert (best.eval_return, best.validation_return, best.test_return) == (None, None, None)
    assert 0 < best.cut_return == last["cut_eval_return"] <= 10_000
    [warning] = read_status(folder).warnings
    assert "did not end" in warning
    assert "max_episode_steps" in warning


def test_a_small_network_stays_on_the_cpu_and_a_missing_gpu_is_named():
    assert choose_device("auto", 5000).type == "cpu"
    with pytest.raises(RlboardError, match="GPUs"):
        choose_device(f"cuda:{torch.cuda.device_count()}", 5000)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("env", "algorithm"), [("LunarLander-v3", "a2c"), ("BipedalWalker-v3", "td3"), ("Hopper-v5", "sac")]
)
def test_box2d_and_mujoco_train(tmp_path, monkeypatch, env, algorithm):
    # MuJoCo writes its warnings to a file in the working folder.
    monkeypatch.chdir(tmp_path)
    params = {"net_arch": [8]} | ({} if algorithm == "a2c" else {"learning_starts": 0, "batch_size": 8})
    spec = {
        "env": env,
        "algorithm": algorithm,
        "steps": 80,
        "params": params,
        "env_kwargs": {"max_episode_steps": 20},
    }
    last = read_rows(train_here(tmp_path, spec | {"evaluation": {"every": 0, "test_episodes": 1}}))[-1]
    assert np.isfinite([last["loss"], last["test_return"]]).all()
