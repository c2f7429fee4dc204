"""How often `rlboard.decide` errs, and how many runs it takes, on seeded simulations and on real seeds.

The real scores are not in this repository. Their rows come from `--scale 0.5 --scores FILE...`, with scores
rounded to whole numbers. HalfCheetah has 192 seeds of SAC and 193 of TD3, by Colas, Sigaud and Oudeyer
(`ccolas/rl_stats` on GitHub). Hopper has 20 seeds each of PPO and SAC, by Mathieu et al.
(`TimotheeMathieu/Adaptive_stopping_MC_RL`).

The batch is 5 and the most seeds 30, unless a table says otherwise. A lead is in standard deviations. Two
equal variants get 20,000 studies for each shape, a standard error of 0.15 points. Other designs get 5,000, a
rare failure 2,000, a baseline 1,000, and the best of eight 800. The fixed design is the smallest that names
the leader as often, with one look at 5% shared among the rivals. It takes three to five minutes.
"""

import argparse
from bisect import bisect_left
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rlboard import decide
from rlboard.study.decision import Decision

Table = NDArray[np.float64]
Shape = Callable[[np.random.Generator, tuple[int, ...]], Table]
"""Draws scores with a standard deviation of 1."""

MAX_SEEDS = 30
EPISODES = 20


def resampled(scores: Table) -> Shape:
    return lambda random, size: random.choice(scores / scores.std(), size)


def two_peaks(share: float, width: float) -> Shape:
    """A run learns with this chance. `width` is a peak's standard deviation, over the gap between them."""
    spread = np.sqrt(share * (1 - share) + width**2)
    return lambda random, size: ((random.random(size) < share) + random.normal(0, width, size)) / spread


SHAPES: dict[str, Shape] = {
    "normal": lambda random, size: random.normal(size=size),
    "skewed": lambda random, size: random.exponential(size=size),
    "very skewed": lambda random, size: random.lognormal(size=size) / np.sqrt((np.e - 1) * np.e),
    "two peaks, even": two_peaks(0.5, 0.15),
    "two peaks, 70 to 30": two_peaks(0.7, 0.05),
    "capped": lambda random, size: np.minimum(random.normal(size=size), 0) / np.sqrt(0.5 - 0.5 / np.pi),
    "three values": resampled(np.arange(3.0)),
}


def draw(shape: Shape, studies: int, variants: int, lead: float = 0, seeds: int = MAX_SEEDS) -> Table:
    """Every seed that each study could ask for. Variant "0" leads by this many standard deviations."""
    scores = shape(np.random.default_rng([variants, round(100 * lead)]), (studies, variants, seeds))
    scores[:, 0] += lead
    return scores


def run(scores: Table, **options: Any) -> list[Decision]:
    return [decide({str(i): row for i, row in enumerate(study)}, **options) for study in scores]


def winners(decisions: list[Decision], name: str | None = None) -> float:
    """The share of studies with this winner, or with any."""
    return float(np.mean([one.winner == name if name else one.outcome == "winner" for one in decisions]))


def leader_dropped(decisions: list[Decision]) -> float:
    return float(np.mean(["0" not in one.remaining for one in decisions]))


def runs(decisions: list[Decision]) -> float:
    """The mean number of runs that were judged."""
    seeds = [{one.name: one.seeds for look in each.looks for one in look.variants} for each in decisions]
    return float(np.mean([sum(used.values()) for used in seeds]))


def row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def heading(title: str, *columns: str) -> None:
    print(f"\n{title}\n")
    row(*columns)
    print("|---" * len(columns) + "|")


def two(shapes: dict[str, Shape], scale: float) -> None:
    columns = ("a winner between equals", "1 sd is found", "seeds a side", "2 sd are found", "seeds a side")
    heading("Two variants", "scores", *columns)
    for name, shape in shapes.items():
        cells = [f"{winners(run(draw(shape, round(20_000 * scale), 2))):.1%}"]
        for lead, studies in ((1, 4000), (2, 1000)):
            decisions = run(draw(shape, round(studies * scale), 2, lead))
            cells += [f"{winners(decisions, '0'):.1%}", f"{runs(decisions) / 2:.1f}"]
        row(name, *cells)


