"""`rlboard.decide`, against values worked out by hand and small seeded simulations."""

import json
import math
from dataclasses import asdict
from itertools import combinations

import numpy as np
import pytest

from rlboard import InvalidInput, decide
from rlboard.stats.permutation import permutation_p_value
from rlboard.study.cost import estimate_cost
from rlboard.study.pocock import pocock_level

FIVE = [1.0, 2.0, 3.0, 4.0, 5.0]
"""A mean of 3 and a variance of 2.5, so two such batches differ with a standard error of 1."""


def plus(amount, scores=FIVE):
    return [score + amount for score in scores]


def test_pococks_levels_are_those_of_his_table():
    table = {1: 0.05, 2: 0.0294, 3: 0.0221, 4: 0.0182, 5: 0.0158, 6: 0.0142, 10: 0.0106, 20: 0.0075}
    assert {looks: pocock_level(looks) for looks in table} == pytest.approx(table, abs=6e-5)
    assert 0.003 < pocock_level(200) < pocock_level(100) < pocock_level(20)


def test_a_look_is_welchs_test_at_pococks_level():
    decision = decide({"a": FIVE, "b": plus(5)})
    assert (decision.outcome, decision.winner, decision.remaining) == ("winner", "b", ["b"])
    assert (
        decision.text == "After 5 seeds, b is the winner: it beats a by 5.00 (98.6% interval 1.88 to 8.12)."
    )
    [look] = decision.looks
    [pair] = look.pairs
    # t is 5 with 8 degrees of freedom. At a level of 0.01416, Student's t is 3.123 with 8, and 4.159 with 4.
    assert pair.p == pytest.approx(0.001053, abs=1e-6)
    assert (pair.difference, pair.low, pair.high) == pytest.approx((-5, -8.123, -1.877), abs=2e-3)
    assert look.variants[0].high == pytest.approx(3 + 4.159 * math.sqrt(0.5), abs=0.01)
    assert [(drop.name, drop.look, drop.reason, drop.by) for drop in decision.dropped] == [
        ("a", 1, "beaten", "b")
    ]
    assert decision.missed_failure_rate == pytest.approx(0.4507, abs=1e-4)
    assert decision.wanted == {}


def test_a_lower_score_wins_when_that_is_the_goal():
    assert decide({"a": FIVE, "b": plus(5)}, goal="min").winner == "a"
    assert decide({"a": [*FIVE[:4], None], "b": plus(5)}, goal="min").looks[0].failure_score == 10


def test_a_lead_that_one_look_would_accept_waits_for_more_seeds():
    scores = {"a": [1, 1, 1, 1, 1], "b": [1.1, 1.5, 3, 3, 3]}
    assert decide(scores, max_seeds=5).winner == "b"
    decision = decide(scores)
    assert (decision.outcome, decision.winner, decision.wanted) == ("continue", None, {"a": 10, "b": 10})


def test_the_level_is_shared_among_the_rivals_that_the_study_began_with():
    decision = decide({"a": FIVE * 2, "b": plus(0.5) * 2, "bad": plus(-20)})
    assert decision.level == pytest.approx(0.0142 / 2, abs=3e-5)
    assert (decision.remaining, decision.wanted) == (["a", "b"], {"a": 15, "b": 15})
    assert [[one.name for one in look.variants] for look in decision.looks] == [["a", "b", "bad"], ["a", "b"]]
    assert decision.dropped[0].by == "b"


def test_only_whole_batches_are_judged_and_a_drop_is_final():
    waiting = decide({"a": FIVE * 2, "b": plus(100)[:4]})
    assert (waiting.outcome, waiting.looks, waiting.wanted) == ("continue", [], {"a": 5, "b": 5})
    assert decide({"a": [], "b": []}).remaining == ["a", "b"]
    late = decide({"a": FIVE + [1000] * 25, "b": plus(5)})
    assert (late.winner, late.unused) == ("b", {"a": 25})


