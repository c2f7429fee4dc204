"""A real PostgreSQL of our own, on loopback, which may be crashed."""

import itertools
import os
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

PASSWORD = "p4ss/w@rd"


def programs():
    """Debian keeps them off the path."""
    found = [*Path("/usr/lib/postgresql").glob("*/bin/initdb"), *filter(None, [shutil.which("initdb")])]
    return Path(found[-1]).resolve().parent if found else None


class Postgres:
    def __init__(self):
        # It refuses to run as root.
        self._user = "nobody" if os.getuid() == 0 else None
        self._folder, self._numbers = Path(tempfile.mkdtemp(prefix="postgres-")), itertools.count()
        (self._folder / "password").write_text(PASSWORD)
        if self._user:
            shutil.chown(self._folder, self._user)
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]
        self._run(
            "initdb", "--username=rlboard", "--pwfile=password", "--auth=md5", "--encoding=UTF8", "--no-sync"
        )
        self.start()

    def _run(self, program, *arguments):
        result = subprocess.run(
            [programs() / program, *arguments],
            cwd=self._folder,
            env={"PGDATA": str(self._folder / "data"), "PGPASSWORD": PASSWORD, "LC_ALL": "C"},
            user=self._user,
            capture_output=True,
            text=True,
        )
        assert result.returncode == 0, result.stdout + result.stderr

    def start(self):
        # Only its processes ever crash, so what they wrote is kept without syncing.
        options = f"-p {self.port} -h 127.0.0.1 -k '' -c shared_buffers=16MB -c fsync=off -c autovacuum=off"
        self._run("pg_ctl", "start", "--wait", "--log=log", f"--options={options}")

    def crash(self):
        """It has to recover from its log when it starts again."""
        self._run("pg_ctl", "stop", "--wait", "--mode=immediate")

    def new_database(self):
        name = f"test{next(self._numbers)}"
        self._run("createdb", "--host=127.0.0.1", f"--port={self.port}", "--username=rlboard", name)
        return f"postgresql://rlboard:p4ss%2Fw%40rd@127.0.0.1:{self.port}/{name}"

    def __enter__(self):
        return self

    def __exit__(self, *failure):
        self.crash()
        shutil.rmtree(self._folder)
