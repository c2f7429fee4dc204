"""Two rackets keep a ball over a net, as a PettingZoo parallel environment.

The rules follow the Tennis task of Unity ML-Agents, but the physics is its own, so scores are not Unity's.
Units are metres and seconds. The net is at x = 0, and each player sees its own court at negative x.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray
from pettingzoo import ParallelEnv

from rlboard.envs.drawing import Canvas, Window

COURT, NET_HEIGHT, GRAVITY = 8.0, 2.0, 9.8
REST_HEIGHT, RUN_SPEED, JUMP_SPEED, REACH = 0.5, 7.0, 4.5, 0.9
STEP_SECONDS, _SUBSTEPS = 0.1, 4
OVER_THE_NET, FAULT = 0.1, -0.01
FRAMES = 3
SCALE = np.array([COURT, 4, RUN_SPEED, RUN_SPEED] * 2, np.float32)
"""A frame is the racket's x, y, vx and vy, then the ball's, divided by these."""

PLAYERS = ("left", "right")
_MIRROR = (1, -1)

Observations = dict[str, NDArray[np.float32]]


@dataclass(slots=True)
class Body:
    """The position and velocity of a racket or of the ball."""

    x: float
    y: float
    vx: float = 0.0
    vy: float = 0.0

    def fly(self, seconds: float) -> None:
        self.x += self.vx * seconds
        self.y += (self.vy - GRAVITY * seconds / 2) * seconds
        self.vy -= GRAVITY * seconds


class Tennis(ParallelEnv):  # type: ignore[misc]
    """Cooperative tennis for two players, who are rewarded for each ball that they hit over the net.

    An action is (move, jump). Positive moves go toward the net, and a jump above 0.5 leaves the ground.
    An observation is the last three frames, oldest first. A hit over the net earns 0.1. Letting the ball
    drop, or hitting it out or into the net, costs 0.01 and ends the episode.
    """

    metadata = {
        "name": "tennis_v0",
        "render_modes": ["rgb_array", "human"],
        "render_fps": round(1 / STEP_SECONDS),
        "episode_score": "max",
        "reward_threshold": 0.5,
    }

    def __init__(self, max_cycles: int = 1000, render_mode: str | None = None) -> None:
        if not isinstance(max_cycles, int) or max_cycles < 1:
            raise ValueError("max_cycles should be a whole number above 0")
        if render_mode not in (None, "rgb_array", "human"):
            raise ValueError("render_mode should be rgb_array or human")
        self.max_cycles, self.render_mode = max_cycles, render_mode
        self.possible_agents = list(PLAYERS)
        self.agents: list[str] = []
        shape = (FRAMES * len(SCALE),)
        self._observation_spaces = {name: spaces.Box(-np.inf, np.inf, shape, np.float32) for name in PLAYERS}
        self._action_spaces = {name: spaces.Box(-1, 1, (2,), np.float32) for name in PLAYERS}
        self._random = np.random.default_rng()
        self._window = Window("Tennis", round(1 / STEP_SECONDS)) if render_mode == "human" else None

    def observation_space(self, agent: str) -> spaces.Box:
        return self._observation_spaces[agent]

    def action_space(self, agent: str) -> spaces.Box:
        return self._action_spaces[agent]

    def reset(self, seed: int | None = None, options: Any = None) -> tuple[Observations, dict[str, Any]]:
        if seed is not None:
            self._random = np.random.default_rng(seed)
        uniform = self._random.uniform
        # Each racket is kept as its own player sees it, and the ball as the left player does.
        self.rackets = [Body(uniform(-7, -1), REST_HEIGHT) for _ in PLAYERS]
        side = _MIRROR[self._random.integers(2)]
        self.ball = Body(side * uniform(-6, -2), 5.0, uniform(-0.5, 0.5))
        self._hitter: int | None = None
        self._steps, self.agents = 0, list(PLAYERS)
        self._frames = np.tile(self._frame(), FRAMES)
        return self._observe(), {name: {} for name in PLAYERS}

    def step(
        self, actions: Mapping[str, Any]
    ) -> tuple[Observations, dict[str, float], dict[str, bool], dict[str, bool], dict[str, Any]]:
        for name, racket in zip(PLAYERS, self.rackets, strict=True):
            move, jump = map(float, actions[name])
            racket.vx = RUN_SPEED * min(1.0, max(-1.0, move))
            if jump > 0.5 and racket.y == REST_HEIGHT:
                racket.vy = JUMP_SPEED
        rewards = dict.fromkeys(PLAYERS, 0.0)
        for _ in range(_SUBSTEPS):
            if (at_fault := self._advance(STEP_SECONDS / _SUBSTEPS, rewards)) is not None:
                rewards[PLAYERS[at_fault]] += FAULT
                break
        self._steps += 1
        terminated = at_fault is not None
        truncated = not terminated and self._steps >= self.max_cycles
        if terminated or truncated:
            self.agents = []
        self._frames = np.concatenate((self._frames[:, len(SCALE) :], self._frame()), axis=1)
        terminations, truncations = dict.fromkeys(PLAYERS, terminated), dict.fromkeys(PLAYERS, truncated)
        return self._observe(), rewards, terminations, truncations, {name: {} for name in PLAYERS}

    def _advance(self, seconds: float, rewards: dict[str, float]) -> int | None:
        """Move the rackets and the ball, and add to `rewards`. Returns the player at fault, if any."""
        for racket in self.rackets:
            racket.fly(seconds)
            if racket.y <= REST_HEIGHT:
                racket.y, racket.vy = REST_HEIGHT, 0.0
            if not -COURT <= racket.x <= -0.5:
                racket.x, racket.vx = min(-0.5, max(-COURT, racket.x)), 0.0
        ball, came_from = self.ball, int(self.ball.x > 0)
        ball.fly(seconds)
        side = int(ball.x > 0)
        if side != came_from:
            if ball.y < NET_HEIGHT:
                return came_from
            rewards[PLAYERS[came_from]] += OVER_THE_NET
        if ball.y <= 0:
            return self._hitter if abs(ball.x) > COURT and self._hitter is not None else side
        racket, mirror = self.rackets[side], _MIRROR[side]
        ahead = mirror * ball.x - racket.x
        if side != self._hitter and math.hypot(ahead, ball.y - racket.y) < REACH:
            # The strings throw the ball up and forward. A swing adds to that, and an edge turns it.
            ball.vx = mirror * (4.5 + 0.3 * racket.vx + 1.5 * ahead)
            ball.vy = 6.5 + 0.6 * racket.vy
            self._hitter = side
        return None

    def _frame(self) -> NDArray[np.float32]:
        ball = self.ball
        views = [
            (racket.x, racket.y, racket.vx, racket.vy, mirror * ball.x, ball.y, mirror * ball.vx, ball.vy)
            for racket, mirror in zip(self.rackets, _MIRROR, strict=True)
        ]
        return np.array(views, np.float32) / SCALE

    def _observe(self) -> Observations:
        if self._window:
            self.render()
        return dict(zip(PLAYERS, self._frames.copy(), strict=True))

    def render(self) -> NDArray[np.uint8] | None:
        if self.render_mode is None:
            return None
        canvas = Canvas(left=-10, right=10, bottom=-1, top=8, pixels_per_unit=32, colour=(232, 241, 250))
        canvas.rectangle(-10, 10, -1, 0, (176, 166, 150))
        canvas.rectangle(-COURT, COURT, -1, 0, (64, 145, 108))
        canvas.rectangle(-0.05, 0.05, 0, NET_HEIGHT, (60, 60, 70))
        for racket, mirror, colour in zip(self.rackets, _MIRROR, ((0, 114, 178), (213, 94, 0)), strict=True):
            canvas.ellipse(mirror * racket.x, racket.y, 0.75, 0.18, -mirror * math.radians(35), colour)
        canvas.ellipse(self.ball.x, self.ball.y, 0.18, 0.18, 0, (170, 190, 0))
        if self._window is None:
            return canvas.pixels
        self._window.show(canvas.pixels)
        return None

    def close(self) -> None:
        if self._window:
            self._window.close()


def scripted_action(observation: NDArray[np.float32]) -> NDArray[np.float32]:
    """A simple player: run to where the ball will come down, and jump into it when that is far back."""
    x, _, _, _, ball_x, ball_y, ball_vx, ball_vy = (observation[-len(SCALE) :] * SCALE).tolist()
    drop = ball_y - REST_HEIGHT - REACH
    seconds = (ball_vy + math.sqrt(max(0.0, ball_vy**2 + 2 * GRAVITY * drop))) / GRAVITY
    landing = ball_x + ball_vx * seconds
    coming = landing < 0
    move = ((landing if coming else -COURT / 2) - x) / (RUN_SPEED * STEP_SECONDS)
    jump = coming and landing < -4.5 and seconds < 0.2
    return np.array([min(1.0, max(-1.0, move)), jump], np.float32)
