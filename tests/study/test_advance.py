"""A study's moves, as a pure function of its runs' states and scores."""

import random

import msgspec
import pytest

import rlboard
from made_runs import _config
from rlboard.experiments.protocol import RunProgress, Watch
from rlboard.queries import Scoring
from rlboard.rundir.episodes import EpisodeRecord
from rlboard.spec.run import RunConfig
from rlboard.spec.study import SeedPlan
from rlboard.study.advance import advance, watch
from rlboard.study.planning import Lineup, new_study, unused_seeds
from rlboard.study.record import StudyRecord
from rlboard.study.verdicts import verdict_of


def lineup(*names, env="CartPole-v1", scoring=None, **changes):
    config = RunConfig.model_validate(_config("ppo"))
    configs = {
        name: config.model_copy(update={"name": name, "env": env, **changes.get(name, {})}) for name in names
    }
    return Lineup(configs, range(100, 130), scoring or Scoring())


class Played:
    """Stands in for the controller. The record goes through JSON at each move, as it does on disk."""

    def __init__(self, *lineups, batch=3, most=9, least=None, manual=False):
        seeds = SeedPlan.parse({"batch": batch, "max": most, "min": least})
        self.record, self.templates = new_study("s", "s", "", lineups, seeds, manual=manual)
        self.configs, self.progress = [], []
        self.move()

    def move(self):
        before = msgspec.json.encode(self.record)
        move = advance(self.record, self.progress, self.templates)
        assert msgspec.json.encode(self.record) == before
        self.configs += move.add
        self.progress += [RunProgress("queued")] * len(move.add)
        record = msgspec.structs.replace(move.record, runs=list(map(str, range(len(self.configs)))))
        self.record = msgspec.json.decode(msgspec.json.encode(record), type=StudyRecord)
        return [(config.name, config.seed) for config in move.add]

    def queued(self):
        return [position for position, run in enumerate(self.progress) if run.state == "queued"]

    def end(self, position, result):
        """`result` is a score, None for a failure, or the values of test episodes."""
        if isinstance(result, list):
            episodes = [EpisodeRecord(seed, value, 1) for seed, value in enumerate(result)]
            self.progress[position] = RunProgress("finished", sum(result) / len(result), episodes=episodes)
        else:
            self.progress[position] = RunProgress("failed" if result is None else "finished", result)

    def batch(self, env="CartPole-v1", **results):
        for position in self.queued():
            if (config := self.configs[position]).env == env:
                self.end(position, results[config.name].pop(0))
        return self.move()

    def verdict(self, place=0):
        return verdict_of(self.record, self.record.contests[place])


def test_a_loser_is_dropped_and_the_rest_get_the_next_seeds():
    study = Played(lineup("a", "b", "c"))
    assert [(one.name, one.seed) for one in study.configs] == [(n, s) for s in (100, 101, 102) for n in "abc"]
    assert {one.study for one in study.configs} == {"s"}
    added = study.batch(a=[10, 11, 12], b=[9, 11, 13], c=[-90, -91, -92])
    assert added == [(name, seed) for seed in (103, 104, 105) for name in "ab"]
    assert (study.verdict().outcome, study.verdict().remaining) == ("continue", ["a", "b"])
    assert watch(study.record, 0) == Watch()
    assert watch(study.record, 9).scoring == Scoring(rank_by="eval_return", goal="max")


@pytest.mark.parametrize("order", range(4))
def test_the_order_of_finishing_changes_nothing_and_the_verdict_is_that_of_decide(order):
    draw = random.Random(5)
    scores = {name: [draw.gauss(mean, 1) for _ in range(9)] for name, mean in (("a", 0), ("b", 2), ("c", -9))}
    study, shuffle = Played(lineup("a", "b", "c")), random.Random(order)
    while study.record.is_open:
        position = shuffle.choice(study.queued())
        study.end(position, scores[study.configs[position].name][study.configs[position].seed - 100])
        study.move()
    decision = rlboard.decide(scores, batch=3, max_seeds=9)
    assert study.record.contests[0].decision.looks == decision.looks
    assert study.verdict().text == decision.text
    assert len(study.configs) == sum(one.seeds for one in decision.looks[-1].variants) + 3
    assert study.move() == []


def test_each_environment_goes_at_its_own_pace():
    study = Played(lineup("a", "b"), lineup("a", "b", env="Other-v0"))
    assert len(study.batch("Other-v0", a=[1, 2, 3], b=[1, 2, 4])) == 6
    assert study.batch(a=[100, 101, 102], b=[1, 2, 3]) == []
    assert (study.verdict(0).winner, study.verdict(1).outcome, study.record.is_open) == (
        "a",
        "continue",
        True,
    )


