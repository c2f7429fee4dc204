"""An entry's hyperparameters as a spec's, with the meaning that the Zoo's experiment manager gives them."""

from collections.abc import Mapping
from typing import Any

from rlboard.numeric import to_number
from rlboard.spec.algorithms import find_algorithm
from rlboard.spec.sb3 import NORMALIZE_DEFAULTS
from rlboard.spec.validation import quote, unknown
from rlboard.zoo.defaults import KNOWN_KEYS, NOT_ABOUT_LEARNING, SB3_ALGORITHMS, ZOO_KEYS
from rlboard.zoo.draft import Draft
from rlboard.zoo.expressions import class_name
from rlboard.zoo.policies import take_policy
from rlboard.zoo.reading import Entry

_SCHEDULED = ("learning_rate", "clip_range", "clip_range_vf")
_ONLY_WITH_SDE = ("sde_sample_freq", "use_sde_at_warmup", "use_expln", "clip_mean", "full_std")
_HER_ARGUMENTS = ("n_sampled_goal", "goal_selection_strategy")
_REPLAY_AS_IT_IS = {"handle_timeout_termination": True, "online_sampling": True, "copy_info_dict": False}
"""Arguments of SB3's replay buffers, with the value that describes ours."""


def take_settings(entry: Entry, algorithm: str, draft: Draft) -> None:
    """Put everything but the wrappers into the draft, and then SB3's defaults where ours differ."""
    sb3 = SB3_ALGORITHMS[algorithm]
    _take_run_fields(entry, draft)
    take_policy(entry, algorithm, draft)
    _take_normalization(entry, draft)
    if "buffer_size" in sb3.arguments:
        _take_replay(entry, draft)
    if algorithm in ("ddpg", "td3"):
        _take_noise(entry, draft)
    for key, value in entry.items():
        if key in sb3.arguments or key == "n_envs":
            _take_argument(draft, key, value)
        elif key in NOT_ABOUT_LEARNING:
            draft.note(key, "is left out, since it does not change what is learned")
        elif key == "callback" and value:
            draft.cannot_honour(key, f"callbacks are code, which is never run; got {quote(value)}")
        elif key in KNOWN_KEYS and value is not None:
            draft.cannot_honour(key, f"{algorithm} does not take it here")
        elif key not in KNOWN_KEYS:
            names = [*sb3.arguments, *ZOO_KEYS]
            draft.cannot_honour(key, unknown("setting", key, names).partition(" (choose")[0])
    _drop_unused_sde_settings(draft, is_on_policy="buffer_size" not in sb3.arguments)
    if algorithm in ("sac", "tqc"):
        _drop_unreached_target_interval(draft)
    _settle_defaults(draft, {"n_envs": 1, **sb3.arguments, **sb3.policy_kwargs})


def _number(value: Any) -> Any:
    """A number that YAML has read as text, such as `1e-4`. Other values stay as they are."""
    number = to_number(value) if isinstance(value, str) else None
    return value if number is None else number


def _take_run_fields(entry: Entry, draft: Draft) -> None:
    steps = _number(entry.pop("n_timesteps", None))
    if steps is None:
        draft.note("n_timesteps", "is missing, so the spec has no steps, and a run gets the default")
    elif draft.is_plain("n_timesteps", steps):
        draft.fields["steps"] = int(steps) if isinstance(steps, float) else steps
    for key in ("seed", "device"):
        if (value := entry.pop(key, None)) is not None and draft.is_plain(key, value):
            draft.fields[key] = value
    for key, value in draft.as_mapping("env_kwargs", entry.pop("env_kwargs", None)).items():
        if draft.is_plain(f"env_kwargs.{key}", {key: value}):
            draft.env_kwargs[key] = value


def _take_argument(draft: Draft, key: str, value: Any) -> None:
    value = _number(value)
    if key in _SCHEDULED and isinstance(value, str) and value.startswith("lin_"):
        if (start := to_number(value.removeprefix("lin_"))) is None:
            draft.cannot_honour(key, f"should have a number after lin_, got {quote(value)}")
            return
        value = start
        draft.set_param(f"{key}_schedule", "linear", key)
    elif key == "train_freq" and isinstance(value, list) and len(value) == 2:
        value, unit = value
        draft.set_param("train_freq_unit", unit, key)
    if isinstance(value, float) and value.is_integer() and abs(value) >= 1000:
        # Counts are often written as `!!float 1e6`.
        value = int(value)
    draft.set_param(key, value, key)


def _take_normalization(entry: Entry, draft: Draft) -> None:
    """`normalize` is true, or the arguments of `VecNormalize`."""
    wanted, more = entry.pop("normalize", None), entry.pop("normalize_kwargs", None)
    if wanted is None or wanted is False:
        if more:
            draft.note("normalize_kwargs", "is left out, since it has no effect without normalize")
        return
    problems = len(draft.unhonoured)
    given = {} if wanted is True else draft.as_mapping("normalize", wanted)
    if len(draft.unhonoured) > problems:
        return
    given = draft.as_mapping("normalize_kwargs", more) | given
    draft.set_param("normalize_observations", given.pop("norm_obs", True), "normalize")
    draft.set_param("normalize_rewards", given.pop("norm_reward", True), "normalize")
    if "gamma" in entry and "gamma" in given:
        draft.note("normalize.gamma", "gives way to the entry's gamma, as in the Zoo")
        del given["gamma"]
    fixed = NORMALIZE_DEFAULTS | {"training": True}
    _check_fixed(draft, "normalize", given, fixed)


