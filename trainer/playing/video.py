"""Recording a video: playing a policy with no screen, and saving what its environment renders as a GIF."""

import math
import os
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from itertools import count
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rlboard.env_factory.inspection import inspect_env
from rlboard.env_factory.make import build_env, checked_list, import_and_allow
from rlboard.errors import InvalidInput, RlboardError, summarise
from rlboard.installing import pip_command
from rlboard.output_files import checked_target, write_output
from rlboard.spec.env_spec import EnvSpec
from rlboard.spec.env_trust import OWNER, UNTRUSTED, TrustPolicy
from rlboard.spec.run import Evaluation
from rlboard.spec.spaces import describe_space, flat_size
from rlboard.trainer.evaluation import play
from rlboard.trainer.playing.gif import Gif, GifBuilder
from rlboard.trainer.playing.policy import Policy, load_policy
from rlboard.trainer.seeding import own_random_state
from rlboard.usercode.named import import_named

_DEFAULT_FPS = 30.0
_HEADLESS = {"SDL_VIDEODRIVER": "dummy", "SDL_AUDIODRIVER": "dummy", "PYGAME_HIDE_SUPPORT_PROMPT": "1"}
if sys.platform == "linux":
    _HEADLESS["MUJOCO_GL"] = "egl"
_GRAPHICS_WORDS = ("egl", "opengl", "osmesa", "glfw", "mujoco_gl", "gladloadgl")


@dataclass(frozen=True)
class Recording:
    """What `record_policy` saved. An episode that was cut at the step limit has a return of None."""

    path: str
    env: str
    step: int
    returns: list[float | None]
    frames: int
    width: int
    height: int
    seconds: float
    bytes: int


@contextmanager
def no_screen() -> Iterator[None]:
    """Set the variables that make rendering libraries headless, unless the user has set them.

    The libraries read them when they are imported.
    """
    added = {name: value for name, value in _HEADLESS.items() if not os.environ.get(name)}
    os.environ.update(added)
    try:
        yield
    finally:
        for name in added:
            os.environ.pop(name, None)


def trust_for_playing(
    changes: Mapping[str, Any] | None, imports: Iterable[str], allow_paths: Iterable[str | os.PathLike[str]]
) -> TrustPolicy:
    """Import the owner's modules, and allow those, these folders, and whatever the owner's `changes` name."""
    return replace(import_and_allow(imports, allow_paths), typed=tuple(changes or ()))


def set_opponent(policy: Policy, opponent: str | None) -> list[str]:
    """Replace a game's opponent with one that the owner has named. Returns the modules that this allows."""
    if opponent is None:
        return []
    policy.opponent = Evaluation.parse({"opponent": opponent}).opponent
    if policy.opponent is None:
        return []
    OWNER.check_name("opponent", policy.opponent)
    return [import_named("opponent", policy.opponent).__name__]


def playable_env(
    policy: Policy, changes: Mapping[str, Any] | None, trust: TrustPolicy = UNTRUSTED
) -> EnvSpec:
    """The policy's own environment with `changes` to its arguments. Raises if the spaces do not fit."""
    env = EnvSpec.of(policy).with_kwargs(changes)
    facts = inspect_env(env, trust)
    for kind, found, space in (
        ("observations", facts.observation_space, policy.observation_space),
        ("actions", facts.action_space, policy.action_space),
    ):
        known = describe_space(space)
        sizes = [f"{side['type']}, of size {flat_size(side)}" for side in (found, known)]
        if sizes[0] != sizes[1]:
            cause = f"the {kind} of {policy.env} are {sizes[0]}, but the policy's are {sizes[1]}"
            raise InvalidInput("env_kwargs" if changes else "env", cause)
    return env


def _cannot_draw(env: str, error: BaseException) -> RlboardError:
    """An error that says why the environment did not render, and what to install if that would help."""
    cause = summarise(error).partition(" was raised from the environment creator")[0]
    missing = error if isinstance(error, ImportError) else error.__cause__
    if isinstance(missing, ImportError) and "pygame" in str(missing):
        return RlboardError(f"drawing {env} needs pygame; run {pip_command('pygame-ce')}")
    if any(word in cause.lower() for word in _GRAPHICS_WORDS):
        return RlboardError(
            f"drawing {env} needs OpenGL, which did not start with MUJOCO_GL={os.environ.get('MUJOCO_GL')} "
            f"({cause}); on Debian, run apt-get install libegl1 libopengl0 libgl1-mesa-dri"
        )
    if isinstance(error, RlboardError):
        return error
    if "render_mode" in cause or isinstance(error, NotImplementedError):
        return RlboardError(f"{env} cannot be drawn: it does not offer render_mode='rgb_array'")
    return RlboardError(f"{env} cannot be drawn: {cause}")


