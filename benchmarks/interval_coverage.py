"""How often the leaderboard's 95% interval holds the true mean, beside 1.96 standard errors.

It draws 20,000 seeded samples of normal scores for each number of seeds.
"""

import numpy as np

from rlboard.stats.confidence_intervals import Sample, mean_interval

SAMPLES = 20_000


def main() -> None:
    print("| seeds | rlboard | 1.96 standard errors |\n|---|---|---|")
    for seeds in (3, 5, 10):
        scores = np.random.default_rng(seeds).normal(0, 1, (SAMPLES, seeds))
        intervals = [mean_interval(Sample.of(sample)) for sample in scores.tolist()]
        ours = np.mean([low <= 0 <= high for low, high in intervals])
        usual = np.mean(abs(scores.mean(axis=1)) <= 1.96 * scores.std(axis=1, ddof=1) / seeds**0.5)
        print(f"| {seeds} | {ours:.1%} | {usual:.1%} |")


if __name__ == "__main__":
    main()
