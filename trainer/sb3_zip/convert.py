"""Converting a model of Stable-Baselines3 into a weights file."""

import os
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from rlboard.env_factory.inspection import inspect_here
from rlboard.env_factory.make import build_env
from rlboard.errors import InvalidInput, summarise
from rlboard.output_files import checked_target, write_output
from rlboard.spec.env_spec import EnvFacts, EnvSpec
from rlboard.spec.env_trust import OWNER
from rlboard.spec.resolve import resolve
from rlboard.spec.run import RunSpec
from rlboard.spec.spaces import build_space
from rlboard.trainer.agent import Agent
from rlboard.trainer.checkpoints.weights import Metadata, dump_weights
from rlboard.trainer.envs.space_encoding import SpaceCoder
from rlboard.trainer.playing.policy import rebuild_policy
from rlboard.trainer.sb3_zip.architecture import (
    Architecture,
    architecture_of,
    training_settings,
    without_shared_layers,
)
from rlboard.trainer.sb3_zip.archives import reporting_damage
from rlboard.trainer.sb3_zip.converted_tensors import converted_tensors, embedded_statistics
from rlboard.trainer.sb3_zip.finding_statistics import find_statistics, read_fitting
from rlboard.trainer.sb3_zip.inputs import has_start
from rlboard.trainer.sb3_zip.layers import ON_POLICY
from rlboard.trainer.sb3_zip.raw_observations import why_not_raw
from rlboard.trainer.sb3_zip.saved_model import EXPORT_MARK, KIND, Observation, SavedModel, read_saved_model
from rlboard.trainer.sb3_zip.space_checks import check_actions, check_observations
from rlboard.trainer.sb3_zip.statistics import FlatStatistics

_DRIFT = (
    "The VecNormalize did not clip every number at 10, as rlboard does. The first layers make up for it, so "
    "the policy acts the same. A run that starts from it updates the statistics, and slowly undoes this."
)


@dataclass(frozen=True)
class Sb3Conversion:
    """What `convert_sb3` wrote."""

    path: str
    env: str
    algorithm: str
    step: int
    params: dict[str, Any]
    """The parameters that a run needs in order to start from these weights."""
    notes: list[str]


