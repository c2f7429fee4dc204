import math

import numpy as np
import pytest
from scipy import stats

from rlboard import InvalidInput, WrongState
from rlboard.app.analytics.aggregate.aggregate import aggregate
from rlboard.app.analytics.aggregate.improvements import stratified_z
from rlboard.app.analytics.compare import compare
from rlboard.app.analytics.stats import bootstrap
from rlboard.queries import RunQuery, Scoring


@pytest.fixture
def versus(index):
    def versus(a, b, **scoring):
        index.scan()
        return compare(
            index.snapshot(),
            RunQuery(),
            index.run(a[0].name).group,
            index.run(b[0].name).group,
            Scoring(**scoring),
        )

    return versus


@pytest.fixture
def across(index):
    def across(**options):
        index.scan()
        return aggregate(index.snapshot(), RunQuery(), Scoring(), **options)

    return across


def test_a_comparison_by_hand(add, versus):
    a, b = add(11, 12, 13, lr=1, gamma=0.9), add(1, 2, 3, lr=2, gamma=0.9, extra=True)
    result = versus(a, b)
    # The standard error is the root of 2 / 3, with 4 degrees of freedom.
    assert (result.difference, result.low, result.high) == pytest.approx((10, 7.733042, 12.266958))
    assert (result.probability_of_improvement, result.winner, result.verdict) == (
        1,
        "a",
        "a is better than b",
    )
    assert result.config_diff == {"lr": {"a": 1, "b": 2}, "extra": {"a": None, "b": True}}
    assert (versus(b, a).difference, versus(b, a).winner) == (-10, "b")


def test_overlapping_or_single_seeds_name_no_winner(add, versus):
    a, b, single = add(1, 2, 9, math.nan, lr=1), add(2, 3, lr=2), add(1000, lr=3)
    result = versus(a, b)
    assert (result.winner, result.probability_of_improvement) == (None, pytest.approx(2.5 / 8))
    assert result.verdict.startswith("too close to call")
    assert (result.a.failed, sorted(result.a.scores.values())) == (1, [1, 1, 2, 9])
    assert (versus(single, b).low, versus(single, b).winner) == (None, None)


def test_what_cannot_be_compared_says_why(add, versus):
    a = add(1, 2)
    with pytest.raises(InvalidInput, match="is on Other"):
        versus(a, add(1, 2, env="Other"))
    with pytest.raises(WrongState, match="has no score"):
        versus(a, add(1, 2, lr=1), budget=10**6)


def test_an_aggregate_by_hand(add, across):
    add(0, 2, 4, 10, env="A", algorithm="x")
    add(100, 600, 900, 2100, env="B", algorithm="x")
    add(0, 2, env="A", algorithm="y")
    add(100, 200, math.nan, env="B", algorithm="y")
    result = across(normalize="baselines", baselines={"A": (0, 10), "B": (100, 1100)})
    x, y = result.rows
    # x scores 0, 0.2, 0.4 and 1 on A, and 0, 0.5, 0.8 and 2 on B.
    assert (x.label, x.n, y.label, y.n, y.failed) == ("x", 8, "y", 5, 1)
    assert (x.iqm, x.mean, x.optimality_gap) == pytest.approx((1.9 / 4, 4.9 / 8, 4.1 / 8))
    assert x.iqm_low < x.iqm < x.iqm_high
    assert (x.profile.threshold[0], x.profile.share[0], x.profile.share[-1]) == (0, 0.75, 0)
    assert x.profile.share[x.profile.threshold.index(1)] == 1 / 8
    [pair] = result.improvements
    # The seed of y that diverged scores 100, the worst that was logged on B.
    assert (pair.a, pair.b, pair.probability) == ("x", "y", pytest.approx((6 / 8 + 10 / 12) / 2))
    assert result.warnings == []
    assert across(normalize="baselines", baselines={"A": (0, 10), "B": (100, 1100)}) == result
    assert across(normalize="minmax").rows[0].iqm == pytest.approx((0.2 + 0.25 + 0.4 + 0.4) / 4)


@pytest.mark.parametrize(("seeds", "verdict"), [(2, "too few seeds to call"), (10, "more often than not")])
def test_a_few_seeds_that_do_not_overlap_get_no_verdict(add, across, seeds, verdict):
    add(*range(100, 100 + seeds), algorithm="x")
    add(*range(seeds), algorithm="y")
    assert across().improvements[0].verdict == verdict


def test_the_median_is_over_the_environments_means(add, across):
    for env, scores in {"A": (0, 0, 9), "B": (0, 0, 30), "C": (50, 50, 50)}.items():
        add(*scores, env=env)
    assert across(normalize="none").rows[0].median == 10


def test_an_unfair_aggregate_is_made_fair_or_is_refused(add, across):
    add(1, env="A", algorithm="x", lr=1)
    add(2, env="A", algorithm="x", lr=2)
    add(3, env="B", algorithm="x", lr=2)
    add(4, env="A", algorithm="y")
    add(math.nan, env="A", algorithm="z")
    result = across()
    assert [(row.label, row.iqm, row.failed) for row in result.rows] == [
        ("y", 1, 0),
        ("x", 1 / 3, 0),
        ("z", 0, 1),
    ]
    assert (result.envs, result.warnings) == (["A"], ["Left out, since too few rows were trained there: B."])
    assert result.rows[0].iqm_low is None
    both = across(envs=["A", "B"], normalize="none")
    assert [(row.label, row.rank, row.missing) for row in both.rows] == [
        ("x", 1, []),
        ("y", None, ["B"]),
        ("z", None, ["B"]),
    ]
    assert "not normalised" in both.warnings[0]
    assert [row.label for row in across(by="config").rows] == ["y", "x lr=2", "x lr=1", "z"]
    assert [row.envs for row in across(envs=["B"]).rows] == [["B"]]
    with pytest.raises(InvalidInput, match="none for B"):
        across(baselines={"A": (0, 1)}, envs=["A", "B"])
    with pytest.raises(InvalidInput, match="should be above"):
        across(baselines={"A": (0, 1), "B": (5, 5)}, envs=["A", "B"])


