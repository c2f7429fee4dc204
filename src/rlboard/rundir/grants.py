"""The record that a run's environment was allowed to name the modules and paths that it does.

A submission that passes its trust policy leaves a grant in the data folder's `code/`. Workers, videos and
extensions go by the grant, so they need no options of their own, and a run folder that came from somebody
else cannot make them import a module or open a file.
"""

import dataclasses
import hashlib
import json
from collections.abc import Iterable, Iterator
from contextlib import chdir, contextmanager, nullcontext
from pathlib import Path

from rlboard.errors import InvalidInput, RlboardError
from rlboard.rundir.atomic import write_bytes
from rlboard.rundir.code_copies import keep_copies
from rlboard.rundir.commands import latest_code
from rlboard.rundir.config import read_run_config
from rlboard.rundir.layout import DataFolder
from rlboard.spec.baseline import RANDOM
from rlboard.spec.env_spec import EnvSpec
from rlboard.spec.env_trust import UNTRUSTED, TrustPolicy
from rlboard.spec.run import RunConfig
from rlboard.usercode.named import search_also


def envs_of(config: RunConfig) -> list[EnvSpec]:
    """The environments that a run makes: the one that it trains on, and any held-out one."""
    env, held_out = EnvSpec.of_run(config), config.evaluation.test_env_kwargs
    return [env] if held_out is None else [env, env.with_kwargs(held_out)]


def _grant_path(data: DataFolder, env: EnvSpec) -> Path:
    named = dataclasses.asdict(env)
    if env.opponent is None:
        del named["opponent"]
    digest = hashlib.sha256(json.dumps(named, sort_keys=True).encode()).hexdigest()
    return data.code / f"{digest}.allowed"


def _rule_grant_path(data: DataFolder, config: RunConfig) -> Path | None:
    """Where the grant for a baseline's rule is. Other runs, and random play, need none."""
    if not config.baseline or config.algorithm == RANDOM:
        return None
    named = json.dumps(["rule", config.algorithm, config.code.directory, config.code.import_roots])
    return data.code / f"{hashlib.sha256(named.encode()).hexdigest()}.allowed"


def _options_grant_path(data: DataFolder, config: RunConfig) -> Path | None:
    """Where the grant for a run's `test_options` is, if it has any."""
    if not config.evaluation.test_options:
        return None
    options = config.evaluation.model_dump(mode="json")["test_options"]
    named = json.dumps(["options", config.env, config.code.directory, options], sort_keys=True)
    return data.code / f"{hashlib.sha256(named.encode()).hexdigest()}.allowed"


def check_test_options(data: DataFolder, config: RunConfig, trust: TrustPolicy = UNTRUSTED) -> None:
    """Raise `InvalidInput` unless a stored run's `test_options` have a grant, or `trust` allows them."""
    if (path := _options_grant_path(data, config)) and not path.is_file():
        trust.check_values("evaluation.test_options", config.evaluation.test_options)


def is_granted(data: DataFolder, env: EnvSpec) -> bool:
    """Whether a submission to this data folder was allowed to make exactly this environment."""
    return env.directory is not None and _grant_path(data, env).is_file()


def grant(data: DataFolder, config: RunConfig) -> None:
    """Record that the run's environments are allowed. Call it only for a config that was just checked."""
    of_envs = [_grant_path(data, env) for env in envs_of(config) if env.directory is not None]
    for path in [*of_envs, _rule_grant_path(data, config), _options_grant_path(data, config)]:
        if path and not path.is_file():
            data.create()
            data.code.mkdir(exist_ok=True)
            write_bytes(path, b"")


def with_copied_code(data: DataFolder, configs: Iterable[RunConfig]) -> list[RunConfig]:
    """Copy the code of configs that were just checked, once for each version, and `grant` what they name.

    The returned configs point at the copies, so a later edit changes nothing that is queued.
    """
    copies, updated = {}, []
    for config in configs:
        version = repr(config.code)
        if version not in copies:
            copies[version] = keep_copies(data, config.code)
        updated.append(config.model_copy(update={"code": copies[version]}))
        grant(data, updated[-1])
    return updated


def lacks_grant(data: DataFolder, config: RunConfig) -> bool:
    """Whether the run names modules or paths, and was not submitted to this data folder."""
    try:
        check_test_options(data, config)
    except InvalidInput:
        return True
    return any(env.directory is not None and not is_granted(data, env) for env in envs_of(config))


@contextmanager
def working_where_submitted(env: EnvSpec) -> Iterator[None]:
    """Inside the block, relative paths and modules mean what they did at submission. It needs a grant.

    If that folder has gone, the copies of the modules are enough for a run that reads no file there.
    """
    search_also(env.import_roots)
    with chdir(env.directory) if env.directory and Path(env.directory).is_dir() else nullcontext():
        yield


def check_allowed(data: DataFolder, config: RunConfig) -> None:
    """Raise unless the run's environments have their grants, or name nothing that needs one."""
    if (path := _rule_grant_path(data, config)) and not path.is_file():
        raise RlboardError(f"the rule {config.algorithm} was not submitted to {data.path}; submit it again")
    try:
        for env in envs_of(config):
            if not is_granted(data, env):
                UNTRUSTED.check(env)
        check_test_options(data, config)
    except InvalidInput as error:
        cause = f"the run was not submitted to {data.path}, and names what is not allowed there ({error})"
        raise RlboardError(f"{cause}; allow that, and resume the run") from error
    if lacks_grant(data, config):
        raise RlboardError(f"the run was not submitted to {data.path}; resume it, to have it checked there")


def latest_config(folder: Path, field: str = "run") -> RunConfig:
    """A run's config, with the code that it was last told to go on with."""
    config = read_run_config(folder, field)
    return config.model_copy(update={"code": latest_code(folder, config.code)})
