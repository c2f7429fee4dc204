import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest
from alembic.autogenerate import compare_metadata
from alembic.runtime.migration import MigrationContext
from alembic.script import ScriptDirectory

from rlboard import RlboardError
from rlboard.app.db import jobs
from rlboard.app.db.engine import MIGRATIONS, NEWEST_REVISION, open_database
from rlboard.app.db.tables import metadata


@pytest.fixture
def database(tmp_path):
    return open_database(tmp_path / "odd ?%41# name" / "rlboard.db")


def test_the_migrations_give_the_tables(database):
    assert ScriptDirectory(str(MIGRATIONS)).get_current_head() == NEWEST_REVISION
    with database.connect() as connection:
        assert compare_metadata(MigrationContext.configure(connection), metadata) == []


def test_a_database_that_cannot_be_used_says_why(database, tmp_path):
    with closing(sqlite3.connect(database.url.database)) as connection, connection:
        connection.execute("UPDATE alembic_version SET version_num = '9999'")
    with pytest.raises(RlboardError, match="newer rlboard"):
        open_database(tmp_path / database.url.database)
    (tmp_path / "junk.db").write_text("not a database " * 100)
    with pytest.raises(RlboardError, match="not a database"):
        open_database(tmp_path / "junk.db")


def test_each_job_is_claimed_once_and_in_order(database):
    names = [f"run-{number:03}" for number in range(200)]
    with database.begin() as connection:
        jobs.enqueue(connection, names)

    def claim():
        with database.begin() as connection:
            return jobs.claim(connection)

    with ThreadPoolExecutor(4) as pool:
        shares = list(pool.map(lambda _: [job.run_id for job in iter(claim, None)], range(4)))
    assert sorted(name for share in shares for name in share) == names
    assert all(share == sorted(share) for share in shares)


def test_an_earlier_attempt_can_change_nothing(database):
    with database.begin() as connection:
        jobs.enqueue(connection, ["a"])
        first = jobs.claim(connection)
        assert jobs.silent_for(connection, 60) == []
        assert jobs.silent_for(connection, -60) == [first]
        jobs.change(connection, first, state="queued")
        second = jobs.claim(connection)
        assert jobs.change(connection, first, state="failed") is None
        assert jobs.change(connection, second, state="finished").attempt == 2


def test_only_a_job_that_is_queued_or_running_is_active(database):
    with database.begin() as connection:
        jobs.enqueue(connection, ["a", "b"])
        first = jobs.claim(connection)
        assert [jobs.lock_active(connection, name).state for name in "ab"] == ["running", "queued"]
        assert jobs.count_waiting(connection) == 1
        jobs.change(connection, first, state="paused")
        assert jobs.lock_active(connection, "a") is None
        assert not jobs.heartbeat(connection, first)


def test_nothing_is_written_to_a_database_that_has_been_removed(database):
    Path(database.url.database).unlink()
    for _ in range(2):
        with pytest.raises(RlboardError, match="removed or replaced"), database.begin() as connection:
            jobs.enqueue(connection, ["a"])
    assert not Path(database.url.database).exists()
