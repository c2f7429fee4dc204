"""Each algorithm's parameters, with their ranges and defaults. The API and the form are built from these."""

from typing import Annotated, Any, Literal, Self

from pydantic import (
    Field,
    SerializerFunctionWrapHandler,
    ValidationError,
    ValidatorFunctionWrapHandler,
    WrapValidator,
    field_validator,
    model_serializer,
    model_validator,
)

from rlboard.errors import InvalidInput
from rlboard.numeric import to_number
from rlboard.spec.validation import NUMBER, WHOLE, Checked, Number, Whole

Activation = Literal["relu", "tanh", "gelu", "elu", "leaky_relu"]
KERNEL_ACTIVATIONS = ("relu", "tanh")
"""The activations that the `numba` backend has."""
Schedule = Literal["constant", "linear"]
Width = Annotated[int, Field(ge=1, le=4096), WHOLE]
_LIMITS = ("gt", "ge", "le", "max_length")

ADDED_LATER = object()
"""Marks a parameter that earlier releases lacked, as in `Annotated[bool, ADDED_LATER]`.

It is stored only where it is not at its default, so runs that do not use it keep their group, their label
and their files. Its default must train as those releases did, and can never change.
"""


def _auto_or(least: int, most: int) -> WrapValidator:
    """A validator of `auto` or a number in a range. It gives one message, where pydantic would give two."""

    def check(value: Any, handler: ValidatorFunctionWrapHandler) -> Any:
        try:
            if (parsed := handler(value)) == "auto" or least <= parsed <= most:
                return parsed
        except ValidationError:
            pass
        raise ValueError(f"should be 'auto' or a number from {least} to {most}")

    return WrapValidator(check)


def with_default(model: type[Checked], name: str, default: Any) -> Any:
    """Redeclare an inherited field with another default, keeping its range and description."""
    field = model.model_fields[name]
    limits = {key: getattr(rule, key) for rule in field.metadata for key in _LIMITS if hasattr(rule, key)}
    return Field(default, description=field.description, **limits)


class Params(Checked):
    """The parameters that every algorithm has. A plug-in's parameters extend this class."""

    learning_rate: Number = Field(3e-4, gt=0, le=1)
    """The optimiser's step size."""
    learning_rate_schedule: Schedule = "constant"
    """`linear` lowers the learning rate to zero over the run."""
    gamma: Number = Field(0.99, ge=0, le=1)
    """Discount for each step."""
    net_arch: list[Width] = Field([64, 64], max_length=8)
    """Width of each hidden layer."""
    activation: Activation = "tanh"
    """Non-linearity between layers."""
    n_envs: Whole = Field(1, ge=1, le=256)
    """Copies of the environment that are stepped together."""
    max_grad_norm: Number = Field(0.5, gt=0, le=1e9)
    """Gradients with a larger norm are scaled down to it."""
    action_masks: bool | None = None
    """Choose only among the actions that the environment's masks allow. Automatic: if it gives masks."""

    @classmethod
    def added_later(cls) -> dict[str, Any]:
        """The defaults of the parameters that are `ADDED_LATER`, which a stored run may lack."""
        fields = cls.model_fields.items()
        return {name: field.default for name, field in fields if ADDED_LATER in field.metadata}

    @model_serializer(mode="wrap")
    def _without_unused_additions(self, handler: SerializerFunctionWrapHandler) -> dict[str, Any]:
        unused = {name for name, default in self.added_later().items() if getattr(self, name) == default}
        return {name: value for name, value in handler(self).items() if name not in unused}

    def without_kernels(self) -> list[str]:
        """The chosen options that the `numba` backend lacks. With any of them, a run trains on torch."""
        return [] if self.activation in KERNEL_ACTIVATIONS else [f"the activation {self.activation}"]

    def refuse_without(self, switch: str, *names: str) -> None:
        """Refuse those parameters away from their defaults while `switch`, which they depend on, is off."""
        for name in names:
            if not getattr(self, switch) and getattr(self, name) != type(self).model_fields[name].default:
                raise InvalidInput(name, f"would have no effect without {switch}")