def _make_rendering_env(policy: Policy, env_kwargs: Mapping[str, Any] | None, trust: TrustPolicy) -> Any:
    try:
        with warnings.catch_warnings(action="ignore"):
            return build_env(playable_env(policy, env_kwargs, trust), trust, render_mode="rgb_array")
    except Exception as error:
        raise _cannot_draw(policy.env, error) from error


def _render(name: str, env: Any) -> NDArray[np.uint8]:
    try:
        drawn = env.render()
        if drawn is None:
            raise NotImplementedError
        pixels = np.asarray(drawn)
    except Exception as error:
        raise _cannot_draw(name, error) from error
    if pixels.ndim == 3 and pixels.shape[2] == 1:
        pixels = pixels[..., 0]
    is_image = pixels.size and pixels.ndim >= 2 and pixels.shape[2:] in ((), (3,), (4,))
    if not is_image or pixels.dtype.kind not in "uif":
        found = f"{pixels.dtype} of shape {pixels.shape}"
        raise RlboardError(f"{name} cannot be drawn: render() gave {found}, not (height, width, 3) bytes")
    if pixels.dtype.kind == "f" and pixels.max() <= 1:
        pixels = pixels * 255
    return np.ascontiguousarray(pixels if pixels.dtype == np.uint8 else pixels.clip(0, 255), np.uint8)


def _steps_per_second(env: Any) -> float:
    rate = getattr(env, "metadata", {}).get("render_fps")
    return float(rate) if isinstance(rate, Real) and 0 < float(rate) < math.inf else _DEFAULT_FPS


def record_gif(
    policy: Policy,
    *,
    episodes: int = 1,
    seed: int = 0,
    env_kwargs: Mapping[str, Any] | None = None,
    trust: TrustPolicy = UNTRUSTED,
    max_frames: int = 400,
    width: int = 480,
    max_megabytes: float = 8.0,
    each_episode: Callable[[], None] = lambda: None,
) -> tuple[Gif, list[float | None]]:
    """Play some episodes. Returns the GIF and each episode's return, which is None if it was cut short."""
    for name, value, least, most in (
        ("episodes", episodes, 1, 10**6),
        ("seed", seed, 0, 2**62),
        ("max_frames", max_frames, 2, 2000),
        ("width", width, 16, 1920),
    ):
        if not isinstance(value, int) or not least <= value <= most:
            raise InvalidInput(name, f"should be a whole number from {least} to {most:,}, got {value!r}")
    if not 0 < max_megabytes < math.inf:
        raise InvalidInput("max_megabytes", f"should be a number above 0, got {max_megabytes!r}")
    with no_screen(), own_random_state(seed), closing(_make_rendering_env(policy, env_kwargs, trust)) as env:
        builder = GifBuilder(_steps_per_second(env), max_frames, width)
        steps, returns = count(), []

        def capture(always: bool = False) -> None:
            # Drawing costs far more than a step, so what would be skipped is never drawn.
            if builder.wants(step := next(steps)) or always:
                builder.add(step, _render(policy.env, env))

        try:
            for episode in play(policy, env, episodes, seed, capture):
                returns.append(None if episode.is_cut else episode.score)
                capture(always=len(returns) == episodes)
                each_episode()
        except RlboardError:
            raise
        except Exception as error:
            # Some environments draw as they step.
            raise _cannot_draw(policy.env, error) from error
    return builder.finish(int(max_megabytes * 1e6)), returns


def record_policy(
    weights: str | os.PathLike[str],
    output: str | os.PathLike[str],
    *,
    imports: Iterable[str] = (),
    allow_paths: Iterable[str | os.PathLike[str]] = (),
    opponent: str | None = None,
    **options: Any,
) -> Recording:
    """Play a weights file, and save what its environment renders as a GIF. Episode i has `seed + i`.

    The options are `record_gif`'s: `episodes`, `seed`, `env_kwargs`, `max_frames`, `width`, `max_megabytes`
    and `each_episode`. The file may name only the modules in `imports`, and the files under `allow_paths`.
    `opponent` replaces the one that a turn-based game was scored against.
    """
    path, policy = checked_target(output, weights), load_policy(weights)
    with no_screen():
        imports = [*checked_list("imports", imports), *set_opponent(policy, opponent)]
        trust = trust_for_playing(options.get("env_kwargs"), imports, allow_paths)
    gif, returns = record_gif(policy, trust=trust, **options)
    write_output(path, gif.data)
    return Recording(
        str(path),
        policy.env,
        policy.step,
        returns,
        gif.frames,
        gif.width,
        gif.height,
        gif.seconds,
        len(gif.data),
    )
