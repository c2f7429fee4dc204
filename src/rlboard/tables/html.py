"""Tables as HTML, with no styles of their own."""

from html import escape

from rlboard.tables.table import Cell, Column, Table, visible


def _text(text: str) -> str:
    return escape(visible(text))


def _cell(cell: Cell, column: Column) -> str:
    text = f"<strong>{_text(cell.text)}</strong>" if cell.bold else _text(cell.text)
    return f'<td class="{column.kind}">{text}</td>'


def to_html(table: Table) -> str:
    """Write a `div.table` that holds the table, and a `p.note` for each note.

    A cell's class is its column's kind: `text`, `number` or `interval`.
    """
    header = (f'<th scope="col" class="{column.kind}">{_text(column.title)}</th>' for column in table.columns)
    lines = [
        '<div class="table"><table>',
        f"<caption>{_text(table.caption)}</caption>" if table.caption else "",
        f"<thead><tr>{''.join(header)}</tr></thead><tbody>",
        *(f"<tr>{''.join(map(_cell, row, table.columns))}</tr>" for row in table.rows),
        "</tbody></table>",
        *(f'<p class="note">{_text(note)}</p>' for note in table.notes),
        "</div>",
    ]
    return "\n".join(filter(None, lines)) + "\n"
