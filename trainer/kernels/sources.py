"""A digest of the source files that decide what a kernel compiles to."""

import ast
import hashlib
from functools import cache
from pathlib import Path

_FOLDER = Path(__file__).parent
_PACKAGE = _FOLDER.parents[1]
_COMPILING = _FOLDER / "compiling.py"


@cache
def _text(path: Path) -> bytes:
    return path.read_bytes()


def _file_of(module: str) -> Path | None:
    """The file of one of rlboard's own modules."""
    package, *parts = module.split(".")
    place = _PACKAGE.joinpath(*parts)
    candidates = [place.with_suffix(".py"), place / "__init__.py"] if package == "rlboard" and parts else []
    return next(filter(Path.is_file, candidates), None)


@cache
def _imported(path: Path) -> frozenset[Path]:
    modules = []
    for statement in ast.parse(_text(path)).body:
        if isinstance(statement, ast.Import):
            modules += [alias.name for alias in statement.names]
        elif isinstance(statement, ast.ImportFrom) and statement.module:
            modules += [statement.module, *(f"{statement.module}.{alias.name}" for alias in statement.names)]
    return frozenset(filter(None, map(_file_of, modules)))


def _has_compiled_code(path: Path) -> bool:
    return path != _COMPILING and (path.is_relative_to(_FOLDER) or _COMPILING in _imported(path))


@cache
def source_digest(path: Path) -> str:
    """Covers a file of kernels, the modules that it imports, and so on through other files of kernels.

    Numba itself notices a change only in a kernel's own file, but kernels inline each other and constants.
    """
    found, waiting = {path}, [path]
    while waiting:
        new = _imported(waiting.pop()) - found
        found |= new
        waiting += filter(_has_compiled_code, new)
    return hashlib.sha256(b"".join(sorted(map(_text, found)))).hexdigest()
