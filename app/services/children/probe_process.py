"""The child side of `probe.py`: a line of JSON in, a line of JSON out, until standard input closes."""

import dataclasses
import json
import os
import sys
from collections.abc import Iterable
from typing import Any

from rlboard.env_factory.inspection import inspect_env
from rlboard.env_factory.make import registered_envs
from rlboard.env_factory.rule_trial import load_rule, try_rule
from rlboard.errors import InvalidInput
from rlboard.processes.tree import kill_tree, take_pipes
from rlboard.rundir.grants import working_where_submitted
from rlboard.spec.env_spec import EnvSpec
from rlboard.spec.env_trust import TrustPolicy, imports_beside
from rlboard.usercode.data_files import Stamp, stamp_of
from rlboard.usercode.modules import loaded_own_modules, source_file
from rlboard.usercode.named import search_also
from rlboard.usercode.registrations import import_and_note, imported

_stamps: dict[str, Stamp] = {}
"""The stamps of the user's files. They go with every reply, so that the server knows when it is stale."""


def _note_files(more: Iterable[str] = ()) -> None:
    """Stamp the user's files. Each keeps its first stamp, so that an edit during a slow make is noticed."""
    modules = filter(None, map(source_file, loaded_own_modules()))
    for path in [*more, *map(str, modules)]:
        _stamps.setdefault(path, stamp_of(path))


def _reply_to(request: dict[str, Any]) -> dict[str, Any]:
    """Inspect the environment `env` under the policy `trust`, or list them all if the request is empty.

    With `only_import`, it stops once the user's modules are imported.
    """
    env, imports = EnvSpec(**request.get("env", {"id": ""})), sys.argv[1:]
    if env.directory:
        search_also(env.import_roots)
        imports = imports_beside(env, imports)
    try:
        import_and_note(module for module in imports if module not in imported.arguments)
        _note_files()
        if request.get("only_import"):
            return {}
        if not request:
            return {"result": registered_envs()}
        trust, rule = TrustPolicy(**request["trust"]), request.get("rule")
        # Before the working folder changes, since the rule is named from the present one.
        loaded = load_rule(rule, TrustPolicy(**request["rule_trust"])) if rule else None
        with working_where_submitted(env):
            facts = inspect_env(env, trust)
            if rule and loaded:
                facts = try_rule(rule, loaded, env, facts, trust)
        _note_files(facts.code.files)
        return {"result": dataclasses.asdict(facts)}
    except InvalidInput as error:
        _note_files()
        return {"problems": error.problems}


def main() -> None:
    """Reply to each request, and then end whatever processes the environments have started."""
    from_parent, to_parent = take_pipes()
    replies = os.fdopen(to_parent, "w")
    for line in os.fdopen(from_parent):
        reply = _reply_to(json.loads(line)) | {"stamps": _stamps}
        # An environment may be registered with NumPy's numbers.
        print(json.dumps(reply, default=lambda number: number.item()), file=replies, flush=True)
    kill_tree(os.getpid())
    os._exit(0)


if __name__ == "__main__":
    main()
