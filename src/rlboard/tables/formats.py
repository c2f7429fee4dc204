"""The formats that tables are exported in."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from rlboard.tables.latex import all_to_latex
from rlboard.tables.markdown import all_to_markdown
from rlboard.tables.table import Table


class TableFormat(NamedTuple):
    """A format's renderer, and how its files are named and served."""

    render: Callable[[Iterable[Table]], str]
    suffix: str
    media_type: str


TABLE_FORMATS = {
    "markdown": TableFormat(all_to_markdown, "md", "text/markdown"),
    "latex": TableFormat(all_to_latex, "tex", "text/x-tex"),
}
