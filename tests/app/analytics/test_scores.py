import math

import numpy as np
import pytest
from scipy import stats

from rlboard.app.analytics.curves.curves import CurveOptions, band, even_edges, smooth, thin
from rlboard.app.readers.protocol import Series
from rlboard.queries import Scoring
from rlboard.scores import summarise_run, usable_returns
from rlboard.stats.confidence_intervals import (
    Sample,
    holm_level,
    mean_interval,
    missed_failure_rate,
    p_value,
    welch_interval,
)


def series(steps, values):
    return Series(np.array(steps, np.int64), np.zeros(len(steps)), np.array(values, float))


def summarise(curves, **scoring):
    return summarise_run(curves, Scoring(**scoring), usable_returns(curves))


CURVE = series([0, 50, 60, 90, 95, 100], [0, 10, math.nan, 20, 8, 4])


def test_scores_by_hand():
    summary = summarise({"eval_return": CURVE, "test_return": series([100], [7])}, score="window", window=2)
    assert summary.scores == {"final": 6, "max": 20, "mean": 8.4, "auc": 9.5, "window": 15, "test": 7}
    assert (summary.metric, summary.steps, summary.diverged) == ("eval_return", 100, False)


def test_a_budget_ignores_later_points_and_leaves_out_runs_that_fall_short():
    assert summarise({"eval_return": CURVE}, budget=55).scores["max"] == 10
    assert summarise({"eval_return": CURVE}, budget=111).scores["final"] == 4
    assert summarise({"eval_return": CURVE}, budget=112).scores["max"] is None


def test_one_point_is_every_score():
    scores = summarise({"train_return": series([0], [3])}).scores
    assert scores == {"final": 3, "max": 3, "mean": 3, "auc": 3, "window": 3, "test": None}


def test_train_return_ranks_only_without_a_finite_eval_return():
    train = series([1], [1])
    assert summarise({"train_return": train, "eval_return": CURVE}).metric == "eval_return"
    assert summarise({"train_return": train, "eval_return": series([1], [math.nan])}).metric == "train_return"


def test_a_curve_that_ends_without_finite_values_has_diverged():
    assert summarise({"eval_return": series([1, 2, 3], [5, math.nan, math.nan])}).diverged
    assert summarise({"eval_return": series([1], [math.nan])}).diverged
    assert not summarise({"eval_return": series([99, 100], [5, math.nan])}).diverged


def test_the_t_interval_by_hand():
    assert mean_interval(Sample.of([1, 2, 3])) == pytest.approx((2 - 2.48414, 2 + 2.48414), abs=1e-5)
    assert mean_interval(Sample.of([1])) is None
    assert Sample.of([0.1] * 7) == (7, 0.1, 0)
    assert mean_interval(Sample.of([0.1] * 7)) is None


@pytest.mark.parametrize("seed", range(5))
def test_intervals_agree_with_scipy(seed):
    random = np.random.default_rng(seed)
    a, b = random.normal(3, 1, 2 + seed).tolist(), random.normal(0, 4, 7).tolist()
    assert mean_interval(Sample.of(a)) == pytest.approx(tuple(stats.ttest_1samp(a, 0).confidence_interval()))
    welch = stats.ttest_ind(a, b, equal_var=False).confidence_interval()
    assert welch_interval(Sample.of(a), Sample.of(b)) == pytest.approx(tuple(welch))
    expected = stats.ttest_ind(a, b, equal_var=False).pvalue
    assert p_value(Sample.of(a), Sample.of(b)) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("a", "b", "close"),
    [
        ([9, 10, 11], [0, 1, 2], False),
        ([0, 5, 10], [0, 1, 2], True),
        ([9], [0, 1], True),
        ([5, 5], [4, 4], True),
        ([5] * 4, [4] * 4, False),
        ([0.3] * 9, [0.1 + 0.2] * 9, True),
    ],
)
def test_too_close_to_call(a, b, close):
    assert (p_value(Sample.of(a), Sample.of(b)) > 0.05) == close


