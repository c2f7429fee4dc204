"""TPE's trials, pruning and importances, as pure functions of the scores."""

import logging
import math
from functools import cache

import msgspec
import numpy as np
import pytest

from rlboard.env_factory.inspection import inspect_here
from rlboard.errors import InvalidInput
from rlboard.experiments.protocol import RunProgress
from rlboard.rundir.trials import TrialResult
from rlboard.search import importances as importance_cache
from rlboard.search.cost import Span, tuning_cost
from rlboard.search.importances import importances
from rlboard.search.pruning import pruning_bars
from rlboard.search.space import distinct_points
from rlboard.search.tpe import merit, next_trials, ranks, trials_seen_by
from rlboard.search.trial_configs import TrialConfigs
from rlboard.search.tuning import trial_result
from rlboard.search.tuning_plan import plan_tuning
from rlboard.spec.algorithms import ALGORITHMS, AlgorithmEntry, _check_plugin
from rlboard.spec.env_spec import EnvSpec
from rlboard.spec.limits import Limits
from rlboard.spec.measures import BY_RETURN
from rlboard.spec.pruning import best_so_far
from rlboard.spec.resolve import resolve
from rlboard.spec.run import RunSpec
from rlboard.spec.sweep import SweepSpec

BASE = {"env": "CartPole-v1", "algorithm": "ppo", "steps": 9000}
PLANE = {"x": {"uniform": [0, 1]}, "y": {"log_uniform": [0.01, 1]}}
facts = cache(lambda env: inspect_here(EnvSpec(env)))


def inspect(env, seconds):
    return facts(env.id)


def planned(base=(), **more):
    spec = SweepSpec.parse({"method": "tpe", "base": BASE | dict(base), **more})
    return plan_tuning(spec, inspect, lambda config: None, Limits())


def search(score, space=PLANE, count=24, sign=1, pick=min, why_refused=lambda point: None, parallel=4):
    """Run a search to its end. `pick` chooses which of the running trials ends next; a None score fails."""
    spec = SweepSpec.parse(
        {"method": "tpe", "base": BASE, "space": space, "trials": count, "parallel": parallel}
    )
    trials, refused, ended = next_trials(spec, sign, [], [], why_refused)
    while running := [number for number, trial in enumerate(trials) if not trial.result]:
        number = pick(running)
        value = score(trials[number].params)
        result = TrialResult("failed" if value is None else "finished", value)
        trials[number] = msgspec.structs.replace(trials[number], result=result)
        if not ended:
            trials, refused, ended = next_trials(spec, sign, trials, refused, why_refused)
    return [trial.params for trial in trials], refused, ended


def peak(point):
    return -abs(point["x"] - 0.1)


def test_a_trial_sees_the_trials_up_to_its_number_less_the_width():
    assert [trials_seen_by(number, 4) for number in (0, 9, 10, 13, 14, 20)] == [0, 0, 10, 10, 11, 17]
    assert [trials_seen_by(number, 1) for number in (10, 11)] == [10, 11]
    assert [trials_seen_by(number, 16) for number in (15, 16, 26)] == [0, 10, 11]


def test_trials_start_as_random_search_does_and_then_close_in_whatever_the_order_of_finishing(caplog):
    with caplog.at_level(logging.DEBUG, "optuna"):
        logging.getLogger("optuna").addHandler(caplog.handler)
        points, _, _ = search(peak)
        logging.getLogger("optuna").removeHandler(caplog.handler)
    assert not caplog.records
    space = SweepSpec.parse({"method": "tpe", "base": BASE, "space": PLANE}).space
    assert points[:10] == distinct_points(space, 10, np.random.default_rng([0, 0]))
    # Random points would lie 0.41 from the peak on average.
    assert np.mean([-peak(point) for point in points[10:]]) < 0.2
    assert search(peak, dict(reversed(PLANE.items())), pick=max)[0] == points
    assert search(lambda point: -peak(point), sign=-1)[0] == points


def test_failures_are_worst_even_where_scores_are_negative_and_pruned_trials_come_next():
    results = [("finished", -900), ("failed", None), ("pruned", 5), ("finished", -20), ("finished", -20)]
    assert ranks([merit(TrialResult(*result), 1) for result in results]) == [2, 0, 1, 3, 3]
    assert ranks([merit(TrialResult(*result), -1) for result in results]) == [3, 0, 1, 2, 2]
    points, _, _ = search(lambda point: None if point["x"] > 0.5 else -100 - point["y"])
    assert sum(point["x"] > 0.5 for point in points[10:]) <= 3
    points, _, ended = search(lambda point: None)
    assert (len(points), ended) == (10, "its first 10 trials all failed")


