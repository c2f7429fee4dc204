"""Making an environment once, to learn its spaces and that it works, before a run is queued."""

import warnings
from contextlib import closing
from typing import Any

from rlboard.credentials import credentials_in, hide_in_text, hiding_in_output
from rlboard.env_factory.api_check import check_api, check_keys
from rlboard.env_factory.make import build_env
from rlboard.env_factory.properties import players_of, spaces_of, time_limit, wrappers_of
from rlboard.env_factory.registry import registry_entries
from rlboard.errors import InvalidInput, summarise
from rlboard.spec.env_spec import EnvFacts, EnvSpec
from rlboard.spec.env_trust import UNTRUSTED, TrustPolicy
from rlboard.spec.spaces import describe_space
from rlboard.usercode.fingerprint import defining_modules, environment_code, watching_make
from rlboard.usercode.packages import package_versions


def inspect_here(spec: EnvSpec, seconds: float | None = None) -> EnvFacts:
    """The inspector for `resolve` when there is no server. It runs in this process, with no time limit."""
    return inspect_env(spec, UNTRUSTED)


def inspect_env(spec: EnvSpec, trust: TrustPolicy) -> EnvFacts:
    """Make, reset and step the environment. Credentials among its arguments are hidden in what it prints."""
    credentials = credentials_in(spec.kwargs)
    try:
        with hiding_in_output(credentials):
            return _inspect(spec, trust)
    except InvalidInput as error:
        first, *more = [(field, hide_in_text(cause, credentials)) for field, cause in error.problems]
        raise InvalidInput(*first, more) from None


def _inspect(spec: EnvSpec, trust: TrustPolicy) -> EnvFacts:
    try:
        with warnings.catch_warnings(action="ignore"), watching_make() as making:
            env = build_env(spec, trust)
        with closing(env):
            observations, actions = spaces_of(env)
            layers = [env, *wrappers_of(env), env.unwrapped]
            code = environment_code(spec.id, registry_entries(), layers, making)
            facts = EnvFacts(
                describe_space(observations),
                describe_space(actions),
                time_limit(env),
                players=len(players_of(env)) or 1,
                observation_normalizer=_observation_normalizer(env),
                code=code,
                versions=package_versions(defining_modules(layers), code),
            )
            check_keys(spec.id, facts.observation_space)
            with warnings.catch_warnings(action="ignore"):
                check_api(spec.id, env, actions, is_parallel=bool(players_of(env)))
            return facts
    except InvalidInput:
        raise
    except Exception as error:
        field = "env_kwargs" if spec.kwargs else "env"
        cause = summarise(error).partition(" was raised from the environment creator")[0]
        raise InvalidInput(field, f"{spec.id} could not be made: {cause}") from error


def _observation_normalizer(env: Any) -> str | None:
    """The name of Gymnasium's `NormalizeObservation` or a copy of it, unless its statistics are frozen."""
    for wrapper in wrappers_of(env):
        if "obs_rms" in vars(wrapper) and getattr(wrapper, "update_running_mean", True):
            return type(wrapper).__name__
    return None
