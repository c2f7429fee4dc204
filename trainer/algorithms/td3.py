"""Twin delayed DDPG (Fujimoto et al. 2018): DDPG with three remedies for a critic that overestimates."""

import numpy as np
from torch import Tensor

from rlboard.spec.params import Td3Params
from rlboard.trainer.algorithms.continuous import ReplaySamples
from rlboard.trainer.algorithms.ddpg import Ddpg
from rlboard.trainer.algorithms.protocol import Metrics, Task


def smoothed(action: Tensor, noise: Tensor, std: float, clip: float) -> Tensor:
    """Target policy smoothing: a nearby action, so that the target cannot rest on a narrow peak."""
    return (action + (std * noise).clamp(-clip, clip)).clamp(-1, 1)


class Td3(Ddpg[Td3Params]):
    """Trusts the lower of two critics, smooths the target action, and delays the actor's updates."""

    def __init__(self, params: Td3Params, task: Task) -> None:
        super().__init__(params, task)
        self.target_noise = np.zeros((params.batch_size, task.coder.outputs), np.float32)

    def update(self, batch: ReplaySamples) -> Metrics:
        self.random.standard_normal(dtype=np.float32, out=self.target_noise)
        if self.updates % self.params.policy_delay == 0:
            return super().update(batch)
        return self.update_critics(batch)

    def target_action(self, next_observation: Tensor) -> Tensor:
        action, noise = super().target_action(next_observation), self.task.tensor(self.target_noise)
        return smoothed(action, noise, self.params.target_policy_noise, self.params.target_noise_clip)
