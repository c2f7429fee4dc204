"""Writing a file where the user asked for it: downloaded weights, a GIF or an exported policy."""

import hashlib
import os
import re
from pathlib import Path
from typing import Literal

from rlboard.errors import InvalidInput, RlboardError
from rlboard.rundir.atomic import unused_path, write_bytes

WeightsFormat = Literal["safetensors", "onnx", "sb3"]
SUFFIXES: dict[WeightsFormat, str] = {"safetensors": ".safetensors", "onnx": ".onnx", "sb3": ".zip"}


def _is_folder(target: str | os.PathLike[str]) -> bool:
    return Path(target).is_dir() or os.fspath(target).endswith(os.sep)


def checked_target(target: str | os.PathLike[str], weights: str | os.PathLike[str]) -> Path:
    """Refuse a target that is a folder or the weights file itself.

    Call this before the work, so that a typo costs neither time nor the weights.
    """
    path = Path(target)
    if _is_folder(target):
        raise InvalidInput("output", f"{os.fspath(target)} is a folder; name a file")
    if path.exists() and Path(weights).exists() and path.samefile(weights):
        raise InvalidInput("output", f"{path} is the weights file itself; name another")
    return path


def report_target(target: str | os.PathLike[str]) -> Path:
    """Refuse a folder, and a name that promises another format than a report's HTML."""
    path = Path(target)
    if _is_folder(target):
        raise InvalidInput("output", f"{os.fspath(target)} is a folder; name a file, such as report.html")
    if path.suffix.lower() in (".pdf", ".md", ".tex", ".csv", ".json", ".svg", ".docx"):
        cause = f"a report is HTML, so name it {path.stem}.html; a browser can print that as a PDF"
        raise InvalidInput("output", cause)
    return path


def write_output(path: Path, data: bytes) -> None:
    """Write the file atomically, and create its folder if necessary."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        if path.is_symlink() or (path.exists() and not path.is_file()):
            # A link, pipe or device is written through. Renaming over it would destroy it.
            path.write_bytes(data)
        else:
            write_bytes(path, data)
    except OSError as error:
        # Its own message may name a temporary file, which the user never asked for.
        raise RlboardError(f"{path} could not be written: {error.strerror}") from error


def weights_format(target: str | os.PathLike[str], wanted: str | None) -> WeightsFormat:
    """The format to download: the one that is asked for, or else the one that the file's name implies."""
    asked = next((kind for kind in SUFFIXES if kind == wanted), None)
    if wanted is not None and asked is None:
        raise InvalidInput("format", f"should be safetensors, onnx or sb3, got {wanted!r}")
    suffix = "" if _is_folder(target) else Path(target).suffix
    implied = next((kind for kind in SUFFIXES if SUFFIXES[kind] == suffix), None)
    if asked and implied and asked != implied:
        raise InvalidInput("format", f"is {wanted}, but the file is named {Path(target).name}")
    return asked or implied or "safetensors"


def save_weights(
    target: str | os.PathLike[str], weights: bytes, checksum: str, format: WeightsFormat = "safetensors"
) -> Path:
    """Verify downloaded weights and write them. In a folder they get a name that no other file has."""
    # Another tool's file has no recorded checksum.
    recorded = re.search(r"[0-9a-f]{64}", checksum)
    if recorded and hashlib.sha256(weights).hexdigest() != recorded[0]:
        raise RlboardError(
            "the checkpoint is damaged: its checksum is not the one recorded when it was saved"
        )
    path = (
        unused_path(Path(target, f"best{SUFFIXES[format]}"), weights) if _is_folder(target) else Path(target)
    )
    write_output(path, weights)
    return path
