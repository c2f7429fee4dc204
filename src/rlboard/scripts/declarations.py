"""Reading and checking the file that `--scripts` names. Each of its tables declares one script."""

import re
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pydantic import Field

from rlboard.errors import InvalidInput
from rlboard.scripts.command_checks import why_unsafe_command
from rlboard.scripts.placeholders import NAME, placeholders
from rlboard.scripts.script import RUN_DIR, RUN_FIELDS, Script
from rlboard.scripts.values import like, why_no_default
from rlboard.spec.algorithms import all_algorithms
from rlboard.spec.baseline import RANDOM
from rlboard.spec.run import Name, Steps
from rlboard.spec.validation import Checked, unknown

_SCRIPT_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,59}")

Problem = tuple[str, str]


class _Table(Checked):
    """One table of the file. `Script` describes its fields."""

    command: list[str] = Field(min_length=1)
    params: dict[str, Any] = {}
    cwd: str = "."
    choices: dict[str, list[Any]] = {}
    steps: Steps | None = None
    title: Name = ""
    writes: list[Name] = []


def _name_problems(name: str, others: list[str]) -> Iterator[Problem]:
    if not _SCRIPT_NAME.fullmatch(name):
        yield name, "a script's name should be up to 60 letters, digits and the characters _ . -"
    elif name.lower() in (RANDOM, *map(str.lower, all_algorithms())):
        yield name, f"rlboard has an algorithm of that name; call the script something like my-{name}"
    elif name.lower() in others:
        yield name, "another script's name differs from it only in case"


def _param_problems(table: _Table) -> Iterator[Problem]:
    for name, default in table.params.items():
        if name in RUN_FIELDS:
            yield f"params.{name}", f"is a field of every run; use {{{name}}} without declaring it"
        elif not re.fullmatch(NAME, name):
            yield f"params.{name}", "a parameter's name should be letters, digits, _ and -"
        elif cause := why_no_default(default):
            yield f"params.{name}", cause


def _choice_problems(table: _Table) -> Iterator[Problem]:
    defaults = {"env": "", **table.params}
    for name, choices in table.choices.items():
        if name not in defaults:
            yield f"choices.{name}", unknown("parameter", name, defaults)
            continue
        try:
            allowed = [like(defaults[name], choice) for choice in choices]
        except ValueError as error:
            yield f"choices.{name}", f"each {error}"
            continue
        if not allowed or (name != "env" and defaults[name] not in allowed):
            yield f"choices.{name}", "should not be empty" if name == "env" else "should include the default"


def _command_problems(table: _Table) -> Iterator[Problem]:
    found = [placeholder for argument in table.command for placeholder in placeholders(argument)]
    known = [*RUN_FIELDS, *table.params]
    for name in dict.fromkeys(placeholder.name for placeholder in found):
        if name not in known:
            advice = f"declare it in params, or write {{{{{name}}}}} for the text itself"
            yield "command", f"{unknown('placeholder', name, known)}; {advice}"
    for name, _, is_switch in found:
        if is_switch and name in known and not isinstance(table.params.get(name), bool):
            yield "command", f"{{{name}?...}} needs a parameter whose default is true or false"
    for name in table.params:
        if all(placeholder.name != name for placeholder in found):
            yield f"params.{name}", f"the command has no {{{name}}}, so setting it would change nothing"
    if not table.command[0] or any("\0" in argument for argument in table.command):
        yield "command", "should start with a program, and hold no NUL character"
    texts = ["env"]
    for name, default in table.params.items():
        if isinstance(default[0] if isinstance(default, list) else default, str):
            texts.append(name)
    if cause := why_unsafe_command(table.command, texts):
        yield "command", cause


def _script(name: str, written: object, folder: Path) -> Script:
    if not isinstance(written, dict):
        raise InvalidInput(name, "should be in a script's table, which starts with a line such as [qlearn]")
    if isinstance(written.get("command"), str):
        cause = 'should be a list of arguments, such as ["python", "train.py"], since no shell splits it'
        raise InvalidInput(f"{name}.command", cause)
    table = _Table.parse(written, within=name)
    problems = list(_param_problems(table)) or [*_choice_problems(table), *_command_problems(table)]
    if table.cwd != RUN_DIR and (placeholders(table.cwd) or not (folder / table.cwd).is_dir()):
        problems.append(("cwd", f"should be {RUN_DIR} or a folder that exists, got {table.cwd!r}"))
    if problems:
        named = [(f"{name}.{field}", cause) for field, cause in problems]
        raise InvalidInput(*named[0], named[1:])
    defaults = {"env": "", **table.params}
    choices = {key: [like(defaults[key], item) for item in items] for key, items in table.choices.items()}
    command, writes = tuple(table.command), tuple(table.writes)
    return Script(name, folder, command, table.params, table.cwd, choices, table.steps, table.title, writes)


def read_scripts(path: Path | None) -> dict[str, Script]:
    """The scripts of a file, by name, and none without a file. Raises `InvalidInput` with every mistake."""
    if path is None:
        return {}
    try:
        tables = tomllib.loads(path.read_text("utf-8-sig"))
    except OSError as error:
        raise InvalidInput("--scripts", f"{path} cannot be read: {error.strerror}") from error
    except ValueError as error:
        raise InvalidInput("--scripts", f"{path} is not valid TOML: {error}") from error
    scripts: dict[str, Script] = {}
    problems: list[Problem] = []
    for name, written in tables.items():
        problems += _name_problems(name, [other.lower() for other in scripts])
        try:
            scripts[name] = _script(name, written, path.absolute().parent)
        except InvalidInput as error:
            problems += error.problems
    if problems:
        field, cause = problems[0]
        raise InvalidInput(f"{path}: {field}", cause, problems[1:])
    return scripts
