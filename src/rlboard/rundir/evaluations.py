"""`evaluation-NAME-ID/`: a folder within a run's, for one scoring of its best weights on another task.

It has a `config.json`, a `status.json` and a log of its own, as a run does. So the queue leases, restarts and
fails it in the same way, and the run's own files are never written.
"""

import re
import secrets
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec

from rlboard.rundir.atomic import read_json, read_json_or_none, write_json
from rlboard.rundir.episodes import EpisodeFile, EpisodeRecord
from rlboard.rundir.layout import slug

PLAN = "plan.json"
EPISODES = "episodes.json"
_FOLDER = re.compile(r"evaluation-[a-z0-9-]+-[0-9a-f]{8}")


@dataclass(frozen=True, slots=True)
class Yardstick:
    """The task and the episodes that a name stands for. It holds no credentials."""

    id: str
    """A digest of the environment and of all the rest. Only scores with the same one are compared."""
    env_kwargs: dict[str, Any]
    code: str | None
    """The version of the user's code and data for the environment."""
    episodes: int
    test_options: str | None
    """A digest of the `options` that the episodes are reset with, if they have any."""
    info: dict[str, str]
    time_limit: int | None
    opponent: str | None = None
    """The rule that a turn-based game is played against, if not random play."""


class Plan(msgspec.Struct, frozen=True):
    """`plan.json`: which weights are to be scored, on what, and under which name."""

    name: str
    yardstick: Yardstick
    step: int
    sha256: str
    """The checksum of the weights, which were saved at `step`. A baseline has none, and it is then empty."""
    last_step: int
    """The run's last step, at which the results are logged."""
    created_at: str
    format_version: int = 1


def folder_prefix(name: str) -> str:
    return f"evaluation-{slug(name)}-"


def new_folder_name(name: str) -> str:
    return folder_prefix(name) + secrets.token_hex(4)


def is_evaluation(folder_name: str) -> bool:
    return _FOLDER.fullmatch(folder_name) is not None


def evaluation_folders(run_folder: Path) -> list[Path]:
    return sorted(path for path in run_folder.glob("evaluation-*") if is_evaluation(path.name))


def job_name(folder: Path) -> str:
    """What an evaluation's job has for a run's id: the path of its folder within `runs/`."""
    return f"{folder.parent.name}/{folder.name}"


def read_plan(folder: Path) -> Plan | None:
    """Read the plan, or None if there is none. A damaged one raises `msgspec.MsgspecError`."""
    return read_json(folder / PLAN, Plan)


def write_played(folder: Path, plan: Plan, episodes: list[EpisodeRecord]) -> None:
    write_json(folder / EPISODES, EpisodeFile(plan.sha256, episodes))


def read_played(folder: Path) -> list[EpisodeRecord] | None:
    """The episodes behind an evaluation's scores, in order. None if they are missing or damaged."""
    stored = read_json_or_none(folder / EPISODES, EpisodeFile)
    return stored.episodes if stored else None
