"""Finding the checkpoint files of another tool's run. They are offered for download, and never opened."""

import os
import re
import stat
from collections.abc import Callable
from enum import IntEnum
from pathlib import Path
from typing import NamedTuple

from rlboard.app.readers.values import clean_text

_MAX_ENTRIES = 20_000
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
_BESIDE_WEIGHTS = re.compile(r"optim|buffer|replay|normaliz|metadata", re.IGNORECASE)
_OTHER_CONTENT = re.compile(
    r"args|arguments|opts?|options|flags|cfg|config(uration)?|settings|h(yper)?params|hyperparameters|variant"
    r"|results?|returns|rewards|scores|losses|metrics|stats|history|logs?|rng|scheduler|scaler|rms"
    r"|code|source|src|videos?|data(set)?|env|optim(izer)?|buffer|replay|(vec)?normalize|metadata"
)
_MODEL = re.compile(r"model|policy|actor|agent|weights|network|checkpoint|ckpt", re.IGNORECASE)
_TEXT_ENDINGS = (".json", ".jsonl", ".txt", ".yaml", ".yml", ".csv", ".log", ".md")


class WeightsFile(NamedTuple):
    """A file that may hold weights, with the step that its name gives."""

    name: str
    """Its path within the run's folder."""
    step: int | None
    size: int
    modified: float


def _is_named_best(name: str) -> bool:
    return "best" in name.lower()


def _is_wanted(name: str, file: str) -> bool:
    has_ending = file.lower().endswith(_ENDINGS) and file not in _NOT_WEIGHTS
    is_plain = name == clean_text(name) and not file.startswith(".")
    return is_plain and (has_ending or bool(_CHECKPOINT.search(name)))


def _step_in(name: str) -> int | None:
    numbers = _STEP.findall(name)
    return int("".join(numbers[-1])) if numbers else None


def find_weights(folder: Path, is_another_run: Callable[[str], bool]) -> list[WeightsFile]:
    """List the checkpoint files below a folder, oldest first. Links to folders are not followed."""
    found, budget = [], _MAX_ENTRIES
    for parent, folders, files in os.walk(folder):
        below = Path(parent).relative_to(folder)
        budget -= 1 + len(files)
        deeper = budget > 0 and len(below.parts) < _MAX_DEPTH
        folders[:] = [
            name for name in sorted(folders) if deeper and not is_another_run(os.path.join(parent, name))
        ]
        names = [name for file in files if _is_wanted(name := (below / file).as_posix(), file)]
        # Where there are too many, the best and the latest are among those that are kept.
        names.sort(key=lambda name: (_is_named_best(name), _step_in(name) is None, _step_in(name) or 0))
        for name in names[-_MAX_ENTRIES:]:
            try:
                status = os.stat(folder / name)
            except OSError:
                # A broken link, or a checkpoint that its trainer has just pruned.
                continue
            if stat.S_ISREG(status.st_mode):
                found.append(WeightsFile(name, _step_in(name), status.st_size, status.st_mtime))
    return sorted(found, key=lambda file: (file.step is None, file.step or 0, file.modified, file.name))


class _Confidence(IntEnum):
    """How strongly a file's name suggests that it holds a model."""

    NONE = 0
    DOUBTFUL = 1
    ANY_PICKLE = 2
    MODEL = 3


def _confidence(name: str) -> _Confidence:
    file = Path(name.lower())
    words = [word for word in re.findall(r"[a-z]+", file.stem) if word not in ("best", "steps", "state")]
    is_other = [bool(_OTHER_CONTENT.fullmatch(word)) for word in words]
    if file.suffix in _TEXT_ENDINGS or (words and all(is_other)):
        return _Confidence.NONE
    # As training_args.pt does, and model_config3_2000.pt does not.
    ends_as_other = bool(words) and is_other[-1] and file.stem.endswith(words[-1])
    if ends_as_other or _BESIDE_WEIGHTS.search(file.name):
        return _Confidence.DOUBTFUL
    is_any_pickle = file.suffix == ".pkl" and not _MODEL.search(name) and file.stem != "best"
    return _Confidence.ANY_PICKLE if is_any_pickle else _Confidence.MODEL


def best_and_latest(files: list[WeightsFile]) -> tuple[WeightsFile | None, WeightsFile | None]:
    """Pick the best and the latest model by their names.

    Files that are only saved beside a model, such as replay buffers, are never picked.
    """
    confidence = {file: _confidence(file.name) for file in files}
    highest = max(confidence.values(), default=_Confidence.NONE)
    models = [file for file in files if confidence[file] == highest != _Confidence.NONE]
    best = next((file for file in reversed(models) if _is_named_best(file.name)), None)
    latest = next((file for file in reversed(models) if file is not best), best)
    return best or latest, latest
