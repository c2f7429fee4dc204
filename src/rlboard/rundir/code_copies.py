"""Copies of the user's modules, taken at submission, and importing from them in place of the originals.

The copies are in the data folder's `code/`, named by their SHA-256, and not in the run's folder. Only a
submission writes there, so a run folder that came from somebody else brings no code that would be run.
"""

import dataclasses
import hashlib
import importlib.abc
import importlib.util
import re
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType

from rlboard.errors import RlboardError, WrongState
from rlboard.rundir.atomic import write_bytes
from rlboard.rundir.layout import DataFolder
from rlboard.usercode.data_files import file_digest
from rlboard.usercode.record import Code, ModuleFile

_GIT_SECONDS = 10


def _copy_path(data: DataFolder, module: ModuleFile) -> Path:
    name = module.sha256 if re.fullmatch(r"[0-9a-f]{64}", module.sha256) else "none"
    return data.code / f"{name}.py"


def missing_copies(data: DataFolder, code: Code) -> list[ModuleFile]:
    """The modules of `code` whose copy is missing or damaged."""
    return [file for file in code.modules.values() if file_digest(_copy_path(data, file)) != file.sha256]


def read_copy(data: DataFolder, module: ModuleFile) -> str | None:
    """The text of a module as it was submitted, or None if its copy is missing or damaged."""
    path = _copy_path(data, module)
    return path.read_text("utf-8", errors="replace") if file_digest(path) == module.sha256 else None


def _git(folder: Path, *arguments: str) -> str | None:
    """The output of a git command, or None if it fails or git is not installed."""
    with suppress(OSError, subprocess.SubprocessError):
        command = ["git", "--no-optional-locks", "--literal-pathspecs", "-C", str(folder), *arguments]
        answer = subprocess.run(command, capture_output=True, check=True, timeout=_GIT_SECONDS)
        return answer.stdout.decode(errors="replace").strip()
    return None


def _with_commit(code: Code) -> Code:
    """Add the commit of the repository that holds the files, and whether they differ from it."""
    folder = Path(next(iter(code.files))).parent
    commit, top = _git(folder, "rev-parse", "HEAD"), _git(folder, "rev-parse", "--show-toplevel")
    if not commit or not top:
        return code
    inside = [str(path) for path in map(Path.resolve, map(Path, code.files)) if path.is_relative_to(top)]
    changes = _git(folder, "status", "--porcelain", "--", *inside)
    return dataclasses.replace(code, commit=commit, dirty=None if changes is None else bool(changes))


def keep_copies(data: DataFolder, code: Code) -> Code:
    """Copy the modules of code that has just been fingerprinted, and return it with its git commit."""
    for module in missing_copies(data, code):
        text = Path(module.path).read_bytes()
        if hashlib.sha256(text).hexdigest() != module.sha256:
            raise WrongState(f"{module.path} changed while the run was being submitted; submit it again")
        data.create()
        data.code.mkdir(exist_ok=True)
        write_bytes(_copy_path(data, module), text)
    return _with_commit(code) if code.files else code


class _CopyImporter(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    """Imports modules from their copies. `__file__` names the original, so that data beside it is found."""

    is_copy = True

    def __init__(self, data: DataFolder, code: Code) -> None:
        self._data, self._modules = data, code.modules

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name not in self._modules:
            return None
        original = Path(self._modules[name].path)
        folders = [str(original.parent)] if original.name == "__init__.py" else None
        return importlib.util.spec_from_file_location(
            name, original, loader=self, submodule_search_locations=folders
        )

    def exec_module(self, module: ModuleType) -> None:
        recorded = self._modules[module.__name__]
        copy = _copy_path(self._data, recorded)
        # A traceback names the original while that still has the same lines.
        shown = recorded.path if file_digest(Path(recorded.path)) == recorded.sha256 else str(copy)
        exec(compile(copy.read_bytes(), shown, "exec", dont_inherit=True), vars(module))


@contextmanager
def importing_copies(data: DataFolder, code: Code) -> Iterator[None]:
    """Inside the block, importing one of the run's modules runs its copy. It imports nothing itself."""
    if missing := missing_copies(data, code):
        raise RlboardError(
            f"{data.code} lacks the copy of {missing[0].path} that the run was submitted with; "
            "resume the run, with the current code if that has changed"
        )
    importer = _CopyImporter(data, code)
    sys.meta_path.insert(0, importer)
    try:
        yield
    finally:
        sys.meta_path.remove(importer)
