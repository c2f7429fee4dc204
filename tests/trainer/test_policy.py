import json

import numpy as np
import pytest
import torch
from safetensors import safe_open
from safetensors.torch import load_file, save_file

from harness import QUICK, cli, train_here
from rlboard import InvalidInput, NotFound, load_policy


@pytest.fixture(scope="module")
def weights(tmp_path_factory):
    return train_here(tmp_path_factory.mktemp("policy"), QUICK) / "checkpoints" / "best.safetensors"


def with_card(weights, path, **changes):
    with safe_open(weights, "pt") as file:
        card = json.loads(file.metadata()["rlboard"])
    save_file(load_file(weights), path, {"rlboard": json.dumps(card | changes)})
    return path


def test_the_file_holds_every_network_by_name(weights):
    assert {key.split(".")[0] for key in load_file(weights)} == {"actor", "critic"}


def test_loading_leaves_the_callers_random_state_alone(weights):
    before = torch.get_rng_state()
    assert type(load_policy(str(weights)).act([0.5])) is int
    assert torch.equal(torch.get_rng_state(), before)


def test_a_wrong_observation_is_named(weights):
    with pytest.raises(InvalidInput, match=r"observation: has shape \(4,\)"):
        load_policy(weights).act(np.zeros(4))


@pytest.mark.parametrize(
    ("changes", "says"),
    [
        ({"format_version": 99, "model": "future"}, "upgrade rlboard"),
        ({"net_arch": [10**6, 10**6]}, "damaged"),
        ({"action_space": {}}, "damaged"),
        ({"step": "x"}, "damaged"),
    ],
)
def test_a_wrong_card_is_refused(weights, tmp_path, changes, says):
    with pytest.raises(InvalidInput, match=says):
        load_policy(with_card(weights, tmp_path / "w", **changes))


def test_other_files_are_refused(weights, tmp_path):
    torch.save({"w": torch.ones(1)}, tmp_path / "pickle")
    save_file({"w": torch.ones(1)}, tmp_path / "foreign")
    (tmp_path / "cut").write_bytes(weights.read_bytes()[:-10])
    for name, says in [("pickle", "not a safetensors"), ("foreign", "did not write"), ("cut", "damaged")]:
        with pytest.raises(InvalidInput, match=says):
            load_policy(tmp_path / name)
    with pytest.raises(NotFound):
        load_policy(tmp_path / "missing")


def test_a_file_cannot_make_evaluate_import_a_module(weights, tmp_path):
    result = cli("evaluate", with_card(weights, tmp_path / "w", env="this:Env-v0"))
    assert result.returncode == 2
    assert "module:Env" in result.stderr
    assert "Zen" not in result.stderr + result.stdout


@pytest.mark.parametrize("activation", ["relu", "tanh"])
def test_a_policy_acts_as_its_torch_network_does_and_follows_changes_to_it(tmp_path, activation):
    spec = {"env": "Aim-v0", "algorithm": "a2c", "steps": 50, "params": {"activation": activation}}
    policy = load_policy(train_here(tmp_path, spec) / "checkpoints" / "latest.safetensors")
    before, heard = policy.act([0.5]), []
    policy.network.layers[-1].bias += 0.125
    assert policy.act([0.5]) == pytest.approx(before + 0.125, abs=1e-6)
    policy.network.register_forward_hook(lambda *given: heard.append(given[-1]))
    policy.reset()
    assert policy.act([0.5]) == pytest.approx(before + 0.125, abs=1e-6)
    assert len(heard) == 1
