"""Reading files that their tool rewrites in full each time."""

from collections.abc import Callable
from pathlib import Path

from rlboard.app.readers.protocol import Chunk, NewPoints, ReadRequest, Series


def read_whole(request: ReadRequest, parse: Callable[[Path], dict[str, Series]], step_key: str) -> Chunk:
    """Parse the whole file into a chunk that replaces all earlier points.

    A bad file leaves them as they are.
    """
    [path] = request.paths
    try:
        return Chunk({}, [NewPoints(series=parse(path))], restart=True, step_key=step_key)
    except FileNotFoundError:
        return Chunk({}, restart=True)
    except (ValueError, RecursionError) as error:
        # It may be half written, so the old points stay.
        return Chunk({}, step_key=step_key, notes=[f"{request.source.files[0]} could not be read: {error}"])