@pytest.mark.parametrize(
    ("options", "schedule"),
    [
        ({"max_seeds": 12}, [5, 10, 12]),
        ({"batch": 7, "max_seeds": 7}, [7]),
        ({"min_seeds": 12, "max_seeds": 22}, [12, 17, 22]),
    ],
)
def test_the_last_look_is_at_the_most_seeds(options, schedule):
    decision = decide({"a": FIVE * 6, "b": FIVE * 6}, **options)
    assert [look.seeds for look in decision.looks] == decision.schedule == schedule
    assert (decision.outcome, decision.level) == ("undecided", pocock_level(len(schedule)))


@pytest.mark.parametrize("failure", [None, math.nan, math.inf, -math.inf, 10**400])
def test_a_failed_seed_counts_as_the_worst_score_that_was_judged(failure):
    decision = decide({"a": [*FIVE, -50], "b": [4, 4, failure, 6, 10]})
    assert (decision.looks[0].variants[1].mean, decision.looks[0].variants[1].failed) == (5, 1)
    assert decision.cautions == ["Of 5 seeds of b, 1 failed and counts as the worst score, 1.00."]
    json.dumps(asdict(decision), allow_nan=False)


def test_a_variant_whose_whole_batch_fails_is_dropped():
    decision = decide({"a": FIVE * 2, "b": plus(1) + [None] * 5})
    assert decision.text == "After 10 seeds, a is the winner, as the only variant left once b failed."
    assert (decision.dropped[0].reason, decision.dropped[0].by) == ("failed", None)
    assert decide({"a": [*FIVE, 3], "b": [*FIVE, None]}, max_seeds=6).remaining == ["a", "b"]
    nobody = decide({"a": [None] * 5, "b": [None] * 5})
    assert (nobody.outcome, nobody.remaining) == ("undecided", [])
    assert nobody.text == "After 5 seeds, there is no winner, since a and b failed."


def test_constant_scores():
    assert decide({"a": [500] * 5, "b": [500.0] * 5, "c": plus(80)}).text == (
        "After 5 seeds, a and b are equivalent: every seed scored 500.0."
    )
    both = decide({"a": [500] * 5, "b": [499] * 5})
    assert (both.winner, both.looks[0].pairs[0].p) == ("a", pytest.approx(2 / 252))
    assert decide({"a": [500] * 3, "b": [9] * 3}, batch=3).outcome == "continue"
    assert decide({"a": [500] * 3, "b": [87, 88, 89]}, batch=3).winner == "a"
    assert decide({"a": [500] * 5, "b": [500, 500, 500, 500, 499]}).outcome == "continue"
    assert decide({"a": [0.1 + 0.2] * 5, "b": [0.3] * 5}).outcome == "equivalent"


def test_a_lead_on_few_seeds_must_pass_a_permutation_test_too():
    # Four of b's runs learnt and none of a's, which luck does once in 21 studies with four such runs.
    scores = {"a": [0, 1, 2, 3, 30], "b": [25, 100, 101, 102, 103]}
    decision = decide(scores)
    [pair] = decision.looks[0].pairs
    assert pair.p < decision.level < 4 / 252
    assert (decision.outcome, pair.ahead, pair.doubted) == ("continue", None, True)
    assert "permutation test" in decision.cautions[0]
    assert decide({name: seeds * 2 for name, seeds in scores.items()}).winner == "b"


def test_the_permutation_test_counts_every_deal():
    for values in np.random.default_rng(0).integers(0, 6, (10, 8)).tolist():
        gaps = [abs(2 * sum(half) - sum(values)) for half in combinations(values, 4)]
        tenths = [value / 10 for value in values]
        share = sum(gap >= gaps[0] for gap in gaps) / 70
        assert permutation_p_value(tenths[:4], tenths[4:]) == pytest.approx(share)


def test_variants_are_equivalent_once_every_interval_is_inside_the_margin():
    scores = {"a": FIVE, "b": plus(1)}
    assert decide(scores, margin=4.1).outcome == "continue"
    decision = decide(scores, margin=4.2)
    assert (decision.outcome, decision.winner, decision.remaining) == ("equivalent", None, ["a", "b"])
    assert decide(scores | {"c": plus(-2)}, margin=6).outcome == "continue"


