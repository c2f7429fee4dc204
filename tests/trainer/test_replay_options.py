"""What the off-policy algorithms can ask of their replay: n-step returns, normalisation and schedules."""

from contextlib import ExitStack

import numpy as np
import pytest
import torch
from gymnasium import spaces

from harness import new_folder, rows_without_times, train_here, train_in, weights_of
from rlboard import load_policy
from rlboard.env_factory.inspection import inspect_here
from rlboard.errors import InvalidInput
from rlboard.rundir.grants import latest_config
from rlboard.search.plan import check_one_meaning
from rlboard.spec.changes import check_change
from rlboard.spec.params import DqnParams, SacParams, Td3Params
from rlboard.spec.resolve import resolve
from rlboard.spec.run import RunSpec
from rlboard.spec.sweep import SweepSpec
from rlboard.study.variants import WrittenVariant, run_fields
from rlboard.trainer.algorithms.dqn import Dqn
from rlboard.trainer.algorithms.protocol import Task
from rlboard.trainer.algorithms.td3 import Td3
from rlboard.trainer.algorithms.update_schedule import EpisodeRounds, updates_due
from rlboard.trainer.buffers.transitions import Outcome
from rlboard.trainer.compiled.continuous import CompiledTd3
from rlboard.trainer.compiled.dqn import CompiledDqn
from rlboard.trainer.envs.serial import SerialEnvs
from rlboard.trainer.envs.space_encoding import SpaceCoder
from rlboard.trainer.run import loop
from rlboard.trainer.run.resume import start_or_resume
from rlboard.trainer.run.state import WorkerHooks

NORMALISED = {"normalize_observations": True, "normalize_rewards": True}
NEVER_TRAINS = {"learning_starts": 1000, "batch_size": 4, "net_arch": []}


def make(kind, rows=1, masked=False, **params):
    is_dqn = issubclass(kind, Dqn)
    coder = SpaceCoder(spaces.Box(-99, 99, (1,)), spaces.Discrete(2) if is_dqn else spaces.Box(-1, 1, (1,)))
    parsed = (DqnParams if is_dqn else Td3Params).parse(NEVER_TRAINS | {"n_envs": rows} | params)
    return kind(parsed, Task(coder, 100, 0, torch.device("cpu"), rows, masked=masked))


def feed(algorithm, step, rewards, endings=None, **masks):
    """One step. Each row sees its reward, and then 50 more. An ending is T(erminated) or t(runcated)."""
    rewards = np.array(rewards, np.float32)
    endings, seen = np.array(list(endings or "." * len(rewards))), rewards[:, None]
    actions = np.zeros(len(rewards), np.int64) if isinstance(algorithm, Dqn) else algorithm.actions
    outcome = Outcome(seen, actions, rewards, seen + 50, endings == "T", endings == "t", endings != "")
    if own := getattr(algorithm, "outcome", None):
        for array, values in zip(own, outcome, strict=True):
            array[:] = values
    algorithm.learn(own or outcome, step, **masks)


def test_n_step_returns_of_two_copies_in_a_ring_that_has_wrapped():
    dqn = make(Dqn, rows=2, masked=True, n_steps=3, gamma=0.5, buffer_size=9, batch_size=9)
    for step, endings in enumerate(["..", "..", "..", "T.", ".t", ".."], 1):
        feed(dqn, 2 * step, [step, 10 * step], endings, next_masks=np.array([[True, step == 4]] * 2))
    batch = dqn.sampler.batch_of(np.arange(3, 12))
    assert batch.observation.ravel().tolist() == [20, 3, 30, 4, 40, 5, 50, 6, 60]
    assert batch.reward.tolist() == [20 + 15 + 10, 3 + 2, 30 + 20 + 12.5, 4, 40 + 25, 5 + 3, 50, 6, 60]
    assert batch.next_observation.ravel().tolist() == [90, 54, 100, 54, 100, 56, 100, 56, 110]
    assert dqn.discount.tolist() == [0.125, 0.25, 0.125, 0.5, 0.25, 0.25, 0.5, 0.5, 0.5]
    assert np.flatnonzero(batch.terminated).tolist() == [1, 3]
    assert np.flatnonzero(batch.next_mask[:, 1]).tolist() == [0, 1, 3]

    # After a restart that lost the episodes under way, no return runs on into the new ones.
    dqn.sampler.cut_episodes()
    feed(dqn, 14, [7, 70], next_masks=np.ones((2, 2), bool))
    assert dqn.sampler.batch_of(np.arange(5, 14)).reward[3:].tolist() == [5 + 3, 50, 6, 60, 7, 70]


