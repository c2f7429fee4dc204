"""The fingerprint of a script: its command, the files that the command names, and the modules beside them."""

import hashlib
import json
import re
from collections.abc import Collection, Iterator
from itertools import pairwise
from pathlib import Path

from rlboard.errors import WrongState
from rlboard.scripts.script import FOR_OUTPUT, Script
from rlboard.usercode.data_files import file_digest
from rlboard.usercode.modules import ParsedModule, parse_file
from rlboard.usercode.record import Code, ModuleFile

_CODE_SUFFIXES = (".py", ".sh", ".jl", ".r", ".js", ".lua")
_SETTINGS_SUFFIXES = (".yaml", ".yml", ".toml", ".gin", ".ini")
_FOR_SETTINGS = re.compile(r"config|conf(?![a-z])|cfg")


def _module_file(root: Path, name: str) -> Path | None:
    stem = root.joinpath(*name.split("."))
    return next(filter(Path.is_file, [stem / "__init__.py", stem.parent / f"{stem.name}.py"]), None)


def _with_imports(root: Path, names: list[str]) -> Iterator[tuple[str, ParsedModule]]:
    """The modules among `names` that are under `root`, their packages, and those that they import."""
    pending, seen = list(names), {""}
    while pending:
        name = pending.pop()
        if name in seen:
            continue
        seen.add(name)
        parent = name.rpartition(".")[0]
        pending.append(parent)
        if path := _module_file(root, name):
            module = parse_file(path, name if path.name == "__init__.py" else parent)
            pending += module.imports
            yield name, module


def _is_settings(path: Path, option: str) -> bool:
    if _FOR_SETTINGS.search(option):
        return True
    return path.suffix.lower() in _SETTINGS_SUFFIXES and not FOR_OUTPUT.search(path.stem)


def _code_files(script: Script, settings: Collection[str] | None) -> dict[int, Path]:
    """The code and settings that the command names, by position. A script may well rewrite other files."""
    files = {}
    for position, (path, option, _) in script.named_files().items():
        is_own_program = not position and path.is_relative_to(script.folder) and "python" not in path.name
        is_code = is_own_program or path.suffix.lower() in _CODE_SUFFIXES
        if is_code or (_is_settings(path, option) and (settings is None or path.name in settings)):
            files[position] = path
    return files


def script_code(script: Script, settings: Collection[str] | None = None) -> Code:
    """The script's code as it is now. Comments, layout and the folder's place change no fingerprint.

    If `settings` is given, only the settings files with those names count.
    """
    files = _code_files(script, settings)
    modules: dict[str, ParsedModule] = {}
    for path in files.values():
        if path.suffix == ".py":
            modules[path.stem] = parse_file(path, "")
            modules |= _with_imports(path.parent, sorted(modules[path.stem].imports))
    for previous, argument in pairwise(script.command):
        if previous == "-m":
            modules |= _with_imports(script.home, [argument, f"{argument}.__main__"])
    modules = {name: module for name, module in modules.items() if not script.is_written(Path(module.path))}
    others = {str(path): file_digest(path) or "" for path in files.values() if path.suffix != ".py"}
    command = [Path(script.command[0]).name]
    for position, argument in enumerate(script.command[1:], 1):
        command.append(
            files[position].name if position in files and Path(argument).is_absolute() else argument
        )
    described = [command, {name: module.code_digest for name, module in modules.items()}, [*others.values()]]
    fingerprint = hashlib.sha256(json.dumps(described, sort_keys=True).encode()).hexdigest()[:12]
    return Code(
        fingerprint,
        files={str(module.path): module.sha256 for module in modules.values()} | others,
        algorithm=fingerprint,
        modules={name: ModuleFile(str(module.path), module.sha256) for name, module in modules.items()},
    )


def check_unchanged(script: Script, submitted: Code) -> None:
    """Raise `WrongState` if the script was edited after submission, since versions must not pool."""
    # A settings file that has appeared since is one that the script wrote.
    now = script_code(script, settings={Path(path).name for path in submitted.files})
    if submitted.algorithm in (None, now.algorithm):
        return
    edited = [Path(path).name for path, digest in now.files.items() if submitted.files.get(path) != digest]
    has_settings = any(not name.endswith(".py") for name in edited)
    advice = ", and if the script itself changes it, name it in its table's writes" if has_settings else ""
    raise WrongState(
        f"{', '.join(edited) or 'the command'} of the script {script.name} has changed since the run was "
        f"submitted; undo that{advice}"
    )
