"""Choosing the entry for an environment, and the id under which that environment can be made today."""

import re
from collections.abc import Callable, Collection, Iterable, Mapping

import gymnasium

from rlboard.errors import InvalidInput
from rlboard.spec.env_spec import EnvSpec
from rlboard.spec.resolve import Inspector
from rlboard.spec.validation import quote, unknown
from rlboard.zoo.draft import Draft
from rlboard.zoo.reading import Entry

_VERSIONED = re.compile(r"(.+)-v([0-9]{1,6})")
_OLD_ATARI = re.compile(r"(\w+)NoFrameskip-v([04])")
_GENERAL_HEADINGS = ("default", "atari")
_VELOCITIES = {
    "CartPole": [1, 3],
    "MountainCar": [1],
    "MountainCarContinuous": [1],
    "Pendulum": [2],
    "LunarLander": [2, 3, 5],
    "LunarLanderContinuous": [2, 3, 5],
}
"""Where they are in the observations of the tasks that the Zoo registers again as `NoVel`."""


def split_version(env: str) -> tuple[str, int]:
    """An id's name and version, which is -1 if it has none."""
    found = _VERSIONED.fullmatch(env)
    return (found[1], int(found[2])) if found else (env, -1)


def is_atari(env: str) -> bool:
    return env.startswith("ALE/") or bool(_OLD_ATARI.fullmatch(env))


def velocities_of(env: str) -> list[int] | None:
    """The indices that the Zoo's `MaskVelocityWrapper` hides, or None if it does not know the task."""
    return _VELOCITIES.get(split_version(env)[0])


def env_of(entries: Mapping[str | None, Entry]) -> str:
    """The environment that is meant when none was named: the heading of the only entry."""
    named = [heading for heading in entries if heading and heading not in _GENERAL_HEADINGS]
    if len(named) == 1 and len(entries) == 1:
        return named[0]
    if not named:
        raise InvalidInput("env", "is required, since no heading names an environment")
    raise InvalidInput(
        "env", f"is required, to choose among {len(entries)} entries, such as {quote(named[0])}"
    )


def choose_heading(entries: Mapping[str | None, Entry], env: str, draft: Draft) -> str | None:
    """The heading of the entry for an environment. It is the Zoo's choice, unless another version has one."""
    if env in entries or None in entries:
        return env if env in entries else None
    headings = [heading for heading in entries if heading]
    name, _ = split_version(env)
    if versions := [heading for heading in headings if split_version(heading)[0] == name]:
        nearest = _nearest_first(env, versions)[0]
        draft.note("env", f"there is no entry for {env}, so the one for {nearest} is used")
        return nearest
    for general in ("atari", "default") if is_atari(env) else ("default",):
        if general in entries:
            draft.note("env", f"there is no entry for {env}, so `{general}` is used, as in the Zoo")
            return general
    cause = f"there is no entry for it, and no `default`: {unknown('heading', env, headings)}"
    raise InvalidInput("env", f"{cause}; to use another task's entry, give it alone, without its heading")


def set_env(draft: Draft, env: str, inspect: Inspector, registered: Callable[[], Iterable[str]]) -> None:
    """Put the environment into the draft, under today's id, with what the Zoo's own ids stand for."""
    name, version = split_version(env)
    if found := _OLD_ATARI.fullmatch(env):
        draft.fields["env"] = f"ALE/{found[1]}-v5"
        draft.env_kwargs["repeat_action_probability"] = 0.25 if found[2] == "0" else 0.0
        draft.note("env", f"{env} is {draft.fields['env']} here, with the same repeat_action_probability")
        return
    if name.endswith("NoVel") and (task := name.removesuffix("NoVel")) in _VELOCITIES:
        draft.add_wrapper("env", "MaskObservation", {"indices": _VELOCITIES[task]})
        draft.note("env", f"{env} is the Zoo's own; it is {task} with its velocities masked by a wrapper")
        env = f"{task}-v{version}" if version >= 0 else task
    draft.fields["env"] = successor = _nearest_that_works(env, inspect, registered)
    if successor != env:
        cause = f"{env} cannot be made here, so the spec has {successor} in its place"
        draft.note("env", f"{cause}; returns may differ between versions")


def _nearest_first(env: str, versions: Iterable[str]) -> list[str]:
    """Of two that are as near, the newer comes first. An id without a version means the newest."""
    newest_first = sorted(versions, key=split_version, reverse=True)
    if (wanted := split_version(env)[1]) < 0:
        return newest_first
    return sorted(newest_first, key=lambda other: abs(split_version(other)[1] - wanted))


def _later_versions(env: str, ids: Iterable[str]) -> list[str]:
    name, version = split_version(env)
    later = [other for other in ids if split_version(other)[0] == name and split_version(other)[1] > version]
    return _nearest_first(env, later)


def _can_make(env: str, inspect: Inspector) -> bool:
    try:
        inspect(EnvSpec(env), None)
    except InvalidInput:
        return False
    return True


def _nearest_that_works(env: str, inspect: Inspector, registered: Callable[[], Iterable[str]]) -> str:
    """The id itself, unless it has been retired. An environment of the user's that fails stays as it is."""
    gymnasiums = _gymnasiums_own()
    if ":" in env or (env in gymnasiums and not _later_versions(env, gymnasiums)) or _can_make(env, inspect):
        return env
    if not (later := _later_versions(env, gymnasiums)):
        ids = list(registered())
        later = [] if env in ids else _later_versions(env, ids)
    working = next((other for other in later if _can_make(other, inspect)), None)
    # If none works, a package is missing, and the error for an id that still exists says which.
    return working or (max(later, key=split_version) if later and env not in gymnasiums else env)


def _gymnasiums_own() -> Collection[str]:
    """The ids that come with Gymnasium. It keeps retired ones, with a function that only raises."""
    return [
        env
        for env, entry in gymnasium.registry.items()
        if getattr(entry.entry_point, "__module__", str(entry.entry_point)).startswith("gymnasium.")
    ]
