"""The actor and critic of PPO and A2C on images, with DrAC (Raileanu et al. 2021) as an option of PPO."""

import math
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from rlboard.spec.frames import chunk_size
from rlboard.spec.model_params import A2cPixelParams, PpoPixelParams
from rlboard.trainer import liveness
from rlboard.trainer.algorithms.actor_critic.augmentations import AUGMENTATIONS
from rlboard.trainer.algorithms.actor_critic.feedforward import ActorCritic, Indices, Loss, exceeds_kl
from rlboard.trainer.algorithms.optimizers import clip_and_step
from rlboard.trainer.algorithms.protocol import Metrics, model_size
from rlboard.trainer.buffers.rollout import ImageSteps, RolloutBuffer
from rlboard.trainer.buffers.transitions import Outcome, allocate_actions
from rlboard.trainer.distributions.base import Distribution
from rlboard.trainer.networks.base import ImageNetwork


def drac_terms(
    distribution: Distribution, plain: tuple[Tensor, Tensor], augmented: tuple[Tensor, Tensor]
) -> dict[str, Tensor]:
    """DrAC's two regularisers. Each side is (actor's outputs, values); only the augmented one is trained."""
    return {
        "drac_policy_loss": distribution.kl_divergence(plain[0], augmented[0]).mean(),
        "drac_value_loss": functional.mse_loss(augmented[1], plain[1].detach()),
    }


class ImageActorCritic(ActorCritic):
    """Spares the convolutional trunk, which actor and critic share, since a pass through it is costly.

    The outputs and values from acting are stored, and not computed again. A batch goes through the trunk
    in chunks that fit the cache, and their gradients are added up.
    """

    actor: ImageNetwork
    params: A2cPixelParams | PpoPixelParams

    def setup(self) -> None:
        size = model_size(self.task.model, self.params, self.task.coder)
        self.chunk_size = chunk_size(size.widest_layer, on_gpu=self.task.device.type == "cuda")

    def make_rollout(self, shape: tuple[int, int]) -> RolloutBuffer[Any]:
        coder = self.task.coder
        observation = np.zeros((*shape, coder.inputs), np.uint8)
        action = allocate_actions(shape, coder.action_shape)
        n_features = self.actor.head.sizes[-2] if self.params.use_sde else 0
        outputs = np.zeros((*shape, coder.outputs + n_features), np.float32)
        value, next_value, reward = np.zeros((3, *shape), np.float32)
        flags = np.zeros((3, *shape), np.bool_)
        return RolloutBuffer(ImageSteps(observation, action, outputs, value, next_value, reward, *flags))

    def features(self, images: Tensor) -> Tensor:
        with torch.autocast(self.task.device.type, torch.bfloat16, enabled=self.params.mixed_precision):
            return self.actor.features(images).float()

    def outputs_and_values(self, images: Tensor) -> tuple[Tensor, Tensor]:
        features = self.features(images)
        return self.actor.head(features), self.critic(features).squeeze(-1)

    @torch.no_grad()
    def _predict(self, frames: NDArray[Any]) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
        chunks = torch.split(self.task.tensor(frames), self.chunk_size)
        predictions = [self.outputs_and_values(self.actor.images(chunk)) for chunk in chunks]
        outputs, values = zip(*predictions, strict=True)
        return torch.cat(outputs).numpy(force=True), torch.cat(values).numpy(force=True)

    def actor_outputs(self, observations: NDArray[Any]) -> NDArray[np.float32]:
        self._outputs, self._value = self._predict(observations)
        return self._outputs

    def store(self, outcome: Outcome, ends_rollout: bool) -> None:
        observation, action, reward, next_observation, *flags = self.normalize(outcome)
        # Elsewhere the next value is not needed, or it is the value of the next step.
        needs_next_value = ~outcome.terminated & (outcome.truncated | ends_rollout)
        if self.task.turn_based:
            # Any of a player's transitions may turn out to be its last in this rollout.
            needs_next_value = outcome.present & ~outcome.terminated
        next_value = np.zeros_like(reward)
        if needs_next_value.any():
            _, next_value[needs_next_value] = self._predict(next_observation[needs_next_value])
        self.rollout.add((observation, action, self._outputs, self._value, next_value, reward, *flags))

    @torch.no_grad()
    def compute_advantages(self) -> None:
        rollout: ImageSteps = self.rollout.drain()
        np.copyto(rollout.next_value[:-1], rollout.value[1:], where=~rollout.truncated[:-1])
        self.set_samples(rollout, self.flatten(rollout.outputs), rollout.value, rollout.next_value)

    def update(self, batch: Indices, loss: Loss, max_kl: float = math.inf) -> Metrics:
        indices = self.task.tensor(batch)
        n_chunks = math.ceil(len(batch) / self.chunk_size)
        advantages = self.advantages(indices).tensor_split(n_chunks)
        self.optimizer.zero_grad()
        weighted_terms = []
        for chunk, advantage in zip(indices.tensor_split(n_chunks), advantages, strict=True):
            terms = self.loss_terms(chunk, advantage, loss)
            weight = len(chunk) / len(batch)
            torch.autograd.backward(weight * terms["loss"])
            weighted_terms.append(weight * torch.stack(list(terms.values())).detach())
            liveness.beat()
        metrics = dict(zip(terms, torch.stack(weighted_terms).sum(dim=0).tolist(), strict=True))
        if not exceeds_kl(metrics, max_kl):
            clip_and_step(metrics["loss"], self.optimizer, self.params.max_grad_norm)
        return metrics

    def loss_terms(self, indices: Tensor, advantage: Tensor, loss: Loss) -> dict[str, Tensor]:
        """The algorithm's loss on one chunk, with DrAC's terms added if there is an augmentation."""
        params = self.params
        images = self.actor.images(self.samples.observation[indices])
        evaluated, outputs = self.evaluate_actions(indices, self.features(images), advantage)
        terms = loss(evaluated)
        if not isinstance(params, PpoPixelParams) or params.augmentation == "none":
            return terms
        augmented_images = AUGMENTATIONS[params.augmentation](images, self.random)
        augmented = self.outputs_and_values(augmented_images.contiguous(memory_format=torch.channels_last))
        augmented = self.masked(augmented[0], indices), augmented[1]
        drac = drac_terms(self.distribution, (outputs, evaluated.value), augmented)
        return terms | drac | {"loss": terms["loss"] + params.augmentation_coef * sum(drac.values())}
