"""Finding the user's own modules, and those that they import, without running any."""

import ast
import hashlib
import importlib.util
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from functools import cache, lru_cache
from pathlib import Path
from typing import NamedTuple

# A worker has imported these before it reads its run, so no copy could stand in for them.
_PRELOADED = ("rlboard", "gymnasium", "pettingzoo", "numpy", "numba", "torch", "__main__")
_IMPORTING_CALLS = ("import_module", "__import__")


class Source(NamedTuple):
    path: Path
    sha256: str
    meaning: str
    """A digest of its code without comments, docstrings and layout."""
    imports: frozenset[str]
    """Names that it imports anywhere, also inside functions. Some are attributes, and not modules."""
    makes: frozenset[str]
    """The ids of the environments that it makes by name."""


@cache
def _holds_installed_packages(folder: Path) -> bool:
    is_standard = folder.is_relative_to(sysconfig.get_path("stdlib"))
    return is_standard or folder.name in ("site-packages", "dist-packages") or any(folder.glob("*.dist-info"))


def _top_level(name: str) -> tuple[Path | None, list[Path]]:
    """A top-level module's file, and for a package its folders."""
    try:
        spec = importlib.util.find_spec(name)
    except (ImportError, ValueError):
        return None, []
    # A name may be only an alias, as multiprocessing's `__mp_main__` is for rlboard's own program.
    if spec is None or spec.name != name:
        return None, []
    file = Path(spec.origin).absolute() if spec.has_location and spec.origin else None
    return file, [Path(folder).absolute() for folder in spec.submodule_search_locations or ()]


def source_file(name: str) -> Path | None:
    """A module's Python file. Unlike `importlib.util.find_spec`, this does not import its packages."""
    top, *rest = name.split(".")
    file, folders = _top_level(top)
    for part in rest:
        candidates = (
            each for folder in folders for each in (folder / part / "__init__.py", folder / f"{part}.py")
        )
        file = next(filter(Path.is_file, candidates), None)
        folders = [folder / part for folder in folders]
    return file if file and file.suffix == ".py" and file.is_file() else None


def is_own(name: str) -> bool:
    """Whether a module is the user's: it is not part of Python, nor of a package that pip has copied in."""
    top = name.partition(".")[0]
    if not top or top in _PRELOADED or top in sys.builtin_module_names:
        return False
    file, folders = _top_level(top)
    places = folders or ([file] if file else [])
    return bool(places) and not any(_holds_installed_packages(place.parent) for place in places)


def is_installed(name: str) -> bool:
    """Whether a top-level module can be imported, and is neither Python's nor the user's."""
    return bool(name) and name not in sys.stdlib_module_names and any(_top_level(name)) and not is_own(name)


def loaded_own_modules(among: Iterable[str] | None = None) -> set[str]:
    """Of all that this process has imported, or of those named."""
    names = list(sys.modules if among is None else among)
    own = set(filter(is_own, {name.partition(".")[0] for name in names}))
    return {name for name in names if name.partition(".")[0] in own}


def _first_text_of_calls(tree: ast.AST, functions: Iterable[str]) -> Iterator[str]:
    for node in ast.walk(tree):
        match node:
            case ast.Call(ast.Name(called) | ast.Attribute(attr=called), [ast.Constant(str(text)), *_]):
                if called in functions:
                    yield text


def _imported_names(tree: ast.AST, package: str) -> Iterator[str]:
    yield from _first_text_of_calls(tree, _IMPORTING_CALLS)
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            try:
                base = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            except ImportError:
                continue
            yield from (base, *(f"{base}.{alias.name}" for alias in node.names))


class _WithoutDocstrings(ast.NodeTransformer):
    def visit_Expr(self, node: ast.Expr) -> ast.AST | None:
        return None if isinstance(node.value, ast.Constant) else node


@lru_cache(maxsize=4096)
def _parse(path: Path, text: bytes, package: str) -> Source:
    sha256 = hashlib.sha256(text).hexdigest()
    try:
        tree = ast.parse(text)
    except (SyntaxError, ValueError):
        # It may be a module that no run ever imports.
        return Source(path, sha256, sha256, frozenset(), frozenset())
    imports, makes = (
        frozenset(_imported_names(tree, package)),
        frozenset(_first_text_of_calls(tree, ["make"])),
    )
    # Unlike `ast.dump`, `ast.unparse` seldom differs between versions of Python.
    meaning = hashlib.sha256(ast.unparse(_WithoutDocstrings().visit(tree)).encode()).hexdigest()
    return Source(path, sha256, meaning, imports, makes)


def with_imports(names: Iterable[str], also_own: Iterable[str] = ()) -> dict[str, Source]:
    """Those of the modules that are the user's, with their packages and all of the user's that they import.

    The top-level packages in `also_own` count as the user's even if they are installed.
    """
    found: dict[str, Source] = {}
    pending, seen, also_own = list(names), set(), set(also_own).difference(_PRELOADED)
    while pending:
        name = pending.pop()
        if name in seen or not (name.partition(".")[0] in also_own or is_own(name)):
            continue
        seen.add(name)
        parent = name.rpartition(".")[0]
        pending.append(parent)
        if path := source_file(name):
            found[name] = _parse(path, path.read_bytes(), name if path.name == "__init__.py" else parent)
            pending += found[name].imports
    return dict(sorted(found.items()))
