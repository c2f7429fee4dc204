"""The fingerprint of an environment's code and data, and of a plug-in's code."""

import dataclasses
import hashlib
import json
import os
import sys
from collections.abc import Iterable, Iterator, Mapping, Set
from contextlib import contextmanager
from dataclasses import dataclass, field
from enum import Enum
from functools import partial
from pathlib import Path
from typing import Any

from rlboard.usercode.data_files import OUTPUT_ARGUMENT, OpenedFiles, file_digest, files_named, watching_files
from rlboard.usercode.modules import Source, loaded_own_modules, with_imports
from rlboard.usercode.record import Code, ModuleFile
from rlboard.usercode.registrations import imported

_REGISTRATION_FIELDS = ("kwargs", "max_episode_steps", "max_cycles", "additional_wrappers")
_MOST_DEPTH = 8


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:12]


def _meanings(sources: Mapping[str, Source]) -> dict[str, str]:
    return {name: source.meaning for name, source in sources.items()}


def _files(sources: Mapping[str, Source]) -> dict[str, str]:
    return {str(source.path): source.sha256 for source in sources.values()}


def _module_files(sources: Mapping[str, Source]) -> dict[str, ModuleFile]:
    return {name: ModuleFile(str(source.path), source.sha256) for name, source in sources.items()}


@dataclass
class Making:
    """What happened while an environment was made."""

    opened: OpenedFiles
    loaded: set[str] = field(default_factory=set)
    """The user's modules that were imported only then."""


@contextmanager
def watching_make() -> Iterator[Making]:
    before = set(sys.modules)
    with watching_files() as opened:
        making = Making(opened)
        try:
            yield making
        finally:
            making.loaded = loaded_own_modules(among=sys.modules.keys() - before)


class _Registration:
    """Turns a registration's arguments into plain values that are the same in every process."""

    def __init__(self, folders: list[Path], opened: OpenedFiles) -> None:
        self._folders, self._opened = folders, opened
        self.modules: set[str] = set()
        self.data_files: dict[str, str] = {}

    def describe(self, spec: Any) -> object:
        if isinstance(spec.entry_point, str):
            self.modules.add(spec.entry_point.partition(":")[0])
        for wrapper in getattr(spec, "additional_wrappers", ()):
            self.modules.add(wrapper.entry_point.partition(":")[0])
        return self._plain(
            {name: getattr(spec, name, None) for name in ("entry_point", *_REGISTRATION_FIELDS)}
        )

    def _text(self, text: str) -> object:
        """A data file stands for its contents, so that moving a project changes nothing."""
        files = {
            str(path): file_digest(path) or "" for path in files_named(text, self._folders, self._opened)
        }
        self.data_files |= files
        return list(files.values()) or text

    def _plain(self, value: Any, depth: int = 0) -> object:
        inner = partial(self._plain, depth=depth + 1)
        match value:
            case None | bool() | int() | float():
                return value
            case str() | os.PathLike():
                return self._text(os.fsdecode(value))
            case bytes() | Enum():
                return repr(value)
            case _ if depth > _MOST_DEPTH:
                return type(value).__name__
            case Mapping():
                return {str(key): inner(item) for key, item in value.items() if not _is_output(key, item)}
            case Set():
                return sorted(_digest(inner(item)) for item in value)
            case list() | tuple():
                return [inner(item) for item in value]
            case partial():
                return inner([value.func, value.args, value.keywords])
        if hasattr(value, "__qualname__"):
            self.modules.add(getattr(value, "__module__", None) or "")
            return value.__qualname__
        if hasattr(value, "__array__"):
            array = value.__array__()
            contents = repr(array.tolist()).encode() if array.dtype.hasobject else array.tobytes()
            return [array.shape, hashlib.sha256(contents).hexdigest()]
        self.modules.add(type(value).__module__)
        public = {name: item for name, item in getattr(value, "__dict__", {}).items() if name[0] != "_"}
        return [type(value).__qualname__, inner(public)]


def _is_output(name: object, value: object) -> bool:
    return isinstance(value, str | os.PathLike) and bool(OUTPUT_ARGUMENT.fullmatch(str(name)))


def defining_modules(layers: Iterable[object]) -> set[str]:
    """The modules of these objects' classes, and of those that they extend."""
    return {kind.__module__ for layer in layers for kind in type(layer).__mro__}


def _forget_if_untraced(loaded: set[str], roots: set[str]) -> None:
    """A module whose name is computed shows only as it is loaded, so the next environment must do so too."""
    if loaded - with_imports(roots).keys():
        for name in loaded:
            sys.modules.pop(name, None)


def environment_code(env: str, specs: Mapping[str, Any], layers: Iterable[object], making: Making) -> Code:
    """Of a registered environment, which has just been made. `layers` are its wrappers and itself."""
    roots = defining_modules(layers)
    sources = with_imports(roots | making.loaded | imported.registrars.get(env, set()))
    if not sources:
        return Code()
    registration = _Registration(
        [Path.cwd(), *(each.path.parent for each in sources.values())], making.opened
    )
    described: dict[str, object] = {}
    pending = {env}
    # One of the user's environments may be built on another, which it makes by its id.
    while pending:
        for name in pending:
            described[name] = registration.describe(specs[name])
            roots |= imported.registrars.get(name, set())
        sources = with_imports(roots | making.loaded | registration.modules)
        made = {name for source in sources.values() for name in source.makes}
        pending = (made & imported.registrars.keys()) - described.keys()
    _forget_if_untraced(making.loaded & sources.keys(), roots | registration.modules)
    fingerprint = _digest([_meanings(sources), described])
    return Code(
        fingerprint,
        files=_files(sources) | registration.data_files,
        environment=fingerprint,
        modules=_module_files(with_imports(imported.modules) | sources),
    )


def with_plugin(code: Code, modules: Iterable[str]) -> Code:
    """Adds the code of a plug-in, by the modules that define it. They count even if they are installed."""
    modules = list(modules)
    sources = with_imports(modules, also_own={name.partition(".")[0] for name in modules})
    if not sources:
        return code
    algorithm = _digest(_meanings(sources))
    return dataclasses.replace(
        code,
        fingerprint=_digest([code.environment, algorithm]),
        files=code.files | _files(sources),
        algorithm=algorithm,
        modules=code.modules | _module_files(sources),
    )
