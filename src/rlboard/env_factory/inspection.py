"""Making an environment once, to learn its spaces and that it works, before a run is queued."""

import os
import warnings
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from rlboard.credentials import credentials_in, hide_in_text, hiding_in_output
from rlboard.env_factory.game_trial import try_game
from rlboard.env_factory.goal_trial import why_no_hindsight
from rlboard.env_factory.make import build_bare_env, registry_entries
from rlboard.env_factory.mask_check import MaskCheck
from rlboard.env_factory.opponents import with_opponent
from rlboard.env_factory.properties import players_of, spaces_of, time_limit, wrappers_of
from rlboard.env_factory.trial import describe_failure, try_steps
from rlboard.env_factory.turns import is_turn_based
from rlboard.env_factory.wrapping import wrap
from rlboard.errors import InvalidInput
from rlboard.spec.env_spec import EnvFacts, EnvSpec
from rlboard.spec.env_trust import OWNER, TrustPolicy, needs_trust, texts_of
from rlboard.spec.spaces import SpaceDescription, describe_space
from rlboard.usercode.data_files import OUTPUT_ARGUMENT, Activity, files_named, watching
from rlboard.usercode.fingerprint import defining_modules, environment_code, with_wrappers
from rlboard.usercode.modules import source_file
from rlboard.usercode.named import import_named
from rlboard.usercode.packages import package_versions
from rlboard.usercode.record import Code
from rlboard.usercode.registrations import import_and_note


def inspect_here(spec: EnvSpec, seconds: float | None = None) -> EnvFacts:
    """The inspector for the owner's own command line. It runs in this process, with no time limit."""
    return inspect_env(spec, OWNER)


def inspect_env(spec: EnvSpec, trust: TrustPolicy) -> EnvFacts:
    """Make, reset and step the environment. Credentials among its arguments are hidden in what it prints."""
    credentials = credentials_in([spec.kwargs, spec.wrappers])
    try:
        with hiding_in_output(credentials), warnings.catch_warnings(action="ignore"):
            return _inspect(spec, trust)
    except InvalidInput as error:
        first, *more = [(field, hide_in_text(cause, credentials)) for field, cause in error.problems]
        raise InvalidInput(*first, more) from None


def _inspect(spec: EnvSpec, trust: TrustPolicy) -> EnvFacts:
    trust.check(spec)
    for field, name in spec.named_modules.items():
        import_and_note([name], partial(_import_for, field))
    activities: list[Activity] = []
    try:
        with watching() as making:
            activities.append(making)
            bare = build_bare_env(spec, trust)
        with ExitStack() as stack:
            stack.callback(bare.close)
            with watching() as wrapping:
                activities.append(wrapping)
                env = with_opponent(wrap(bare, spec.wrappers, trust), spec, trust)
            stack.pop_all()
            stack.callback(env.close)
            observations, actions = map(describe_space, spaces_of(env))
            _check_dict_keys(spec.id, observations)
            data = _data_named(spec, trust, [making, wrapping])
            code = _code_of(spec, bare, making, wrapping, data)
            with watching() as playing:
                activities.append(playing)
                masks = _try_steps(spec, env, bare)
            # The steps may have read more of a folder, or shown that a file is for output.
            if (used := _data_named(spec, trust, [making, wrapping, playing])) != data:
                code = _code_of(spec, bare, making, wrapping, used)
            return EnvFacts(
                observations,
                actions,
                time_limit(env) or time_limit(bare),
                players=len(players_of(env)) or 1,
                observation_normalizer=_observation_normalizer(env),
                code=code,
                versions=package_versions(defining_modules([env, *wrappers_of(env), env.unwrapped]), code),
                gives_masks=masks.gives_masks,
                mask_problem=masks.problem,
                is_turn_based=is_turn_based(env),
                why_no_hindsight=why_no_hindsight(env, masks.gives_masks),
            )
    except Exception as error:
        # An error may quote what was read, so a folder that is not allowed is refused in its place.
        _data_named(spec, trust, activities)
        if isinstance(error, InvalidInput):
            raise
        raise _why_not_made(spec, error) from error


