"""Stable-Baselines3, the RL Baselines3 Zoo and OpenAI Baselines."""

import json
import re
import zipfile
import zlib
from pathlib import Path
from typing import Any

from rlboard.app.readers.configs import (
    MAX_JSON_BYTES,
    attempt,
    config_file,
    from_config,
    read_config,
    read_mapping,
)
from rlboard.app.readers.formats.monitor import monitor_header
from rlboard.app.readers.formats.tail import open_regular
from rlboard.app.readers.guesses import complete_from_path
from rlboard.app.readers.plain import plain, to_time, to_whole
from rlboard.app.readers.protocol import Description, Listing, Source, Survey
from rlboard.app.readers.sources import known_sources
from rlboard.spec.sb3 import SB3_SETTINGS

_EVAL_FOLDERS = ("eval", "evals", "evaluation", "evaluations", "eval_logs")
_MOST_SUBFOLDERS = 8
# Options of the Zoo's train.py that do not change what is trained.
_ZOO_OPTIONS = frozenset(
    {"eval_episodes", "eval_freq", "n_eval_envs", "gym_packages", "log_interval", "num_threads", "save_freq"}
    | {
        "n_evaluations",
        "n_jobs",
        "n_startup_trials",
        "n_trials",
        "max_total_trials",
        "no_optim_plots",
        "pruner",
    }
    | {"optimize_hyperparameters", "sampler", "storage", "study_name", "trial_id", "save_replay_buffer"}
    | {"truncate_last_trajectory", "vec_env", "conf_file", "yaml_file", "hyperparams", "n_timesteps"}
)
_SAVED_SETTINGS = ("seed", *SB3_SETTINGS)


def _saved_model(path: Path) -> dict[str, Any]:
    """The plain settings in a model's zip file. The pickled ones beside them are passed over."""
    try:
        with open_regular(path) as file, zipfile.ZipFile(file) as archive, archive.open("data") as data:
            saved = json.loads(data.read(MAX_JSON_BYTES))
    except (zipfile.BadZipFile, zlib.error, KeyError, EOFError, RuntimeError):
        return {}
    if not isinstance(saved, dict):
        return {}
    settings = {
        key: saved[key] for key in _SAVED_SETTINGS if key in saved and ":serialized:" not in str(saved[key])
    }
    # Its policy's module, as in sb3_contrib.tqc.policies. PPO and A2C share theirs, as TD3 and DDPG do.
    module = re.search(r"'(?:stable_baselines3|sb3_contrib)\.(\w+)\.policies", str(saved.get("policy_class")))
    algorithm = module[1] if module else None
    if algorithm == "common":
        algorithm = "ppo" if "clip_range" in saved else "a2c"
    elif algorithm == "td3" and saved.get("policy_delay") == 1:
        algorithm = "ddpg"
    return dict(plain(settings | {"algorithm": algorithm, "steps": saved.get("_total_timesteps")}))


def _zoo_config(folder: Path, args_file: str, warnings: list[str]) -> dict[str, Any]:
    args = attempt(folder, args_file, read_mapping, warnings)
    if not args:
        return {}
    tuned = attempt(folder, args_file.replace("args.yml", "config.yml"), read_mapping, warnings) or {}
    overrides = args["hyperparams"] if isinstance(args.get("hyperparams"), dict) else {}
    config = (
        {key: value for key, value in args.items() if key not in _ZOO_OPTIONS and value != ""}
        | tuned
        | overrides
    )
    steps = [to_whole(args.get("n_timesteps")), to_whole(config.pop("n_timesteps", None))]
    return config | {"steps": next((each for each in steps if each and each > 0), None)}


class Sb3Reader:
    def survey(self, listing: Listing) -> Survey | None:
        sources = known_sources(listing)
        # The Zoo keeps its settings in a subfolder named for the task, as in CartPole-v1_1/CartPole-v1.
        zoo = tuple(name for name in listing.folders if listing.path.name.startswith(f"{name}_"))
        if not any(zoo or source.format in ("monitor", "evaluations") for source in sources):
            return None
        # EvalCallback is often given a subfolder to write in.
        apart = (
            ()
            if listing.named("evaluations.npz")
            else tuple(name for name in listing.folders if name.lower() in _EVAL_FOLDERS)[:1]
        )
        if apart:
            sources.insert(1, Source("evaluations", (f"{apart[0]}/evaluations.npz",)))
        inner = zoo or listing.folders[:_MOST_SUBFOLDERS]
        models = [name for lower, name in listing.files.items() if lower.endswith(".zip")]
        watched = (*(f"{name}/{file}" for name in inner for file in ("args.yml", "config.yml")), *models[:1])
        return Survey(sources, config_file(listing), watched, owns=zoo + apart)

    def describe(self, folder: Path, survey: Survey) -> Description:
        warnings: list[str] = []
        config = read_config(folder, survey, warnings)
        for name in survey.described_by:
            if name.endswith("/args.yml"):
                config = config or _zoo_config(folder, name, warnings)
            elif name.lower().endswith(".zip"):
                config = config or attempt(folder, name, _saved_model, []) or {}
        run = from_config(folder, survey, config, "sb3")
        run.warnings = warnings
        for source in survey.sources:
            if source.format == "monitor":
                started, env = monitor_header(folder / source.files[0])
                run.env, run.created_at = run.env or env, to_time(started) or run.created_at
        complete_from_path(run, folder)
        return run
