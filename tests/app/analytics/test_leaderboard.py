import itertools
import math
import random
import shutil
from contextlib import closing

import pytest

from harness import append_rows, write_run
from rlboard.app.analytics.filters.listing import sort_runs
from rlboard.app.analytics.leaderboard import leaderboard
from rlboard.app.index.grouping.labels import describe_settings
from rlboard.app.index.index import Index
from rlboard.queries import RunQuery, Scoring


@pytest.fixture
def board(index):
    def board(score="final", budget=None, by="config", limit=None, **filters):
        index.scan()
        return leaderboard(
            index.snapshot(), RunQuery(**filters), Scoring(score=score, budget=budget), by, limit
        )

    return board


def test_seeds_group_and_labels_show_only_what_differs(add, board):
    add(99, 100, 101, lr=1, gamma=0.9)
    add(0, 95, 190, lr=2, gamma=0.9)
    add(8, 9, lr=3, gamma=0.9)
    add(10, lr=3.0, gamma=0.9, seeds=[2])
    result = board()
    assert [(row.rank, row.label, row.score, row.n, row.tied_with_best) for row in result.rows] == [
        (1, "ppo lr=1", 100, 3, True),
        (2, "ppo lr=2", 95, 3, True),
        (3, "ppo lr=3", 9, 3, False),
    ]
    assert (result.rows[0].low, result.rows[0].high) == pytest.approx((97.51586, 102.48414))
    assert result.warnings == []
    assert [row.score for row in board(by="run", limit=2).rows] == [190, 101]


def test_a_lead_is_clear_only_against_every_row_shown_or_not(add, board):
    add(100, 101, 102, lr=1)
    assert not board().rows[0].clear_lead
    add(50, 51, 52, lr=2)
    assert [row.clear_lead for row in board().rows] == [True, False]
    add(-50, 40, 130, lr=3)
    assert [row.clear_lead for row in board(limit=2).rows] == [False, False]


def test_a_seed_counts_once_however_many_rows_or_runs_it_has(add, board):
    _, *sparse = add([10] * 1000, [], [], seeds=[0, 1, 1])
    for folder in sparse:
        append_rows(folder, [{"step": 100_000, "eval_return": 20}])
    result = board("mean")
    assert (result.rows[0].score, result.rows[0].n, len(result.rows[0].runs)) == (15, 2, 3)
    assert any("1 run not counted" in warning for warning in result.warnings)


def test_an_empty_rerun_does_not_hide_a_failed_seed(add, board):
    add(1, [5, math.nan], [], seeds=[0, 1, 1])
    assert (board().rows[0].n, board().rows[0].failed) == (2, 1)


def test_what_is_not_finite_never_ranks_and_diverged_seeds_are_counted(add, board):
    add([math.inf, 1], [math.nan, 3], [900, math.nan], lr=1)
    add([math.nan, math.inf], lr=2)
    add([5, 5], lr=3)
    rows = board().rows
    assert [(row.rank, row.score, row.n, row.failed) for row in rows] == [
        (1, 5, 1, 0),
        (2, pytest.approx((1 + 3 + 1) / 3), 3, 1),
        (None, None, 0, 1),
    ]
    assert rows[0].low is None


def test_a_budget_compares_at_equal_steps(add, board):
    add([1, 2, 3, 50], lr=1)
    add([1, 9], lr=2)
    add([70], lr=3)
    assert [row.steps for row in board().rows] == [100, 400, 200]
    fair = board(budget=200)
    assert [(row.label, row.score, row.steps) for row in fair.rows] == [
        ("ppo lr=2", 9, 200),
        ("ppo lr=1", 2, 200),
    ]
    assert fair.left_out == 1
    assert fair.warnings == [
        "1 run left out, for lack of a value in the last tenth of the budget of 200 steps."
    ]


def test_metrics_are_not_mixed_and_the_max_score_warns(add, board):
    add(1, lr=1)
    add(2, lr=2, key="train_return")
    assert [row.metric for row in board().rows] == ["eval_return", None]
    assert board().rows[1].verdict == "no eval_return"
    assert "noise" in board("max").warnings[-1]


def test_ranks_are_within_an_environment(add, board):
    for env, lr in itertools.product("AB", (1, 2)):
        add(lr * (100 if env == "A" else 1), env=env, lr=lr)
    assert [(row.env, row.rank) for row in board(limit=3).rows] == [("A", 1), ("A", 2), ("B", 1)]
    assert [row.score for row in board(env="B").rows] == [2, 1]


