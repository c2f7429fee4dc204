"""What a run records of the code behind it."""

from dataclasses import dataclass, field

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

    @property
    def data_files(self) -> dict[str, str]:
        """The SHA-256 of each of `files` that is not a module, by path."""
        sources = {module.path for module in self.modules.values()}
        return {path: digest for path, digest in self.files.items() if path not in sources}
