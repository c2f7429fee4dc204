"""RHEL 9 has SQLite 3.34, which lacks RETURNING among other things."""

import shutil
import subprocess
import sys

import psutil
import pytest

from harness import ENVIRONMENT, QUICK, ROOT, TOY_ENVS, ServerProcess

pytestmark = pytest.mark.slow

VERSION = "3.34.0"


@pytest.fixture(scope="module")
def with_old_sqlite(tmp_path_factory):
    """The variables under which Python uses conda-forge's build of that version."""
    if sys.platform != "linux" or not shutil.which("micromamba"):
        pytest.skip("needs Linux and micromamba")
    prefix = tmp_path_factory.mktemp("sqlite") / "env"
    command = ["micromamba", "create", "--yes", f"--prefix={prefix}", "--override-channels", "--no-deps"]
    try:
        subprocess.run(
            [*command, "--channel=conda-forge", f"sqlite={VERSION}"],
            capture_output=True,
            check=True,
            timeout=120,
        )
    except subprocess.SubprocessError:
        pytest.skip(f"SQLite {VERSION} could not be installed from conda-forge")
    # The newer library comes second, only for the names that Python links to and rlboard never calls.
    newer = [each.path for each in psutil.Process().memory_maps() if "libsqlite3" in each.path]
    variables = {"LD_PRELOAD": ":".join([f"{prefix}/lib/libsqlite3.so", *newer])}
    ask = [sys.executable, "-c", "import sqlite3; print(sqlite3.sqlite_version)"]
    used = subprocess.run(ask, capture_output=True, text=True, env=ENVIRONMENT | variables)
    if used.stdout.strip() != VERSION:
        pytest.skip(f"this Python cannot use SQLite {VERSION}: {used.stdout}{used.stderr[-200:]}")
    return variables


def test_migrating_training_extending_and_deleting(with_old_sqlite, tmp_path):
    data = shutil.copytree(ROOT / "tests/formats/v2", tmp_path / "data")
    with ServerProcess(data, "--workers=1", "--import", TOY_ENVS, **with_old_sqlite) as server:
        client = server.client
        [run] = client.wait(client.submit(QUICK), timeout=90)
        run = client.wait(client.extend(run, 100), timeout=90)
        assert (run["state"], run["step"]) == ("finished", 700)
        assert client.bulk("tag", [run], "old")["done"] == [run["id"]]
        client.delete(run)
        assert "cannot be used" not in server.output
