"""What a run records of the code behind it."""

from dataclasses import dataclass, field

UNRECORDED = "unrecorded"
"""The name of the version that has no fingerprint: that of runs from a release which kept none."""


@dataclass(frozen=True, slots=True)
class ModuleFile:
    path: str
    sha256: str


@dataclass(frozen=True, slots=True)
class Code:
    """It is empty for a built-in algorithm on an environment from an installed package."""

    fingerprint: str | None = None
    """Of the environment's and the algorithm's code together."""
    commit: str | None = None
    """Of the git repository that holds the files, at submission."""
    dirty: bool | None = None
    """Whether the files differed from that commit."""
    files: dict[str, str] = field(default_factory=dict)
    """The SHA-256 of each module and data file that the fingerprint covers, by path."""
    environment: str | None = None
    """The fingerprint of the environment's modules, registration and data. It is part of the task."""
    algorithm: str | None = None
    """The fingerprint of a plug-in's modules. It is part of the configuration."""
    modules: dict[str, ModuleFile] = field(default_factory=dict)
    """By name, the modules of which the run trains on a copy."""

    @property
    def data_files(self) -> dict[str, str]:
        sources = {module.path for module in self.modules.values()}
        return {path: digest for path, digest in self.files.items() if path not in sources}
