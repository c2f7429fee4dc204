"""The formats that tables are exported in."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from rlboard.tables.latex import to_latex
from rlboard.tables.markdown import to_markdown
from rlboard.tables.table import Table


class TableFormat(NamedTuple):
    """A format's renderer, and how its files are named and served."""

    renderer: Callable[[Table], str]
    suffix: str
    media_type: str

    def render(self, tables: Iterable[Table]) -> str:
        """Write tables one after another."""
        return "\n".join(map(self.renderer, tables))


TABLE_FORMATS = {
    "markdown": TableFormat(to_markdown, "md", "text/markdown"),
    "latex": TableFormat(to_latex, "tex", "text/x-tex"),
}
