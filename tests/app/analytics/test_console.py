import math
import shutil

import psutil
import pytest

from harness import append_rows, write_mpn_run, write_run
from rlboard import InvalidInput, RlboardError
from rlboard.app.console.service import Console, QueryLimits
from rlboard.app.index.index import Index
from rlboard.app.index.storage import point_store


@pytest.fixture
def index(tmp_path, monkeypatch):
    monkeypatch.setattr(point_store, "SEGMENT_POINTS", 8)
    index = Index(tmp_path / "runs", cache=tmp_path / "it's [a] cache" / "step=1", own_cache=True)
    yield index
    index.close()


@pytest.fixture
def ask(index):
    def ask(sql, **limits):
        index.scan()
        return Console(index).query(sql, QueryLimits(**{"seconds": 60} | limits), index.runs())

    return ask


def test_the_views_exist_with_no_runs(ask):
    columns = dict(ask("SELECT name, column_names FROM (SHOW ALL TABLES) WHERE schema = 'main'").rows)
    assert columns["metrics"] == ["run_id", "step", "time", "key", "value"]
    assert columns["experiments"][:5] == [
        "experiment_name",
        "algorithm",
        "model_type",
        "env_name",
        "created_at",
    ]
    assert columns["training_history"] == [
        "experiment_name",
        "frame",
        "reward",
        "length",
        "loss",
        "oracle_reward",
        "pct_oracle",
    ]
    assert ask("SELECT count(*) FROM runs, training_history").rows == [[0]]


def test_metrics_hold_the_current_points_and_no_others(ask, tmp_path):
    replaced, deleted = (write_run(tmp_path / "runs" / name, [9] * 20, seed=3, lr=0.5) for name in "ab")
    assert ask("SELECT count(*) FROM metrics").rows == [[40]]
    shutil.rmtree(deleted)
    (replaced / "metrics.jsonl").write_text("")
    append_rows(
        replaced, [{"step": 1, "eval_return": math.nan}, {"step": 2**40, "time": 5, "eval_return": 2}]
    )
    assert ask("FROM metrics ORDER BY value DESC").rows == [
        ["a", 2**40, 5, "eval_return", 2],
        ["a", 1, None, "eval_return", None],
    ]
    assert ask("SELECT id, seed, step, params.lr::DOUBLE, scores.final FROM runs").rows == [
        ["a", 3, 2**40, 0.5, 2]
    ]


def test_a_query_survives_the_loss_of_the_cache(ask, tmp_path):
    write_run(tmp_path / "runs" / "a", range(20))
    ask("SELECT 1")
    shutil.rmtree(tmp_path / "it's [a] cache")
    assert ask("SELECT sum(value) FROM metrics").rows == [[190]]


def test_the_mpn_rl_views_cover_every_run_and_join_one_to_one(ask, tmp_path):
    write_mpn_run(tmp_path / "runs" / "one" / "same", [1, 2], hidden_dim=128, utd=4)
    write_mpn_run(tmp_path / "runs" / "two" / "same", [3], learning_rate=1)
    write_mpn_run(tmp_path / "runs" / "alone", [4, math.nan], "lstm", hidden_dim=8)
    other = write_run(tmp_path / "runs" / "other", [7], "train_return", name="other", hidden_dim=16)
    append_rows(other, [{"step": 100, "loss": 0.5}, {"step": 150, "loss": 0.25}])
    joined = "FROM experiments JOIN training_history USING (experiment_name) GROUP BY ALL ORDER BY hidden_dim"
    assert ask(f"SELECT hidden_dim, learning_rate, utd, count(*), max(reward) {joined}").rows == [
        [8, 0.001, None, 2, 4],
        [16, None, None, 1, 7],
        [64, 1, None, 1, 3],
        [128, 0.001, 4, 2, 2],
    ]
    assert ask("FROM training_history WHERE experiment_name IN ('alone', 'other')").rows == [
        ["alone", 1000, 4, 15, None, 20, 20],
        ["alone", 2000, None, 15, None, 20, None],
        ["other", 100, 7, None, 0.5, None, None],
    ]
    about = (
        "SELECT algorithm, model_type, env_name, created_at FROM experiments WHERE experiment_name = 'alone'"
    )
    assert ask(about).rows == [["dqn", "lstm", "GoNogo-v0", "2025-03-01T23:30:00"]]


