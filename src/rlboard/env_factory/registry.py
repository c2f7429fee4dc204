"""The environments that can be made: Gymnasium's, PettingZoo's, and the adapted third-party families."""

import importlib
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import gymnasium
import pettingzoo

from rlboard.envs.families import atari_specs, family_specs, unadapted_ids
from rlboard.envs.tennis import Tennis
from rlboard.errors import InvalidInput
from rlboard.installing import extra_command
from rlboard.spec.validation import unknown

_FAMILIES = {
    "mpe": ("mpe2", "mpe"),
    "neurogym": ("rlboard.envs.neurogym", "neurogym"),
    "ALE": ("rlboard.envs.atari", "atari"),
    "dmc": ("rlboard.envs.control", "dmc"),
    "procgen": ("rlboard.envs.procgen", "procgen"),
}
"""By the namespace of an id: the module to import before it is made, and the extra that the module needs."""


def _import_family(env_id: str) -> None:
    """Import the package behind an id. These are slow to import, so each waits until it is asked for."""
    namespace, slash, _ = env_id.partition("/")
    if not slash or namespace not in _FAMILIES:
        return
    module, extra = _FAMILIES[namespace]
    try:
        importlib.import_module(module)
    except ImportError as error:
        package = (error.name or "a package").partition(".")[0]
        first = "on Debian, apt install libqt5gui5, and " if extra == "procgen" else ""
        raise InvalidInput("env", f"{env_id} needs {package}; {first}run {extra_command(extra)}") from error


def registry_entries() -> dict[str, Any]:
    """Gymnasium's and PettingZoo's registry entries by id, with rlboard's adapters in place of raw games."""
    single_agent = {name: entry for name, entry in gymnasium.registry.items() if name not in unadapted_ids}
    return {**family_specs(), **pettingzoo.parallel_registry, **single_agent, **atari_specs}


def find_entry(env_id: str) -> Any:
    """The registry's entry for an id. The error for an unknown id suggests similar ones."""
    _import_family(env_id)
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
    with suppress(InvalidInput):
        _import_family("ALE/")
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
