"""Replaying a study's looks: filling in failed seeds, testing every pair, and dropping the losers."""

from collections.abc import Iterator
from itertools import combinations
from typing import NamedTuple

import numpy as np

from rlboard.stats.confidence_intervals import Sample, mean_interval
from rlboard.study import sentences
from rlboard.study.decision import Drop, Look, Pair, Standing, StudyOutcome
from rlboard.study.design import Design
from rlboard.study.entrants import Entrant, Episodes
from rlboard.study.pairs import Side, compare


class Judged(NamedTuple):
    """A look, what it found, and the seeds of those that it left."""

    look: Look
    outcome: StudyOutcome
    sides: list[Side]


class _Worst(NamedTuple):
    """What a failed seed counts as. Both are None until some run has a score."""

    score: float | None
    episodes: Episodes | None
    """Those of the run with the worst test. Only a study with a baseline has them."""


def seeds_needed(entrant: Entrant, seeds: int) -> int:
    """How many runs a variant needs for the look at this many seeds."""
    return 1 if entrant.is_baseline else seeds


def _worst(entrants: list[Entrant], judged: dict[str, int], sign: int) -> _Worst:
    scores = [score for one in entrants for score in one.scores[: judged[one.name]] if score is not None]
    score = (min if sign > 0 else max)(scores, default=None)
    if not any(one.is_baseline for one in entrants):
        return _Worst(score, None)
    rows = [row for one in entrants for row in one.episodes[: judged[one.name]] if row is not None]
    return _Worst(score, min(rows, key=lambda row: sign * float(row.mean()), default=None))


def _side(entrant: Entrant, seeds: int, worst: _Worst) -> Side | None:
    """None for a variant that has no score of its own."""
    scores = entrant.scores[:seeds]
    if worst.score is None or scores.count(None) == seeds:
        return None
    filled = [worst.score if score is None else score for score in scores]
    sample = Sample.of(filled)
    if worst.episodes is None:
        return Side(entrant, filled, sample, None)
    rows = [worst.episodes if row is None else row for row in entrant.episodes[:seeds]]
    return Side(entrant, filled, sample, np.array(np.broadcast_arrays(*rows)))


def _standing(entrant: Entrant, seeds: int, side: Side | None, level: float) -> Standing:
    mean, interval = None, None
    if side:
        sample = side.sample
        if entrant.is_baseline and side.table is not None:
            sample = Sample.of(side.table[0].tolist())
        mean, interval = sample.mean, mean_interval(sample, level)
    low, high = interval or (None, None)
    failed = entrant.scores[:seeds].count(None)
    return Standing(entrant.name, seeds, failed, mean, low, high, entrant.is_baseline)


def _has_failed(entrant: Entrant, seeds: int, batch: int) -> bool:
    """Whether the last `batch` of these seeds all failed."""
    return all(score is None for score in entrant.scores[:seeds][-batch:])


def _behind(name: str, beaten: dict[str, set[str]]) -> set[str]:
    """Those that a variant beats, those that they beat, and so on."""
    found: set[str] = set()
    waiting = [name]
    while waiting:
        new = beaten[waiting.pop()] - found
        found |= new
        waiting.extend(new)
    return found


def _losses(sides: list[Side], pairs: list[Pair], sign: int) -> dict[str, Pair]:
    """For each variant to drop, the test that it lost to the best of those that beat it.

    Scores put variants in one order, so the best is never dropped. But a baseline is tested on episodes,
    which may order them otherwise. Wins that form a circle count for nothing, so somebody always stays.
    """
    wins = [(pair.ahead, pair.b if pair.ahead == pair.a else pair.a, pair) for pair in pairs if pair.ahead]
    means = {side.entrant.name: sign * side.sample.mean for side in sides}
    beaten: dict[str, set[str]] = {name: set() for name in means}
    for winner, loser, _ in wins:
        beaten[winner].add(loser)
    behind = {loser: _behind(loser, beaten) for loser in {loser for _, loser, _ in wins}}
    losses: dict[str, Pair] = {}
    for winner, loser, pair in sorted(wins, key=lambda win: -means[win[0]]):
        if winner not in behind[loser]:
            losses.setdefault(loser, pair)
    return losses


def _outcome(left: list[Side], pairs: list[Pair], is_last: bool) -> StudyOutcome:
    if len(left) < 2:
        return "winner" if left else "undecided"
    names = {side.entrant.name for side in left}
    if all(pair.equivalent for pair in pairs if pair.a in names and pair.b in names):
        return "equivalent"
    # Baselines get no more runs, so another look at them alone would see the same.
    return "undecided" if is_last or all(side.entrant.is_baseline for side in left) else "continue"


def replay(entrants: list[Entrant], design: Design) -> Iterator[Judged]:
    """Each look for which every live variant has its seeds, until one of them ends the study."""
    level, live = design.level(len(entrants)), entrants
    judged: dict[str, int] = {}
    for number, seeds in enumerate(design.schedule, 1):
        if any(len(one.scores) < seeds_needed(one, seeds) for one in live):
            return
        judged |= {one.name: seeds_needed(one, seeds) for one in live}
        worst = _worst(entrants, judged, design.sign)
        sides = {one.name: _side(one, judged[one.name], worst) for one in live}
        # A short last batch is filled up from the one before, so that a single crash drops nobody.
        batch = design.min_seeds if number == 1 else design.batch
        failed = {one.name for one in live if _has_failed(one, seeds, batch)}
        rivals = [side for name, side in sides.items() if side and name not in failed]
        pairs = [compare(a, b, design, level) for a, b in combinations(rivals, 2)]
        losses = _losses(rivals, pairs, design.sign)

        dropped = []
        for one in live:
            name, runs = one.name, judged[one.name]
            if name in failed:
                text = sentences.failed(name, runs, batch, one.is_baseline)
                dropped.append(Drop(name, number, runs, "failed", None, text))
            elif loss := losses.get(name):
                text = sentences.beaten(name, seeds, loss, level)
                dropped.append(Drop(name, number, runs, "beaten", loss.ahead, text))

        standings = [_standing(one, judged[one.name], sides[one.name], level) for one in live]
        left = [side for side in rivals if side.entrant.name not in losses]
        live = [side.entrant for side in left]
        look = Look(number, seeds, standings, pairs, dropped, [one.name for one in live], worst.score)
        outcome = _outcome(left, pairs, is_last=seeds == design.max_seeds)
        yield Judged(look, outcome, left)
        if outcome != "continue":
            return
