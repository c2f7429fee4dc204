"""`evaluations.npz`, which Stable-Baselines3 writes whole after each evaluation."""

import zipfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from rlboard.app.readers.formats.table import Table, to_batch
from rlboard.app.readers.formats.tail import open_regular
from rlboard.app.readers.protocol import Batch, Keys

MAX_UNPACKED_BYTES = 256 << 20


def _read(path: Path) -> Table:
    with open_regular(path) as file, zipfile.ZipFile(file) as archive:
        if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED_BYTES:
            raise ValueError(f"it unpacks to more than {MAX_UNPACKED_BYTES >> 20} MB")

        def array(name: str) -> Any:
            with archive.open(f"{name}.npy") as member:
                return np.lib.format.read_array(member, allow_pickle=False).astype(
                    np.float64, casting="same_kind"
                )

        step = array("timesteps").reshape(-1)
        table = Table(np.arange(1, len(step) + 1), {"timesteps": (None, step)})
        for name in ("results", "ep_lengths", "successes"):
            if len(step) and (name == "results" or f"{name}.npy" in archive.namelist()):
                values = array(name)
                if len(values) != len(step) or not values.size:
                    raise ValueError(f"{name} has the shape {values.shape}, for {len(step)} timesteps")
                with np.errstate(all="ignore"):
                    means = values.reshape(len(step), -1).mean(axis=1)
                table.columns[name] = None, np.where(np.isfinite(means), means, np.nan)
        return table


def read_evaluations(paths: Sequence[Path], cursor: dict[str, Any], keys: Keys) -> Iterator[Batch]:
    [path] = paths
    try:
        batch = to_batch(_read(path), {}, "timesteps", path.name)
        batch.restart = True
    except FileNotFoundError:
        batch = Batch({}, restart=True)
    except Exception as error:
        # Damage to a zip file can raise nearly anything. It may be half written, so the old points stay.
        batch = Batch(
            cursor, step_key="timesteps", notes=[f"{path.name} could not be read: {str(error)[:200]}"]
        )
    batch.aliases = {"eval_return": "results"}
    yield batch
