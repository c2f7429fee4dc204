"""The rules that end a run before its last step: the spec's `stop`, and its sweep's pruning."""

from rlboard.rundir.status import StopReason
from rlboard.spec.pruning import shares_reached
from rlboard.spec.run import Stop
from rlboard.trainer.evaluation import Played
from rlboard.trainer.run.state import RunState


def _rules(run: RunState) -> Stop | None:
    """The rules in force. An extension asks for a number of steps, so it has none."""
    return None if run.config.stop is None or run.commands.is_extended() else run.config.stop


def is_out_of_time(run: RunState) -> bool:
    """Whether the run has worked for `max_seconds`. Time in the queue or paused does not count."""
    rules = _rules(run)
    return bool(rules and rules.max_seconds and sum(run.timings.seconds.values()) >= rules.max_seconds)


def _is_behind(run: RunState, bars: list[float | None]) -> bool:
    """Whether the run's best evaluation so far is worse than the bar that its sweep set for this step."""
    step, steps = run.progress.step, run.config.steps
    reached = shares_reached(step, steps)
    if not (bars and reached and run.progress.best_rank and step < steps):
        return False
    is_sound, best, _ = run.progress.best_rank
    bar = bars[reached - 1]
    return bool(is_sound) and bar is not None and best < run.config.evaluation.criterion.sign * bar


def reason_after_evaluation(run: RunState, played: Played) -> StopReason | None:
    """The rule that a regular evaluation meets, if any.

    Asking twice at one step gives one answer, since a run that is paused in its test evaluates again.
    """
    rules, progress, settings = _rules(run), run.progress, run.config.evaluation
    bars = run.config.sweep.pruning_bars if run.config.sweep and not run.commands.is_extended() else []
    if not (rules or bars) or not settings.every:
        return None
    rules = rules or Stop.parse({})
    criterion = settings.criterion
    rank = [float(part) for part in played.rank(criterion)]
    if progress.best_rank is None or rank > progress.best_rank:
        progress.best_rank, progress.best_rank_step = rank, progress.step
    value = criterion.value(played.score, played.means)
    if rules.at_score is not None and value is not None and criterion.sign * (value - rules.at_score) >= 0:
        return "at_score"
    # With more environments than steps between evaluations, each step of the batch is evaluated once.
    every = max(settings.every, run.agent.params.n_envs)
    since_best = progress.step // every - progress.best_rank_step // every
    if rules.patience and since_best >= rules.patience:
        return "patience"
    return "pruned" if _is_behind(run, bars) else None
