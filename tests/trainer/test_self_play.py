import numpy as np
import pytest
from safetensors.numpy import load_file

import toy_envs
from harness import read_rows, train_here
from rlboard import InvalidInput, make_env
from rlboard.env_factory.inspection import inspect_here
from rlboard.env_factory.make import registered_envs
from rlboard.rundir.status import read_status
from rlboard.spec.env_spec import EnvSpec
from rlboard.trainer.envs.episodes import EpisodeStats, scorer_of
from rlboard.trainer.evaluation import play
from stepping import new_batch, step_envs


def test_rows_follow_players_who_come_and_go():
    envs = new_batch(lambda: make_env("Relay-v0"))
    outcomes = [step_envs(envs, (envs.observations[:, 0] > 0).astype(int)) for _ in range(9)]
    present, terminated, truncated, reward = (
        np.array([getattr(each, name) for each in outcomes], int).T.tolist()
        for name in ("present", "terminated", "truncated", "reward")
    )
    assert reward == present == [[1, 1, 1, 1, 0, 0, 0, 0, 1], [0, 0, 1, 1, 1, 1, 1, 1, 0]]
    assert terminated == [[0, 0, 0, 1, 1, 1, 1, 1, 0], [1, 1, 0, 0, 0, 0, 0, 0, 1]]
    assert truncated == [[0] * 9, [0, 0, 0, 0, 0, 0, 0, 1, 0]]
    assert [len(each.transitions().reward) for each in outcomes] == [1, 1, 2, 2, 1, 1, 1, 1, 1]
    each = {"player_return/early": 4, "player_return/late": 6}
    assert envs.episodes.metrics() == {"train_return": 10, "episode_length": 8, "episodes": 1, **each}


def test_absent_players_stay_out_of_the_statistics(tmp_path):
    """Ten of the 16 rows of an episode are present. The very first step counts both."""
    params = {"normalize_observations": True, "normalize_rewards": True}
    folder = train_here(tmp_path, {"env": "Relay-v0", "algorithm": "a2c", "steps": 80, "params": params})
    count = load_file(folder / "checkpoints" / "latest.safetensors")["observation_moments.count"]
    assert count == pytest.approx(101, abs=0.01)


def test_a_player_who_comes_back_is_evaluated_with_a_new_memory():
    class Returning(toy_envs.Relay):
        def step(self, actions):
            self.now += 1
            self.agents = {1: ["early", "late"], 2: ["late"], 3: ["early", "late"], 4: []}[self.now]
            return dict.fromkeys(self.agents, 0), {}, {}, {}, {}

    class Recorder(list):
        reset = list.clear

        def act(self, observation, player):
            self.append(player)

    list(play(memories := Recorder(), Returning(), 1, seed=0))
    assert memories == ["early", "early", "late", "late", ("early", 2), "late"]


def test_tennis_takes_the_larger_return_of_each_episode_and_then_the_mean():
    score, episodes, solved = scorer_of(make_env("rlboard/Tennis-v0")), EpisodeStats(0.5), []
    for number in range(100):
        returns = {"left": 0.5 * (number % 2), "right": 0.5 * (1 - number % 2)}
        episodes.add(score(returns.values()), 1, returns)
        solved.append(episodes.solved)
    assert solved == [False] * 99 + [True]
    assert (episodes.metrics()["train_return"], episodes.metrics()["player_return/left"]) == (0.5, 0.25)
    episodes.add(-100, 1)
    assert episodes.solved
    assert {env["id"]: env["reward_threshold"] for env in registered_envs()}["rlboard/Tennis-v0"] == 0.5


def test_the_step_at_which_a_run_was_solved_is_recorded_and_has_a_row(tmp_path):
    """Random play earns 5 in ten steps, and the threshold is 3."""
    spec = {"env": "Endless-v0", "algorithm": "a2c", "steps": 1500, "log_every": 700}
    evaluation = {"every": 0, "test_episodes": 0}
    folder = train_here(tmp_path, spec | {"env_kwargs": {"max_episode_steps": 10}, "evaluation": evaluation})
    assert read_status(folder).solved_step == 1000
    assert [row["episodes"] for row in read_rows(folder) if row["step"] == 1000] == [100]


@pytest.mark.parametrize(
    ("env", "kwargs", "says"),
    [
        ("Relay-v0", {"uneven": True}, r"one action space.*early has Discrete\(2\), and late has Box"),
        ("mpe/simple_tag-v4", {}, "one observation space"),
        ("rlboard/Tennis-v0", {"max_episode_steps": 5}, "max_cycles"),
        ("mpe/simple_spread_v4", {}, "nearest is 'mpe/simple_spread-v4'"),
    ],
)
def test_what_cannot_be_played_is_refused(env, kwargs, says):
    with pytest.raises(InvalidInput, match=says):
        inspect_here(EnvSpec(env, kwargs))


def test_an_environment_of_mpe2_trains(tmp_path):
    spec = {"env": "mpe/simple_spread-v4", "algorithm": "ppo", "steps": 200, "preset": False}
    spec |= {
        "env_kwargs": {"N": 2, "continuous_actions": True},
        "evaluation": {"every": 0, "test_episodes": 10},
    }
    last = read_rows(train_here(tmp_path, spec))[-1]
    assert (last["episodes"], last["episode_length"]) == (8, 25)
    assert last["train_return"] == pytest.approx(
        last["player_return/agent_0"] + last["player_return/agent_1"]
    )
    assert -80 < last["test_return"] < -15
