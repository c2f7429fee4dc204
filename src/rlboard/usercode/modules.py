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


class ParsedModule(NamedTuple):
    """What is read from a module's source file without running it."""

    path: Path
    sha256: str
    code_digest: str
    """A digest of its code without comments, docstrings and layout."""
    imports: frozenset[str]
    """The names that it imports anywhere, even inside functions. Some are attributes and not modules."""
    made_env_ids: frozenset[str]
    """The ids that it passes to a `make`, as in `gymnasium.make("Shop-v0")`."""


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
        names = (f"{part}/__init__.py", f"{part}.py")
        candidates = (folder / file_name for folder in folders for file_name in names)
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
    """The user's own modules among the given names, or among all that this process has imported."""
    names = list(sys.modules if among is None else among)
    own = set(filter(is_own, {name.partition(".")[0] for name in names}))
    return {name for name in names if name.partition(".")[0] in own}


def _first_string_arguments(tree: ast.AST, functions: Iterable[str]) -> Iterator[str]:
    """The first argument of each call to one of these functions, where that is a string literal."""
    for node in ast.walk(tree):
        match node:
            case ast.Call(ast.Name(called) | ast.Attribute(attr=called), [ast.Constant(str(text)), *_]):
                if called in functions:
                    yield text


def _imported_names(tree: ast.AST, package: str) -> Iterator[str]:
    yield from _first_string_arguments(tree, _IMPORTING_CALLS)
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
def _parse(path: Path, text: bytes, package: str) -> ParsedModule:
    sha256 = hashlib.sha256(text).hexdigest()
    try:
        tree = ast.parse(text)
    except (SyntaxError, ValueError):
        # It may be a module that no run ever imports.
        return ParsedModule(path, sha256, sha256, frozenset(), frozenset())
    imports = frozenset(_imported_names(tree, package))
    made_env_ids = frozenset(_first_string_arguments(tree, ["make"]))
    # Unlike `ast.dump`, `ast.unparse` seldom differs between versions of Python.
    code_digest = hashlib.sha256(ast.unparse(_WithoutDocstrings().visit(tree)).encode()).hexdigest()
    return ParsedModule(path, sha256, code_digest, imports, made_env_ids)


def parse_file(path: Path, package: str) -> ParsedModule:
    """Parse one source file. `package` is what its relative imports start from."""
    return _parse(path, path.read_bytes(), package)


def with_imports(names: Iterable[str], also_own: Iterable[str] = ()) -> dict[str, ParsedModule]:
    """Parse the user's modules among `names`, their packages, and the user's modules that they import.

    The top-level packages in `also_own` count as the user's even if they are installed.
    """
    found: dict[str, ParsedModule] = {}
    pending, seen = list(names), set()
    also_own = set(also_own).difference(_PRELOADED)
    while pending:
        name = pending.pop()
        if name in seen or not (name.partition(".")[0] in also_own or is_own(name)):
            continue
        seen.add(name)
        parent = name.rpartition(".")[0]
        pending.append(parent)
        if path := source_file(name):
            found[name] = parse_file(path, name if path.name == "__init__.py" else parent)
            pending += found[name].imports
    return dict(sorted(found.items()))
