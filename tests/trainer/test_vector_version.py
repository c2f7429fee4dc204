"""Training on the vector version that an environment has registered."""

from itertools import count

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, SyncVectorEnv, VectorEnv
from gymnasium.vector.utils import batch_space
from gymnasium.wrappers import TimeLimit

from harness import new_folder, rows_without_times, train_here, train_in, weights_of
from rlboard import InvalidInput
from rlboard.rundir.status import status_or_none
from rlboard.trainer.run.loop import Stopped
from stepping import new_batch, step_envs

HIDDEN = {}


class Walk(gymnasium.Env):
    """Action 0 walks 1 and action 1 walks 2, which is also the reward. It ends at 4."""

    observation_space, action_space = spaces.Box(0, 9, (1,)), spaces.Discrete(2)

    def __init__(self, **options):
        pass

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place = 0
        return np.zeros(1, np.float32), {"cost": 100}

    def step(self, action):
        self.place += action + 1
        return np.float32([self.place]), action + 1, self.place >= 4, False, {"cost": 1}


class Walks(VectorEnv):
    """Walks that start at random, and reset in the next step."""

    single_observation_space, single_action_space = Walk.observation_space, Walk.action_space

    def __init__(self, num_envs, max_episode_steps, mode="NextStep", hides=False):
        self.num_envs, self.limit, self.hides = num_envs, max_episode_steps, hides
        self.metadata = {"autoreset_mode": mode and AutoresetMode(mode)}
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.table = np.zeros((2, num_envs))
        self.places, self.steps = self.table

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.table[:], self.ended, HIDDEN["wind"] = 0, np.zeros(self.num_envs, bool), 0
        return self.places[:, None], {}

    def step(self, actions):
        HIDDEN["wind"] += self.hides
        self.table += [actions + 1, np.ones(self.num_envs)]
        self.table[:, self.ended] = 0
        self.places[self.ended] = self.np_random.random(self.ended.sum())
        terminated, truncated = self.places >= 4, self.steps >= self.limit
        self.ended = terminated | truncated
        return self.places[:, None], actions + 1 + HIDDEN["wind"], terminated, truncated, {"cost": actions}


@pytest.fixture(autouse=True)
def _registered(monkeypatch):
    spec = gymnasium.envs.registration.EnvSpec("Walk-v0", Walk, max_episode_steps=3, vector_entry_point=Walks)
    monkeypatch.setitem(gymnasium.registry, "Walk-v0", spec)


def walks(mode, limit=3):
    vector = SyncVectorEnv([lambda: TimeLimit(Walk(), limit)] * 2, autoreset_mode=mode)
    return new_batch(lambda: gymnasium.make("Walk-v0"), 2, vector_env=vector, info_rules={"cost": "sum"})


@pytest.mark.parametrize("mode", AutoresetMode)
def test_each_mode_gives_true_transitions(mode):
    envs = walks(mode)
    _, second, third = (step_envs(envs, np.array([0, 1])) for _ in range(3))
    assert second.next_observation.tolist() == [[2], [4]]
    assert (second.terminated.tolist(), second.reward.tolist()) == ([False, True], [1, 2])
    assert (third.next_observation[0], third.truncated[0], third.terminated[0]) == (3, True, False)
    if mode is AutoresetMode.NEXT_STEP:
        assert (third.present.tolist(), third.terminated[1]) == ([True, False], True)
    else:
        assert (third.present.all(), third.observation[1], third.next_observation[1]) == (True, 0, 2)
    wanted = {"train_return": 3.5, "episode_length": 2.5, "episodes": 2, "train_info/cost": 2.5}
    assert envs.episodes.metrics() == wanted


def test_copies_that_end_together_lose_no_step():
    envs = walks(AutoresetMode.NEXT_STEP)
    outcomes = [step_envs(envs, np.array([1, 1])) for _ in range(3)]
    assert [outcome.observation[0, 0] for outcome in outcomes] == [0, 2, 0]
    assert all(outcome.present.all() for outcome in outcomes)


