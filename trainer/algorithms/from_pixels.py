"""A2C and PPO on images, with DrAC (Raileanu et al. 2021) as an option of PPO.

The losses are those of `a2c.py` and `ppo.py`. What differs is what a pass costs: actor and critic share one
trunk, what it gave while acting is kept and not computed again, and a batch goes through it in chunks.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial
from typing import Any, Generic, TypeVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from rlboard.spec.frames import chunk_size
from rlboard.spec.models import A2cPixelParams, PpoPixelParams
from rlboard.trainer import pulse
from rlboard.trainer.algorithms.a2c import a2c_optimizer, a2c_terms
from rlboard.trainer.algorithms.augmentations import AUGMENTATIONS
from rlboard.trainer.algorithms.on_policy import Judged, Samples
from rlboard.trainer.algorithms.optimise import adam, scheduled, set_learning_rate, step_down
from rlboard.trainer.algorithms.ppo import ppo_terms
from rlboard.trainer.algorithms.protocol import Task
from rlboard.trainer.buffers.frames import FrameRollout, FrameSteps
from rlboard.trainer.buffers.rollout import generalised_advantages
from rlboard.trainer.buffers.transitions import Outcome
from rlboard.trainer.envs.normalize import RewardScaler
from rlboard.trainer.networks.distributions import Categorical, Gaussian
from rlboard.trainer.networks.impala import Impala
from rlboard.trainer.networks.mlp import Mlp

P = TypeVar("P", A2cPixelParams, PpoPixelParams)

Terms = dict[str, Tensor]
Objective = Callable[[Judged, Tensor, Tensor], Terms]
"""From what the networks say of a chunk, its images and the actor's outputs, to means that include `loss`."""


def drac_terms(
    distribution: Categorical | Gaussian, plain: tuple[Tensor, Tensor], augmented: tuple[Tensor, Tensor]
) -> Terms:
    """Each side is the actor's outputs and the values. Only the augmented one is trained."""
    return {
        "drac_policy_loss": distribution.divergence(plain[0], augmented[0]).mean(),
        "drac_value_loss": functional.mse_loss(augmented[1], plain[1].detach()),
    }


