"""Making environments from untrusted names. Every one in the project is made here."""

import importlib
import math
import warnings
from collections.abc import Mapping
from contextlib import closing, suppress
from dataclasses import dataclass, field
from numbers import Integral
from typing import TYPE_CHECKING, Any

from rlboard.credentials import credentials_in, hide_in_text, hiding_in_output
from rlboard.errors import InvalidInput, summarise
from rlboard.spec.env_api import check_api, check_keys
from rlboard.spec.env_names import is_raw_atari
from rlboard.spec.env_requests import check_request as check_request
from rlboard.spec.spaces import SpaceDescription, describe_space
from rlboard.spec.validation import unknown
from rlboard.usercode.fingerprint import defining_modules, environment_code, watching_make
from rlboard.usercode.packages import package_versions
from rlboard.usercode.record import Code

if TYPE_CHECKING:
    from gymnasium import Space

_INSTALL = "in rlboard's folder, run pip install '.[{}]'"
_FAMILIES = {
    "mpe": _INSTALL.format("mpe"),
    "neurogym": _INSTALL.format("neurogym") + " && pip install --no-deps neurogym",
    "ALE": _INSTALL.format("atari"),
    "dmc": _INSTALL.format("dmc"),
    "procgen": _INSTALL.format("procgen") + ", and on Debian apt install libqt5gui5",
}
_EXTRAS = {"gymnasium.envs.box2d": "box2d", "gymnasium.envs.mujoco": "mujoco"}


@dataclass(frozen=True)
class EnvFacts:
    observation_space: SpaceDescription
    action_space: SpaceDescription
    max_episode_steps: int | None
    players: int = 1
    observation_normalizer: str | None = None
    """The name of a wrapper that normalises observations by running statistics, if there is one."""
    code: Code = field(default_factory=Code)
    versions: dict[str, str] = field(default_factory=dict)
    """Of the installed packages that it comes from."""


def _load_family(env: str) -> None:
    """Packages that are slow to import register their environments when one is first asked for."""
    try:
        if env.startswith("mpe/"):
            importlib.import_module("mpe2")
        elif env.startswith("neurogym/"):
            importlib.import_module("rlboard.envs.neurogym").register_tasks()
        elif env.startswith("ALE/"):
            importlib.import_module("rlboard.envs.atari").load_games()
        elif env.startswith("dmc/"):
            importlib.import_module("rlboard.envs.control").load_suite()
        elif env.startswith("procgen/"):
            # envpool holds back the lack of Qt until this name is asked for.
            importlib.import_module("envpool.procgen").ProcgenEnvSpec  # noqa: B018
    except ImportError as error:
        package = (error.name or "a package").partition(".")[0]
        raise InvalidInput("env", f"{env} needs {package}; {_FAMILIES[env.partition('/')[0]]}") from error


def _registry() -> dict[str, Any]:
    """Gymnasium's and PettingZoo's specs, by id."""
    import gymnasium
    import pettingzoo

    from rlboard.envs import atari, neurogym
    from rlboard.envs.families import family_specs

    unadapted = neurogym.unadapted_ids | atari.unadapted_ids
    single = {id_: spec for id_, spec in gymnasium.registry.items() if id_ not in unadapted}
    return {**family_specs(), **pettingzoo.parallel_registry, **single, **atari.adapted_specs}


def make_env(env: str, kwargs: Mapping[str, Any] | None = None, *, render_mode: str | None = None) -> Any:
    """A Gymnasium environment, or a PettingZoo parallel one."""
    import gymnasium

    from rlboard.envs.families import with_time_limit

    check_request(env, kwargs or {})
    kwargs = {**(kwargs or {}), **({"render_mode": render_mode} if render_mode else {})}
    _load_family(env)
    specs = _registry()
    if env not in specs:
        hint = "; environments of your own need --import MODULE"
        raise InvalidInput("env", unknown("environment", env, _newest_versions_of(env, specs)) + hint)
    if not isinstance(specs[env], gymnasium.envs.registration.EnvSpec):
        return _make_parallel(env, kwargs)
    try:
        # The families' specs are not in Gymnasium's registry, or are there without their preprocessing.
        by_name = specs[env] is gymnasium.registry.get(env) or is_raw_atari(env, kwargs)
        wanted = env if by_name else with_time_limit(specs[env], kwargs)
        return gymnasium.make(wanted, **{"disable_env_checker": True, **kwargs})
    except gymnasium.error.DependencyNotInstalled as error:
        for package, extra in _EXTRAS.items():
            if str(specs[env].entry_point).startswith(package):
                raise InvalidInput("env", f"{env} needs {extra}; {_INSTALL.format(extra)}") from error
        raise


def _make_parallel(env: str, kwargs: Mapping[str, Any]) -> Any:
    import pettingzoo

    if "max_episode_steps" in kwargs:
        raise InvalidInput("env_kwargs.max_episode_steps", "PettingZoo calls its time limit max_cycles")
    return pettingzoo.make("parallel", env, **kwargs)


def _newest_versions_of(wanted: str, specs: Mapping[str, Any]) -> list[str]:
    """The ids to suggest from: `CartPole` should lead to v1, not to v0."""
    by_version = sorted(specs.values(), key=lambda spec: spec.version or 0)
    newest = {(spec.namespace, spec.name): spec.id for spec in by_version}
    name = f"/{wanted.lower().removesuffix('-v0')}-v"
    same_name = [id_ for id_ in newest.values() if name in f"/{id_.lower()}"]
    return same_name or list(newest.values())


