"""What a folder's name says about a run whose files do not."""

import re
from pathlib import Path

from rlboard.app.readers.plain import clean_text
from rlboard.app.readers.protocol import Description

_ALGORITHMS = (
    "a2c|a3c|acer|acktr|apex|appo|ars|c51|cql|crossq|ddpg|dqn|dreamerv3|impala|marwil|maskableppo|ppo|ppo1|ppo2"
    "|qrdqn|rainbow|recurrentppo|sac|td3|tqc|trpo"
)
_ALGORITHM = re.compile(rf"(?<![a-z0-9])({_ALGORITHMS})(?![a-z0-9])", re.IGNORECASE)
_ENV = re.compile(r"[A-Z][A-Za-z0-9]*-v\d+")
_WHOLE_ENV = re.compile(r"[A-Z][\w-]*-v\d+")
_SEED = re.compile(r"(?:^|[-_,. ]+)(?:seed[-_= ]?|s)(\d{1,10})(?![A-Za-z0-9])", re.IGNORECASE)


def complete_from_path(run: Description, folder: Path) -> None:
    """Fills in what is missing from the folder's name, or from a parent that is named for just that."""
    name = clean_text(folder.name)
    parents = [clean_text(parent.name) for parent in folder.parents[:2]]
    said_something = bool(run.params or run.algorithm)

    def find(pattern: re.Pattern[str]) -> str | None:
        found = pattern.search(name) or next(filter(None, map(pattern.fullmatch, parents)), None)
        return found[0] if found else None

    run.env = run.env or next(filter(_WHOLE_ENV.fullmatch, parents), None) or find(_ENV)
    run.algorithm = run.algorithm or (find(_ALGORITHM) or "").lower() or None
    seed = _SEED.search(name) if run.seed is None else None
    if seed:
        run.seed = int(seed[1])
    # With no parameters to go by, runs are seeds of one another only if their names say so.
    if not said_something and seed:
        run.params = {"experiment": _SEED.sub("", name).strip("-_,. ") or next(iter(parents), "")}
        run.family = clean_text(str(folder.with_name(_SEED.sub("_", folder.name))))
    elif not said_something and run.seed is None:
        run.alone = True
