"""Finding the checkpoint files of another tool's run. They are only ever passed on, and never opened."""

import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from rlboard.app.readers.plain import clean_text

MOST_FILES = 500
_MOST_ENTRIES = 20_000
_MAX_DEPTH = 6
_ENDINGS = (
    ".zip",
    ".pt",
    ".pth",
    ".ckpt",
    ".pkl",
    ".safetensors",
    ".onnx",
    ".h5",
    ".keras",
    ".msgpack",
    ".nn",
    ".pb",
    ".cleanrl_model",
)
_NOT_WEIGHTS = ("params.pkl", "error.pkl")
_CHECKPOINT = re.compile(r"(^|/)(checkpoint|ckpt)", re.IGNORECASE)
_STEP = re.compile(r"(?<!\d)(?<!-v)(\d{1,15})(?=$|[-_./])(?=.*[./])|(?<=[-_])(\d{1,15})$")
_BESIDE_WEIGHTS = re.compile(r"optim|buffer|replay|normaliz|metadata|\.json$|\.txt$", re.IGNORECASE)


class WeightsFile(NamedTuple):
    name: str
    """Its path within the run's folder."""
    step: int | None
    size: int
    modified: float


def find_weights(folder: Path, is_another_run: Callable[[str], bool]) -> list[WeightsFile]:
    """Oldest first. Links to folders are not followed."""
    found, budget = [], _MOST_ENTRIES
    for parent, folders, files in os.walk(folder):
        below = Path(parent).relative_to(folder)
        budget -= 1 + len(files)
        deeper = budget > 0 and len(below.parts) < _MAX_DEPTH
        folders[:] = [
            name for name in sorted(folders) if deeper and not is_another_run(os.path.join(parent, name))
        ]
        for file in files[:_MOST_ENTRIES]:
            name = (below / file).as_posix()
            wanted = _CHECKPOINT.search(name) or (
                file.lower().endswith(_ENDINGS) and file not in _NOT_WEIGHTS
            )
            if (
                wanted
                and name == clean_text(name)
                and not file.startswith(".")
                and os.path.isfile(folder / name)
            ):
                facts, numbers = os.stat(folder / name), _STEP.findall(name)
                found.append(
                    WeightsFile(
                        name, int("".join(numbers[-1])) if numbers else None, facts.st_size, facts.st_mtime
                    )
                )
    return sorted(found, key=lambda each: (each.step is None, each.step or 0, each.modified, each.name))[
        -MOST_FILES:
    ]


def best_and_latest(files: list[WeightsFile]) -> tuple[WeightsFile | None, WeightsFile | None]:
    """Going by their names, and passing over what is saved beside weights."""
    models = [each for each in files if not _BESIDE_WEIGHTS.search(os.path.basename(each.name))] or files
    best = next((each for each in reversed(models) if "best" in each.name.lower()), None)
    latest = next((each for each in reversed(models) if each is not best), best)
    return best or latest, latest