def _import_for(field: str, name: str) -> str:
    return import_named(field, name).__name__


def _why_not_made(spec: EnvSpec, error: Exception) -> InvalidInput:
    """The refusal for an exception from the environment's constructor. It blames an argument if it can."""
    if isinstance(error, FileNotFoundError | NotADirectoryError):
        for text in texts_of(spec):
            if text.value and text.value in str(error) and not os.path.exists(text.value):
                cause = f"there is no such file or folder: {os.path.abspath(text.value)}"
                return InvalidInput(text.field, cause)
    field = "env_kwargs" if spec.kwargs else "env"
    return InvalidInput(field, f"{spec.id} could not be made: {describe_failure(error)}")


def _try_steps(spec: EnvSpec, env: Any, bare: Any) -> MaskCheck:
    """Take a few steps. The wrappers are blamed only if the environment works without them."""
    if is_turn_based(env):
        return try_game(env, spec.id)
    if env is bare:
        return try_steps(env, "env", spec.id)
    try:
        return try_steps(env, "wrappers", f"{spec.id} with its wrappers")
    except InvalidInput:
        try_steps(bare, "env", spec.id)
        raise


def _data_named(spec: EnvSpec, trust: TrustPolicy, activities: list[Activity]) -> dict[str, list[Path]]:
    """The data files that the spec's arguments name, by field. Raises if one is not allowed."""
    used = Activity()
    for activity in activities:
        used.read |= activity.read
        used.written |= activity.written
    modules = (source_file(name.partition(":")[0]) for name in spec.named_modules.values())
    beside_the_code = [path.parent for path in modules if path]
    found: dict[str, list[Path]] = {}
    for text in texts_of(spec):
        if text.keys and OUTPUT_ARGUMENT.fullmatch(text.keys[-1]):
            continue
        if paths := files_named(text.value, [Path.cwd(), *(beside_the_code if text.may_load else ())], used):
            # A folder that is allowed may hold links that lead out of it.
            if not trust.vouches_for(text) and not all(map(trust.allows_path, paths)):
                raise trust.refusal_of_path(text)
            found.setdefault(text.field, []).extend(paths)
    return found


def _code_of(
    spec: EnvSpec, bare: Any, making: Activity, wrapping: Activity, data: dict[str, list[Path]]
) -> Code:
    """The user's code and data behind the environment, and apart from those, behind the spec's wrappers."""
    of_wrappers = {field: paths for field, paths in data.items() if field.startswith("wrappers.")}
    of_env = {field: paths for field, paths in data.items() if field not in of_wrappers}
    layers = [bare, *wrappers_of(bare), bare.unwrapped]
    code = environment_code(spec.id, registry_entries(), layers, making, of_env, spec.opponent)
    code = with_wrappers(code, [wrapper["name"] for wrapper in spec.wrappers], wrapping, of_wrappers)
    return replace(code, directory=str(Path.cwd())) if data or needs_trust(spec) else code


def _observation_normalizer(env: Any) -> str | None:
    """The name of Gymnasium's `NormalizeObservation` or a copy of it, unless its statistics are frozen."""
    for wrapper in wrappers_of(env):
        if "obs_rms" in vars(wrapper) and getattr(wrapper, "update_running_mean", True):
            return type(wrapper).__name__
    return None


def _check_dict_keys(env_id: str, space: SpaceDescription) -> None:
    """Refuse keys of a `Dict` space that JSON cannot hold, since the space is stored with the weights."""
    for key in space.get("keys", ()):
        if not isinstance(key, str | int | float | None):
            cause = f"has the key {key!r} in a Dict space; keys should be text or numbers"
            raise InvalidInput("env", f"{env_id} {cause}")
    for part in space.get("parts", ()):
        _check_dict_keys(env_id, part)
