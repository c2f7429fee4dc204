"""Each algorithm's parameters, with their ranges and defaults. The API and the form are built from these."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from rlboard.errors import InvalidInput
from rlboard.spec.validation import WHOLE, Checked, Number, Whole

Activation = Literal["relu", "tanh"]
Schedule = Literal["constant", "linear"]
Width = Annotated[int, Field(ge=1, le=4096), WHOLE]


class Params(Checked):
    learning_rate: Number = Field(3e-4, gt=0, le=1)
    """Adam's step size."""
    learning_rate_schedule: Schedule = "constant"
    """`linear` lowers the learning rate to zero over the run."""
    gamma: Number = Field(0.99, ge=0, le=1)
    """Discount for each step."""
    batch_size: Whole = Field(64, ge=1, le=65_536)
    """Transitions in one gradient update."""
    net_arch: list[Width] = Field([64, 64], max_length=8)
    """Width of each hidden layer."""
    activation: Activation = "tanh"
    """Non-linearity between layers."""
    n_envs: Whole = Field(1, ge=1, le=256)
    """Copies of the environment that are stepped together."""
    max_grad_norm: Number = Field(0.5, gt=0, le=1e9)
    """Gradients with a larger norm are scaled down to it."""


class DqnParams(Params):
    learning_rate: Number = Field(1e-4, gt=0, le=1)
    """Adam's step size."""
    batch_size: Whole = Field(32, ge=1, le=65_536)
    """Transitions in one gradient update."""
    activation: Activation = "relu"
    """Non-linearity between layers."""
    max_grad_norm: Number = Field(10.0, gt=0, le=1e9)
    """Gradients with a larger norm are scaled down to it."""
    buffer_size: Whole = Field(1_000_000, ge=1, le=100_000_000)
    """Transitions that replay holds."""
    learning_starts: Whole = Field(100, ge=0, le=10**12)
    """Steps of random play before the first update."""
    train_freq: Whole = Field(4, ge=1, le=1_000_000)
    """Steps of each environment between rounds of updates."""
    gradient_steps: Whole = Field(1, ge=1, le=100_000)
    """Updates in each round."""
    target_sync_updates: Whole = Field(100, ge=1, le=10**9)
    """Gradient updates between copies to the target network."""
    exploration_fraction: Number = Field(0.1, ge=0, le=1)
    """Share of the run over which epsilon falls."""
    exploration_initial_eps: Number = Field(1.0, ge=0, le=1)
    """Chance of a random action at the start."""
    exploration_final_eps: Number = Field(0.05, ge=0, le=1)
    """Chance of a random action once epsilon has fallen."""
    double_q: bool = False
    """Double DQN: the online network picks the next action and the target network values it."""

    @model_validator(mode="after")
    def _batch_fits_in_replay(self) -> Self:
        if self.batch_size > self.buffer_size:
            raise InvalidInput("", f"batch_size ({self.batch_size}) exceeds buffer_size ({self.buffer_size})")
        return self


class PpoParams(Params):
    n_steps: Whole = Field(2048, ge=1, le=1_000_000)
    """Steps of each environment in one rollout."""
    n_epochs: Whole = Field(10, ge=1, le=1000)
    """Passes over each rollout."""
    gae_lambda: Number = Field(0.95, ge=0, le=1)
    """Advantages from one step (0) to whole returns (1)."""
    clip_range: Number = Field(0.2, gt=0, le=10)
    """How far an action's probability ratio may move from 1."""
    clip_range_schedule: Schedule = "constant"
    """`linear` lowers the clip range to zero over the run."""
    ent_coef: Number = Field(0.0, ge=0, le=100)
    """Weight of the entropy bonus."""
    vf_coef: Number = Field(0.5, ge=0, le=100)
    """Weight of the critic's loss."""
    log_std_init: Number = Field(0.0, ge=-10, le=5)
    """Log of the first standard deviation of continuous actions."""
    normalize_advantage: bool = True
    """Standardise advantages in each batch."""
    normalize_observations: bool = False
    """Standardise observations with running statistics, which are saved with the weights."""
    normalize_rewards: bool = False
    """Scale rewards for learning by the spread of the discounted return. Reported returns stay raw."""
