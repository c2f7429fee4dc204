import json
import math
import os
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing, contextmanager
from random import Random

import pytest

from rlboard.app.readers.formats.mlflow import database_store, sqlite_file
from rlboard.app.readers.formats.mlflow.database_store import new_metrics, read_runs
from rlboard.app.readers.formats.mlflow.run_record import MlflowRun
from trackers import STARTED, damage, pairs, write_mlflow_db

WRITER = """
import sqlite3, sys
database = sqlite3.connect(sys.argv[1], isolation_level=None, timeout=0)
for line in sys.stdin:
    database.execute(line).fetchall()
    print("done", flush=True)
database.close()
"""
ADD = "INSERT INTO metrics VALUES ('reward', 9, 0, 'a', 30, 0)"
LOGGED = [(10, 1), (20, 2)]


class Follower:
    def __init__(self, path):
        self.path, self.cursor, self.points, self.restarts, self.problems = path, {}, {}, 0, []

    def read(self):
        for block in new_metrics(self.path, self.cursor):
            self.cursor = json.loads(json.dumps(block.cursor))
            self.problems += block.problems
            if block.restart:
                self.points, self.restarts = {}, self.restarts + 1
            for run, found in block.series.items():
                for key, series in found.items():
                    self.points.setdefault((run, key), []).extend(pairs(series))
        return self.points


@pytest.fixture
def path(tmp_path):
    return write_mlflow_db(tmp_path / "odd ?#% name" / "mlflow.db", "a", {"reward": LOGGED}, {"lr": 0.1})


def change(path, script):
    with closing(sqlite3.connect(path)) as database:
        database.executescript(script)


@contextmanager
def writer(path):
    """In another process, since locks on a file are between processes. It fails at once if it is held up."""
    command = [sys.executable, "-S", "-c", WRITER, path]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:

        def execute(statement):
            print(statement, file=process.stdin, flush=True)
            assert process.stdout.readline() == "done\n"

        yield execute


def files_of(folder):
    return {file.name: (file.stat().st_mtime_ns, file.read_bytes()) for file in folder.iterdir()}


def test_runs_and_points_as_they_were_logged(path):
    logged = {"x/y": [(5, 0.1), (5, math.nan), (2, -math.inf)]}
    write_mlflow_db(path, "b", logged, {"net": [1]}, {"t": 1}, "second", "other", "FAILED", deleted=True)
    before = files_of(path.parent)
    assert read_runs(path) == {
        "a": MlflowRun(
            "trial", "study", {"lr": 0.1}, {"mlflow.runName": "trial"}, "finished", STARTED, False, []
        ),
        "b": MlflowRun(
            "second",
            "other",
            {"net": [1]},
            {"mlflow.runName": "second", "t": "1"},
            "failed",
            STARTED,
            True,
            [],
        ),
    }
    [block] = new_metrics(path, {})
    assert pairs(block.series["a"]["reward"]) == LOGGED
    assert pairs(block.series["b"]["x/y"]) == [(5, 0.1), (5, None), (2, None)]
    assert block.series["a"]["reward"].time.tolist() == [STARTED, STARTED + 1]
    assert list(new_metrics(path, block.cursor)) == []
    assert files_of(path.parent) == before


@pytest.mark.parametrize("seed", range(3))
def test_any_cutting_gives_the_result_of_one_read(path, monkeypatch, seed):
    random, follower = Random(seed), Follower(path)
    for _ in range(15):
        points = [(random.randrange(99), random.random()) for _ in range(random.randrange(9))]
        write_mlflow_db(path, random.choice("abc"), {random.choice("xy"): points}, {random.choice("pq"): 1})
        monkeypatch.setattr(database_store, "ROWS_AT_ONCE", random.randint(1, 9))
        follower.read()
    runs = read_runs(path)
    monkeypatch.undo()
    assert (follower.points, follower.restarts, runs) == (Follower(path).read(), 0, read_runs(path))


@pytest.mark.parametrize(
    "script",
    [
        "DELETE FROM metrics",
        "DELETE FROM metrics WHERE step = 10",
        f"DELETE FROM metrics WHERE step = 10; {ADD}",
        f"DELETE FROM metrics WHERE step = 20; {ADD}",
        f"DELETE FROM metrics WHERE step = 10; VACUUM; {ADD}",
        None,
    ],
)
def test_deleted_rows_or_a_new_file_mean_a_restart(path, script):
    follower = Follower(path)
    follower.read()
    if script:
        change(path, script)
    else:
        write_mlflow_db(path.with_name("new"), "a", {"reward": [(10, 7), (20, 2)]}).replace(path)
    assert follower.read() == follower.read() == Follower(path).read()
    assert follower.restarts == 1


def test_a_large_table_that_grows_is_still_counted_now_and_then(path, monkeypatch):
    monkeypatch.setattr(database_store, "_ROWS_COUNTED_AT_EACH_CALL", 2)
    follower = Follower(path)
    follower.read()
    change(path, "DELETE FROM metrics WHERE step = 10")
    for restarts in (0, 1):
        change(path, ADD)
        follower.read()
        assert follower.restarts == restarts


def test_neither_side_waits_long_for_the_other(path, monkeypatch):
    monkeypatch.setattr(database_store, "ROWS_AT_ONCE", 1)
    monkeypatch.setattr(sqlite_file, "MAX_WAIT_SECONDS", 0.01)
    with writer(path) as execute:
        blocks = new_metrics(path, {})
        next(blocks)
        execute(ADD)
        assert len(list(blocks)) == 2
        execute("BEGIN EXCLUSIVE")
        with pytest.raises(BlockingIOError, match="being written"):
            read_runs(path)


