"""Folders with a `metrics.jsonl`: rlboard's own, MPN-RL's, DreamerV3's and anybody else's."""

from pathlib import Path

import msgspec

from rlboard.app.readers.description import Description
from rlboard.app.readers.folders.listing import Listing
from rlboard.app.readers.folders.sources import survey_of
from rlboard.app.readers.protocol import Survey
from rlboard.app.readers.settings.config_files import config_file, read_config
from rlboard.app.readers.settings.fields import from_config, take
from rlboard.app.readers.tools.own import add_state, describe_own, is_own
from rlboard.rundir.layout import (
    ATTEMPTS,
    CHECKPOINT_INDEX,
    CHECKPOINTS,
    COMMANDS,
    CONFIG,
    EDITS,
    EVENTS,
    METRICS,
    SELECTION,
    STATUS,
)


class JsonlReader:
    def survey(self, listing: Listing) -> Survey | None:
        if METRICS not in listing.files:
            return None
        watched = (STATUS, CHECKPOINT_INDEX, COMMANDS, EVENTS, SELECTION, EDITS)
        survey = survey_of(listing, watched, owns=(ATTEMPTS, CHECKPOINTS))
        return msgspec.structs.replace(survey, config=config_file(listing) or (CONFIG,))

    def describe(self, folder: Path, survey: Survey) -> Description:
        warnings: list[str] = []
        config = read_config(folder, survey, warnings)
        if is_own(config):
            return describe_own(folder, config)
        if len({"experiment_name", "env_name", "model_type"} & config.keys()) > 1:
            config["algorithm"] = take(config, "algorithm", "algo") or "dqn"
        if {"task", "jax"} <= config.keys():
            config |= {"env_name": take(config, "task"), "algorithm": "dreamerv3"}
        run = from_config(folder, config, "jsonl")
        run.warnings = warnings
        # It may be one of ours whose settings are damaged. Otherwise, those files' names mean something else.
        if warnings:
            add_state(run, folder)
        return run
