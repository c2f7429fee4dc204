"""The controller reads from a run's folder the same score that a board gives it."""

import dataclasses
import math
from contextlib import closing

import pytest

from harness import append_rows
from made_runs import add_weights, make_run
from rlboard.app.analytics.ranking.rescoring import summaries_of
from rlboard.app.controller.progress import ProgressReader
from rlboard.app.services.workspace import Workspace
from rlboard.experiments.protocol import Watch
from rlboard.queries import SCORES, Scoring
from rlboard.rundir.baselines import write_baseline_episodes
from rlboard.rundir.checkpoints import read_index
from rlboard.rundir.episodes import EpisodeRecord, write_episodes
from rlboard.rundir.layout import DataFolder

CURVE = {100: 4.0, 300: 8.0, 500: 2.0, 950: 6.0, 1000: 10.0}
COST = "eval_info/cost"
SCORINGS = [
    *(Scoring(score=score, goal=goal) for score in SCORES for goal in ("max", "min")),
    Scoring(score="window", window=2),
    Scoring(budget=500),
    Scoring(budget=5000),
    Scoring(rank_by="train_return"),
    Scoring(rank_by=COST, score="max", goal="min"),
    Scoring(rank_by=COST, score="test"),
    Scoring(rank_by="test_return"),
]


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    data = DataFolder(tmp_path_factory.mktemp("scores"))
    plain = make_run(data.runs, CURVE, run_id="plain", evaluation={"rank_by": COST, "goal": "min"})
    append_rows(plain, [{"step": 1000, COST: 3.0, "train_return": 7.0, "test_return": 1.0}])
    add_weights(plain, 1000, test_return=9.0, test_means={"info/cost": 2.5})
    write_episodes(plain, "test", read_index(plain).find("best"), [EpisodeRecord(5, 9.0, 9)])
    make_run(data.runs, CURVE | {950: math.nan, 1000: math.inf}, run_id="diverged")
    make_run(data.runs, CURVE, key="train_return", run_id="unevaluated")
    make_run(data.runs, None, run_id="empty")
    stopped = make_run(data.runs, {100: 4.0, 300: 8.0}, run_id="stopped")
    (stopped / "status.json").write_text('{"state": "finished", "stop_reason": "at_score"}')
    with (stopped / "metrics.jsonl").open("a") as file:
        file.write('{"step": 400, "eval_ret')
    baseline = make_run(data.runs, {0: 22.0}, run_id="baseline", baseline=True)
    append_rows(baseline, [{"step": 0, "test_return": 21.0}])
    write_baseline_episodes(baseline, [EpisodeRecord(5, 21.0, 21)])
    return data


def read(data, run_id, scoring=None, **watch):
    [progress] = ProgressReader(data.runs).read({run_id: Watch(scoring, **watch)}, {})
    return progress


def test_scores_are_those_of_a_board(data):
    with closing(Workspace(data)) as workspace:
        workspace.index.scan()
        snapshot = workspace.index.snapshot()
        for scoring in SCORINGS:
            # A board names its metric and its goal before it scores.
            metric = scoring.rank_by or ("test_return" if scoring.is_test else "eval_return")
            scoring = dataclasses.replace(scoring, rank_by=metric, goal=scoring.direction)
            for run in snapshot.runs.values():
                [summary] = summaries_of(snapshot, [snapshot.member(run)], scoring)
                on_board = None if summary.diverged else summary.scores[scoring.score_name]
                progress = read(data, run.id, scoring)
                assert (progress.score, progress.diverged) == (on_board, summary.diverged), (run.id, scoring)


def test_scores_by_hand(data):
    assert read(data, "plain", Scoring(rank_by="eval_return")).score == 8
    assert read(data, "plain", Scoring()).score == 3
    assert read(data, "plain", Scoring(score="test")).score == 2.5
    assert read(data, "plain", Scoring(rank_by="test_return")).score == 9
    assert read(data, "unevaluated", Scoring(score="mean")).score == 6
    assert read(data, "stopped", Scoring(budget=1000)).score == 8
    assert read(data, "diverged", Scoring(score="max")).score is None
    assert read(data, "baseline", Scoring(score="test")).score == 21


def test_the_test_episodes_of_a_run_and_of_a_baseline(data):
    assert read(data, "plain", episodes=True).episodes == [EpisodeRecord(5, 9.0, 9)]
    assert read(data, "baseline", episodes=True).episodes == [EpisodeRecord(5, 21.0, 21)]
    assert read(data, "empty", episodes=True).episodes is None