def test_a_write_ahead_log_is_read_and_nothing_is_written(path, tmp_path):
    change(path, "PRAGMA journal_mode = WAL")
    follower = Follower(path)

    def read(follower):
        before = files_of(follower.path.parent)
        assert list(read_runs(follower.path)) == ["a"]
        points = follower.read()["a", "reward"]
        assert files_of(follower.path.parent) == before
        return points

    assert read(follower) == LOGGED
    with writer(path) as execute:
        execute("SELECT * FROM runs")
        assert read(follower) == LOGGED
        execute(ADD)
        assert read(follower) == [*LOGGED, (30, 9)]
        copy = shutil.copytree(path.parent, tmp_path / "copy") / path.name
    assert read(follower) == read(Follower(copy)) == [*LOGGED, (30, 9)]
    assert (os.listdir(path.parent), follower.restarts) == (["mlflow.db"], 0)
    copy.with_name("mlflow.db-shm").unlink()
    with pytest.raises(ValueError, match="without a -shm file"):
        read_runs(copy)


def test_wrong_types_are_named_and_triggers_never_run(path):
    change(
        path,
        """
        INSERT INTO metrics VALUES ('reward', 'x', 0, 'a', 1, 0), ('reward', 1, 0, 'a', 1.5, 0),
            (NULL, 1, 0, 'a', 1, 0), ('reward', 1, 0, 'a', x'00', 0), (x'ff', 1, 'x', 'a', 1, 'x');
        INSERT INTO params VALUES ('blob', x'ff', 'a'), ('long', hex(zeroblob(20000)), 'a');
        UPDATE runs SET status = x'01', start_time = 'soon', name = 7;
        CREATE TRIGGER metrics AFTER INSERT ON runs BEGIN DELETE FROM metrics; END;
        """,
    )
    follower, run = Follower(path), read_runs(path)["a"]
    assert follower.read() == {("a", "reward"): LOGGED, ("a", "\ufffd"): [(1, 1)]}
    assert [problem[:5] for problem in follower.problems] == ["row 3", "row 4", "row 5", "row 6"]
    assert (run.name, run.state, run.started, run.params) == (
        "trial",
        "unknown",
        None,
        {"blob": "\ufffd", "lr": 0.1},
    )
    assert run.problems == ["'long' in params is too long, and was skipped"]


def test_the_oldest_stores_have_no_steps(path):
    change(path, "ALTER TABLE metrics DROP step; ALTER TABLE metrics DROP is_nan")
    assert Follower(path).read() == {("a", "reward"): [(0, 1), (0, 2)]}


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        ("", "no table named metrics"),
        (
            "CREATE VIEW metrics AS WITH n(key) AS (SELECT 1 UNION ALL SELECT 1 FROM n) SELECT * FROM n",
            "not an ordinary table",
        ),
        ("CREATE VIRTUAL TABLE metrics USING fts5(key, value, timestamp, run_uuid)", "not an ordinary table"),
        (
            "CREATE TABLE metrics (key, value AS (zeroblob(1e9)), timestamp, run_uuid)",
            "not an ordinary table",
        ),
        ("CREATE TABLE metrics (RowId, key, value, timestamp, run_uuid)", "not an ordinary table"),
        (
            "CREATE TABLE metrics (key PRIMARY KEY, value, timestamp, run_uuid) WITHOUT ROWID",
            "no such column",
        ),
        ("CREATE TABLE metrics (other)", "no such column"),
    ],
)
def test_tables_that_are_not_mlflows_are_refused(path, script, cause):
    change(path, f"DROP TABLE metrics; {script}")
    with pytest.raises(ValueError, match=cause):
        Follower(path).read()


def test_files_that_are_not_databases_are_refused(path):
    os.mkfifo(f"{path}-journal")
    with pytest.raises(ValueError, match="not a regular file"):
        read_runs(path)
    for content, cause in ((b"", "it is empty"), (b"x" * 200, "not an SQLite database")):
        path.write_bytes(content)
        with pytest.raises(ValueError, match=cause):
            read_runs(path)


@pytest.mark.parametrize(
    ("module", "limit", "cause"),
    [
        (database_store, "MAX_RUNS", "more than 0 runs"),
        (database_store, "MAX_VALUES", "more than 0 params"),
        (database_store, "MAX_TEXT_LENGTH", "larger than 0 MB"),
        (sqlite_file, "MAX_SECONDS", "more than 0 seconds"),
    ],
)
def test_limits(path, monkeypatch, module, limit, cause):
    write_mlflow_db(path, "a", {}, dict.fromkeys(range(2000), 1))
    monkeypatch.setattr(sqlite_file, "MAX_WAIT_SECONDS", 0)
    monkeypatch.setattr(module, limit, 0)
    with pytest.raises(ValueError, match=cause):
        read_runs(path)


@pytest.mark.slow
@pytest.mark.filterwarnings("error::RuntimeWarning", "error::SyntaxWarning")
def test_fuzzing(path):
    random, follower = Random(0), Follower(path)
    write_mlflow_db(path, "b", {"x": [(n, n / 7) for n in range(300)]}, dict.fromkeys(range(50), "[1, 2]"))
    change(path, "PRAGMA page_size = 512; VACUUM")
    data, read = path.read_bytes(), 0
    for _ in range(500):
        at = random.randrange(len(data) - 200)
        path.write_bytes(data[:at] + damage(data[at : at + 200], random).ljust(200)[:200] + data[at + 200 :])
        try:
            follower.read()
            json.dumps(read_runs(path), ensure_ascii=False, allow_nan=False).encode()
            read += 1
        except ValueError as error:
            str(error).encode()
    assert read > 100
    assert os.listdir(path.parent) == ["mlflow.db"]
