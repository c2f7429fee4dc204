"""`Script`: one table of `scripts.toml`, which checks a run's values and builds its command line."""

import os
import re
import shutil
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

from rlboard.errors import InvalidInput
from rlboard.scripts.placeholders import fill, placeholders
from rlboard.scripts.values import Value, like, why_unsafe
from rlboard.spec.run import RunConfig
from rlboard.spec.validation import quote, unknown

RUN_DIR = "{run_dir}"
RUN_FIELDS = ("env", "seed", "steps", "run_dir")
"""The placeholders that every script may use, beside its parameters."""
FOR_OUTPUT = re.compile(r"^-o$|(?<![a-z])(out|log|save|result|metric|dump|write|export|report|summary)")
"""The words that mark an option or a file as one for output."""


class NamedFile(NamedTuple):
    """A file that an argument of a command names."""

    path: Path
    option: str
    """The option that it belongs to, if any."""
    prefix: str
    """What the argument has before the path, as in `--config=a.yaml`."""


@dataclass(frozen=True)
class Script:
    """A command that the owner of a server or worker has declared as an algorithm."""

    name: str
    folder: Path
    """The absolute path of the folder that holds the file."""
    command: tuple[str, ...]
    params: Mapping[str, Value] = field(default_factory=dict)
    """The parameters that a request may set, with their defaults."""
    cwd: str = "."
    """Its working directory: `{run_dir}`, or a path from `folder`."""
    choices: Mapping[str, list[Value]] = field(default_factory=dict)
    """The only values that a parameter, or `env`, may have."""
    steps: int | None = None
    """The default for `{steps}`, or else the steps that the script always trains for."""
    title: str = ""
    writes: tuple[str, ...] = ()
    """Files that the script itself writes, as paths from `home`. They are no part of its code."""

    @cached_property
    def used(self) -> frozenset[str]:
        """The names of the placeholders in its command."""
        return frozenset(found.name for argument in self.command for found in placeholders(argument))

    @property
    def home(self) -> Path:
        """The folder that the relative paths of its command start from."""
        return self.folder if self.cwd == RUN_DIR else Path(os.path.normpath(self.folder / self.cwd))

    def working_directory(self, run_dir: Path) -> Path:
        return run_dir.absolute() if self.cwd == RUN_DIR else self.home

    def is_written(self, path: Path) -> bool:
        return any(path.resolve() == (self.home / name).resolve() for name in self.writes)

    def named_files(self) -> dict[int, NamedFile]:
        """The existing files that fixed arguments name, by position. A file for output is not among them."""
        files = {}
        for position, (previous, argument) in enumerate(pairwise(("", *self.command))):
            option, prefix, name = previous if previous.startswith("-") else "", "", argument
            if argument.startswith("-"):
                option, equals, name = argument.partition("=")
                prefix = option + equals
            is_file = not placeholders(argument) and os.path.isfile(self.home / name)
            is_input = name.endswith(".py") or not FOR_OUTPUT.search(option)
            if is_file and is_input and not self.is_written(self.home / name):
                files[position] = NamedFile(self.home / name, option, prefix)
        return files

    def _checked(self, name: str, default: Value, given: Any) -> Value:
        """One value in its declared type. Raises `ValueError`. The owner's own values are always allowed."""
        value = like(default, given)
        if name in self.choices:
            if value not in self.choices[name]:
                raise ValueError(f"should be one of {', '.join(map(str, self.choices[name]))}")
        elif value != default:
            for item in value if isinstance(value, list) else [value]:
                if isinstance(item, str) and (cause := why_unsafe(item)):
                    raise ValueError(cause)
                if item == "":
                    raise ValueError("should not be empty")
        return value

    def checked_params(self, env: str, params: Mapping[str, Any]) -> dict[str, Value]:
        """Check a run's `env` and `params`, and return all the parameters, with defaults for the rest."""
        problems, checked = [], dict(self.params)
        try:
            self._checked("env", "", env)
            if not env.strip():
                raise ValueError("should not be empty")
        except ValueError as error:
            problems.append(("env", f"{error}, got {quote(env)}"))
        for name, given in params.items():
            if name not in self.params:
                cause = unknown("name", name, self.params)
                problems.append(
                    (f"params.{name[:100]}", f"{cause}; the script {self.name} does not declare it")
                )
                continue
            try:
                checked[name] = self._checked(name, self.params[name], given)
            except ValueError as error:
                problems.append((f"params.{name}", f"{error}, got {quote(given)}"))
        if problems:
            raise InvalidInput(*problems[0], problems[1:])
        return checked

    def _program(self) -> str:
        program = self.command[0]
        if os.sep in program:
            return str(self.home / program)
        is_missing_python = program in ("python", "python3") and not shutil.which(program)
        return sys.executable if is_missing_python else program

    def argv(self, config: RunConfig, run_dir: Path) -> list[str]:
        """A run's command line. Its values are checked again, since a run's folder proves nothing.

        In the run's own folder, an argument that names one of the script's files becomes its full path.
        """
        values = self.checked_params(config.env, config.params)
        values |= {"env": config.env, "run_dir": str(run_dir.absolute())}
        values |= {"seed": max(config.seed, 0), "steps": max(config.steps, 0)}
        arguments = [self._program()]
        files = self.named_files() if self.cwd == RUN_DIR else {}
        for position, argument in enumerate(self.command[1:], 1):
            file = files.get(position)
            arguments += [f"{file.prefix}{file.path}"] if file else fill(argument, values)
        return arguments


Scripts = Mapping[str, Script]
"""The declared scripts, by name."""
