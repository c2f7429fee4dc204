"""Episodes: who plays one, how it is scored, and the statistics of the recent ones in training."""

import math
import statistics
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple, Protocol

from rlboard.errors import InvalidInput
from rlboard.spec.metrics import PLAYER_RETURN

RECENT_EPISODES = 100

Scorer = Callable[[Iterable[float]], float]
_SCORERS: dict[str, Scorer] = {"mean": statistics.fmean, "max": max, "min": min, "sum": sum}


class Player(Protocol):
    """What plays evaluation episodes: a `Policy`, an `Oracle` or a script."""

    def reset(self) -> None: ...

    def act(self, observation: Any, player: Any = None) -> Any: ...


class Episode(NamedTuple):
    """The result of one evaluation episode."""

    score: float
    length: int
    is_cut: bool
    """The environment had not ended it at the step limit, so `score` is only a part of its return."""


def scorer_of(env: Any) -> Scorer:
    """The function that combines the players' returns into one episode's score."""
    name = getattr(env, "metadata", {}).get("episode_score", "sum")
    if name not in _SCORERS:
        raise InvalidInput("env", f"its metadata's episode_score should be one of {', '.join(_SCORERS)}")
    return _SCORERS[name]


class EpisodeStats:
    """The scores and lengths of the last 100 training episodes, and whether they have solved the task."""

    STATE_FIELDS = ("_scores", "_lengths", "_players", "count", "solved")

    def __init__(self, threshold: float | None) -> None:
        self._threshold = threshold
        self._scores: deque[float] = deque(maxlen=RECENT_EPISODES)
        self._lengths: deque[int] = deque(maxlen=RECENT_EPISODES)
        self._players: defaultdict[str, deque[float]] = defaultdict(lambda: deque(maxlen=RECENT_EPISODES))
        self.count = 0
        self.solved = False
        """Whether 100 consecutive episodes have ever reached the threshold on average."""

    def add(self, score: float, length: int, players: Mapping[Any, float] | None = None) -> None:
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
        self.solved = False

    def longest(self) -> int:
        """The length of the longest recent episode, or 0 if none has ended."""
        return max(self._lengths, default=0)

    def metrics(self) -> dict[str, float]:
        if not self._scores:
            return {}
        return {
            "train_return": _mean(self._scores),
            "episode_length": _mean(self._lengths),
            "episodes": self.count,
            **{f"{PLAYER_RETURN}{player}": _mean(totals) for player, totals in self._players.items()},
        }


def _mean(values: deque[Any]) -> float:
    return float(sum(values) / len(values))