def test_rows_that_do_not_vary_get_an_exact_permutation_test():
    # Of the 20 ways to deal six values three and three, two are as extreme; of the 10 for three and two, one.
    assert p_value(Sample.of([500] * 3), Sample.of([499] * 3)) == 2 / 20
    assert p_value(Sample.of([500] * 3), Sample.of([499] * 2)) == 1 / 10


def test_holms_level_by_hand():
    # 0.01 passes 0.05 / 4 and 0.015 passes 0.05 / 3, but 0.03 is over 0.05 / 2, and so stops 0.04 too.
    assert holm_level([0.04, 0.01, 0.03, 0.015]) == 0.05 / 2
    assert holm_level([0.02, 0.02, 0.02]) == 0.05 / 3
    assert holm_level([0.001, 0.04]) == 0.05


def test_five_seeds_could_miss_a_failure_that_strikes_45_runs_in_100():
    assert missed_failure_rate(5) == pytest.approx(0.45072, abs=1e-5)


def test_thinning_by_hand():
    buckets = thin(series(range(6), [1, 3, math.nan, math.nan, math.nan, 7]), even_edges(6, 3))
    np.testing.assert_equal(buckets, [[1, 3, 5], [2, math.nan, 7], [1, math.nan, 7], [3, math.nan, 7]])


def test_thinning_keeps_all_twenty_spikes():
    values = np.random.default_rng(0).normal(size=200_000)
    spikes = {9973 * n: (100 + n) * (-1) ** n for n in range(1, 21)}
    values[list(spikes)] = list(spikes.values())
    buckets = thin(series(range(len(values)), values), even_edges(len(values), 500))
    assert len(buckets.step) == 500
    assert set(spikes.values()) <= {*buckets.min, *buckets.max}
    group = band([series(range(len(values)), values), series([0, 10**5], [0, 0])], CurveOptions(points=200))
    assert set(spikes.values()) <= {*group.min, *group.max}


def test_the_mean_of_extreme_values_does_not_overflow():
    assert Sample.of([-1e308, 1e308]).mean == 0


def test_smoothing_is_debiased_and_steps_over_what_is_not_finite():
    smoothed = smooth(np.array([8, 2, math.nan, math.inf, 11]), 0.5)
    np.testing.assert_equal(smoothed, [8, 4, math.nan, math.nan, 8])


def test_a_groups_curve_by_hand():
    result = band([series([0, 10, 20], [0, 10, 20]), series([5, 8, 15], [7, math.nan, 17])], CurveOptions())
    assert result.step.tolist() == [0, 5, 10, 15, 20]
    assert result.n.tolist() == [1, 2, 2, 2, 1]
    assert result.mean.tolist() == [0, 6, 11, 16, 20]
    np.testing.assert_equal(result.low, [math.nan, 5, 10, 15, math.nan])
    np.testing.assert_equal(result.high, [math.nan, 7, 12, 17, math.nan])


def test_a_band_is_the_seeds_range_under_five_seeds_and_the_interval_from_five():
    seeds = [series([1, 2], [value, value]) for value in (1, 2, 3, 4)] + [series([1], [5])]
    result = band(seeds, CurveOptions())
    # The standard error of 1 to 5 is the root of a half, and t for 4 degrees of freedom is 2.776445.
    np.testing.assert_allclose([result.low, result.high], [[3 - 1.963243, 1], [3 + 1.963243, 4]], rtol=1e-6)


def test_the_mean_of_seeds_whose_steps_differ_does_not_zigzag():
    steps = [np.arange(start, 30_000, every) for start, every in [(0, 7), (3, 10), (5, 13)]]
    result = band(
        [series(each, each + 1000 * seed) for seed, each in enumerate(steps)], CurveOptions(points=200)
    )
    assert len(result.step) == 200
    all_three = result.n == 3
    assert all_three.sum() == 198
    np.testing.assert_allclose(result.mean[all_three], result.step[all_three] + 1000)


@pytest.mark.parametrize("seeds", [3, 5, 10])
def test_intervals_cover_the_true_mean_95_times_in_100(seeds):
    samples = np.random.default_rng(seeds).normal(200, 30, (4000, seeds)).tolist()
    intervals = [mean_interval(Sample.of(sample)) for sample in samples]
    assert 0.93 <= np.mean([low <= 200 <= high for low, high in intervals]) <= 0.97
