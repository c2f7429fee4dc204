"""The rule of a study: which variants to drop, and when the answer is known."""

from rlboard.stats.confidence_intervals import ALPHA, missed_failure_rate
from rlboard.study import sentences
from rlboard.study.decision import Decision
from rlboard.study.design import Design, Goal
from rlboard.study.entrants import Baselines, Scores, SeedEpisodes, read_entrants
from rlboard.study.looks import Judged, replay, seeds_needed
from rlboard.study.pairs import seeds_to_settle


def _settling(last: Judged, design: Design) -> tuple[int | None, bool]:
    """The fresh seeds that would set the leader apart from each rival, and whether episodes are the limit."""
    if not last.sides:
        return None, False
    leader, *rivals = sorted(last.sides, key=lambda side: -design.sign * side.sample.mean)
    most = 0
    for rival in rivals:
        seeds = seeds_to_settle(leader, rival, design.margin, ALPHA / len(rivals))
        if seeds is None:
            baselines = [side.entrant for side in (leader, rival) if side.entrant.is_baseline]
            return None, any(not baseline.is_exact for baseline in baselines)
        most = max(most, seeds)
    return most, False


def decide(
    scores: Scores,
    batch: int = 5,
    max_seeds: int = 30,
    margin: float | None = None,
    *,
    goal: Goal = "max",
    min_seeds: int | None = None,
    baselines: Baselines | None = None,
    episodes: SeedEpisodes | None = None,
) -> Decision:
    """Say whether some variants' scores show a winner, show them equivalent, or call for more seeds.

    It keeps no state: it replays every look from the scores. So call it as often as you like, and change
    nothing between calls but to append scores. Two identical variants then get a winner at most 5% of the
    time, and the best of any number is dropped at most 5% of the time.

    Args:
        scores: Each variant's scores, one for each seed, in an order that does not depend on the scores.
            None, NaN or an infinity is a seed that failed, which counts as the worst score judged so far.
        batch: The seeds between two looks. A look waits until every live variant has its whole batch.
        max_seeds: The seeds of each variant at the last look.
        margin: A difference too small to matter, in the score's units.
        goal: `max` if a higher score is better, and `min` if a lower one is.
        min_seeds: The seeds at the first look, if that should be more than one batch.
        baselines: Fixed policies that are variants too. Each has its value on every test episode: an empty
            list until it has played, or None if it failed. One number is a level that is known exactly.
        episodes: For each seed in `scores`, its value on each of the episodes that the baselines played.

    Raises:
        InvalidInput: An argument is wrong. It is a `ValueError` that names the argument and the cause.
    """
    design = Design.checked(batch, max_seeds, margin, goal, min_seeds)
    entrants = read_entrants(scores, baselines, episodes)
    level, replayed = design.level(len(entrants)), list(replay(entrants, design))
    looks = [judged.look for judged in replayed]
    outcome = replayed[-1].outcome if replayed else "continue"
    live = [side.entrant for side in replayed[-1].sides] if replayed else entrants
    remaining = [entrant.name for entrant in live]

    wanted, to_settle = {}, None
    if outcome == "continue":
        next_seeds = design.schedule[len(looks)]
        wanted = {entrant.name: seeds_needed(entrant, next_seeds) for entrant in live}
        text = sentences.waiting(looks, remaining, next_seeds)
    elif outcome == "winner":
        text = sentences.winner(looks, level)
    elif outcome == "equivalent":
        text = sentences.equivalent(looks[-1], design)
    else:
        to_settle, needs_episodes = _settling(replayed[-1], design)
        text = sentences.undecided(looks[-1], design, to_settle, needs_episodes)

    has_seeds = bool(looks) and not all(entrant.is_baseline for entrant in live)
    missed = missed_failure_rate(looks[-1].seeds) if has_seeds else None
    used = {variant.name: variant.seeds for look in looks for variant in look.variants}
    unused = {entrant.name: len(entrant.scores) - used.get(entrant.name, 0) for entrant in entrants}
    return Decision(
        outcome=outcome,
        winner=remaining[0] if outcome == "winner" else None,
        remaining=remaining,
        text=text,
        cautions=sentences.cautions(looks, missed, is_over=outcome != "continue") if looks else [],
        wanted=wanted,
        seeds_to_settle=to_settle,
        missed_failure_rate=missed,
        unused={name: extra for name, extra in unused.items() if extra},
        level=level,
        schedule=design.schedule,
        dropped=[drop for look in looks for drop in look.dropped],
        looks=looks,
    )
