import subprocess
import sys

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from harness import cli_json, read_rows, train_here
from rlboard import InvalidInput, make_env
from rlboard.env_factory.inspection import inspect_here
from rlboard.spec.env_spec import EnvSpec
from rlboard.spec.metrics import pct_oracle
from rlboard.trainer.evaluation import Oracle, play
from rlboard.trainer.seeding import own_random_state

GO, MATCH, MOTION = (
    f"rlboard/{name}-v0" for name in ("GoNogo", "DelayMatchSample", "PerceptualDecisionMaking")
)
NO_VELOCITY = "rlboard/CartPoleNoVel-v1"


def trial(env, seed, choose):
    """The observations that were acted on, and the rewards. `choose` is given the observations so far."""
    seen, rewards, ended = [env.reset(seed=seed)[0]], [], False
    while not ended:
        observation, reward, ended, truncated, _ = env.step(choose(seen))
        assert not truncated
        seen.append(observation)
        rewards.append(reward)
    return np.array(seen[:-1]), rewards


@pytest.mark.filterwarnings("ignore:.*infinity")
@pytest.mark.parametrize("name", [GO, MATCH, MOTION, NO_VELOCITY])
def test_gymnasium_accepts_it(name):
    check_env(make_env(name).unwrapped, skip_render_check=True)


@pytest.mark.parametrize("imports", ["gymnasium, rlboard", "rlboard.envs, gymnasium"])
def test_gymnasium_knows_the_built_in_ones(imports):
    code = f"import {imports}, sys; gymnasium.make({GO!r}); assert 'torch' not in sys.modules"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.mark.parametrize(("name", "before", "decision"), [(GO, 10, 5), (MATCH, 23, 9), (MOTION, 21, 1)])
def test_periods_and_rewards(name, before, decision):
    env = make_env(name)
    assert {episode.score for episode in play(Oracle(env), env, 50, seed=0)} == {1}
    held_back = set()
    for seed in range(10):
        seen, rewards = trial(env, seed, lambda seen: 0)
        assert seen[:, 0].tolist() == [1] * before + [0] * decision
        assert not seen[before:].any(), "nothing shows when the answer is due"
        assert rewards[:-1] == [0] * (before + decision - 1)
        held_back.add(rewards[-1])
        eager, rewards = trial(env, seed, lambda seen: 1)
        assert np.array_equal(eager, seen[: before + 1]), "the trial does not depend on the actions"
        assert rewards[:-1] == [-0.1] * before
        assert rewards[-1] in (1, -1)
    assert held_back == ({1, -1} if name == GO else {-1})


def observer(name, seen):
    if seen[-1][0]:
        return 0
    channels = np.array(seen)[:, 1:]
    if name == MATCH:
        return 1 if channels[3:8].sum(0).argmax() == channels[18:23].sum(0).argmax() else 2
    return int(channels.sum(0).argmax()) + (name == MOTION)


@pytest.mark.parametrize(("name", "trials", "ceiling"), [(GO, 50, 1), (MATCH, 50, 1), (MOTION, 4000, 0.79)])
def test_what_an_ideal_observer_earns(name, trials, ceiling):
    """One coherence is a toss, and at 6.4% the signal is 2.02 deviations: (0 + 0.957 + 3) / 5."""
    env = make_env(name)
    returns = [sum(trial(env, seed, lambda seen: observer(name, seen))[1]) for seed in range(trials)]
    assert np.mean(returns) == pytest.approx(ceiling, abs=0.02)


def test_timing_can_be_changed_and_is_checked():
    assert len(trial(make_env(GO, {"timing": {"delay": 0}}), 0, lambda seen: 0)[1]) == 10
    for name, kwargs, says in [
        (GO, {"timing": {"dealy": 100}}, "no period 'dealy'"),
        (GO, {"timing": {"decision": 0}}, "from 100"),
        (MATCH, {"noise": -1}, "noise"),
        (MOTION, {"coherences": []}, "coherences"),
    ]:
        with pytest.raises(InvalidInput, match=says):
            inspect_here(EnvSpec(name, kwargs))


def test_cartpole_without_velocities_is_cartpole():
    hidden, full = make_env(NO_VELOCITY), gymnasium.make("CartPole-v1")
    assert np.array_equal(hidden.reset(seed=1)[0], full.reset(seed=1)[0][[0, 2]])
    assert np.array_equal(hidden.step(1)[0], full.step(1)[0][[0, 2]])


