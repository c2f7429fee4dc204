import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from alembic import command
from alembic.autogenerate import compare_metadata
from alembic.config import Config
from alembic.runtime.migration import MigrationContext
from alembic.script import ScriptDirectory

from rlboard import RlboardError
from rlboard.app.db import jobs
from rlboard.app.db.engine import MIGRATIONS, NEWEST_REVISION, bring_up_to_date, open_database
from rlboard.app.db.location import VARIABLE, open_for
from rlboard.app.db.tables import metadata
from rlboard.rundir.layout import DataFolder
from rlboard.spec.resources import Needs


@pytest.fixture
def sqlite(tmp_path):
    return open_database(tmp_path / "odd ?%41# name" / "rlboard.db")


def runs(*names):
    return dict.fromkeys(names, Needs())


def test_the_migrations_give_the_tables(database):
    assert ScriptDirectory(str(MIGRATIONS)).get_current_head() == NEWEST_REVISION
    with database.connect() as connection:
        assert compare_metadata(MigrationContext.configure(connection), metadata) == []


def test_a_database_that_cannot_be_used_says_why(database, tmp_path):
    with database.begin() as connection:
        connection.exec_driver_sql("UPDATE alembic_version SET version_num = '9999'")
    with pytest.raises(RlboardError, match="newer rlboard"):
        open_for(DataFolder(tmp_path))
    (tmp_path / "junk.db").write_text("not a database " * 100)
    with pytest.raises(RlboardError, match="not a database"):
        open_database(tmp_path / "junk.db")


def test_each_job_is_claimed_once_and_in_order(database):
    names = [f"run-{number:03}" for number in range(200)]
    with database.begin() as connection:
        jobs.enqueue(connection, runs(*names))

    def claim():
        with database.begin() as connection:
            return jobs.claim(connection)

    with ThreadPoolExecutor(4) as pool:
        shares = list(pool.map(lambda _: [job.run_id for job in iter(claim, None)], range(4)))
    assert sorted(name for share in shares for name in share) == names
    assert all(share == sorted(share) for share in shares)


def test_an_earlier_attempt_can_change_nothing(database):
    with database.begin() as connection:
        jobs.enqueue(connection, runs("a"))
        first = jobs.claim(connection)
        assert jobs.silent_for(connection, 60) == []
        assert jobs.silent_for(connection, -60) == [first]
        jobs.change(connection, first, state="queued")
        second = jobs.claim(connection)
        assert jobs.change(connection, first, state="failed") is None
        assert jobs.change(connection, second, state="finished").attempt == 2


def test_only_a_job_that_is_queued_or_running_is_active(database):
    with database.begin() as connection:
        jobs.enqueue(connection, runs("a", "b"))
        first = jobs.claim(connection)
        assert [jobs.lock_active(connection, name).state for name in "ab"] == ["running", "queued"]
        assert jobs.count_waiting(connection) == 1
        jobs.change(connection, first, state="paused")
        assert jobs.lock_active(connection, "a") is None
        assert not jobs.heartbeat(connection, first)


def test_nothing_is_written_to_a_database_that_has_been_removed(sqlite):
    Path(sqlite.url.database).unlink()
    for _ in range(2):
        with pytest.raises(RlboardError, match="removed or replaced"), sqlite.begin() as connection:
            jobs.enqueue(connection, runs("a"))
    assert not Path(sqlite.url.database).exists()


@pytest.mark.slow
def test_several_first_starts_migrate_once(database_url, tmp_path, monkeypatch):
    monkeypatch.setenv(VARIABLE, database_url)
    script = f"import pathlib, {open_for.__module__} as at; at.open_for(at.DataFolder(pathlib.Path()))"
    starts = [subprocess.Popen([sys.executable, "-c", script], cwd=tmp_path) for _ in range(3)]
    assert [each.wait() for each in starts] == [0] * 3


def test_each_migration_keeps_the_rows_before_it(database):
    config = Config()
    config.set_main_option("script_location", str(MIGRATIONS))
    with database.begin() as connection:
        metadata.drop_all(connection)
        connection.exec_driver_sql("DROP TABLE alembic_version")
        config.attributes["connection"] = connection
        command.upgrade(config, "0001")
        connection.exec_driver_sql(
            "INSERT INTO jobs (run_id, state, attempt, times_lost, cancel_requested, created_at) "
            "VALUES ('old', 'queued', 2, 1, false, 0)"
        )
    bring_up_to_date(database)
    with database.begin() as connection:
        job = jobs.claim(connection)
    assert (job.run_id, job.attempt, job.pause_requested, Needs.decode(job.needs)) == (
        "old",
        3,
        False,
        Needs(),
    )
