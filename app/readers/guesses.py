"""What the names of its folder and its file say about a run whose files do not."""

import re
from pathlib import Path

from rlboard.app.readers.plain import clean_text
from rlboard.app.readers.protocol import Description

_ALGORITHMS = (
    "a2c|a3c|acer|acktr|apex|appo|ars|c51|cql|crossq|ddpg|dqn|dreamerv3|impala|marwil|maskableppo|ppo|ppo1|ppo2"
    "|qrdqn|rainbow|recurrentppo|sac|td3|tqc|trpo|ddqn|dreamerv2|drqv2|iql|iqn|mappo|qmix|redq|tdmpc|tdmpc2|vpg"
)
ALGORITHM = re.compile(rf"(?<![a-z0-9])({_ALGORITHMS})(?![a-z0-9])", re.IGNORECASE)
_ENV = re.compile(r"[A-Z][A-Za-z0-9]*-v\d+")
_WHOLE_ENV = re.compile(r"[A-Z][\w-]*-v\d+")
_CONTROL_TASK = re.compile(
    r"(acrobot|cartpole|cheetah|cup|dog|finger|fish|hopper|humanoid|pendulum|quadruped|reacher|walker)"
    r"[-_](swingup|balance|run|catch|walk|trot|stand|spin|turn|swim|hop|easy|hard)([-_][a-z]+)?|mw-[a-z-]+"
)
_SEED = re.compile(r"(?:^|[-_,. ]+)(?:seed[-_= ]?|s)(\d{1,10})(?![A-Za-z0-9])", re.IGNORECASE)
_DATE = re.compile(r"[\d_.:T -]{6,}")


def algorithm_name(name: str) -> str:
    """A well-known one in lower case, so that `PPO` and `ppo` are one algorithm."""
    return name.lower() if ALGORITHM.fullmatch(name) else name


def has_seed(name: str) -> bool:
    return bool(_SEED.search(name))


def seed_in(name: str) -> int | None:
    found = _SEED.search(name)
    return int(found[1]) if found else None


def without_seed(name: str) -> str:
    return _SEED.sub("", name).strip("-_,. ")


def is_task(name: str, folder: Path) -> bool:
    """Whether a file's name is that of an environment, as in `sac/walker-walk.csv`."""
    is_in_an_algorithm = ALGORITHM.fullmatch(folder.name) and not ALGORITHM.search(name)
    return bool(_WHOLE_ENV.fullmatch(name) or _CONTROL_TASK.fullmatch(name) or is_in_an_algorithm)


def complete_from_path(run: Description, folder: Path, has_settings: bool) -> None:
    """Fills in what is missing from the folder's name, or from a parent that is named for just that.

    With no settings to go by, runs are seeds of one another only if their names or their files say so.
    """
    if _DATE.fullmatch(folder.name) and has_seed(folder.parent.name):
        folder = folder.parent
    elif (
        _DATE.fullmatch(folder.name)
        and folder.parent.name.isdecimal()
        and ALGORITHM.fullmatch(folder.parent.parent.name)
    ):
        # Tianshou's examples write task/algorithm/seed/time.
        folder = folder.parent.with_name(f"seed{folder.parent.name}")
    name = clean_text(folder.name)
    parents = [clean_text(parent.name) for parent in folder.parents[:2]]

    def find(pattern: re.Pattern[str]) -> str | None:
        found = pattern.search(name) or next(filter(None, map(pattern.fullmatch, parents)), None)
        return found[0] if found else None

    run.env = run.env or next(filter(_WHOLE_ENV.fullmatch, parents), None) or find(_ENV)
    run.env = run.env or next(filter(_CONTROL_TASK.fullmatch, [without_seed(name), *parents]), None)
    is_told_apart = bool(run.params or run.algorithm)
    run.algorithm = run.algorithm or (find(ALGORITHM) or "").lower() or None
    run.seed = seed_in(name) if run.seed is None else run.seed
    if has_settings:
        return
    if run.seed is None and not is_told_apart:
        run.alone = True
        return
    if not is_told_apart:
        run.params = {"experiment": without_seed(name) or next(iter(parents), "")}
    run.family = clean_text(str(folder.parent / _SEED.sub("_", folder.name)))


def experiment_folder(path: Path) -> str:
    """The folder above those that are named for a run's configuration, seed, settings or time."""

    def is_detail(path: Path) -> bool:
        name = without_seed(path.name)
        return not name or name == path.parent.name or bool(_DATE.fullmatch(name) or name.isdecimal())

    while is_detail(path) and path.name:
        path = path.parent
    path = path.parent
    while path.name and (is_detail(path) or "=" in path.name or ALGORITHM.fullmatch(path.name)):
        path = path.parent
    return clean_text(str(path))
