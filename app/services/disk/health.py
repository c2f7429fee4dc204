"""The data folder's health: the warnings that the dashboard shows at the top of every page."""

from sqlalchemy import Engine

from rlboard.app.db.read_only import why_read_only
from rlboard.rundir.disk import is_read_only
from rlboard.rundir.layout import DataFolder
from rlboard.rundir.notices import recent_notices


def read_only_reason(data: DataFolder, database: Engine) -> str | None:
    """Say why a server can neither change nor train anything in this folder, or None if it can."""
    return why_read_only(database) or (f"{data.path} is read-only" if is_read_only(data.path) else None)


def data_folder_warnings(data: DataFolder, database: Engine) -> list[str]:
    """List what is wrong: the folder is gone, unreadable or read-only, or else its recent notices."""
    try:
        data.path.stat()
    except FileNotFoundError:
        return [
            f"The data folder, {data.path}, has been moved or removed, so training has stopped. "
            "Put it back, or start rlboard with --data at its new place, and its runs go on."
        ]
    except OSError as error:
        return [f"The data folder, {data.path}, cannot be read: {error.strerror}."]
    if cause := read_only_reason(data, database):
        return [f"Nothing can be changed or trained here, since {cause}."]
    return recent_notices(data)
