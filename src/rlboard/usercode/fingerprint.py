"""The fingerprint of an environment's code and data, and of the code of its wrappers and of a plug-in."""

import dataclasses
import hashlib
import json
import os
import sys
from collections.abc import Iterable, Mapping, Set
from enum import Enum
from functools import partial
from pathlib import Path
from typing import Any

from rlboard.usercode.data_files import OUTPUT_ARGUMENT, Activity, file_digest, files_named
from rlboard.usercode.modules import ParsedModule, loaded_own_modules, with_imports
from rlboard.usercode.record import Code, ModuleFile
from rlboard.usercode.registrations import imported

_REGISTRATION_FIELDS = ("entry_point", "kwargs", "max_episode_steps", "max_cycles", "additional_wrappers")
_MOST_DEPTH = 8

DataFiles = Mapping[str, list[Path]]
"""The files that a spec's arguments name, by the field that names them."""


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:12]


def _code_digests(sources: Mapping[str, ParsedModule]) -> dict[str, str]:
    return {name: source.code_digest for name, source in sources.items()}


def _files(sources: Mapping[str, ParsedModule]) -> dict[str, str]:
    return {str(source.path): source.sha256 for source in sources.values()}


def _module_files(sources: Mapping[str, ParsedModule]) -> dict[str, ModuleFile]:
    return {name: ModuleFile(str(source.path), source.sha256) for name, source in sources.items()}


def _data_files(data: DataFiles) -> dict[str, str]:
    return {str(path): file_digest(path) or "" for paths in data.values() for path in paths}


def _data_digests(data: DataFiles) -> dict[str, list[str | None]]:
    return {field: [file_digest(path) for path in paths] for field, paths in data.items()}


def _inner_ids(sources: Mapping[str, ParsedModule]) -> set[str]:
    """The ids of the user's registered environments that these modules make."""
    return {name for source in sources.values() for name in source.made_env_ids} & imported.registrars.keys()


class _RegistrationReader:
    """Turns a registration's arguments into plain values that are the same in every process.

    On the way it collects the modules and the data files that the arguments name.
    """

    def __init__(self, folders: list[Path], activity: Activity) -> None:
        self._folders, self._activity = folders, activity
        self.modules: set[str] = set()
        self.data_files: dict[str, str] = {}

    def describe(self, spec: Any) -> object:
        if isinstance(spec.entry_point, str):
            self.modules.add(spec.entry_point.partition(":")[0])
        vector = getattr(spec, "vector_entry_point", None)
        if isinstance(vector, str):
            self.modules.add(vector.partition(":")[0])
        elif vector:
            self.modules.add(getattr(getattr(vector, "func", vector), "__module__", None) or "")
        for wrapper in getattr(spec, "additional_wrappers", ()):
            self.modules.add(wrapper.entry_point.partition(":")[0])
        return self._plain({name: getattr(spec, name, None) for name in _REGISTRATION_FIELDS})

    def _text(self, text: str) -> object:
        """Replace the path of a data file by its digest, so that moving a project changes nothing."""
        paths = files_named(text, self._folders, self._activity)
        files = {str(path): file_digest(path) or "" for path in paths}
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
    """The modules of these objects' classes, and of their base classes."""
    return {kind.__module__ for layer in layers for kind in type(layer).__mro__}


def _named_modules(names: Iterable[str]) -> set[str]:
    """The modules of the names that are `module:Class`, with those that they import by a computed name."""
    modules = {name.partition(":")[0] for name in names if ":" in name}
    return modules.union(*(imported.untraced.get(module, ()) for module in modules))


def environment_code(
    env: str,
    specs: Mapping[str, Any],
    layers: Iterable[object],
    made: Activity,
    data: DataFiles,
    opponent: str | None = None,
) -> Code:
    """The user's code and data behind an environment, which has just been made.

    `specs` is the registry, `layers` are the environment and its own wrappers, `made` is what making it did,
    and `data` are the files that the spec's `env_kwargs` name. A game's `opponent` counts as part of it.
    """
    roots = defining_modules(layers) | _named_modules([env, opponent or ""])
    imported_late, env_id = loaded_own_modules(among=made.imported), env.rpartition(":")[2]
    sources = with_imports(roots | imported_late | imported.registrars.get(env_id, set()))
    if not sources and not data:
        return Code()
    folders = [Path.cwd(), *(source.path.parent for source in sources.values())]
    registration = _RegistrationReader(folders, made)
    described: dict[str, object] = {}
    is_registered = sources and env_id in specs and (env == env_id or not env_id.isidentifier())
    pending = {env_id} if is_registered else _inner_ids(sources)
    # One of the user's environments may be built on another, which it makes by its id.
    while pending:
        for name in pending:
            described[name] = registration.describe(specs[name])
            roots |= imported.registrars.get(name, set())
        sources = with_imports(roots | imported_late | registration.modules)
        pending = _inner_ids(sources) - described.keys()
    # A module whose name is computed is seen only as it is imported, so the next make must import it again.
    imported_late &= sources.keys()
    if imported_late - with_imports(roots | registration.modules).keys():
        for name in imported_late:
            sys.modules.pop(name, None)
    fingerprint = _digest([_code_digests(sources), described, *filter(None, [_data_digests(data)])])
    return Code(
        fingerprint,
        files=_files(sources) | registration.data_files | _data_files(data),
        environment=fingerprint,
        modules=_module_files(with_imports(imported.modules) | sources),
    )


def _extended(code: Code, **parts: Any) -> Code:
    """Replace parts of `code`, and bring the fingerprint of the whole up to date."""
    code = dataclasses.replace(code, **parts)
    whole = _digest([code.environment, code.algorithm]) if code.algorithm else code.environment
    if code.wrappers or code.test_environment:
        whole = _digest([whole, code.wrappers, code.test_environment])
    return dataclasses.replace(code, fingerprint=whole)


def with_wrappers(code: Code, names: Iterable[str], made: Activity, data: DataFiles) -> Code:
    """Add the modules of a spec's wrappers and the files that their arguments name.

    A module that is also the environment's belongs to the task, and does not count again.
    """
    sources = with_imports(_named_modules(names) | loaded_own_modules(among=made.imported))
    sources = {name: source for name, source in sources.items() if str(source.path) not in code.files}
    if not sources and not data:
        return code
    return _extended(
        code,
        wrappers=_digest([_code_digests(sources), _data_digests(data)]),
        files=code.files | _files(sources) | _data_files(data),
        modules=_module_files(with_imports(imported.modules) | sources) | code.modules,
    )


def with_held_out(code: Code, held_out: Code) -> Code:
    """Add what the held-out test's environment has that the one for training lacks, such as other data."""
    return _extended(
        code,
        test_environment=None if held_out.environment == code.environment else held_out.environment,
        files=code.files | held_out.files,
        modules=held_out.modules | code.modules,
        directory=code.directory or held_out.directory,
    )


def with_plugin(code: Code, modules: Iterable[str]) -> Code:
    """Add a plug-in's modules, and what they import, to `code`. They count even if they are installed."""
    modules = list(modules)
    sources = with_imports(modules, also_own={name.partition(".")[0] for name in modules})
    if not sources:
        return code
    return _extended(
        code,
        files=code.files | _files(sources),
        algorithm=_digest(_code_digests(sources)),
        modules=code.modules | _module_files(sources),
    )


def without_plugin(code: Code) -> Code:
    """The code of a run's task and wrappers. The plug-in's copies stay, since it may share their modules."""
    return _extended(code, algorithm=None) if code.algorithm else code
