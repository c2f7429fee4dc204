"""The test episodes of a baseline. They are kept as a run's are, under step 0 and with no checksum."""

from pathlib import Path

from rlboard.rundir.atomic import read_json_or_none, write_json
from rlboard.rundir.episodes import EPISODES, EpisodeFile, EpisodeRecord, episodes_path


def write_baseline_episodes(folder: Path, episodes: list[EpisodeRecord]) -> None:
    (folder / EPISODES).mkdir(parents=True, exist_ok=True)
    write_json(episodes_path(folder, "test", 0), EpisodeFile("", episodes))


def read_baseline_episodes(folder: Path) -> list[EpisodeRecord] | None:
    """None if it has played no test, or if the file is damaged."""
    stored = read_json_or_none(episodes_path(folder, "test", 0), EpisodeFile)
    return stored.episodes if stored else None