def test_any_configuration_key_is_just_a_column(ask, tmp_path):
    odd = {'x" FROM runs; --': 1, "lr": 2, "LR": 3, "": 4, "nul\0": 5, "mixed": [1], "run_id": "theirs"}
    write_run(tmp_path / "runs" / "a", [1], params=odd)
    write_run(tmp_path / "runs" / "b", [1], params={"mixed": "text"})
    answer = ask("FROM experiments WHERE run_id = 'a'")
    row = dict(zip(answer.columns, answer.rows[0], strict=True))
    assert [row[name] for name in ('x" FROM runs; --', "lr", "LR_", "mixed", "run_id_")] == [
        1,
        2,
        3,
        "[1]",
        "theirs",
    ]


def test_numbers_in_configurations_sort_as_numbers(ask, tmp_path):
    for name, size in {"a": 1024, "b": "1e2", "c": math.inf, "d": 64}.items():
        write_run(tmp_path / "runs" / name, [1], size=size)
    assert ask("SELECT size FROM experiments ORDER BY size").rows == [[64], [100], [1024], [None]]


def test_every_type_of_value_becomes_json(ask):
    sql = "SELECT 'nan'::DOUBLE, 1.5, 2::HUGEINT ** 3, DATE '2025-01-02', [1], {'a': 1}, 'é'"
    assert ask(sql).rows == [[None, 1.5, 8, "2025-01-02", [1], {"a": 1}, "é"]]
    assert len(ask("FROM test_all_types() SELECT blob, interval, uuid, bit, map LIMIT 1").rows) == 1


@pytest.mark.parametrize(
    "sql",
    [
        "DELETE FROM runs",
        "SELECT 1; SELECT 2",
        "COPY (SELECT 1) TO '{folder}/out.csv'",
        "WITH x AS (COPY (SELECT 1) TO '{folder}/out.csv') SELECT 1",
        "ATTACH '{folder}/out.csv'",
        "FROM read_text('{folder}/private.csv')",
        "FROM '{folder}/private.csv'",
        "FROM glob('{folder}/*')",
        "FROM 'http://127.0.0.1:1/a.csv'",
        "LOAD httpfs",
        "SET enable_external_access = true",
        "FROM request",
        "",
        "SELECT '\ud800'",
    ],
    ids=ascii,
)
@pytest.mark.slow
def test_only_reading_the_views_is_allowed(ask, tmp_path, sql):
    (tmp_path / "private.csv").write_text("a\nsecret\n")
    with pytest.raises(InvalidInput, match=r"^query: ") as caught:
        ask(sql.format(folder=tmp_path))
    assert "secret" not in str(caught.value)
    assert not (tmp_path / "out.csv").exists()


def test_rows_and_bytes_are_limited(ask):
    assert (len((cut := ask("FROM range(10000000000)", rows=5)).rows), cut.truncated) == (5, True)
    assert not ask("FROM range(5)", rows=5).truncated
    assert len(ask("SELECT repeat('x', 400) FROM range(9)", answer_bytes=1000).rows) == 2


@pytest.mark.parametrize(
    ("sql", "limits", "says"),
    [
        ("SELECT sum(hash(range)) FROM range(10000000000000)", {"seconds": 1}, "time limit"),
        ("SELECT list(range) FROM range(10000000000)", {"memory_bytes": 100 << 20}, "memory limit"),
        ("SELECT repeat('x', 2000000000)", {"memory_bytes": 100 << 20}, "memory limit"),
    ],
)
@pytest.mark.slow
def test_a_runaway_query_is_stopped(ask, sql, limits, says):
    before = set(psutil.Process().children())
    with pytest.raises(InvalidInput, match=says):
        ask(sql, **limits)
    assert set(psutil.Process().children()) <= before


def test_a_query_that_starts_as_the_console_closes_is_ended_too(index, monkeypatch):
    closing, export = Console(index), index.export
    monkeypatch.setattr(index, "export", lambda *wanted: closing.close() or export(*wanted))
    with pytest.raises(RlboardError, match="shutting down"):
        closing.query("SELECT sum(hash(range)) FROM range(10000000000000)", QueryLimits(), [])
