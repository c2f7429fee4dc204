"""The differences between the code and data behind two runs."""

import difflib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import PurePath
from typing import Literal

from rlboard.usercode.record import Code, ModuleFile

_MOST_LINES = 2000

Reader = Callable[[ModuleFile], str | None]
"""Gives the text of a module's copy, or None if the copy is gone."""


@dataclass(frozen=True)
class FileDiff:
    """One module or data file in which two runs differ."""

    name: str
    kind: Literal["module", "data"]
    change: Literal["changed", "only in a", "only in b"]
    diff: str
    """A unified diff from a to b. It is empty if there is a `note` instead."""
    note: str | None = None


def _change(a: object, b: object) -> Literal["changed", "only in a", "only in b"]:
    if a and b:
        return "changed"
    return "only in a" if a else "only in b"


def _covered_modules(code: Code) -> dict[str, ModuleFile]:
    """The modules in the fingerprint. Others are copied only because `--import` names them."""
    return {name: module for name, module in code.modules.items() if module.path in code.files}


def _module_diff(name: str, a: ModuleFile | None, b: ModuleFile | None, read: Reader) -> FileDiff:
    is_package = any(PurePath(module.path).name == "__init__.py" for module in (a, b) if module)
    file = name.replace(".", "/") + ("/__init__.py" if is_package else ".py")
    before, after = (read(module) if module else "" for module in (a, b))
    if before is None or after is None:
        return FileDiff(file, "module", _change(a, b), "", "Its copy is not in this data folder.")
    lines = list(
        difflib.unified_diff(before.splitlines(), after.splitlines(), f"a/{file}", f"b/{file}", lineterm="")
    )
    note = None
    if len(lines) > _MOST_LINES:
        note = f"The last {len(lines) - _MOST_LINES:,} lines of the diff are left out."
    elif not lines and a and b:
        note = "It differs only in credentials, which are hidden, or in its line endings."
    return FileDiff(file, "module", _change(a, b), "\n".join(lines[:_MOST_LINES]), note)


def _data_diffs(a: Code, b: Code) -> Iterator[FileDiff]:
    """Data is not copied, so only its digests can be compared. A file that has just moved is the same."""
    ours, theirs = a.data_files, b.data_files
    shared = set(ours.values()) & set(theirs.values())
    for path in sorted(ours.keys() | theirs.keys()):
        before, after = ours.get(path), theirs.get(path)
        if before != after and ((before and after) or (before or after) not in shared):
            digests = " and ".join(digest[:12] for digest in (before, after) if digest)
            note = f"Data is not copied, so there are no lines to show. SHA-256: {digests}."
            yield FileDiff(path, "data", _change(before, after), "", note)


def diff_code(a: Code, b: Code, read: Reader) -> list[FileDiff]:
    """The modules, and then the data files, that differ between two runs."""
    ours, theirs = _covered_modules(a), _covered_modules(b)
    diffs = []
    for name in sorted(ours.keys() | theirs.keys()):
        before, after = ours.get(name), theirs.get(name)
        if not (before and after and before.sha256 == after.sha256):
            diffs.append(_module_diff(name, before, after, read))
    return [*diffs, *_data_diffs(a, b)]
