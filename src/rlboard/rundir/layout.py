"""The names of the files in a data folder and in a run's folder, and the creation of new runs' folders."""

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
INITIAL_WEIGHTS = "initial.safetensors"
COMMANDS = "commands.json"
EVENTS = "events.json"
EDITS = "edits.json"
SEGMENT = "segment.json"
SELECTION = "selection.json"
ATTEMPTS = "attempts"
OUTBOX = "outbox"

RUN_ID = re.compile(r"[a-z0-9-]+-s\d+-[0-9a-f]{8}")
"""Matches the ids from `new_run_id`. A folder with such a name keeps it as its id, wherever it is found."""


def slug(text: str) -> str:
    """Reduce text to at most 40 characters that are safe in a URL, a header and a file name."""
    return re.sub(r"[^a-z0-9]+", "-", text.lower())[:40].strip("-") or "run"


def new_run_id(algorithm: str | None, env: str | None, seed: int | None) -> str:
    about = slug(f"{algorithm or ''}-{env or ''}")
    return f"{about}-s{abs(seed or 0)}-{secrets.token_hex(4)}"


def write_new_run(folder: Path, config: Mapping[str, Any]) -> None:
    """Create a run's folder, with its configuration and an empty file of metrics."""
    # The configuration keeps the credentials that the run's environment needs.
    folder.mkdir(0o700 if credentials_in(dict(config)) else 0o777, parents=True)
    write_json(folder / CONFIG, config)
    (folder / METRICS).touch()


class _Entry:
    """A property of `DataFolder` that gives the path of one of its files or folders."""

    def __init__(self, name: str) -> None:
        self.name = name

    def __get__(self, data: "DataFolder", owner: type) -> Path:
        return data.path / self.name


@dataclass(frozen=True)
class DataFolder:
    """The folder that `--data` names. `docs/files.md` says what each entry holds."""

    path: Path

    runs = _Entry("runs")
    sweeps = _Entry("sweeps")
    studies = _Entry("studies")
    templates = _Entry("templates")
    journal = _Entry("journal")
    code = _Entry("code")
    cache = _Entry("cache")
    database = _Entry("rlboard.db")
    moved_database = _Entry("moved-rlboard.db")
    database_pointer = _Entry("database.json")
    """Takes the place of `database` when the queue is in PostgreSQL."""
    servers = _Entry("servers")
    server_address = _Entry("server.json")
    token = _Entry("token")
    logouts = _Entry("logouts")
    uploads = _Entry("runs/.uploads")
    """A note for each run that was ever uploaded. It is in `runs/`, so that a backup has both."""

    @classmethod
    def entry_names(cls) -> set[str]:
        """The names of the files and folders that rlboard may put in a data folder."""
        return {entry.name for entry in vars(cls).values() if isinstance(entry, _Entry)}

    @property
    def own_cache(self) -> Path:
        """This machine's cache. Machines that share the folder have one each, as locks may not span them."""
        if self.database_pointer.exists():
            return self.cache / "hosts" / slug(socket.gethostname())
        return self.cache

    def create(self) -> None:
        """Create the folder, private to its owner. An existing one keeps its permissions."""
        self.path.mkdir(0o700, parents=True, exist_ok=True)

    def holds(self, folder: Path | str) -> bool:
        """Whether a run's folder is in `runs/`, so that the service may change it. Others are read-only."""
        return Path(folder).parent == self.runs

    def hidden(self, run_id: str) -> Path:
        """Where a run's folder is put together, so that it appears whole."""
        return self.runs / f".{run_id}"

    def stage_run(self, run_id: str, config: Mapping[str, Any]) -> None:
        """Write a new run's folder under its hidden name."""
        self.create()
        write_new_run(self.hidden(run_id), config)

    def reveal_run(self, run_id: str) -> Path:
        """Rename a staged run's folder to its real name, and return that path."""
        return self.hidden(run_id).rename(self.runs / run_id)

    def remove_leftovers(self) -> None:
        """Delete staged runs that are over an hour old, whose process must have been killed."""
        for hidden in self.runs.glob(".*"):
            with suppress(OSError):
                if RUN_ID.fullmatch(hidden.name[1:]) and self.now() - hidden.lstat().st_ctime > 3600:
                    shutil.rmtree(hidden, ignore_errors=True)

    def now(self) -> float:
        """The time on the storage's clock, which stamps the files and may differ from this machine's."""
        with tempfile.TemporaryFile(dir=self.path) as file:
            return os.fstat(file.fileno()).st_ctime
