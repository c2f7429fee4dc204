"""Twin delayed DDPG (Fujimoto et al. 2018): DDPG with three remedies for a critic that overestimates."""

import torch
from torch import Tensor

from rlboard.spec.params import Td3Params
from rlboard.trainer.algorithms.ddpg import Ddpg
from rlboard.trainer.algorithms.off_policy import Batch


def smoothed(action: Tensor, noise: Tensor, std: float, clip: float) -> Tensor:
    """A nearby action, so that the target cannot rest on a narrow peak of the critic."""
    return (action + (std * noise).clamp(-clip, clip)).clamp(-1, 1)


class Td3(Ddpg[Td3Params]):
    n_critics = 2

    def update(self, batch: Batch) -> dict[str, float]:
        params = self.params
        with torch.no_grad():
            best = self.actor_target(batch.next_observation).tanh()
            next_action = smoothed(
                best, self.noise(len(best)), params.target_policy_noise, params.target_noise_clip
            )
            # The lower of two critics.
            next_value = self.critic_target(batch.next_observation, next_action).amin(dim=0)
        metrics = self.update_critic(batch, next_value)
        # The actor waits for the critics to settle.
        if self.updates % params.policy_delay == 0:
            metrics |= self.update_actor_and_targets(batch)
        return metrics
