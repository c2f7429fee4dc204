"""The looks of a study with one variant, which measures a configuration and compares it with nothing."""

from collections.abc import Sequence

from rlboard.stats.confidence_intervals import Sample, mean_interval, missed_failure_rate
from rlboard.study import sentences
from rlboard.study.decision import Decision, Drop, Look, Standing
from rlboard.study.design import Design
from rlboard.wording import count, number


def _look(name: str, scores: Sequence[float | None], look: int, design: Design, level: float) -> Look:
    """A failed seed counts as the worst score, and a whole failed batch drops the variant."""
    known = [score for score in scores if score is not None]
    worst = min(known, key=lambda score: design.sign * score, default=None)
    seeds, failed = len(scores), len(scores) - len(known)
    standing = Standing(name, seeds, failed, None, None, None)
    if worst is not None:
        sample = Sample.of(known + [worst] * failed)
        low, high = mean_interval(sample, level) or (None, None)
        standing = Standing(name, seeds, failed, sample.mean, low, high)
    if any(score is not None for score in scores[-design.batch :]):
        return Look(look, seeds, [standing], [], [], [name], worst)
    drop = Drop(name, look, seeds, "failed", None, sentences.failed(name, seeds, design.batch, False))
    return Look(look, seeds, [standing], [], [drop], [], worst)


def _text(look: Look) -> str:
    if look.dropped:
        return look.dropped[0].text
    [one] = look.variants
    spread = "no variation" if one.low is None else f"interval {number(one.low)} to {number(one.high)}"
    return (
        f"After {count(look.seeds, 'seed')}, {one.name} scores {number(one.mean)} ({spread}), with no rival."
    )


def measure_alone(name: str, scores: Sequence[float | None], design: Design) -> Decision:
    """Every look that one variant's scores allow, of which there is at least one. It never has a winner."""
    level, taken = design.level(2), [seeds for seeds in design.schedule if seeds <= len(scores)]
    looks = [_look(name, scores[:seeds], look, design, level) for look, seeds in enumerate(taken, 1)]
    last = looks[-1]
    is_over = not last.remaining or last.seeds == design.max_seeds
    missed = missed_failure_rate(last.seeds) if last.remaining else None
    return Decision(
        outcome="undecided" if is_over else "continue",
        winner=None,
        remaining=last.remaining,
        text=_text(last),
        cautions=sentences.cautions(looks, missed, is_over=True),
        wanted={} if is_over else {name: design.schedule[len(looks)]},
        seeds_to_settle=None,
        missed_failure_rate=missed,
        unused={},
        level=level,
        schedule=design.schedule,
        dropped=last.dropped,
        looks=looks,
    )
