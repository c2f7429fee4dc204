"""The scores of recent training episodes."""

import math
import statistics
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from rlboard.env_factory.properties import as_reward
from rlboard.errors import InvalidInput
from rlboard.spec.metrics import PLAYER_RETURN

RECENT_EPISODES = 100

Scorer = Callable[[Iterable[float]], float]
_SCORERS: dict[str, Scorer] = {"mean": statistics.fmean, "max": max, "min": min, "sum": sum}


def scorer_of(env: Any) -> Scorer:
    """How the players' returns make one episode's score."""
    name = getattr(env, "metadata", {}).get("episode_score", "sum")
    if name not in _SCORERS:
        raise InvalidInput("env", f"its metadata's episode_score should be one of {', '.join(_SCORERS)}")
    return _SCORERS[name]


def add_rewards(returns: dict[Any, float], rewards: Mapping[Any, Any], players: Iterable[Any]) -> None:
    """Adds one step's rewards to the players' returns, also those paid to a player who did not act."""
    for player in players:
        returns.setdefault(player, 0.0)
    for player, reward in rewards.items():
        if reward is not None and (paid := as_reward(reward)):
            returns[player] = returns.get(player, 0.0) + paid


def finished_players(
    env: Any, before: set[Any], terminated: Mapping[Any, Any], truncated: Mapping[Any, Any]
) -> set[Any]:
    """Those that an environment leaves in `agents`, though its last word on them is that they have ended."""
    return {
        player
        for player in env.agents
        if terminated.get(player)
        or truncated.get(player)
        or (player in before and player not in terminated and player not in truncated)
    }


class EpisodeStats:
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
        """For when the task has changed, so that no mean mixes the two."""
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
