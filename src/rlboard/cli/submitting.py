"""Choosing where `rlboard submit` sends a spec that names the user's own modules or files.

A server would refuse those unless it had been given them, and would read relative paths from its own working
folder. Whoever may write to the data folder needs no such leave, so the spec is checked where the command
runs, and queued in the folder. The server's workers take it from there.
"""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from rlboard.cli.connecting import AnyClient, connect
from rlboard.cli.options import data_folder
from rlboard.errors import InvalidInput
from rlboard.rundir.address import find_server
from rlboard.spec.env_spec import EnvSpec
from rlboard.spec.env_trust import needs_trust
from rlboard.spec.weights_fit import names_a_file
from rlboard.spec.wrappers import as_plain

_KNOWN_ONLY_TO_A_SERVER = ("there is no module", "unknown environment", "unknown algorithm")


def is_study(fields: dict[str, Any]) -> bool:
    """Whether a spec file's fields are meant as a study, and not as a run or a sweep."""
    return bool({"variants", "envs"} & fields.keys())


def _runs_of_study(fields: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """Each variant on each environment, as the fields of a run or of a baseline."""
    from rlboard.spec.study import merged

    variants, base = fields["variants"], fields.get("base", {})
    for variant in variants.values() if isinstance(variants, dict) else variants:
        for env in fields.get("envs") or [base.get("env", "")]:
            run = merged(base, variant or {}) | {"env": env, "policy": (variant or {}).get("baseline", "")}
            yield {name: value for name, value in run.items() if value is not None}


def names_own_code_or_files(fields: dict[str, Any]) -> bool:
    """Whether a spec, a sweep or a study does. A malformed one does not, and is left to the usual checks."""
    try:
        if is_study(fields):
            return any(map(names_own_code_or_files, _runs_of_study(fields)))
        spec = fields.get("base", fields)
        space = {
            name: values for name, values in fields.get("space", {}).items() if name.startswith("env_kwargs.")
        }
        held_out = spec.get("evaluation", {}).get("test_env_kwargs")
        arguments = {"trained": spec.get("env_kwargs"), "tested": held_out, "swept": space}
        arguments["options"] = spec.get("evaluation", {}).get("test_options")
        if ":" in spec.get("policy", ""):
            return True
        if names_a_file(spec.get("init_from") or "") or ":" in (
            spec.get("evaluation", {}).get("opponent") or ""
        ):
            return True
        return needs_trust(EnvSpec(spec.get("env", ""), arguments, as_plain(spec.get("wrappers", ()))))
    except (AttributeError, InvalidInput, KeyError, TypeError):
        return False


@contextmanager
def submitting(
    fields: dict[str, Any],
    send: Callable[[AnyClient], Any],
    url: str | None,
    data: Path | None,
    imports: Sequence[str] | None,
    scripts: Path | None = None,
) -> Iterator[tuple[AnyClient, Any]]:
    """Call `send` with the client that suits the spec, and yield that client and what `send` returned."""
    folder = data_folder(data)
    if (
        not url
        and names_own_code_or_files(fields)
        and os.access(folder.path, os.W_OK)
        and find_server(folder)
    ):
        from rlboard.cli.local_client import LocalClient

        with closing(LocalClient(folder, imports or (), scripts=scripts)) as local:
            try:
                submitted = send(local)
            except InvalidInput as error:
                if not error.problems[0][1].startswith(_KNOWN_ONLY_TO_A_SERVER):
                    raise
            else:
                yield local, submitted
                return
    with connect(url, data, imports, submitting=True, scripts=scripts) as client:
        yield client, send(client)
