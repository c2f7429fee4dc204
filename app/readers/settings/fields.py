"""Sorting a run's settings into its identity, its hyperparameters, and details such as ids and paths."""

import re
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import Any

from rlboard.app.readers.description import Description
from rlboard.app.readers.protocol import Survey
from rlboard.app.readers.settings.from_paths import algorithm_name
from rlboard.app.readers.values import clean_text, to_int, to_seed, to_text, to_time
from rlboard.credentials import hide_credentials
from rlboard.naming.conventions import CONVENTIONS, Convention
from rlboard.spec.settings import MEMORY_ADDRESS

# Settings that say which run this is or how it was logged, and not what was trained.
_BOOKKEEPING = re.compile(
    r"format_version|versions|(.*_)?device|(use_)?(gpus?|cuda)(_ids?)?|log_every|notes|tag|sweep|sweep_name"
    # The seed of a map or of a data set chooses the task.
    r"|seeds?|(?!(map|maze|layout|level|terrain|track|data|dataset|split)_).*_seed|__.*__"
    r"|(run|experiment|job|slurm_job)_id|uuid|pid|host|hostname|_?wandb.*|use_wandb|mlflow.*"
    r"|timestamp|date|datetime|start_time|started_at|finished_at|updated_at",
    re.IGNORECASE,
)
_PATH_WORD = r"[-_]?(path|dir|directory|folder|root|file)"
_OUTPUT = re.compile(
    r"(.*_)?(logs?|logging|save|out|outputs?|results?|runs?|exp|experiments?|work|working|tb|tensorboard|videos?"
    rf"|summary|summaries|monitor|plots?|figures?|cache|te?mp){_PATH_WORD}"
    r"|(checkpoints?|ckpt|models?|root|base)[-_]?(dir|directory|folder)",
    re.IGNORECASE,
)
_PATH_KEY = re.compile(rf".*{_PATH_WORD}", re.IGNORECASE)
_INPUT_OR_OUTPUT = re.compile(rf"(checkpoint|ckpt|model|config)?{_PATH_WORD}", re.IGNORECASE)
_NAME_OF_RUN = re.compile(r"(.*_)?(run|exp|experiment)(_name)?")


def pop_setting(config: dict[str, Any], *names: str) -> Any:
    """Remove these keys, in any letter case, and return the first value that is not None."""
    by_lower_case = {key.lower(): key for key in config}
    values = [config.pop(by_lower_case[name]) for name in names if name in by_lower_case]
    return next((value for value in values if value is not None), None)


def _take_object(config: dict[str, Any], name: str) -> dict[str, Any]:
    """Remove and return a section. A value of any other type stays behind as an ordinary parameter."""
    if isinstance(config.get(name), dict | None):
        return config.pop(name, None) or {}
    return {}


def _text_at(config: dict[str, Any], dotted: str) -> str | None:
    value: Any = config
    for key in dotted.split("."):
        value = value.get(key) if isinstance(value, dict) else None
    return value if isinstance(value, str) and value and "${" not in value else None


