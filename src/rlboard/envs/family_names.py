"""Which third-party family an id belongs to, told without importing the family's package."""

import re

from gymnasium.envs.registration import registry

_MINIGRID = re.compile(r"(MiniGrid|BabyAI)-.+")
_HIGHWAY = re.compile(
    r"(exit|highway|intersection|lane-keeping|merge|parking|racetrack|random-road|roundabout|two-way|u-turn)"
    r"(-ActionRepeat|-fast|-generic|-large|-multi-agent|-oval|-parked)?(-v\d+)?"
)


def is_plain_minigrid(env_id: str) -> bool:
    """Whether a registered id is one of MiniGrid's tasks, as its package registers them."""
    entry = registry[env_id]
    is_the_packages = isinstance(entry.entry_point, str) and entry.entry_point.startswith("minigrid.")
    return bool(_MINIGRID.fullmatch(env_id)) and is_the_packages and not entry.additional_wrappers


def family_of(env_id: str) -> str | None:
    """The id's namespace, or `MiniGrid` or `highway` for those packages' ids, which have none.

    A user's own environment may have a name such as `parking-v0`, and then belongs to no family.
    """
    namespace, slash, _ = env_id.partition("/")
    if slash:
        return namespace
    if env_id in registry:
        return "MiniGrid" if is_plain_minigrid(env_id) else None
    if _MINIGRID.fullmatch(env_id):
        return "MiniGrid"
    return "highway" if _HIGHWAY.fullmatch(env_id) else None
