"""Where everything lives."""

import os
import re
import secrets
import shutil
import socket
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rlboard.credentials import credentials_in
from rlboard.rundir.atomic import write_json

DEFAULT_DATA = Path("rlboard-data")
CONFIG = "config.json"
METRICS = "metrics.jsonl"
STATUS = "status.json"
LOG = "worker.log"
CHECKPOINTS = "checkpoints"
CHECKPOINT_INDEX = f"{CHECKPOINTS}/index.json"
STATES = f"{CHECKPOINTS}/state"
COMMANDS = "commands.json"
EVENTS = "events.json"
EDITS = "edits.json"
SEGMENT = "segment.json"
SELECTION = "selection.json"
ATTEMPTS = "attempts"

RUN_ID = re.compile(r"[a-z0-9-]+-s\d+-[0-9a-f]{8}")
"""What `new_run_id` gives. A folder with such a name keeps it as its id, wherever it is found."""


def slug(text: str) -> str:
    """At most 40 characters that are safe in a URL, a header and a file name."""
    return re.sub(r"[^a-z0-9]+", "-", text.lower())[:40].strip("-") or "run"


def new_run_id(algorithm: str | None, env: str | None, seed: int | None) -> str:
    about = slug(f"{algorithm or ''}-{env or ''}")
    return f"{about}-s{abs(seed or 0)}-{secrets.token_hex(4)}"


def write_new_run(folder: Path, config: Mapping[str, Any]) -> None:
    # The configuration keeps the credentials that the run's environment needs.
    folder.mkdir(0o700 if credentials_in(dict(config)) else 0o777, parents=True)
    write_json(folder / CONFIG, config)
    (folder / METRICS).touch()


@dataclass(frozen=True)
class DataFolder:
    path: Path

    @property
    def runs(self) -> Path:
        return self.path / "runs"

    @property
    def sweeps(self) -> Path:
        return self.path / "sweeps"

    @property
    def journal(self) -> Path:
        return self.path / "journal"

    @property
    def code(self) -> Path:
        return self.path / "code"

    @property
    def cache(self) -> Path:
        return self.path / "cache"

    @property
    def database(self) -> Path:
        return self.path / "rlboard.db"

    @property
    def moved_database(self) -> Path:
        return self.path / "moved-rlboard.db"

    @property
    def database_note(self) -> Path:
        """It is there if the database is not."""
        return self.path / "database.json"

    @property
    def own_cache(self) -> Path:
        """Machines that share the folder each have one, since its lock may not reach from one to another."""
        return (
            self.cache / "hosts" / slug(socket.gethostname()) if self.database_note.exists() else self.cache
        )

    @property
    def server_address(self) -> Path:
        return self.path / "server.json"

    @property
    def token(self) -> Path:
        return self.path / "token"

    @property
    def logouts(self) -> Path:
        return self.path / "logouts"

    def create(self) -> None:
        """A new one is its owner's alone. One that is there keeps its permissions."""
        self.path.mkdir(0o700, parents=True, exist_ok=True)

    def holds(self, folder: Path | str) -> bool:
        """Whether a run's folder is the service's to change. Any other is read-only."""
        return Path(folder).parent == self.runs

    def hidden(self, run_id: str) -> Path:
        """Where a run's folder is put together, so that it appears whole."""
        return self.runs / f".{run_id}"

    def stage_run(self, run_id: str, config: Mapping[str, Any]) -> None:
        self.create()
        write_new_run(self.hidden(run_id), config)

    def reveal_run(self, run_id: str) -> Path:
        return self.hidden(run_id).rename(self.runs / run_id)

    def remove_leftovers(self) -> None:
        """Hidden folders that a process was killed in the middle of making, over an hour ago."""
        for hidden in self.runs.glob(".*"):
            with suppress(OSError):
                if RUN_ID.fullmatch(hidden.name[1:]) and self.now() - hidden.lstat().st_ctime > 3600:
                    shutil.rmtree(hidden, ignore_errors=True)

    def now(self) -> float:
        """On the storage's clock, which stamps the files and may not agree with this machine's."""
        with tempfile.TemporaryFile(dir=self.path) as file:
            return os.fstat(file.fileno()).st_ctime
