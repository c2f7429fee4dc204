"""The columns that the user has chosen, for a run, a file or a folder."""

import os
from collections.abc import Mapping

from rlboard.app.readers.protocol import Keys


class KeyChoices:
    def __init__(self, default: Keys) -> None:
        self.default = default
        """From the command line."""
        self.version = 0
        """It goes up when a choice for a path changes."""
        self._by_path: dict[str, Keys] = {}
        self.by_run: dict[str, Keys] = {}

    def replace(self, chosen: Mapping[str, Keys]) -> None:
        """All of them, by absolute path or by run id."""
        by_path = {scope: keys for scope, keys in chosen.items() if os.path.isabs(scope)}
        self.by_run = {scope: keys for scope, keys in chosen.items() if scope not in by_path}
        if by_path != self._by_path:
            self._by_path, self.version = by_path, self.version + 1

    def for_path(self, path: str) -> Keys:
        """Each column by the nearest choice: the file's own, a folder's above it, or the command line's."""
        keys = Keys()
        while self._by_path:
            keys, parent = keys.over(self._by_path.get(path, Keys())), os.path.dirname(path)
            if parent == path:
                break
            path = parent
        return keys.over(self.default) if self._by_path else self.default
