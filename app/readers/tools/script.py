"""Folders in which somebody's own script left tables, under any names."""

from pathlib import Path

from rlboard.app.readers.description import Description
from rlboard.app.readers.folders.listing import Listing
from rlboard.app.readers.folders.sources import all_sources, survey_of
from rlboard.app.readers.protocol import Survey
from rlboard.app.readers.settings.config_files import read_config
from rlboard.app.readers.settings.fields import from_config
from rlboard.app.readers.values import clean_text


def _as_td_mpc2_writes(folder: Path) -> dict[str, object]:
    """Take the settings from the path, since TD-MPC2 saves none and logs to task/seed/experiment/eval.csv."""
    seed, task = folder.parent.name, folder.parent.parent.name
    if not (seed.isdecimal() and len(seed) < 6 and task[:1].isalpha()):
        return {}
    return {"env": clean_text(task), "seed": int(seed), "params": {"exp": clean_text(folder.name)}}


def survey(listing: Listing) -> Survey | None:
    """Accept any folder that has a log."""
    return survey_of(listing) if all_sources(listing) else None


def describe(folder: Path, survey: Survey) -> Description:
    """Describe the run from its file of settings, if it has one."""
    warnings: list[str] = []
    config = read_config(folder, survey, warnings)
    if not survey.config and [source.files for source in survey.sources] == [("eval.csv",)]:
        config = _as_td_mpc2_writes(folder)
    return from_config(folder, config, survey.sources[0].format, warnings)
