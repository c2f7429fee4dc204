"""The child process that makes the server's videos: `video_process WEIGHTS [MODULE]...`.

It writes a GIF to standard output, or the cause of its failure. It ends when standard input closes.
The variable `PRIVATE_ENV_KWARGS` holds, as JSON, the environment's arguments that the weights leave out.
`GRANTED_ENV` holds the run's `EnvSpec`, if its submission was allowed to name modules or paths.
"""

import json
import os
import sys

from rlboard.errors import summarise
from rlboard.processes.garbage_collection import long_lived_objects
from rlboard.processes.priority import lower_priority
from rlboard.processes.tree import kill_tree, take_pipes

_NICENESS = 12
"""Just below training's priority, which is 10. Any lower, a video would time out while every core trains."""


def _gif(weights: str, imports: list[str]) -> bytes:
    with long_lived_objects():
        import torch

        from rlboard.rundir.grants import working_where_submitted
        from rlboard.spec.env_spec import EnvSpec
        from rlboard.spec.env_trust import OWNER, imports_beside
        from rlboard.trainer.playing.policy import load_policy
        from rlboard.trainer.playing.video import no_screen, record_gif
        from rlboard.usercode.named import search_also
        from rlboard.usercode.registrations import import_modules

    # After the imports: on a busy machine, loading torch at a low priority would take a minute.
    lower_priority(_NICENESS)
    torch.set_num_threads(1)
    env_kwargs = json.loads(os.environ.pop("PRIVATE_ENV_KWARGS", "{}"))
    granted, policy = json.loads(os.environ.pop("GRANTED_ENV", "null")), load_policy(weights)
    with no_screen():
        if granted is None:
            import_modules(imports)
            return record_gif(policy, env_kwargs=env_kwargs)[0].data
        # What was allowed is the run's own environment, whatever its weights file may say.
        env = EnvSpec(**granted)
        policy.env, policy.env_kwargs, policy.wrappers = env.id, env.kwargs, env.wrappers
        policy.opponent = env.opponent
        search_also(env.import_roots)
        import_modules(imports_beside(env, imports))
        with working_where_submitted(env):
            return record_gif(policy, trust=OWNER)[0].data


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
