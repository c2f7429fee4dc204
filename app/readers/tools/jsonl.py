"""Folders with a `metrics.jsonl`: rlboard's own, MPN-RL's, DreamerV3's and anybody else's."""

from pathlib import Path

import msgspec

from rlboard.app.readers.description import Description
from rlboard.app.readers.folders.listing import Listing
from rlboard.app.readers.folders.sources import survey_of
from rlboard.app.readers.protocol import Survey
from rlboard.app.readers.settings.config_files import config_file, read_config
from rlboard.app.readers.settings.fields import from_config, pop_setting
from rlboard.app.readers.tools.own import STATE_FILES, add_state, describe_own, is_own
from rlboard.app.readers.tools.own_evaluations import with_evaluations
from rlboard.rundir.episodes import EPISODES
from rlboard.rundir.evaluations import is_evaluation
from rlboard.rundir.layout import ATTEMPTS, CHECKPOINT_INDEX, CHECKPOINTS, CONFIG, LOG, METRICS, STATUS
from rlboard.rundir.script_output import OUTPUT


def _is_own_checkpoints(listing: Listing) -> bool:
    """Whether it is the `checkpoints` folder of one of rlboard's runs. A baseline's has only episodes."""
    if listing.path.name != CHECKPOINTS:
        return False
    if index := listing.files.get(Path(CHECKPOINT_INDEX).name):
        return '"sha256"' in listing.peek(index)
    return list(listing.folders) == [Path(EPISODES).name]


def survey(listing: Listing) -> Survey | None:
    """Recognise a folder by its `metrics.jsonl`."""
    if METRICS not in listing.files:
        # The search gets here while a run is half copied or half deleted, and its JSON is not a log.
        if _is_own_checkpoints(listing):
            return Survey([], owns=tuple(listing.folders), part_of=f"a run that has no {METRICS}")
        return None
    # A queued script's logs are in its metrics already. Another tool's `output` may hold runs.
    of_script = (
        (OUTPUT,) if STATUS in listing.files and OUTPUT in listing.folders and LOG in listing.files else ()
    )
    found = with_evaluations(
        survey_of(listing, STATE_FILES, owns=(ATTEMPTS, CHECKPOINTS, *of_script)), listing
    )
    return msgspec.structs.replace(found, config=config_file(listing) or (CONFIG,))


def describe(folder: Path, survey: Survey) -> Description:
    """Describe the run as one of rlboard's own if it is, and otherwise from its settings."""
    warnings: list[str] = []
    config = read_config(folder, survey, warnings)
    if is_own(config):
        return describe_own(folder, config, any(map(is_evaluation, survey.owns)))
    # MPN-RL and DreamerV3 do not name their algorithms, and are known by their settings.
    if len({"experiment_name", "env_name", "model_type"} & config.keys()) > 1:
        config["algorithm"] = pop_setting(config, "algorithm", "algo") or "dqn"
    if {"task", "jax"} <= config.keys():
        config |= {"env_name": pop_setting(config, "task"), "algorithm": "dreamerv3"}
    run = from_config(folder, config, "jsonl", warnings)
    # This may be rlboard's run with damaged settings. In others, status.json would mean something else.
    if warnings:
        add_state(run, folder)
    return run