class PixelOnPolicy(ABC, Generic[P]):
    """The critic reads the actor's features."""

    acting_network = "actor"
    STATE_FIELDS = ("random", "optimizer", "_rollout", "_reward_scaler")
    optimizer: torch.optim.Optimizer

    def __init__(self, params: P, task: Task) -> None:
        self.params: P = params
        self.task, self.random = task, np.random.default_rng(task.seed)
        coder, actor = task.coder, task.network(params)
        assert isinstance(actor, Impala)
        self.actor: Impala = actor
        self.critic = Mlp(actor.width, [], 1, params.activation)
        # A small last layer starts the policy close to uniform.
        actor.head.initialise_orthogonal(output_gain=0.01)
        self.critic.initialise_orthogonal(output_gain=1.0)
        self.distribution: Categorical | Gaussian = (
            Categorical() if coder.discrete else Gaussian(coder.outputs, params.log_std_init)
        )
        self.networks: dict[str, nn.Module] = {
            "actor": actor,
            "critic": self.critic,
            "distribution": self.distribution,
        }
        self.parameters = list(nn.ModuleDict(self.networks).to(task.device).parameters())
        self.chunk = chunk_size(actor.layout, params.channels, on_gpu=task.device.type == "cuda")

        n_steps = min(params.n_steps, task.steps)
        self._rollout = FrameRollout(n_steps, task.rows, coder.inputs, coder.outputs, coder.discrete)
        self._reward_scaler = RewardScaler(task.rows, params.gamma) if params.normalize_rewards else None

    @abstractmethod
    def improve(self, samples: Samples, places: Tensor, progress: float) -> dict[str, float]:
        """Learns from those places in one rollout. `progress` is the share of the run that came before it."""

    def outputs_and_values(self, images: Tensor) -> tuple[Tensor, Tensor]:
        with torch.autocast(self.task.device.type, torch.bfloat16, enabled=self.params.mixed_precision):
            features = self.actor.features(images).float()
        return self.actor.head(features), self.critic(features).squeeze(-1)

    @torch.no_grad()
    def _look(self, frames: NDArray[Any]) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
        chunks = torch.split(self.task.tensor(frames), self.chunk)
        outputs, values = zip(
            *(self.outputs_and_values(self.actor.images(each)) for each in chunks), strict=True
        )
        return torch.cat(outputs).numpy(force=True), torch.cat(values).numpy(force=True)

    def act(self, observations: NDArray[Any], step: int) -> NDArray[Any]:
        self._seen = self._look(observations)
        return self.distribution.sample(self._seen[0], self.random)

    def learn(self, outcome: Outcome, step: int) -> dict[str, float]:
        reward, is_last = outcome.reward, self._rollout.room == 1 or step >= self.task.steps
        if self._reward_scaler:
            reward = self._reward_scaler.scale(reward, outcome.ended, outcome.present)
        next_value = np.zeros_like(reward)
        if (needed := ~outcome.terminated & (outcome.truncated | is_last)).any():
            next_value[needed] = self._look(outcome.next_observation[needed])[1]
        flags = outcome.terminated, outcome.truncated, outcome.present
        frames: NDArray[Any] = outcome.observation
        self._rollout.add(FrameSteps(frames, outcome.action, *self._seen, next_value, reward, *flags))
        if not is_last:
            return {}
        params, rollout = self.params, self._rollout.drain()
        progress = (step - len(rollout.reward) * params.n_envs) / self.task.steps
        learning_rate = scheduled(params.learning_rate, params.learning_rate_schedule, progress)
        set_learning_rate(self.optimizer, learning_rate)
        places = self.task.tensor(np.flatnonzero(rollout.present))
        return self.improve(self._prepare(rollout), places, progress) | {"learning_rate": learning_rate}

    @torch.no_grad()
    def _prepare(self, rollout: FrameSteps) -> Samples:
        params = self.params
        advantages = generalised_advantages(
            rollout, rollout.value, rollout.next_value, params.gamma, params.gae_lambda
        )
        columns = rollout.frame, rollout.action, rollout.outputs, advantages, advantages + rollout.value
        frame, action, outputs, advantage, target = (self.task.tensor(each).flatten(0, 1) for each in columns)
        log_prob, _ = self.distribution.log_prob_and_entropy(outputs, action)
        return Samples(frame, action, log_prob, advantage, target)

    def update(self, samples: Samples, batch: Tensor, objective: Objective) -> dict[str, float]:
        """One step on the mean over the batch, whose gradient is added up chunk by chunk."""
        advantages = samples.advantage[batch]
        if self.params.normalize_advantage and len(batch) > 1:
            advantages = (advantages - advantages.mean()) / (advantages.std() + 1e-8)
        self.optimizer.zero_grad()
        count, shares = -(-len(batch) // self.chunk), []
        for places, advantage in zip(batch.tensor_split(count), advantages.tensor_split(count), strict=True):
            images = self.actor.images(samples.observation[places])
            outputs, value = self.outputs_and_values(images)
            log_prob, entropy = self.distribution.log_prob_and_entropy(outputs, samples.action[places])
            recorded = samples.log_prob[places], advantage, samples.value_target[places]
            terms = objective(Judged(log_prob, entropy, value, *recorded), images, outputs)
            share = len(places) / len(batch)
            torch.autograd.backward(share * terms["loss"])
            shares.append(share * torch.stack(list(terms.values())).detach())
            pulse.beat()
        means = dict(zip(terms, torch.stack(shares).sum(dim=0).tolist(), strict=True))
        step_down(means["loss"], self.optimizer, self.parameters, self.params.max_grad_norm)
        return means


class PixelA2c(PixelOnPolicy[A2cPixelParams]):
    def __init__(self, params: A2cPixelParams, task: Task) -> None:
        super().__init__(params, task)
        self.optimizer = a2c_optimizer(self.parameters, params)

    def improve(self, samples: Samples, places: Tensor, progress: float) -> dict[str, float]:
        return self.update(samples, places, lambda now, images, outputs: a2c_terms(now, self.params))


class PixelPpo(PixelOnPolicy[PpoPixelParams]):
    """An augmentation keeps no state, so it may be changed for another at any step."""

    def __init__(self, params: PpoPixelParams, task: Task) -> None:
        super().__init__(params, task)
        self.optimizer = adam(self.parameters, params.learning_rate, eps=1e-5)

    def objective(self, clip_range: float, now: Judged, images: Tensor, outputs: Tensor) -> Terms:
        params = self.params
        terms = ppo_terms(now, params, clip_range)
        if params.augmentation == "none":
            return terms
        changed = AUGMENTATIONS[params.augmentation](images, self.random)
        augmented = self.outputs_and_values(changed.contiguous(memory_format=torch.channels_last))
        drac = drac_terms(self.distribution, (outputs, now.value), augmented)
        return terms | drac | {"loss": terms["loss"] + params.augmentation_coef * sum(drac.values())}

    def improve(self, samples: Samples, places: Tensor, progress: float) -> dict[str, float]:
        params = self.params
        objective = partial(
            self.objective, scheduled(params.clip_range, params.clip_range_schedule, progress)
        )
        updates = []
        for _ in range(params.n_epochs):
            shuffled = places[self.task.tensor(self.random.permutation(len(places)))]
            updates += [
                self.update(samples, each, objective) for each in torch.split(shuffled, params.batch_size)
            ]
        return {name: sum(each[name] for each in updates) / len(updates) for name in updates[0]}
