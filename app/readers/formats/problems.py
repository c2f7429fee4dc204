"""Keeping a list of what was skipped short, however bad the file."""

MAX_PROBLEMS = 20
_MAX_NAME = 80


def first_few(problems: list[str]) -> list[str]:
    more = len(problems) - MAX_PROBLEMS
    return [*problems[:MAX_PROBLEMS], f"has {more:,} more such problems"] if more > 0 else problems


def quoted(name: str) -> str:
    """A key from somebody's file, made fit for a message."""
    return repr(name if len(name) <= _MAX_NAME else f"{name[:_MAX_NAME]}...")
