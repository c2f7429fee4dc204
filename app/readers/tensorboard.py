"""Folders of TensorBoard event files: CleanRL's, Unity ML-Agents', and any others."""

import ast
import re
from pathlib import Path
from typing import Any

from rlboard.app.readers.configs import attempt, config_file, from_config, read_config, read_mapping, take
from rlboard.app.readers.formats.events import opening_texts
from rlboard.app.readers.guesses import complete_from_path
from rlboard.app.readers.plain import plain, to_time
from rlboard.app.readers.protocol import Description, Listing, Survey
from rlboard.app.readers.script import all_sources
from rlboard.app.readers.sources import event_files

_UNITY_CONFIG = "../configuration.yaml"
_CLEANRL_NAME = re.compile(r"(?P<env_id>.+)__(?P<algorithm>.+?)__(?P<seed>\d+)__\d+")
_TABLE_ROW = re.compile(r"^\|([^|\n]+)\|(.*)\|\s*$", re.MULTILINE)


def _literal(text: str) -> Any:
    try:
        return plain(ast.literal_eval(text)) if re.fullmatch(r"[-+\w.,\[\]() ]{1,200}", text) else text
    except (ValueError, SyntaxError, TypeError):
        return text


def _cleanrl(folder: Path, texts: dict[str, str]) -> dict[str, Any]:
    table = next((text for tag, text in texts.items() if tag.lower().startswith("hyperparameters")), "")
    # After the table's heading and the rule below it.
    config = {key.strip(): _literal(value.strip()) for key, value in _TABLE_ROW.findall(table)[2:]}
    named = _CLEANRL_NAME.fullmatch(folder.name)
    if not config and not named:
        return {}
    found = {"algorithm": take(config, "exp_name"), "steps": take(config, "total_timesteps")}
    return dict(plain(named.groupdict() if named else {})) | config | {k: v for k, v in found.items() if v}


def _unity(folder: Path, warnings: list[str]) -> dict[str, Any]:
    """Each behaviour has a folder of its name, beside the configuration of the whole run."""
    whole = attempt(folder, _UNITY_CONFIG, read_mapping, warnings) or {}
    behaviours, settings = whole.get("behaviors"), whole.get("env_settings")
    config = behaviours.get(folder.name) if isinstance(behaviours, dict) else None
    if not isinstance(config, dict):
        return {}
    seed = settings.get("seed") if isinstance(settings, dict) else None
    found = {"algorithm": take(config, "trainer_type"), "steps": take(config, "max_steps")}
    found["env_kwargs"] = whole.get("environment_parameters")
    names = plain({"env": folder.name, "name": f"{folder.parent.name}/{folder.name}"})
    return config | found | dict(names) | {"seed": None if seed == -1 else seed}


class TensorBoardReader:
    def survey(self, listing: Listing) -> Survey | None:
        events = event_files(listing)
        if not events:
            return None
        unity = (_UNITY_CONFIG,) if "configuration.yaml" in listing.parent_files else ()
        return Survey(all_sources(listing), config_file(listing), (events[0], *unity))

    def describe(self, folder: Path, survey: Survey) -> Description:
        warnings: list[str] = []
        started, texts = attempt(folder, survey.described_by[0], opening_texts, []) or (None, {})
        config = _cleanrl(folder, texts) | read_config(folder, survey, warnings)
        if _UNITY_CONFIG in survey.described_by:
            config = config or _unity(folder, warnings)
        run = from_config(folder, survey, config, "tensorboard")
        run.warnings, run.created_at = warnings, to_time(started) or run.created_at
        complete_from_path(run, folder)
        return run
