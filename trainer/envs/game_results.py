"""Who won a turn-based game, as values of its episode. They are reported as keys of `info` are."""

from collections.abc import Iterable, Mapping
from typing import Any

from rlboard.spec.measures import SUCCESS_KEY, InfoRules
from rlboard.spec.metrics import GAME_RESULTS, is_game_result
from rlboard.trainer.envs.episodes import EpisodeStats
from rlboard.trainer.envs.info_values import Values, mean_by_key


def result_of(returns: Mapping[Any, float], player: Any) -> str:
    """A game is drawn if all have the same return. Otherwise those with the highest have won."""
    highest = max(returns.values())
    if highest == min(returns.values()):
        return "drawn"
    return "won" if returns[player] == highest else "lost"


def results_against_opponent(returns: Mapping[Any, float], side: Any) -> Values:
    """The result of the side that was scored. The keys that name it give means over its games alone."""
    if len(returns) < 2:
        return {}
    shares = {result: float(result == result_of(returns, side)) for result in GAME_RESULTS}
    of_side = {f"{key}/{side}": value for key, value in (shares | {"return": returns[side]}).items()}
    return {SUCCESS_KEY: shares["won"], **shares, **of_side}


def mean_results(games: Iterable[Mapping[str, float]]) -> Values:
    """The shares won, drawn and lost, and then each side's, from the values of some games."""
    means = {key: mean for key, mean in mean_by_key(games).items() if is_game_result(key)}
    return dict(sorted(means.items(), key=lambda item: item[0].partition("/")[2]))


def results_of_self_play(returns: Mapping[Any, float]) -> Values:
    """Whether the game was drawn, and whether each side won."""
    if len(returns) < 2:
        return {}
    results = {player: result_of(returns, player) for player in returns}
    wins = {f"won/{player}": float(result == "won") for player, result in results.items()}
    return {"drawn": float("drawn" in results.values()), **wins}


class GameStats(EpisodeStats):
    """The statistics of self-play, in which one side's win is another's loss.

    So there is no success rate, and no `train_return` unless the game says how to score all players together.
    """

    def __init__(self, threshold: float | None, info_rules: InfoRules, has_score: bool) -> None:
        super().__init__(threshold if has_score else None, info_rules)
        self._left_out = {"train_success_rate"} if has_score else {"train_success_rate", "train_return"}

    def metrics(self) -> dict[str, float]:
        return {key: value for key, value in super().metrics().items() if key not in self._left_out}
