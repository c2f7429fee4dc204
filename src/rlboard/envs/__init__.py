"""The built-in environments. Importing this package registers them with Gymnasium and PettingZoo."""

import gymnasium
import pettingzoo

for _task in ("GoNogo", "DelayMatchSample", "PerceptualDecisionMaking"):
    gymnasium.register(f"rlboard/{_task}-v0", f"rlboard.envs.cognitive:{_task}")
gymnasium.register(
    "rlboard/CartPoleNoVel-v1",
    "rlboard.envs.cartpole:CartPoleNoVel",
    max_episode_steps=500,
    reward_threshold=475.0,
)
pettingzoo.register("parallel", "rlboard/Tennis-v0", "rlboard.envs.tennis:Tennis", max_cycles=1000)
