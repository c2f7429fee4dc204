"""What a key of another tool's log means: a step, a return, or a label that tells runs apart."""

import re
from functools import lru_cache
from typing import Literal, NamedTuple

from rlboard.naming.conventions import CONVENTIONS, Unit

Label = Literal["seed", "run", "algorithm", "config", "env"]

_NORMALISATION = str.maketrans({" ": None, "_": None, "-": None, ".": "/"})
ROW = "row"
"""The choice of "each row's number" as the step."""


@lru_cache(maxsize=1 << 16)
def simple(name: str) -> str:
    """Normalise a name for comparison: letter case, spaces, hyphens and underscores do not matter."""
    return name.lower().translate(_NORMALISATION)


def _simple_set(names: str) -> frozenset[str]:
    return frozenset(map(simple, names.split()))


# Steps

_TOTALS = """env_steps env_step frame total_timesteps total_steps total_step total_env_steps environment_steps
    num_timesteps total_frames frames agent_steps global_steps cumulative_steps"""
_PLAIN_STEPS = "step steps timesteps timestep"
_EPISODES = "episode episodes ep episode_num episode_number episode_idx episode_index num_episodes i_episode"
_ITERATIONS = "training_iteration iteration iterations iter itr update updates epoch generation"
EPISODE_KEYS, ITERATION_KEYS, PLAIN_STEP_KEYS = map(_simple_set, (_EPISODES, _ITERATIONS, _PLAIN_STEPS))
WANDB_STEP = "_step"
_STEP_NAMES = [
    *(name for convention in CONVENTIONS for name in convention.steps),
    *f"{_TOTALS} {_PLAIN_STEPS} {_EPISODES} {_ITERATIONS}".split(),
]
_STEP_RANKS = {simple(name): rank for rank, name in reversed(list(enumerate(_STEP_NAMES)))}
_SECTION = re.compile(r"(train|training|time|charts|misc|stats|info|rollout|counters|eval)/")
TIME_KEYS = ("time", "timestamp", "walltime")


def _step_name(key: str) -> str | None:
    name = simple(key)
    if name not in _STEP_RANKS and (section := _SECTION.match(name)):
        name = name[section.end() :]
    return name if name in _STEP_RANKS else None


@lru_cache(maxsize=1 << 16)
def step_rank(key: str) -> float | None:
    """Rank a key as the step, lower being better. Returns None for a key that is not a step."""
    if key == WANDB_STEP:
        # This counts the calls of `wandb.log` unless the script gives it, so any other step is better.
        return _STEP_RANKS["episode"] - 0.25
    name = _step_name(key)
    return None if name is None else _STEP_RANKS[name] + (0 if name == simple(key) else 0.5)


def unit_of(step_key: str) -> Unit:
    """Return what a step key counts, going by its name."""
    name = _step_name(step_key)
    if name in EPISODE_KEYS:
        return "episodes"
    return "iterations" if name in ITERATION_KEYS or step_key == ROW else "steps"


# Returns

CANONICAL = (
    "train_return",
    "eval_return",
    "test_return",
    "episode_length",
    "oracle_return",
    "test_oracle_return",
)


class Meaning(NamedTuple):
    """The canonical metric that a key stands for, such as `train_return`."""

    canonical: str
    rank: tuple[int, ...]
    """The order of preference.

    Among a file's keys with this meaning, the one with the lowest rank is used.
    """


def _listed() -> dict[str, Meaning]:
    listed = {simple(name): Meaning(name, (0,)) for name in CANONICAL}
    for canonical in ("train_return", "eval_return", "episode_length"):
        for convention in CONVENTIONS:
            for name in getattr(convention, canonical):
                listed.setdefault(simple(name), Meaning(canonical, (1, len(listed))))
    lengths = ["episode_length", "episodic_length", "ep_length", "episode_len", "length"]
    listed |= {simple(name): Meaning("episode_length", (2, place)) for place, name in enumerate(lengths)}
    return listed | {"oraclereward": Meaning("oracle_return", (2,))}


