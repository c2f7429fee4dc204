"""A `tpe` sweep as the controller moves it: record ended trials, add new ones, and at the end start a study.

The runs of trial k are at the positions from k times the number of seeds, in the order of the seeds.

A trial's result is recorded once, so resuming a failed run later changes nothing. A trial that is cancelled
teaches TPE nothing, and is not replaced. One that is paused holds up the trials that need its result.
"""

import math
import statistics
from collections.abc import Sequence

import msgspec

from rlboard.experiments.protocol import Move, RunProgress, Templates, Watch
from rlboard.queries import Scoring
from rlboard.rundir.sweeps import SweepRecord
from rlboard.rundir.trials import Trial, TrialResult
from rlboard.search.closing_study import closing_study
from rlboard.search.tpe import next_trials
from rlboard.search.trial_configs import TrialConfigs
from rlboard.spec.measures import RETURN, Criterion
from rlboard.spec.pruning import best_so_far
from rlboard.spec.run import Membership, RunConfig
from rlboard.spec.sweep import SweepSpec


def watch_trial(record: SweepRecord, position: int) -> Watch:
    """Score a run as a board would by default, unless its trial's result has been recorded."""
    if record.trials[position // record.seeds_per_trial].result:
        return Watch()
    return Watch(Scoring(), curve=bool(record.spec.get("prune")))


def _search_score(run: RunProgress, criterion: Criterion) -> float | None:
    """A policy whose episodes no longer end may be the best, so its return so far guides the search."""
    return run.cut_return if criterion.measure == RETURN and run.cut_return is not None else run.score


def trial_result(runs: Sequence[RunProgress], steps: int, criterion: Criterion) -> TrialResult | None:
    """The result of a trial's runs, or None until all have ended. One seed that fails fails the trial."""
    if not all(run.has_ended for run in runs):
        return None
    counted = [run for run in runs if run.state in ("finished", "failed")]
    if not counted:
        return TrialResult("cancelled")
    curve = [(step, value) for step, value in counted[0].curve if math.isfinite(value)]
    reached = best_so_far(curve, steps, criterion.sign) if curve else []
    if counted[0].stop_reason == "pruned":
        return TrialResult("pruned", reached[-1] if reached else None, reached)
    scores = [score for run in counted if (score := _search_score(run, criterion)) is not None]
    if len(scores) < len(counted):
        return TrialResult("failed")
    return TrialResult("finished", statistics.fmean(scores), reached)


def _with_results(record: SweepRecord, progress: Sequence[RunProgress], criterion: Criterion) -> list[Trial]:
    seeds, trials = record.seeds_per_trial, []
    for number, trial in enumerate(record.trials):
        result = trial.result or trial_result(progress[number * seeds :][:seeds], record.steps, criterion)
        trials.append(msgspec.structs.replace(trial, result=result))
    return trials


def _runs_of(record: SweepRecord, number: int, trial: Trial, configs: TrialConfigs) -> list[RunConfig]:
    config, runs = configs.of(trial.params), []
    for position, seed in enumerate(configs.seeds, number * len(configs.seeds)):
        membership = Membership(id=record.id, member=position, pruning_bars=trial.pruning_bars)
        runs.append(config.model_copy(update={"name": record.name, "seed": seed, "sweep": membership}))
    return runs


def advance_tuning(
    record: SweepRecord, progress: Sequence[RunProgress], templates: Templates
) -> Move[SweepRecord]:
    if not record.is_open:
        return Move(record)
    spec, configs = SweepSpec.parse(record.spec), TrialConfigs(templates)
    criterion = configs.base.evaluation.criterion
    sign, trials = criterion.sign, _with_results(record, progress, criterion)
    refused, ended_early = record.refused, record.ended_early
    if not ended_early:
        trials, refused, ended_early = next_trials(spec, sign, trials, refused, configs.why_refused)
    new = list(enumerate(trials))[len(record.trials) :]
    add = [run for number, trial in new for run in _runs_of(record, number, trial, configs)]
    initial = [trial.params for trial in trials for _ in configs.seeds]
    record = msgspec.structs.replace(
        record, trials=trials, refused=refused, ended_early=ended_early, initial=initial
    )
    if not all(trial.result for trial in trials):
        return Move(record, add)
    study = closing_study(record, spec.study, configs) if spec.study else None
    record = msgspec.structs.replace(record, is_open=False, study=study.record.id if study else None)
    return Move(record, start=[study] if study else [])
