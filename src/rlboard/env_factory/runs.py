"""Making the environment of one of this data folder's runs, for training or for scoring."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from rlboard.env_factory.make import build_env
from rlboard.spec.env_spec import EnvSpec
from rlboard.spec.env_trust import OWNER
from rlboard.spec.run import RunConfig


def env_maker(config: RunConfig, changes: Mapping[str, Any] | None = None) -> Callable[[], Any]:
    """A function that makes one copy of the run's environment, with its wrappers. It can be pickled.

    `changes` override `env_kwargs`, as `evaluation.test_env_kwargs` do. No trust policy applies here: the
    config must have just been resolved, or have passed `rlboard.rundir.grants.check_allowed`.
    """
    return partial(build_env, EnvSpec.of_run(config).with_kwargs(changes), OWNER)
