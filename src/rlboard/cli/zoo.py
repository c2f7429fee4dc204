"""`rlboard spec`: printing the spec for one of the RL Baselines3 Zoo's entries."""

import json
import sys
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import Annotated, Any

import typer

from rlboard.cli.options import AllowPathOption, ImportOption, UrlOption
from rlboard.cli.output import output_to_stderr, tell
from rlboard.errors import InvalidInput

_OPTIONS = {"zoo": "--zoo", "algorithm": "--algorithm", "env": "--env"}


def spec(
    zoo: Annotated[
        Path,
        typer.Option(
            metavar="FILE", help="One of the Zoo's files, one entry, or an agent's config.yml; - reads stdin."
        ),
    ],
    algorithm: Annotated[
        str | None, typer.Option(help="The entry's algorithm.", show_default="the file's name")
    ] = None,
    env: Annotated[
        str | None, typer.Option(help="The environment.", show_default="the only entry's heading")
    ] = None,
    imports: ImportOption = None,
    allow_paths: AllowPathOption = None,
    url: UrlOption = None,
) -> None:
    """Print the spec for an entry of the RL Baselines3 Zoo, as JSON.

    What cannot be honoured is left out and named on standard error, and the exit status is then 1.
    """
    from rlboard.zoo.defaults import ZOO_ALGORITHMS

    by_name = zoo.stem if zoo.stem in ZOO_ALGORITHMS else None
    if not (algorithm := algorithm or by_name):
        raise InvalidInput("--algorithm", f"is required; choose from {', '.join(ZOO_ALGORITHMS)}")
    if url and (imports or allow_paths):
        raise InvalidInput(
            "--url", "the server's own --import and --allow-path apply, so leave them out here"
        )
    try:
        text = _read(zoo)
        if url:
            from rlboard.client import Client

            with closing(Client(url)) as client:
                result = client.zoo_spec(text, algorithm, env)
        else:
            result = _convert_here(text, algorithm, env, imports or (), allow_paths or ())
    except InvalidInput as error:
        first, *more = [(_OPTIONS.get(field, field), cause) for field, cause in error.problems]
        raise InvalidInput(*first, more) from None

    print(json.dumps(result["spec"], indent=2), flush=True)
    if by_name not in (None, "her") and by_name.removesuffix("_lstm") != result["spec"]["algorithm"]:
        tell(f"Note: --algorithm: is {algorithm}, although the file's name says {by_name}")
    for title, remarks in (("Note", result["notes"]), ("Not honoured", result["unhonoured"])):
        for remark in remarks:
            tell(f"{title}: {remark['field']}: {remark['cause']}")
    if result["unhonoured"]:
        raise typer.Exit(1)


def _read(path: Path) -> str:
    from rlboard.spec.files import MAX_YAML_SPEC_BYTES
    from rlboard.text import decode_text

    if path.suffix == ".py":
        raise InvalidInput("zoo", "a Python file would have to be run; give the entry as YAML")
    try:
        if str(path) == "-":
            data = sys.stdin.buffer.read(MAX_YAML_SPEC_BYTES + 1)
        else:
            with path.open("rb") as file:
                data = file.read(MAX_YAML_SPEC_BYTES + 1)
        if len(data) > MAX_YAML_SPEC_BYTES:
            raise ValueError(f"it has more than the limit of {MAX_YAML_SPEC_BYTES >> 10:,} kB")
        return decode_text(data)
    except (OSError, ValueError) as error:
        raise InvalidInput("zoo", f"{path}: {getattr(error, 'strerror', None) or error}") from error


def _convert_here(
    text: str, algorithm: str, env: str | None, imports: Sequence[str], allow_paths: Sequence[Path]
) -> dict[str, Any]:
    """Convert with no server. The file is someone else's, so it may name only what the options allow."""
    import dataclasses

    from rlboard.env_factory.inspection import inspect_env
    from rlboard.env_factory.make import import_and_allow, registered_envs
    from rlboard.spec.limits import Limits
    from rlboard.zoo.conversion import ZooRequest, convert

    request = ZooRequest.parse({"zoo": text, "algorithm": algorithm, "env": env})
    with output_to_stderr():
        trust = import_and_allow(imports, allow_paths)
        if env and ":" in env:
            trust = dataclasses.replace(trust, modules=(*trust.modules, env.partition(":")[0]))
        result = convert(
            request,
            lambda env_spec, seconds: inspect_env(env_spec, trust),
            lambda: [entry["id"] for entry in registered_envs()],
            Limits.from_environment().check_size,
        )
    return dataclasses.asdict(result)
