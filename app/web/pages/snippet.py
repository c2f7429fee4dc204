"""The Python program on a run's page, which downloads the run's weights and uses them."""

import json
import keyword
import os
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cache
from importlib.metadata import packages_distributions
from pathlib import PurePath

from rlboard.app.index.runs import Run
from rlboard.errors import InvalidInput
from rlboard.rundir.logged_weights import SB3_KEY
from rlboard.spec.env_spec import EnvSpec
from rlboard.spec.env_trust import texts_of
from rlboard.spec.metrics import PLAYER_RETURN, is_of_a_game

_FETCH = """\
client = rlboard.Client({origin})
path = client.download({run}, "weights.safetensors", checkpoint="{which}")
"""
_LOAD = """\
policy = rlboard.load_policy(path)
{make_env}

policy.reset()
"""
_PLAY_ALONE = """\
observation, info = env.reset()
total, ended = 0.0, False
while not ended:
    action = policy.act(observation{mask})
    observation, reward, terminated, truncated, info = env.step(action)
    total, ended = total + reward, terminated or truncated
print(total)"""
_PLAY_ALL_SIDES = """\
observations, infos = env.reset()
total = 0.0
while env.agents:
    actions = dict()
    for player in env.agents:
        observation, info = observations[player], infos.get(player)
        actions[player] = policy.act(observation, player{mask})
    observations, rewards, _, _, infos = env.step(actions)
    total += sum(rewards.values())
print(total)"""
_PLAY_IN_TURN = """\
env.reset()
returns = dict.fromkeys(env.possible_agents, 0.0)
for player in env.agent_iter():
    observation, reward, terminated, truncated, info = env.last()
    returns[player] += reward
    if terminated or truncated:
        env.step(None)
    else:
        env.step(policy.act(observation, player{mask}))
print(returns)"""
_READ_TENSORS = """\
state = safetensors.torch.load_file(path)  # for your model's load_state_dict
print(*state)"""
_LOAD_INTO_SB3 = """

# To play them, build the model as for training, in its VecNormalize if it had one. Then:
# rlboard.load_sb3_weights(model, path)"""


def _literal(text: str) -> str:
    """Return a Python string literal. JSON's escapes are valid in Python too."""
    return json.dumps(text, ensure_ascii=False)


@cache
def _distributions(module: str) -> list[str]:
    return packages_distributions().get(module.partition(".")[0], [])


def _import_statement(name: str) -> str:
    if all(part.isidentifier() and not keyword.iskeyword(part) for part in name.split(".")):
        return f"import {name}"
    return f"__import__({_literal(name)})"


def _import_user_code(run: Run, imports: Sequence[str]) -> str:
    """Return code that imports the run's user modules, and the installed `--import` packages it ran with."""
    own = run.code.modules
    installed = [name for name in imports if not run.versions.keys().isdisjoint(_distributions(name))]
    lines = [f"sys.path.append({_literal(root)})" for root in run.code.import_roots]
    lines += map(_import_statement, dict.fromkeys([*installed, *own]))
    return "\n".join(["# The code behind the environment.", *lines, "\n"]) if lines else ""


def _list_literal(texts: Iterable[str]) -> str:
    return f"[{', '.join(map(_literal, dict.fromkeys(texts)))}]"


def _make_env(run: Run) -> tuple[str, bool]:
    """Return code that makes the run's environment, and whether it changes the working folder first.

    It spells out each module and path that the weights file is allowed to name.
    """
    env = EnvSpec(run.env or "", run.env_kwargs, run.wrappers)
    arguments = ["policy.env", "policy.env_kwargs", *(["wrappers=policy.wrappers"] if run.wrappers else [])]
    if modules := [name.partition(":")[0] for name in env.named_modules.values()]:
        arguments.append(f"imports={_list_literal(modules)}")
    paths, directory = [], run.code.directory
    if directory:
        with suppress(InvalidInput):
            names = {PurePath(path).name for path in run.code.data_files}
            texts = [text for text in texts_of(env) if not text.is_code_or_url]
            paths = [text.value for text in texts if text.may_load or text.value in names]
    if paths:
        arguments.append(f"allow_paths={_list_literal(paths)}")
    listed = (
        "".join(f"\n    {each}," for each in arguments) + "\n" if modules or paths else ", ".join(arguments)
    )
    code = f"env = rlboard.make_env({listed})"
    if directory and not all(map(os.path.isabs, paths)):
        return f"os.chdir({_literal(directory)})  # where the run was submitted\n{code}", True
    return code, False


def loading_snippet(run: Run, origin: str, imports: Sequence[str] = ()) -> str:
    """Return the program for a run. `origin` is the server's URL, and `imports` its `--import` modules."""
    fetch = _FETCH.format(
        origin=_literal(origin), run=_literal(run.id), which="best" if run.best else "latest"
    )
    if not run.can.play:
        advice = _LOAD_INTO_SB3 if SB3_KEY in run.versions else ""
        return f"import rlboard\nimport safetensors.torch\n\n{fetch}{_READ_TENSORS}{advice}"
    has_players = any(key.startswith(PLAYER_RETURN) for key in run.keys)
    make_env, changes_folder = _make_env(run)
    standard = "import os\n" * changes_folder + "import sys\n" * bool(run.code.modules)
    head = f"{standard}\nimport rlboard".lstrip()
    play = _PLAY_ALL_SIDES if has_players else _PLAY_ALONE
    if has_players and is_of_a_game(run.keys):
        play = _PLAY_IN_TURN
    mask_arguments = "env, observation, info, player" if has_players else "env, observation, info"
    is_masked = run.params.get("action_masks")
    play = play.format(mask=f", mask=rlboard.action_mask({mask_arguments})" if is_masked else "")
    return f"{head}\n\n{_import_user_code(run, imports)}{fetch}{_LOAD.format(make_env=make_env)}{play}"
