"""Procgen (Cobbe et al. 2020), through envpool, as an ordinary Gymnasium environment."""

from typing import Any

import envpool
import gymnasium
import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from rlboard.envs.options import drawing_mode, flag, level_range
from rlboard.errors import InvalidInput

_LOOKS = ("center_agent", "use_backgrounds", "use_monochrome_assets", "restrict_themes", "paint_vel_info")
_ZOOM = 4


class Procgen(gymnasium.Env[NDArray[np.uint8], Any]):
    """A pool cannot be seeded again once it is made, and making one takes a millisecond or two.

    So each episode has a pool of its own, on a level that is drawn here. That is what makes `reset(seed=...)`
    reproducible, lets a resumed run replay the episode, and keeps the pool's own reset step out of it.
    """

    metadata = {"render_modes": ["rgb_array"], "render_fps": 15}
    _pool: Any = None

    def __init__(
        self,
        game: str,
        /,
        start_level: int = 0,
        num_levels: int = 200,
        render_mode: str | None = None,
        **looks: bool,
    ) -> None:
        for name, value in looks.items():
            if name not in _LOOKS:
                known = ", ".join(("start_level", "num_levels", *_LOOKS))
                raise InvalidInput(f"env_kwargs.{name}", f"is not among Procgen's, which are {known}")
            flag(name, value)
        self._game, self._looks, self._levels = game, looks, level_range(start_level, num_levels)
        self.render_mode = drawing_mode(render_mode)
        self._open(self._levels[0])
        self.observation_space = spaces.Box(0, 255, self._frame.shape, np.uint8)
        self.action_space = spaces.Discrete(int(self._pool.action_space.n))

    def _open(self, level: int) -> None:
        self.close()
        settings = {"start_level": level, "num_levels": 1, "channel_first": False, **self._looks}
        self._pool = envpool.make_gymnasium(self._game, num_envs=1, num_threads=1, seed=0, **settings)
        self._frame: NDArray[np.uint8] = self._pool.reset()[0][0]

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[NDArray[np.uint8], dict[str, Any]]:
        super().reset(seed=seed)
        level = self._levels[self.np_random.integers(len(self._levels))]
        self._open(level)
        return self._frame.copy(), {"level": level}

    def step(self, action: Any) -> tuple[NDArray[np.uint8], float, bool, bool, dict[str, Any]]:
        frames, reward, terminated, truncated, _ = self._pool.step(np.array([action], np.int32))
        # With its last reward, the game already shows the start of its next episode.
        if not (terminated[0] or truncated[0]):
            self._frame = frames[0]
        return self._frame.copy(), float(reward[0]), bool(terminated[0]), bool(truncated[0]), {}

    def render(self) -> Any:
        return self._frame.repeat(_ZOOM, axis=0).repeat(_ZOOM, axis=1) if self.render_mode else None

    def close(self) -> None:
        if self._pool is not None:
            self._pool.close()
            self._pool = None
