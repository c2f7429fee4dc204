"""`evaluations.npz`, which Stable-Baselines3's `EvalCallback` rewrites after each evaluation."""

import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rlboard.app.readers.files import open_regular
from rlboard.app.readers.formats.limits import is_valid_step
from rlboard.app.readers.formats.whole_files import read_whole
from rlboard.app.readers.protocol import Chunk, ReadRequest, Series

MAX_UNPACKED_BYTES = 256 << 20
_PER_EPISODE = ("results", "ep_lengths", "successes")


def _arrays(path: Path) -> dict[str, NDArray[np.float64]]:
    arrays = {}
    with open_regular(path) as file, zipfile.ZipFile(file) as archive:
        if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED_BYTES:
            raise ValueError(f"it unpacks to more than {MAX_UNPACKED_BYTES >> 20} MB")
        for name in ("timesteps", *_PER_EPISODE):
            if name in ("timesteps", "results") or f"{name}.npy" in archive.namelist():
                with archive.open(f"{name}.npy") as member:
                    array = np.lib.format.read_array(member, allow_pickle=False)
                arrays[name] = array.astype(np.float64, casting="same_kind")
    return arrays


def read_episodes(path: Path) -> tuple[NDArray[np.int64], dict[str, NDArray[np.float64]]]:
    """Return each evaluation's step, and arrays of the shape (evaluations, episodes)."""
    try:
        arrays = _arrays(path)
    except OSError:
        raise
    except Exception as error:
        # Damage to a zip file can raise nearly anything.
        raise ValueError(str(error)[:200]) from error
    step = arrays.pop("timesteps").reshape(-1)
    if not is_valid_step(step).all():
        raise ValueError("its timesteps are not all whole numbers up to 2^53")
    if not len(step):
        return step.astype(np.int64), {}
    for name, values in arrays.items():
        if values.shape[:1] != step.shape or not values.size:
            raise ValueError(f"{name} has the shape {values.shape}, for {len(step)} timesteps")
    return step.astype(np.int64), {name: values.reshape(len(step), -1) for name, values in arrays.items()}


@np.errstate(all="ignore")
def _means(path: Path) -> dict[str, Series]:
    step, arrays = read_episodes(path)
    means = {name: values.mean(axis=1) for name, values in arrays.items()}
    time = np.full(len(step), np.nan)
    return {name: Series(step, time, np.where(np.isinf(mean), np.nan, mean)) for name, mean in means.items()}


def read_evaluations(request: ReadRequest, cursor: Any) -> Iterator[Chunk]:
    """Read the mean of each evaluation's episodes."""
    chunk = read_whole(request, _means, "timesteps")
    chunk.aliases = {"eval_return": "results"}
    yield chunk
