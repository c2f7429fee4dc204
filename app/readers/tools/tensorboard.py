"""Folders of TensorBoard event files: CleanRL's, Unity ML-Agents', and any others."""

import re
from pathlib import Path
from typing import Any

from rlboard.app.readers.description import Description
from rlboard.app.readers.files import try_read
from rlboard.app.readers.folders.listing import Listing
from rlboard.app.readers.folders.sources import HPARAMS, all_sources, survey_of
from rlboard.app.readers.formats.tensorboard.events import first_events
from rlboard.app.readers.protocol import Survey
from rlboard.app.readers.settings.config_files import read_config, read_mapping
from rlboard.app.readers.settings.fields import from_config, pop_setting
from rlboard.app.readers.values import sanitise, to_literal, to_time

_UNITY_CONFIG = "../configuration.yaml"
_CLEANRL_NAME = re.compile(r"(?P<env_id>.+)__(?P<algorithm>.+?)__(?P<seed>\d+)__\d+")
_TABLE_ROW = re.compile(r"^\|([^|\n]+)\|(.*)\|\s*$", re.MULTILINE)


def _cleanrl(folder: Path, texts: dict[str, str]) -> dict[str, Any]:
    """Take the settings from CleanRL's table of hyperparameters and from the name of its folder."""
    table = next((text for tag, text in texts.items() if tag.lower().startswith("hyperparameters")), "")
    # After the table's heading and the rule below it.
    config = {key.strip(): to_literal(value.strip()) for key, value in _TABLE_ROW.findall(table)[2:]}
    named = _CLEANRL_NAME.fullmatch(folder.name)
    if not config and not named:
        return {}
    found = {"algorithm": pop_setting(config, "exp_name"), "steps": pop_setting(config, "total_timesteps")}
    return dict(sanitise(named.groupdict() if named else {})) | config | {k: v for k, v in found.items() if v}


def _unity(folder: Path, warnings: list[str]) -> dict[str, Any]:
    """Take ML-Agents' settings for the behaviour that the folder is named for, from the file beside it."""
    whole = try_read(folder, _UNITY_CONFIG, read_mapping, warnings) or {}
    behaviours, settings = whole.get("behaviors"), whole.get("env_settings")
    config = behaviours.get(folder.name) if isinstance(behaviours, dict) else None
    if not isinstance(config, dict):
        return {}
    seed = settings.get("seed") if isinstance(settings, dict) else None
    found = {"algorithm": pop_setting(config, "trainer_type"), "steps": pop_setting(config, "max_steps")}
    found["env_kwargs"] = whole.get("environment_parameters")
    names = sanitise({"env": folder.name, "name": f"{folder.parent.name}/{folder.name}"})
    return config | found | dict(names) | {"seed": seed}


def survey(listing: Listing) -> Survey | None:
    """Recognise a folder by its event files."""
    events = [source for source in all_sources(listing) if source.format == "events"]
    if not events:
        return None
    # The settings in the last file are those of the last launch.
    with_settings = [events[0].files[0], events[0].files[-1]]
    with_settings += [source.files[0] for source in events if source.prefix == HPARAMS][:1]
    unity = [_UNITY_CONFIG] if "configuration.yaml" in listing.parent_files else []
    return survey_of(listing, tuple(dict.fromkeys(with_settings + unity)))


def describe(folder: Path, survey: Survey) -> Description:
    """Describe the run from the settings in its event files and in any file of settings."""
    warnings: list[str] = []
    names = [name for name in survey.described_by if name != _UNITY_CONFIG]
    blocks = [block for name in names if (block := try_read(folder, name, first_events, []))]
    texts = {tag: text for block in blocks for tag, text in block.texts.items()}
    hparams = sanitise({name: value for block in blocks for name, value in block.hparams.items()})
    config = _cleanrl(folder, texts) | hparams | read_config(folder, survey, warnings)
    if _UNITY_CONFIG in survey.described_by:
        config = config or _unity(folder, warnings)
    run = from_config(folder, config, "tensorboard", warnings)
    run.created_at = to_time(blocks[0].first_time or None) if blocks else run.created_at
    return run