class _Converter:
    """One saved model, checked against one environment."""

    def __init__(self, model: SavedModel, architecture: Architecture, spec: RunSpec, facts: EnvFacts) -> None:
        self._model, self._architecture, self._spec, self._facts = model, architecture, spec, facts
        self.notes: list[str] = []
        if facts.players > 1 or facts.is_turn_based:
            raise InvalidInput("env", f"{spec.env} has several players, and SB3 trains only one")
        try:
            self._observations = build_space(facts.observation_space)
            self._actions = build_space(facts.action_space)
        except ValueError as error:
            raise InvalidInput("env", f"{spec.env}: {error}") from error
        self._check_env()

    def _check_env(self) -> None:
        model, env = self._model, self._spec.env
        self.notes += check_observations(env, self._observations, model.space("observation_space"))
        check_actions(env, self._actions, model.space("action_space"))
        if (
            has_start(self._observations) or has_start(self._actions)
        ) and EXPORT_MARK not in model.attributes:
            cause = f"{env} has a discrete space whose start is not 0. SB3 ignores that, and rlboard does not"
            raise InvalidInput("env", f"{cause}, so the policy would not act the same")
        if self._architecture.params["action_masks"] and not self._facts.gives_masks:
            advice = "give it an action_masks() method, or a wrapper that has one"
            raise InvalidInput(
                "env", f"the model is a MaskablePPO, but {env} gives no action masks; {advice}"
            )

    def required_params(self, statistics: FlatStatistics | None) -> dict[str, Any]:
        params = dict(self._architecture.params)
        if not self._facts.gives_masks:
            del params["action_masks"]
        if self._architecture.algorithm in ON_POLICY and self._facts.action_space["type"] == "box":
            params["rescale_actions"] = False
        return params | ({"normalize_observations": True} if statistics else {})

    def _new_agent(self, statistics: FlatStatistics | None) -> Agent:
        """The agent of a run like the model's. So the file is described as that run's would be."""
        seed = self._model.attributes.get("seed")
        params = training_settings(self._model, self._architecture) | self.required_params(statistics)
        changes = {"algorithm": self._architecture.algorithm, "params": params}
        try:
            [config] = resolve(self._spec.model_copy(update=changes), lambda spec, seconds: self._facts)
        except InvalidInput as error:
            raise self._model.refusal(f"cannot be represented in rlboard: {error}") from error
        config = config.model_copy(update={"seed": seed if type(seed) is int and 0 <= seed < 2**32 else 0})
        with torch.random.fork_rng(devices=[]):
            return Agent(config, SpaceCoder(self._observations, self._actions), rows=1)

    def weights(self, statistics: FlatStatistics | None) -> tuple[Metadata, dict[str, Tensor]]:
        agent = self._new_agent(statistics)
        tensors = converted_tensors(self._model, self._architecture, self._observations, statistics)
        expected = agent.weights()
        for name in sorted(expected.keys() | tensors.keys()):
            if name not in tensors or name not in expected or tensors[name].shape != expected[name].shape:
                raise self._model.refusal(f"has layers that do not fit its spaces or each other, at {name}")
        steps = self._model.attributes.get("num_timesteps")
        return agent.metadata(steps if type(steps) is int and 0 <= steps < 2**63 else 0), tensors

    def _why_not_raw(self, last: Observation, original: Observation) -> str | None:
        policy = rebuild_policy(*self.weights(None))
        try:
            with closing(build_env(EnvSpec.of(self._spec), OWNER)) as env:
                return why_not_raw(last, original, self._observations, env, policy.act)
        except Exception as error:
            cause = (
                f"could not be played, to tell whether the model needs a VecNormalize ({summarise(error)})"
            )
            raise InvalidInput("env", f"{cause}; give --vec-normalize or --raw-observations") from error

    def statistics(self, given: Path | None, raw_observations: bool) -> FlatStatistics | None:
        model = self._model
        if embedded := embedded_statistics(model):
            is_wrapped = self._architecture.algorithm in ON_POLICY and model.attributes.get(
                "_last_original_obs"
            )
            if given or (is_wrapped and not raw_observations):
                cause = "has statistics of its own, to which a VecNormalize's cannot be added"
                raise model.refusal(f"{cause}. If that had norm_obs=False, give --raw-observations")
            return embedded
        if raw_observations:
            return None
        space = model.space("observation_space")
        if given:
            found = read_fitting(given, space)
        else:
            is_on_policy = self._architecture.algorithm in ON_POLICY
            searched, notes = find_statistics(model, self._spec.env, is_on_policy, self._why_not_raw)
            self.notes += notes
            if searched is None:
                return None
            found = searched
        if not found.moments:
            self.notes.append(f"{found.path} has norm_obs=False, so observations are not normalised.")
            return None
        statistics = found.flatten(space)
        if (statistics.factors != 1).any():
            self.notes.append(_DRIFT)
        return statistics


def convert_sb3(
    model: str | os.PathLike[str],
    output: str | os.PathLike[str],
    env: str,
    *,
    env_kwargs: Mapping[str, Any] | None = None,
    wrappers: Sequence[Any] = (),
    vec_normalize: str | os.PathLike[str] | None = None,
    raw_observations: bool = False,
) -> Sb3Conversion:
    """Save the policy and critics of a zip from `model.save` as a weights file. Nothing is unpickled.

    `vec_normalize` is a file with the statistics of the `VecNormalize` that the model was trained under.
    `raw_observations` says that its observations were not normalised, whatever the zip suggests.
    """
    if vec_normalize and raw_observations:
        raise InvalidInput("vec_normalize", "cannot go with raw_observations")
    target = checked_target(output, model)
    if target.suffix in (".zip", ".onnx"):
        raise InvalidInput("output", f"is named {target.name}, but convert writes a .safetensors file")
    task = {"env": env, "env_kwargs": dict(env_kwargs or {}), "wrappers": list(wrappers)}
    untrained = {"model": "mlp", "steps": 1, "preset": False, "backend": "torch", "device": "cpu"}
    spec = RunSpec.parse(task | untrained | {"algorithm": ""})
    saved = read_saved_model(Path(model))
    with reporting_damage(saved.path, KIND):
        saved = without_shared_layers(saved)
        architecture = architecture_of(saved)
    facts = inspect_here(EnvSpec.of(spec))
    with reporting_damage(saved.path, KIND):
        converter = _Converter(saved, architecture, spec, facts)
        statistics = converter.statistics(Path(vec_normalize) if vec_normalize else None, raw_observations)
        metadata, tensors = converter.weights(statistics)
    write_output(target, dump_weights(metadata, tensors))
    params = converter.required_params(statistics)
    return Sb3Conversion(str(target), env, metadata.algorithm, metadata.step, params, converter.notes)
