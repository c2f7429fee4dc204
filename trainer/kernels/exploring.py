"""What DDPG, TD3 and SAC do with NumPy as they act, with NumPy's rounding, for a fused loop."""

import math

from rlboard.trainer.kernels.compiling import Doubles, Flags, Matrix, Vector
from rlboard.trainer.kernels.twins.exact import exact_kernel


@exact_kernel
def random_actions(draws: Doubles, actions: Vector) -> None:
    """Uniform draws, as actions from -1 to 1."""
    for i in range(len(draws)):
        actions[i] = 2 * draws[i] - 1


@exact_kernel
def action_noise(
    draws: Doubles, ou_noise: Doubles, noise: Vector, is_normal: bool, theta: float, dt: float, std: float
) -> None:
    """`Ddpg.action_noise`, from standard normal draws."""
    for i in range(len(draws)):
        if is_normal:
            noise[i] = std * draws[i]
        else:
            ou_noise[i] = ou_noise[i] * (1 - theta * dt) + std * draws[i] * math.sqrt(dt)
            noise[i] = ou_noise[i]


@exact_kernel
def reset_noise(ou_noise: Doubles, terminated: Flags, truncated: Flags) -> None:
    """Sets the noise of the rows whose episodes have ended to 0."""
    size = len(ou_noise) // len(terminated)
    for i in range(len(ou_noise)):
        if terminated[i // size] or truncated[i // size]:
            ou_noise[i] = 0


@exact_kernel
def stretch(unit: Matrix, low: Doubles, radius: Doubles, stretched: Matrix) -> None:
    """`SpaceCoder.stretch`."""
    for row in range(len(unit)):
        for j in range(len(low)):
            stretched[row, j] = (unit[row, j] + 1.0) * radius[j] + low[j]
