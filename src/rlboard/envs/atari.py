"""Atari with the preprocessing of Mnih et al. (2015) and the sticky actions of Machado et al. (2018)."""

from functools import cache
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.envs.registration import EnvSpec
from numpy.typing import NDArray
from PIL import Image

from rlboard.envs.families import ATARI_FRAME_SKIP, ATARI_FRAMES, bound_spec
from rlboard.envs.options import FrameStack, drawing_mode, flag, whole
from rlboard.errors import InvalidInput

_MOST_STEPS = ATARI_FRAMES // ATARI_FRAME_SKIP

unadapted_ids: set[str] = set()
"""What ale_py itself registered when it was imported here. A worker that has not done so lacks them."""
adapted_specs: dict[str, EnvSpec] = {}
"""They stay out of Gymnasium's registry, where `ALE/Pong-v5` goes on meaning the raw game."""


@cache
def load_games() -> None:
    before = set(gymnasium.registry)
    import ale_py

    ale_py.ALEInterface.setLoggerMode(ale_py.LoggerMode.Error)
    unadapted_ids.update(gymnasium.registry.keys() - before)
    for env, spec in gymnasium.registry.items():
        if spec.namespace == "ALE" and "game" in spec.kwargs:
            adapted_specs[env] = bound_spec(env, f"{__name__}:Atari", spec.kwargs["game"], limit=_MOST_STEPS)


class Atari(gymnasium.Env[NDArray[np.uint8], Any]):
    """Every episode starts from one state of the console, and all chance is drawn here, not in the emulator.

    So a seed needs no reloading of the game, and a resumed run can replay an episode.
    """

    metadata: dict[str, Any] = {"render_modes": ["rgb_array"], "render_fps": 15}

    def __init__(
        self,
        game: str,
        /,
        noop_max: int = 30,
        frame_skip: int = ATARI_FRAME_SKIP,
        frame_stack: int = 4,
        size: int = 84,
        repeat_action_probability: float = 0.25,
        clip_rewards: bool = True,
        full_action_space: bool = False,
        mode: int | None = None,
        difficulty: int | None = None,
        render_mode: str | None = None,
    ) -> None:
        from ale_py import Action, ALEInterface, roms

        self._noop_max = whole("noop_max", noop_max, 0, 1000)
        self._skip, self._sticky = whole("frame_skip", frame_skip, 1, 100), repeat_action_probability
        if type(self._sticky) not in (int, float) or not 0 <= self._sticky <= 1:
            cause = f"should be a number from 0 to 1, got {self._sticky!r}"
            raise InvalidInput("env_kwargs.repeat_action_probability", cause)
        self._stack, self.render_mode = FrameStack(frame_stack, 1, size), drawing_mode(render_mode)
        self.metadata = self.metadata | {"clip_rewards": flag("clip_rewards", clip_rewards)}

        self._ale = ale = ALEInterface()
        ale.setInt("random_seed", 1)
        ale.setFloat("repeat_action_probability", 0.0)
        ale.loadROM(str(roms.get_rom_path(game)))
        for name, value, offered, choose in (
            ("mode", mode, ale.getAvailableModes(), ale.setMode),
            ("difficulty", difficulty, ale.getAvailableDifficulties(), ale.setDifficulty),
        ):
            if value is not None:
                if type(value) is not int or value not in offered:
                    raise InvalidInput(f"env_kwargs.{name}", f"should be one of {offered}, got {value!r}")
                choose(value)
        ale.reset_game()
        self._switched_on = ale.cloneState(include_rng=True)
        every_action = flag("full_action_space", full_action_space)
        self._actions = ale.getLegalActionSet() if every_action else ale.getMinimalActionSet()
        self._noop = self._held = Action.NOOP
        self._screens = np.zeros((2, *ale.getScreenDims()), np.uint8)
        self.observation_space, self.action_space = self._stack.space, spaces.Discrete(len(self._actions))

    def _frame(self) -> NDArray[np.uint8]:
        """The brighter of the last two screens, since some sprites are drawn only on every other one."""
        screen = Image.fromarray(np.maximum(self._screens[0], self._screens[1]))
        return np.asarray(screen.resize((self._stack.size,) * 2, Image.Resampling.BOX))[np.newaxis]

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[NDArray[np.uint8], dict[str, Any]]:
        super().reset(seed=seed)
        ale, self._held = self._ale, self._noop
        ale.restoreState(self._switched_on)
        ale.reset_game()
        for _ in range(self.np_random.integers(1, self._noop_max + 1) if self._noop_max else 0):
            ale.act(self._noop)
            if ale.game_over():
                ale.reset_game()
        self._screens[:] = ale.getScreenGrayscale()
        return self._stack.start(self._frame()), {"lives": ale.lives()}

    def step(self, action: Any) -> tuple[NDArray[np.uint8], float, bool, bool, dict[str, Any]]:
        ale, reward = self._ale, 0.0
        for frame, chance in enumerate(self.np_random.random(self._skip)):
            if chance >= self._sticky:
                self._held = self._actions[action]
            reward += ale.act(self._held)
            if (over := ale.game_over()) or self._skip == 1:
                self._screens[:] = ale.getScreenGrayscale()
                break
            if frame >= self._skip - 2:
                ale.getScreenGrayscale(self._screens[frame % 2])
        return self._stack.push(self._frame()), reward, over, False, {"lives": ale.lives()}

    def render(self) -> Any:
        return self._ale.getScreenRGB() if self.render_mode else None
