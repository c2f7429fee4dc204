"""The environments that can be made: Gymnasium's, PettingZoo's, and the adapted third-party families."""

import importlib
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from rlboard.errors import InvalidInput
from rlboard.installing import extra_command
from rlboard.spec.validation import unknown

_HOW_TO_INSTALL = {
    "mpe": f"run {extra_command('mpe')}",
    "neurogym": f"run {extra_command('neurogym')}",
    "ALE": f"run {extra_command('atari')}",
    "dmc": f"run {extra_command('dmc')}",
    "procgen": f"on Debian, apt install libqt5gui5, and run {extra_command('procgen')}",
}


def _load_family(env_id: str) -> None:
    """Import the package behind an id. They are slow to import, so each waits until it is asked for."""
    try:
        if env_id.startswith("mpe/"):
            importlib.import_module("mpe2")
        elif env_id.startswith("neurogym/"):
            importlib.import_module("rlboard.envs.neurogym").register_tasks()
        elif env_id.startswith("ALE/"):
            importlib.import_module("rlboard.envs.atari").load_games()
        elif env_id.startswith("dmc/"):
            importlib.import_module("rlboard.envs.control").load_suite()
        elif env_id.startswith("procgen/"):
            # envpool holds back the lack of Qt until this name is asked for.
            importlib.import_module("envpool.procgen").ProcgenEnvSpec  # noqa: B018
    except ImportError as error:
        package = (error.name or "a package").partition(".")[0]
        advice = _HOW_TO_INSTALL[env_id.partition("/")[0]]
        raise InvalidInput("env", f"{env_id} needs {package}; {advice}") from error


def registry_entries() -> dict[str, Any]:
    """Gymnasium's and PettingZoo's registry entries by id, with rlboard's adapters in place of raw games."""
    import gymnasium
    import pettingzoo

    from rlboard.envs import atari, neurogym
    from rlboard.envs.families import family_specs

    unadapted = neurogym.unadapted_ids | atari.unadapted_ids
    single_agent = {env_id: entry for env_id, entry in gymnasium.registry.items() if env_id not in unadapted}
    return {**family_specs(), **pettingzoo.parallel_registry, **single_agent, **atari.adapted_specs}


def find_entry(env_id: str) -> Any:
    """The registry's entry for an id. The error for an unknown id suggests similar ones."""
    _load_family(env_id)
    entries = registry_entries()
    if env_id not in entries:
        hint = "; environments of your own need --import MODULE"
        raise InvalidInput("env", unknown("environment", env_id, _ids_to_suggest(env_id, entries)) + hint)
    return entries[env_id]


def _ids_to_suggest(wanted: str, entries: Mapping[str, Any]) -> list[str]:
    """The newest version of each environment, so that `CartPole` leads to v1 and not to v0."""
    by_version = sorted(entries.values(), key=lambda entry: entry.version or 0)
    newest = {(entry.namespace, entry.name): entry.id for entry in by_version}
    name = f"/{wanted.lower().removesuffix('-v0')}-v"
    same_name = [env_id for env_id in newest.values() if name in f"/{env_id.lower()}"]
    return same_name or list(newest.values())


def registered_envs() -> list[dict[str, Any]]:
    """The id, time limit and reward threshold of every environment, as `GET /envs` lists them."""
    from rlboard.envs.tennis import Tennis

    with suppress(InvalidInput):
        _load_family("ALE/")
    # PettingZoo's registry has no place for a threshold.
    thresholds = {"rlboard/Tennis-v0": Tennis.metadata["reward_threshold"]}
    return [
        {
            "id": env_id,
            "max_episode_steps": getattr(entry, "max_episode_steps", getattr(entry, "max_cycles", None)),
            "reward_threshold": getattr(entry, "reward_threshold", thresholds.get(env_id)),
        }
        for env_id, entry in sorted(registry_entries().items())
    ]
