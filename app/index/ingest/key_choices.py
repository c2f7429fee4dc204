"""The user's choices of which columns hold the step, the return and so on, for runs, files and folders."""

import os
from collections.abc import Mapping

from rlboard.app.readers.protocol import Keys


class KeyChoices:
    """The choices in memory, by path and by run id."""

    def __init__(self, default: Keys) -> None:
        self.default = default
        """The choice that was made on the command line."""
        self.version = 0
        """A counter that goes up when a choice for a path changes."""
        self._by_path: dict[str, Keys] = {}
        self.by_run: dict[str, Keys] = {}

    def replace(self, chosen: Mapping[str, Keys]) -> None:
        """Replace all the choices. Each is keyed by an absolute path or by a run id."""
        by_path = {scope: keys for scope, keys in chosen.items() if os.path.isabs(scope)}
        self.by_run = {scope: keys for scope, keys in chosen.items() if scope not in by_path}
        if by_path != self._by_path:
            self._by_path, self.version = by_path, self.version + 1

    def for_path(self, path: str) -> Keys:
        """The columns for a file, each by the nearest choice: its own, a folder's above, or the default."""
        if not self._by_path:
            return self.default
        keys = self._by_path.get(path, Keys())
        while (parent := os.path.dirname(path)) != path:
            keys, path = keys.over(self._by_path.get(parent, Keys())), parent
        return keys.over(self.default)
