"""Finding an environment by its id, and making it. Every environment in rlboard is made by `build_env`.

The ids are those of Gymnasium's and PettingZoo's registries, and of the families in `rlboard.envs.families`.
"""

import importlib
import os
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

import gymnasium
import pettingzoo

from rlboard.env_factory.opponents import with_opponent
from rlboard.env_factory.unregistered import is_unregistered, make_unregistered
from rlboard.env_factory.wrapping import wrap
from rlboard.envs.families import adapted_specs, family_specs, unadapted_ids, with_time_limit
from rlboard.envs.family_names import family_of
from rlboard.envs.tennis import Tennis
from rlboard.errors import InvalidInput
from rlboard.installing import extra_command, pip_command
from rlboard.spec.env_names import is_raw_atari
from rlboard.spec.env_spec import EnvSpec
from rlboard.spec.env_trust import TrustPolicy
from rlboard.spec.validation import unknown
from rlboard.spec.wrappers import as_plain
from rlboard.usercode.named import import_named, search_also
from rlboard.usercode.registrations import import_modules

_FAMILIES = {
    "mpe": ("mpe2", "mpe"),
    "neurogym": ("rlboard.envs.neurogym", "neurogym"),
    "ALE": ("rlboard.envs.atari", "atari"),
    "dmc": ("rlboard.envs.control", "dmc"),
    "procgen": ("rlboard.envs.procgen", "procgen"),
    "MinAtar": ("rlboard.envs.minatar", "minatar"),
    "MiniGrid": ("rlboard.envs.minigrid", "minigrid"),
    "highway": ("highway_env", "highway"),
}
"""By the family of an id: the module to import before it is made, and the extra that the module needs."""
_EXTRAS = {"gymnasium.envs.box2d": "box2d", "gymnasium.envs.mujoco": "mujoco"}
"""The extra that each of Gymnasium's own packages of environments needs."""


def make_env(
    env: str,
    kwargs: Mapping[str, Any] | None = None,
    *,
    wrappers: Iterable[Mapping[str, Any] | str] = (),
    render_mode: str | None = None,
    imports: Iterable[str] = (),
    allow_paths: Iterable[str | os.PathLike[str]] = (),
) -> Any:
    """Make a Gymnasium environment, or a PettingZoo one, exactly as a run would.

    The id, arguments and wrappers often come from a weights file. So they may name only the modules in
    `imports`, which are imported, and the files under `allow_paths`.
    """
    spec = EnvSpec(env, dict(kwargs or {}), as_plain(wrappers))
    return build_env(spec, import_and_allow(imports, allow_paths), render_mode)


def checked_list(name: str, given: Iterable[Any]) -> list[Any]:
    """The items of an argument. One text or path is refused, since it would be read letter by letter."""
    if isinstance(given, str | os.PathLike):
        raise InvalidInput(name, f"should be a list, such as [{os.fspath(given)!r}]")
    return list(given)


def import_and_allow(imports: Iterable[str], allow_paths: Iterable[str | os.PathLike[str]]) -> TrustPolicy:
    """Import the owner's modules, and return the policy that allows them and these folders."""
    imports, allow_paths = checked_list("imports", imports), checked_list("allow_paths", allow_paths)
    import_modules(imports)
    return TrustPolicy.allowing(imports, allow_paths)


def build_env(spec: EnvSpec, trust: TrustPolicy, render_mode: str | None = None) -> Any:
    """Make the environment that `spec` describes, with its wrappers, if `trust` allows it."""
    env = build_bare_env(spec, trust, render_mode)
    try:
        return with_opponent(wrap(env, spec.wrappers, trust), spec, trust)
    except BaseException:
        env.close()
        raise


def build_bare_env(spec: EnvSpec, trust: TrustPolicy, render_mode: str | None = None) -> Any:
    """As `build_env`, but without the spec's wrappers."""
    trust.check(spec)
    search_also(spec.import_roots)
    kwargs = spec.kwargs | {"render_mode": render_mode} if render_mode else spec.kwargs
    if is_unregistered(spec.id):
        return make_unregistered(spec.id, kwargs, trust)
    if ":" in spec.id:
        import_named("env", spec.id)
        spec = replace(spec, id=spec.id.partition(":")[2])
    entry = _find_entry(spec.id)
    if not isinstance(entry, gymnasium.envs.registration.EnvSpec):
        if "max_episode_steps" in kwargs:
            raise InvalidInput("env_kwargs.max_episode_steps", "PettingZoo calls its time limit max_cycles")
        return _make_from_pettingzoo(spec.id, kwargs)
    try:
        # The families' entries are not in Gymnasium's registry, or are there without their preprocessing.
        by_id = entry is gymnasium.registry.get(spec.id) or is_raw_atari(spec)
        wanted = spec.id if by_id else with_time_limit(entry, kwargs)
        return gymnasium.make(wanted, **{"disable_env_checker": True, **kwargs})
    except gymnasium.error.DependencyNotInstalled as error:
        for package, extra in _EXTRAS.items():
            if str(entry.entry_point).startswith(package):
                raise InvalidInput("env", f"{spec.id} needs {extra}; run {extra_command(extra)}") from error
        raise


def _make_from_pettingzoo(env_id: str, kwargs: Mapping[str, Any]) -> Any:
    """Make the parallel form of an environment if it has one, and otherwise the turn-based game."""
    kind = "parallel" if env_id in pettingzoo.parallel_registry else "aec"
    try:
        return pettingzoo.make(kind, env_id, **kwargs)
    except Exception as error:
        missing = error if isinstance(error, ImportError) else error.__cause__
        if not env_id.startswith("classic/") or not isinstance(missing, ImportError):
            raise
        package = (missing.name or "a package").partition(".")[0]
        install = pip_command("pettingzoo[classic]")
        raise InvalidInput("env", f"{env_id} needs {package}; run {install}") from error


def _import_family(env_id: str) -> None:
    """Import the package behind an id. These are slow to import, so each waits until it is asked for."""
    family = family_of(env_id)
    if family not in _FAMILIES:
        return
    module, extra = _FAMILIES[family]
    try:
        importlib.import_module(module)
    except ImportError as error:
        package = (error.name or "a package").partition(".")[0]
        first = "on Debian, apt install libqt5gui5, and " if extra == "procgen" else ""
        raise InvalidInput("env", f"{env_id} needs {package}; {first}run {extra_command(extra)}") from error


def registry_entries() -> dict[str, Any]:
    """Gymnasium's and PettingZoo's registry entries by id, with rlboard's adapters in place of raw games."""
    single_agent = {name: entry for name, entry in gymnasium.registry.items() if name not in unadapted_ids}
    multi_agent = {**pettingzoo.aec_registry, **pettingzoo.parallel_registry}
    return {**family_specs(), **multi_agent, **single_agent, **adapted_specs}


def _find_entry(env_id: str) -> Any:
    """The registry's entry for an id. The error for an unknown id suggests similar ones."""
    _import_family(env_id)
    entries = registry_entries()
    if env_id not in entries:
        hint = "; environments of your own need --import MODULE, or name one as module:Class"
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
    for one_of_family in ("ALE/Pong-v5", "MiniGrid-Empty-8x8-v0", "highway-fast-v0"):
        with suppress(InvalidInput):
            _import_family(one_of_family)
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
