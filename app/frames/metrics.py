"""The frame of `read_metrics`."""

from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd

from rlboard.app.index.index import Index
from rlboard.app.index.runs import Run
from rlboard.app.readers.protocol import Series
from rlboard.errors import InvalidInput
from rlboard.spec.validation import unknown

_SERIES_AT_ONCE = 2000


def wanted_keys(keys: str | Iterable[str] | None, runs: Sequence[Run]) -> list[str]:
    """The metrics to read. Refuses one that none of the runs has logged, unless they have logged nothing."""
    logged = sorted({key for run in runs for key in run.keys})
    if keys is None:
        return logged
    named = [keys] if isinstance(keys, str) or not isinstance(keys, Iterable) else list(keys)
    for key in named:
        if not isinstance(key, str):
            raise InvalidInput("keys", f"should be names of metrics, got {key!r}")
        if logged and key not in logged:
            raise InvalidInput("keys", unknown("metric", key, logged))
    return list(dict.fromkeys(named))


def _read(index: Index, wanted: Sequence[tuple[str, str]]) -> list[Series]:
    """Read series in the order in which they were stored, so that each batch opens only a few files."""
    stored_at = {run.id: place for place, run in enumerate(index.runs())}
    in_order = sorted(wanted, key=lambda pair: stored_at[pair[0]])
    found: dict[tuple[str, str], Series] = {}
    for start in range(0, len(in_order), _SERIES_AT_ONCE):
        batch = in_order[start : start + _SERIES_AT_ONCE]
        found.update(zip(batch, index.series(batch), strict=True))
    return [found[pair] for pair in wanted]


def _repeated(names: Sequence[str], lengths: Sequence[int]) -> pd.Categorical:
    """A column that has each name as many times as its length says."""
    once = pd.Categorical(pd.Series(names, dtype="str"))
    return pd.Categorical.from_codes(np.repeat(once.codes, np.array(lengths, np.int64)), dtype=once.dtype)


def metrics_frame(index: Index, runs: Sequence[Run], keys: Sequence[str]) -> pd.DataFrame:
    """Every point of these runs and keys, by run, then by key, then by step."""
    places = {key: place for place, key in enumerate(keys)}
    wanted = [
        (run.id, key) for run in runs for key in sorted(places.keys() & run.keys, key=places.__getitem__)
    ]
    curves = _read(index, wanted)
    lengths = [len(curve.step) for curve in curves]
    columns = {
        "run_id": _repeated([run_id for run_id, _ in wanted], lengths),
        "step": np.concatenate([np.empty(0, np.int64), *(curve.step for curve in curves)]),
        "key": _repeated([key for _, key in wanted], lengths),
        "value": np.concatenate([np.empty(0, np.float64), *(curve.value for curve in curves)]),
    }
    return pd.DataFrame(columns, copy=False)