@pytest.mark.parametrize("state", ["cancelled", "deleted"])
def test_an_abandoned_seed_is_trained_again_however_often(state):
    study = Played(lineup("a", "b"))
    for _ in range(2):
        study.progress[study.record.contests[0].variants[1].positions[1]] = RunProgress(state)
        assert study.move() == [("b", 101)]
    [note] = study.record.contests[0].notes
    assert note.startswith(f"Seed 101 of b was {state} before its look")
    study.batch(a=[1, 2, 3], b=[4, 6, 5])
    assert study.record.contests[0].variants[1].scores == [4, 5, 6]


def test_a_paused_run_holds_up_its_look_and_a_judged_one_can_change_nothing():
    study = Played(lineup("a", "b"))
    study.progress[5] = RunProgress("paused")
    assert study.batch(a=[1, 2, 3], b=[1, 2]) == []
    study.end(5, 4)
    study.move()
    study.progress[0], study.progress[1] = RunProgress("deleted"), RunProgress("finished", 1000)
    study.batch(a=[1, 2, 3], b=[1, 2, None])
    assert [one.scores for one in study.record.contests[0].variants] == [[1, 2, 3] * 2, [1, 2, 4, 1, 2, None]]


def test_a_run_that_finishes_without_the_score_is_a_failure_and_is_named():
    study = Played(lineup("a", "b"))
    study.progress[0] = RunProgress("finished", diverged=True)
    study.progress[1] = RunProgress("finished")
    study.batch(a=[2, 3], b=[2, 3])
    assert study.record.contests[0].notes == [
        "Seed 100 of a diverged, which is a failure.",
        "Seed 100 of b finished with no eval_return, which is a failure.",
    ]


def test_the_first_look_may_be_larger_and_the_last_batch_smaller():
    study = Played(lineup("a", "b"), batch=3, least=4, most=8)
    sizes = [len(study.configs)]
    while study.record.is_open:
        sizes.append(len(study.batch(a=[1, 5, 3, 2], b=[1, 5, 4, 2])))
    assert (sizes, study.verdict().outcome) == ([8, 6, 2, 0], "undecided")


def test_a_baseline_plays_once_and_is_paired_by_episode():
    """The episodes differ by hundreds and the lead is about 2, which only pairing can show."""
    study = Played(lineup("rule", "a", scoring=Scoring(score="test"), rule={"baseline": True, "steps": 0}))
    assert [(one.name, one.seed) for one in study.configs] == [
        ("rule", 0),
        ("a", 100),
        ("a", 101),
        ("a", 102),
    ]
    assert watch(study.record, 0) == Watch(
        Scoring(score="test", rank_by="test_return", goal="max"), episodes=True
    )
    levels = [0, 300, 600, 900]
    study.batch(rule=[levels], a=[[level + lead for level in levels] for lead in (1.9, 2.0, 2.1)])
    assert study.verdict().winner == "a"
    assert study.record.contests[0].decision.looks[0].pairs[0].difference == pytest.approx(2)


def test_a_manual_study_of_one_variant_waits_after_each_look():
    study = Played(lineup("a"), batch=2, most=4, manual=True)
    assert study.batch(a=[10, 12]) == []
    assert not study.record.is_open
    assert study.record.is_waiting(study.record.contests[0])
    assert study.verdict().text.startswith("After 2 seeds, a scores 11.0 (interval ")
    study.record.looks_allowed = 2
    assert study.move() == [("a", 102), ("a", 103)]
    study.batch(a=[None, 16])
    # The failed seed counts as 10.
    assert study.record.contests[0].decision.looks[1].variants[0].mean == 12
    assert (study.verdict().outcome, study.verdict().remaining) == ("undecided", ["a"])


@pytest.mark.parametrize(("scores", "is_said"), [([100, 101, 102], True), ([-100, -101, -102], False)])
def test_a_verdict_says_if_its_winner_had_more_steps(scores, is_said):
    study = Played(lineup("long", "short", long={"steps": 3000}))
    study.batch(long=list(scores), short=[1, 2, 3])
    assert (
        study.verdict().text.endswith("; but long has more steps than short, 3,000 against 1,000.") is is_said
    )


def test_unused_seeds_are_the_lowest_free_ones():
    assert unused_seeds({0, 2, "3", None}, 3) == [1, 3, 4]
