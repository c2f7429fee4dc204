"""MLflow's runs: a folder for each under `mlruns`, or all in one SQLite database."""

import re
from pathlib import Path

from rlboard.app.readers.description import Description
from rlboard.app.readers.files import try_read
from rlboard.app.readers.folders.listing import Listing
from rlboard.app.readers.folders.sources import all_sources
from rlboard.app.readers.formats.mlflow.file_store import MAX_ENTRIES, read_run
from rlboard.app.readers.formats.mlflow.metrics import METRICS_FOLDER, facts_of
from rlboard.app.readers.protocol import LogSource, Survey
from rlboard.app.readers.settings.per_run import with_facts
from rlboard.app.readers.values import clean_text

_META = "meta.yaml"
_DATABASE = re.compile(r".*(mlflow|mlruns).*\.(db|sqlite3?)")
_DELETED = re.compile(r"^lifecycle_stage: *deleted", re.MULTILINE)


def _entries(listing: Listing, subfolder: str) -> tuple[list[str], list[str]]:
    """List the files and the folders at any depth, since each `/` in a key makes a folder."""
    folders = [listing.inside(subfolder)]
    files: list[str] = []
    for folder in folders:
        files += folder.files.values()
        if len(files) + len(folders) < MAX_ENTRIES and folder.below.count("/") < 20:
            folders += map(folder.inside, folder.folders[:MAX_ENTRIES])
    return files, [folder.below for folder in folders]


def survey(listing: Listing) -> Survey | None:
    """Recognise a folder with an MLflow database, or one run's folder by its `meta.yaml`."""
    if databases := [name for lower, name in listing.files.items() if _DATABASE.fullmatch(lower)]:
        sources = listing.present(LogSource("mlflow_db", (name, f"{name}-wal")) for name in databases)
        return Survey(sources + all_sources(listing))
    if _META not in listing.files or not {METRICS_FOLDER, "params"} & set(listing.folders):
        return None
    owns = tuple(listing.folders)
    if _DELETED.search(listing.peek(listing.files[_META])):
        listing.findings.unread[listing.files[_META]] = "the run has been deleted in MLflow"
        return Survey([], owns=owns, part_of="")
    metrics = tuple(_entries(listing, METRICS_FOLDER)[0])
    sources = [LogSource("mlflow", metrics, keys=listing.keys(METRICS_FOLDER))] if metrics else []
    params, folders = _entries(listing, "params")
    return Survey(sources, described_by=(_META, "tags", *folders, *params), owns=owns)


def describe(folder: Path, survey: Survey) -> Description:
    """Describe a run's folder. The runs of a database are described as its metrics are read."""
    run = Description(source="mlflow", name=clean_text(folder.name))
    if _META not in survey.described_by:
        return run
    found = try_read(folder, _META, lambda _: read_run(folder), run.warnings)
    return with_facts(run, facts_of(found), folder) if found else run
