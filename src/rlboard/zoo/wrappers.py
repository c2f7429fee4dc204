"""An entry's `env_wrapper`, `vec_env_wrapper` and `frame_stack`, as a spec's `wrappers`."""

from collections.abc import Iterator
from typing import Any

from rlboard.spec.validation import quote
from rlboard.spec.wrappers import HARMLESS_WRAPPERS, MAX_WRAPPERS
from rlboard.zoo.draft import Draft
from rlboard.zoo.environments import velocities_of
from rlboard.zoo.expressions import Code, class_name
from rlboard.zoo.reading import Entry

_ZOO_PACKAGES = ("rl_zoo3", "utils", "sb3_contrib", "stable_baselines3")
"""`utils` is what the Zoo was called before it was a package."""
_GYM_PACKAGES = ("gym", "gymnasium")
_SAME_NAME = (
    "ActionNoiseWrapper",
    "ActionSmoothingWrapper",
    "DelayedRewardWrapper",
    "HistoryWrapper",
    "TimeFeatureWrapper",
)
_ATARI_ARGUMENTS = {
    "noop_max": "noop_max",
    "frame_skip": "frame_skip",
    "screen_size": "size",
    "clip_reward": "clip_rewards",
    "action_repeat_probability": "repeat_action_probability",
}
"""The arguments of SB3's `AtariWrapper`, and those of our Atari environments that do the same."""
_ENDS_EPISODES = "ends episodes, which makes another task; apply it in a function, and name that as env"


def take_wrappers(entry: Entry, draft: Draft) -> None:
    """Move the wrappers out of the entry and into the draft, in the order in which the Zoo applies them."""
    is_atari = draft.fields["env"].startswith("ALE/")
    has_atari_wrapper = False
    for path, kwargs in _listed(draft, "env_wrapper", entry.pop("env_wrapper", None)):
        if is_atari and class_name(path) == "AtariWrapper":
            has_atari_wrapper = True
            _take_atari_wrapper(draft, f"env_wrapper.{path}", kwargs)
        else:
            _take_wrapper(draft, path, kwargs)
    if is_atari and not has_atari_wrapper:
        draft.cannot_honour("env_wrapper", "has no AtariWrapper, but Atari's frames are preprocessed here")

    for path, kwargs in _listed(draft, "vec_env_wrapper", entry.pop("vec_env_wrapper", None)):
        setting = f"vec_env_wrapper.{path}"
        if class_name(path) == "VecFrameStack" and kwargs.keys() == {"n_stack"}:
            _stack_frames(draft, setting, kwargs["n_stack"])
        elif class_name(path) in ("VecMonitor", "VecCheckNan"):
            draft.note(setting, "is left out, since it does not change what is learned")
        else:
            draft.cannot_honour(setting, "wrappers go around each copy here, and not around a VecEnv")

    frames = entry.pop("frame_stack", None)
    if not is_atari and frames is not None:
        _stack_frames(draft, "frame_stack", frames)
        if draft.params.get("normalize_observations"):
            cause = "frames are normalised after they are stacked, and in the Zoo before"
            draft.note("frame_stack", f"{cause}, so each has statistics of its own")
    elif is_atari and frames != 4 and draft.is_plain("frame_stack", frames):
        draft.env_kwargs["frame_stack"] = frames or 1


def _listed(draft: Draft, key: str, value: Any) -> Iterator[tuple[str, dict[str, Any]]]:
    """Each wrapper's dotted path and arguments."""
    items = [] if value is None else value if isinstance(value, list) else [value]
    if len(items) > MAX_WRAPPERS:
        draft.cannot_honour(key, f"has {len(items):,} wrappers, and the limit is {MAX_WRAPPERS}")
        return
    for item in items:
        path, kwargs = next(iter(item.items())) if isinstance(item, dict) and len(item) == 1 else (item, None)
        path = path.text if isinstance(path, Code) else path
        if class_name(path) and isinstance(kwargs, dict | None):
            yield path.strip(), draft.as_mapping(key, kwargs)
        else:
            wanted = "should be module.Class, with any arguments indented below it"
            draft.cannot_honour(key, f"{wanted}; got {quote(item)}")


