"""From a sweep's spec to its runs."""

from functools import cache

import pytest

from rlboard.app.index.grouping.groups import _describe_search
from rlboard.env_factory.inspection import inspect_here
from rlboard.errors import InvalidInput
from rlboard.search.plan import plan
from rlboard.spec.env_spec import EnvSpec
from rlboard.spec.sweep import SweepSpec

BASE = {"env": "CartPole-v1", "algorithm": "ppo", "steps": 10_000}
RATE = {"learning_rate": {"log_uniform": [1e-5, 1e-2]}}
facts = cache(lambda env: inspect_here(EnvSpec(env)))


def planned(method, space=RATE, base=(), **more):
    spec = SweepSpec.parse({"method": method, "base": BASE | dict(base), "space": space, **more})
    return plan(spec, "s", lambda env, seconds: facts(env.id), lambda config: None)


def test_a_grid_has_every_point_on_every_seed():
    space = {"algorithm": ["ppo", "dqn"], "batch_size": {"int_uniform": [7, 8]}}
    configs = planned("grid", space, {"seeds": [3, 4]}).configs
    assert [(each.algorithm, each.params["batch_size"], each.seed) for each in configs] == [
        (algorithm, size, seed) for algorithm in ("ppo", "dqn") for size in (7, 8) for seed in (3, 4)
    ]
    assert [each.sweep.member for each in configs] == list(range(8))


def test_random_search_depends_on_its_seed_alone_and_repeats_no_point():
    space = RATE | {"n_epochs": [1, 2]}
    first = planned("random", space, trials=50).points
    assert first == planned("random", dict(reversed(space.items())), trials=50).points
    assert first != planned("random", space, trials=50, seed=1).points
    assert 15 < sum(each["learning_rate"] < 10**-3.5 for each in first) < 35
    assert len(planned("random", {"n_epochs": [1, 2]}, trials=5).configs) == 2


def test_a_population_has_defaults_and_seeds_of_its_own():
    result = planned("pbt", seed=2)
    assert (result.spec.population, result.spec.interval) == (4, 1250)
    assert [(each.seed, each.evaluation.every) for each in result.configs] == [
        (n, 1250) for n in range(8, 12)
    ]
    assert result.points == planned("random", trials=4, seed=2).points


def test_the_burn_in_is_a_third_of_the_steps_in_which_members_learn():
    def burn_in(learning_starts, **more):
        base = {"algorithm": "dqn", "params": {"learning_starts": learning_starts}}
        return planned("pbt", base=base, **more).spec.burn_in

    assert [planned("pbt", interval=each).spec.burn_in for each in (None, 256)] == [3334, 3334]
    assert (burn_in(4000), burn_in(8500), burn_in(9000, burn_in=0)) == (6000, 8750, 0)
    with pytest.raises(InvalidInput, match=r"base\.params\.learning_starts: should be under 8,750"):
        burn_in(8750)


def test_rules_that_differ_split_groups_and_truncation_in_every_round_keeps_its_group():
    def words(**rule):
        return _describe_search(planned("pbt", **rule).configs[0].sweep.search)

    assert words() == words(burn_in=3750) == "pbt of 4 every 1250 from 3750 on a clear lead"
    assert words(selection="truncation") == "pbt of 4 every 1250 from 3750"
    assert {words(selection="truncation", burn_in=each) for each in (0, 1250)} == {"pbt of 4 every 1250"}


@pytest.mark.parametrize(
    ("method", "spec", "field", "cause"),
    [
        ("grid", {}, "space.learning_rate", "a grid needs"),
        ("grid", {"space": {"n_steps": {"int_uniform": [2, 1561]}}}, "space", "1,560"),
        ("grid", {"space": {"n_epochs": [1, 1]}}, "space.n_epochs", "repeat"),
        ("grid", {"space": {"n_epochs": [1]}, "trials": 2}, "trials", "goes with random"),
        ("random", {"space": {"lerning_rate": [1]}}, "space.lerning_rate", "learning_rate"),
        ("random", {"space": {"gamma": {"uniform": [0.5, 1.5]}}}, "space.gamma", "less than or equal to 1"),
        ("random", {"space": {"gamma": {"uniform": [0.9, 0.5]}}}, "space.gamma", "lower bound first"),
        ("random", {"space": {"gamma": {"log_uniform": [0, 1]}}}, "space.gamma", "above 0"),
        ("random", {"space": {"gamma": {}}}, "space.gamma", "one of"),
        ("random", {"space": {"n_epochs": {"uniform": [1, 9]}}}, "space.n_epochs", "use int_uniform"),
        ("random", {"base": {"algorithm": "pop"}}, "base.algorithm", "ppo"),
        ("random", {"base": {"seed": 1, "seeds": [2]}}, "base.seed", "not both"),
        ("pbt", {"space": {"net_arch": [[8], [16]]}}, "space.net_arch", "cannot change"),
        ("pbt", {"space": {"steps": [500, 600]}}, "space.steps", "cannot change"),
        ("pb2", {"base": {"seeds": [0, 1]}}, "base.seeds", "members are not seeds"),
        ("pb2", {"interval": 10_000}, "interval", "under the 10,000 steps"),
        ("pb2", {"interval": 255}, "interval", "256, which is one rollout"),
        ("pb2", {"space": {"gamma": {"log_uniform": [0.1, 0.1 + 2e-17]}}}, "space.gamma", "under the upper"),
        ("grid", {"space": {"": [1]}}, "space", "a name for each"),
        ("random", {"space": {key: list(range(600)) for key in "ab"}}, "space", "over 1,000 values"),
        ("pb2", {"population": 1}, "population", "2"),
        ("pb2", {"burn_in": 8751}, "burn_in", "at most 8,750"),
        ("pb2", {"selection": "greedy"}, "selection", "clear_lead"),
        ("random", {"burn_in": 0}, "burn_in", "goes with pbt or pb2"),
    ],
)  # fmt: skip
def test_a_bad_spec_is_refused_by_its_field(method, spec, field, cause):
    with pytest.raises(InvalidInput) as refusal:
        planned(method, **spec)
    assert refusal.value.problems[0][0] == field
    assert cause in refusal.value.problems[0][1]


def test_a_population_may_search_a_parameter_that_its_first_member_has_at_the_unstored_default():
    assert planned("pbt", {"tau": [1]}, {"algorithm": "dqn"}).points[0] == {"tau": 1}