class ActorCriticParams(Params):
    """The parameters of every algorithm that has a critic beside its actor."""

    critic_net_arch: Annotated[list[Width] | None, ADDED_LATER] = Field(None, max_length=8)
    """Width of each hidden layer of the critic. Automatic: the same as `net_arch`, which is the actor's."""

    @property
    def critic_layers(self) -> list[int]:
        return self.net_arch if self.critic_net_arch is None else self.critic_net_arch


class OnPolicyParams(ActorCriticParams):
    """The parameters that PPO and A2C share."""

    n_steps: Whole = Field(2048, ge=1, le=1_000_000)
    """Steps of each environment in one rollout."""
    gae_lambda: Number = Field(0.95, ge=0, le=1)
    """GAE's trade-off between one-step advantages (0) and whole returns (1)."""
    ent_coef: Number = Field(0.0, ge=0, le=100)
    """Weight of the entropy bonus."""
    vf_coef: Number = Field(0.5, ge=0, le=100)
    """Weight of the critic's loss."""
    log_std_init: Number = Field(0.0, ge=-10, le=5)
    """Log of the initial standard deviation of continuous actions, or with `use_sde`, of the noise matrix.
    With that, a wider last layer gives more noise, and -2 is usual."""
    rescale_actions: bool | None = None
    """Map outputs of -1 to 1 onto the bounds of continuous actions. Automatic: where they are far from it."""
    normalize_advantage: bool = True
    """Standardise advantages in each batch."""
    normalize_observations: bool = False
    """Standardise observations with running statistics, which are saved with the weights."""
    normalize_rewards: bool = False
    """Divide rewards by the discounted return's standard deviation. Reported returns stay raw."""
    ortho_init: Annotated[bool, ADDED_LATER] = True
    """Start the dense layers with orthogonal weights and a small last layer, and not as torch does."""
    use_sde: Annotated[bool, ADDED_LATER] = False
    """Explore with gSDE: the noise on continuous actions is a random function of the state."""
    sde_sample_freq: Annotated[Whole, ADDED_LATER] = Field(-1, ge=-1, le=1_000_000)
    """Steps between draws of gSDE's noise matrix. -1 draws it only at the start of each rollout."""
    use_expln: Annotated[bool, ADDED_LATER] = False
    """Let gSDE's standard deviations grow only slowly above 1."""
    full_std: Annotated[bool, ADDED_LATER] = True
    """Give gSDE a standard deviation for each feature and action, and not only for each feature."""

    @model_validator(mode="after")
    def _sde_options_have_an_effect(self) -> Self:
        self.refuse_without("use_sde", "sde_sample_freq", "use_expln", "full_std")
        if self.sde_sample_freq == 0:
            raise InvalidInput("sde_sample_freq", "should be at least 1, or -1 for once in each rollout")
        return self


class PpoParams(OnPolicyParams):
    """PPO's parameters."""

    batch_size: Whole = Field(64, ge=1, le=65_536)
    """Transitions in one gradient update."""
    n_epochs: Whole = Field(10, ge=1, le=1000)
    """Passes over each rollout."""
    clip_range: Number = Field(0.2, gt=0, le=10)
    """How far an action's probability ratio may move from 1."""
    clip_range_schedule: Schedule = "constant"
    """`linear` lowers the clip range to zero over the run."""
    clip_range_vf: Annotated[Annotated[float, Field(gt=0, le=1e9), NUMBER] | None, ADDED_LATER] = None
    """How far a value may move from the rollout's, in the units of the rewards."""
    clip_range_vf_schedule: Annotated[Schedule, ADDED_LATER] = "constant"
    """`linear` lowers `clip_range_vf` to zero over the run."""
    target_kl: Annotated[Annotated[float, Field(gt=0, le=1000), NUMBER] | None, ADDED_LATER] = None
    """Stop training on a rollout once `approx_kl` exceeds 1.5 times this."""

    @model_validator(mode="after")
    def _schedule_has_a_value(self) -> Self:
        self.refuse_without("clip_range_vf", "clip_range_vf_schedule")
        return self


