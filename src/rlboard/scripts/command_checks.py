"""Finding the places in a declared command where a request's value would be run, or become an option.

It knows the usual shells, interpreters and launchers. It cannot see what a script does with a value.
"""

import re
from collections.abc import Collection, Iterator, Sequence
from pathlib import PurePath

from rlboard.scripts.placeholders import placeholders

_SHELL = re.compile(r"(ba|da|a|z|k|c|tc|fi)?sh|pwsh|powershell")
_INTERPRETER = re.compile(r"(python|pypy|ipython|perl|ruby|lua|php)[\d.]*|node|julia|Rscript|g?awk")
_LAUNCHERS = ("env", "nice", "nohup", "setsid", "sudo", "time", "timeout", "stdbuf", "xargs", "xvfb-run")
_THROUGH_A_SHELL = ("ssh", "su", "watch", "eval", "parallel", "tmux")
_OPTIONS_WITH_A_VALUE = ("-W", "-X", "-o", "-O")
_SETTING_OR_NUMBER = re.compile(r"\w+=.*|[\d.]+[smhd]?")


def _takes_a_value(argument: str) -> bool:
    return any(not placeholder.is_switch for placeholder in placeholders(argument))


def _up_to_the_code(arguments: Sequence[str]) -> Iterator[str]:
    """An interpreter's own arguments: its options, and then the file, module or text that it runs."""
    previous = ""
    for argument in arguments:
        yield argument
        if argument.startswith("-m") and argument != "-m":
            return
        is_options_value = previous in _OPTIONS_WITH_A_VALUE or re.fullmatch(r"-[a-z]+o", previous)
        # -O takes a value in bash, and none in Python.
        if not argument.startswith("-") and (not is_options_value or argument.endswith(".py")):
            return
        previous = argument


def _launched_program(arguments: Sequence[str]) -> str:
    """The program that a launcher such as `env` or `timeout` starts."""
    operands = (argument for argument in arguments if not argument.startswith("-"))
    return next((operand for operand in operands if not _SETTING_OR_NUMBER.fullmatch(operand)), "")


def _why_it_runs_a_value(command: Sequence[str]) -> str | None:
    if placeholders(command[0]):
        return f"the program, {command[0]}, should hold no placeholder"
    for position, argument in enumerate(command):
        program, rest = PurePath(argument).name, command[position + 1 :]
        is_launched = position == 0 or PurePath(command[0]).name in _LAUNCHERS
        if _SHELL.fullmatch(program) or _INTERPRETER.fullmatch(program):
            # Further on, it may be only the value of an option, as in `--backend python`.
            if position and command[position - 1].startswith("--") and not (rest and len(rest[0]) <= 3):
                continue
            if code := next(filter(_takes_a_value, _up_to_the_code(rest)), None):
                return f"{program} would run {code!r} as code; pass values as arguments, after a fixed script"
        elif is_launched and program in _THROUGH_A_SHELL and any(map(_takes_a_value, rest)):
            return f"{program} hands its arguments to a shell, so they should hold no placeholder"
        elif is_launched and program in _LAUNCHERS:
            if placeholders(launched := _launched_program(rest)):
                return f"{program} would run {launched!r}, so that should hold no placeholder"
            if any(option.startswith(("-S", "--split-string")) for option in rest[:1]):
                return f"{program} -S splits its text as a shell does; write each argument by itself"
    return None


def why_unsafe_command(command: Sequence[str], texts: Collection[str]) -> str | None:
    """Why a request could choose what a command runs, or name an option. `texts` are the text values."""
    for argument in command:
        for name, before, is_switch in placeholders(argument):
            if is_switch or not before.startswith(("-", "@")):
                continue
            if before.startswith("@"):
                return f"in {argument!r}, {name} would name a file of options"
            if "=" not in before and (name in texts or not before.strip("-")):
                return f"in {argument!r}, {name} would name an option; write --option={{{name}}}"
    return _why_it_runs_a_value(command)
