"""Making environments, and learning what they are like. `rlboard.envs` holds the built-in ones.

The server imports none of this. It asks a child process, `app/services/children/probe.py`.
"""

import rlboard.envs  # noqa: F401  Before any import of PettingZoo, which would overwrite SDL_AUDIODRIVER.
