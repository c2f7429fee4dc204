"""Recording the steps of episodes as named columns."""

from collections.abc import Mapping
from datetime import date
from functools import lru_cache
from typing import Any

import msgspec
import numpy as np

from rlboard.credentials import HIDDEN, hide_in_text, is_credential
from rlboard.traces import Cell, TracedEpisode
from rlboard.trainer.envs.episodes import Episode, Step

MAX_ARRAY_SIZE = 256
MAX_COLUMNS = 512
MAX_TEXT = 200
_MAX_DEPTH = 8
_MAX_LEFT_OUT = 50
_SMALLEST_IMAGE = 64


@lru_cache(maxsize=1024)
def _element_names(name: str, shape: tuple[int, ...]) -> list[str]:
    """A name for each element of an array, such as `observation/2`. A single number needs no index."""
    if all(size == 1 for size in shape):
        return [name]
    return ["/".join([name, *map(str, index)]) for index in np.ndindex(shape)]


def _as_text(value: Any) -> str:
    return str(value).encode(errors="replace").decode()


def _numbers(array: np.ndarray) -> list[Any]:
    flat = array.ravel()
    if flat.dtype.kind != "f":
        return list((flat.astype(int) if flat.dtype.kind == "b" else flat).tolist())
    # Through text, so that a float32's 0.1 stays 0.1 and does not become 0.10000000149.
    return list((flat.astype(str) if flat.itemsize < 8 else flat).astype(float).tolist())


class TraceRecorder:
    """Collects one episode after another. Pass `before_step` and `on_step` to `play`, and `take` each."""

    def __init__(self, credentials: frozenset[str] = frozenset(), max_values: int | None = None) -> None:
        self._credentials, self._max_values = credentials, max_values
        self._start()

    def _start(self) -> None:
        self._columns: dict[str, list[Cell]] = {}
        self._left_out: dict[str, str] = {}
        self._step, self._rows, self._is_new_step = -1, 0, True

    @property
    def _is_too_large(self) -> bool:
        return self._max_values is not None and self._rows * len(self._columns) > self._max_values

    def before_step(self) -> None:
        self._is_new_step = True

    def on_step(self, step: Step) -> None:
        if self._is_too_large:
            return
        # Players who act at once share a number. An opponent's move gives no row, and takes no number.
        self._step += self._is_new_step
        self._is_new_step = False
        self._put("step", self._step)
        if step.player is not None:
            self._put("player", _as_text(step.player))
        # In the order of importance, for when there are too many columns.
        self._put("reward", float(step.reward))
        self._add("action", step.action)
        self._add("info", step.info)
        self._add("observation", step.observation)
        self._rows += 1

    def take(
        self, number: int, seed: int, episode: Episode, options: dict[str, Any] | None = None
    ) -> TracedEpisode | None:
        """The episode that has just ended, or None if it had more than `max_values` values."""
        traced = None
        if not self._is_too_large:
            for cells in self._columns.values():
                cells += [None] * (self._rows - len(cells))
            traced = TracedEpisode(
                episode=number,
                seed=seed,
                options=options,
                score=float(episode.score),
                length=episode.length,
                is_cut=episode.is_cut,
                columns={
                    name: msgspec.Raw(msgspec.json.encode(cells)) for name, cells in self._columns.items()
                },
                values=self._rows * len(self._columns),
                left_out=self._left_out,
            )
        self._start()
        return traced

    def _leave_out(self, name: str, cause: str) -> None:
        if name in self._left_out or len(self._left_out) < _MAX_LEFT_OUT:
            self._left_out[name] = cause
        else:
            self._left_out["others"] = f"only the first {_MAX_LEFT_OUT} that are left out are named"

    def _put(self, name: str, cell: Cell) -> None:
        if (cells := self._columns.get(name)) is None:
            if len(self._columns) >= MAX_COLUMNS:
                group = name.partition("/")[0]
                self._leave_out(f"the rest of {group}", f"a trace has at most {MAX_COLUMNS} columns")
                return
            cells = self._columns[name] = []
        if len(cells) > self._rows:
            self._leave_out(f"a second {name}", "another key gives the same name")
            return
        if len(cells) < self._rows:
            cells += [None] * (self._rows - len(cells))
        cells.append(cell)

    def _add(self, name: str, value: Any, depth: int = 0) -> None:
        """Add the cells of a value: those of a dictionary by key, and those of a sequence by index."""
        if isinstance(value, int | float) and not isinstance(value, np.generic):
            self._put(name, float(value) if isinstance(value, float) else int(value))
        elif isinstance(value, str):
            self._add_text(name, value)
        elif isinstance(value, date):
            self._put(name, value.isoformat())
        elif isinstance(value, np.ndarray | np.generic):
            self._add_array(name, np.asarray(value), depth)
        elif isinstance(value, Mapping | list | tuple):
            self._add_parts(name, value, depth)
        elif value is not None:
            self._leave_out(name, f"it is of type {type(value).__name__}, and not numbers or text")

    def _add_text(self, name: str, value: str) -> None:
        is_secret = is_credential(name.rpartition("/")[2], value)
        text = HIDDEN if is_secret else hide_in_text(_as_text(value), self._credentials)
        if len(text) > MAX_TEXT:
            self._leave_out(f"the end of {name}", f"text is cut at {MAX_TEXT} characters")
        self._put(name, text[:MAX_TEXT])

    def _add_parts(self, name: str, value: Any, depth: int) -> None:
        if depth >= _MAX_DEPTH:
            self._leave_out(name, f"it is nested more than {_MAX_DEPTH} deep")
        elif len(value) > MAX_ARRAY_SIZE:
            self._leave_out(name, f"it has {len(value):,} values, and the limit is {MAX_ARRAY_SIZE}")
        else:
            for key, part in value.items() if isinstance(value, Mapping) else enumerate(value):
                self._add(f"{name}/{_as_text(key)[:MAX_TEXT]}", part, depth + 1)

    def _add_array(self, name: str, array: np.ndarray, depth: int) -> None:
        if array.dtype == np.uint8 and array.ndim >= 3 and array.size >= _SMALLEST_IMAGE:
            self._leave_out(name, f"it is an image, of shape {array.shape}")
        elif array.size > MAX_ARRAY_SIZE:
            self._leave_out(name, f"it has {array.size:,} values, and the limit is {MAX_ARRAY_SIZE}")
        elif array.dtype.kind in "biuf":
            for element, number in zip(_element_names(name, array.shape), _numbers(array), strict=True):
                self._put(element, number)
        elif array.dtype.kind == "M":
            self._add(name, array.astype(str).tolist(), depth + 1)
        else:
            self._add(name, array.tolist(), depth + 1)