_LISTED = _listed()
_EVENT_UNITS = {
    name: convention.event_unit
    for convention in CONVENTIONS
    for name in (*convention.train_return, *convention.eval_return)
}
# The words of which people make up a name for a return, longer ones before their beginnings.
_RETURN_WORDS = re.compile(
    r"(?P<held_out>evaluation|evaluator|eval|testing|test|validation|valid|val)"
    r"|(?P<section>training|train|rollout|charts|metrics|stats|performance|perf|results|data|actor|per|/)"
    r"|(?P<episode>returned(?=episode)|episodic|episodes?|ep|total|cumulative|cum|sum)"
    r"|(?P<mean>mean|average|avg)"
    r"|(?P<smoothed>moving|running|rolling|smoothed|last|\(?[1-9]0+\)?)"
    r"|(?P<returns>returns?)|(?P<reward>rewards?)|(?P<score>scores?)|(?P<short>ret|rew)"
)
_NOUNS = ("returns", "reward", "score", "short")


def _words_in(name: str) -> list[str]:
    """Return the kind of each word in the name, or [] if it has a word that names no return."""
    kinds, at = [], 0
    while at < len(name) <= 80:
        word = _RETURN_WORDS.match(name, at)
        if word is None or word.lastgroup is None:
            return []
        kinds.append(word.lastgroup)
        at = word.end()
    return kinds


def _guess_return(name: str, by_episode: bool) -> Meaning | None:
    """Recognise a return in names such as `average-episode-return`, `eval/score` and `total_reward`."""
    words = _words_in(name)
    nouns = [word for word in words if word in _NOUNS]
    if len(nouns) != 1:
        return None
    is_of_episodes = "episode" in words
    if nouns == ["short"] and not is_of_episodes and name != "rew":
        return None
    # A score may be anything's, unless more is said.
    if nouns == ["score"] and not (is_of_episodes or by_episode or {"mean", "held_out"} & set(words)):
        return None
    # A bare `reward` may be that of one step, so it comes after every name that is surely an episode's.
    signs = [is_of_episodes, nouns == ["returns"], "mean" in words]
    doubt = signs.index(True) if any(signs) else len(signs)
    rank = (2, "smoothed" in words, doubt, _NOUNS.index(nouns[0]), len(words))
    return Meaning("eval_return" if "held_out" in words else "train_return", rank)


@lru_cache(maxsize=1 << 16)
def meaning_of(key: str, by_episode: bool = False) -> Meaning | None:
    """Return the canonical metric that a key could stand for.

    `by_episode` says that the log counts episodes.
    """
    name = simple(key)
    return _LISTED.get(name) or _guess_return(name, by_episode)


def is_return(key: str) -> bool:
    """Whether the key may stand for `train_return` or `eval_return`."""
    meaning = meaning_of(key, by_episode=True)
    return meaning is not None and meaning.canonical in ("train_return", "eval_return")


def event_unit_of(return_key: str) -> Unit:
    """Return what the step counts when this return is in an event file.

    The spelling must match exactly, since other scripts log much the same names against steps.
    """
    return _EVENT_UNITS.get(return_key, "steps")


def is_known(key: str) -> bool:
    """Whether the key names a step or a return."""
    return step_rank(key) is not None or is_return(key)


def is_held_out(name: str) -> bool:
    """Whether the name of a file, a folder or a phase refers to evaluation, and not to training."""
    return bool(re.search(r"(?<!retri)eval|(?<![a-z])(test(ing)?|val|valid(ation)?)(?![a-z])", name.lower()))


# Labels

_LABEL_NAMES: dict[Label, str] = {
    "seed": "seed random_seed seed_id",
    "run": "run run_id run_name run_idx run_number trial trial_id rep replicate repeat repetition",
    "algorithm": "algorithm algo alg algorithm_name algo_name agent agent_name method",
    "config": "config configuration config_name variant experiment experiment_name exp_name condition model",
    "env": "env env_id env_name environment task task_name game scenario map map_name",
}
LABELS: dict[str, Label] = {
    name: label for label, names in _LABEL_NAMES.items() for name in _simple_set(names)
}
PHASE_KEYS = _simple_set("phase split mode type stage set")
METRIC_NAME_KEYS = _simple_set("metric metric_name key tag name variable")
WORKER_KEYS = _simple_set("worker worker_id rank actor actor_id env_idx env_index process pid eval_episode")
"""Columns that tell apart the rows of one run that have the same step."""
