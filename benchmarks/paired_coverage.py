"""How often the 95% interval of a difference from a baseline covers the true one, on simulated episodes.

Scores are normal, on 100 episodes, and each cell is simulated 4,000 times. The luck is in the seeds, in the
episodes or in both. Intervals over the seeds alone and over the episodes alone are shown for comparison.
"""

import numpy as np

from rlboard.stats.confidence_intervals import Sample, mean_interval
from rlboard.stats.paired import PairedDifference

TRIALS, EPISODES = 4000, 100
SPREADS = {"seeds": (1, 0, 1), "episodes": (0, 1, 1), "both": (0.2, 1, 1)}
"""The standard deviations of a seed's effect, of an episode's, and of the noise in one cell."""


def covers(interval: tuple[float, float] | None) -> bool:
    return interval is not None and interval[0] <= 0 <= interval[1]


def main() -> None:
    random = np.random.default_rng(0)
    print("luck in    seeds  paired  seeds only  episodes only")
    for name, spreads in SPREADS.items():
        for seeds in (2, 3, 5, 10):
            covered = np.zeros(3)
            for _ in range(TRIALS):
                table = np.zeros((seeds, EPISODES))
                for spread, shape in zip(spreads, ((seeds, 1), (1, EPISODES), table.shape), strict=True):
                    table += random.normal(0, spread, shape)
                simpler = (mean_interval(Sample.of(table.mean(axis=axis).tolist())) for axis in (1, 0))
                covered += [covers(PairedDifference.of(table).interval()), *map(covers, simpler)]
            paired, by_seed, by_episode = covered / TRIALS
            print(f"{name:10} {seeds:5}  {paired:6.1%}  {by_seed:10.1%}  {by_episode:13.1%}")


if __name__ == "__main__":
    main()
