"""`checkpoints/episodes/`: the values of each validation and test episode of a run's best weights."""

from pathlib import Path
from typing import Any, Literal

import msgspec

from rlboard.rundir.atomic import read_json_or_none, write_json
from rlboard.rundir.checkpoints import Checkpoint
from rlboard.rundir.layout import CHECKPOINTS

EPISODES = f"{CHECKPOINTS}/episodes"
Round = Literal["validation", "test"]


class EpisodeRecord(msgspec.Struct, frozen=True, omit_defaults=True):
    """One episode. Two of one task are the same episode if they have the same `seed` and `options`."""

    seed: int
    score: float = msgspec.field(name="return")
    length: int
    options: dict[str, Any] | None = None
    is_cut: bool = False
    measures: dict[str, float] = {}
    """Its `info/KEY` values, and its `success_rate`, which for one episode is 1 or 0."""


class EpisodeFile(msgspec.Struct, frozen=True):
    """The episodes that some weights played in one round, in order."""

    sha256: str
    """The checksum of the weights."""
    episodes: list[EpisodeRecord]
    format_version: int = 1


def episodes_path(folder: Path, kind: Round, step: int) -> Path:
    return folder / EPISODES / f"{kind}-{step}.json"


def write_episodes(folder: Path, kind: Round, weights: Checkpoint, episodes: list[EpisodeRecord]) -> None:
    (folder / EPISODES).mkdir(exist_ok=True)
    write_json(episodes_path(folder, kind, weights.step), EpisodeFile(weights.sha256, episodes))


def read_episodes(folder: Path, kind: Round, weights: Checkpoint) -> list[EpisodeRecord] | None:
    """The episodes behind a checkpoint's score. None if it has no such score, or if they were not kept."""
    score = weights.test_return if kind == "test" else weights.validation_return
    stored = read_json_or_none(episodes_path(folder, kind, weights.step), EpisodeFile)
    return stored.episodes if score is not None and stored and stored.sha256 == weights.sha256 else None
