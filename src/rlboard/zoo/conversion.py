"""`convert`: the spec that means what one of the Zoo's entries means, and what it could not honour."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from pydantic import ConfigDict, Field

from rlboard.errors import InvalidInput
from rlboard.spec.resolve import Inspector
from rlboard.spec.validation import Checked, quote, unknown
from rlboard.zoo.checking import SizeCheck, make_acceptable
from rlboard.zoo.defaults import SB3_ALGORITHMS, ZOO_ALGORITHMS
from rlboard.zoo.draft import Draft, Remark
from rlboard.zoo.environments import choose_heading, env_of, set_env
from rlboard.zoo.reading import Entry, read_entries
from rlboard.zoo.settings import take_settings
from rlboard.zoo.wrappers import take_wrappers

_MOST_SETTINGS = 200
_OLD_HER_KEYS = ("n_sampled_goal", "goal_selection_strategy", "online_sampling", "max_episode_length")
_WRAPPER_KEYS = ("env_wrapper", "vec_env_wrapper", "frame_stack")
_EXAMPLE: dict[str, Any] = {
    "zoo": "CartPole-v1:\n  n_timesteps: 100000\n  learning_rate: lin_0.001\n",
    "algorithm": "ppo",
}


class ZooRequest(Checked):
    """A request for the spec of one of the Zoo's entries."""

    model_config = ConfigDict(json_schema_extra={"examples": [_EXAMPLE]})

    zoo: str
    """YAML: one of the Zoo's files, one entry with or without its heading, or an agent's `config.yml`."""
    algorithm: str = Field(max_length=200)
    """The algorithm that the entry is for, as the Zoo names it."""
    env: str | None = Field(None, min_length=1, max_length=200)
    """The environment. It may be left out if there is one entry, whose heading names it."""


@dataclass(frozen=True)
class ZooSpec:
    """The spec for one of the Zoo's entries."""

    spec: dict[str, Any]
    entry: str | None
    """The heading of the entry that was used."""
    unhonoured: list[Remark]
    """The settings in which the spec does not mean what the entry does."""
    notes: list[Remark]
    """What else to know, such as that another version of the environment is used."""


def convert(
    request: ZooRequest, inspect: Inspector, registered: Callable[[], Iterable[str]], check_size: SizeCheck
) -> ZooSpec:
    """Make the spec, and check it as a submission would be checked.

    `inspect` makes environments, under the trust policy of whoever asks. `registered` lists their ids.
    """
    algorithm = request.algorithm.lower()
    if algorithm not in ZOO_ALGORITHMS:
        raise InvalidInput("algorithm", unknown("algorithm of the Zoo's", request.algorithm, ZOO_ALGORITHMS))
    entries = read_entries(request.zoo)
    env = request.env or env_of(entries)
    draft = Draft()
    heading = choose_heading(entries, env, draft)
    entry = dict(entries[heading])
    if len(entry) > _MOST_SETTINGS:
        raise InvalidInput("zoo", f"the entry has {len(entry):,} settings, and the limit is {_MOST_SETTINGS}")
    algorithm = _take_algorithm(entry, algorithm)

    set_env(draft, env, inspect, registered)
    draft.fields["algorithm"] = algorithm.removesuffix("_lstm")
    wrappers = {key: entry.pop(key) for key in _WRAPPER_KEYS if key in entry}
    take_settings(entry, algorithm, draft)
    take_wrappers(wrappers, draft)
    make_acceptable(draft, inspect, check_size)
    return ZooSpec(draft.spec(), heading, draft.unhonoured, draft.notes)


def _take_algorithm(entry: Entry, asked: str) -> str:
    """The Zoo's name for the entry's algorithm. An entry of the old `her.yml` is rewritten as today's are."""
    if asked == "ppo" and "Lstm" in str(entry.get("policy")):
        return "ppo_lstm"
    if "model_class" not in entry and asked != "her":
        return asked
    named = entry.pop("model_class", None)
    off_policy = [name for name, sb3 in SB3_ALGORITHMS.items() if "buffer_size" in sb3.arguments]
    if named not in off_policy:
        raise InvalidInput("zoo", f"model_class should be one of {', '.join(off_policy)}, got {quote(named)}")
    if asked not in ("her", named):
        raise InvalidInput("algorithm", f"is {asked}, but the entry's model_class is {named}")
    entry.setdefault("replay_buffer_class", "HerReplayBuffer")
    if "replay_buffer_kwargs" not in entry:
        entry["replay_buffer_kwargs"] = {key: entry.pop(key) for key in _OLD_HER_KEYS if key in entry}
    return str(named)
