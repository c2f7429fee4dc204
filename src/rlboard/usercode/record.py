"""What a run records of the code behind it."""

from dataclasses import dataclass, field
from pathlib import PurePath

UNRECORDED = "unrecorded"
"""The name of the code version of runs from a release that recorded no fingerprint."""


@dataclass(frozen=True, slots=True)
class ModuleFile:
    """Where one of the user's modules was at submission, and the digest that names its copy."""

    path: str
    sha256: str


@dataclass(frozen=True, slots=True)
class Code:
    """The user's code behind a run. It is empty for a built-in algorithm on an installed environment."""

    fingerprint: str | None = None
    """The fingerprint of the environment's and the algorithm's code together."""
    commit: str | None = None
    """The commit of the git repository that holds the files, at submission."""
    dirty: bool | None = None
    """Whether the files differed from that commit."""
    files: dict[str, str] = field(default_factory=dict)
    """The SHA-256 of each module and data file that the fingerprint covers, by path."""
    environment: str | None = None
    """The fingerprint of the environment's modules, registration and data. It is part of the task."""
    algorithm: str | None = None
    """The fingerprint of a plug-in's modules. It is part of the configuration."""
    modules: dict[str, ModuleFile] = field(default_factory=dict)
    """The modules that were copied at submission, by name. The run trains on the copies."""
    wrappers: str | None = None
    """The fingerprint of the modules and data of the spec's wrappers. It is part of the configuration."""
    test_environment: str | None = None
    """As `environment`, for the held-out test, if that reads other data."""
    directory: str | None = None
    """The working folder at submission, if the spec names a module or a path."""

    @property
    def versions(self) -> tuple[str | None, ...]:
        """All its fingerprints."""
        return self.fingerprint, self.environment, self.algorithm, self.wrappers, self.test_environment

    @property
    def import_roots(self) -> list[str]:
        """The folders from which its modules were imported."""
        roots: list[str] = []
        for name, module in self.modules.items():
            path = PurePath(module.path)
            depth = name.count(".") + (path.stem == "__init__")
            roots += map(str, path.parents[: depth + 1][-1:])
        return list(dict.fromkeys(roots))

    @property
    def data_files(self) -> dict[str, str]:
        """The SHA-256 of each of `files` that is not a module, by path."""
        sources = {module.path for module in self.modules.values()}
        return {path: digest for path, digest in self.files.items() if path not in sources}
