"""The folders that Weights & Biases keeps for its runs, online or offline."""

import os
import re
from functools import lru_cache
from pathlib import Path

from rlboard.app.readers.description import Description
from rlboard.app.readers.folders.listing import Listing
from rlboard.app.readers.folders.sources import event_files
from rlboard.app.readers.protocol import LogSource, Survey
from rlboard.app.readers.settings.config_files import read_config
from rlboard.app.readers.settings.fields import from_config

_FOLDER = re.compile(r"(?:offline-|dry)?run-(?P<time>\d{8}_\d{6})-(?P<id>.+)")
_LOG = re.compile(r"run-.+\.wandb")
_FILES = "files"
_MAX_FOLDERS_SEARCHED = 20
# W&B's own clocks and counters. `_step` is still the step where there is no other.
_NOT_METRICS = ("_",)


@lru_cache(maxsize=16)
def _folders_by_run(parent: Path, modified: int) -> dict[str, list[str]]:
    """Group the folders by run id, earliest first. Each resume makes another folder with the same id."""
    folders: dict[str, list[str]] = {}
    matches = filter(None, map(_FOLDER.fullmatch, os.listdir(parent)))
    for found in sorted(matches, key=lambda match: match["time"]):
        folders.setdefault(found["id"], []).append(found[0])
    return folders


def _folders_of_run(listing: Listing, run_id: str) -> list[str]:
    parent = listing.path.parent
    listing.findings.consulted.add("../")
    try:
        names = _folders_by_run(parent, parent.stat().st_mtime_ns).get(run_id, [])
    except OSError:
        return []
    return [name for name in names if (parent / name / f"run-{run_id}.wandb").exists()]


def _synced_events(files: Listing) -> tuple[str, ...]:
    """Find the event files that `sync_tensorboard` has linked in, under their own folders' names."""
    folders = [files]
    for folder in folders:
        if found := event_files(folder):
            return found
        folders += [folder.inside(name) for name in folder.folders[: _MAX_FOLDERS_SEARCHED - len(folders)]]
    return ()


def survey(listing: Listing) -> Survey | None:
    """Recognise a run's folder by its name or its `.wandb` file.

    Later folders of a resumed run join the first.
    """
    logs = tuple(name for lower, name in listing.files.items() if _LOG.fullmatch(lower))[:1]
    named = _FOLDER.fullmatch(listing.path.name)
    if not (logs or named):
        return None
    folders = _folders_of_run(listing, named["id"]) if named and logs else []
    if listing.path.name in folders[1:]:
        return Survey([], owns=tuple(listing.folders), part_of=folders[0])
    logs += tuple(f"../{folder}/{logs[0]}" for folder in folders[1:])
    files = listing.inside(_FILES) if _FILES in listing.folders else listing
    history, events = files.named("wandb-history.jsonl"), _synced_events(files)
    sources = [
        LogSource("wandb", logs, ignore=_NOT_METRICS),
        LogSource("jsonl", history, ignore=_NOT_METRICS, copy_of=logs),
        LogSource("events", events, copy_of=logs + history),
    ]
    sources = listing.present(sources)
    if not sources:
        return None
    home = "" if logs else sources[0].files[0].rpartition("/")[0]
    return Survey(sources, files.named("config.yaml"), owns=tuple(listing.folders), home=home)


def describe(folder: Path, survey: Survey) -> Description:
    """Describe the run from `config.yaml`. The settings in the `.wandb` file come with its points."""
    warnings: list[str] = []
    return from_config(folder, read_config(folder, survey, warnings), "wandb", warnings)
