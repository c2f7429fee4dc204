import math

import numpy as np
import pytest
from scipy import stats

from rlboard import InvalidInput, WrongState
from rlboard.app.analytics import bootstrap
from rlboard.app.analytics.aggregate import aggregate
from rlboard.app.analytics.compare import compare
from rlboard.app.analytics.standings import Scoring


@pytest.fixture
def versus(index):
    def versus(a, b, **scoring):
        index.scan()
        return compare(index, index.run(a[0].name).group, index.run(b[0].name).group, Scoring(**scoring))

    return versus


@pytest.fixture
def across(index):
    def across(**options):
        index.scan()
        return aggregate(index, Scoring(), **options)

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


def test_overlapping_or_single_seeds_are_too_close_to_call(add, versus):
    a, b, single = add(1, 2, 9, math.nan, lr=1), add(2, 3, lr=2), add(1000, lr=3)
    result = versus(a, b)
    assert (result.winner, result.probability_of_improvement) == (None, pytest.approx(2.5 / 6))
    assert result.verdict.startswith("too close to call")
    assert "1 seed of a failed" in result.warnings[-1]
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
    assert (x.label, x.n, y.label, y.n, y.failed) == ("x", 8, "y", 4, 1)
    assert (x.iqm, x.mean, x.optimality_gap) == pytest.approx((1.9 / 4, 4.9 / 8, 4.1 / 8))
    assert x.iqm_low < x.iqm < x.iqm_high
    assert (x.profile.threshold[0], x.profile.share[0], x.profile.share[-1]) == (0, 0.75, 0)
    assert x.profile.share[x.profile.threshold.index(1)] == 1 / 8
    [pair] = result.improvements
    assert (pair.a, pair.b, pair.probability) == ("x", "y", (6 / 8 + 6.5 / 8) / 2)
    assert result.warnings == ["Under 10 seeds in an environment makes intervals too narrow: x, y."]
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
    assert across().rows[0].median == 10


def test_an_unfair_aggregate_warns_or_is_refused(add, across):
    add(1, env="A", algorithm="x", lr=1)
    add(2, env="A", algorithm="x", lr=2)
    add(3, env="B", algorithm="x", lr=2)
    add(4, env="A", algorithm="y")
    add(math.nan, env="A", algorithm="z")
    result = across()
    for phrase in (
        "every environment, so not comparable with the rest: y",
        "not normalised",
        "pooled",
        "failed: z",
    ):
        assert any(phrase in warning for warning in result.warnings)
    assert (result.rows[0].label, result.rows[0].iqm_low) == ("y", None)
    assert [row.label for row in across(by="config").rows] == ["y", "x lr=2", "x lr=1"]
    assert [row.envs for row in across(envs=["B"]).rows] == [["B"]]
    with pytest.raises(InvalidInput, match="none for B"):
        across(normalize="baselines", baselines={"A": (0, 1)})
    with pytest.raises(InvalidInput, match="should be above"):
        across(normalize="baselines", baselines={"A": (0, 1), "B": (5, 5)})


@pytest.mark.parametrize("sizes", [(1, 1), (3, 4), (10, 7)])
def test_each_resample_gives_what_scipy_gives_for_the_runs_that_it_drew(sizes):
    random = np.random.default_rng(0)
    a, b = (
        {env: random.integers(6, size=size) * 1.0 for env, size in zip("AB", sizes, strict=True)}
        for _ in "ab"
    )
    a_weights, b_weights = next(bootstrap.resample([a, b]))
    iqm, shares = (
        bootstrap.interquartile_mean(a, a_weights),
        bootstrap.shares_above(a, a_weights, np.array([2.0])),
    )
    chance = bootstrap.probability_of_improvement(a, a_weights, b, b_weights)
    for draw in range(20):
        ours, theirs = (
            [np.repeat(s[env], w[env][draw].astype(int)) for env in s]
            for s, w in [(a, a_weights), (b, b_weights)]
        )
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
    [row] = across().rows

    def iqm(*samples, axis):
        return stats.trim_mean(np.concatenate(samples, axis), 0.25, axis)

    expected = stats.bootstrap(scores, iqm, method="percentile", rng=random).confidence_interval
    assert (row.iqm_low, row.iqm_high) == pytest.approx(tuple(expected), abs=0.06)
