"""The interval of a difference from a baseline."""

import numpy as np
import pytest

from rlboard.stats.paired import PairedDifference


def test_a_table_by_hand():
    # The seeds' means are 2, 3 and 4, with variance 1. The episodes' are 1, 3 and 5, with variance 4.
    # Four cells are 1 away from the sum of those effects, so the noise has variance 4 / (2 * 2).
    found = PairedDifference.of(np.array([[1.0, 1, 4], [0, 4, 5], [2, 4, 6]]))
    assert found == pytest.approx((3, 3, 3, 1 / 3, 4 / 3 - 1 / 9))
    half = 4.302653 * (1 / 3 + 11 / 9) ** 0.5
    assert found.interval() == pytest.approx((3 - half, 3 + half))


def test_one_seed_has_the_interval_of_a_paired_t_test():
    half = 3.182446 * (5 / 3 / 4) ** 0.5
    assert PairedDifference.of(np.array([[1.0, 2, 3, 4]])).interval() == pytest.approx(
        (2.5 - half, 2.5 + half)
    )


def test_equal_differences_have_no_interval():
    assert PairedDifference.of(np.full((3, 7), 0.1)).interval() is None


@pytest.mark.parametrize("seeds", [2, 5])
@pytest.mark.parametrize("spreads", [(1, 0, 1), (0, 1, 1), (0.2, 1, 1)], ids=["seeds", "episodes", "both"])
def test_the_interval_covers_the_true_difference(seeds, spreads):
    random, covered = np.random.default_rng(0), 0
    for _ in range(600):
        shapes = (seeds, 1), (1, 30), (seeds, 30)
        table = sum(random.normal(0, spread, shape) for spread, shape in zip(spreads, shapes, strict=True))
        low, high = PairedDifference.of(table).interval()
        covered += low <= 0 <= high
    assert 0.93 <= covered / 600 < 1
