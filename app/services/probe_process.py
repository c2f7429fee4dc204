"""The child side of `probe.py`: a line of JSON in, a line of JSON out, until standard input closes."""

import dataclasses
import json
import os
import sys
from typing import Any

from rlboard.children import take_pipes
from rlboard.errors import InvalidInput
from rlboard.spec.environments import import_modules, inspect_env, registered_envs


def _answer(request: dict[str, Any]) -> Any:
    import_modules(sys.argv[1:])
    if "env" in request:
        return dataclasses.asdict(inspect_env(request["env"], request["kwargs"]))
    return registered_envs()


def main() -> None:
    from_parent, to_parent = take_pipes()
    requests, answers = os.fdopen(from_parent), os.fdopen(to_parent, "w")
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