@pytest.mark.parametrize(
    ("deviations", "seeds"), [(0.5, 64), (0.8, 26), (1, 17), (1.5, 9), (2, 6), (0, None)]
)
def test_the_seeds_that_would_settle_it_are_those_of_a_power_table(deviations, seeds):
    decision = decide({"a": [-1, 0, 1], "b": plus(deviations, [-1, 0, 1])}, batch=3, max_seeds=3)
    assert (decision.outcome, decision.seeds_to_settle) == ("undecided", seeds)
    assert (f"about {seeds} fresh seeds" if seeds else "without a margin") in decision.text


def test_a_margin_lets_more_seeds_settle_a_tie():
    # 2 * (1.96 + 1.28)^2 / 0.5^2 is 84, and Student's t adds one or two.
    decision = decide({"a": [-1, 0, 1], "b": [-1, 0, 1]}, batch=3, max_seeds=3, margin=0.5)
    assert decision.seeds_to_settle in (85, 86)


def against_rule(by_seed, by_episode, **options):
    """Each episode has a difficulty of its own, which pairing cancels."""
    difficulty = 100.0 * np.arange(len(by_episode))
    table = np.add.outer(by_seed, by_episode) + difficulty
    return decide(
        {"ppo": table.mean(axis=1)}, baselines={"rule": difficulty}, episodes={"ppo": table}, **options
    )


def test_a_baseline_is_tested_by_its_paired_interval():
    decision = against_rule(plus(3), [-2, -1, 0, 1, 2])
    [pair] = decision.looks[0].pairs
    # The seeds and the episodes each add a variance of 0.5, with 4 degrees of freedom.
    assert (pair.test, pair.difference, pair.low) == ("paired", 6, pytest.approx(6 - 4.159, abs=0.01))
    assert decision.winner == "ppo"
    assert against_rule(plus(-9), [-2, -1, 0, 1, 2]).winner == "rule"
    assert against_rule(FIVE, [-2, -1, 0, 1, 2]).wanted == {"ppo": 10, "rule": 1}


def test_more_seeds_do_not_make_up_for_too_few_episodes():
    decision = against_rule(FIVE * 6, [-20, -10, 0, 10, 20])
    assert (decision.outcome, decision.seeds_to_settle) == ("undecided", None)
    assert decision.text.endswith("settling it would take more test episodes, not more seeds.")


def test_a_baseline_may_be_a_level_or_wait_or_fail():
    assert decide({"a": FIVE}, baselines={"rule": 0}).winner == "a"
    assert decide({"a": FIVE}, baselines={"rule": 0.1}).outcome == "continue"
    assert decide({"a": [500] * 5}, baselines={"rule": 500}).outcome == "equivalent"
    assert decide({"a": FIVE}, baselines={"rule": []}).wanted == {"a": 5, "rule": 1}
    assert decide({"a": FIVE}, baselines={"rule": None}).dropped[0].reason == "failed"
    assert decide({"a": [None] * 5}, baselines={"rule": 1, "random": 0}).winner == "rule"
    two = decide({"a": [None] * 5}, baselines={"x": [1, 5], "y": [4, 1]}, episodes={"a": [None] * 5})
    assert (two.outcome, two.remaining) == ("undecided", ["x", "y"])


def test_wins_in_a_circle_drop_nobody():
    # a beats b on its score, and on the test episodes b beats the rule, which beats a.
    episodes = {"a": [[x, x] for x in plus(-50)], "b": [[x, x] for x in plus(50)]}
    decision = decide({"a": plus(50), "b": FIVE}, baselines={"rule": [0, 0]}, episodes=episodes)
    assert [pair.ahead for pair in decision.looks[0].pairs] == ["a", "rule", "b"]
    assert decision.remaining == ["a", "b", "rule"]


def test_arrays_and_generators_are_scores():
    scores = {"a": np.array(FIVE, dtype=np.float32), "b": (np.int64(x) for x in plus(5))}
    assert decide(scores, batch=np.int64(5)) == decide({"a": FIVE, "b": plus(5)})


