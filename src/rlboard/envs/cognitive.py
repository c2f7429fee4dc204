"""Three tasks from cognitive neuroscience, after NeuroGym's (Molano-Mazón et al. 2022).

An episode is one trial, at 100 ms a step. Channel 0 of the observation tells the agent to fixate, which is
action 0. In the decision period every channel is zero, so the answer has to come from memory.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import numpy as np
from gymnasium import Env, spaces
from numpy.typing import NDArray

from rlboard.envs.drawing import draw_trial

STEP_MS = 100
FIXATE = 0
CORRECT, WRONG, BROKE_FIXATION = 1.0, -1.0, -0.1

Observation = NDArray[np.float32]


class TrialEnv(Env[Observation, Any], ABC):
    """A task whose episode is one trial, made of named periods. `timing` changes their lengths, in ms."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 1000 // STEP_MS}
    TIMING: ClassVar[dict[str, int]]
    N_ACTIONS: ClassVar[int]

    def __init__(self, timing: Mapping[str, int] | None = None, render_mode: str | None = None) -> None:
        self.render_mode = render_mode
        timing = {**self.TIMING, **(timing or {})}
        self._periods: dict[str, slice] = {}
        self._length = 0
        for name, ms in timing.items():
            if name not in self.TIMING:
                raise ValueError(f"timing has no period {name!r}; choose from {', '.join(self.TIMING)}")
            least = 0 if name in ("fixation", "delay") else STEP_MS
            if not isinstance(ms, int) or ms % STEP_MS or not least <= ms <= 100_000:
                raise ValueError(f"timing.{name} should be a multiple of {STEP_MS}, from {least} to 100,000")
            self._periods[name] = slice(self._length, self._length + ms // STEP_MS)
            self._length += ms // STEP_MS
        self.observation_space = spaces.Box(-np.inf, np.inf, (3,), np.float32)
        self.action_space = spaces.Discrete(self.N_ACTIONS)
        self._decision_starts: int = self._periods["decision"].start

    @abstractmethod
    def _sample_trial(self, stimulus: Observation) -> int:
        """Fill in the two stimulus channels for a new trial, and return the right answer."""

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Observation, dict[str, Any]]:
        super().reset(seed=seed)
        # The whole trial is drawn now, so that it is the same for the oracle whatever the agent does.
        self._frames = np.zeros((self._length + 1, 3), np.float32)
        self._frames[: self._decision_starts, 0] = 1
        self._answer, self._now = self._sample_trial(self._frames[:, 1:]), 0
        self._history: list[tuple[int, float]] = []
        return self._frames[0].copy(), {}

    def oracle_action(self) -> int:
        """The right action for the coming step."""
        return self._answer if self._now >= self._decision_starts else FIXATE

    def step(self, action: Any) -> tuple[Observation, float, bool, bool, dict[str, Any]]:
        deciding = self._now >= self._decision_starts
        self._now += 1
        if deciding and (action != FIXATE or self._now == self._length):
            reward, ended = (CORRECT if action == self._answer else WRONG), True
        else:
            reward, ended = (0.0 if action == FIXATE else BROKE_FIXATION), False
        if self.render_mode:
            self._history.append((int(action), reward))
        return self._frames[self._now].copy(), reward, ended, False, {}

    def render(self) -> Any:
        if self.render_mode is None:
            return None
        return draw_trial(self._frames[: self._now + 1], self._history, self._periods)


def _check_noise(noise: float) -> float:
    if not (isinstance(noise, int | float) and 0 <= noise < math.inf):
        raise ValueError("noise should be a standard deviation of at least 0")
    return noise


class GoNogo(TrialEnv):
    """After a delay, respond (1) to the go cue, and hold back after the other one."""

    TIMING = {"stimulus": 500, "delay": 500, "decision": 500}
    N_ACTIONS = 2

    def _sample_trial(self, stimulus: Observation) -> int:
        go = int(self.np_random.integers(2))
        stimulus[self._periods["stimulus"], go] = 1
        return go


class DelayMatchSample(TrialEnv):
    """Say whether a test stimulus matches (1) or differs from (2) a sample that was shown before a delay."""

    TIMING = {"fixation": 300, "sample": 500, "delay": 1000, "test": 500, "decision": 900}
    N_ACTIONS = 3

    def __init__(
        self, timing: Mapping[str, int] | None = None, noise: float = 0.1, render_mode: str | None = None
    ) -> None:
        super().__init__(timing, render_mode)
        self._noise = _check_noise(noise)

    def _sample_trial(self, stimulus: Observation) -> int:
        sample, test = self.np_random.integers(2, size=2)
        for period, channel in (("sample", sample), ("test", test)):
            shown = stimulus[self._periods[period]]
            shown += self.np_random.normal(0, self._noise, shown.shape)
            shown[:, channel] += 1
        return 1 if sample == test else 2


class PerceptualDecisionMaking(TrialEnv):
    """Say which of two noisy channels (1 or 2) is the stronger. They differ by the coherence, in percent."""

    TIMING = {"fixation": 100, "stimulus": 2000, "decision": 100}
    N_ACTIONS = 3

    def __init__(
        self,
        timing: Mapping[str, int] | None = None,
        noise: float = 0.1,
        coherences: Sequence[float] = (0, 6.4, 12.8, 25.6, 51.2),
        render_mode: str | None = None,
    ) -> None:
        super().__init__(timing, render_mode)
        if not coherences or not all(isinstance(pct, int | float) and 0 <= pct <= 100 for pct in coherences):
            raise ValueError("coherences should be a list of percentages")
        self._noise, self._coherences = _check_noise(noise), coherences

    def _sample_trial(self, stimulus: Observation) -> int:
        stronger = int(self.np_random.integers(2))
        difference = self._coherences[int(self.np_random.integers(len(self._coherences)))] / 100
        shown = stimulus[self._periods["stimulus"]]
        shown += self.np_random.normal(0.5 - difference / 2, self._noise, shown.shape)
        shown[:, stronger] += difference
        return stronger + 1