def players_of(env: Any) -> list[Any]:
    """Empty for an environment with a single agent."""
    import gymnasium

    return [] if isinstance(env, gymnasium.Env) else list(env.possible_agents)


def spaces_of(env: Any) -> tuple["Space[Any]", "Space[Any]"]:
    """The spaces of observations and actions. Players must share them, since they share one policy."""
    players = players_of(env)
    if not players:
        return env.observation_space, env.action_space
    for kind, space_of in (("observation", env.observation_space), ("action", env.action_space)):
        for player in players[1:]:
            if space_of(player) != space_of(players[0]):
                pair = ", and ".join(f"{each} has {space_of(each)}" for each in (players[0], player))
                raise InvalidInput("env", f"self-play needs one {kind} space for all players, but {pair}")
    return env.observation_space(players[0]), env.action_space(players[0])


def wrappers_of(env: Any) -> list[Any]:
    """Gymnasium's wrappers around an environment, from the outside in."""
    import gymnasium

    wrappers = []
    while isinstance(env, gymnasium.Wrapper):
        wrappers.append(env)
        env = env.env
    return wrappers


def _observation_normalizer(env: Any) -> str | None:
    """Gymnasium's `NormalizeObservation` or a copy of it, unless its statistics are frozen."""
    for wrapper in wrappers_of(env):
        if "obs_rms" in vars(wrapper) and getattr(wrapper, "update_running_mean", True):
            return type(wrapper).__name__
    return None


def _max_cycles(env: Any) -> int | None:
    """PettingZoo's SISL environments keep it in the game that they hold as `env`."""
    for holder in (env.unwrapped, getattr(env.unwrapped, "env", None)):
        limit = getattr(holder, "max_cycles", None)
        if isinstance(limit, Integral) and int(limit) > 0:
            return int(limit)
    return None


def _emulator_limit(kwargs: Mapping[str, Any]) -> int | None:
    """ale-py's own environments count frames, and tell Gymnasium of no limit."""
    frames, skip = kwargs.get("max_num_frames_per_episode"), kwargs.get("frameskip", 1)
    if not frames:
        return None
    least_skip: int = skip if isinstance(skip, int) else min(skip)
    return math.ceil(int(frames) / least_skip)


def time_limit(env: Any) -> int | None:
    """The most steps that an episode can have, if the environment says so."""
    if players_of(env):
        return _max_cycles(env)
    if not env.spec:
        return None
    return env.spec.max_episode_steps or _emulator_limit(env.spec.kwargs)


def reward_threshold(env: Any) -> float | None:
    """The mean score of 100 consecutive episodes at which the task counts as solved."""
    if players_of(env):
        threshold = getattr(env, "metadata", {}).get("reward_threshold")
    else:
        threshold = env.spec and env.spec.reward_threshold
    return None if threshold is None else float(threshold)


def inspect_env(env: str, kwargs: Mapping[str, Any]) -> EnvFacts:
    """Makes the environment once, to learn its spaces and that it can be made, reset and stepped."""
    credentials = credentials_in(dict(kwargs))
    try:
        with hiding_in_output(credentials):
            return _inspect(env, kwargs)
    except InvalidInput as error:
        first, *more = [(field, hide_in_text(cause, credentials)) for field, cause in error.problems]
        raise InvalidInput(*first, more) from None


def _inspect(env: str, kwargs: Mapping[str, Any]) -> EnvFacts:
    try:
        with warnings.catch_warnings(action="ignore"), watching_make() as making:
            instance = make_env(env, kwargs)
        with closing(instance):
            observations, actions = spaces_of(instance)
            layers = [instance, *wrappers_of(instance), instance.unwrapped]
            code = environment_code(env, _registry(), layers, making)
            facts = EnvFacts(
                describe_space(observations),
                describe_space(actions),
                time_limit(instance),
                players=len(players_of(instance)) or 1,
                observation_normalizer=_observation_normalizer(instance),
                code=code,
                versions=package_versions(defining_modules(layers), code),
            )
            check_keys(env, facts.observation_space)
            with warnings.catch_warnings(action="ignore"):
                check_api(env, instance, actions, is_parallel=bool(players_of(instance)))
            return facts
    except InvalidInput:
        raise
    except Exception as error:
        cause = summarise(error).partition(" was raised from the environment creator")[0]
        raise InvalidInput("env_kwargs" if kwargs else "env", f"{env} could not be made: {cause}") from error


def registered_envs() -> list[dict[str, Any]]:
    from rlboard.envs.tennis import Tennis

    with suppress(InvalidInput):
        _load_family("ALE/")
    # PettingZoo's registry has no place for one.
    thresholds = {"rlboard/Tennis-v0": Tennis.metadata["reward_threshold"]}
    return [
        {
            "id": id_,
            "max_episode_steps": getattr(spec, "max_episode_steps", getattr(spec, "max_cycles", None)),
            "reward_threshold": getattr(spec, "reward_threshold", thresholds.get(id_)),
        }
        for id_, spec in sorted(_registry().items())
    ]
