"""The parts of PBT and PB2, against values worked out by hand."""

import math
import subprocess
import sys
from collections import Counter

import numpy as np
import pytest

from harness import ENVIRONMENT, ROOT
from rlboard.rundir.sweeps import Copy, Round
from rlboard.search import pb2, pbt
from rlboard.search.bandit import Bandit, dependent_round
from rlboard.search.exploit import truncation_pairs
from rlboard.search.gaussian_process import Inputs, Kernel, beta, fit_kernel, upper_bound
from rlboard.search.history import MemberInterval, ancestry, member_intervals
from rlboard.search.space import draw, from_unit, to_unit
from rlboard.spec.sweep import Dimension

UNIT = {"x": Dimension(uniform=(0, 1))}


def at(*numbers, time=0, category=None):
    count = len(numbers)
    categories = np.zeros((count, 0)) if category is None else np.full((count, 1), category)
    return Inputs(np.reshape(numbers, (count, 1)), categories, np.zeros(count) + time)


def test_the_kernel():
    kernel = Kernel(variance=2, length=0.5, forgetting=0.19, noise=1)
    # 2 exp(-0.25 / 0.5) 0.81 ^ (2 / 2)
    assert kernel(at(0), at(0.5, time=2)).item() == pytest.approx(0.982580)
    # The sum plus the product: 2 (0.60653 + 1 + 0.60653) 0.81, and with another category 2 (0.60653) 0.81.
    assert kernel(at(0, category=1), at(0.5, time=2, category=1)).item() == pytest.approx(3.585159)
    assert kernel(at(0, category=1), at(0.5, time=2, category=2)).item() == pytest.approx(0.982580)


def test_beta():
    assert [beta(1), beta(2), beta(25)] == pytest.approx([0.2, 0.2, 2.502585])


def test_the_bound_takes_the_standard_deviation_which_pending_choices_lower():
    kernel, known, values = Kernel(variance=4, length=1, forgetting=0, noise=1), at(0), np.ones(1)
    # Here the mean is 4 / 5 and the variance 4 - 16 / 5. Far away they are 0 and 4.
    assert upper_bound(kernel, known, values, at(), at(0, 99)) == pytest.approx([1.2, 0.894427])
    # A second point here leaves the mean, and a variance of 1 / (1 / 4 + 2).
    assert upper_bound(kernel, known, values, at(0), at(0, 99)) == pytest.approx([1.098142, 0.894427])


