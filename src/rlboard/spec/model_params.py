"""The parameters that go with a model.

`Layers`, `Plasticity`, `ImpalaChannels` and `Convolutions` are models' own, and the table in `models.py`
names them. The others are what PPO, A2C and DQN take when their model reads sequences, images or grids.
"""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from rlboard.errors import InvalidInput
from rlboard.spec.grids import ChannelsAxis
from rlboard.spec.params import A2cParams, Activation, DqnParams, Params, PpoParams, Width, with_default
from rlboard.spec.validation import WHOLE, Checked, Number, Whole

MAX_LAMBDA = 0.99
_LEAST_MAP_DIM = 16


class Layers(Checked):
    """The size of a model's memory."""

    hidden_dim: Width = 64
    """Units in each layer of memory."""
    num_layers: Whole = Field(1, ge=1, le=8)
    """Layers of memory, each reading the one before."""


class Plasticity(Layers):
    """The parameters of a multi-plasticity network."""

    input_map_dim: Annotated[int, Field(ge=0, le=4096), WHOLE] | None = None
    """Width of the fixed random map that the input goes through; 0 for none. Automatic is at least 16."""
    eta_init: Number = Field(0.01, ge=-100, le=100)
    """The initial rate at which activity changes the synapses. It is trained."""
    lambda_init: Number = Field(0.95, gt=0, lt=MAX_LAMBDA)
    """The initial fraction of the change that lasts to the next step. It is trained, and stays under 0.99."""


def input_map_width(params: Mapping[str, Any], inputs: int) -> int:
    """The width of a plastic network's fixed random input map, or 0 if it has none."""
    width: int | None = params["input_map_dim"]
    return max(_LEAST_MAP_DIM, inputs + 1) if width is None else width


class ImpalaChannels(Checked):
    """The size of IMPALA's convolutional trunk."""

    channels: list[Annotated[int, Field(ge=1, le=1024), WHOLE]] = Field(
        [16, 32, 32], min_length=1, max_length=8
    )
    """Channels of each stage: a convolution, a pooling that halves the image, and two residual blocks."""


class Convolutions(Checked):
    """The size of the small convolutional network, and how it reads a grid."""

    channels: list[Annotated[int, Field(ge=1, le=1024), WHOLE]] = Field([16, 32], min_length=1, max_length=8)
    """Channels of each convolution."""
    features_dim: Width = 128
    """Width of the dense layer that follows a grid's convolutions."""
    channels_axis: ChannelsAxis = "auto"
    """Whether a grid has its channels first or last. Automatic goes by its shape."""


class Memory(Checked):
    """What every algorithm takes with a model that reads sequences."""

    net_arch: list[Width] = Field([], max_length=8)
    """Width of each dense layer after the memory."""
    sequence_length: Whole = Field(64, ge=1, le=10_000)
    """Episodes are cut into sequences of this many steps for learning."""


class OnPolicyMemory(Memory):
    """What PPO and A2C add for sequences."""

    first_action_bias: Number = Field(0.0, ge=-20, le=20)
    """Added to the first discrete action's logit at the start. In the cognitive tasks it means fixating."""


class A2cMemoryParams(OnPolicyMemory, A2cParams):
    """A2C's parameters with a model that has memory."""

    n_steps: Whole = with_default(A2cParams, "n_steps", 64)

    def without_kernels(self) -> list[str]:
        return super().without_kernels() + (["use_sde with a memory"] if self.use_sde else [])


class PpoMemoryParams(OnPolicyMemory, PpoParams):
    """PPO's parameters with a model that has memory."""

    batch_size: Whole = Field(256, ge=1, le=65_536)
    """Transitions in one gradient update, roughly, since sequences are kept whole."""

    def without_kernels(self) -> list[str]:
        return super().without_kernels() + (["use_sde with a memory"] if self.use_sde else [])


class DqnMemoryParams(Memory, DqnParams):
    """DQN's parameters with a model that has memory."""

    batch_size: Whole = Field(32, ge=1, le=65_536)
    """Sequences in one gradient update."""
    burn_in: Whole = Field(16, ge=0, le=10_000)
    """Earlier steps that rebuild the memory before a sequence from the middle of an episode."""

    @model_validator(mode="after")
    def _sequences_fit_in_replay(self) -> Self:
        if (needed := self.batch_size * self.sequence_length) > self.buffer_size:
            raise InvalidInput(
                "", f"batch_size times sequence_length ({needed}) exceeds buffer_size ({self.buffer_size})"
            )
        return self

    @model_validator(mode="after")
    def _replays_sequences_as_stored(self) -> Self:
        for name in ("n_steps", "use_her", "normalize_observations", "normalize_rewards"):
            if getattr(self, name) != DqnParams.model_fields[name].default:
                raise InvalidInput(name, "is not for dqn with a model that has memory; use mlp, or ppo")
        return self


