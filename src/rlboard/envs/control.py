"""The DeepMind Control Suite (Tassa et al. 2018), from states or from pixels."""

import importlib
import logging
import os
import sys
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from rlboard.envs.pixel_utils import Frame, FrameStack, Info, array_render_mode, boolean, whole_number
from rlboard.errors import InvalidInput, summarise

# The action repeats of Hafner et al. (2019), which later work on pixels kept.
_ACTION_REPEATS = {"cartpole": 8, "finger": 2, "walker": 2}
_DEFAULT_REPEAT = 4
_RENDER_SIZE = 240


def _import_suite() -> Any:
    """Import dm_control, which chooses its renderer as it loads. EGL is preferred, as it needs no screen."""
    # Otherwise each worker's software renderer starts a thread for every core.
    os.environ.setdefault("LP_NUM_THREADS", "0")
    # MuJoCo's remarks on the suite's own models are nothing that a user can act on.
    logging.getLogger("absl").addFilter(lambda record: "is deprecated" not in record.getMessage())
    if "MUJOCO_GL" in os.environ or sys.platform != "linux":
        return importlib.import_module("dm_control.suite")
    try:
        os.environ["MUJOCO_GL"] = "egl"
        return importlib.import_module("dm_control.suite")
    except Exception:
        # States need no drawing, so they are still to be had without EGL.
        os.environ["MUJOCO_GL"] = "disable"
        return importlib.import_module("dm_control.suite")
    finally:
        del os.environ["MUJOCO_GL"]


suite = _import_suite()


class ControlStates(gymnasium.Env[NDArray[Any], Any]):
    """A DeepMind Control task whose observations are joined into one vector."""

    metadata: dict[str, Any] = {"render_modes": ["rgb_array"], "render_fps": 30}

    def __init__(
        self,
        domain: str,
        task: str,
        /,
        action_repeat: int = 1,
        camera: int | None = None,
        effects: bool = True,
        render_mode: str | None = None,
        suite_time_limit: bool = True,
    ) -> None:
        """If `suite_time_limit` is false, episodes end only by a `TimeLimit` wrapper."""
        self._repeat = whole_number("action_repeat", action_repeat, 1, 100)
        self._effects, self.render_mode = boolean("effects", effects), array_render_mode(render_mode)
        limit = {} if suite_time_limit else {"time_limit": float("inf")}
        self._env = env = suite.load(domain, task, task_kwargs={"random": 0, **limit})
        model = env.physics.model
        # The quadruped's first camera is too far away to show its legs.
        default = 2 if domain == "quadruped" else 0
        self._camera = whole_number("camera", default if camera is None else camera, 0, model.ncam - 1)
        if not effects:
            model.vis.quality.offsamples = 0
        steps_per_second = 1 / env.control_timestep() / self._repeat
        self.metadata = self.metadata | {"render_fps": max(1, round(steps_per_second))}
        actions = env.action_spec()
        low, high = (np.broadcast_to(bound, actions.shape) for bound in (actions.minimum, actions.maximum))
        self.action_space = spaces.Box(low.astype(np.float32), high.astype(np.float32))
        size = sum(int(np.prod(part.shape)) for part in env.observation_spec().values())
        self.observation_space = spaces.Box(-np.inf, np.inf, (size,), np.float32)

    def _observe(self, time_step: Any) -> NDArray[Any]:
        return np.concatenate([np.ravel(part) for part in time_step.observation.values()], dtype=np.float32)

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[NDArray[Any], Info]:
        super().reset(seed=seed)
        self._env.task.random.seed(self.np_random.integers(2**32))
        return self._observe(self._env.reset()), {}

    def step(self, action: Any) -> tuple[NDArray[Any], float, bool, bool, Info]:
        reward = 0.0
        for _ in range(self._repeat):
            time_step = self._env.step(action)
            reward += float(time_step.reward)
            if ended := bool(time_step.last()):
                break
        terminated = bool(ended and time_step.discount == 0)
        return self._observe(time_step), reward, terminated, ended and not terminated, {}

    def _draw(self, size: int) -> Frame:
        flags = None if self._effects else {"shadow": False, "reflection": False}
        try:
            picture = self._env.physics.render(size, size, self._camera, render_flag_overrides=flags)
        except Exception as error:
            advice = "on Debian, run apt install libegl1 libopengl0 libgl1-mesa-dri"
            raise InvalidInput("env", f"MuJoCo could not draw ({summarise(error)}); {advice}") from error
        return np.ascontiguousarray(picture)

    def render(self) -> Any:
        return self._draw(_RENDER_SIZE) if self.render_mode else None

    def close(self) -> None:
        self._env.physics.free()


class ControlPixels(ControlStates):
    """A DeepMind Control task whose observation is the last frames from a camera, channels first."""

    def __init__(
        self,
        domain: str,
        task: str,
        /,
        action_repeat: int | None = None,
        frame_stack: int = 3,
        size: int = 84,
        **kwargs: Any,
    ) -> None:
        self._stack = FrameStack(frame_stack, 3, size)
        default = _ACTION_REPEATS.get(domain, _DEFAULT_REPEAT)
        super().__init__(domain, task, default if action_repeat is None else action_repeat, **kwargs)
        self.observation_space = self._stack.space
        # Draw once, so that a missing renderer is reported before a run is queued.
        self._draw(self._stack.size)

    def _observe(self, time_step: Any) -> NDArray[Any]:
        frame = self._draw(self._stack.size).transpose(2, 0, 1)
        return self._stack.start(frame) if time_step.first() else self._stack.push(frame)