def test_the_board_follows_appends_and_edits(add, board):
    [first], _ = add(1, lr=1), add(2, lr=2)
    assert board().rows[0].label == "ppo lr=2"
    append_rows(first, [{"step": 101, "eval_return": 9}])
    assert (board().rows[0].label, board().rows[0].score) == ("ppo lr=1", 5)
    (first / "config.json").write_text('{"env": "E", "algorithm": "ppo", "seed": 1, "params": {"lr": 2}}')
    assert [(row.label, row.n) for row in board().rows] == [("ppo", 2)]


def test_numbers_sort_as_numbers_and_missing_values_come_last(add, index):
    for score, size in [(9, 128), (100, 64), (math.nan, "wide"), (-5, 1024)]:
        add(score, size=size)
    index.scan()
    assert [run.scores["final"] for run in sort_runs(index.runs(), "-scores.final")] == [100, 9, -5, None]
    assert [run.params["size"] for run in sort_runs(index.runs(), "params.size")] == [64, 128, 1024, "wide"]


@pytest.mark.slow
def test_a_board_kept_through_many_changes_equals_one_made_afresh(add, board, tmp_path):
    chance, folders = random.Random(0), []
    for step in range(200, 260):
        value = chance.choice([1, 2, 3, math.nan])
        action = chance.choice(["add", "append", "delete"]) if folders else "add"
        if action == "add":
            folders += add(value, value + 1, lr=chance.randrange(4), env=chance.choice("AB"))
        elif action == "append":
            append_rows(chance.choice(folders), [{"step": step, "eval_return": value}])
        else:
            shutil.rmtree(folders.pop(chance.randrange(len(folders))))
        with closing(Index(tmp_path / "runs")) as fresh:
            fresh.scan()
            for by in ("config", "run"):
                assert board(by=by) == leaderboard(fresh.snapshot(), RunQuery(), Scoring(), by)


def test_the_oracle_is_averaged_over_the_steps_and_seeds_of_the_score(tmp_path, index, board):
    def add(name, env, seed, *rows):
        keys = ("step", "eval_return", "oracle_return", "test_return", "test_oracle_return")
        folder = write_run(tmp_path / "runs" / name, env=env, algorithm="a2c", seed=seed)
        append_rows(folder, [dict(zip(keys, row, strict=False)) for row in rows])

    add("a", "E", 0, (10, 1, 2), (20, 3, 4, 1, 5))
    add("b", "E", 1, (10, 2, 4), (20, 3, 8, 4, 5))
    add("losing", "F", 0, (10, -3, -1))
    add("with", "G", 0, (10, 1, 2))
    add("without", "G", 1, (10, 1))

    def shares(*scoring):
        return [(row.oracle_return, row.pct_oracle) for row in board(*scoring).rows]

    assert shares() == [(6, 50), (-1, None), (None, None)]
    assert shares("final", 10)[0] == (3, 50)
    assert shares("mean")[0] == (4.5, 50)
    assert shares("test") == [(5, 50), (None, None), (None, None)]
    assert (index.run("a").oracle_return, index.run("a").pct_oracle) == (4, 75)


def test_a_search_is_labelled_by_its_method_and_does_not_lengthen_the_labels_of_others():
    search = {"search": "pb2 of 4 every 100", "lr.uniform": [0, 1]}
    settings = [{"lr": 1, "gamma": 1}, {"lr": 1, "gamma": 0}, {"gamma": 1} | search]
    settings = {str(n): {"algorithm": "ppo"} | each for n, each in enumerate(settings)}
    assert list(describe_settings(settings).values()) == [
        "ppo gamma=1",
        "ppo gamma=0",
        "ppo search=pb2 of 4 every 100 gamma=1 lr.uniform=[0,1]",
    ]
    settings["3"] = settings["2"] | {"lr.uniform": [0, 2]}
    assert describe_settings(settings)["3"] == "ppo search=pb2 of 4 every 100 lr.uniform=[0,2] gamma=1"


def test_a_label_leaves_out_an_evaluation_interval_that_follows_from_the_steps(tmp_path, board):
    for score, (steps, every) in enumerate([(2000, 100), (4000, 200), (4000, 50)]):
        config = {"env": "E", "algorithm": "ppo", "steps": steps, "evaluation": {"every": every}}
        write_run(tmp_path / "runs" / str(score), [-score], **config)
    labels = [row.label for row in board().rows]
    assert labels == ["ppo steps=2000", "ppo steps=4000", "ppo evaluation.every=50 steps=4000"]
