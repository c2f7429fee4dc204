"""Letting a baseline's rule play a few real steps at submission, and recording the code behind it."""

import time
import warnings
from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

from rlboard.credentials import credentials_in, hide_in_text, hiding_in_output
from rlboard.env_factory.fixed_policies import Rule
from rlboard.env_factory.make import build_env
from rlboard.env_factory.masks import MaskReader
from rlboard.env_factory.opponents import Opponent
from rlboard.env_factory.properties import players_of, spaces_of
from rlboard.env_factory.trial import describe_failure
from rlboard.env_factory.turns import Game, is_turn_based
from rlboard.errors import InvalidInput
from rlboard.spec.env_spec import EnvFacts, EnvSpec
from rlboard.spec.env_trust import TrustPolicy
from rlboard.usercode.fingerprint import with_plugin
from rlboard.usercode.named import load_named

_STEPS = 10
_SECONDS = 1.0


def load_rule(name: str, trust: TrustPolicy) -> Callable[..., Any]:
    """The function or class that `module:name` stands for, if the trust policy allows it."""
    trust.check_name("policy", name)
    return load_named("policy", name, None if trust.is_owner else trust.modules)


def _play(rule: Rule, env: Any) -> None:
    reader = MaskReader(env) if rule.masked else None

    def choose(observation: Any, info: Any, player: Any = None) -> Any:
        return rule.act(observation, player, mask=reader.read(observation, info, player) if reader else None)

    deadline = time.monotonic() + _SECONDS
    rule.reset()
    observation, info = env.reset(seed=0)
    for _ in range(_STEPS):
        if players_of(env):
            actions = {player: choose(observation[player], info.get(player), player) for player in env.agents}
            observation, *_, info = env.step(actions)
            has_ended = not env.agents
        else:
            observation, _, terminated, truncated, info = env.step(choose(observation, info))
            has_ended = terminated or truncated
        if has_ended or time.monotonic() > deadline:
            return


def _play_one_side(rule: Rule, env: Any) -> None:
    """Play the first side of a turn-based game against its opponent."""
    reader, deadline = MaskReader(env) if rule.masked else None, time.monotonic() + _SECONDS
    rule.reset()
    env.reset(seed=0)
    side, game, opponent = env.agent_selection, Game(env), Opponent(env, seed=0)
    for _ in range(_STEPS):
        if (turn := game.turn) is None:
            return
        if turn.player == side:
            mask = reader.read(turn.observation, turn.info, side) if reader else None
            game.move(rule.act(turn.observation, side, mask=mask))
        else:
            game.move(opponent.act(turn))
        if time.monotonic() > deadline:
            return


def try_rule(
    name: str, loaded: Callable[..., Any], spec: EnvSpec, facts: EnvFacts, trust: TrustPolicy
) -> EnvFacts:
    """Play the rule in an environment that has just been inspected. Returns `facts` with the rule's code."""
    credentials = credentials_in([spec.kwargs, spec.wrappers])
    try:
        with (
            hiding_in_output(credentials),
            warnings.catch_warnings(action="ignore"),
            closing(build_env(spec, trust)) as env,
        ):
            play = _play_one_side if is_turn_based(env) else _play
            play(Rule(name, loaded, spaces_of(env)[1], facts.gives_masks and not facts.mask_problem), env)
    except InvalidInput:
        raise
    except (Exception, SystemExit) as error:
        cause = f"{name} failed in its first steps: {describe_failure(error)}"
        if spec.wrappers:
            cause += "; it sees the observations that the wrappers give"
        raise InvalidInput("policy", hide_in_text(cause, credentials)) from None
    code = with_plugin(facts.code, [name.partition(":")[0]])
    return replace(facts, code=replace(code, directory=str(Path.cwd())))
