"""The converter's table of SB3's defaults, and the manual's page, agree with both libraries."""

import inspect
import json
import re

import pytest

from manual import prose
from rlboard.spec.algorithms import find_algorithm
from rlboard.zoo.defaults import KNOWN_KEYS, SB3_ALGORITHMS

pytestmark = pytest.mark.slow

OURS = [name for name in SB3_ALGORITHMS if name != "ppo_lstm"]


def defaults_of(kind):
    parameters = inspect.signature(kind).parameters.values()
    return {each.name: each.default for each in parameters if each.default is not each.empty}


def real_defaults(name):
    """The arguments of SB3's algorithm and of its policy, as a model that is given none has them."""
    sb3, contrib = pytest.importorskip("stable_baselines3"), pytest.importorskip("sb3_contrib")
    kind = {"tqc": contrib.TQC, "ppo_lstm": contrib.RecurrentPPO}.get(name) or getattr(sb3, name.upper())
    arguments = defaults_of(kind)
    small = {"buffer_size": 10} if "buffer_size" in arguments else {}
    env = "CartPole-v1" if name == "dqn" else "Pendulum-v1"
    policy = kind("MlpLstmPolicy" if name == "ppo_lstm" else "MlpPolicy", env, device="cpu", **small).policy
    of_policy = defaults_of(type(policy))
    of_policy["activation_fn"] = policy.activation_fn.__name__
    layers = policy.net_arch
    if isinstance(layers, dict):
        assert layers["pi"] == layers["vf"]
    of_policy["net_arch"] = layers["pi"] if isinstance(layers, dict) else layers
    if "n_critics" in of_policy:
        of_policy["n_critics"] = len(policy.critic.q_networks)
    return arguments, of_policy


@pytest.mark.parametrize("name", SB3_ALGORITHMS)
def test_the_table_has_sb3s_defaults(name):
    arguments, of_policy = real_defaults(name)
    table = SB3_ALGORITHMS[name]
    assert table.arguments.items() <= arguments.items()
    assert table.policy_kwargs.items() <= of_policy.items()
    assert arguments.keys() - KNOWN_KEYS == {"_init_setup_model"}


@pytest.mark.parametrize("name", OURS)
def test_the_page_has_each_default_and_name_that_differs(name):
    arguments, of_policy = real_defaults(name)
    entry = find_algorithm(name)
    ours = {key: field.default for key, field in entry.params.model_fields.items()}
    theirs = arguments | of_policy | {"activation": of_policy["activation_fn"].lower()}
    # What SB3 does where it has no argument of that name.
    theirs |= {"n_envs": 1, "normalize_observations": False, "normalize_rewards": False, "use_her": False}
    theirs |= {"rescale_actions": False} | ({"action_masks": False} if entry.takes_masks else {})
    if arguments.get("action_noise", "none") is None:
        theirs["noise_std"] = 0
    differing = {key: (theirs[key], ours[key]) for key in ours.keys() & theirs if ours[key] != theirs[key]}

    page = prose("from-sb3.md")
    rows = re.findall(r"^\| `(\w+)` \| ([\w, ]+) \| `(.+?)` \| `(.+?)` \|", page, re.M)
    listed = {
        key: tuple(map(json.loads, values)) for key, names, *values in rows if name in names.split(", ")
    }
    assert listed == differing

    table = SB3_ALGORITHMS[name]
    renamed = (table.arguments | table.policy_kwargs).keys() - ours.keys()
    assert [key for key in renamed if f"`{key.replace('_kwargs', '_class')}`" not in page] == []
