"""Checking changes to a run's parameters. One may change if no stored array's size depends on it."""

from collections.abc import Iterable
from typing import Any, Protocol

from rlboard.errors import InvalidInput
from rlboard.spec.algorithms import find_algorithm
from rlboard.spec.parsing_params import displaced_by, parse_params
from rlboard.spec.run import RunConfig, Stage
from rlboard.spec.schedules import expand_schedules

_CHANGEABLE = (
    *("learning_rate", "learning_rate_schedule", "gamma", "max_grad_norm", "batch_size"),
    *("ent_coef", "vf_coef", "gae_lambda", "n_epochs", "clip_range", "clip_range_schedule"),
    *("clip_range_vf", "clip_range_vf_schedule", "target_kl"),
    *("train_freq", "gradient_steps", "utd", "target_sync_updates", "target_update_interval", "tau"),
    *("exploration_fraction", "exploration_initial_eps", "exploration_final_eps"),
    *("noise_std", "noise_std_schedule", "policy_delay", "target_policy_noise", "target_noise_clip"),
    *("target_entropy", "top_quantiles_to_drop_per_net", "augmentation", "augmentation_coef"),
)


class ParamChange(Protocol):
    """New values for some parameters: a command, a stage of a schedule, or a population's handover."""

    @property
    def params(self) -> dict[str, Any]: ...


def params_after(params: dict[str, Any], changes: Iterable[ParamChange]) -> dict[str, Any]:
    """A run's parameters once these changes have been made, in order."""
    for change in changes:
        params = params | change.params
    return params


def changeable(names: Iterable[str]) -> list[str]:
    """The parameters among `names` that may change while a run trains."""
    return [name for name in _CHANGEABLE if name in names]


def check_change(config: RunConfig, wanted: dict[str, Any], within: str = "params") -> dict[str, Any]:
    """Validate new values for a run's parameters, and return those that differ from the present ones."""
    params_class = find_algorithm(config.algorithm).params_for(config.model)
    overruled = {name: None for name in displaced_by(wanted) if config.params.get(name)}
    wanted, unstored = expand_schedules(wanted, params_class.model_fields, within), params_class.added_later()
    before = unstored | params_class.parse(config.params, within="params").model_dump(mode="json")
    parsed = parse_params(config.algorithm, config.model, before | overruled | wanted, within)
    after = unstored | parsed.model_dump(mode="json")
    changed = {name: value for name, value in after.items() if value != before[name]}
    for name, value in changed.items():
        if name not in _CHANGEABLE:
            advice = f"these can: {', '.join(changeable(before))}"
            raise InvalidInput(f"{within}.{name}", f"cannot change once a run has been submitted; {advice}")
        if name == "ent_coef" and "auto" in (value, before[name]):
            raise InvalidInput(f"{within}.ent_coef", "cannot change between 'auto' and a number")
    return changed


def check_schedule(config: RunConfig, stages: Iterable[Stage]) -> list[Stage]:
    """Validate a schedule, and return it without the values and stages that change nothing."""
    checked, last = [], 0
    for index, stage in enumerate(stages):
        if not last < stage.step < config.steps:
            raise InvalidInput(
                f"schedule.{index}.step", f"should be above {last:,} and under {config.steps:,}"
            )
        if changed := check_change(config, stage.params, f"schedule.{index}.params"):
            checked.append(Stage(step=stage.step, params=changed))
            config = config.model_copy(update={"params": config.params | changed})
        last = stage.step
    return checked
