"""Parameters that the first release lacked, and values such as `lin_3e-4`."""

from functools import cache

import pytest

from rlboard import InvalidInput
from rlboard.env_factory.inspection import inspect_here
from rlboard.search.plan import plan
from rlboard.spec.changes import check_change
from rlboard.spec.env_spec import EnvSpec
from rlboard.spec.limits import Limits
from rlboard.spec.resolve import resolve
from rlboard.spec.run import RunSpec
from rlboard.spec.sweep import SweepSpec

BASE = {"env": "Pendulum-v1", "algorithm": "ppo", "preset": False}


@cache
def facts_of(env):
    return inspect_here(EnvSpec(env), None)


def inspect(env, seconds):
    return facts_of(env.id)


def resolved(params, **fields):
    return resolve(RunSpec.parse(BASE | {"params": params} | fields), inspect)[0]


def test_they_are_stored_only_where_they_change_what_is_trained():
    plain = resolved({}).params
    assert not plain.keys() & {"use_sde", "ortho_init", "critic_net_arch", "target_kl"}
    assert resolved({"use_sde": False, "ortho_init": True, "critic_net_arch": [64, 64]}).params == plain
    used = {"use_sde": True, "ortho_init": False, "critic_net_arch": []}
    assert resolved(used).params == plain | used


def test_a_linear_value_is_stored_as_a_number_and_a_schedule():
    expanded = {"clip_range_vf": 0.5, "clip_range_vf_schedule": "linear"}
    config = resolved({"clip_range_vf": "lin_5e-1"})
    assert config.params == resolved(expanded).params
    assert check_change(resolved({}), {"clip_range_vf": "lin_0.5"}) == expanded
    assert check_change(resolved({"target_kl": 0.1}), {"target_kl": None}) == {"target_kl": None}


@pytest.mark.parametrize(
    ("params", "fields", "says"),
    [
        ({"gamma": "lin_0.9"}, {}, "params.gamma: cannot follow a schedule .* learning_rate, clip_range"),
        ({"learning_rate": "lin_fast"}, {}, "params.learning_rate: should be a number, or lin_"),
        ({"learning_rate": "lin_2"}, {}, "params.learning_rate: should be less than or equal to 1"),
        ({"clip_range": "lin_0.1", "clip_range_schedule": "constant"}, {}, "params.clip_range: .* is linear"),
        ({"sde_sample_freq": 4}, {}, "params.sde_sample_freq: would have no effect without use_sde"),
        ({"use_sde": True, "sde_sample_freq": 0}, {}, "params.sde_sample_freq: should be at least 1"),
        ({"clip_range_vf_schedule": "linear"}, {}, "would have no effect without clip_range_vf"),
        ({"use_sde": True}, {"env": "CartPole-v1"}, "params.use_sde: needs continuous actions"),
        ({"critic_net_arch": [8]}, {"model": "impala"}, "params.critic_net_arch: is not for impala"),
        ({"activation": "elu"}, {"backend": "numba"}, "backend: numba has no kernels for the activation elu"),
        ({"use_sde": True}, {"backend": "numba", "model": "gru"}, "no kernels for use_sde with a memory"),
    ],
)
def test_mistakes_are_refused_by_name(params, fields, says):
    with pytest.raises(InvalidInput, match=says):
        resolved(params, **fields)


def test_the_limit_on_weights_holds_for_the_critic():
    with pytest.raises(InvalidInput, match=r"params.critic_net_arch: gives a network of 1,004,000 weights"):
        Limits(weights=10**6).check_size(resolved({"critic_net_arch": [1000, 1000]}), facts_of("Pendulum-v1"))


def rates_of_sweep(method, choice, **params):
    spec = {
        "method": method,
        "base": BASE | {"params": params},
        "space": {"learning_rate": {"choice": choice}},
    }
    configs = plan(SweepSpec.parse(spec), "sweep", inspect, lambda config: None).configs
    return [(config.params["learning_rate"], config.params["learning_rate_schedule"]) for config in configs]


def test_linear_values_in_sweeps():
    assert rates_of_sweep("grid", ["lin_1e-3", "1e-3"]) == [(0.001, "linear"), (0.001, "constant")]
    assert rates_of_sweep("grid", [0.1, 0.2], learning_rate="lin_1e-3") == [(0.1, "linear"), (0.2, "linear")]
    with pytest.raises(InvalidInput, match=r"space.learning_rate: .*base.params.learning_rate_schedule"):
        rates_of_sweep("pbt", ["lin_1e-3", "lin_1e-4"])
