"""Guessing a run's environment, algorithm and seed from the names of its folders and files."""

import re
from pathlib import Path

from rlboard.app.readers.description import Description
from rlboard.app.readers.values import clean_text
from rlboard.naming.known import ALGORITHMS, CONTROL_DOMAINS, CONTROL_TASKS, TASKS

ALGORITHM = re.compile(rf"(?<![a-z0-9])({'|'.join(ALGORITHMS)})(?![a-z0-9])", re.IGNORECASE)
_ENV = re.compile(r"(MiniGrid|BabyAI|Isaac)(-[A-Za-z0-9]+){1,8}?-v\d+|[A-Z][A-Za-z0-9]*-v\d+")
_WHOLE_ENV = re.compile(r"[A-Z][\w-]*-v\d+")
_DOMAIN = "|".join(CONTROL_DOMAINS)
_CONTROL_FILE = re.compile(rf"({_DOMAIN})(-[a-z]+)+")
_TASK = re.compile(
    rf"(?<![a-z0-9])(({_DOMAIN})[-_]({'|'.join(CONTROL_TASKS)})([-_](easy|hard|sparse))?"
    rf"|({'|'.join(TASKS)})((-[a-z]+){{0,4}}-v\d+)?)(?![a-z0-9])",
    re.IGNORECASE,
)
# d3rlpy's benchmarks end a name with the seed and the time.
_SEED_AND_TIME = re.compile(r"_(\d{1,2})_\d{14}$")
_SEED = re.compile(r"(?:^|[-_,. ]+)(?:seed[-_= ]?|s)(\d{1,10})(?![A-Za-z0-9])", re.IGNORECASE)
_DATE = re.compile(r"[\d_.:T -]{6,}")


def algorithm_name(name: str) -> str:
    """Put a well-known algorithm's name in lower case, so that `PPO` and `ppo` are one algorithm."""
    return name.lower() if ALGORITHM.fullmatch(name) else name


def has_seed(name: str) -> bool:
    return bool(_SEED.search(name))


def seed_in(name: str) -> int | None:
    """Return the seed in a name such as `hopper-seed3` or `ppo_s3`."""
    found = _SEED.search(name)
    return int(found[1]) if found else None


def without_seed(name: str) -> str:
    return _SEED.sub("", name).strip("-_,. ")


def is_task(name: str, folder: Path, holds_seeds: bool) -> bool:
    """Whether a file's name is that of an environment, as in `sac/walker-walk.csv`."""
    is_in_an_algorithm = (
        holds_seeds
        and ALGORITHM.fullmatch(folder.name)
        and not ALGORITHM.search(name)
        and re.fullmatch(r"[A-Za-z_-]+", name)
    )
    is_listed = _WHOLE_ENV.fullmatch(name) or _CONTROL_FILE.fullmatch(name) or _TASK.fullmatch(name)
    return bool(is_listed or is_in_an_algorithm)


def _with_the_seed_in_its_name(folder: Path) -> Path:
    """Return the path that the folder would have if its own name ended in the seed.

    The seed may be in a folder above, or beside a time.
    """
    above = folder.parent
    if not _DATE.fullmatch(folder.name):
        return above / _SEED_AND_TIME.sub(r"_seed\1", folder.name)
    # Tianshou's examples write task/algorithm/seed/time.
    is_in_a_task = ALGORITHM.fullmatch(above.parent.name) or _WHOLE_ENV.fullmatch(above.parent.parent.name)
    if above.name.isdecimal() and is_in_a_task:
        return above.with_name(f"seed{above.name}")
    return above if has_seed(above.name) else folder


def _task_in(run: Description, name: str, parents: list[str]) -> str | None:
    found = _TASK.search(run.name) or _TASK.search(name)
    found = found or next(filter(None, map(_TASK.fullmatch, parents)), None)
    return found[0].lower() if found else None


def complete_from_path(run: Description, folder: Path, has_settings: bool) -> None:
    """Fill in a missing environment, algorithm or seed from the name of the folder or of a parent.

    Runs with no settings are seeds of one another only if their names or their files say so.
    """
    folder = _with_the_seed_in_its_name(folder)
    name = clean_text(folder.name)
    parents = [clean_text(parent.name) for parent in folder.parents[:2]]

    def find(pattern: re.Pattern[str]) -> str | None:
        found = pattern.search(name) or next(filter(None, map(pattern.fullmatch, parents)), None)
        return found[0] if found else None

    run.env = run.env or next(filter(_WHOLE_ENV.fullmatch, parents), None) or find(_ENV)
    run.env = run.env or _task_in(run, name, parents)
    is_told_apart = bool(run.params or run.algorithm)
    run.algorithm = run.algorithm or (find(ALGORITHM) or "").lower() or None
    run.seed = seed_in(name) if run.seed is None else run.seed
    if has_settings:
        # Equal settings that name no environment may be of different ones. A name that the user gave tells.
        if run.env is None and run.is_named:
            run.family = run.family or re.sub(r"[\W\d_]+", "", without_seed(run.name))
        return
    if run.seed is None and not is_told_apart:
        run.alone = True
        return
    if not is_told_apart:
        run.params = {"experiment": without_seed(name) or next(iter(parents), "")}
    run.family = clean_text(str(folder.parent / _SEED.sub("_", folder.name)))


def experiment_folder(path: Path) -> str:
    """Return the folder above those that are named for a run's configuration, seed, settings or time."""

    def is_detail(path: Path) -> bool:
        name = without_seed(path.name)
        return not name or name == path.parent.name or bool(_DATE.fullmatch(name) or name.isdecimal())

    while is_detail(path) and path.name:
        path = path.parent
    path = path.parent
    while path.name and (is_detail(path) or "=" in path.name or ALGORITHM.fullmatch(path.name)):
        path = path.parent
    return clean_text(str(path))
