"""Loading the class or function that a spec names as `module:Name`."""

import importlib
import inspect
import sys
from collections.abc import Callable, Collection, Iterable
from pathlib import Path
from types import ModuleType
from typing import Any

from rlboard.errors import InvalidInput, summarise
from rlboard.usercode.modules import is_own


def search_also(folders: Iterable[str]) -> None:
    """Look for modules in these folders too. They go last, so that a stray random.py there hides nothing."""
    sys.path.extend(folder for folder in dict.fromkeys(folders) if folder not in sys.path)


def import_named(field: str, name: str) -> ModuleType:
    """Import the module of `module:Name`, from the installed packages or else from the current folder."""
    module = name.partition(":")[0]
    search_also([str(Path.cwd())])
    try:
        return importlib.import_module(module)
    except (Exception, SystemExit) as error:
        if isinstance(error, ModuleNotFoundError) and f"{module}.".startswith(f"{error.name}."):
            cause = f"there is no module {module}, among the installed packages or in {Path.cwd()}"
            raise InvalidInput(field, cause) from error
        raise InvalidInput(field, f"could not import {module}: {summarise(error)}") from error


def _is_defined_in(value: object, modules: Collection[str]) -> bool:
    """Whether a class or function comes from one of these modules or packages, and was not just imported.

    A class from another of the user's own modules counts too.
    """
    home = getattr(value, "__module__", None) or ""
    is_inside = any(f"{home}.".startswith(f"{module}.") for module in modules)
    return is_inside or (inspect.isclass(value) and is_own(home))


def load_named(field: str, name: str, allowed: Collection[str] | None) -> Callable[..., Any]:
    """The class or function that `module:Name` stands for. The trust policy must have allowed the module.

    With `allowed`, it must be public and defined in one of those modules. Otherwise a module that says
    `from os import system` would offer that to anyone.
    """
    module, attribute = import_named(field, name), name.partition(":")[2]
    found = getattr(module, attribute, None)
    if not callable(found):
        public = {key: value for key, value in vars(module).items() if key[0] != "_" and callable(value)}
        offered = [key for key, value in public.items() if _is_defined_in(value, [module.__name__])]
        where = getattr(module, "__file__", None) or module.__name__
        choices = f"; it has {', '.join(offered[:12])}" if offered else ""
        raise InvalidInput(field, f"{where} has no class or function {attribute}{choices}")
    if allowed is not None and (attribute.startswith("_") or not _is_defined_in(found, allowed)):
        cause = f"{attribute} is not one of the public classes and functions that {module.__name__} defines"
        raise InvalidInput(field, cause)
    loaded: Callable[..., Any] = found
    return loaded