def fixed_design(scores: Table, power: float) -> int:
    """The fewest seeds of each with which a single look names the leader at least this often."""

    def is_enough(seeds: int) -> bool:
        return winners(run(scores[..., :seeds], batch=seeds, max_seeds=seeds), "0") >= power

    return bisect_left(range(scores.shape[-1]), True, lo=MAX_SEEDS // 2, key=is_enough)


def eight(shapes: dict[str, Shape], scale: float) -> None:
    columns = ("dropped, lead 0", "dropped, lead 0.1", "wins, lead 1.5", "runs", "fixed design", "share")
    heading("The best of eight", "scores", *columns)
    studies = round(800 * scale)
    for name, shape in shapes.items():
        dropped = [f"{leader_dropped(run(draw(shape, studies, 8, lead))):.1%}" for lead in (0, 0.1)]
        scores = draw(shape, studies, 8, 1.5, seeds=MAX_SEEDS + 16)
        decisions = run(scores[..., :MAX_SEEDS])
        power, used = winners(decisions, "0"), runs(decisions)
        fixed = 8 * fixed_design(scores, power)
        row(name, *dropped, f"{power:.1%}", f"{used:.0f}", fixed, f"{used / fixed:.0%}")


def rare_failure(shapes: dict[str, Shape], scale: float) -> None:
    """A steady 450 against a rival with 490 and a 20% chance of 20, whose mean is 396."""
    columns = ("the steady one loses", "it wins", "seeds a side for 1 sd", "for 2 sd")
    heading("A rare failure", "min_seeds", *columns)
    random, studies = np.random.default_rng(0), round(2000 * scale)
    scores = random.normal(0, 10, (studies, 2, MAX_SEEDS))
    scores[:, 0] += 450
    scores[:, 1] += np.where(random.random((studies, MAX_SEEDS)) < 0.2, 20, 490)
    for least in (5, 10, 15, 20):
        decisions = run(scores, min_seeds=least)
        costs = [runs(run(draw(SHAPES["normal"], studies, 2, lead), min_seeds=least)) / 2 for lead in (1, 2)]
        shares = [f"{winners(decisions, name):.1%}" for name in ("1", "0")]
        row(least, *shares, *(f"{cost:.1f}" for cost in costs))


def batches(shapes: dict[str, Shape], scale: float) -> None:
    names = ("normal", "two peaks, even")
    heading("A winner between equals, in other designs", "batch", "max_seeds", *names)
    for batch, most in ((2, 10), (3, 15), (4, 20), (5, 5), (5, 12), (10, 30)):
        drawn = [draw(SHAPES[name], round(5000 * scale), 2, seeds=most) for name in names]
        row(batch, most, *(f"{winners(run(each, batch=batch, max_seeds=most)):.1%}" for each in drawn))


def baseline(shapes: dict[str, Shape], scale: float) -> None:
    """The variant's true mean is the baseline's. Seeds, episodes and single cells each add luck."""
    heading(
        "A winner between a variant and a baseline with the same mean", "seeds' scores", "5 first", "10 first"
    )
    for name in ("normal", "skewed", "two peaks, even"):
        random, studies = np.random.default_rng(0), round(1000 * scale)
        by_seed = SHAPES[name](random, (studies, MAX_SEEDS, 1))
        by_episode = random.normal(size=(studies, 1, EPISODES))
        tables = by_seed - by_seed.mean() + by_episode + random.normal(size=(studies, MAX_SEEDS, EPISODES))
        fixed = {"rule": np.zeros(EPISODES)}
        found = [
            [
                decide({"0": one.mean(axis=1)}, min_seeds=least, baselines=fixed, episodes={"0": one})
                for one in tables
            ]
            for least in (5, 10)
        ]
        row(name, *(f"{winners(decisions):.1%}" for decisions in found))


PARTS = {"two": two, "eight": eight, "failure": rare_failure, "batches": batches, "baseline": baseline}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=PARTS, help="the tables to make")
    parser.add_argument("--scale", type=float, default=1, help="multiplies the numbers of studies")
    parser.add_argument(
        "--scores", nargs="+", type=Path, help="files of real scores, one a line, to resample"
    )
    options = parser.parse_args()
    real = {path.stem: resampled(np.loadtxt(path)) for path in options.scores or []}
    for part in options.only or (("two", "eight") if real else PARTS):
        PARTS[part](real or SHAPES, options.scale)


if __name__ == "__main__":
    main()
