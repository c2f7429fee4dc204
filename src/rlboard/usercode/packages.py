"""Installed packages, which a run records by version and not by fingerprint."""

from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from importlib.metadata import PackageNotFoundError, packages_distributions, version

from rlboard.usercode.modules import is_installed, with_imports
from rlboard.usercode.record import Code

# Simulators that sit behind an environment class of Gymnasium's or of rlboard's.
_SIMULATORS = {
    "gymnasium.envs.mujoco": "mujoco",
    "gymnasium.envs.box2d": "box2d",
    "rlboard.envs.atari": "ale-py",
    "rlboard.envs.control": "dm_control",
    "rlboard.envs.neurogym": "neurogym",
    "rlboard.envs.procgen": "envpool",
}


@cache
def _version(package: str) -> str | None:
    with suppress(PackageNotFoundError, ValueError):
        return version(package)
    return None


_distributions = cache(packages_distributions)
"""The packages by top-level module. It reads every installed package's record, so it is the last resort."""


def _packages_of(top_level: str) -> list[str]:
    if not is_installed(top_level):
        return []
    return [top_level] if _version(top_level) else _distributions().get(top_level, [])


def package_versions(modules: Iterable[str], code: Code) -> dict[str, str]:
    """The versions of the packages behind these modules, of their simulators, and of what `code` imports."""
    covered = [name for name, module in code.modules.items() if module.path in code.files]
    sources = with_imports(covered, also_own={name.partition(".")[0] for name in covered})
    packages: set[str] = set()
    for module in set(modules).union(*(source.imports for source in sources.values())):
        packages.update(_packages_of(module.partition(".")[0]))
        packages.update(name for prefix, name in _SIMULATORS.items() if module.startswith(prefix))
    return {package: found for package in sorted(packages) if (found := _version(package))}