def _check_fixed(draft: Draft, setting: str, given: Mapping[str, Any], fixed: Mapping[str, Any]) -> None:
    """Name the arguments that ask for something else than the one value that rlboard has."""
    for key, value in given.items():
        if key not in fixed:
            draft.cannot_honour(f"{setting}.{key}", unknown("argument", key, fixed))
        elif _number(value) != fixed[key]:
            draft.cannot_honour(f"{setting}.{key}", f"is always {fixed[key]} here, got {quote(value)}")


def _take_replay(entry: Entry, draft: Draft) -> None:
    buffer = entry.pop("replay_buffer_class", None)
    given = draft.as_mapping("replay_buffer_kwargs", entry.pop("replay_buffer_kwargs", None))
    if class_name(buffer) == "HerReplayBuffer":
        draft.set_param("use_her", True, "replay_buffer_class")
        for key in given.keys() & _HER_ARGUMENTS:
            value = given.pop(key)
            # A strategy may also be written as `GoalSelectionStrategy.FUTURE`.
            name = class_name(value)
            draft.set_param(key, name.lower() if name else value, f"replay_buffer_kwargs.{key}")
        if given.pop("max_episode_length", None) is not None:
            draft.note("replay_buffer_kwargs.max_episode_length", "is left out, since no limit is needed")
    elif buffer is not None and class_name(buffer) not in ("ReplayBuffer", "DictReplayBuffer"):
        draft.cannot_honour("replay_buffer_class", f"rlboard has only HerReplayBuffer, got {quote(buffer)}")
    _check_fixed(draft, "replay_buffer_kwargs", given, _REPLAY_AS_IT_IS)


def _take_noise(entry: Entry, draft: Draft) -> None:
    """SB3's DDPG and TD3 explore only if they are given noise, and ours do unless it is zero."""
    kind, deviation = entry.pop("noise_type", None), _number(entry.pop("noise_std", None))
    draft.params["noise_std"] = 0.0
    if kind is None and deviation is None:
        draft.note("noise_type", "is missing, so the spec has no exploration noise, as in SB3")
    elif kind is None:
        draft.cannot_honour("noise_std", "needs noise_type, so the spec has no exploration noise")
    elif deviation is None:
        draft.cannot_honour("noise_type", "needs noise_std, so the spec has no exploration noise")
    else:
        draft.set_param("noise_type", kind.strip() if isinstance(kind, str) else kind, "noise_type")
        draft.set_param("noise_std", deviation, "noise_std")


def _drop_unused_sde_settings(draft: Draft, is_on_policy: bool) -> None:
    """Leave out the settings of gSDE that have no effect in SB3, since rlboard would refuse it."""
    if draft.params.get("use_sde"):
        if not is_on_policy:
            _drop_unreached_sample_freq(draft)
        return
    for name in _ONLY_WITH_SDE if is_on_policy else (*_ONLY_WITH_SDE, "log_std_init"):
        if name in draft.params:
            del draft.params[name]
            draft.note(draft.origins[name], "is left out, since it has no effect without use_sde, as in SB3")


def _drop_unreached_sample_freq(draft: Draft) -> None:
    params = draft.params
    every, round_length = params.get("sde_sample_freq"), params.get("train_freq", 1)
    if not (isinstance(every, int) and isinstance(round_length, int)):
        return
    if every > round_length and params.get("train_freq_unit") != "episode":
        del params["sde_sample_freq"]
        cause = "is left out, since it has no effect above train_freq, as in SB3: each round draws new noise"
        draft.note("sde_sample_freq", cause)


def _drop_unreached_target_interval(draft: Draft) -> None:
    if draft.params.get("gradient_steps", 1) == 1 and draft.params.pop("target_update_interval", 1) != 1:
        cause = "is left out, since it has no effect with gradient_steps 1, as in SB3"
        draft.note("target_update_interval", cause)


def _settle_defaults(draft: Draft, sb3_defaults: Mapping[str, Any]) -> None:
    """Write out SB3's defaults where ours differ, and deal with its arguments that we do not have."""
    ours = find_algorithm(draft.fields["algorithm"]).params_for(draft.fields["model"]).model_fields
    for name, default in sb3_defaults.items():
        if name in ours and ours[name].default != default:
            if name not in draft.params:
                draft.set_param(name, default, name)
        elif name not in ours and name in draft.params and (value := draft.params.pop(name)) != default:
            draft.cannot_honour(draft.origins[name], f"is always {default} here, got {quote(value)}")
