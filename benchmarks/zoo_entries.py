"""How many of the RL Baselines3 Zoo's entries give a spec that is wholly honoured and accepted as it is.

    pip install --no-deps --target /tmp/zoo rl_zoo3
    python benchmarks/zoo_entries.py /tmp/zoo/rl_zoo3/hyperparams

It counts the entries of PPO, A2C, DQN, SAC, TD3, DDPG and TQC for classic control, Box2D and MuJoCo, and
exits with 1 if under 95% of them do. Each spec is checked as a request to a server is. Nothing is trained.
"""

import argparse
import json
import sys
from functools import cache
from pathlib import Path

import gymnasium
import yaml

from rlboard.env_factory.inspection import inspect_env
from rlboard.env_factory.make import registered_envs
from rlboard.errors import InvalidInput
from rlboard.spec.env_spec import EnvFacts, EnvSpec
from rlboard.spec.env_trust import UNTRUSTED
from rlboard.spec.limits import Limits
from rlboard.spec.resolve import resolve
from rlboard.spec.run import RunSpec
from rlboard.zoo.conversion import ZooRequest, convert
from rlboard.zoo.defaults import ZOO_ALGORITHMS
from rlboard.zoo.environments import split_version

GOAL = 0.95
ALGORITHMS = ("ppo", "a2c", "dqn", "sac", "td3", "ddpg", "tqc")
FAMILIES = tuple(f"gymnasium.envs.{family}" for family in ("classic_control", "box2d", "mujoco"))
TASKS = {entry.name for entry in gymnasium.registry.values() if str(entry.entry_point).startswith(FAMILIES)}


@cache
def _inspect_once(env: str) -> EnvFacts:
    return inspect_env(EnvSpec(**json.loads(env)), UNTRUSTED)


def inspect(env: EnvSpec, seconds: float | None = None) -> EnvFacts:
    return _inspect_once(json.dumps(vars(env)))


@cache
def registered() -> list[str]:
    return [env["id"] for env in registered_envs()]


def is_accepted(fields: dict[str, object]) -> bool:
    try:
        spec = RunSpec.parse(fields)
        Limits().check_size(resolve(spec, inspect)[0], inspect(EnvSpec.of(spec)))
    except InvalidInput:
        return False
    return True


def count(folder: Path, everything: bool) -> float:
    """Print each entry that falls short, and the totals. Returns the share that is honoured and accepted."""
    total = accepted = honoured = 0
    for algorithm in ZOO_ALGORITHMS if everything else ALGORITHMS:
        path = folder / f"{algorithm}.yml"
        text = path.read_text() if path.exists() else ""
        for env in yaml.safe_load(text) or ():
            if env in ("default", "atari") or not (everything or split_version(env)[0] in TASKS):
                continue
            request = ZooRequest(zoo=text, algorithm=algorithm, env=env)
            result = convert(request, inspect, registered, Limits().check_size)
            fits = is_accepted(result.spec)
            total += 1
            accepted += fits
            honoured += fits and not result.unhonoured
            for remark in result.unhonoured:
                print(f"  {algorithm} {env}: {remark.field}: {remark.cause}")
    if not total:
        sys.exit(f"{folder} has none of the Zoo's files")
    share = honoured / total
    print(f"{folder}: of {total} entries, {accepted} are accepted, and {honoured} also honoured: {share:.1%}")
    return share


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folders", nargs="+", type=Path, help="the hyperparams folder of a release")
    parser.add_argument("--all", action="store_true", help="also every other task, her.yml and ppo_lstm.yml")
    options = parser.parse_args()
    shares = [count(folder, options.all) for folder in options.folders]
    sys.exit(0 if options.all or min(shares) >= GOAL else 1)


if __name__ == "__main__":
    main()