def _without_addresses(value: Any) -> Any:
    if isinstance(value, dict):
        return {MEMORY_ADDRESS.sub("", key): _without_addresses(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_without_addresses(item) for item in value]
    return MEMORY_ADDRESS.sub("", value) if isinstance(value, str) else value


class _DetailSplitter:
    """Moves the settings that differ between seeds of one configuration to `details`, so that seeds group.

    Only what is known to be an id, a time or an output path is moved. Splitting seeds by mistake costs a
    confidence interval, but pooling two configurations gives a wrong one.
    """

    def __init__(self, folder: Path, conventions: list[Convention], details: dict[str, Any]) -> None:
        self._folder, self._details = folder, details
        self._listed = {name for convention in conventions for name in convention.bookkeeping}

    def _is_own_folder(self, key: str, value: Any) -> bool:
        """Whether the setting is a path to the run's own folder, which makes it an output path."""
        if not isinstance(value, str) or not _PATH_KEY.fullmatch(key):
            return False
        path = "/" + PurePosixPath(value.replace("\\", "/")).as_posix() + "/"
        own = self._folder.parts[-1:] if _INPUT_OR_OUTPUT.fullmatch(key) else self._folder.parts[-2:]
        return f"/{'/'.join(own)}/" in path

    def _is_detail(self, key: str, value: Any, at_top: bool) -> bool:
        name = key.lower()
        if name in ("track", "progress"):
            return isinstance(value, bool)
        if name == "time":
            return isinstance(value, str) or (isinstance(value, int | float) and value > 1e9)
        is_own_name = value == self._folder.name and _NAME_OF_RUN.fullmatch(name)
        if is_own_name or (name == "id" and at_top):
            return True
        # As a number, `run_dir` is a direction.
        is_output = _OUTPUT.fullmatch(key) and type(value) not in (int, float)
        is_known = name in self._listed or _BOOKKEEPING.fullmatch(key) or is_output
        # Spinning Up writes an open file as a key.
        return bool(is_known) or key.startswith("<_io.") or self._is_own_folder(key, value)

    def separate(self, values: dict[str, Any], prefix: str = "") -> dict[str, Any]:
        kept = {}
        for written, value in values.items():
            key = MEMORY_ADDRESS.sub("", written)
            if self._is_detail(key, value, not prefix):
                self._details[prefix + key] = value
            elif isinstance(value, dict):
                kept[key] = self.separate(value, f"{prefix}{key}.")
            else:
                kept[key] = _without_addresses(value)
        return kept


def _take_env(config: dict[str, Any], conventions: list[Convention]) -> str | None:
    if env := pop_setting(config, "env_name", "env_id", "gym_id", "environment"):
        return to_text(env)
    named = (_text_at(config, path) for convention in conventions for path in convention.env)
    task = next(filter(None, named), None)
    if task and (domain := _text_at(config, "domain_name")):
        return f"{domain}-{task}"
    if task:
        # The `env` setting then names only the suite.
        return task
    env = to_text(pop_setting(config, "env"))
    if not env and _text_at(config, "task") not in (None, "train", "eval", "test"):
        return to_text(pop_setting(config, "task"))
    return env


def _take_algorithm(config: dict[str, Any], conventions: list[Convention]) -> str | None:
    named = (_text_at(config, path) for convention in conventions for path in convention.algorithm)
    in_a_section = next(filter(None, named), None)
    if in_a_section and not any(_text_at(config, key) for key in ("algorithm", "algo")):
        # Hydra names a class, such as drqv2.DrQV2Agent.
        return algorithm_name(in_a_section.rpartition(".")[2].removesuffix("Agent") or in_a_section)
    algorithm = to_text(pop_setting(config, "algorithm", "algo"))
    return algorithm and algorithm_name(algorithm)


def oldest_file_time(folder: Path, survey: Survey) -> str | None:
    """Return the earliest modification time among the run's settings and logs."""
    times = []
    for name in (*survey.config, *(source.files[0] for source in survey.sources)):
        with suppress(OSError):
            times.append((folder / name).stat().st_mtime)
    return to_time(min(times, default=None))


def from_config(folder: Path, config: dict[str, Any], source: str, warnings: list[str]) -> Description:
    """Describe a run from its settings.

    Known fields, such as the environment and the seed, are taken out first. The rest become `params`, or
    `details` if they are ids, times or paths.
    """
    config = hide_credentials(config)
    for section, field in (("env", "env_id"), ("algorithm", "algo"), ("algo", "algorithm")):
        # As Hydra writes them: a section with a name, whose other keys are parameters.
        inner = config.get(section)
        if isinstance(inner, dict) and field not in config and (name := pop_setting(inner, "id", "name")):
            config[field], config[f"{section}_settings"] = name, config.pop(section)
    conventions = [tool for tool in CONVENTIONS if not tool.recognised_by or tool.recognised_by in config]
    env, algorithm = _take_env(config, conventions), _take_algorithm(config, conventions)
    for convention in conventions:
        if isinstance(config.get(convention.env_kwargs), dict):
            kwargs = config.pop(convention.env_kwargs)
            config.setdefault("env_kwargs", {key: value for key, value in kwargs.items() if value != env})
    params, tags = _take_object(config, "params"), pop_setting(config, "tags") or config.get("tag")
    # In RLlib's files, and others, this is a section of parameters and not a name.
    model = None if isinstance(config.get("model"), dict) else pop_setting(config, "model")
    name = to_text(pop_setting(config, "name", "experiment_name", "run_name", "exp_name"))
    run = Description(
        source=source,
        name=name or clean_text(folder.name),
        is_named=bool(name) and name != env,
        env=env,
        algorithm=algorithm,
        model=to_text(pop_setting(config, "model_type") or model),
        steps=to_int(pop_setting(config, "steps")),
        env_kwargs=_without_addresses(_take_object(config, "env_kwargs")),
        evaluation=_take_object(config, "evaluation"),
        tags=[text for tag in (tags if isinstance(tags, list) else [tags]) if (text := to_text(tag))],
        created_at=to_time(pop_setting(config, "created_at")),
        confirms=to_text(pop_setting(config, "confirms")),
        warnings=warnings,
    )
    seeds = [pop_setting(config, "seed", "random_seed"), pop_setting(params, "seed")]
    run.params = _DetailSplitter(folder, conventions, run.details).separate(config | params)
    # Any of the environment's arguments may change the task, except its seed.
    if "seed" in run.env_kwargs:
        run.details["env_kwargs.seed"] = run.env_kwargs.pop("seed")
    seeds += [value for key, value in run.details.items() if key.lower().endswith(".seed")]
    run.seed = to_seed(next((seed for seed in seeds if seed is not None), None))
    return run
