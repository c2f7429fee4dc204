"""The observation statistics of a `VecNormalize`: reading them, and restating them as rlboard's own."""

import io
import json
import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from gymnasium import Space, spaces
from numpy.typing import NDArray

from rlboard.errors import InvalidInput
from rlboard.pickle_opcodes import Call, disassemble
from rlboard.trainer.constants import NORMALIZE_CLIP, NORMALIZE_EPSILON
from rlboard.trainer.sb3_zip.archives import read_member, reporting_damage
from rlboard.trainer.sb3_zip.inputs import parts_of
from rlboard.trainer.sb3_zip.pickled_values import array_of, items_of
from rlboard.trainer.sb3_zip.saved_model import Observation, observation_of

HOW_TO_SUPPLY = (
    "Give --vec-normalize with the file of env.save('vecnormalize.pkl'), or with a file that you write by "
    "np.savez('statistics.npz', mean=env.obs_rms.mean, var=env.obs_rms.var, count=env.obs_rms.count, "
    "clip_obs=env.clip_obs, epsilon=env.epsilon)"
)
_MAX_BYTES = 64 << 20
_MAX_FIELDS = 8
_ASSUMED_COUNT = 1e4
"""Where a file has no count. It only decides how fast further training changes the statistics."""
_NO_CLIP = NORMALIZE_CLIP * 2.0**40

Vector = NDArray[np.float64]


class Moments(NamedTuple):
    """SB3's `RunningMeanStd`."""

    mean: Vector
    var: Vector
    samples: float


class FlatStatistics(NamedTuple):
    """Statistics for each input of SB3's network, to be applied with rlboard's epsilon and clipping.

    What comes of that, times `factors`, is what the network was trained on.
    """

    mean: Vector
    variance: Vector
    samples: float
    factors: Vector


@dataclass(frozen=True)
class Statistics:
    """What a `VecNormalize` does to observations."""

    path: Path
    moments: dict[str | None, Moments]
    """By the key of a `Dict`, or under None. It is empty with `norm_obs=False`."""
    clip_obs: float = 10.0
    epsilon: float = 1e-8
    last_observation: Observation | None = None
    """The raw observations of the last step before it was saved."""

    def fits(self, space: Space[Any]) -> bool:
        parts = parts_of(space)
        return all(
            isinstance(parts.get(key), spaces.Box) and parts[key].shape == mean.shape == var.shape
            for key, (mean, var, _) in self.moments.items()
        )

    def normalize(self, key: str | None, values: NDArray[Any]) -> NDArray[Any]:
        if key not in self.moments:
            return values
        mean, var, _ = self.moments[key]
        scaled: NDArray[Any] = (values - mean) / np.sqrt(var + self.epsilon)
        return scaled.clip(-self.clip_obs, self.clip_obs)

    def flatten(self, space: Space[Any]) -> FlatStatistics:
        """Restate the statistics, exactly, for a normaliser that always clips at 10.

        Clipping z at c is clipping z / f at 10 and multiplying by f, where f = c / 10. A part that is not
        normalised gets a mean of 0, a deviation of 1, and a limit that its values do not reach.
        """
        means, variances, limits = [], [], []
        for key, part in parts_of(space).items():
            size = spaces.flatdim(part)
            if key in self.moments:
                means.append(self.moments[key].mean.ravel())
                variances.append(self.moments[key].var.ravel() + self.epsilon)
                limits.append(np.full(size, self.clip_obs))
            else:
                means.append(np.zeros(size))
                variances.append(np.ones(size))
                is_small = not isinstance(part, spaces.Box) or np.abs([part.low, part.high]).max() <= 1
                limits.append(np.full(size, NORMALIZE_CLIP if is_small else _NO_CLIP))
        factors = np.minimum(np.concatenate(limits), _NO_CLIP) / NORMALIZE_CLIP
        variance = np.concatenate(variances) * factors**2 - NORMALIZE_EPSILON
        samples = max(moments.samples for moments in self.moments.values())
        return FlatStatistics(np.concatenate(means), variance, samples, factors)