Augmentation = Literal[
    "none", "crop", "grayscale", "cutout", "cutout-color", "flip", "rotate", "random-conv", "color-jitter"
]


class Pixels(Checked):
    """What every algorithm takes with a model that reads images."""

    net_arch: list[Width] = Field([256], max_length=8)
    """Width of each dense layer after the convolutions."""
    activation: Activation = "relu"
    """Non-linearity of the dense layers. That of the convolutions is always relu."""

    @field_validator("normalize_observations", check_fields=False)
    @classmethod
    def _frames_stay_bytes(cls, wanted: bool) -> bool:
        if wanted:
            raise ValueError("is not for impala, which stores frames as bytes and divides them by 255")
        return wanted


class OnPolicyPixels(Pixels):
    """What PPO and A2C add for images."""

    normalize_observations: bool = False
    """Must stay false for images, which are divided by 255."""
    mixed_precision: bool = False
    """Train the trunk in bfloat16. That is faster only on GPUs and CPUs that have instructions for it."""

    @model_validator(mode="after")
    def _dense_layers_are_shared(self) -> Self:
        if getattr(self, "critic_net_arch", None) is not None:
            raise InvalidInput("critic_net_arch", "is not for impala, whose actor and critic share net_arch")
        return self


class A2cPixelParams(OnPolicyPixels, A2cParams):
    """A2C's parameters on images."""

    n_envs: Whole = with_default(Params, "n_envs", 16)


class PpoPixelParams(OnPolicyPixels, PpoParams):
    """PPO's parameters on images."""

    n_envs: Whole = with_default(Params, "n_envs", 8)
    n_steps: Whole = with_default(PpoParams, "n_steps", 128)
    batch_size: Whole = with_default(PpoParams, "batch_size", 256)
    n_epochs: Whole = with_default(PpoParams, "n_epochs", 3)
    augmentation: Augmentation = "none"
    """DrAC: the policy and the value are also trained to be the same on frames that are changed this way."""
    augmentation_coef: Number = Field(0.1, ge=0, le=100)
    """Weight of DrAC's two terms."""


class DqnPixelParams(Pixels, DqnParams):
    """DQN's parameters on images."""

    buffer_size: Whole = with_default(DqnParams, "buffer_size", 50_000)


class Grids(Checked):
    """What PPO, A2C and DQN take with a model that reads grids."""

    net_arch: list[Width] = Field([64], max_length=8)
    """Width of each dense layer that reads the grids' features and the rest of the observation."""
    activation: Activation = "relu"
    """Non-linearity of those layers. That of a grid's own layers is always relu."""


class A2cGridParams(Grids, A2cParams):
    """A2C's parameters on grids."""

    n_envs: Whole = with_default(Params, "n_envs", 16)


class PpoGridParams(Grids, PpoParams):
    """PPO's parameters on grids."""

    n_envs: Whole = with_default(Params, "n_envs", 8)
    n_steps: Whole = with_default(PpoParams, "n_steps", 128)
    batch_size: Whole = with_default(PpoParams, "batch_size", 128)
    n_epochs: Whole = with_default(PpoParams, "n_epochs", 4)


class DqnGridParams(Grids, DqnParams):
    """DQN's parameters on grids."""

    buffer_size: Whole = with_default(DqnParams, "buffer_size", 100_000)


def layers_as_net_arch(params: dict[str, Any]) -> dict[str, Any]:
    """Turn `hidden_dim` and `num_layers` into `net_arch`, so that one spec can also try an `mlp`."""
    given = {name: params[name] for name in Layers.model_fields if name in params}
    if not given:
        return params
    if "net_arch" in params:
        raise InvalidInput("params.net_arch", "for mlp, give either this or hidden_dim and num_layers")
    layers = Layers.parse(given, within="params")
    others = {name: value for name, value in params.items() if name not in given}
    return others | {"net_arch": [layers.hidden_dim] * layers.num_layers}
