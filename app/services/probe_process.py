"""The child side of `probe.py`: a line of JSON in, a line of JSON out, until standard input closes."""

import dataclasses
import json
import os
import select
import signal
import sys
import threading
from typing import Any

from rlboard.errors import InvalidInput
from rlboard.spec.environments import import_modules, inspect_env, registered_envs


def _answer(request: dict[str, Any]) -> Any:
    import_modules(sys.argv[1:])
    if "env" in request:
        return dataclasses.asdict(inspect_env(request["env"], request["kwargs"]))
    return registered_envs()


def _exit_with_parent(requests: int) -> None:
    """Even in the middle of making an environment that hangs."""
    hang_up = select.poll()
    hang_up.register(requests, select.POLLHUP)
    hang_up.poll()
    os.killpg(os.getpid(), signal.SIGKILL)


def main() -> None:
    requests, answers = os.fdopen(os.dup(0)), os.fdopen(os.dup(1), "w")
    # Whatever users' code prints or reads must stay out of the conversation.
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    threading.Thread(target=_exit_with_parent, args=(requests.fileno(),), daemon=True).start()
    for line in requests:
        try:
            answer = {"result": _answer(json.loads(line))}
        except InvalidInput as error:
            answer = {"problem": error.problems[0]}
        # An environment may be registered with NumPy's numbers.
        print(json.dumps(answer, default=lambda number: number.item()), file=answers, flush=True)
    os._exit(0)


if __name__ == "__main__":
    main()