def test_the_fit_finds_whether_the_past_still_holds():
    places, times = np.tile(np.linspace(0, 1, 5), 8), np.arange(8).repeat(5)
    steady = np.sin(3 * places - 1.5)
    flipping = steady * np.where(times // 2 % 2, -1, 1)
    assert fit_kernel(at(*places, time=times), steady).forgetting < 0.01
    assert fit_kernel(at(*places, time=times), flipping).forgetting > 0.3


def test_time_is_counted_in_intervals_so_that_pb2_forgets():
    """High x paid for 30 intervals, and low x for the last 4."""
    places, seen = [0.05, 0.35, 0.65, 0.95], []
    for time in range(34):
        seen += [MemberInterval(time, 0, {"x": x}, 0.0, x if time < 30 else 1 - x) for x in places]
    model = pb2._Model(UNIT, seen, 34)
    assert model._known.time.max() == 33
    assert model.best({"x": 0.5}, 0.0, [({"x": 0.5}, 0.0)], np.random.default_rng(0))["x"] < 0.2


def test_a_change_in_return_is_measured_from_the_donors_return():
    initial, new = [{"x": 0}, {"x": 1}, {"x": 2}], {"x": 3}
    rounds = [Round(10, [1, 50, 7], copies=[Copy(10, 0, 1, new)]), Round(20, [52, 60, None], failed=[2])]
    assert list(member_intervals(initial, rounds)) == [
        MemberInterval(0, 0, {"x": 0}, start=1, change=0),
        MemberInterval(0, 1, {"x": 1}, start=1, change=49),
        MemberInterval(0, 2, {"x": 2}, start=1, change=6),
        MemberInterval(1, 0, new, start=50, change=2),
        MemberInterval(1, 1, {"x": 1}, start=50, change=10),
        MemberInterval(1, 2, {"x": 2}, start=7, change=None),
    ]


def test_ancestry_follows_the_weights_and_not_the_member():
    lineage = [Copy(1, 1, 2, {}), Copy(2, 3, 0, {}), Copy(3, 3, 1, {}), Copy(4, 1, 0, {})]
    assert ancestry(3, lineage) == (2, [lineage[0], lineage[2]])
    assert ancestry(1, lineage) == (0, [lineage[3]])
    assert ancestry(0, lineage) == (0, [])


def test_the_bottom_quarter_copy_the_top_quarter():
    scores = [5, None, -1, 8, 3, 0, 9, 4, 2]
    pairs = [truncation_pairs(scores, np.random.default_rng(seed)) for seed in range(30)]
    assert {tuple(member for member, _ in each) for each in pairs} == {(2, 5)}
    assert {donor for each in pairs for _, donor in each} == {3, 6}
    assert truncation_pairs([None, 1], np.random.default_rng(0)) == []
    assert len({truncation_pairs([1, 1, 1], np.random.default_rng(seed))[0] for seed in range(50)}) == 6


def test_pbt_multiplies_or_draws_again_within_bounds():
    space = {
        "rate": Dimension(log_uniform=(0.001, 1.1)),
        "count": Dimension(int_uniform=(1, 100)),
        "kind": Dimension(choice=["a", "b"]),
    }
    random = np.random.default_rng(0)
    points = [pbt.explore(space, {"rate": 1.0, "count": 2, "kind": "a"}, random) for _ in range(2000)]
    shares = {name: Counter(each[name] for each in points) for name in space}
    for name, value in (("rate", 0.8), ("rate", 1.1), ("count", 1), ("count", 3)):
        assert shares[name][value] / 2000 == pytest.approx(0.375, abs=0.035)
    assert shares["kind"]["b"] / 2000 == pytest.approx(0.125, abs=0.025)
    assert 0.001 <= min(shares["rate"]) < 0.01
    assert max(shares["rate"]) == 1.1


def test_ranges():
    rate, narrow = Dimension(log_uniform=(1e-5, 1e-1)), Dimension(uniform=(0.99991, 0.99999))
    assert (to_unit(rate, 1e-4), from_unit(rate, 0.5)) == pytest.approx((0.25, 1e-3))
    assert from_unit(narrow, 0.5) == pytest.approx(0.99995, abs=1e-9)
    random = np.random.default_rng(0)
    assert {draw(Dimension(int_uniform=(1, 3)), random) for _ in range(50)} == {1, 2, 3}


def test_the_bandit():
    bandit = Bandit(arms=2, horizon=10)
    bandit.learn([(0, 1.0)])
    # It explores with a share of sqrt(2 ln 2 / (10 (e - 1))) = 0.28404. The gain counts as 1 / 0.5, so the
    # weights are exp(0.28404 / 2 * 2) = 1.32849 and 1, and each gets e / 10 / 2 of their former sum of 2.
    assert bandit.weights == pytest.approx(np.array([1.60032, 1.27183]) / 2.87215, abs=1e-5)
    assert bandit.probabilities(1) == pytest.approx([0.54094, 0.45906], abs=1e-5)


def test_no_arm_is_played_twice_in_a_round():
    bandit = Bandit(arms=4, horizon=1000)
    bandit.weights = np.array([100.0, 2, 1, 1])
    chances = bandit.probabilities(2)
    assert (chances[0], chances.sum()) == pytest.approx((1, 2))
    random = np.random.default_rng(0)
    plays = [dependent_round(chances, random) for _ in range(3000)]
    assert {len(set(each)) for each in plays} == {2}
    assert np.bincount(np.ravel(plays)) / 3000 == pytest.approx(chances, abs=0.03)
    assert len(Bandit(arms=2, horizon=10).play(5, random)) == 5


def test_the_bandit_leaves_an_arm_that_has_gone_bad():
    bandit, random, chances = Bandit(arms=2, horizon=400), np.random.default_rng(0), []
    for good in (0, 1):
        for _ in range(200):
            bandit.learn([(arm, float(arm == good)) for arm in bandit.play(1, random)])
        chances.append(bandit.probabilities(1)[good])
    assert min(chances) > 0.75


@pytest.mark.parametrize("scores", [[3.0] * 4, [1e300, -1e300, 0, 1], [1, 2, None, None]])
def test_pb2_chooses_within_bounds_whatever_the_scores(scores):
    initial = [{"x": x} for x in (0.1, 0.1, 0.5, 0.9)]
    [point] = pb2.explore(UNIT, initial, [Round(1, scores)], [(1, 0)], 10, np.random.default_rng(0))
    assert math.isfinite(point["x"])
    assert 0 <= point["x"] <= 1


@pytest.mark.slow
def test_pb2_mix_finds_the_category_and_its_optimum():
    command = [sys.executable, ROOT / "benchmarks/sin_cos.py", "--seeds=2", "--intervals=25"]
    result = subprocess.run(
        command, capture_output=True, text=True, env=ENVIRONMENT | {"OMP_NUM_THREADS": "1"}
    )
    assert result.returncode == 0, result.stdout + result.stderr