def test_the_time_limit_is_kept_or_its_lack_is_an_error():
    own, by_hand = walks(AutoresetMode.SAME_STEP, limit=9), walks(AutoresetMode.DISABLED, limit=9)
    assert [step_envs(by_hand, np.array([0, 0])).truncated[0] for _ in range(4)] == [0, 0, 1, 0]
    with pytest.raises(InvalidInput, match="did not end an episode at max_episode_steps"):
        [step_envs(own, np.array([0, 0])) for _ in range(3)]


def spec(algorithm="a2c", n_envs=8, **changes):
    params = {"n_envs": n_envs, "net_arch": [4]} | ({"learning_starts": 16} if algorithm == "dqn" else {})
    evaluation = {"every": 0, "validation_episodes": 1, "test_episodes": 1}
    base = {"env": "Walk-v0", "algorithm": algorithm, "steps": 160, "log_every": 80, "info": {"cost": "sum"}}
    return base | {"params": params, "evaluation": evaluation} | changes


def stopped_and_resumed(data, run_spec, between=lambda: None):
    folder, calls = new_folder(data, run_spec), count()
    with pytest.raises(Stopped):
        train_in(folder, should_stop=lambda: next(calls) == 7)
    between()
    return train_in(folder)


def events_of(folder):
    return "".join(path.read_text() for path in folder.rglob("*.json*"))


@pytest.mark.parametrize(("algorithm", "backend"), [("a2c", "torch"), ("a2c", "numba"), ("dqn", "numba")])
def test_a_run_takes_it_and_resumes_exactly(tmp_path, algorithm, backend):
    whole = train_here(tmp_path, spec(algorithm, backend=backend))
    resumed = stopped_and_resumed(tmp_path, spec(algorithm, backend=backend))
    assert status_or_none(whole).env_backend == "vector"
    assert rows_without_times(resumed) == rows_without_times(whole)
    assert weights_of(resumed) == weights_of(whole)
    assert "could not be restored" not in events_of(resumed)


def test_state_outside_its_attributes_is_noticed(tmp_path):
    assert "could not be restored" in events_of(
        stopped_and_resumed(tmp_path, spec(env_kwargs={"hides": True}))
    )


def test_a_run_that_began_on_single_copies_stays_on_them(tmp_path):
    entry = gymnasium.registry["Walk-v0"]
    entry.vector_entry_point = None
    whole = train_here(tmp_path, spec())
    resumed = stopped_and_resumed(tmp_path, spec(), lambda: setattr(entry, "vector_entry_point", Walks))
    assert weights_of(resumed) == weights_of(whole)


@pytest.mark.parametrize(
    ("changes", "warning"),
    [
        ({"n_envs": 4}, None),
        ({"wrappers": [{"name": "FlattenObservation"}]}, None),
        ({"env": "CartPole-v1", "backend": "torch", "info": {}}, None),
        ({"env_kwargs": {"mode": None}}, "autoreset_mode"),
        ({"env_kwargs": {"colour": "red"}}, "could not be made"),
    ],
)
def test_where_it_is_passed_over(tmp_path, changes, warning):
    folder = train_here(tmp_path, spec(steps=8, **changes))
    status = status_or_none(folder)
    assert status.env_backend == "python"
    found = [text for text in status.warnings if "vector version" in text]
    assert [warning in text for text in found] == ([True] if warning else [])


class CarelessWalks(Walks):
    def __init__(self, num_envs, max_episode_steps=3, **ignored):
        super().__init__(num_envs, max_episode_steps)
        self.max_episode_steps = max_episode_steps


@pytest.mark.parametrize(
    ("limit", "env_kwargs", "warning"),
    [(3, {"slope": 2}, "does not name env_kwargs.slope"), (None, {}, "max_episode_steps is not the")],
)
def test_one_that_may_be_another_task_is_passed_over(tmp_path, limit, env_kwargs, warning):
    entry = gymnasium.registry["Walk-v0"]
    entry.vector_entry_point, entry.max_episode_steps = CarelessWalks, limit
    status = status_or_none(train_here(tmp_path, spec(steps=8, env_kwargs=env_kwargs)))
    assert status.env_backend == "python"
    assert any(warning in text for text in status.warnings)
