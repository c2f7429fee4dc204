"""Atari with the preprocessing of Mnih et al. (2015) and the sticky actions of Machado et al. (2018).

Importing this module imports ale-py, and adds each of its games to `adapted_specs`.
"""

from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces
from PIL import Image

from rlboard.envs.families import ATARI_FRAME_SKIP, ATARI_FRAMES, adapted_specs, bound_spec, import_unadapted
from rlboard.envs.pixel_utils import Frame, FrameStack, Info, array_render_mode, boolean, whole_number
from rlboard.errors import InvalidInput

_MOST_STEPS = ATARI_FRAMES // ATARI_FRAME_SKIP

ale_py = import_unadapted("ale_py")
ale_py.ALEInterface.setLoggerMode(ale_py.LoggerMode.Error)
for _id, _spec in gymnasium.registry.items():
    if _spec.namespace == "ALE" and "game" in _spec.kwargs:
        adapted_specs[_id] = bound_spec(_id, f"{__name__}:Atari", _spec.kwargs["game"], limit=_MOST_STEPS)


class Atari(gymnasium.Env[Frame, Any]):
    """One Atari game, as a stack of small grey frames.

    Every episode starts from the same state of the console, and all random numbers are drawn here and not in
    the emulator. So seeding does not reload the game, and a resumed run can replay an episode.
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
        self._noop_max = whole_number("noop_max", noop_max, 0, 1000)
        self._skip, self._sticky = whole_number("frame_skip", frame_skip, 1, 100), repeat_action_probability
        if type(self._sticky) not in (int, float) or not 0 <= self._sticky <= 1:
            cause = f"should be a number from 0 to 1, got {self._sticky!r}"
            raise InvalidInput("env_kwargs.repeat_action_probability", cause)
        self._stack, self.render_mode = FrameStack(frame_stack, 1, size), array_render_mode(render_mode)
        self.metadata = self.metadata | {"clip_rewards": boolean("clip_rewards", clip_rewards)}

        self._ale = ale = ale_py.ALEInterface()
        ale.setInt("random_seed", 1)
        ale.setFloat("repeat_action_probability", 0.0)
        ale.loadROM(str(ale_py.roms.get_rom_path(game)))
        for name, value, offered, choose in (
            ("mode", mode, ale.getAvailableModes(), ale.setMode),
            ("difficulty", difficulty, ale.getAvailableDifficulties(), ale.setDifficulty),
        ):
            if value is not None:
                if type(value) is not int or value not in offered:
                    raise InvalidInput(f"env_kwargs.{name}", f"should be one of {offered}, got {value!r}")
                choose(value)
        ale.reset_game()
        self._initial_state = ale.cloneState(include_rng=True)
        all_actions = boolean("full_action_space", full_action_space)
        self._actions = ale.getLegalActionSet() if all_actions else ale.getMinimalActionSet()
        self._noop = self._last_action = ale_py.Action.NOOP
        self._screens = np.zeros((2, *ale.getScreenDims()), np.uint8)
        self.observation_space, self.action_space = self._stack.space, spaces.Discrete(len(self._actions))

    def _frame(self) -> Frame:
        """The brighter of the last two screens, since some sprites are drawn only on every other one."""
        screen = Image.fromarray(np.maximum(self._screens[0], self._screens[1]))
        return np.asarray(screen.resize((self._stack.size,) * 2, Image.Resampling.BOX))[np.newaxis]

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Frame, Info]:
        super().reset(seed=seed)
        ale = self._ale
        self._last_action = self._noop
        ale.restoreState(self._initial_state)
        ale.reset_game()
        for _ in range(self.np_random.integers(1, self._noop_max + 1) if self._noop_max else 0):
            ale.act(self._noop)
            if ale.game_over():
                ale.reset_game()
        self._screens[:] = ale.getScreenGrayscale()
        return self._stack.start(self._frame()), {"lives": ale.lives()}

    def step(self, action: Any) -> tuple[Frame, float, bool, bool, Info]:
        ale, reward = self._ale, 0.0
        for frame, draw in enumerate(self.np_random.random(self._skip)):
            if draw >= self._sticky:
                self._last_action = self._actions[action]
            reward += ale.act(self._last_action)
            game_over = ale.game_over()
            if game_over or self._skip == 1:
                self._screens[:] = ale.getScreenGrayscale()
                break
            if frame >= self._skip - 2:
                ale.getScreenGrayscale(self._screens[frame % 2])
        return self._stack.push(self._frame()), reward, game_over, False, {"lives": ale.lives()}

    def render(self) -> Any:
        return self._ale.getScreenRGB() if self.render_mode else None
