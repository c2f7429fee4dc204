"""The child side of the server's videos: `video_process WEIGHTS [MODULE]...` writes a GIF to standard output.

Where it knows why it cannot, it writes the cause there instead. It ends when standard input closes.
The variable `PRIVATE_ENV_KWARGS` has, as JSON, the environment's arguments that the weights leave out.
"""

import json
import os
import sys

from rlboard.errors import summarise
from rlboard.processes.garbage_collection import long_lived_objects
from rlboard.processes.priority import lower_priority
from rlboard.processes.tree import kill_tree, take_pipes

_NICENESS = 12
"""Training, at 10, comes first. Lower still, a video would run out of time while every core trains."""


def _gif(weights: str, imports: list[str]) -> bytes:
    with long_lived_objects():
        import torch

        from rlboard.trainer.playing.policy import load_policy
        from rlboard.trainer.playing.video import film, no_screen
        from rlboard.usercode.registrations import import_modules

    # Only now, or on a busy machine loading torch would keep even the shortest video waiting for a minute.
    lower_priority(_NICENESS)
    torch.set_num_threads(1)
    env_kwargs = json.loads(os.environ.pop("PRIVATE_ENV_KWARGS", "{}"))
    with no_screen():
        import_modules(imports)
        return film(load_policy(weights), env_kwargs=env_kwargs)[0].data


def main() -> None:
    weights, *imports = sys.argv[1:]
    answer = os.fdopen(take_pipes()[1], "wb")
    try:
        data, status = _gif(weights, imports), 0
    except Exception as error:
        data, status = summarise(error).replace(weights, "the weights file").encode(errors="replace"), 1
    answer.write(data)
    answer.flush()
    kill_tree(os.getpid())
    os._exit(status)


if __name__ == "__main__":
    main()