def test_a_small_space_of_lists_and_dictionaries_repeats_no_point_and_records_what_is_refused():
    space = {"net": [[8], [8, 8], {"a": 1}, None], "size": [4, 1, 2, 3]}
    points, refused, ended = search(
        lambda point: point["size"],
        space,
        count=16,
        why_refused=lambda point: "too big" if point["size"] == 4 and point["net"] else None,
    )
    assert len(set(map(repr, points))) == len(points) == 13
    assert [(each.params["size"], each.cause) for each in refused] == [(4, "too big")] * 3
    assert ended == "it has tried every point of its space"


def test_a_trial_has_the_mean_of_its_seeds_unless_one_fails():
    def result(*runs):
        return trial_result([RunProgress(*run) for run in runs], 900, BY_RETURN)

    assert result(("finished", 1), ("finished", 4), ("cancelled",)) == TrialResult("finished", 2.5)
    assert result(("finished", 1), ("failed",)) == result(("finished", None)) == TrialResult("failed")
    assert result(("finished", 1), ("paused",)) is None
    assert result(("deleted",)) == TrialResult("cancelled")
    pruned = RunProgress("finished", 2, stop_reason="pruned", curve=[(100, 7), (200, math.nan), (300, 2)])
    assert trial_result([pruned], 900, BY_RETURN) == TrialResult("pruned", 7, [7, 7, 7])
    endless = RunProgress("finished", 20, cut_return=10_000)
    assert trial_result([endless], 900, BY_RETURN) == TrialResult("finished", 10_000)


def test_a_bar_is_the_median_or_the_slowest_leader():
    assert best_so_far([(299, 5), (400, 3), (500, 9), (900, 20)], 900, 1) == [5, 9, 20]
    assert best_so_far([(299, 5), (400, 3), (500, 9), (900, 20)], 900, -1) == [3, 3, 3]
    curves = {90: [1, 60, 80], 80: [30, 50, 70], 70: [40, 55, 60], 20: [20, 20, 20], 10: [10, 10, 10]}
    results = [TrialResult("finished", score, curve) for score, curve in curves.items()]
    assert pruning_bars(results, 1) == [1, 50, 60], "the best trial started worst"
    assert pruning_bars(results, -1) == [40, 55, 60]
    assert pruning_bars([*results[:4], TrialResult("pruned", 1, [1, 1, 1])], 1) == []


def test_importances_find_the_parameter_that_matters_and_are_computed_once():
    space = PLANE | {"net": {"choice": [[8], [8, 8]]}}
    parsed = SweepSpec.parse({"method": "tpe", "base": BASE, "space": space}).space
    points = distinct_points(parsed, 40, np.random.default_rng(0))
    trials = list(zip(points, ranks([(2, peak(point)) for point in points]), strict=True))
    shares = importances(space, trials).shares
    assert next(iter(shares)) == "x"
    assert shares["x"] > 0.6
    assert sum(shares.values()) == pytest.approx(1, abs=1e-3)
    misses = importance_cache._evaluate.cache_info().misses
    assert importances(space, trials).shares == shares
    assert importance_cache._evaluate.cache_info().misses == misses
    assert importances(space, trials[:9]) == ({}, "They need 10 trials that have ended, and there are 9.")
    assert importances(space, [(point, 1) for point in points]) == ({}, "All trials have the same score.")
    assert importances(space, [(point, point is points[0]) for point in points]).shares == {}


def test_every_default_space_names_only_values_that_its_algorithm_takes():
    for entry in ALGORITHMS.values():
        for model in entry.models:
            space = entry.search_space_for(model)
            assert len(space) >= 5
            for name, dimension in space.items():
                for value in dimension.choice or dimension.bounds:
                    entry.params_for(model).parse({name: value})


def test_the_default_space_is_fitted_to_the_base():
    space = planned(
        {"params": {"gamma": 0.9}, "schedule": [{"step": 9, "params": {"ent_coef": 0.1}}]}
    ).spec.space
    assert space.keys().isdisjoint({"gamma", "ent_coef", "log_std_init"})
    assert space["n_steps"].choice == [32, 64, 128], "eight rollouts of the preset's eight environments"
    assert "log_std_init" in planned({"env": "Pendulum-v1"}).spec.space
    space = planned({"algorithm": "dqn", "params": {"buffer_size": 100, "hidden_dim": 8}}).spec.space
    assert space["batch_size"].choice == [32, 64]
    assert "net_arch" not in space


