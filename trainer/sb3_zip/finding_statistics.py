"""Deciding whether a saved model needs the statistics of a `VecNormalize`, and finding them."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import Space, spaces

from rlboard.errors import InvalidInput, RlboardError
from rlboard.trainer.sb3_zip.inputs import parts_of
from rlboard.trainer.sb3_zip.raw_observations import by_key
from rlboard.trainer.sb3_zip.saved_model import Observation, SavedModel
from rlboard.trainer.sb3_zip.statistics import HOW_TO_SUPPLY, Statistics, read_statistics

_IF_RAW = "If its observations were not normalised, as with norm_obs=False, give --raw-observations"
_MAX_NEIGHBOURS = 200

RawCheck = Callable[[Observation, Observation], str | None]
"""Takes `_last_obs` and `_last_original_obs`, and says what shows that the first was normalised."""


def _gives(statistics: Statistics, raw: Observation | None, last: Observation | None) -> bool:
    """Whether the statistics turn `raw` into exactly the model's last observation."""
    if raw is None or last is None or by_key(raw).keys() != by_key(last).keys():
        return False
    return all(
        np.shape(values) == np.shape(by_key(last)[key])
        and np.allclose(statistics.normalize(key, values), by_key(last)[key], rtol=1e-5, atol=1e-6)
        for key, values in by_key(raw).items()
    )


def _neighbours(model: SavedModel, space: Space[Any]) -> list[Statistics]:
    """The files beside the zip that hold statistics of the right shape."""
    found = []
    for path in sorted(model.path.parent.glob("*[nN]orm*.pkl"))[:_MAX_NEIGHBOURS]:
        with suppress(RlboardError):
            found.append(read_statistics(path))
    return [statistics for statistics in found if statistics.fits(space)]


def _of_the_zoo(model: SavedModel, env: str) -> Path | None:
    """The Zoo keeps a run's statistics in a folder beside its zips, which is named after the environment."""
    paths = [
        model.path.parent / name / "vecnormalize.pkl" for name in (model.path.stem, env.replace("/", "-"))
    ]
    return next((path for path in paths if path.is_file()), None)


def read_fitting(path: Path, space: Space[Any]) -> Statistics:
    """Read statistics, and refuse those of other observations."""
    statistics = read_statistics(path)
    if not statistics.fits(space):
        shapes = ", ".join(str(moments.mean.shape) for moments in statistics.moments.values())
        raise InvalidInput(str(path), f"has statistics of shape {shapes}, which do not fit the observations")
    return statistics


def find_statistics(
    model: SavedModel, env: str, is_on_policy: bool, why_not_raw: RawCheck
) -> tuple[Statistics | None, list[str]]:
    """The model's statistics, or None if it needs none, and notes for the user. Raises if it lacks them."""
    space = model.space("observation_space")
    if not any(isinstance(part, spaces.Box) for part in parts_of(space).values()):
        return None, []
    last, original = model.observation("_last_obs"), model.observation("_last_original_obs")
    # PPO and A2C set it only under a VecNormalize. The others set it at every step.
    if original is None:
        return None, []
    neighbours = _neighbours(model, space)
    for statistics in neighbours:
        if _gives(statistics, statistics.last_observation if is_on_policy else original, last):
            return statistics, [f"Used the statistics in {statistics.path}, which were saved with the model."]
    if path := _of_the_zoo(model, env):
        return read_fitting(path, space), [f"Used the statistics in {path}, where the Zoo keeps them."]

    if is_on_policy:
        cause = "was trained under a VecNormalize, and plays wrongly without its statistics"
    elif last is not None and (evidence := why_not_raw(last, original)):
        cause = f"seems to have been trained under a VecNormalize: {evidence}"
    elif neighbours:
        cause = "does not record whether it was trained under a VecNormalize"
    else:
        return None, [
            "An off-policy zip does not record whether it was trained under a VecNormalize. Nothing suggests "
            "that this one was. If it was, convert it again with --vec-normalize FILE."
        ]
    if neighbours:
        cause += f". {neighbours[0].path} may hold the statistics, but was not saved at the same step"
    raise model.refusal(f"{cause}. {HOW_TO_SUPPLY}. {_IF_RAW}")
