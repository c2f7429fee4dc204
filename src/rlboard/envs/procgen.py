"""Procgen (Cobbe et al. 2020), through envpool, as an ordinary Gymnasium environment."""

from typing import Any

import envpool
import gymnasium
import numpy as np

# envpool reports that Qt is missing only when this name is asked for.
from envpool.procgen import ProcgenEnvSpec  # noqa: F401
from gymnasium import spaces

from rlboard.envs.pixel_utils import Frame, Info, array_render_mode, boolean, level_range
from rlboard.errors import InvalidInput

_VISUALS = ("center_agent", "use_backgrounds", "use_monochrome_assets", "restrict_themes", "paint_vel_info")
_ZOOM = 4


class Procgen(gymnasium.Env[Frame, Any]):
    """One Procgen game, with a new envpool pool for each episode, on a level that is drawn here.

    A pool cannot be seeded again once it is made, and making one takes only a millisecond or two. This makes
    `reset(seed=...)` reproducible, lets a resumed run replay the episode, and avoids the pool's auto-reset.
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
        **visuals: bool,
    ) -> None:
        for name, value in visuals.items():
            if name not in _VISUALS:
                known = ", ".join(("start_level", "num_levels", *_VISUALS))
                raise InvalidInput(f"env_kwargs.{name}", f"is not among Procgen's, which are {known}")
            boolean(name, value)
        self._game, self._visuals = game, visuals
        self._levels, self.render_mode = level_range(start_level, num_levels), array_render_mode(render_mode)
        self._load_level(self._levels[0])
        self.observation_space = spaces.Box(0, 255, self._frame.shape, np.uint8)
        self.action_space = spaces.Discrete(int(self._pool.action_space.n))

    def _load_level(self, level: int) -> None:
        self.close()
        settings = {"start_level": level, "num_levels": 1, "channel_first": False, **self._visuals}
        self._pool = envpool.make_gymnasium(self._game, num_envs=1, num_threads=1, seed=0, **settings)
        self._frame: Frame = self._pool.reset()[0][0]

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Frame, Info]:
        super().reset(seed=seed)
        level = self._levels[self.np_random.integers(len(self._levels))]
        self._load_level(level)
        return self._frame.copy(), {"level": level}

    def step(self, action: Any) -> tuple[Frame, float, bool, bool, Info]:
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
