"""Reading other people's configuration files, and finding the run's identity in them."""

import json
import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import yaml

from rlboard.app.readers.formats.tail import open_regular
from rlboard.app.readers.plain import clean_text, plain, to_text, to_time, to_whole
from rlboard.app.readers.protocol import Description, Listing, Survey
from rlboard.text import decode_text

T = TypeVar("T")

CONFIG_NAMES = (
    *("config.json", "config.yaml", "config.yml", "params.json", "args.json", "args.yaml", "args.yml"),
    *("hparams.json", "hparams.yaml", "variant.json"),
)
MAX_JSON_BYTES = 4 << 20
MAX_YAML_BYTES = 256 << 10

# They say which run this is, where it is or how it was logged, and not what was trained.
_NOT_CONFIGURATION = re.compile(
    r"format_version|versions|device|cuda|log_every|preset|notes|tag|sweep|sweep_name|verbose|track|progress"
    r"|id|run_id|experiment_id|uuid|pid|host|hostname|seeds?|.*_seed|__.*__|wandb.*|hf_entity"
    r"|timestamp|date|time|start_time|started_at|finished_at|updated_at|capture_video|(save|upload)_model"
    r"|(.*_)?(path|dir|folder)|logdir|outdir|tensorboard_log",
    re.IGNORECASE,
)
_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]+")


class _Loader(yaml.SafeLoader):
    """Reads Python's tags as the data under them, and runs nothing."""

    def construct_tagged(self, tag: str, node: yaml.Node) -> Any:
        if isinstance(node, yaml.MappingNode):
            fields = self.construct_mapping(node, deep=True)
            return fields.get("dictitems", fields)
        if not isinstance(node, yaml.SequenceNode):
            return node.value or tag.rpartition(":")[2]
        items = self.construct_sequence(node, deep=True)
        return dict(items[0] if items else ()) if tag.endswith("OrderedDict") else items


_Loader.add_multi_constructor("", _Loader.construct_tagged)


def read_text(path: Path, limit: int) -> str:
    with open_regular(path) as file:
        if path.stat().st_size > limit:
            raise ValueError(f"it is larger than {limit >> 10:,} kB")
        data = file.read()
    if data.startswith(b"\x80"):
        raise ValueError("it is a pickle, and those are never loaded")
    return decode_text(data)


def read_mapping(path: Path) -> dict[str, Any]:
    is_json = path.suffix.lower() == ".json"
    text = read_text(path, MAX_JSON_BYTES if is_json else MAX_YAML_BYTES)
    try:
        config = json.loads(text) if is_json else yaml.load(text, _Loader)
    except (yaml.YAMLError, TypeError, LookupError, AttributeError, ArithmeticError) as error:
        raise ValueError(" ".join(str(error).split())) from error
    if not isinstance(config, dict):
        raise ValueError("it should hold one object")
    return dict(plain(config))


def attempt(folder: Path, name: str, read: Callable[[Path], T], warnings: list[str]) -> T | None:
    """None if the file is missing. One that is bad also leaves a warning."""
    try:
        return read(folder / name)
    except (FileNotFoundError, NotADirectoryError):
        return None
    except (OSError, ValueError, RecursionError, msgspec.MsgspecError) as error:
        warnings.append(clean_text(f"{name} could not be read: {getattr(error, 'strerror', error)}")[:300])
        return None


def config_file(listing: Listing) -> tuple[str, ...]:
    return next((found for name in CONFIG_NAMES if (found := listing.named(name))), ())


def take(config: dict[str, Any], *names: str) -> Any:
    """Removes these keys, in any letter case, and returns the first value."""
    by_lower_case = {key.lower(): key for key in config}
    values = [config.pop(by_lower_case[name]) for name in names if name in by_lower_case]
    return next((value for value in values if value is not None), None)


def _take_object(config: dict[str, Any], name: str) -> dict[str, Any]:
    """Any other kind of value stays behind, as an ordinary parameter."""
    return config.pop(name) or {} if isinstance(config.get(name, 0), dict | None) else {}


def _separate(values: dict[str, Any], details: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    """Moves out what differs between seeds of one configuration, so that they group."""
    kept = {}
    for key, value in values.items():
        if _NOT_CONFIGURATION.fullmatch(key):
            details[prefix + key] = value
        elif isinstance(value, dict):
            kept[key] = _separate(value, details, f"{prefix}{key}.")
        else:
            kept[key] = _without_addresses(value)
    return kept


def _without_addresses(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_addresses(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_without_addresses(item) for item in value]
    return _ADDRESS.sub("", value) if isinstance(value, str) else value


def _oldest_file_time(folder: Path, survey: Survey) -> str | None:
    times = []
    for name in (*survey.config, *(source.files[0] for source in survey.sources)):
        with suppress(OSError):
            times.append((folder / name).stat().st_mtime)
    return to_time(min(times, default=None))


def from_config(
    folder: Path, survey: Survey, config: dict[str, Any], source: str, own: bool = False
) -> Description:
    """Takes the known fields out of `config`. The rest are parameters, or else ids, times or paths."""
    for section, field in (("env", "env_id"), ("algorithm", "algo"), ("algo", "algorithm")):
        # As Hydra writes them: a section with a name, whose other keys are parameters.
        inner = config.get(section)
        if isinstance(inner, dict) and field not in config and (name := take(inner, "id", "name")):
            config[field], config[f"{section}_settings"] = name, config.pop(section)
    params, tags = _take_object(config, "params"), take(config, "tags") or config.get("tag")
    # In RLlib's files, and others, this is a section of parameters and not a name.
    model = None if isinstance(config.get("model"), dict) else take(config, "model")
    name = to_text(take(config, "name", "experiment_name", "run_name", "exp_name"))
    run = Description(
        source=source,
        name=name or clean_text(folder.name),
        is_named=bool(name),
        env=to_text(take(config, "env_name", "env_id", "gym_id", "environment") or take(config, "env")),
        algorithm=to_text(take(config, "algorithm", "algo")),
        model=to_text(take(config, "model_type") or model),
        steps=to_whole(take(config, "steps")),
        env_kwargs=_take_object(config, "env_kwargs"),
        evaluation=_take_object(config, "evaluation"),
        tags=[text for tag in (tags if isinstance(tags, list) else [tags]) if (text := to_text(tag))],
        created_at=to_time(take(config, "created_at")) or _oldest_file_time(folder, survey),
        confirms=to_text(take(config, "confirms")),
        params=params,
    )
    seeds = [take(config, "seed", "random_seed"), take(params, "seed")]
    if not own:
        run.params = _separate(config | params, run.details)
        # All but the seed of an environment's own arguments may change the task.
        if "seed" in run.env_kwargs:
            run.details["env_kwargs.seed"] = run.env_kwargs.pop("seed")
        run.env_kwargs = _without_addresses(run.env_kwargs)
        seeds += [value for key, value in run.details.items() if key.lower().endswith(".seed")]
    seed = next((seed for seed in seeds if seed is not None), None)
    run.seed = to_text(seed) if to_whole(seed) is None else to_whole(seed)
    return run


def read_config(folder: Path, survey: Survey, warnings: list[str]) -> dict[str, Any]:
    return next(
        (config for name in survey.config if (config := attempt(folder, name, read_mapping, warnings))), {}
    )
