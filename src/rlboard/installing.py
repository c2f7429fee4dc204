"""The commands that messages suggest for optional packages. They work with no environment activated."""

import shlex
import sys
from importlib.util import find_spec

# dm_control requires labmaze, which has no wheel from Python 3.13 on, and which its suite never imports.
_HAS_LABMAZE = sys.version_info < (3, 13)
_DM_CONTROL = "dm_control>=1.0.30"
_DMC_IMPORTS = (
    "absl-py",
    "dm-env",
    "dm-tree",
    "glfw",
    "lxml",
    "mujoco",
    "pyopengl",
    "pyparsing",
    "tqdm",
)

EXTRAS = {
    "atari": ("ale-py>=0.11",),
    "box2d": ("gymnasium[box2d]",),
    "dmc": (_DM_CONTROL,) if _HAS_LABMAZE else _DMC_IMPORTS,
    "highway": ("highway-env>=1.10",),
    "minatar": ("minatar>=1.0.15",),
    "minigrid": ("minigrid>=3.0",),
    "mpe": ("mpe2>=1.2",),
    "mujoco": ("gymnasium[mujoco]",),
    "neurogym": ("loguru", "natsort", "pydantic-settings", "tomlkit", "tqdm"),
    "onnx": ("onnx>=1.17", "onnxruntime>=1.20"),
    "postgres": ("psycopg[binary]>=3.2",),
    "procgen": ("envpool>=1.2.5",),
    "ray": ("ray>=2.60",),
    "sb3": ("stable-baselines3>=2.5",),
}
"""Each extra's packages, as in `pyproject.toml`. Installing `rlboard[extra]` would reinstall rlboard."""
_WITHOUT_DEPENDENCIES = {"neurogym": "neurogym"} | ({} if _HAS_LABMAZE else {"dmc": _DM_CONTROL})


def pip_command(*arguments: str) -> str:
    """A shell command that installs into this interpreter's environment."""
    if find_spec("pip") is None:
        # uv leaves pip out of the environments that it makes.
        return shlex.join(["uv", "pip", "install", "--python", sys.executable, *arguments])
    return shlex.join([sys.executable, "-m", "pip", "install", *arguments])


def extra_command(extra: str) -> str:
    """A shell command that installs one of rlboard's extras."""
    commands = [pip_command(*EXTRAS[extra])]
    if extra in _WITHOUT_DEPENDENCIES:
        commands.append(pip_command("--no-deps", _WITHOUT_DEPENDENCIES[extra]))
    return " && ".join(commands)
