"""Names as a figure writes them, where room is short."""

from collections.abc import Sequence

_MOST_NAMED = 5


def shorten(text: str, most: int = 120) -> str:
    """Cut the middle out of a long text, since names often differ only at their ends."""
    return text if len(text) <= most else f"{text[: most // 2]}…{text[1 - most // 2 :]}"


def first_few(names: Sequence[str]) -> str:
    """List the first few names in their order, and say how many more there are."""
    more = len(names) - _MOST_NAMED
    listed = "; ".join(shorten(name, 60) for name in names[:_MOST_NAMED])
    return f"{listed} and {more:,} more" if more > 0 else listed
