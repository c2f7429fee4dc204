"""The environments that have a compiled twin, and what each twin takes for granted."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from gymnasium.spaces import Box, Discrete, Space


@dataclass(frozen=True)
class TwinKind:
    """How to build the twin of one class. Its kernels are named within `trainer/kernels/twins`."""

    reset: str
    step: str
    inputs: int
    actions: Space[Any]
    state_size: Callable[[Any], int]
    settings: Callable[[Any], Sequence[float]] = lambda env: ()
    """Reads from the environment what its arguments decide."""
    constants: Mapping[str, Any] = field(default_factory=dict)
    """The attributes of the environment, or of its module, whose values are compiled in."""
    edges: Sequence[Sequence[float]] = ()
    """States from which a step ends an episode or meets a limit, which a short trial would not reach."""
    has_oracle: bool = False
    """Whether the first number of its state is the oracle's next action."""


def _trial(reset: str, choices: int, *stimuli: str) -> TwinKind:
    def settings(env: Any) -> list[float]:
        first, second = env._periods[stimuli[0]], env._periods[stimuli[-1]]
        steps = [env._length, env._decision_starts, first.start, first.stop, second.start, second.stop]
        if not all(0 <= step <= env._length for step in steps):
            raise ValueError("a period is outside the trial")
        return [*steps, getattr(env, "_noise", 0.0), *(getattr(env, "_coherences", None) or [0])]

    constants = {"FIXATE": 0, "CORRECT": 1.0, "WRONG": -1.0, "BROKE_FIXATION": -0.1}
    return TwinKind(
        f"cognitive:{reset}",
        "cognitive:step",
        3,
        Discrete(choices),
        lambda env: 2 * env._length + 5,
        settings,
        constants,
        has_oracle=True,
    )


_CARTPOLE = TwinKind(
    "cartpole:reset",
    "cartpole:step",
    4,
    Discrete(2),
    lambda env: 4,
    lambda env: [bool(env._sutton_barto_reward)],
    {"gravity": 9.8, "masspole": 0.1, "total_mass": 1.1, "length": 0.5, "polemass_length": 0.05}
    | {"force_mag": 10.0, "tau": 0.02, "kinematics_integrator": "euler"}
    | {"x_threshold": 2.4, "theta_threshold_radians": 12 * 2 * math.pi / 360},
    edges=[(2.39, 1, 0, 0), (-2.39, -1, 0, 0), (0, 0, 0.2, 1), (0, 0, -0.2, -1)],
)
_PENDULUM = TwinKind(
    "pendulum:reset",
    "pendulum:step",
    3,
    Box(-2, 2, (1,)),
    lambda env: 2,
    lambda env: [2, env.g],
    {
        "max_speed": 8,
        "max_torque": 2.0,
        "dt": 0.05,
        "m": 1.0,
        "l": 1.0,
        "DEFAULT_X": math.pi,
        "DEFAULT_Y": 1.0,
    },
    edges=[(8, 7.9), (-8, -7.9)],
)
_ACROBOT = TwinKind(
    "acrobot:reset",
    "acrobot:step",
    6,
    Discrete(3),
    lambda env: 12,
    lambda env: [2],
    dict.fromkeys(["LINK_LENGTH_1", "LINK_MASS_1", "LINK_MASS_2", "LINK_MOI"], 1.0)
    | {"LINK_COM_POS_1": 0.5, "LINK_COM_POS_2": 0.5, "MAX_VEL_1": 4 * math.pi, "MAX_VEL_2": 9 * math.pi}
    | {"dt": 0.2, "AVAIL_TORQUE": [-1, 0, 1], "torque_noise_max": 0, "book_or_nips": "book"},
    edges=[(3, 0, 1, 0), (-3, 3, -12, 28), (1, -3, 12, -28)],
)
_HILL = {"min_position": -1.2, "max_position": 0.6, "max_speed": 0.07}
_HILL_EDGES = [(-1.19, -0.069), (-0.9, 0.0699), (0, -0.0699), (0.44, 0.02), (0.49, 0.02), (0.59, 0.06)]
_MOUNTAIN_CAR = TwinKind(
    "mountain_car:reset",
    "mountain_car:step",
    2,
    Discrete(3),
    lambda env: 3,
    lambda env: [env.goal_velocity],
    _HILL | {"goal_position": 0.5, "force": 0.001, "gravity": 0.0025},
    _HILL_EDGES,
)
_CONTINUOUS_MOUNTAIN_CAR = TwinKind(
    "mountain_car:reset",
    "mountain_car:step_continuous",
    2,
    Box(-1, 1, (1,)),
    lambda env: 3,
    lambda env: [env.goal_velocity],
    _HILL | {"goal_position": 0.45, "power": 0.0015, "min_action": -1.0, "max_action": 1.0},
    _HILL_EDGES,
)
_TENNIS = TwinKind(
    "tennis:reset",
    "tennis:step",
    24,
    Box(-1, 1, (2,)),
    lambda env: 13,
    constants={"COURT": 8.0, "NET_HEIGHT": 2.0, "GRAVITY": 9.8, "REST_HEIGHT": 0.5, "RUN_SPEED": 7.0}
    | {"JUMP_SPEED": 4.5, "REACH": 0.9, "STEP_SECONDS": 0.1, "_SUBSTEPS": 4, "FRAMES": 3}
    | {"OVER_THE_NET": 0.1, "FAULT": -0.01},
)

_CLASSIC = "gymnasium.envs.classic_control"
TWINS = {
    f"{_CLASSIC}.cartpole.CartPoleEnv": _CARTPOLE,
    f"{_CLASSIC}.pendulum.PendulumEnv": _PENDULUM,
    f"{_CLASSIC}.acrobot.AcrobotEnv": _ACROBOT,
    f"{_CLASSIC}.mountain_car.MountainCarEnv": _MOUNTAIN_CAR,
    f"{_CLASSIC}.continuous_mountain_car.Continuous_MountainCarEnv": _CONTINUOUS_MOUNTAIN_CAR,
    "rlboard.envs.cartpole.CartPoleNoVel": replace(_CARTPOLE, inputs=2),
    "rlboard.envs.cognitive.GoNogo": _trial("reset_go_nogo", 2, "stimulus"),
    "rlboard.envs.cognitive.DelayMatchSample": _trial("reset_match", 3, "sample", "test"),
    "rlboard.envs.cognitive.PerceptualDecisionMaking": _trial("reset_perceptual", 3, "stimulus"),
    "rlboard.envs.tennis.Tennis": _TENNIS,
}
"""By the full name of the original's class."""

IDS_WITH_TWINS = frozenset(
    ["CartPole-v0", "CartPole-v1", "Pendulum-v1", "Acrobot-v1", "MountainCar-v0", "MountainCarContinuous-v0"]
    + [f"rlboard/{name}-v0" for name in ("GoNogo", "DelayMatchSample", "PerceptualDecisionMaking", "Tennis")]
    + ["rlboard/CartPoleNoVel-v1"]
)
"""Where a user expects a twin, and is told why there is none. The class decides whether there is one."""


@dataclass(frozen=True)
class Twin:
    """The twin of one environment, with its arguments. It has been checked against the original."""

    kind: TwinKind = field(compare=False)
    name: str
    settings: tuple[float, ...]
    state_size: int
    time_limit: int | None
    players: tuple[str, ...]
    """Those of a PettingZoo environment. A Gymnasium environment has none."""
    inputs: int
    choices: int
    """The number of discrete actions, or 0 for a box from `-bound` to `bound`."""
    action_size: int
    bound: float

    @property
    def rows_per_copy(self) -> int:
        return len(self.players) or 1
