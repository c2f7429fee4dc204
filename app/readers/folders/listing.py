"""The contents of a folder as a reader sees them, and the interface of a reader."""

import os
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Protocol

import msgspec

from rlboard.app.readers.description import Description
from rlboard.app.readers.files import is_transient, peek_text
from rlboard.app.readers.protocol import Keys, LogSource, Survey


@dataclass
class Findings:
    """What the readers have learnt about one folder while they surveyed it."""

    consulted: set[str] = field(default_factory=set)
    """The subfolders and files that they looked into. The folder is surveyed again if one changes."""
    unread: dict[str, str] = field(default_factory=dict)
    """Files that look like logs and are not read, each with the reason."""
    failed: dict[str, str] = field(default_factory=dict)
    """Files that gave a transient error, each with the reason. They will be tried again."""
    sources: list[LogSource] | None = None
    """The result of `all_sources`, kept for the next reader that asks."""


@dataclass(frozen=True)
class Listing:
    """The files and subfolders of a folder that may be a run, or of one of its subfolders."""

    path: Path
    """The folder that may be a run."""
    files: Mapping[str, str]
    """Each file's path relative to `path`, by its name in lower case, in sorted order."""
    folders: Sequence[str]
    parent_files: Collection[str]
    keys_for: Callable[[str], Keys]
    """The user's choice of columns for a file."""
    taken: Collection[str] = ()
    """Files that a folder above has accounted for."""
    below: str = ""
    """The subfolder that is listed, relative to `path` and ending in a slash. It is "" for `path` itself."""
    findings: Findings = field(default_factory=Findings)

    def named(self, lower_case: str) -> tuple[str, ...]:
        """Find a file, which may be in a subfolder. Returns a tuple of its path, or an empty tuple."""
        folder, _, name = lower_case.rpartition("/")
        if folder and folder.partition("/")[0] not in self.folders:
            return ()
        files = self.inside(folder).files if folder else self.files
        return (files[name],) if name in files else ()

    def inside(self, subfolder: str) -> "Listing":
        """List a subfolder. The listing is empty if there is no such folder."""
        below = f"{self.below}{subfolder}/"
        files, folders = {}, []
        if subfolder.partition("/")[0] in self.folders:
            self.findings.consulted.add(below)
            try:
                with os.scandir(self.path / below) as entries:
                    for entry in sorted(entries, key=lambda entry: entry.name):
                        if entry.is_dir():
                            folders.append(entry.name)
                        elif not entry.name.startswith(".") and below + entry.name not in self.taken:
                            files[entry.name.lower()] = below + entry.name
            except OSError:
                # The search comes to it by itself, and says why it cannot be read.
                pass
        return replace(self, files=files, folders=folders, parent_files=(), below=below)

    def peek(self, name: str) -> str:
        """Return the start of a text file, and note that the survey depends on it."""
        self.findings.consulted.add(name)
        try:
            return peek_text(self.path / name)
        except OSError as error:
            self.note_failure(name, error)
            return ""

    def note_failure(self, name: str, error: OSError) -> None:
        if is_transient(error):
            self.findings.failed[name] = f"it could not be read: {error.strerror}"

    def size(self, name: str) -> int:
        try:
            return (self.path / name).stat().st_size
        except OSError:
            return 0

    def keys(self, name: str) -> Keys:
        return self.keys_for(os.path.join(self.path, name))

    def present(self, candidates: Iterable[LogSource]) -> list[LogSource]:
        """Keep the sources that have files, and give each the user's choice of columns."""
        return [
            msgspec.structs.replace(source, keys=self.keys(source.files[0]))
            for source in candidates
            if source.files
        ]


class Reader(Protocol):
    """The reader of one kind of run folder. Each module that `tools.READERS` lists is one."""

    def survey(self, listing: Listing) -> Survey | None:
        """Return the files that hold the runs, or None if the folder is not of this reader's kind."""

    def describe(self, folder: Path, survey: Survey) -> Description:
        """Describe what is common to the runs in the folder. A bad file becomes a warning."""
