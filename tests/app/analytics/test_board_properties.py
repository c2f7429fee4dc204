"""What must hold of any board, over random ones with every kind of seed."""

import math
import random
import shutil
from contextlib import closing
from dataclasses import replace

import msgspec
import numpy as np
import pytest

from made_runs import extend, make_run, set_state
from rlboard.app.analytics.aggregate.aggregate import aggregate
from rlboard.app.analytics.filters.selection import select_tasks
from rlboard.app.analytics.leaderboard import build_leaderboard, leaderboard
from rlboard.app.analytics.ranking.task_result import TaskResult
from rlboard.app.index.grouping.groups import Group
from rlboard.app.index.index import Index
from rlboard.queries import RunQuery, Scoring

SCORINGS = [Scoring(), Scoring(score="mean", goal="min"), Scoring(budget=500)]


def random_runs(runs, chance):
    """Few distinct scores and names, so that ties and clashes are common."""
    folders = []
    for gamma in range(chance.randint(2, 5)):
        steps, level = chance.choice([500, 1000, 1000]), chance.choice([0, 10, 100])
        shared = {
            "params": {"gamma": gamma / 10},
            "steps": steps,
            "name": chance.choice([None, "a", "A ", "ppo"]),
        }
        for _ in range(chance.randint(1, 6)):
            kind = chance.choice(["finished"] * 4 + ["failed", "cancelled", "paused", "diverged", "extended"])
            end = chance.randrange(0, steps, 100) if kind in ("failed", "cancelled", "paused") else steps
            curve = {step: level + chance.randrange(4) for step in range(100, end + 1, 100)}
            if kind == "diverged":
                curve[steps] = math.nan
            state = "finished" if kind in ("diverged", "extended") else kind
            validation = chance.choice([None, level, 100])
            folders.append(
                make_run(runs, curve, seed=chance.randrange(5), state=state, validation=validation, **shared)
            )
            if kind == "extended":
                extend(folders[-1], {2 * steps: level + 50}, chance.choice(["finished", "paused"]))
    return folders


def results(index, query=None):
    snapshot, query = index.snapshot(), query or RunQuery()
    boards = [leaderboard(snapshot, query, scoring, by) for scoring in SCORINGS for by in ("config", "run")]
    return boards, aggregate(snapshot, query, Scoring(), "config").rows


@pytest.mark.parametrize("seed", range(25))
@pytest.mark.slow
def test_random_boards(tmp_path, index, seed):
    chance = random.Random(seed)
    folders = random_runs(tmp_path / "runs", chance)
    index.scan()
    expected = results(index)

    for board in expected[0]:
        labels = [" ".join(row.label.casefold().split()) for row in board.rows]
        assert len(set(labels)) == len(labels), "no two rows read the same"

    with closing(Index(tmp_path / "runs")) as shuffled:
        for folder in chance.sample(folders, len(folders)):
            shuffled.refresh(folder.name)
        assert results(shuffled) == expected, "the order of the files changes nothing"

    strangers = [
        make_run(
            tmp_path / "runs", {100: -1e6, 1000: score}, seed=seed, validation=score, env_kwargs={"level": 2}
        )
        for seed, score in enumerate([1e6, -1e6])
    ]
    index.scan()
    boards, across = results(index)
    for board, before in zip(boards, expected[0], strict=True):
        assert (board.rows[: len(before.rows)], board.boards[0]) == (before.rows, before.boards[0]), (
            "another task"
        )
    assert across == expected[1], "a run of another task changes nothing"
    for folder in strangers:
        shutil.rmtree(folder)
    index.scan()

    for folder in chance.sample(folders, min(len(folders), 6)):
        run = index.run(folder.name)
        before = [leaderboard(index.snapshot(), RunQuery(), scoring).rows for scoring in SCORINGS]
        set_state(folder, "failed")
        index.refresh(run.id)
        for scoring, earlier in zip(SCORINGS, before, strict=True):
            later = leaderboard(index.snapshot(), RunQuery(), scoring).rows
            old, new = (
                next((row for row in rows if row.group == run.group), None) for rows in (earlier, later)
            )
            if new and new.rank:
                assert scoring.sign * new.score <= scoring.sign * old.score + 1e-9, "a failure lifts no score"
                assert new.rank >= old.rank, "a failure lifts no rank"


@pytest.mark.slow
def test_ten_identical_configurations_name_a_loser_on_at_most_one_board_in_twenty(tmp_path, index):
    for gamma in range(10):
        for seed in range(5):
            make_run(tmp_path / "runs", 0, seed=seed, params={"gamma": gamma / 10})
    index.scan()
    snapshot, normal = index.snapshot(), np.random.default_rng(0)
    [task] = select_tasks(snapshot, RunQuery())

    def with_new_score(member):
        scores = member.summary.scores | {"final": normal.normal(400, 30)}
        return replace(member, summary=msgspec.structs.replace(member.summary, scores=scores))

    def names_a_loser():
        groups = [
            Group(each.id, {id_: with_new_score(member) for id_, member in each.members.items()})
            for each in task.groups
        ]
        board = build_leaderboard([TaskResult(snapshot, task._replace(groups=groups), Scoring())])
        return not all(row.tied_with_best for row in board.rows)

    assert 0 < np.mean([names_a_loser() for _ in range(1000)]) <= 0.05
