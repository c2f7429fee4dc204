import json
from functools import cache

import pytest

from rlboard.env_factory.inspection import inspect_env
from rlboard.spec.env_spec import EnvSpec
from rlboard.spec.env_trust import UNTRUSTED
from rlboard.spec.limits import Limits
from rlboard.zoo.conversion import ZooRequest, convert


@cache
def _inspect(env):
    return inspect_env(EnvSpec(**json.loads(env)), UNTRUSTED)


@pytest.fixture
def from_zoo():
    """Converts as a server would, but in this process."""

    def from_zoo(text, algorithm="ppo", env="Pendulum-v1"):
        request = ZooRequest(zoo=text, algorithm=algorithm, env=env)
        return convert(request, lambda env, _: _inspect(json.dumps(vars(env))), list, Limits().check_size)

    return from_zoo
