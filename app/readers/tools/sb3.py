"""The folders of Stable-Baselines3, the RL Baselines3 Zoo and OpenAI Baselines."""

import re
from pathlib import Path
from typing import Any

from rlboard.app.readers.description import Description
from rlboard.app.readers.files import peek_text, try_read
from rlboard.app.readers.folders.listing import Listing
from rlboard.app.readers.folders.sources import all_sources, survey_of
from rlboard.app.readers.formats.sb3.monitor import monitor_header
from rlboard.app.readers.formats.sb3.saved_model import normalisation_settings, num_timesteps, saved_settings
from rlboard.app.readers.protocol import Survey
from rlboard.app.readers.settings.config_files import read_config, read_mapping
from rlboard.app.readers.settings.fields import from_config
from rlboard.app.readers.values import to_int, to_time

_MAX_SUBFOLDERS = 8
_VEC_NORMALIZE = re.compile(r".*(norm|stats|env).*\.pkl")
# A saved model does not hold these, so a file that has no more than them adds to the model's settings.
_ABOUT_THE_TASK = {"env", "env_id", "env_name", "env_kwargs", "seed", "name", "tags"}
# Options of the Zoo's train.py that do not change what is trained.
_ZOO_OPTIONS = frozenset(
    {"eval_episodes", "eval_freq", "n_eval_envs", "log_interval", "save_freq", "save_replay_buffer"}
    | {"gym_packages", "num_threads", "vec_env", "truncate_last_trajectory"}
    | {"conf_file", "yaml_file", "hyperparams", "n_timesteps"}
    # Its search for hyperparameters.
    | {"optimize_hyperparameters", "sampler", "pruner", "storage", "study_name", "trial_id", "n_jobs"}
    | {"n_evaluations", "n_startup_trials", "n_trials", "max_total_trials", "no_optim_plots"}
)


def _zoo_config(folder: Path, args_file: str, warnings: list[str]) -> dict[str, Any]:
    args = try_read(folder, args_file, read_mapping, warnings)
    if not args:
        return {}
    hyperparams = try_read(folder, args_file.replace("args.yml", "config.yml"), read_mapping, warnings) or {}
    overrides = args["hyperparams"] if isinstance(args.get("hyperparams"), dict) else {}
    config = {key: value for key, value in args.items() if key not in _ZOO_OPTIONS and value != ""}
    config |= hyperparams | overrides
    steps = [to_int(args.get("n_timesteps")), to_int(config.pop("n_timesteps", None))]
    return config | {"steps": next((count for count in steps if count and count > 0), None)}


def _saved_config(folder: Path, survey: Survey, model: str, warnings: list[str]) -> dict[str, Any]:
    config = try_read(folder, model, saved_settings, warnings) or {}
    for name in survey.described_by:
        if config and _VEC_NORMALIZE.fullmatch(name.lower()):
            config |= try_read(folder, name, normalisation_settings, warnings) or {}
    return config


def _frame_skip(config: dict[str, Any]) -> int | None:
    """Return the frame skip of an `AtariWrapper` in the Zoo's settings.

    The monitor is inside that wrapper.
    """
    wrappers = config.get("env_wrapper")
    for wrapper in wrappers if isinstance(wrappers, list) else [wrappers]:
        name, arguments = wrapper, None
        if isinstance(wrapper, dict) and wrapper:
            name, arguments = next(iter(wrapper.items()))
        if str(name).endswith("AtariWrapper"):
            skip = to_int(arguments.get("frame_skip", 4)) if isinstance(arguments, dict) else 4
            return skip if skip and 0 < skip < 1000 else None
    return None


def survey(listing: Listing) -> Survey | None:
    """Recognise a folder by its monitor files, its `evaluations.npz` or the Zoo's subfolder of settings."""
    # The Zoo keeps its settings in a subfolder named for the task, as in CartPole-v1_1/CartPole-v1.
    zoo = tuple(name for name in listing.folders if listing.path.name.startswith(f"{name}_"))
    if not any(zoo or source.format in ("monitor", "evaluations") for source in all_sources(listing)):
        return None
    inner = zoo or listing.folders[:_MAX_SUBFOLDERS]
    models = [name for lower, name in listing.files.items() if lower.endswith(".zip")]
    statistics = [name for lower, name in listing.files.items() if _VEC_NORMALIZE.fullmatch(lower)]
    # Prefer the final model to a checkpoint, going by their names.
    models.sort(key=lambda name: bool(re.search(r"best|_steps|buffer", name.lower())))
    settings = [f"{name}/{file}" for name in inner for file in ("args.yml", "config.yml")]
    watched = (*settings, *models[:1], *statistics[:1])
    return survey_of(listing, watched, owns=zoo)


def describe(folder: Path, survey: Survey) -> Description:
    """Describe the run from a file of settings, or else the Zoo's files, or else a saved model."""
    warnings: list[str] = []
    config = read_config(folder, survey, warnings)
    for name in survey.described_by:
        if name.endswith("/args.yml") and (zoo := _zoo_config(folder, name, warnings)):
            config = config or zoo
    model = next((name for name in survey.described_by if name.lower().endswith(".zip")), None)
    if model and config.keys() <= _ABOUT_THE_TASK:
        config = _saved_config(folder, survey, model, warnings) | config
    frame_skip = _frame_skip(config)
    run = from_config(folder, config, "sb3", warnings)
    run.frame_skip = frame_skip
    run.trained_steps = try_read(folder, model, num_timesteps, []) if model else None
    monitors = [source for source in survey.sources if source.format == "monitor"]
    if monitors:
        first_monitor = folder / monitors[0].files[0]
        # Its header may be still to come.
        run.provisional = len(peek_text(first_monitor, 4096).splitlines()) < 2
        started, env = monitor_header(first_monitor)
        run.created_at = to_time(started) or run.created_at
        run.env = run.env or (env if len(monitors) == 1 else None)
    return run