@pytest.mark.parametrize("kind", [Dqn, CompiledDqn, Td3, CompiledTd3])
def test_the_loss_discounts_by_the_length_of_the_return(kind):
    algorithm = make(kind, n_steps=3, gamma=0.5, batch_size=16)
    for name, network in algorithm.networks.items():
        for key, tensor in network.state_dict().items():
            tensor.fill_(8 if "target" in name and "bias" in key else 0)
    feed(algorithm, 1, [1])
    feed(algorithm, 2, [4], "t")
    loss = algorithm.train(2, 1)["loss"]
    # The targets are 1 + 4/2 + 8/4 = 5 and 4 + 8/2 = 8. TD3 adds up the squared errors of two critics.
    losses = np.array([4.5, 7.5] if isinstance(algorithm, Dqn) else [2 * 25, 2 * 64])
    assert set(algorithm.sampler.last_slots) == {1}
    assert set(algorithm.discount) == {0.25, 0.5}
    assert loss == pytest.approx(losses[(algorithm.discount == 0.5).astype(int)].mean())


def test_the_kernel_sums_the_same_returns():
    dqn = make(CompiledDqn, rows=2, n_steps=3, gamma=0.5, buffer_size=9, batch_size=9)
    for step, endings in enumerate(["..", "..", "..", "T.", ".t", ".."], 1):
        feed(dqn, 2 * step, [step, 10 * step], endings)
    for _ in range(5):
        dqn.train(12, 1)
        batch, discount = dqn.learner._batch, dqn.discount.tolist()
        numbers = [2 * seen - 2 if seen < 10 else seen // 5 - 1 for seen in batch.observation.ravel()]
        expected = dqn.sampler.batch_of(np.array(numbers, np.int64))
        assert all(map(np.array_equal, batch[:5], expected))
        assert discount == dqn.discount.tolist()


@pytest.mark.parametrize("kind", [Dqn, CompiledDqn, Td3, CompiledTd3])
def test_values_are_stored_raw_and_normalised_as_they_are_used(kind):
    quiet = {"exploration_initial_eps": 0, "exploration_final_eps": 0}
    quiet = quiet if issubclass(kind, Dqn) else {"noise_std": 0}
    algorithm = make(kind, gamma=0.5, learning_starts=2, batch_size=3, **NORMALISED, **quiet)
    feed(algorithm, 1, [2])
    feed(algorithm, 2, [9])
    assert algorithm.replay.stored.observation[:2, 0].tolist() == [2, 9]
    # The observations have mean 5.5 and deviation 3.5. The returns, 2 and 10, have deviation 4.
    batch = algorithm.sampler.batch_of(np.array([0, 1, 1]))
    assert batch.observation.ravel() == pytest.approx([-1, 1, 1], abs=1e-3)
    assert batch.next_observation.ravel().tolist() == [10, 10, 10]
    assert batch.reward == pytest.approx([0.5, 2.25, 2.25], abs=1e-3)

    weight, bias = algorithm.networks[algorithm.acting_network].state_dict().values()
    weight.zero_()[0], bias[:] = 1, 0
    expected = 1 if isinstance(algorithm, Dqn) else np.tanh(-1)
    assert algorithm.act(np.array([[2]], np.float32), 2).item() == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("kind", [Dqn, CompiledDqn])
def test_the_target_moves_by_tau_at_sb3s_steps(kind):
    dqn = make(kind, rows=2, target_update_interval=7, tau=0.5)
    bias, target_bias = (list(network.state_dict().values())[1] for network in dqn.networks.values())
    bias[:], target_bias[:] = 8, 0
    seen = []
    for step in range(2, 16, 2):
        feed(dqn, step, [0, 0])
        seen.append(target_bias[0].item())
    assert seen == [0, 0, 4, 4, 4, 6, 6]


def test_minus_one_gradient_steps_is_one_for_each_step_collected():
    params = SacParams.parse({"gradient_steps": -1, "train_freq": [3, "step"], "n_envs": 2})
    assert updates_due(params, np.arange(96, 110, 2)).tolist() == [0, 0, 0, 6, 0, 0, 6]
    given = {"gradient_steps": -1, "train_freq": [2, "episode"], "learning_starts": 5}
    rounds = EpisodeRounds(SacParams.parse(given))
    due = [rounds.count_step(step in (1, 3, 6, 8), step) for step in range(1, 10)]
    assert due == [0, 0, 0, 0, 0, 0, 0, 5, 0]


def resolved(params, **fields):
    spec = {"env": "CartPole-v1", "algorithm": "dqn", "params": params} | fields
    return resolve(RunSpec.parse(spec), inspect_here)[0].params


def test_an_interval_displaces_the_presets_sync_and_defaults_are_not_stored():
    params = resolved({"target_update_interval": 10})
    assert (params["target_update_interval"], params["target_sync_updates"]) == (10, None)
    assert resolved(params) == params
    assert resolved({"n_steps": 1, "tau": 1, "use_her": False}).keys().isdisjoint(DqnParams.added_later())


@pytest.mark.parametrize(
    ("params", "fields", "message"),
    [
        ({"target_update_interval": 9, "target_sync_updates": 9}, {}, "target_update_interval: .*only one"),
        ({"gradient_steps": 0}, {}, "gradient_steps: should be at least 1, or -1"),
        ({"train_freq": [1, "episode"], "n_envs": 2}, {}, "train_freq_unit: .*n_envs"),
        ({"n_sampled_goal": 2}, {}, "n_sampled_goal: would have no effect without use_her"),
        ({"use_her": True, "n_steps": 2}, {}, "n_steps: should be 1 with use_her"),
        ({"use_sde": True}, {"algorithm": "td3"}, "'use_sde' for td3; it goes with 'ppo' or 'a2c' or 'sac'"),
        ({"ent_coef": "auto_0"}, {"algorithm": "sac"}, "ent_coef: should have a number above 0"),
        ({"ent_coef": 0.1, "ent_coef_init": 2}, {"algorithm": "sac"}, "ent_coef_init: would have no effect"),
        ({"ent_coef": "auto_3", "ent_coef_init": 2}, {"algorithm": "sac"}, "ent_coef_init: contradicts"),
        ({"target_update_interval": 2}, {"algorithm": "tqc"}, "no effect with gradient_steps 1"),
        ({"n_steps": 2}, {"model": "gru"}, "n_steps: is not for dqn with a model that has memory"),
        ({"normalize_observations": True}, {"model": "impala"}, "normalize_observations: is not for impala"),
        ({"n_steps": 2}, {"env": "rlboard/Tennis-v0", "algorithm": "td3"}, "n_steps: .*one player"),
    ],
)
def test_refusals(params, fields, message):
    with pytest.raises(InvalidInput, match=message):
        resolved(params, **fields)


def slow(*case):
    return pytest.param(*case, marks=pytest.mark.slow)


@pytest.mark.parametrize(
    ("algorithm", "env", "params"),
    [
        ("dqn", "CartPole-v1", {"n_steps": 3, "target_update_interval": 10, "tau": 0.5}),
        slow("dqn", "CartPole-v1", {"target_update_interval": 10, "gradient_steps": -1}),
        slow("dqn", "rlboard/BitFlipping-v0", {"use_her": True, **NORMALISED}),
        slow("tqc", "Pendulum-v1", {"n_steps": 4}),
        slow("td3", "Pendulum-v1", {"train_freq": [2, "episode"], "n_envs": 1, **NORMALISED}),
    ],
)
def test_a_run_is_the_same_when_fused_and_when_resumed(tmp_path, monkeypatch, algorithm, env, params):
    replay = {"learning_starts": 30, "batch_size": 8, "buffer_size": 77, "train_freq": 3, "n_envs": 3}
    spec = {"env": env, "algorithm": algorithm, "preset": False, "steps": 200, "log_every": 70}
    spec |= {"params": replay | {"net_arch": [8]} | params, "env_kwargs": {"max_episode_steps": 13}}
    spec["evaluation"] = {"every": 0, "validation_episodes": 1, "test_episodes": 0}
    folder, questions = new_folder(tmp_path, spec), iter(range(1000))
    with pytest.raises(loop.Stopped):
        train_in(folder, should_stop=lambda: next(questions) >= 41)
    train_in(folder)
    monkeypatch.setattr(loop, "collector_of", lambda run: None)
    whole = train_here(tmp_path, spec)
    assert sum("loss" in row for row in rows_without_times(whole)) >= 2
    assert (weights_of(folder), rows_without_times(folder)) == (weights_of(whole), rows_without_times(whole))
    policy = load_policy(whole / "checkpoints" / "latest.safetensors")
    assert bool(policy._moments) == ("normalize_observations" in params)


def test_episodes_that_cannot_be_restored_are_cut_in_the_replay(tmp_path, monkeypatch):
    spec = {"env": "CartPole-v1", "algorithm": "dqn", "backend": "torch", "params": {"n_steps": 2}}
    folder, questions = new_folder(tmp_path, spec | {"steps": 1000}), iter(range(1000))
    with pytest.raises(loop.Stopped):
        train_in(folder, should_stop=lambda: next(questions) >= 3)
    monkeypatch.setattr(SerialEnvs, "restore", lambda *_: False)
    with ExitStack() as stack:
        run = start_or_resume(folder, latest_config(folder), stack, WorkerHooks(), lambda: None)
    replay = run.agent.algorithm.replay
    assert np.flatnonzero(replay.stored.truncated).tolist() == [replay.added - 1]


def test_a_live_run_changes_between_the_two_ways_of_syncing_its_target():
    [config] = resolve(RunSpec.parse({"env": "CartPole-v1", "algorithm": "dqn"}), inspect_here)
    changed = check_change(config, {"target_update_interval": 50})
    assert changed == {"target_update_interval": 50, "target_sync_updates": None}
    config = config.model_copy(update={"params": config.params | changed})
    changed = check_change(config, {"target_sync_updates": 7})
    assert changed == {"target_update_interval": None, "target_sync_updates": 7}


def test_a_sweep_gives_no_n_steps_to_both_kinds_of_algorithm():
    base = {"env": "CartPole-v1", "algorithm": "ppo", "params": {"n_steps": 32}}
    sweep = {"base": base, "method": "grid"}
    check_one_meaning(SweepSpec.parse(sweep | {"space": {"algorithm": ["ppo", "a2c"]}}))
    with pytest.raises(InvalidInput, match=r"base\.params\.n_steps: means one thing in ppo and a2c"):
        check_one_meaning(SweepSpec.parse(sweep | {"space": {"algorithm": ["ppo", "dqn"]}}))


def test_a_studys_rollout_length_does_not_become_an_n_step_return():
    base = {"params": {"n_steps": 32}}
    dqn, ppo, sac = (WrittenVariant(name, "trained", {"algorithm": name}) for name in ("dqn", "ppo", "sac"))
    assert run_fields(base, dqn, [dqn, ppo], "CartPole-v1", {})[1] == ["n_steps"]
    assert run_fields(base, ppo, [dqn, ppo], "CartPole-v1", {})[1] == []
    assert run_fields(base, dqn, [dqn, sac], "CartPole-v1", {})[1] == []
