"""The child side of `probe.py`: a line of JSON in, a line of JSON out, until standard input closes."""

import dataclasses
import json
import os
import sys
from collections.abc import Iterable
from typing import Any

from rlboard.env_factory.inspection import inspect_env
from rlboard.env_factory.registry import registered_envs
from rlboard.errors import InvalidInput
from rlboard.processes.tree import kill_tree, take_pipes
from rlboard.spec.env_spec import EnvSpec
from rlboard.spec.env_trust import UNTRUSTED
from rlboard.usercode.data_files import Stamp, stamp_of
from rlboard.usercode.modules import loaded_own_modules, source_file
from rlboard.usercode.registrations import import_and_note, imported

_stamps: dict[str, Stamp] = {}


def _note_files(more: Iterable[object] = ()) -> None:
    """Each keeps its first stamp, so that an edit while a slow environment is being made is noticed."""
    for path in map(str, [*more, *filter(None, map(source_file, loaded_own_modules()))]):
        if path not in _stamps:
            _stamps[path] = stamp_of(path)


def _answer(request: dict[str, Any]) -> dict[str, Any]:
    """With the stamps of the user's files that it rests on, by which the server knows when it is stale."""
    files: list[object] = []
    try:
        import_and_note(module for module in sys.argv[1:] if module not in imported.arguments)
        _note_files()
        if request:
            facts = inspect_env(EnvSpec(**request), UNTRUSTED)
            answer: dict[str, Any] = {"result": dataclasses.asdict(facts)}
            files += facts.code.files
        else:
            answer = {"result": registered_envs()}
    except InvalidInput as error:
        answer = {"problem": error.problems[0]}
    _note_files(files)
    return answer | {"stamps": _stamps}


def main() -> None:
    from_parent, to_parent = take_pipes()
    requests, answers = os.fdopen(from_parent), os.fdopen(to_parent, "w")
    for line in requests:
        answer = _answer(json.loads(line))
        # An environment may be registered with NumPy's numbers.
        print(json.dumps(answer, default=lambda number: number.item()), file=answers, flush=True)
    kill_tree(os.getpid())
    os._exit(0)


if __name__ == "__main__":
    main()
