"""`EpisodeStats` for a twin, whose kernels log the episodes that end and watch for the one that may solve."""

from itertools import repeat

from rlboard.spec.measures import InfoRules
from rlboard.trainer.envs.episodes import RECENT_EPISODES, EpisodeStats
from rlboard.trainer.envs.twins.copies import TwinCopies
from rlboard.trainer.kernels.twins import handle as at

_MARGIN = 1e-6
"""The kernel's sum has other rounding than Python's, so it asks a little early."""


class LoggedEpisodes(EpisodeStats):
    """Takes in a log of episodes at once, with the result that `add` would give for each in turn."""

    def __init__(self, copies: TwinCopies, threshold: float | None, info_rules: InfoRules) -> None:
        super().__init__(threshold, info_rules)
        self._copies = copies
        self.watch()

    def watch(self) -> None:
        """Give the kernels the present scores and threshold, and empty their log."""
        progress, recent = self._copies.progress, self._copies.recent
        progress[:] = 0
        if self._threshold is not None and not self.solved:
            progress[at.IS_WATCHING], progress[at.N_SCORES] = True, len(self._scores)
            recent[: len(self._scores)] = self._scores
            recent[-1] = RECENT_EPISODES * (self._threshold - _MARGIN * max(1, abs(self._threshold)))

    def forget_scores(self) -> None:
        super().forget_scores()
        self.watch()

    def collect(self) -> None:
        progress, names = self._copies.progress, self._copies.twin.players
        logged, below = int(progress[at.N_LOGGED]), int(progress[at.N_BELOW_THRESHOLD])
        progress[at.N_LOGGED] = progress[at.N_BELOW_THRESHOLD] = 0
        if below:
            lengths, *returns = self._copies.log[max(0, below - RECENT_EPISODES) : below].T.tolist()
            self._lengths.extend(map(int, lengths))
            self._scores.extend(map(max, *returns) if names else returns[0])
            self._infos.extend(repeat({}, len(lengths)))
            for name, totals in zip(names, returns, strict=False):
                self._players[name].extend(totals)
            self.count += below
        if logged > below:
            for length, *totals in self._copies.log[below:logged].tolist():
                self.add(max(totals), int(length), dict(zip(names, totals, strict=False)))
            progress[at.IS_WATCHING] = not self.solved
