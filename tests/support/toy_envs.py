"""Small environments with known answers, registered as a user's module would register them."""

import errno
import os
import random
import subprocess
import sys
import time

import gymnasium
import numpy as np
import pettingzoo
from gymnasium import spaces

print("toy_envs was imported")

UNIT = spaces.Box(-1, 1, (1,), np.float32)
LOPSIDED = spaces.Box(-1, 3, (1,), np.float32)


class Toy(gymnasium.Env):
    """Ten steps an episode; a reward of 1 for each action that matches the sign of the observation.

    Continuous actions should be 0 or 2, of a range from -1 to 3.
    """

    observation_space = UNIT
    action_space = spaces.Discrete(2)

    def __init__(self, fault=None, delay=0.0, continuous=False):
        if continuous:
            self.action_space = LOPSIDED
        self.fault, self.delay, self.steps = fault, delay, 0
        if fault == "crash_at_start":
            os._exit(3)
        if fault == "hang_at_start":
            print("hanging", flush=True)
            time.sleep(600)

    def draw(self):
        return self.np_random.uniform(-1, 1)

    def observe(self):
        self.x = self.draw()
        return np.array([self.x], np.float32)

    def reward(self, action):
        if self.action_space is LOPSIDED:
            return 1 - (float(action[0]) / 2 - (self.x > 0)) ** 2
        return float(action - self.action_space.start == (self.x > 0))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.observe(), {}

    def step(self, action):
        assert self.action_space.contains(action)
        self.steps += 1
        if self.delay:
            time.sleep(self.delay)
        reward = self.reward(action)
        if (self.fault, self.steps) == ("blind", 105):
            return np.float32([np.nan]), reward, False, False, {}
        if self.steps == 100:
            if self.fault == "raise":
                raise RuntimeError("the <b>wheel</b> fell off")
            if self.fault == "no_room":
                raise OSError(errno.ENOSPC, "No space left on device")
            if self.fault == "exit":
                os._exit(7)
            if self.fault == "nan":
                reward = float("nan")
            if self.fault == "hang":
                subprocess.Popen([sys.executable, "-c", "import time; time.sleep(600)"])
                print("hanging")
                time.sleep(600)
        return self.observe(), reward, False, False, {}


class GlobalRandom(Toy):
    def draw(self):
        return (np.random.uniform(-1, 1) + random.uniform(-1, 1)) / 2


class Aim(Toy):
    """Continuous, and its observations are far from zero: act the observation's offset from 1000."""

    observation_space = spaces.Box(999, 1001, (1,), np.float32)
    action_space = UNIT

    def observe(self):
        return super().observe() + 1000

    def reward(self, action):
        return -100 * abs(float(action[0]) - self.x)


class Structured(Toy):
    observation_space = spaces.Dict(
        {"sign": spaces.Discrete(2, start=5), "rest": spaces.Tuple([spaces.MultiBinary(2), UNIT])}
    )
    action_space = spaces.Discrete(2, start=-1)

    def observe(self):
        value = super().observe()
        return {"sign": 5 + int(self.x > 0), "rest": (np.ones(2, np.int8), value * 0)}


class Constant(Toy):
    """One state and a reward of 1 at each step. Each episode is one step long, and ends as it is told."""

    def __init__(self, terminates, continuous=False):
        super().__init__(continuous=continuous)
        self.terminates = terminates

    def observe(self):
        return np.ones(1, np.float32)

    def step(self, action):
        return self.observe(), 1.0, self.terminates, not self.terminates, {}


class Keyboard(Toy):
    action_space = spaces.MultiBinary(3)

    def reward(self, action):
        return float(np.mean(action == [self.x > 0, self.x <= 0, True]))


class Lettered(Toy):
    action_space = spaces.Text(3)

    def reward(self, action):
        return 0.0


class Unbounded(Toy):
    action_space = spaces.Box(-np.inf, np.inf, (1,), np.float32)

    def reward(self, action):
        return 0.0


class Ragged(Toy):
    observation_space = spaces.Sequence(UNIT)


class Coin(Toy):
    observation_space = spaces.Discrete(2, start=3)

    def observe(self):
        super().observe()
        return 3 + int(self.x > 0)


class Fingerprint(Toy):
    def reward(self, action):
        return float(np.sin(1000 * self.x * (2 + np.sum(action))))


class Recall(Toy):
    """Three steps. The sign shows at the first, and is asked for at the last."""

    observation_space = spaces.Box(-1, 1, (2,), np.float32)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.left = 3
        return np.float32([np.sign(self.x), 0]), {}

    def step(self, action):
        self.left -= 1
        ended = self.left == 0
        return np.float32([0, self.left == 1]), self.reward(action) if ended else 0.0, ended, False, {}


class Relay(pettingzoo.ParallelEnv):
    """Two games of `Toy`: `early` plays steps 0 to 3 and terminates; `late` 2 to 7, and is truncated."""

    metadata = {"name": "relay"}
    possible_agents = ["early", "late"]

    def __init__(self, continuous=False, uneven=False):
        self.games = {"early": Toy(continuous=continuous), "late": Toy(continuous=continuous or uneven)}

    def observation_space(self, agent):
        return UNIT

    def action_space(self, agent):
        return self.games[agent].action_space

    def reset(self, seed=None, options=None):
        self.agents, self.now = ["early"], 0
        self.games["late"].reset(seed=None if seed is None else seed + 10**6)
        return {"early": self.games["early"].reset(seed=seed)[0]}, {}

    def step(self, actions):
        assert list(actions) == self.agents
        self.now += 1
        results = {name: self.games[name].step(action) for name, action in actions.items()}
        observations, rewards = ({name: each[at] for name, each in results.items()} for at in (0, 1))
        if self.now == 2:
            observations["late"], rewards["late"] = self.games["late"].observe(), 0.0
        terminated = {name: (name, self.now) == ("early", 4) for name in observations}
        truncated = dict.fromkeys(observations, self.now == 8)
        self.agents = [name for name in observations if not (terminated[name] or truncated[name])]
        return observations, rewards, terminated, truncated, {}


pettingzoo.register("parallel", "Relay-v0", Relay)
for kind in (
    Toy,
    GlobalRandom,
    Aim,
    Structured,
    Constant,
    Keyboard,
    Lettered,
    Unbounded,
    Ragged,
    Coin,
    Fingerprint,
    Recall,
):
    gymnasium.register(f"{kind.__name__}-v0", kind, max_episode_steps=10)
# For a test that reads a shared server's whole leaderboard.
# A study takes the seeds that no run of its environment has used, so only `studies_at_work` trains on this.
gymnasium.register("Studied-v0", Toy, max_episode_steps=10)
gymnasium.register("Tied-v0", Toy, max_episode_steps=10)
gymnasium.register("Extended-v0", Coin, max_episode_steps=10)
gymnasium.register("Endless-v0", Toy, reward_threshold=np.float32(3))
