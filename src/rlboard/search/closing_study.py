"""The study that ends a `tpe` sweep: its top trials against the preset, on seeds that no run has used.

The best of many trials is partly lucky, and may be no better than the settings that the user started from.
"""

from rlboard.experiments.protocol import NewExperiment
from rlboard.rundir.sweeps import SweepRecord
from rlboard.search.trial_configs import TrialConfigs
from rlboard.spec.run import RunConfig
from rlboard.spec.sweep import ClosingStudy
from rlboard.study.planning import Lineup, new_study, unused_seeds

PRESET = "preset"
"""The name of the variant that is the sweep's base, as it was given."""
_FIRST_SEED = 1000
"""Clear of the low seeds, which other runs and studies may take while the trials train."""
_LONGEST_NAME = 200


def closing_study_id(sweep_id: str) -> str:
    return f"study-{sweep_id}"


def trial_name(number: int) -> str:
    return f"trial {number}"


def _best_first(record: SweepRecord, sign: int) -> list[int]:
    """The numbers of the finished trials. A tie goes to the earlier one."""
    scores = {
        number: trial.result.score or 0.0
        for number, trial in enumerate(record.trials)
        if trial.result and trial.result.state == "finished"
    }
    return sorted(scores, key=lambda number: -sign * scores[number])


def _trains_alike(first: RunConfig, second: RunConfig) -> bool:
    fields = {"algorithm", "model", "steps", "params", "schedule"}
    return first.model_dump(include=fields) == second.model_dump(include=fields)


def closing_study(record: SweepRecord, wanted: ClosingStudy, configs: TrialConfigs) -> NewExperiment | None:
    """Plan the study. There is none if no trial that differs from the preset has finished."""
    variants, notes = {PRESET: configs.base}, []
    for number in _best_first(record, configs.base.evaluation.criterion.sign):
        if len(variants) > wanted.top:
            break
        config = configs.of(record.trials[number].params)
        if same := next((name for name, other in variants.items() if _trains_alike(config, other)), None):
            notes.append(f"The settings of {trial_name(number)} are those of {same}, which stands for both.")
        else:
            variants[trial_name(number)] = config
    if len(variants) < 2:
        return None
    for name, config in variants.items():
        origin = {"name": name, "confirms_sweep": record.id}
        variants[name] = config.model_copy(update=origin)
    seeds = unused_seeds(configs.used_seeds, wanted.seeds.max, _FIRST_SEED)
    lineup = Lineup(variants, seeds, margin=wanted.margin, notes=notes)
    title = f"the best of {record.name}"[:_LONGEST_NAME]
    spec = {"sweep": record.id, **wanted.model_dump(mode="json", exclude_none=True)}
    study, templates = new_study(
        closing_study_id(record.id),
        title,
        record.created_at,
        [lineup],
        wanted.seeds,
        sweep=record.id,
        spec=spec,
    )
    return NewExperiment(study, templates)
