"""Files that their tool writes whole each time, and that are therefore read whole."""

from collections.abc import Callable
from pathlib import Path

from rlboard.app.readers.protocol import Chunk, Curves, ReadRequest, Series


def read_whole(request: ReadRequest, parse: Callable[[Path], dict[str, Series]], step_key: str) -> Chunk:
    [path] = request.paths
    try:
        return Chunk({}, [Curves(series=parse(path))], restart=True, step_key=step_key)
    except FileNotFoundError:
        return Chunk({}, restart=True)
    except (ValueError, RecursionError) as error:
        # It may be half written, so the old points stay.
        return Chunk({}, step_key=step_key, notes=[f"{request.source.files[0]} could not be read: {error}"])
