"""A study's verdict, its drops and its cautions, in plain sentences."""

import math
from collections.abc import Sequence

from rlboard.study.decision import Look, Pair, Standing
from rlboard.study.design import MOST_SEEDS, Design
from rlboard.wording import count, number

_MOST_NAMED = 5
_FEWEST_SAFE_SEEDS = 5


def _names(names: Sequence[str]) -> str:
    """Write "a", "a and b", or "a, b and c". A long list ends in how many more there are."""
    if len(names) > _MOST_NAMED:
        names = [*names[: _MOST_NAMED - 1], f"{len(names) - _MOST_NAMED + 1:,} more"]
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


def confidence(level: float) -> str:
    """Write 0.05 as "95%", and 0.0142 as "98.6%"."""
    decimals = max(1, -math.floor(math.log10(100 * level)))
    return f"{100 * (1 - level):.{decimals}f}".removesuffix(".0") + "%"


def _lead(pair: Pair, level: float) -> str:
    """The size of a difference and its interval, for the side that is ahead."""
    size = number(abs(pair.difference)) + (" on the test episodes" if pair.test == "paired" else "")
    if pair.low is None or pair.high is None:
        return f"{size} (with no variation)"
    low, high = (pair.low, pair.high) if pair.difference >= 0 else (-pair.high, -pair.low)
    return f"{size} ({confidence(level)} interval {number(low)} to {number(high)})"


def _left(look: Look) -> list[Standing]:
    return [one for one in look.variants if one.name in look.remaining]


def _after(look: Look) -> str:
    if all(one.baseline for one in look.variants):
        return "On the test episodes"
    return f"After {count(look.seeds, 'seed')}"


def failed(name: str, seeds: int, batch: int, is_baseline: bool) -> str:
    if is_baseline:
        return f"The baseline {name} failed, so it was dropped."
    return f"After {count(seeds, 'seed')}, {name} was dropped, since a whole batch of {batch:,} failed."


def beaten(name: str, seeds: int, loss: Pair, level: float) -> str:
    lead = _lead(loss, level)
    return f"After {count(seeds, 'seed')}, {name} was dropped, since {loss.ahead} beats it by {lead}."


def waiting(looks: list[Look], remaining: list[str], next_seeds: int) -> str:
    if not looks:
        return f"There is no verdict yet: the first look is at {next_seeds:,} seeds of each variant."
    still = f"{_names(remaining)} are too close to call"
    return f"{_after(looks[-1])}, {still}, so the study goes on to {next_seeds:,} seeds of each."


def winner(looks: list[Look], level: float) -> str:
    last = looks[-1]
    [name] = last.remaining
    start = f"{_after(last)}, {name} is the winner"
    drops = [drop for look in looks for drop in look.dropped]
    losers = [drop.name for drop in last.dropped if drop.by == name]
    if not losers:
        crashed = [drop.name for drop in last.dropped if drop.reason == "failed"]
        return f"{start}, as the only variant left" + (f" once {_names(crashed)} failed." if crashed else ".")
    wins = [pair for pair in last.pairs if pair.ahead == name]
    closest = min(wins, key=lambda pair: abs(pair.difference))
    rival = closest.b if closest.a == name else closest.a
    if len(drops) == 1:
        return f"{start}: it beats {rival} by {_lead(closest, level)}."
    lead = _lead(closest, level)
    return f"{start} of {len(drops) + 1:,} variants: it beats the runner-up, {rival}, by {lead}."


def equivalent(look: Look, design: Design) -> str:
    start, left = f"{_after(look)}, {_names(look.remaining)} are equivalent", _left(look)
    pairs = [pair for pair in look.pairs if pair.a in look.remaining and pair.b in look.remaining]
    if design.margin is not None and any(pair.low is not None or pair.difference for pair in pairs):
        return f"{start}: they differ by less than the margin of {design.margin:g}."
    if any(one.low is not None for one in left):
        return f"{start}: they score the same on every test episode."
    seeds = "every seed that finished" if any(one.failed for one in left) else "every seed"
    return f"{start}: {seeds} scored {number(left[0].mean)}."


def undecided(look: Look, design: Design, to_settle: int | None, needs_episodes: bool) -> str:
    if not look.remaining:
        return (
            f"{_after(look)}, there is no winner, since {_names([one.name for one in look.dropped])} failed."
        )
    if to_settle is not None:
        advice = f"about {to_settle:,} fresh seeds of each would probably settle it"
    elif needs_episodes:
        advice = "settling it would take more test episodes, not more seeds"
    else:
        advice = f"even {MOST_SEEDS:,} seeds of each would probably not settle it"
        advice += " without a margin" if design.margin is None else ""
    return f"{_after(look)}, {_names(look.remaining)} are too close to call, and {advice}."


def cautions(looks: list[Look], missed_failure_rate: float | None, is_over: bool) -> list[str]:
    found = []
    last = looks[-1]
    for one in last.variants:
        if one.failed and one.mean is not None:
            verb = "counts" if one.failed == 1 else "count"
            found.append(
                f"Of {one.seeds:,} seeds of {one.name}, {one.failed:,} failed and {verb} as the worst score, "
                f"{number(last.failure_score)}."
            )
    if missed_failure_rate is not None and is_over:
        found.append(
            f"With {last.seeds:,} seeds, a failure that strikes up to {100 * missed_failure_rate:.2g}% "
            "of runs could have been missed."
        )
    found += [
        f"The interval between {pair.a} and {pair.b} leaves out 0, but on so few seeds a permutation test "
        "must agree, and it does not."
        for pair in last.pairs
        if pair.doubted and pair.a in last.remaining and pair.b in last.remaining
    ]
    if any(look.seeds < _FEWEST_SAFE_SEEDS and drop.by for look in looks for drop in look.dropped):
        found.append(
            f"A variant was dropped on fewer than {_FEWEST_SAFE_SEEDS} seeds. If runs either learn or "
            "do not, so few can differ by luck more often than 5% of the time."
        )
    return found
