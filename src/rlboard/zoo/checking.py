"""Checking a draft as a submission would be checked, and taking out of it whatever is refused."""

from collections.abc import Callable

from rlboard.errors import InvalidInput
from rlboard.spec.env_spec import EnvFacts, EnvSpec
from rlboard.spec.frames import why_no_image
from rlboard.spec.resolve import Inspector, resolve
from rlboard.spec.run import RunConfig, RunSpec
from rlboard.spec.spaces import SpaceDescription
from rlboard.zoo.draft import Draft

SizeCheck = Callable[[RunConfig, EnvFacts], None]
"""Raises `InvalidInput` for a run that exceeds the service's limits."""

_AUTOMATIC = {"rescale_actions": "never rescales the actions of PPO and A2C", "action_masks": "ignores masks"}
"""What rlboard turns on by itself where it suits the environment, and what SB3 does."""
_FIELD_ORIGINS = {"steps": "n_timesteps", "seed": "seed", "device": "device"}


def make_acceptable(draft: Draft, inspect: Inspector, check_size: SizeCheck) -> None:
    """Take out and name what a submission would refuse, and turn off our automatic choices."""
    try:
        config = _resolved(draft, inspect)
        facts = inspect(EnvSpec.of(config), None)
        _turn_off_automatic_choices(draft, config)
        _check_images(draft, facts.observation_space)
        check_size(config, facts)
    except InvalidInput as error:
        for field, cause in error.problems:
            draft.cannot_honour(field.removeprefix("params."), f"{cause}. The spec would be refused")


def _resolved(draft: Draft, inspect: Inspector) -> RunConfig:
    """Resolve the draft, without the parts that are refused. Raises for one that it cannot do without."""
    while True:
        try:
            return resolve(RunSpec.parse(draft.spec()), inspect)[0]
        except InvalidInput as error:
            # One at a time, since taking one out may mend the others, and moves the later wrappers up.
            if not _take_out(draft, *error.problems[0]):
                raise


def _turn_off_automatic_choices(draft: Draft, config: RunConfig) -> None:
    for name, in_sb3 in _AUTOMATIC.items():
        if config.params.get(name):
            draft.params[name] = False
            draft.note(name, f"is turned off, since SB3 {in_sb3}; this environment would have it by default")


def _has_image(space: SpaceDescription) -> bool:
    if "parts" in space:
        return any(map(_has_image, space["parts"]))
    return why_no_image(space) is None and len(space["shape"]) > 2


def _check_images(draft: Draft, observations: SpaceDescription) -> None:
    if not draft.has_convolutions and _has_image(observations):
        cause = f"the observations hold an image, which the model {draft.fields['model']} reads as a plain"
        draft.cannot_honour("policy", f"{cause} vector, unscaled; cnn and impala are the models for images")


def _take_out(draft: Draft, field: str, cause: str) -> bool:
    """Remove the part of the spec that a refusal is about. False if the spec cannot do without it."""
    section, name, *rest = [*field.split("."), ""]
    if section == "params" and name in draft.params:
        setting = draft.origins.get(name, name)
        del draft.params[name]
        if draft.origins.get(f"{name}_schedule") == setting:
            draft.params.pop(f"{name}_schedule", None)
        if cause.startswith("unknown name"):
            cause = f"{draft.fields['algorithm']} with the model {draft.fields['model']} has no {name}"
    elif section == "wrappers" and draft.wrappers:
        setting, _ = draft.wrappers.pop(int(name) if name.isdecimal() else -1)
        if rest[:1] == ["kwargs"] and rest[1]:
            setting += f".{rest[1]}"
    elif section == "env_kwargs" and name in draft.env_kwargs:
        setting = f"env_kwargs.{name}"
        del draft.env_kwargs[name]
    elif section in _FIELD_ORIGINS and section in draft.fields:
        setting = _FIELD_ORIGINS[section]
        del draft.fields[section]
    else:
        return False
    draft.cannot_honour(setting, cause)
    return True