def test_a_plug_in_may_declare_a_space(monkeypatch):
    entry = AlgorithmEntry("Mine", "mine:Mine", search_space={"gamma": [0.9, 0.99]})
    monkeypatch.setitem(ALGORITHMS, "mine", _check_plugin(entry))
    assert planned({"algorithm": "mine"}).spec.trials == 2
    with pytest.raises(InvalidInput, match=r"space: .* base fixes all of mine's default space \(gamma\)"):
        planned({"algorithm": "mine", "params": {"gamma": 0.5}})
    monkeypatch.setitem(ALGORITHMS, "mine", AlgorithmEntry("Mine", "mine:Mine"))
    with pytest.raises(InvalidInput, match="space: is required, since mine declares no default space"):
        planned({"algorithm": "mine"})
    with pytest.raises(ValueError, match="names gama"):
        _check_plugin(AlgorithmEntry("Mine", "mine:Mine", search_space={"gama": [0.9, 0.99]}))


def test_a_later_trial_is_the_run_that_submitting_it_would_give():
    base = {"params": {"num_layers": 3}, "schedule": [{"step": 10, "params": {"gamma": 0.98}}]}
    space = {"algorithm": ["dqn", "ppo"], "hidden_dim": [8, 16], "gamma": {"uniform": [0.5, 0.9]}}
    configs = TrialConfigs(planned(base, space=space).templates)
    for algorithm in ("dqn", "ppo"):
        params = {"hidden_dim": 16, "gamma": 0.6}
        fields = BASE | base | {"algorithm": algorithm, "params": base["params"] | params}
        [submitted] = resolve(RunSpec.parse(fields), inspect)
        later = configs.of({"algorithm": algorithm, **params})
        assert later.model_dump(exclude={"created_at"}) == submitted.model_dump(exclude={"created_at"})
        assert later.params["net_arch"] == [16, 16, 16]


def test_the_cost_counts_the_study():
    cost = tuning_cost(planned().spec, 1000)
    assert (cost.runs, cost.steps) == (Span(30 + 4 * 5, 30 + 4 * 15), Span(50_000, 90_000))
    spec = planned({"seeds": [0, 1]}, trials=12, study={"top": 1, "seeds": 3}).spec
    assert tuning_cost(spec, 1000).runs == Span(30, 30)


@pytest.mark.parametrize(
    ("base", "more", "message"),
    [
        ({}, {"space": {"steps": [1, 2]}}, "space.steps: .*longer runs"),
        ({}, {"space": {"env_kwargs.g": [1, 2]}}, "space.env_kwargs.g: .*different task"),
        ({}, {"space": {"gama": [0.9, 1]}}, "space.gama: .*'gamma'"),
        ({}, {"space": {"gamma": {"uniform": [0.5, 2]}}}, "space.gamma: .*less than or equal to 1"),
        ({}, {"space": {"n_epochs": {"uniform": [1, 9]}}}, "space.n_epochs: .*use int_uniform"),
        ({}, {"space": {"algorithm": ["ppo", "sac"]}}, "space.algorithm: sac does not fit"),
        ({}, {"space": {}}, "space: "),
        ({"seeds": [0, 1]}, {"trials": 501}, "trials: gives 501 configurations on 2 seeds"),
        ({"seeds": [0, 1]}, {"prune": True}, "prune: goes with one seed"),
        ({"evaluation": {"every": 0}}, {"prune": True}, "prune: needs evaluations.* 6,000"),
        ({}, {"prune": True, "trials": 10}, "prune: needs more than 10 trials"),
        ({}, {"study": {"seeds": 1}}, "study.seeds: should be at least 2"),
        ({}, {"study": "no"}, "study: should be false, or"),
        ({}, {"method": "random"}, "space: is required"),
        ({}, {"method": "grid", "space": {"gamma": [1]}, "prune": True}, "prune: goes with tpe"),
    ],
)
def test_a_bad_tuning_is_refused_with_the_field_and_the_cause(base, more, message):
    with pytest.raises(InvalidInput, match=message):
        planned(base, **more)