def _stack_frames(draft: Draft, setting: str, frames: Any) -> None:
    # As in VecFrameStack, the frames before an episode's first are zeros.
    draft.add_wrapper(setting, "FrameStackObservation", {"stack_size": frames, "padding_type": "zero"})


def _renamed(kwargs: dict[str, Any], old: str, new: str) -> dict[str, Any]:
    return {new if key == old else key: value for key, value in kwargs.items()}


def _take_wrapper(draft: Draft, path: str, kwargs: dict[str, Any]) -> None:
    setting = f"env_wrapper.{path}"
    module, _, name = path.rpartition(".")
    package = module.partition(".")[0]
    is_zoos, is_gyms = package in _ZOO_PACKAGES, package in _GYM_PACKAGES
    if is_zoos and name in _SAME_NAME:
        draft.add_wrapper(setting, name, kwargs)
    elif is_zoos and name == "HistoryWrapperObsDict":
        draft.add_wrapper(setting, "HistoryWrapper", kwargs)
    elif is_zoos and name == "FrameSkip":
        draft.add_wrapper(setting, "RepeatAction", _renamed({"skip": 4} | kwargs, "skip", "num_repeats"))
    elif is_zoos and name == "MaskVelocityWrapper" and (indices := velocities_of(draft.fields["env"])):
        draft.add_wrapper(setting, "MaskObservation", {"indices": indices} | kwargs)
    elif is_zoos and name in ("TruncatedOnSuccessWrapper", "DoneOnSuccessWrapper"):
        draft.cannot_honour(setting, _ENDS_EPISODES)
    elif (is_zoos and name == "YAMLCompatResizeObservation") or (is_gyms and name == "ResizeObservation"):
        # Gymnasium's needs OpenCV. Its older releases took one number for a square.
        shape = kwargs.get("shape")
        draft.add_wrapper(
            setting, "ResizeImage", kwargs | {"shape": [shape] * 2} if type(shape) is int else kwargs
        )
    elif is_gyms and name == "GrayScaleObservation":
        draft.add_wrapper(setting, "GrayscaleObservation", kwargs)
    elif is_gyms and name == "FrameStack":
        draft.add_wrapper(setting, "FrameStackObservation", _renamed(kwargs, "num_stack", "stack_size"))
    elif is_gyms and name in HARMLESS_WRAPPERS:
        draft.add_wrapper(setting, name, kwargs)
    elif package in ("minigrid", "gym_minigrid"):
        cause = "MiniGrid's observations are already encoded for a network here, in another way"
        draft.cannot_honour(setting, f"{cause}; its preset with the model cnn is tuned for them")
    elif is_gyms or not module or (is_zoos and package != "utils"):
        draft.cannot_honour(setting, "rlboard has no such wrapper; write one, and name it as module:Class")
    else:
        # The trust policy decides whether its module may be imported.
        draft.add_wrapper(setting, f"{module}:{name}", kwargs)


def _take_atari_wrapper(draft: Draft, setting: str, kwargs: dict[str, Any]) -> None:
    lacking = "never press FIRE at a reset"
    if kwargs.pop("terminal_on_life_loss", True):
        lacking = f"do not end with a lost life, and {lacking}"
    draft.cannot_honour(setting, f"its preprocessing is built in, but episodes here {lacking}")
    for key, value in kwargs.items():
        if key not in _ATARI_ARGUMENTS:
            draft.cannot_honour(f"{setting}.{key}", "is not an argument of AtariWrapper")
        elif draft.is_plain(f"{setting}.{key}", value):
            draft.env_kwargs[_ATARI_ARGUMENTS[key]] = value
