"""Tables as aligned text, for a terminal."""

from rlboard.tables.table import Table, visible


def print_in_terminal(table: Table) -> None:
    """Print the header and the rows. The caller tells of the notes, which belong on standard error."""
    from rich import box
    from rich.console import Console
    from rich.table import Table as RichTable
    from rich.text import Text

    drawn = RichTable(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    for column in table.columns:
        drawn.add_column(Text(visible(column.title)), justify="left" if column.kind == "text" else "right")
    for row in table.rows:
        drawn.add_row(*(Text(visible(cell.text), "bold" if cell.bold else "") for cell in row))
    # Never narrowed to the terminal, since an id that is cut or folded cannot be copied.
    Console(width=100_000).print(drawn)
