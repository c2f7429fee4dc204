"""The projects that watched folders, or folders and tables in them, have been put in."""

from sqlalchemy import Connection, delete, insert, select

from rlboard.app.db import edits
from rlboard.app.db.tables import folder_projects


def load(connection: Connection) -> dict[str, str]:
    """The project of each path."""
    return {row.path: row.project for row in connection.execute(select(folder_projects))}


def save(connection: Connection, path: str, project: str | None) -> None:
    """Put a path in a project, or with None forget its project."""
    edits.begin(connection)
    connection.execute(delete(folder_projects).where(folder_projects.c.path == path))
    if project:
        connection.execute(insert(folder_projects).values(path=path, project=project))