class A2cParams(OnPolicyParams):
    """A2C's parameters."""

    learning_rate: Number = with_default(Params, "learning_rate", 7e-4)
    n_steps: Whole = with_default(OnPolicyParams, "n_steps", 5)
    gae_lambda: Number = with_default(OnPolicyParams, "gae_lambda", 1.0)
    normalize_advantage: bool = with_default(OnPolicyParams, "normalize_advantage", False)
    use_rms_prop: bool = True
    """Optimise with RMSprop, as the paper does, and not with Adam."""


class OffPolicyParams(Params):
    """The parameters of every algorithm that learns from a replay buffer."""

    activation: Activation = with_default(Params, "activation", "relu")
    max_grad_norm: Number = with_default(Params, "max_grad_norm", 1e9)
    batch_size: Whole = Field(256, ge=1, le=65_536)
    """Transitions in one gradient update."""
    buffer_size: Whole = Field(1_000_000, ge=1, le=100_000_000)
    """Transitions that the replay buffer holds."""
    learning_starts: Whole = Field(100, ge=0, le=10**12)
    """Steps of random play before the first update."""
    train_freq: Whole = Field(1, ge=1, le=1_000_000)
    """Steps of each environment, or episodes, between rounds of updates."""
    train_freq_unit: Annotated[Literal["step", "episode"], ADDED_LATER] = "step"
    """What `train_freq` counts. Episodes need `n_envs` 1."""
    gradient_steps: Whole = Field(1, ge=-1, le=100_000)
    """Updates in each round. -1 is one for each step that was collected for it."""
    utd: Annotated[float, Field(gt=0, le=1000), NUMBER] | None = None
    """Updates for each environment step, such as 0.25 or 4. It takes the place of `gradient_steps`."""
    n_steps: Annotated[Whole, ADDED_LATER] = Field(1, ge=1, le=100)
    """Rewards in each target, before it bootstraps: the n of an n-step return."""
    normalize_observations: Annotated[bool, ADDED_LATER] = False
    """Standardise observations with running statistics, which are saved with the weights."""
    normalize_rewards: Annotated[bool, ADDED_LATER] = False
    """Divide rewards by the discounted return's standard deviation. Reported returns stay raw."""
    use_her: Annotated[bool, ADDED_LATER] = False
    """Hindsight experience replay: also learn as if a goal that was reached had been the one wanted."""
    n_sampled_goal: Annotated[Whole, ADDED_LATER] = Field(4, ge=1, le=1000)
    """With `use_her`, transitions with a new goal for each one that keeps its own."""
    goal_selection_strategy: Annotated[Literal["future", "final", "episode"], ADDED_LATER] = "future"
    """With `use_her`, where a new goal was reached: later in the episode, at its end, or anywhere in it."""

    @model_validator(mode="before")
    @classmethod
    def _split_train_freq(cls, given: Any) -> Any:
        """Take SB3's `train_freq: [1, "episode"]`."""
        match given:
            case {"train_freq": [count, "step" | "episode" as unit]}:
                return given | {"train_freq": count, "train_freq_unit": unit}
        return given

    @field_validator("gradient_steps")
    @classmethod
    def _trains_at_all(cls, count: int) -> int:
        if count == 0:
            raise ValueError("should be at least 1, or -1 for one update for each step")
        return count

    @model_validator(mode="after")
    def _replay_options_agree(self) -> Self:
        self.refuse_without("use_her", "n_sampled_goal", "goal_selection_strategy")
        if self.use_her and self.n_steps > 1:
            raise InvalidInput("n_steps", "should be 1 with use_her, which gives single steps new goals")
        if self.train_freq_unit == "episode" and self.n_envs > 1:
            raise InvalidInput("train_freq_unit", f"'episode' needs n_envs to be 1, and it is {self.n_envs}")
        return self

    @model_validator(mode="after")
    def _batch_fits_in_replay(self) -> Self:
        if self.batch_size > self.buffer_size:
            raise InvalidInput("", f"batch_size ({self.batch_size}) exceeds buffer_size ({self.buffer_size})")
        return self