def _moments(mean: Any, var: Any, count: Any) -> Moments:
    moments = Moments(np.array(mean, np.float64), np.array(var, np.float64), float(count))
    if (
        not all(np.isfinite(part).all() for part in moments)
        or (moments.var < 0).any()
        or moments.samples <= 0
    ):
        raise ValueError("mean, var and count should be finite, var not negative, and count above 0")
    return moments


def _from_pickle(path: Path, content: bytes) -> Statistics:
    saved = disassemble(content)
    state = saved.state if isinstance(saved, Call) else None
    if not (isinstance(state, dict) and {"norm_obs", "clip_obs", "epsilon"} <= state.keys()):
        raise ValueError("it is a pickle of something else")
    if saved.name != "VecNormalize":
        raise ValueError(f"it holds a {saved.name[:50]}, which may normalise in its own way")
    running = (items_of(state["obs_rms"]) or {None: state["obs_rms"]}) if state["norm_obs"] else {}
    moments = {
        key: _moments(*(array_of(part.state[name]) for name in ("mean", "var", "count")))
        for key, part in running.items()
    }
    clip_obs, epsilon = (float(array_of(state[name])) for name in ("clip_obs", "epsilon"))
    last = None if state.get("old_obs") is None else observation_of(state["old_obs"])
    return Statistics(path, moments, clip_obs, epsilon, last)


def _npy_array(content: bytes) -> NDArray[Any]:
    """Unlike `np.load`, this allocates nothing on the word of the header."""
    file = io.BytesIO(content)
    if np.lib.format.read_magic(file) != (1, 0):
        raise ValueError("an array is in an unknown version of NumPy's format")
    shape, is_fortran, dtype = np.lib.format.read_array_header_1_0(file)
    if dtype.kind not in "iuf":
        raise ValueError("an array holds something other than numbers; for a Dict, give the .pkl file")
    return np.frombuffer(file.read(), dtype).reshape(shape, order="F" if is_fortran else "C")


def _npz_fields(content: bytes) -> dict[str, Any]:
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        names = archive.namelist()
        if len(names) > _MAX_FIELDS or not all(name.endswith(".npy") for name in names):
            raise ValueError("it is a zip of something else")
        return {name[:-4]: _npy_array(read_member(archive, name, _MAX_BYTES)) for name in names}


def _from_fields(path: Path, fields: dict[str, Any]) -> Statistics:
    """In JSON, the `mean` and `var` of a `Dict` are objects with its keys."""
    needed = ("mean", "var", "clip_obs", "epsilon")
    if missing := [name for name in needed if name not in fields]:
        raise ValueError(f"it lacks {', '.join(missing)}")
    if unknown := fields.keys() - {*needed, "count"}:
        raise ValueError(f"it has the unknown field {min(unknown)[:50]}")
    mean, var, count = fields["mean"], fields["var"], fields.get("count", _ASSUMED_COUNT)
    if not isinstance(mean, dict):
        mean, var = {None: mean}, {None: var}
    moments = {key: _moments(mean[key], var[key], count) for key in mean}
    return Statistics(path, moments, float(fields["clip_obs"]), float(fields["epsilon"]))


def read_statistics(path: Path) -> Statistics:
    """Read the file of `VecNormalize.save`, without unpickling it, or a .npz or JSON file."""
    try:
        with reporting_damage(path, "the statistics of a VecNormalize"), path.open("rb") as file:
            content = file.read(_MAX_BYTES + 1)
            if len(content) > _MAX_BYTES:
                raise ValueError(f"it is larger than {_MAX_BYTES >> 20} MB")
            if content.startswith(b"\x80"):
                statistics = _from_pickle(path, content)
            else:
                is_npz = content.startswith(b"PK")
                statistics = _from_fields(path, _npz_fields(content) if is_npz else json.loads(content))
            has_spread = all(
                (var + statistics.epsilon > 0).all() for _, var, _ in statistics.moments.values()
            )
            if not (statistics.clip_obs > 0 and 0 <= statistics.epsilon < np.inf and has_spread):
                raise ValueError("clip_obs, and var plus epsilon, should be above 0")
    except InvalidInput as error:
        raise InvalidInput(str(path), f"{error.problems[0][1]}. {HOW_TO_SUPPLY}") from error
    return statistics