@pytest.mark.slow
def test_series_and_frames_are_scores():
    pandas = pytest.importorskip("pandas")
    expected = decide({"a": [1, 2, None, 4, 5], "b": plus(5)})
    frame = pandas.DataFrame({"a": [1, 2, None, 4, 5], "b": plus(5)}, index=[9, 7, 5, 3, 1])
    assert decide(frame) == decide({"a": frame["a"].astype("Float64"), "b": frame["b"]}) == expected


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"scores": [FIVE, FIVE]}, "scores: must map each name"),
        ({"scores": {"a": FIVE}}, "scores: needs at least two variants"),
        ({"scores": {"a": FIVE, 2: FIVE}}, "scores: a name must be text"),
        ({"scores": {"a": FIVE, "b": 3.0}}, "scores.b: must be a list"),
        ({"scores": {"a": FIVE, "b": set(FIVE)}}, "scores.b: must be a list"),
        ({"scores": {"a": FIVE, "b": [1, "2"]}}, r"scores.b\[1\]: must be a number"),
        ({"scores": {"a": FIVE, "b": np.ones((5, 2))}}, r"scores.b\[0\]: must be a number"),
        ({"batch": 1}, "batch: must be at least 2"),
        ({"batch": 2.5, "goal": "best"}, "batch: must be a whole number.*; goal: must be"),
        ({"max_seeds": 4}, "max_seeds: must be at least 5"),
        ({"min_seeds": 40}, "max_seeds: must be at least 40"),
        ({"max_seeds": 10**9}, "max_seeds: must be at most"),
        ({"margin": -1}, "margin: must be a number above 0"),
        ({"margin": 10**400}, "margin: must be a number above 0"),
        ({"margin": math.nan}, "margin: must be a number above 0"),
        ({"baselines": {"a": 1}}, "baselines: 'a' is also in scores"),
        ({"baselines": {"rule": [1, 2]}}, "episodes: are needed"),
        ({"baselines": {"rule": [1, 2]}, "episodes": {"a": [[1, 2]]}}, "episodes.a: has 1 seed"),
        ({"baselines": {"r": [1, 2]}, "episodes": dict.fromkeys("ab", np.ones((5, 3)))}, "the same episodes"),
    ],
)
def test_a_mistake_is_named(arguments, message):
    with pytest.raises(InvalidInput, match=message):
        decide(**{"scores": {"a": FIVE, "b": FIVE}} | arguments)


def test_what_a_study_may_cost():
    far = estimate_cost({"a": FIVE, "b": plus(50)})
    assert (far.least, far.likely, far.most) == (10, 10, 60)
    assert far.text == "It takes 10 to 60 runs, and probably about 10."
    assert estimate_cost({"a": FIVE * 6, "b": FIVE * 6}).likely == 60
    assert estimate_cost({"a": [500, 500], "b": [500]}).likely == 10
    assert estimate_cost({"a": FIVE}, baselines={"rule": -50}).likely == 6
    assert estimate_cost({"a": [], "b": FIVE}).text == "It takes 10 to 60 runs."
    assert estimate_cost({"a": [], "b": []}, max_seeds=5).text == "It takes 10 runs."


def simulate(shape, studies, variants, lead):
    random, size = np.random.default_rng(0), (studies, variants, 30)
    scores = {
        "normal": random.normal(size=size),
        "skewed": random.exponential(size=size),
        "two peaks": ((random.random(size) < 0.5) + random.normal(0, 0.15, size)) / math.hypot(0.5, 0.15),
    }[shape]
    scores[:, 0] += lead
    return [decide(dict(zip("abcdefgh", study, strict=False))) for study in scores]


@pytest.mark.slow
@pytest.mark.parametrize("shape", ["normal", "skewed", "two peaks"])
def test_the_promises_hold(shape):
    """The bounds on errors allow for the luck of so few studies. benchmarks/studies.py has many more."""
    assert np.mean([one.outcome == "winner" for one in simulate(shape, 1500, 2, 0)]) < 0.06
    apart = simulate(shape, 1000, 2, 1)
    assert np.mean([one.winner == "a" for one in apart]) >= 0.9
    assert np.mean([one.looks[-1].seeds for one in apart]) <= 18
    assert np.mean(["a" not in one.remaining for one in simulate(shape, 200, 8, 0)]) < 0.06