class DqnParams(OffPolicyParams):
    """DQN's parameters."""

    learning_rate: Number = with_default(Params, "learning_rate", 1e-4)
    max_grad_norm: Number = with_default(Params, "max_grad_norm", 10.0)
    batch_size: Whole = with_default(OffPolicyParams, "batch_size", 32)
    train_freq: Whole = with_default(OffPolicyParams, "train_freq", 4)
    target_sync_updates: Annotated[int, Field(ge=1, le=10**9), WHOLE] | None = 100
    """Gradient updates between copies to the target network."""
    target_update_interval: Annotated[Annotated[int, Field(ge=1, le=10**12), WHOLE] | None, ADDED_LATER] = (
        None
    )
    """Environment steps between those copies, as in SB3. It takes the place of `target_sync_updates`."""
    tau: Annotated[Number, ADDED_LATER] = Field(1.0, gt=0, le=1)
    """How far each of those moves the target network toward the trained one. 1 copies it."""
    exploration_fraction: Number = Field(0.1, ge=0, le=1)
    """Fraction of the run over which epsilon falls."""
    exploration_initial_eps: Number = Field(1.0, ge=0, le=1)
    """Probability of a random action at the start."""
    exploration_final_eps: Number = Field(0.05, ge=0, le=1)
    """Probability of a random action once epsilon has fallen."""
    double_q: bool = False
    """Double DQN: the online network picks the next action and the target network values it."""

    @model_validator(mode="before")
    @classmethod
    def _default_target_sync(cls, given: Any) -> Any:
        """`target_sync_updates` has its default only where `target_update_interval` is not given."""
        if not isinstance(given, dict) or given.get("target_sync_updates") is not None:
            return given
        has_interval = given.get("target_update_interval") is not None
        default = None if has_interval else cls.model_fields["target_sync_updates"].default
        return given | {"target_sync_updates": default}

    @model_validator(mode="after")
    def _one_target_schedule(self) -> Self:
        if self.target_update_interval and self.target_sync_updates:
            cause = "counts environment steps, and target_sync_updates counts updates; give only one of them"
            raise InvalidInput("target_update_interval", cause)
        return self


class ContinuousParams(OffPolicyParams, ActorCriticParams):
    """The parameters that DDPG, TD3, SAC and TQC share."""

    net_arch: list[Width] = with_default(Params, "net_arch", [256, 256])
    tau: Number = Field(0.005, gt=0, le=1)
    """How far each update moves the target networks toward the trained ones."""
    n_critics: Annotated[Whole, ADDED_LATER] = Field(2, ge=1, le=20)
    """Q-networks. Targets use the lowest of their values, or in TQC the lower part of all their quantiles."""


class DdpgParams(ContinuousParams):
    """DDPG's parameters."""

    learning_rate: Number = with_default(Params, "learning_rate", 1e-3)
    net_arch: list[Width] = with_default(Params, "net_arch", [400, 300])
    n_critics: Annotated[Whole, ADDED_LATER] = with_default(ContinuousParams, "n_critics", 1)
    noise_type: Literal["normal", "ornstein-uhlenbeck"] = "normal"
    """Exploration noise: independent at each step, or drifting."""
    noise_std: Number = Field(0.1, ge=0, le=10)
    """Standard deviation of the exploration noise, where actions span -1 to 1."""
    noise_std_schedule: Schedule = "constant"
    """`linear` lowers the noise to zero over the run."""


class Td3Params(DdpgParams):
    """TD3's parameters."""

    n_critics: Annotated[Whole, ADDED_LATER] = with_default(ContinuousParams, "n_critics", 2)
    policy_delay: Whole = Field(2, ge=1, le=1000)
    """Updates of the critics for each update of the actor and the targets."""
    target_policy_noise: Number = Field(0.2, ge=0, le=10)
    """Standard deviation of the noise on the target's action."""
    target_noise_clip: Number = Field(0.5, ge=0, le=10)
    """The noise on the target's action is clipped to this size."""


SAC_SDE_OPTIONS = ("sde_sample_freq", "use_sde_at_warmup", "log_std_init", "use_expln", "clip_mean")


