"""The folders of Sacred's `FileStorageObserver`, and so of PyMARL."""

import time
from pathlib import Path

from rlboard.app.readers.description import Description
from rlboard.app.readers.files import try_read
from rlboard.app.readers.folders.listing import Listing
from rlboard.app.readers.folders.sources import known_sources
from rlboard.app.readers.folders.tables import table_sources
from rlboard.app.readers.formats.sacred import INFO, read_run
from rlboard.app.readers.protocol import LogSource, Survey
from rlboard.app.readers.settings.config_files import read_config
from rlboard.app.readers.settings.fields import from_config
from rlboard.app.readers.values import to_time

_RUN = "run.json"
SILENCE_SECONDS = 120
"""The time with no heartbeat after which a run's state is unknown.

Sacred's heartbeat comes every ten seconds by default. PyMARL exits without telling it, and so stays RUNNING.
"""


def survey(listing: Listing) -> Survey | None:
    """Recognise a folder by its `run.json` and `config.json`."""
    metrics, info = listing.named("metrics.json"), listing.named(INFO)
    if not {_RUN, "config.json"} <= listing.files.keys():
        return None
    if not (metrics or info or '"heartbeat"' in listing.peek(listing.files[_RUN])):
        return None
    sources = listing.present([LogSource("sacred", metrics), LogSource("sacred", info, copy_of=metrics)])
    sources += known_sources(listing)
    return Survey(
        sources + table_sources(listing, sources), listing.named("config.json"), listing.named(_RUN)
    )


def describe(folder: Path, survey: Survey) -> Description:
    """Describe the run from `config.json`, and take its state from `run.json`."""
    warnings: list[str] = []
    run = from_config(folder, read_config(folder, survey, warnings), "sacred", warnings)
    if found := try_read(folder, survey.described_by[0], read_run, warnings):
        run.error, run.traceback, run.experiment = found.error, found.traceback, found.name
        run.created_at = run.started_at = to_time(found.started)
        heard = found.heartbeat or found.started or 0
        run.provisional = found.state == "running" and time.time() - heard < SILENCE_SECONDS
        run.state = found.state if found.state != "running" or run.provisional else "unknown"
    return run