def runs_drawn(scores, weights):
    """For each of two environments."""
    counts = np.split(weights.astype(int), [len(scores["A"])])
    return list(map(np.repeat, scores.values(), counts))


@pytest.mark.parametrize("sizes", [(1, 1), (3, 3), (10, 10)])
def test_each_resample_gives_what_scipy_gives_for_the_runs_that_it_drew(sizes):
    random = np.random.default_rng(0)
    a, b = (
        {env: random.integers(6, size=size) * 1.0 for env, size in zip("AB", sizes, strict=True)}
        for _ in "ab"
    )
    a_weights, b_weights = next(bootstrap.resample([a, b]))
    iqm, shares = (
        bootstrap.interquartile_mean(a, whole_runs=True)(a_weights),
        bootstrap.shares_above(a, np.array([2.0]))(a_weights),
    )
    chance = bootstrap.probability_of_improvement(a, b)(a_weights, b_weights)
    for draw in range(20):
        ours, theirs = runs_drawn(a, a_weights[draw]), runs_drawn(b, b_weights[draw])
        assert tuple(map(len, ours)) == sizes, "runs are drawn within each environment"
        assert iqm[draw] == pytest.approx(stats.trim_mean(np.concatenate(ours), 0.25))
        assert shares[draw, 0] == pytest.approx(np.mean(np.concatenate(ours) > 2))
        wins = [
            stats.mannwhitneyu(x, y).statistic / len(x) / len(y) for x, y in zip(ours, theirs, strict=True)
        ]
        assert chance[draw] == pytest.approx(np.mean(wins))


def test_the_bootstrap_interval_agrees_with_scipys(add, across):
    random = np.random.default_rng(1)
    scores = [random.normal(0, 1, 12), random.normal(1, 2, 12)]
    for env, values in zip("AB", scores, strict=True):
        add(*values.tolist(), env=env)
    [row] = across(normalize="none").rows

    def iqm(*samples, axis):
        return stats.trim_mean(np.concatenate(samples, axis), 0.25, axis)

    expected = stats.bootstrap(scores, iqm, method="percentile", rng=random).confidence_interval
    assert (row.iqm_low, row.iqm_high) == pytest.approx(tuple(expected), abs=0.06)


def test_environments_with_more_runs_weigh_no_more_in_any_resample():
    random = np.random.default_rng(0)
    scores = {"A": random.integers(6, size=3) * 1.0, "B": random.integers(6, size=4) * 1.0}
    [weights] = next(bootstrap.resample([scores]))
    iqm = bootstrap.interquartile_mean(scores, whole_runs=False)(weights)
    shares = bootstrap.shares_above(scores, np.array([2.0]))(weights)
    for draw in range(20):
        # Four copies of each of A's three runs, and three of each of B's four, weigh the same.
        copies = list(map(np.repeat, runs_drawn(scores, weights[draw]), (4, 3)))
        assert iqm[draw] == pytest.approx(stats.trim_mean(np.concatenate(copies), 0.25))
        assert shares[draw, 0] == pytest.approx(np.mean(np.concatenate(copies) > 2))


def test_the_interval_of_an_iqm_of_three_seeds_covers_the_true_one_about_95_times_in_100():
    random, covered = np.random.default_rng(0), []
    [weights] = next(bootstrap.resample([dict.fromkeys("ABC", np.zeros(3))]))
    for _ in range(300):
        scores = {env: random.normal(size=3) for env in "ABC"}
        iqm = bootstrap.interquartile_mean(scores, whole_runs=True)
        low, high = bootstrap.interval(iqm(bootstrap.unit_weights(scores))[0], [iqm(weights)], [scores])
        covered.append(low <= 0 <= high)
    assert 0.92 <= np.mean(covered) <= 0.98


def test_the_test_of_a_pair_on_one_environment_is_mann_and_whitneys():
    ours, theirs = [1, 2, 2, 5, 7, 9], [0, 1, 2, 3, 3]
    expected = stats.mannwhitneyu(
        ours, theirs, method="asymptotic", use_continuity=False, alternative="greater"
    )
    assert stats.norm.sf(stratified_z([(ours, theirs)])) == pytest.approx(expected.pvalue)


def test_across_environments_a_lead_must_hold_without_failures_and_at_equal_steps(add, across):
    add(*([0, 0, 0, 100 + seed] for seed in range(10)), algorithm="long")
    add(*range(50, 60), algorithm="plain")
    add(90, 91, *[math.nan] * 18, algorithm="flaky")
    verdicts = {(pair.a, pair.b): pair.verdict for pair in across().improvements}
    assert verdicts["long", "plain"] == "ahead only after more steps"
    assert verdicts["plain", "flaky"] == "ahead only with failures counted"
