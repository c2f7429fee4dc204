"""Importing the user's modules, and noting which of them registers each environment."""

import importlib
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import wraps
from pathlib import Path
from types import FrameType
from typing import Any

from rlboard.errors import InvalidInput, summarise
from rlboard.usercode.modules import is_own, loaded_own_modules, with_imports

_REGISTER_FUNCTIONS = ("gymnasium", "gymnasium.envs", "gymnasium.envs.registration", "pettingzoo")


@dataclass
class Imported:
    """What `import_and_note` has seen in this process."""

    arguments: set[str] = field(default_factory=set)
    """The values of `--import` that have been imported."""
    modules: set[str] = field(default_factory=set)
    """The names of the user's modules that importing them has loaded."""
    registrars: dict[str, set[str]] = field(default_factory=dict)
    """For each environment that the user registered, the modules that did so."""
    untraced: dict[str, set[str]] = field(default_factory=dict)
    """For each module, those that importing it loaded by a computed name."""


imported = Imported()


def _own_callers(frame: FrameType | None) -> set[str]:
    """The user's modules on the stack, up to the one that is being imported."""
    names = set()
    while frame:
        names.add(frame.f_globals.get("__name__", ""))
        if frame.f_code.co_name == "<module>":
            break
        frame = frame.f_back
    return set(filter(is_own, names))


def _registered_specs() -> dict[str, Any]:
    import gymnasium
    import pettingzoo

    return {**pettingzoo.aec_registry, **pettingzoo.parallel_registry, **gymnasium.registry}


@contextmanager
def _noting_registrars() -> Iterator[dict[str, set[str]]]:
    """Patch the `register` functions to record, for each new id, the user's modules that registered it.

    Comparing the registry before and after would not do: a user's module may import a package that registers
    environments of its own.
    """
    registrars: dict[str, set[str]] = {}

    def noting(register: Callable[..., None]) -> Callable[..., None]:
        @wraps(register)
        def register_and_note(*args: Any, **kwargs: Any) -> None:
            if not (callers := _own_callers(sys._getframe(1))):
                return register(*args, **kwargs)
            before = _registered_specs()
            register(*args, **kwargs)
            new = [env for env, spec in _registered_specs().items() if spec is not before.get(env)]
            return registrars.update(dict.fromkeys(new, callers))

        return register_and_note

    originals = {module: module.register for module in map(importlib.import_module, _REGISTER_FUNCTIONS)}
    for module, register in originals.items():
        vars(module)["register"] = noting(register)
    try:
        yield registrars
    finally:
        for module, register in originals.items():
            vars(module)["register"] = register


def _import(module: str) -> str:
    """Import a dotted name or the path of a .py file, and return the module's name."""
    path = Path(module)
    is_file = path.suffix == ".py"
    folder, name = (path.resolve().parent, path.stem) if is_file else (Path.cwd(), module)
    # It goes last, so that a stray random.py in that folder hides nothing.
    if str(folder) not in sys.path:
        sys.path.append(str(folder))
    try:
        loaded = importlib.import_module(name)
    except (Exception, SystemExit) as error:
        raise InvalidInput("--import", f"could not import {module!r}: {summarise(error)}") from error
    is_copy = getattr(loaded.__loader__, "is_copy", False)
    if is_file and not is_copy and Path(loaded.__file__ or "").resolve() != path.resolve():
        raise InvalidInput("--import", f"{module!r} has the name of another module; rename the file")
    return name


def import_modules(modules: Iterable[str]) -> None:
    """Import the user's modules, each a dotted name or the path of a .py file, for what they register."""
    for module in modules:
        _import(module)


def import_and_note(modules: Iterable[str], load: Callable[[str], str] = _import) -> None:
    """Import the user's modules, and record in `imported` what their environments' fingerprints need."""
    for module in modules:
        before = loaded_own_modules()
        with _noting_registrars() as registrars:
            name = load(module)
        loaded = loaded_own_modules() - before
        # A module whose name was computed cannot be traced to one environment, so it counts for all.
        untraced = loaded - with_imports([name]).keys()
        imported.arguments.add(module)
        imported.modules |= loaded
        imported.untraced.setdefault(name, untraced)
        imported.registrars |= {env: callers | untraced for env, callers in registrars.items()}
