"""Schedules, taking over from a donor, and testing on a held-out environment."""

import shutil
from contextlib import closing

import pytest
import torch

from harness import QUICK, new_folder, read_rows, rows_without_times, train_here, train_in, weights_of
from rlboard import load_policy
from rlboard.rundir.checkpoints import state_path
from rlboard.rundir.commands import read_events
from rlboard.rundir.population import Exploit, MemberPlan, donor_path, read_segment, write_member_plan
from rlboard.spec.run import Membership, RunConfig
from rlboard.trainer.checkpoints.full import read_full_checkpoint
from rlboard.trainer.checkpoints.weights import read_weights
from rlboard.trainer.evaluation import Evaluator
from rlboard.trainer.run.loop import Held, Stopped
from rlboard.trainer.seeding import Stream

PARAMS = {
    "ppo": {"n_steps": 50, "n_epochs": 1, "batch_size": 50, "normalize_observations": True},
    "dqn": {"learning_starts": 20, "train_freq": 10, "net_arch": [8]},
    "sac": {"learning_starts": 20, "train_freq": 20, "net_arch": [8], "batch_size": 8},
}


def member(data, algorithm, backend, seed, learning_rate=0.01):
    """After its first segment."""
    params = PARAMS[algorithm] | {"learning_rate": learning_rate}
    spec = QUICK | {"algorithm": algorithm, "params": params, "seed": seed, "backend": backend, "steps": 300}
    folder = new_folder(data, spec | {"env_kwargs": {"continuous": algorithm == "sac"}})
    config = RunConfig.model_validate_json((folder / "config.json").read_bytes())
    config = config.model_copy(update={"sweep": Membership(id="s", member=seed, interval=100)})
    (folder / "config.json").write_text(config.model_dump_json())
    with pytest.raises(Held):
        train_in(folder)
    return folder


def hand_over(donor, folder, **params):
    shutil.copy(state_path(donor, 100), donor_path(folder, 100))
    write_member_plan(folder, MemberPlan(100, [Exploit(100, donor.name, params, "")]))


def arrays(state):
    if isinstance(state, dict | list):
        return [
            each for part in (state.values() if isinstance(state, dict) else state) for each in arrays(part)
        ]
    return [state.tolist()] if hasattr(state, "tolist") else []


def distance(a, b):
    """Between the acting networks."""
    names = [name for name in a.tensors if name.startswith(f"{a.metadata.acting_network}.")]
    return max((a.tensors[name] - b.tensors[name]).abs().max().item() for name in names)


@pytest.mark.parametrize("backend", ["torch", "numba"])
@pytest.mark.parametrize("algorithm", PARAMS)
def test_after_a_copy_the_weights_are_the_donors_and_the_learning_rate_is_new(tmp_path, algorithm, backend):
    donor, folder = (member(tmp_path, algorithm, backend, seed) for seed in (0, 1))
    theirs = read_full_checkpoint(state_path(donor, 100))
    assert distance(read_full_checkpoint(state_path(folder, 100)), theirs) > 0.1

    hand_over(donor, folder, learning_rate=1e-7)
    with pytest.raises(Stopped):
        train_in(folder, should_stop=lambda: True)
    ours = read_full_checkpoint(state_path(folder, 100))
    assert ours.metadata.seed == 1
    for name, tensor in theirs.tensors.items():
        assert name.startswith("state.") or torch.equal(ours.tensors[name], tensor), name
    assert arrays(ours.state["agent"]) == arrays(theirs.state["agent"]) != []

    # Adam moves a weight by about the learning rate in each update, and there are at most ten.
    write_member_plan(donor, MemberPlan(100))
    for each in (folder, donor):
        with pytest.raises(Held):
            train_in(each)
    assert 0 < distance(read_full_checkpoint(state_path(folder, 200)), theirs) < 1e-5
    assert distance(read_full_checkpoint(state_path(donor, 200)), theirs) > 1e-3


def test_a_member_reports_its_evaluation_and_goes_on_if_its_donors_file_is_damaged(tmp_path):
    donor, folder = (member(tmp_path, "ppo", "auto", seed) for seed in (0, 1))
    assert read_segment(folder).score == read_rows(folder)[-1]["eval_return"]
    before = read_full_checkpoint(state_path(folder, 100))
    hand_over(donor, folder, learning_rate=1e-7)
    donor_path(folder, 100).write_bytes(b"torn")
    with pytest.raises(Held):
        train_in(folder)
    assert 0 < distance(read_full_checkpoint(state_path(folder, 200)), before) < 1e-5
    assert "kept its own weights" in read_events(folder)[-1].warnings[0]


def test_a_schedule_takes_effect_at_its_step_also_across_an_interruption(tmp_path):
    spec = QUICK | {"params": QUICK["params"] | {"learning_rate": 0.01}}
    schedule = [{"step": 200, "params": {"learning_rate": 1e-8}}, {"step": 400, "params": {"n_epochs": 1}}]
    steady = train_here(tmp_path, spec | {"steps": 200})
    whole = train_here(tmp_path, spec | {"schedule": schedule})
    (_, early), (metadata, late) = (
        read_weights(each / "checkpoints/latest.safetensors") for each in (steady, whole)
    )
    assert 0 < max((early[name] - late[name]).abs().max() for name in early) < 1e-6
    assert (metadata.params["learning_rate"], metadata.params["n_epochs"]) == (1e-8, 1)

    broken, steps = new_folder(tmp_path, spec | {"schedule": schedule}), [0]
    for stop in (200, 400):
        with pytest.raises(Stopped):
            train_in(broken, should_stop=lambda at=stop: at in steps, report=lambda at, row: steps.append(at))
    assert weights_of(train_in(broken)) == weights_of(whole)
    assert rows_without_times(broken) == rows_without_times(whole)


def test_the_held_out_environment_is_used_for_the_test_alone(tmp_path):
    """Each step earns 1, and an episode lasts as long as its limit."""
    evaluation = QUICK["evaluation"] | {"test_env_kwargs": {"max_episode_steps": 3}}
    spec = {"env": "CartPole-v1", "env_kwargs": {"max_episode_steps": 5}, "evaluation": evaluation}
    last = read_rows(train_here(tmp_path, QUICK | spec))[-1]
    keys = ("eval_return", "seen_return", "test_return", "generalisation_gap")
    assert [last[key] for key in keys] == [5, 5, 3, 2]


def test_members_are_scored_on_the_same_episodes(tmp_path):
    folders = [member(tmp_path, "ppo", "auto", seed) for seed in (0, 1)]
    policy = load_policy(folders[0] / "checkpoints/latest.safetensors")
    returns = set()
    for folder in folders:
        config = RunConfig.model_validate_json((folder / "config.json").read_bytes())
        with closing(
            Evaluator(config.model_copy(update={"env": "Fingerprint-v0"}), lambda: None)
        ) as evaluator:
            returns.add(evaluator.play(policy, Stream.EVALUATION, 2).so_far)
    assert len(returns) == 1
