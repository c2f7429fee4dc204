"""The built-in environments. Importing this package registers them with Gymnasium and PettingZoo."""

import os

import gymnasium

_audio = os.environ.get("SDL_AUDIODRIVER")
import pettingzoo  # noqa: E402

# Importing PettingZoo overwrites the user's choice.
if _audio is not None:
    os.environ["SDL_AUDIODRIVER"] = _audio

for _task in ("GoNogo", "DelayMatchSample", "PerceptualDecisionMaking"):
    gymnasium.register(f"rlboard/{_task}-v0", f"rlboard.envs.cognitive:{_task}")
gymnasium.register(
    "rlboard/CartPoleNoVel-v1",
    "rlboard.envs.cartpole:CartPoleNoVel",
    max_episode_steps=500,
    reward_threshold=475.0,
)
gymnasium.register("rlboard/BitFlipping-v0", "rlboard.envs.bit_flipping:BitFlipping")
gymnasium.register("rlboard/Harvest-v0", "rlboard.envs.harvest:Harvest", max_episode_steps=20)
pettingzoo.register("parallel", "rlboard/Tennis-v0", "rlboard.envs.tennis:Tennis", max_cycles=1000)
