"""Episodes: who plays one, how it is scored, and the statistics of the recent ones in training."""

import math
import statistics
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Mapping
from copy import deepcopy
from functools import partial
from typing import Any, NamedTuple, Protocol

from rlboard.errors import InvalidInput
from rlboard.spec.measures import InfoRules, as_metrics
from rlboard.spec.metrics import PLAYER_RETURN
from rlboard.trainer.envs.info_values import InfoKeys, Values, mean_by_key

RECENT_EPISODES = 100

Scorer = Callable[[Iterable[float]], float]
_SCORERS: dict[str, Scorer] = {"mean": statistics.fmean, "max": max, "min": min, "sum": sum}


class Player(Protocol):
    """What plays evaluation episodes: a `Policy`, an `Oracle` or a script.

    One that has a true attribute `masked` also gets each step's action mask, as the keyword `mask` of `act`.
    """

    def reset(self) -> None: ...

    def act(self, observation: Any, player: Any = None) -> Any: ...


def choose_action(player: Any, observation: Any, side: Any = None, mask: Any = None) -> Any:
    """Ask a `Player` for its action. It gets the mask only if it is `masked`."""
    if mask is not None and getattr(player, "masked", False):
        return player.act(observation, side, mask=mask)
    return player.act(observation) if side is None else player.act(observation, side)


class Episode(NamedTuple):
    """The result of one evaluation episode."""

    score: float
    length: int
    is_cut: bool
    """The environment had not ended it at the step limit, so `score` is only a part of its return."""
    info: Mapping[str, float] = {}
    """Its value for each key of `info` that gave a number. With several players, the mean of theirs."""


class Step(NamedTuple):
    """One step of an evaluation episode, in the environment's own values, which it may later overwrite."""

    observation: Any
    """What the action was chosen on."""
    action: Any
    reward: float
    info: Mapping[str, Any]
    player: Any = None


OnStep = Callable[[Step], None]


def reset_for_play(env: Any, seed: int, options: dict[str, Any] | None) -> Any:
    """Reset for an evaluation episode. The environment gets a copy of the options, which it may change."""
    return env.reset(seed=seed) if options is None else env.reset(seed=seed, options=deepcopy(options))


def scorer_of(env: Any) -> Scorer:
    """The function that combines the players' returns into one episode's score."""
    name = getattr(env, "metadata", {}).get("episode_score", "sum")
    if name not in _SCORERS:
        raise InvalidInput("env", f"its metadata's episode_score should be one of {', '.join(_SCORERS)}")
    return _SCORERS[name]


class EpisodeStats:
    """The scores and lengths of the last 100 training episodes, and whether they have solved the task."""

    LATER_FIELDS = ("_infos", "info_keys")
    STATE_FIELDS = ("_scores", "_lengths", "_players", "count", "solved", *LATER_FIELDS)

    def __init__(self, threshold: float | None, info_rules: InfoRules | None = None) -> None:
        self.info_keys = InfoKeys(info_rules or {})
        self._infos: deque[Values] = deque(maxlen=RECENT_EPISODES)
        self._threshold = threshold
        self._scores: deque[float] = deque(maxlen=RECENT_EPISODES)
        self._lengths: deque[int] = deque(maxlen=RECENT_EPISODES)
        self._players: defaultdict[str, deque[float]] = defaultdict(partial(deque, maxlen=RECENT_EPISODES))
        self.count = 0
        self.solved = False
        """Whether 100 consecutive episodes have ever reached the threshold on average."""

    def add(
        self,
        score: float,
        length: int,
        players: Mapping[Any, float] | None = None,
        info: Values | None = None,
    ) -> None:
        """Record an episode that has ended. `info` is what its `InfoTally` gave."""
        self._infos.append(self.info_keys.admit(info) if info else {})
        self._scores.append(score)
        self._lengths.append(length)
        for player, total in (players or {}).items():
            self._players[str(player)].append(total)
        self.count += 1
        if self._threshold is not None and not self.solved and len(self._scores) >= RECENT_EPISODES:
            mean = _mean(self._scores)
            self.solved = mean >= self._threshold or math.isclose(mean, self._threshold)

    def forget_scores(self) -> None:
        """Drop the scores because the task has changed, so that no mean mixes the two tasks."""
        self._scores.clear()
        self._players.clear()
        self._infos.clear()
        self.solved = False

    def longest(self) -> int:
        """The length of the longest recent episode, or 0 if none has ended."""
        return max(self._lengths, default=0)

    def metrics(self) -> dict[str, float]:
        if not self._scores:
            return {}
        keys = self.info_keys
        means = mean_by_key(map(keys.measures, self._infos)) if keys.seen else {}
        return {
            "train_return": _mean(self._scores),
            "episode_length": _mean(self._lengths),
            "episodes": self.count,
            **as_metrics("train", means),
            **{f"{PLAYER_RETURN}{player}": _mean(totals) for player, totals in self._players.items()},
        }


def _mean(values: deque[Any]) -> float:
    return float(sum(values) / len(values))
