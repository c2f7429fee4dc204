"""Each compiled twin gives the same bits as its Python original."""

from functools import partial

import numpy as np
import pytest

from rlboard import make_env
from rlboard.envs.tennis import scripted_action
from rlboard.trainer.buffers.transitions import new_outcome
from rlboard.trainer.checkpoints import capture
from rlboard.trainer.envs.batch import EnvSetup, make_env_batch
from rlboard.trainer.envs.twin_envs import TwinEnvs
from rlboard.trainer.envs.twins.copies import TwinCopies, seeded_words
from rlboard.trainer.envs.twins.matching import match_twin
from rlboard.trainer.envs.twins.trial import agrees_in_episode
from rlboard.trainer.kernels.twins import random as kernels

TASKS = [
    ("CartPole-v0", {"sutton_barto_reward": True}),
    ("CartPole-v1", {"max_episode_steps": 15}),
    ("rlboard/CartPoleNoVel-v1", {}),
    ("Pendulum-v1", {"g": 9.81, "max_episode_steps": 45}),
    ("Acrobot-v1", {"max_episode_steps": 7}),
    ("MountainCar-v0", {"max_episode_steps": 45}),
    ("MountainCarContinuous-v0", {"max_episode_steps": 45}),
    ("rlboard/GoNogo-v0", {"timing": {"delay": 0}}),
    ("rlboard/DelayMatchSample-v0", {"noise": 0.5}),
    ("rlboard/PerceptualDecisionMaking-v0", {"coherences": [3, 40.5, 100]}),
    ("rlboard/Tennis-v0", {"max_cycles": 30}),
]
each_task = pytest.mark.parametrize(("env", "kwargs"), TASKS, ids=[env for env, _ in TASKS])


def new_pair(env, kwargs, n_envs=2):
    """A batch of the twin, and one of the original."""
    setups = [
        EnvSetup(partial(make_env, env, kwargs), n_envs, rescaled=True, compiled=flag)
        for flag in (True, False)
    ]
    assert setups[0].twin_match.why_not is None
    twin, original = map(make_env_batch, setups)
    assert isinstance(twin, TwinEnvs)
    assert not isinstance(original, TwinEnvs)
    twin.reset(7), original.reset(7)
    return twin, original


def choose(batch, random):
    rows, twin = len(batch.observations), batch.twin
    if twin.choices:
        return random.integers(twin.choices, size=rows) * (random.random(rows) < 0.8)
    noise = random.normal(size=(rows, twin.action_size)).astype(np.float32)
    return (
        np.array([scripted_action(row) for row in batch.observations]) + noise / 3 if twin.players else noise
    )


def step_alike(twin, original, steps, seed):
    random = np.random.default_rng(seed)
    for _ in range(steps):
        actions = choose(twin, random)
        outcomes = [new_outcome(batch.observations.copy(), actions) for batch in (twin, original)]
        twin.step(actions, outcomes[0]), original.step(actions, outcomes[1])
        assert [column.tolist() for column in outcomes[0]] == [column.tolist() for column in outcomes[1]]


@each_task
@pytest.mark.filterwarnings("ignore:.*CartPole-v0 is out of date")
def test_batches_have_the_same_steps_and_resume_from_each_other(env, kwargs):
    twin, original = new_pair(env, kwargs)
    for steps in (0, 3, 60):
        step_alike(twin, original, steps, seed=steps)
        np.testing.assert_equal(twin.state()["episodes"], original.state()["episodes"])
        for ours, theirs in zip(twin.state()["envs"], original.state()["envs"], strict=True):
            np.testing.assert_equal(ours | {"actions": None}, theirs | {"actions": None})
        new_twin, new_original = new_pair(env, kwargs)
        assert new_twin.restore(capture.capture(original.state()), seed=0)
        assert new_original.restore(capture.capture(twin.state()), seed=0)
    step_alike(new_twin, new_original, 50, seed=1)
    assert new_twin.episodes.count >= 4
    assert new_twin.episodes.metrics() == new_original.episodes.metrics()


@pytest.mark.parametrize(
    ("env", "kwargs", "low", "high", "must_end"),
    [
        ("CartPole-v1", {}, [-2.4, -3, -0.21, -3], [2.4, 3, 0.21, 3], True),
        ("Pendulum-v1", {}, [-30, -8], [30, 8], False),
        ("Acrobot-v1", {}, [-3.14, -3.14, -12.5, -28], [3.14, 3.14, 12.5, 28], True),
        ("MountainCar-v0", {"goal_velocity": 0.01}, [-1.2, -0.07], [0.6, 0.07], True),
        ("MountainCarContinuous-v0", {"goal_velocity": 0.01}, [-1.2, -0.07], [0.6, 0.07], True),
    ],
)
def test_steps_agree_from_any_state(env, kwargs, low, high, must_end):
    original, random, endings = make_env(env, kwargs), np.random.default_rng(0), 0
    twin = match_twin(original).twin
    copies = TwinCopies(twin, 1)
    for seed in range(100):
        if twin.choices:
            actions = random.integers(twin.choices, size=(4, 1))
        else:
            actions = random.normal(0, twin.bound, (4, 1, 1)).clip(-twin.bound, twin.bound).astype(np.float32)
        assert agrees_in_episode(copies, original, seed, actions, random.uniform(low, high))
        endings += bool(copies.outcome.terminated[0])
    assert (endings > 0) == must_end


def test_draws_are_numpys():
    words, generator = seeded_words(3), np.random.default_rng(3)
    # One normal in 4,000 is from the tail, which has a method of its own.
    assert [kernels.normal(words) for _ in range(20_000)] == generator.standard_normal(20_000).tolist()
    for count in [1, 2, 3, 5, 2**30 + 1] * 21:
        assert kernels.integer(words, count) == generator.integers(count)
        assert kernels.uniform(words, -0.6, -0.4) == generator.uniform(-0.6, -0.4)


def test_many_steps_in_a_row_stop_at_the_one_that_solves_the_task():
    twin, original = new_pair("CartPole-v1", {"max_episode_steps": 12}, n_envs=3)
    actions = np.zeros(3, np.int64)
    outcome = new_outcome(twin.observations, actions)
    step = twin.bound_step(actions, outcome)
    twin.episodes._threshold = original.episodes._threshold = 10.0
    twin.episodes.watch()
    for number in range(1000):
        # Pushing one way fells the pole in about 9 steps, and pushing in turns lasts for all 12.
        actions[:] = number % 2 if number > 400 else 0
        must_return = step()
        original.step(actions, new_outcome(twin.observations, actions))
        assert bool(must_return) == original.episodes.solved
        if must_return:
            break
    twin.collect_episodes()
    assert twin.episodes.solved
    assert twin.episodes.count > 140
    assert capture.capture(twin.episodes) == capture.capture(original.episodes)
