import gc
import os
import shutil

import pytest
from hypothesis import settings

from harness import TOY_ENVS, Server, ServerProcess
from postgres import Postgres, programs
from rlboard.app.db.location import VARIABLE, open_for
from rlboard.app.index.index import Index
from rlboard.processes.garbage_collection import long_lived_objects
from rlboard.rundir.layout import DataFolder

for name in [name for name in os.environ if name.startswith("RLBOARD_")]:
    del os.environ[name]
os.environ.setdefault("OMP_NUM_THREADS", "1")
# By default Python looks for garbage after every 700 new objects, which is slow in a process this large.
gc.set_threshold(10_000)
settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

SLOW_FOLDERS = ("journeys", "scheduler", "trainer", "web", "db", "cli", "formats")


def pytest_configure():
    """Keeps `tmp_path` in memory unless TMPDIR is set, since a short run spends much of its time syncing."""
    memory = "/dev/shm"
    if "TMPDIR" not in os.environ and os.access(memory, os.W_OK):
        is_roomy = shutil.disk_usage(memory).free > 4 * 10**9
        if is_roomy and not os.statvfs(memory).f_flag & os.ST_NOEXEC:
            os.environ.setdefault("PYTEST_DEBUG_TEMPROOT", memory)


def pytest_xdist_auto_num_workers():
    """One for each processor, also where two of those share a core. More only take turns."""
    return os.cpu_count() or 1


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    with long_lived_objects():
        return (yield)


def pytest_itemcollected(item):
    if {"browser", "postgres"} & set(item.fixturenames):
        item.add_marker(pytest.mark.slow)


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items):
    """The quick files come last, so that the processes which share the files end together."""
    places = {name: place for place, name in enumerate(SLOW_FOLDERS)}
    items.sort(key=lambda item: places.get(item.path.parent.name, len(places)))


@pytest.fixture(scope="session")
def service(service_on_sqlite):
    return service_on_sqlite


@pytest.fixture(scope="session")
def service_on_sqlite(tmp_path_factory):
    """One server with real workers, for the tests that need no server of their own."""
    # Users' modules do import torch, and the server must still not.
    imports = ("--import", TOY_ENVS, "--import", "torch")
    data = tmp_path_factory.mktemp("service")
    with ServerProcess(data, "--workers=2", *imports, RLBOARD_FROZEN_SECONDS="0.5") as server:
        yield server


@pytest.fixture(scope="session")
def postgres():
    if not programs():
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs PostgreSQL's initdb")
    with Postgres() as postgres:
        yield postgres


@pytest.fixture(scope="module", params=["sqlite", pytest.param("postgresql", marks=pytest.mark.slow)])
def new_database(request):
    """Gives the value of RLBOARD_DATABASE_URL for an empty database of each kind."""
    return request.getfixturevalue("postgres").new_database if request.param == "postgresql" else lambda: ""


@pytest.fixture
def database_url(new_database):
    return new_database()


@pytest.fixture
def database(database_url, tmp_path, monkeypatch):
    """Of the data folder `tmp_path`."""
    monkeypatch.setenv(VARIABLE, database_url)
    database = open_for(DataFolder(tmp_path))
    yield database
    database.dispose()


@pytest.fixture(scope="module")
def service_on_each(new_database, request, tmp_path_factory):
    """As `service`, on each kind of database."""
    if not (url := new_database()):
        yield request.getfixturevalue("service_on_sqlite")
        return
    with Server(
        tmp_path_factory.mktemp("shared"), "--workers=2", "--import", TOY_ENVS, **{VARIABLE: url}
    ) as server:
        yield server


@pytest.fixture(scope="module")
def viewer(tmp_path_factory):
    """A server with no workers, which also watches the folder `viewer.watched`."""
    watched = tmp_path_factory.mktemp("watched")
    with Server(tmp_path_factory.mktemp("viewer"), "--workers=0", "--watch", watched) as server:
        server.watched = watched
        yield server


@pytest.fixture
def empty_server(tmp_path):
    """A server with no workers and no runs, for one test. It starts in about a tenth of a second."""
    with Server(tmp_path / "data", "--workers=0") as server:
        yield server


@pytest.fixture
def index(tmp_path):
    """Over `tmp_path/runs`, where a run's id is its folder's name."""
    index = Index(tmp_path / "runs", cache=tmp_path / "cache", own_cache=True)
    yield index
    index.close()