class SacParams(ContinuousParams):
    """SAC's parameters."""

    ent_coef: Annotated[Number | Literal["auto"], _auto_or(0, 100)] = "auto"
    """Weight of the entropy bonus. `auto` is trained to reach `target_entropy`."""
    ent_coef_init: Annotated[Number, ADDED_LATER] = Field(1.0, gt=0, le=100)
    """Where an `ent_coef` of `auto` starts. SB3's `auto_0.1` sets both."""
    target_update_interval: Annotated[Whole, ADDED_LATER] = Field(1, ge=1, le=100_000)
    """Updates between moves of the target networks. As in SB3, the first update of each round moves them."""
    target_entropy: Annotated[Number | Literal["auto"], _auto_or(-10_000, 10_000)] = "auto"
    """`auto` is minus the number of action dimensions."""
    use_sde: Annotated[bool, ADDED_LATER] = False
    """Explore with gSDE: noise that depends on the state, and is drawn anew only now and then."""
    sde_sample_freq: Annotated[Whole, ADDED_LATER] = Field(-1, ge=-1, le=1_000_000)
    """Steps between draws of gSDE's noise. It is also drawn every `train_freq`, and with -1 only then."""
    use_sde_at_warmup: Annotated[bool, ADDED_LATER] = False
    """Explore with gSDE before `learning_starts` too, and not at random."""
    log_std_init: Annotated[Number, ADDED_LATER] = Field(-3.0, ge=-10, le=5)
    """Log of the initial standard deviation of each weight of gSDE's noise."""
    use_expln: Annotated[bool, ADDED_LATER] = False
    """Let gSDE's standard deviations grow only slowly above 1."""
    clip_mean: Annotated[Number, ADDED_LATER] = Field(2.0, ge=0, le=100)
    """With gSDE, an action's mean is clipped to this size before it is squashed. 0 turns that off."""

    @model_validator(mode="before")
    @classmethod
    def _split_ent_coef(cls, given: Any) -> Any:
        """Take SB3's `ent_coef: auto_0.1`."""
        match given:
            case {"ent_coef": str(text)} if text.startswith("auto_"):
                start = to_number(text.removeprefix("auto_"))
                if start is None or not 0 < start <= 100:
                    raise InvalidInput("ent_coef", "should have a number above 0 and up to 100 after auto_")
                if given.get("ent_coef_init", 1) not in (1, start):
                    raise InvalidInput("ent_coef_init", f"contradicts ent_coef, which starts at {start:g}")
                return given | {"ent_coef": "auto", "ent_coef_init": start}
        return given

    @model_validator(mode="after")
    def _options_have_an_effect(self) -> Self:
        if self.ent_coef != "auto" and self.ent_coef_init != 1:
            raise InvalidInput("ent_coef_init", "would have no effect unless ent_coef is 'auto'")
        if self.target_update_interval > 1 and self.gradient_steps == 1 and self.utd is None:
            cause = "would have no effect with gradient_steps 1, since it counts the updates within a round"
            raise InvalidInput("target_update_interval", cause)
        return self

    @model_validator(mode="after")
    def _sde_has_effect(self) -> Self:
        self.refuse_without("use_sde", *SAC_SDE_OPTIONS)
        if self.sde_sample_freq == 0:
            raise InvalidInput("sde_sample_freq", "should be -1, or a number of steps from 1")
        if self.train_freq_unit == "step" and self.sde_sample_freq > self.train_freq:
            raise InvalidInput(
                "sde_sample_freq",
                f"would have no effect, since the noise is also drawn every train_freq ({self.train_freq}) "
                "steps; raise train_freq and gradient_steps with it",
            )
        return self


class TqcParams(SacParams):
    """TQC's parameters."""

    n_quantiles: Whole = Field(25, ge=1, le=200)
    """Quantiles of the return that each critic predicts."""
    top_quantiles_to_drop_per_net: Whole = Field(2, ge=0, le=199)
    """The highest quantiles that the targets leave out, for each critic. More is more pessimistic.
    Raise it if `mean_q` climbs above what the policy can earn."""

    @model_validator(mode="after")
    def _some_quantiles_remain(self) -> Self:
        if (dropped := self.top_quantiles_to_drop_per_net) >= self.n_quantiles:
            cause = (
                f"top_quantiles_to_drop_per_net ({dropped}) leaves none of n_quantiles ({self.n_quantiles})"
            )
            raise InvalidInput("", cause)
        return self
