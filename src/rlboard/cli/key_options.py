"""The options that say which keys of another tool's files are the step, the return and so on."""

from dataclasses import dataclass, field
from typing import Any

from rlboard.queries import Options


def _key(description: str, metavar: str = "KEY") -> Any:
    return field(default=None, metadata={"description": description, "metavar": metavar})


@dataclass(frozen=True, kw_only=True)
class KeyOptions(Options):
    step_key: str | None = _key("The step, in other tools' runs that have this key; row counts the rows.")
    return_key: str | None = _key("The return to rank on, in other tools' runs that have this key.")
    seed_key: str | None = _key("The column of a table that holds the seed; file takes the file's name.")
    config_key: str | None = _key("The columns that tell configurations apart, joined by commas; or file.")
    env_key: str | None = _key("The column that holds the environment; or file.")
    env_name: str | None = _key("The environment of other tools' runs that name none.", "NAME")


def option_name(field_name: str) -> str:
    return f"--{field_name.replace('_', '-')}"