def test_a_share_of_the_oracle_needs_an_oracle_that_gains():
    assert [pct_oracle(-0.2, oracle) for oracle in (0.8, 0, -1, None, 1e-320)] == [
        -25,
        None,
        None,
        None,
        None,
    ]


def test_neurogym_trials_are_episodes_and_follow_the_seed():
    env = make_env("neurogym/GoNogo-v0", {"timing": {"delay": 200}})
    first, again = (list(play(Oracle(env), env, 20, seed=5)) for _ in range(2))
    assert first == again
    # NeuroGym pays for a go, at the first step of the decision, and nothing for holding back.
    assert {(each.score, each.length, each.is_cut) for each in first} == {(1, 8, False), (0, 12, False)}
    with pytest.raises(InvalidInput, match=r"nearest is '(neurogym|rlboard)/GoNogo-v0'"):
        make_env("GoNogo-v0")


def trials(env, seed):
    """What is seen and paid in three trials, under one series of actions."""
    env.action_space.seed(0)
    actions, seen = [env.action_space.sample() for _ in range(50)], []
    for each in (seed, None, None):
        env.reset(seed=each)
        for action in actions:
            if Oracle.exists(env) and hasattr(env.action_space, "n"):
                assert 0 <= env.unwrapped.oracle_action() < env.action_space.n
            observation, reward, ended, *_ = env.step(action)
            seen.append((observation.tolist(), reward))
            if ended:
                break
    return seen


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
def test_every_neurogym_task_is_refused_or_repeats_itself():
    make_env("neurogym/GoNogo-v0")
    refused = set()
    for name in [name for name in gymnasium.registry if name.startswith("neurogym/")]:
        try:
            inspect_here(EnvSpec(name))
        except InvalidInput:
            refused.add(name)
            continue
        with own_random_state(0):
            first = trials(make_env(name), 3)
        with own_random_state(0):
            assert trials(make_env(name), 3) == first, name
    # The first needs env_kwargs, and NeuroGym itself cannot play the others.
    tasks = ("AnnubesEnv", "perceptualdecisionmaking.ibl20", "perceptualdecisionmaking.roitman02")
    assert refused == {f"neurogym/{task}-v0" for task in tasks}


@pytest.mark.filterwarnings("ignore")
def test_seeded_trials_come_from_both_senses_of_a_scheduled_task():
    env, senses = make_env("neurogym/yang19.go-v0"), set()
    for seed in range(10):
        env.reset(seed=seed)
        steps = [env.step(env.unwrapped.oracle_action())]
        while not steps[-1][2]:
            steps.append(env.step(env.unwrapped.oracle_action()))
        seen = np.abs([step[0] for step in steps[:-1]]).sum(axis=0)
        senses.add(seen[1:17].sum() > seen[17:].sum())
        assert sum(step[1] for step in steps) == 1
    assert senses == {True, False}


@pytest.mark.parametrize("task", ["Bandit", "Reaching1D", "PostDecisionWager"])
def test_a_neurogym_task_with_no_right_action_has_no_oracle(task):
    env = make_env(f"neurogym/{task}-v0")
    env.reset(seed=0)
    assert not Oracle.exists(env)


@pytest.mark.slow
def test_neurogyms_gonogo_is_learned_through_the_adapter(tmp_path):
    spec = {"env": "neurogym/GoNogo-v0", "algorithm": "dqn", "model": "gru", "steps": 5000}
    spec |= {"params": {"learning_rate": 0.005, "utd": 0.1, "hidden_dim": 16, "batch_size": 16}}
    evaluation = {"every": 1000, "episodes": 20, "validation_episodes": 20, "test_episodes": 50}
    folder = train_here(tmp_path, spec | {"evaluation": evaluation})
    last = read_rows(folder)[-1]
    assert 0.3 < last["test_oracle_return"] < 0.7
    assert last["test_pct_oracle"] == 100
    assert last["pct_oracle"] == 100 * last["eval_return"] / last["oracle_return"]
    [played] = cli_json("evaluate", folder / "checkpoints" / "best.safetensors", "--episodes=20")
    assert played["pct_oracle"] == 100
